"""A line is usable only if it answers its own request. A partly usable reply is not retried."""

import json
import math

import pytest

from batch_sentinel.model.answer import Usage
from batch_sentinel.providers.anthropic import lines as anthropic
from batch_sentinel.providers.gemini import lines as gemini
from batch_sentinel.providers.openai import lines as openai
from batch_sentinel.providers.xai import lines as xai
from batch_sentinel.sandbox.batch import Request
from batch_sentinel.sandbox.openai_bodies import answer
from tests.model.samples import (
    PERSON,
    chat,
    choice,
    embeddings,
    jsonl,
    message,
    message_request,
    outcome,
    read,
    request,
    result,
    structured,
)

USABLE, RETRIED = ("usable", False), ("empty", True)
OFF, OFF_AND_RETRIED, HELD = ("off_schema", False), ("off_schema", True), ("empty", False)
NULLABLE = {"type": "object", "properties": {"a": {"type": ["number", "null"]}}}


def outcome_of(reading):
    return outcome(reading), bool(reading.flaw and reading.flaw.retryable)


def of_openai(body, url="/v1/chat/completions", **parameters):
    return read(openai.FORMAT, result(body), {"custom_id": "a", "url": url, "body": parameters})


def of_xai(body, url="/v1/chat/completions", under="chat_get_completion", **parameters):
    line = {"batch_request_id": "a", "batch_result": {"response": {under: body}}}
    return read(xai.FORMAT, line, {"custom_id": "a", "url": url, "body": parameters})


def of_gemini(response, **parameters):
    return read(gemini.FORMAT, {"key": "a", "response": response}, {"key": "a", "request": parameters})


def candidates(*each, reason="STOP"):
    parts = [{"text": part} if isinstance(part, str) else part for part in each]
    return {"candidates": [{"finishReason": reason, "content": {"parts": [part]}} for part in parts]}


def response(*output):
    return {"object": "response", "status": "completed", "output": output}


def said(text, **more):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **more}


# Each gives the reading of a reply with these calls, or with text, to a request for these tools.
def chat_calls(calls, names, forced, judge=of_openai):
    made = [{"function": {"name": name, "arguments": json.dumps(value)}} for name, value in calls]
    return judge(
        chat(choice(None, "tool_calls", tool_calls=made) if calls else choice()),
        tools=[{"type": "function", "function": {"name": name, "parameters": NULLABLE}} for name in names],
        tool_choice=forced and {"type": "function", "function": {"name": forced}},
    )


def xai_calls(*arguments):
    return chat_calls(*arguments, of_xai)


def legacy_calls(calls, names, forced):
    made = [{"function": {"name": name, "arguments": json.dumps(value)}} for name, value in calls]
    reply = {"function_call": made[0]["function"]} if len(made) == 1 else {"tool_calls": made}
    functions = [{"name": name, "parameters": NULLABLE} for name in names]
    return of_openai(chat(choice(**reply)), functions=functions, function_call=forced and {"name": forced})


def responses_calls(calls, names, forced):
    made = [{"type": "function_call", "name": name, "arguments": json.dumps(value)} for name, value in calls]
    tools = [{"type": "function", "name": name, "parameters": NULLABLE} for name in names]
    chosen = forced and {"type": "function", "name": forced}
    return of_openai(response(*made or [said("Hi")]), "/v1/responses", tools=tools, tool_choice=chosen)


def anthropic_calls(calls, names, forced):
    made = [{"type": "tool_use", "name": name, "input": value} for name, value in calls]
    tools = [{"name": name, "input_schema": NULLABLE} for name in names]
    asked = message_request(tools=tools, tool_choice=forced and {"type": "tool", "name": forced})
    return read(anthropic.FORMAT, message(content=made or "Hi"), asked)


def gemini_calls(calls, names, forced):
    parts = [{"functionCall": {"name": name, "args": value}} for name, value in calls] or [{"text": "Hi"}]
    return of_gemini(
        {"candidates": [{"finishReason": "STOP", "content": {"parts": parts}}]},
        tools=[{"functionDeclarations": [{"name": name, "parametersJsonSchema": NULLABLE} for name in names]}],
        tool_config=forced and {"function_calling_config": {"mode": "any", "allowed_function_names": [forced]}},
    )


