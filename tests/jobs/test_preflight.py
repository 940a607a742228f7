import gzip
import json
import tracemalloc

import pytest

from batch_sentinel.jobs.preflight import preflight
from batch_sentinel.providers.anthropic import submission as anthropic
from batch_sentinel.providers.openai import submission as openai
from tests.jobs.request_files import request, request_file, write


def found(path):
    return [(problem.line, problem.code) for problem in preflight(path).problems]


def test_every_problem_of_an_openai_file_comes_at_once_and_quotes_no_prompt(command):
    good = request("openai", "a", "a private prompt")
    path = write(
        good,
        "",
        good,
        request("anthropic", "b"),
        json.dumps(good)[:-20],
        "[]",
        good | {"custom_id": None},
        good | {"custom_id": 7},
        request("openai", "c", model="gpt-5"),
        good | {"custom_id": "d", "url": "/v1/responses"},
        good | {"custom_id": "e", "url": ["/v1/responses"], "method": "GET"},
        request("openai", "f", stream=True, model=None),
        good | {"custom_id": "g", "body": "a private prompt"},
        request("openai", "h", temperature=float("nan")),
    )
    finished = command("preflight", path, "--json")
    assert finished.status == 2
    assert [(each["line"], each["code"]) for each in finished.json["problems"]] == [
        (3, "duplicate_id"),
        (4, "wrong_provider"),
        (5, "invalid_json"),
        (6, "not_an_object"),
        (7, "missing_id"),
        (8, "invalid_id"),
        (9, "mixed_models"),
        (10, "missing_input"),
        (10, "mixed_endpoints"),
        (11, "invalid_method"),
        (11, "invalid_endpoint"),
        (12, "missing_model"),
        (12, "streaming"),
        (13, "invalid_shape"),
        (14, "invalid_json"),
    ]
    assert "private" not in finished.out
    assert "line 3: The custom_id 'a' is on line 1 too." in command("preflight", path).out


