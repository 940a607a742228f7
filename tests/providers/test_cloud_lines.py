"""The model families on Bedrock and Vertex AI, and how their results are joined to the requests."""

import json
import random
from pathlib import Path

import pytest

from batch_sentinel.errors import UnreadableResults
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.results.reconciliation import reconcile
from batch_sentinel.sandbox import Script

TEXT = {"truncated": 1, "refused": 1, "empty": 1}
SCHEMA = {"type": "object", "properties": {"a": {"type": "number"}}, "required": ["a"]}
TOOLS = {"toolConfig": {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}}]}}
FORCED = {"toolConfig": TOOLS["toolConfig"] | {"toolChoice": {"any": {}}}}
FORMAT = {"outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": json.dumps(SCHEMA)}}}}}


def lines_in(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def reconciled(provider, requests, results):
    for name, lines in (("requests", requests), ("results", results)):
        Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    line_format = PROVIDERS[provider].line_format
    summary = reconcile(line_format, [Path("results")], requests=Path("requests"), out=Path("out"))
    return {name: count for name, count in summary.counts.items() if count}


def converse(*blocks, ending="end_turn"):
    return {"output": {"message": {"role": "assistant", "content": list(blocks)}}, "stopReason": ending}


def asks(text, **more):
    return {"contents": [{"role": "user", "parts": [{"text": text}]}], **more}


def answers(request, text):
    candidate = {"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}
    return {"request": request, "response": {"candidates": [candidate]}, "status": ""}


@pytest.mark.parametrize(
    ("provider", "model", "flaws", "output_tokens"),
    [
        ("bedrock", "anthropic.claude-haiku-4-5-20251001-v1:0", TEXT, 10),
        ("bedrock", "amazon.nova-lite-v1:0", TEXT, 10),
        ("bedrock", "amazon.titan-text-express-v1", TEXT, 10),
        ("bedrock", "meta.llama3-3-70b-instruct-v1:0", {"truncated": 1, "empty": 1}, 10),
        ("bedrock", "amazon.titan-embed-text-v2:0", {"empty": 1}, 0),
        ("vertex", "gemini-2.5-flash", {"truncated": 1, "empty": 1}, 10),
        ("vertex", "claude-haiku-4-5", TEXT, 10),
        ("vertex", "gemini-embedding-001", {"truncated": 1, "empty": 1}, 0),
        ("vertex", "text-embedding-005", {"truncated": 1, "empty": 1}, 0),
    ],
)
def test_each_family_has_its_outcomes_and_its_tokens(world, provider, model, flaws, output_tokens):
    account = world.account(provider)
    assert world.verify(account.add(Script(model=model)))
    collection = world.collect(account.add(Script(model=model, failed=2, answers=flaws)))
    found = {name: count for name, count in collection.counts.items() if count}
    assert found == {"usable": 8 - len(flaws), "errored": 2, **flaws}
    assert (collection.tokens.input, collection.tokens.output) == (8 * 20, 8 * output_tokens)
    assert len(lines_in("out/retry.jsonl")) == 1


@pytest.mark.parametrize(
    ("provider", "sent", "answer"),
    [
        ("bedrock", {"recordId": "a", "modelInput": {"prompt": "Hi"}}, {"modelOutput": {"outputs": [{"text": "Yes"}]}}),
        ("bedrock", {"recordId": "a", "modelInput": {"prompt": "Hi"}}, {"modelOutput": "Yes"}),
        ("vertex", {"key": "a", "request": {"prompt": "Hi"}}, {"response": {"text": "Yes"}, "status": ""}),
        ("vertex", {"key": "a", "content": "Hi"}, {"predictions": [{"score": 0.5}], "status": ""}),
    ],
)
def test_an_unknown_family_is_neither_usable_nor_paid_for_again(provider, sent, answer):
    assert "usable" not in reconciled(provider, [sent], [sent | answer])
    assert [line["reason"] for line in lines_in("out/rejected.jsonl")] == ["unknown_model_family"]
    assert lines_in("out/retry.jsonl") == []


@pytest.mark.parametrize(
    ("asked", "output", "outcome"),
    [
        ({}, converse({"reasoningContent": {}}, {"text": "Yes"}), "usable"),
        ({}, converse({"citationsContent": {"content": [{"text": "Yes"}]}}), "usable"),
        ({}, converse({"reasoningContent": {}}), "empty"),
        ({}, converse({"text": "Blocked"}, ending="guardrail_intervened"), "refused"),
        ({}, converse({"text": "Ye"}, ending="model_context_window_exceeded"), "truncated"),
        (FORMAT, converse({"text": '{"a": 1}'}), "usable"),
        (FORMAT, converse({"text": '{"a": "one"}'}), "off_schema"),
        (TOOLS, converse({"toolUse": {"name": "f", "input": {"a": 1}}}, ending="tool_use"), "usable"),
        (TOOLS, converse({"toolUse": {"name": "f", "input": {}}}, ending="tool_use"), "off_schema"),
        (TOOLS, converse({"toolUse": {"name": "g", "input": {"a": 1}}}, ending="tool_use"), "off_schema"),
        (FORCED, converse({"text": "Yes"}), "off_schema"),
        ({"inputText": "Hi", "dimensions": 2}, {"embeddingsByType": {"binary": [0, 1]}}, "usable"),
        ({"inputText": "Hi", "dimensions": 256}, {"embedding": [0.6, 0.8]}, "off_schema"),
    ],
)
def test_a_bedrock_answer_is_judged_against_its_request(asked, output, outcome):
    sent = {"recordId": "a", "modelInput": asked}
    assert reconciled("bedrock", [sent], [sent | {"modelOutput": output}]) == {outcome: 1}


def test_an_ending_that_we_do_not_know_is_not_usable():
    sent = {"recordId": "a", "modelInput": {}}
    assert "usable" not in reconciled(
        "bedrock", [sent], [sent | {"modelOutput": converse({"text": "A"}, ending="new")}]
    )


@pytest.mark.parametrize(
    ("provider", "failure", "retried"),
    [
        ("bedrock", {"error": {"errorCode": 400, "errorMessage": "Malformed input"}}, False),
        ("bedrock", {"error": {"errorCode": 429, "errorMessage": "Slow down"}}, True),
        ("bedrock", {"error": {"errorCode": 500, "errorMessage": "Try your request again"}}, True),
        ("vertex", {"response": {}, "status": 'Bad Request: {"error": {"code": 400, "message": "No"}}'}, False),
        ("vertex", {"response": {}, "status": '{"code": 8, "message": "Resource exhausted"}'}, True),
        ("vertex", {"response": {}, "status": "Service Unavailable: {cut"}, True),
    ],
)
def test_only_a_failure_that_can_pass_is_retried(provider, failure, retried):
    sent = {"recordId": "a", "modelInput": {}} if provider == "bedrock" else {"key": "a", "request": asks("Hi")}
    assert reconciled(provider, [sent], [sent | failure]) == {"errored": 1}
    assert lines_in("out/retry.jsonl") == [sent] * retried


@pytest.mark.parametrize("seed", range(5))
def test_rows_without_ids_are_joined_by_their_requests_in_any_order(seed):
    """Some requests are identical, and each echo has its members in another order and a null."""
    draw = random.Random(seed)
    texts = [f"Question {draw.randrange(15)}" for _ in range(20)]
    blank = draw.sample(range(20), 4)
    results = [answers({"tools": None} | asks(text), "" if n in blank else "Yes") for n, text in enumerate(texts)]
    draw.shuffle(results)
    assert reconciled("vertex", [{"request": asks(text)} for text in texts], results) == {"usable": 16, "empty": 4}
    retried = [line["request"]["contents"][0]["parts"][0]["text"] for line in lines_in("out/retry.jsonl")]
    assert sorted(retried) == sorted(texts[number] for number in blank)


def test_a_row_whose_key_is_not_repeated_gets_it_back_and_is_checked_against_its_schema():
    config = {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": SCHEMA}}
    requests = [{"key": name, "request": asks(name, **config)} for name in "ab"]
    results = [answers(asks("b", **config), '{"a": 1}'), answers(asks("a", **config), "{}")]
    assert reconciled("vertex", requests, results) == {"usable": 1, "off_schema": 1}
    assert [line["key"] for line in lines_in("out/usable.jsonl")] == ["b"]


def test_a_rewritten_request_is_joined_by_its_labels_and_never_by_a_prompt_that_two_share():
    rewritten = {"generationConfig": {"topK": 40}}
    requests = [{"request": asks("Hi", labels={"id": name})} for name in "ab"]
    results = [answers(asks("Hi", labels={"id": "b"}, **rewritten), "Yes"), answers(asks("Hi", **rewritten), "Yes")]
    assert reconciled("vertex", requests, results) == {"usable": 1, "missing": 1, "unknown_id": 1}
    assert lines_in("out/retry.jsonl") == []


def test_answers_to_other_requests_are_not_joined_by_position():
    with pytest.raises(UnreadableResults, match="No line is a result"):
        reconciled("vertex", [{"request": asks("Today")}], [answers(asks("Yesterday"), "Yes")])


def test_an_id_that_bedrock_made_up_is_joined_by_the_input_but_a_foreign_one_is_not():
    unnamed, named = {"modelInput": {"inputText": "A"}}, {"recordId": "b", "modelInput": {"inputText": "B"}}
    results = [
        each | {"recordId": f"X{n}", "modelOutput": {"embedding": [1]}} for n, each in enumerate([unnamed, named])
    ]
    assert reconciled("bedrock", [unnamed, named], results) == {"usable": 1, "missing": 1, "unknown_id": 1}


def test_rows_with_neither_an_id_nor_their_request_are_only_counted_and_the_verdict_says_so(world):
    batch = world.account("vertex").add(Script(model="claude-haiku-4-5"))
    batch.id_member = None
    verdict = world.verify(batch)
    assert (verdict.verdict, verdict.results.ids_checked) == ("VERIFIED", False)
    batch.results = batch.results.partition(b"\n")[2]
    assert world.verify(batch).verdict == "FAILED"