every_caller = pytest.mark.parametrize(
    "judge", [chat_calls, xai_calls, legacy_calls, responses_calls, anthropic_calls, gemini_calls]
)


@every_caller
@pytest.mark.parametrize(
    ("calls", "names", "forced", "expected"),
    [
        ([("f", {"a": 1})], "fg", "f", USABLE),
        ([("g", {})], "fg", None, USABLE),
        ([], "f", None, USABLE),
        ([("g", {})], "fg", "f", OFF),
        ([("h", {})], "f", None, OFF),
        ([("h", {})], "", None, OFF),
        ([(None, {})], "f", None, OFF),
        ([("f", [1])], "f", None, OFF),
        ([("f", {"a": math.nan})], "f", None, OFF),
        ([("f", {"a": 1}), ("f", {"a": "x"})], "f", None, OFF),
        ([("f", {"a": "x"})], "f", None, OFF_AND_RETRIED),
        ([], "f", "f", OFF_AND_RETRIED),
    ],
)
def test_a_call_must_be_a_valid_one_of_an_allowed_tool(judge, calls, names, forced, expected):
    assert outcome_of(judge(calls, names, forced)) == expected


@pytest.mark.parametrize("call", [{}, None, "f", {"function": None}, {"function": {"name": "f", "arguments": "{"}}])
def test_a_malformed_call_is_not_an_answer_even_without_the_request(call):
    assert outcome_of(read(openai.FORMAT, result(chat(choice(None, "tool_calls", tool_calls=[call]))))) == OFF


F, G = ({"type": "function", "name": name} for name in "fg")
CALL_F = {"type": "function_call", "name": "f", "arguments": "{}"}