def test_anthropic_may_mix_models_and_has_rules_of_its_own():
    path = write(
        request("anthropic", "a" * 64),
        request("anthropic", "b", model="another", stream=False),
        request("anthropic", "a" * 65),
        request("anthropic", "c\n"),
        request("anthropic", "d", max_tokens=True),
        request("anthropic", "e", messages=[], speed="fast"),
        request("openai", "f"),
    )
    assert found(path) == [
        (3, "invalid_id"),
        (4, "invalid_id"),
        (5, "invalid_max_tokens"),
        (6, "missing_messages"),
        (6, "unsupported_parameter"),
        (7, "wrong_provider"),
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_named(command, live_world, encoding):
    account, path = live_world.openai, request_file("openai")
    path.write_bytes(path.read_text().encode(encoding))
    for name in ("preflight", "submit"):
        finished = command(name, path)
        assert finished.status == 2
        assert "UTF-16" in finished.out
    assert account.calls == []


def test_a_byte_that_is_not_utf_8_is_placed_and_an_empty_file_is_refused():
    path = request_file("openai")
    path.write_bytes(path.read_bytes() + b'{"custom_id": "caf\xe9"}\n')
    assert found(path) == [(4, "unreadable_file")]
    assert "Save the file as UTF-8" in preflight(path).problems[0].message
    assert found(write("", " ")) == [(None, "empty_file")]


@pytest.mark.parametrize(
    ("url", "body", "codes"),
    [
        ("/v1/chat/completions", {}, ["missing_messages"]),
        ("/v1/responses", {"messages": ["Hello"]}, ["missing_input"]),
        ("/v1/responses", {"input": ""}, []),
        ("/v1/responses", {"prompt": {"id": "pmpt_1"}}, []),
        ("/v1/responses", {"model": None, "prompt": {"id": "pmpt_1"}}, ["missing_model"]),
        ("/v1/responses", {"previous_response_id": "resp_1"}, []),
        ("/v1/responses", {"conversation": "conv_1"}, []),
        ("/v1/embeddings", {}, ["missing_input"]),
        ("/v1/images/generations", {}, ["missing_input"]),
    ],
)
def test_a_body_needs_something_to_answer(url, body, codes):
    line = request("openai", "a") | {"url": url, "body": {"model": "gpt-5-mini"} | body}
    assert [code for _, code in found(write(line))] == codes


CHAT, RESPONSES, EMBEDDINGS = "/v1/chat/completions", "/v1/responses", "/v1/embeddings"
SCHEMA = {"type": "object", "properties": {"betas": {"type": "input_image"}, "response_format": {"type": "object"}}}
NAMED = {"name": "f", "schema": SCHEMA}
URL = "https://example.com/private.png"


def said(*parts, role="user"):
    return [{"role": role, "content": list(parts)}]


def line_for(url, body):
    if url == "anthropic":
        return request(url, "a", **body)
    content = {"messages": said({"type": "text", "text": "x"})} if url == CHAT else {"input": "x"}
    return request("openai", "a") | {"url": url, "body": {"model": "m"} | content | body}


@pytest.mark.parametrize(
    ("url", "body", "words"),
    [
        (CHAT, {"response_format": SCHEMA}, '"json_schema":{"name":'),
        (CHAT, {"response_format": {"type": "json_schema"} | NAMED}, '"json_schema":{"name":'),
        (CHAT, {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}, '"json_schema":{"name":'),
        (CHAT, {"response_format": "json_object"}, '{"type":"json_object"}'),
        (CHAT, {"messages": said(*[{"type": "input_image", "image_url": URL}] * 2)}, '"image_url":{"url"'),
        (CHAT, {"messages": said({"type": "image_url", "image_url": URL})}, '"image_url":{"url"'),
        (CHAT, {"messages": said({"type": "input_text", "text": "private"})}, '"type":"text"'),
        (CHAT, {"messages": ["private"]}, "with a role"),
        (CHAT, {"messages": [{"role": "user", "content": {"private": 1}}]}, "text or a list"),
        (CHAT, {"tools": [{"type": "function", "name": "f"}]}, '"function":{"name"'),
        (CHAT, {"tools": [{"name": "f", "input_schema": SCHEMA}]}, '"function":{"name"'),
        (CHAT, {"max_output_tokens": 5}, "max_completion_tokens"),
        (CHAT, {"extra_body": {"top_k": 1}}, "option of the SDK"),
        (RESPONSES, {"response_format": {"type": "json_object"}}, "text.format"),
        (RESPONSES, {"max_tokens": 5}, "max_output_tokens"),
        (RESPONSES, {"text": {"format": SCHEMA}}, "bare schema"),
        (RESPONSES, {"text": {"format": {"type": "json_schema", "json_schema": NAMED}}}, '"json_schema","name"'),
        (RESPONSES, {"input": said({"type": "text", "text": "private"})}, "input_text"),
        (RESPONSES, {"input": said({"type": "input_image", "image_url": {"url": URL}})}, "must be text"),
        (RESPONSES, {"tools": [{"type": "function", "function": {"name": "f"}}]}, "no nested function"),
        (EMBEDDINGS, {"input": ""}, "is empty"),
        (EMBEDDINGS, {"input": []}, "is empty"),
        (EMBEDDINGS, {"input": ["private", ""]}, "input[1] is empty"),
        (EMBEDDINGS, {"input": ["private", None]}, "input[1] is not text"),
        (EMBEDDINGS, {"input": [[1], []]}, "input[1] is empty"),
        (EMBEDDINGS, {"input": ["a"] * 2_049}, "2,048"),
        (EMBEDDINGS, {"input": "private " * 200_000}, "8,192"),
        (EMBEDDINGS, {"input": ["a", "\u6f22" * 40_000]}, "input[1] has over 8,192"),
        (EMBEDDINGS, {"input": [1] * 8_193}, "8,192"),
        (EMBEDDINGS, {"input": ["a " * 301] * 1_000}, "300,000"),
        (
            "anthropic",
            {"messages": [{"role": role, "content": "x"} for role in ("system", "user")]},
            "system parameter",
        ),
        ("anthropic", {"messages": [{"role": "tool", "content": "x"}]}, "tool_result"),
        ("anthropic", {"messages": [{"role": "user", "content": ""}]}, "no content"),
        ("anthropic", {"messages": said({"type": "image_url", "image_url": {"url": URL}})}, '"source"'),
        ("anthropic", {"betas": ["x"]}, "as a header"),
        ("anthropic", {"timeout": 5}, "option of the SDK"),
        ("anthropic", {"response_format": {"type": "json_object"}}, "output_config.format"),
        ("anthropic", {"output_config": {"format": SCHEMA}}, "bare schema"),
        ("anthropic", {"tools": [{"name": "f", "parameters": SCHEMA}]}, "input_schema"),
        ("anthropic", {"tool_choice": "auto"}, '{"type":"auto"}'),
        ("anthropic", {"thinking": {"type": "enabled", "budget_tokens": 10}}, "1,024"),
    ],
)
def test_a_shape_that_the_provider_would_fail_is_named_once_with_its_fix(url, body, words):
    (problem,) = preflight(write(line_for(url, body))).problems
    assert (problem.line, words in problem.message, "private" in problem.message) == (1, True, False)


@pytest.mark.parametrize(
    ("url", "body"),
    [
        (CHAT, {"response_format": {"type": "json_schema", "json_schema": NAMED}, "metadata": {"betas": "x"}}),
        (CHAT, {"response_format": {"type": "new"}, "unheard_of": 1, "messages": said({"type": "new"}, {"type": []})}),
        (CHAT, {"response_format": None, "tools": None, "messages": [{"role": "assistant", "content": None}]}),
        (CHAT, {"messages": said({"type": "image_url", "image_url": {"url": URL}}, {"type": "input_audio"})}),
        (CHAT, {"tools": [{"type": "function", "function": NAMED}, {"type": "custom"}], "tool_choice": "auto"}),
        (RESPONSES, {"input": [*said({"type": "input_image", "image_url": URL}), {"type": "reasoning"}]}),
        (RESPONSES, {"text": {"format": {"type": "json_schema"} | NAMED}, "tools": [{"type": "web_search"}]}),
        (RESPONSES, {"tools": [{"type": "function", "name": "f"}], "tool_choice": {"type": "function", "name": "f"}}),
        (EMBEDDINGS, {"input": ["a"] * 2_048}),
        (EMBEDDINGS, {"input": ["word " * 8_000, " "]}),
        (EMBEDDINGS, {"input": [[0], [1] * 8_192]}),
        ("anthropic", {"messages": [{"role": role, "content": "betas"} for role in ("user", "system")], "new": 1}),
        ("anthropic", {"tools": [{"name": "f", "input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "w"}]}),
        ("anthropic", {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}),
    ],
)
def test_a_right_shape_an_unknown_one_and_a_name_in_a_schema_pass(url, body):
    assert found(write(line_for(url, body))) == []


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_is_named_once(separator):
    (problem,) = preflight(write(*(f'"{number}"{separator}private' for number in range(30)))).problems
    assert "looks like CSV" in problem.message
    assert found(write("# made today, by hand", request("openai", "a"))) == [(1, "invalid_json")]


def test_a_gzip_file_is_sent_as_its_clean_lines(world, submit, provider):
    account, plain = world.account(provider), request_file(provider)
    packed = plain.with_suffix(".jsonl.gz")
    packed.write_bytes(gzip.compress(plain.read_bytes().replace(b"\n", b"\r\n")))
    assert [submit(provider, path).status for path in (packed, plain)] == ["SUBMITTED", "ADOPTED"]
    assert [each.prompt for each in account.created[0].requests()] == ["Hello"] * 3


def test_nan_and_the_body_of_a_create_call_are_named():
    assert "contains NaN" in preflight(write(request("openai", "a", user=float("nan")))).problems[0].message
    assert found(write({"requests": [request("anthropic", "a")]})) == [(1, "wrapped_requests")]


def test_a_json_document_or_lines_ended_by_cr_are_told_the_form():
    requests = [request("openai", name) for name in "ab"]
    for text in (json.dumps(requests), json.dumps(requests, indent=2), "\r".join(map(json.dumps, requests))):
        assert "one request on each line, ended by LF or CRLF" in preflight(write(text)).problems[0].message


@pytest.mark.parametrize(("name", "limit"), [("openai", 50_000), ("anthropic", 100_000)])
def test_the_request_limit_names_the_line_at_which_to_split(name, limit):
    assert found(request_file(name, limit + 2)) == [(limit + 1, "too_many_requests")]


@pytest.mark.parametrize("dialect", [openai.OpenAISubmission, anthropic.AnthropicSubmission])
def test_the_size_limit_is_exact(dialect, monkeypatch):
    path = request_file(dialect.name)
    monkeypatch.setattr(dialect, "max_bytes", path.stat().st_size)
    assert found(path) == []
    monkeypatch.setattr(dialect, "max_bytes", path.stat().st_size - 1)
    assert found(path) == [(3, "file_too_large")]


def test_embedding_inputs_are_counted_across_lines_and_tokens_are_one_input():
    inputs = [*[["text"] * 2_000] * 24, ["text"] * 1_998, [1, 2, 3], "text", "one too many", "another"]
    lines = (request("openai", f"r{n}", input=each) | {"url": "/v1/embeddings"} for n, each in enumerate(inputs))
    assert found(write(*lines)) == [(28, "too_many_inputs")]


def test_a_fault_on_every_line_is_counted_and_does_not_bury_another(command):
    path = write(*(request("openai", f"r{n}", stream=True) for n in range(1_500)), "{")
    report = command("preflight", path, "--json").json
    assert (len(report["problems"]), report["problem_counts"]) == (1_001, {"streaming": 1_500, "invalid_json": 1})
    shown = command("preflight", path).out
    assert "line 1501" in shown
    assert "1,480 more problems of the same kind (streaming)" in shown


def test_the_file_is_not_held_in_memory():
    path = request_file("openai", 400, prompt="x" * 100_000)
    tracemalloc.start()
    try:
        assert preflight(path).bytes > 40e6
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()