@pytest.mark.parametrize(
    ("call", "parameters", "expected"),
    [
        (CALL_F, {"tools": [F], "tool_choice": "none"}, OFF),
        (CALL_F, {"tools": [F, G], "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [G]}}, OFF),
        (CALL_F, {"tools": [F, G], "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [F]}}, USABLE),
        (CALL_F | {"namespace": "n"}, {"tools": [{"type": "namespace", "name": "n", "tools": [F]}]}, USABLE),
        (CALL_F, {"prompt": {"id": "pmpt_1"}}, USABLE),
        (CALL_F, {"tools": [{"type": "tool_search"}]}, USABLE),
        (CALL_F, {"input": [{"type": "additional_tools", "tools": [F]}]}, USABLE),
        ({"type": "custom_tool_call", "name": "f", "input": "ls"}, {"tools": [F | {"type": "custom"}]}, USABLE),
        ({"type": "computer_call"}, {"tools": [F], "tool_choice": F}, OFF),
    ],
)
def test_every_way_to_declare_a_tool_counts(call, parameters, expected):
    assert outcome_of(of_openai(response(call), "/v1/responses", **parameters)) == expected


def test_tools_that_the_request_does_not_list_may_be_called():
    use = message(content=[{"type": "tool_use", "name": "click", "input": {}}])
    assert (
        outcome_of(read(anthropic.FORMAT, use, message_request(tools=[{"type": "browser_toolset_20260801"}]))) == USABLE
    )
    assert (
        outcome_of(of_gemini(candidates({"functionCall": {"name": "f"}}), cachedContent="cachedContents/1")) == USABLE
    )
    by_an_agent = chat(choice(None, tool_calls=[{"function": {"name": "f"}}]))
    assert outcome_of(of_openai(by_an_agent, None, messages=[])) == USABLE


def texts(*each):
    return {"choices": [{"text": text, "finish_reason": "stop"} for text in each]}


def images(*each):
    return {"data": [{"b64_json": text * 4} for text in each]}


@pytest.mark.parametrize(
    "judge",
    [
        lambda each: of_openai(chat(*map(choice, each)), messages=[], n=3),
        lambda each: of_xai(chat(*map(choice, each)), n=3),
        lambda each: of_openai(texts(*each), "/v1/completions", prompt=["a", "b", "c"]),
        lambda each: of_openai(images(*each), "/v1/images/generations", n=3),
        lambda each: of_xai(images(*each), "/v1/images/generations", "image_generation", n=3),
        lambda each: of_gemini(candidates(*each), generationConfig={"candidateCount": 3}),
    ],
)
@pytest.mark.parametrize(
    ("each", "expected"),
    [(["A", "B", "C"], USABLE), (["A"], OFF), (["A", "", "C"], HELD), (["", "", ""], RETRIED), ([], RETRIED)],
)
def test_as_many_answers_as_were_asked_for(judge, each, expected):
    assert outcome_of(judge(each)) == expected


@pytest.mark.parametrize("url", ["/v1/moderations", None])
@pytest.mark.parametrize(
    ("inputs", "results", "expected"),
    [(["a", "b", "c"], 1, OFF), (["a", "b"], 2, USABLE), ([{"type": "text"}, {"type": "image_url"}], 1, USABLE)],
)
def test_a_moderation_result_for_each_input(url, inputs, results, expected):
    assert outcome_of(of_openai({"results": [{"flagged": False}] * results}, url, input=inputs)) == expected


@pytest.mark.parametrize("url", ["/v1/embeddings/", "/embeddings?api-version=1", None])
def test_any_spelling_of_the_endpoint_has_its_vectors_counted(url):
    assert outcome_of(of_openai(embeddings([1], [2]), url, input=["a", "b", "c"])) == OFF


BODIES = {
    "/v1/chat/completions": chat(choice()),
    "/v1/completions": texts("Hi"),
    "/v1/responses": response(said("Hi")),
    "/v1/embeddings": embeddings([0.5]),
    "/v1/moderations": {"results": [{"flagged": False}]},
    "/v1/images/generations": images("AAAA"),
    "/v1/ocr": {"pages": [{"markdown": "Hi"}]},
    "/v1/conversations": {"outputs": [{"type": "message.output", "content": "Hi"}]},
}


@pytest.mark.parametrize("url", BODIES)
def test_only_the_endpoints_own_body_answers_it(url):
    fates = {other: outcome_of(of_openai(body, url)) for other, body in BODIES.items()}
    assert fates == dict.fromkeys(BODIES, OFF) | {url: USABLE}


@pytest.mark.parametrize(
    ("url", "parameters"),
    [
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}], "n": 2}),
        ("/v1/completions", {"prompt": ["a", "b"], "n": 2}),
        ("/v1/moderations", {"input": ["a", "b"]}),
        ("/v1/images/generations", {"prompt": "a", "n": 2}),
    ],
)
def test_the_sandbox_answers_each_endpoint_as_asked(url, parameters):
    bodies = [answer(url, Request("a", parameters), fated, 1) for fated in ("answered", "empty")]
    assert [outcome_of(of_openai(body, url, **parameters)) for body in bodies] == [USABLE, RETRIED]


def test_the_endpoint_is_also_known_without_a_url():
    assert outcome_of(of_openai(embeddings([0.5]), None, messages=[])) == OFF
    assert outcome_of(of_openai(chat(choice()), None, input="a")) == OFF
    assert outcome_of(of_gemini(candidates("Hi"), content={})) == OFF
    assert outcome_of(of_gemini({"embedding": {"values": [0.5]}}, contents=[])) == OFF
    assert outcome_of(of_xai(images("AAAA"), under="image_generation")) == OFF
    assert outcome_of(of_xai(chat(choice()), "/v1/responses")) == USABLE


def test_a_body_that_is_not_known_may_be_a_paid_answer():
    for reading in (of_openai({"story": "Hi"}), of_openai("Hi"), of_gemini({"story": "Hi"}), of_xai({"story": "Hi"})):
        assert (*outcome_of(reading), reading.succeeded) == ("errored", False, True)


@pytest.mark.parametrize("silent", [{}, "", [], {"code": None, "message": ""}, {"code": 0, "message": ""}])
def test_an_empty_error_is_ignored(silent):
    readings = [
        read(openai.FORMAT, result(chat(choice())) | {"error": silent}),
        read(openai.FORMAT, result(chat(choice()) | {"error": silent})),
        read(gemini.FORMAT, {"key": "a", "response": candidates("Hi"), "error": silent}),
        read(xai.FORMAT, {"batch_result": {"response": {"chat_get_completion": chat(choice())}, "error": silent}}),
    ]
    assert [(each.flaw, each.succeeded) for each in readings] == [(None, True)] * 4


def test_an_answer_beside_an_error_is_not_paid_for_again():
    error = {"code": 503, "message": "It broke."}
    readings = [
        read(openai.FORMAT, result(chat(choice()), status=500)),
        read(openai.FORMAT, result(chat(choice()) | {"error": error})),
        read(openai.FORMAT, result(chat(choice(), choice("", "error")))),
        read(gemini.FORMAT, {"key": "a", "response": candidates("Hi"), "error": error}),
        read(xai.FORMAT, {"batch_result": {"response": {"chat_get_completion": chat(choice())}, "error": error}}),
    ]
    assert list(map(outcome_of, readings)) == [("errored", False)] * 5


TEXT_JUDGES = [
    lambda text, schema: of_openai(chat(choice(text)), response_format=schema and structured(schema)),
    lambda text, schema: of_xai(chat(choice(text)), response_format=schema and structured(schema)),
    lambda text, schema: of_openai(response(said(text)), "/responses", text=schema and {"format": structured(schema)}),
    lambda text, schema: of_gemini(
        candidates(text),
        generationConfig=schema and {"responseMimeType": "application/json", "responseJsonSchema": schema},
    ),
    lambda text, schema: read(
        anthropic.FORMAT, message(content=text), message_request(output_format={"schema": schema})
    ),
]


@pytest.mark.parametrize("judge", TEXT_JUDGES)
def test_reasoning_alone_is_not_an_answer(judge):
    for text in ("<think>Let me see.</think>\n", " <thinking>a</thinking><think>b", "[THINK]Hm[/THINK]"):
        assert outcome_of(judge(text, None)) == HELD
    for text in ("<think>Hm</think>4", "Use <think></think>", "<think> is a tag.", "<think>a</think>4<think>b</think>"):
        assert outcome_of(judge(text, None)) == USABLE


@pytest.mark.parametrize("judge", TEXT_JUDGES)
def test_a_structured_answer_has_real_numbers(judge):
    assert [outcome_of(judge(f'{{"a": {each}}}', NULLABLE)) for each in ("NaN", "-Infinity", "1e999")] == [OFF] * 3
    assert outcome_of(judge('{"b": "NaN \\ud83d"}', NULLABLE)) == USABLE


@pytest.mark.parametrize("judge", TEXT_JUDGES)
def test_a_structured_answer_without_a_value_is_all_blank(judge):
    for value in (None, " ", {"c": None}, [{"c": None}]):
        reading = judge(json.dumps({"a": None, "b": value}), NULLABLE)
        assert (reading.flaw, reading.all_blank) == (None, True)
    assert [judge(json.dumps({"b": value}), NULLABLE).all_blank for value in (False, 0, [], "x")] == [False] * 4
    assert judge('{"a": null}', None).all_blank is None


@every_caller
def test_a_call_is_all_blank_only_where_it_is_the_one_tool_and_has_arguments(judge):
    assert judge([("f", {"a": None})], "fg", "f").all_blank is True
    assert judge([("f", {"a": 0})], "f", "f").all_blank is False
    assert judge([("f", {"a": None})], "fg", None).all_blank is False
    assert judge([("f", {})], "f", None).all_blank is None


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([{"type": "mcp_call", "status": "failed"}], HELD),
        ([{"type": "compaction"}], HELD),
        ([{"type": "tool_search_output"}], HELD),
        ([{"type": "something_new"}], HELD),
        ([{"type": "image_generation_call", "status": "failed", "result": None}], HELD),
        ([{"type": "shell_call", "call_id": "1"}, {"type": "shell_call_output", "call_id": "1"}], HELD),
        ([{"type": "tool_search_call", "execution": "server", "arguments": {}}], HELD),
        ([said("Let me look.", phase="commentary")], HELD),
        ([said("Let me ask."), {"type": "mcp_approval_request"}], ("truncated", False)),
        ([{"type": "reasoning"}, {"type": "web_search_call"}], RETRIED),
        ([said("4", phase="final_answer"), said("", phase="commentary")], USABLE),
        ([{"type": "mcp_call", "status": "failed"}, said("4")], USABLE),
        ([{"type": "shell_call", "call_id": "1"}], USABLE),
        ([{"type": "tool_search_call", "execution": "client", "arguments": {}}], USABLE),
    ],
)
def test_only_some_items_of_a_response_are_an_answer(items, expected):
    tools = [{"type": "shell"}, {"type": "tool_search"}]
    assert outcome_of(of_openai(response(*items), "/v1/responses", tools=tools)) == expected


def test_a_tool_run_without_a_final_answer_is_not_repeated():
    assert outcome_of(read(anthropic.FORMAT, message(content=[{"type": "mcp_tool_result"}]))) == HELD
    assert outcome_of(of_gemini(candidates({"codeExecutionResult": {"output": "4"}}))) == HELD


@pytest.mark.parametrize("status", ["queued", "in_progress", "cancelled", "failed"])
def test_each_status_of_a_response_is_known(status):
    assert of_openai(response() | {"status": status}, "/v1/responses").flaw.code == f"status_{status}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"pages": [{"markdown": "", "images": []}]}, RETRIED),
        ({"pages": [{"markdown": " "}, {"markdown": "", "images": [{"id": "img-0"}]}]}, USABLE),
        ({"object": "conversation.response", "outputs": [{"type": "message.output", "content": "hi"}]}, USABLE),
        ({"outputs": [{"type": "message.output", "content": [{"type": "text", "text": "hi"}]}]}, USABLE),
        ({"outputs": [{"type": "message.output", "content": [{"type": "tool_file", "file_id": "1"}]}]}, USABLE),
        ({"outputs": [{"type": "function.call", "name": "f", "arguments": {}}]}, USABLE),
        ({"outputs": [{"type": "tool.execution", "name": "web_search"}, {"type": "agent.handoff"}]}, HELD),
        ({"choices": [{"finish_reason": "stop", "messages": [{"content": ""}, {"content": "4"}]}]}, USABLE),
    ],
)
def test_mistrals_own_bodies(body, expected):
    assert outcome_of(of_openai(body, None)) == expected


@pytest.mark.parametrize(("last", "expected"), [("4", USABLE), ("", RETRIED)])
def test_the_last_assistant_turn_of_an_xai_transcript_decides(last, expected):
    search = choice("", "", tool_calls=[{"function": {"name": "web_search"}}])
    assert outcome_of(of_xai(chat(search, choice("", "", role="tool"), choice(last)))) == expected


def as_json(schema):
    return {"responseMimeType": "application/json", "responseSchema": schema}


ONE_OF = {"responseMimeType": "text/x.enum", "responseSchema": {"type": "STRING", "enum": ["yes", "no"]}}
PETS = {"nullable": True, "type": "ARRAY", "items": {"ref": "#/defs/my_pet"}, "defs": {"my_pet": {"type": "STRING"}}}


@pytest.mark.parametrize(
    ("config", "good", "bad"),
    [
        (as_json({"type": "INTEGER", "format": "enum", "enum": ["1", "2"]}), "1", "3"),
        (as_json({"type": "STRING", "enum": ["1"]}), '"1"', "1"),
        (as_json({"type": "ARRAY", "min_items": 2}), "[1, 2]", "[1]"),
        (as_json({"type": "ARRAY", "minItems": "2"}), "[1, 2]", "[1]"),
        (as_json({"any_of": [{"type": "STRING", "max_length": "1"}]}), '"a"', '"ab"'),
        (as_json({"type": "OBJECT", "properties": {"a_b": {"type": "NUMBER", "minimum": 0}}}), "{}", '{"a_b": -1}'),
        (as_json(PETS), '["Rex"]', "[1]"),
        ({"responseFormat": {"text": {"mimeType": "APPLICATION_JSON", "schema": {"type": "object"}}}}, "{}", "hello"),
        (
            {"response_format": {"text": {"mime_type": "application/json", "schema": PERSON}}},
            '{"name":"","age":1}',
            "{}",
        ),
        (ONE_OF, "yes\n", "maybe"),
        (ONE_OF, "no", '"no"'),
    ],
)
def test_googles_schema_dialect(config, good, bad):
    assert [outcome(of_gemini(candidates(text), generationConfig=config)) for text in (good, bad)] == [
        "usable",
        "off_schema",
    ]


@pytest.mark.parametrize(("mode", "expected"), [("ANY", "off_schema"), ("AUTO", "usable"), ("VALIDATED", "usable")])
def test_only_one_of_geminis_modes_forbids_text(mode, expected):
    assert outcome(of_gemini(candidates("Hi"), toolConfig={"functionCallingConfig": {"mode": mode}})) == expected


@pytest.mark.parametrize(
    ("modalities", "reply", "expected"),
    [
        (["text", "audio"], choice("Hello"), HELD),
        (["text", "audio"], choice(None, audio={"data": "AAAA", "transcript": "Hello"}), USABLE),
        (["text"], choice("Hello"), USABLE),
        (None, choice("Hello"), USABLE),
    ],
)
def test_text_is_not_an_answer_where_audio_was_asked_for(modalities, reply, expected):
    assert outcome_of(of_openai(chat(reply), modalities=modalities)) == expected


@pytest.mark.parametrize(
    ("modalities", "part", "expected"),
    [
        (["IMAGE"], "Here it is:", "empty"),
        (["IMAGE"], {"inlineData": {"data": ""}}, "empty"),
        (["IMAGE"], {"inlineData": {"data": "AAAA"}}, "usable"),
        (["Text", "Image"], "Here it is:", "usable"),
    ],
)
def test_text_is_not_an_answer_where_only_an_image_was_asked_for(modalities, part, expected):
    assert outcome(of_gemini(candidates(part), generationConfig={"responseModalities": modalities})) == expected


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        ("CONTINUATION TOO_MANY_TOOL_CALLS MAX_TOKENS", "truncated"),
        ("ESCALATION MODEL_ARMOR IMAGE_SAFETY", "refused"),
        ("NO_IMAGE", "empty"),
        ("UNEXPECTED_TOOL_CALL MALFORMED_FUNCTION_CALL", "off_schema"),
        ("OTHER IMAGE_OTHER MALFORMED_RESPONSE MISSING_THOUGHT_SIGNATURE PUP_LIMITED_DISABLED", "errored"),
    ],
)
def test_each_of_geminis_finish_reasons_is_known(reasons, expected):
    flaws = [of_gemini(candidates("Hi", reason=reason)).flaw for reason in reasons.split()]
    assert {flaw.outcome for flaw in flaws} == {expected}
    assert "unknown_finish_reason" not in {flaw.code for flaw in flaws}


@pytest.mark.parametrize("reason", ["compaction", "server_timeout"])
def test_a_turn_that_anthropic_paused_is_truncated(reason):
    assert outcome_of(read(anthropic.FORMAT, message(stop_reason=reason))) == ("truncated", False)


@pytest.mark.parametrize(
    "odd", [3.0, "3", "many", -1, True, None, [], {"a": 1}, math.nan, math.inf, pytest.param(10**400, id="huge")]
)
def test_bookkeeping_never_decides_an_outcome(odd):
    members = dict.fromkeys(("model", "created", "object", "id"), odd)
    usage = dict.fromkeys(("prompt_tokens", "prompt_tokens_details", "completion_tokens_details", "total_tokens"), odd)
    counted = [
        of_openai(chat(choice() | {"index": odd}) | members | {"usage": usage}),
        of_xai(chat(choice()) | members | {"usage": usage}),
        of_gemini(candidates("Hi") | {"usageMetadata": {"promptTokenCount": odd}}),
        read(anthropic.FORMAT, message(input_tokens=odd, iterations=odd, output_tokens_details=odd)),
    ]
    assert [(each.flaw, each.usage.input) for each in counted] == [(None, 3 if odd in (3, "3") else 0)] * 4
    assert of_openai(chat(choice()) | {"usage": odd}).flaw is None
    assert of_openai({"data": [{"index": odd, "embedding": [1]}], **members}, "/v1/embeddings", input="a").flaw is None


@pytest.mark.parametrize("status", ["200", 200.0, "200 OK", 201, None, "OK", 0])
def test_any_spelling_of_a_good_status_is_a_success(status):
    reading = read(openai.FORMAT, result(chat(choice()), status=status))
    assert (reading.flaw, reading.succeeded) == (None, True)


def test_a_failing_status_may_be_text():
    assert outcome_of(read(openai.FORMAT, result({"data": "No"}, status="400"))) == ("errored", False)
    assert outcome_of(read(openai.FORMAT, result({"data": "No"}, status="503"))) == ("errored", True)


def test_tokens_are_split_as_each_provider_reports_them():
    stated = {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 5}}
    stated |= {"completion_tokens_details": {"reasoning_tokens": 90}}
    for judge, completion in ((of_openai, 92), (of_xai, 2)):
        usage = stated | {"completion_tokens": completion, "total_tokens": 102}
        assert judge(chat(choice()) | {"usage": usage}).usage == Usage(10, 4, 5, 92, 90)
    names = ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
    usage = {f"{name}TokenCount": count for name, count in zip(names, (10, 100, 4, 2, 90), strict=True)}
    assert of_gemini(candidates("Hi") | {"usageMetadata": usage}).usage == Usage(110, 4, 0, 92, 90)
    assert of_gemini({"embedding": {"values": [0.1]}, "tokenCount": "7"}).usage == Usage(7)
    steps = [{"type": kind, "input_tokens": 900, "output_tokens": 50} for kind in ("compaction", "message")]
    line = message(cache_read_input_tokens=10, cache_creation_input_tokens=20, iterations=steps)
    assert read(anthropic.FORMAT, line).usage == Usage(933, 10, 20, 52)


def test_gemini_reads_the_lines_of_its_openai_compatible_endpoint():
    line = result(chat(choice()) | {"usage": {"promptTokens": 5, "completionTokens": 2}})
    reading = read(gemini.FORMAT, line, request())
    assert (reading.id, reading.flaw, reading.usage) == ("a", None, Usage(input=5, output=2))
    assert outcome_of(read(gemini.FORMAT, line, request(n=2))) == OFF


def test_an_inline_result_without_a_key_offers_its_metadata():
    line = {"key": "inline-1", "metadata": {"request_id": "b", "row": 7, "more": {}}, "response": candidates("Hi")}
    assert gemini.FORMAT.other_ids(jsonl(line)) == {"request_id": "b", "row": "7"}
    assert json.loads(gemini.FORMAT.with_id(jsonl(line), "b")) == line | {"key": "b"}
    assert gemini.FORMAT.other_ids(jsonl(line | {"key": "a"})) == {}


def test_nan_beside_a_good_answer_is_written_as_null_and_nothing_else_changes():
    line = jsonl(result(chat(choice("NaN é") | {"logprobs": [-math.inf, 1.50]})) | {"error": math.nan})
    reading = openai.FORMAT.salvage(line, {})
    assert reading.flaw is None
    assert reading.repaired == line.replace(b"-Infinity", b"null").replace(b": NaN", b": null")


def test_a_lone_surrogate_is_valid_json_and_stays():
    reading = openai.FORMAT.salvage(jsonl(result(chat(choice("Hi \ud83d")))), {})
    assert (reading.flaw, reading.repaired) == (None, None)


@pytest.mark.parametrize(
    ("line_format", "line"),
    [
        (openai.FORMAT, result(embeddings([0.25] * 600))),
        (gemini.FORMAT, {"response": {"key": "b", "embedding": {"values": [0.25] * 600}}, "key": "a"}),
    ],
)
def test_a_broken_number_rejects_its_own_request_for_good(line_format, line):
    damaged = line_format.salvage(jsonl(line).replace(b"0.25", b"0.1-25", 1), {})
    assert (damaged.id, damaged.damaged, damaged.flaw.retryable) == ("a", True, False)
    for number in (b"1e999", b"-1E+999", b"NaN"):
        assert outcome_of(read(line_format, jsonl(line).replace(b"0.25", number, 1))) == OFF


@pytest.mark.parametrize("line", [b'{"custom_id": "ab', b'[{"custom_id": "a"},', b'{"body": {"custom_id": "a"}, '])
def test_a_damaged_line_without_a_whole_id_of_its_own_matches_no_request(line):
    assert openai.FORMAT.salvage(line, {}) is None
