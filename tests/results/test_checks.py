"""The user's own checks on each answer."""

import gzip
import json
import re
from pathlib import Path

import pytest

from batch_sentinel import UsageError, jq_process
from batch_sentinel.checks import Checks
from batch_sentinel.model.answer import Outcome
from batch_sentinel.model.ids import hashed
from batch_sentinel.providers.anthropic import lines as anthropic
from batch_sentinel.results.reconciliation import reconcile
from tests.model.samples import answer, http_failure, jsonl, message, message_request, request

LABELS = {"type": "object", "required": ["label"], "properties": {"label": {"enum": ["good", "bad"]}}}


def judged(workspace, text, *programs, schema=None):
    """The reason for one answer's rejection, and whether it is retried."""
    workspace.clear()
    summary = workspace.reconcile([request("a")], [answer("a", text)], checks=Checks.read(schema, programs))
    return next((line["reason"] for line in workspace.lines("rejected")), None), bool(summary.retry)


def test_an_answer_that_fails_is_off_schema_and_names_the_first_check(workspace):
    texts = {"a": '{"id": "a", "n": 1}', "b": '{"id": "b", "n": 9}', "c": '{"id": "x", "n": 9}'}
    lines = [*(answer(*each) for each in texts.items()), answer("d", "Half", "length"), http_failure("e"), answer("x")]
    checks = Checks.read(None, [".json.id == .custom_id", ".json.n <= 5"])
    summary = workspace.reconcile(map(request, "abcde"), lines, checks=checks)
    assert [(line["custom_id"], line["outcome"], line.get("reason")) for line in workspace.lines("rejected")][:3] == [
        ("b", "off_schema", "check(.json.n <= 5)"),
        ("c", "off_schema", "check(.json.id == .custom_id)"),
        ("d", "truncated", "token_limit"),
    ]
    assert (workspace.ids("usable"), workspace.ids("retry")) == (["a"], ["b", "c", "e"])
    assert (summary.unusable, summary.counts["unknown_id"], summary.checks) == (4, 1, list(checks.programs))
    assert sum(error.code.startswith("check(") for error in summary.errors) == 2


def test_accepted_answers_keep_the_providers_order(workspace):
    lines = [answer("a", "yes"), answer("b", "Half", "length"), answer("c", "no"), answer("d", "yes")]
    accept, checks = [Outcome.TRUNCATED, Outcome.OFF_SCHEMA], Checks.read(None, '.text == "yes"')
    summary = workspace.reconcile(map(request, "abcd"), lines, accept=accept, checks=checks)
    assert (workspace.ids("usable"), summary.counts["off_schema"], summary.retry) == (list("abcd"), 1, 0)


@pytest.mark.parametrize(
    ("program", "text", "passes", "retried"),
    [
        ('.text | test("^Très")', "Très bien 🙂", True, False),
        (".json == null", "Prose", True, False),
        (".json.ok # a comment \\", '{"ok": true}', True, False),
        (".json.tags[]? | length < 3", '{"tags": ["a", "b"]}', True, False),
        (".json.tags[]? | length < 3", '{"tags": ["a", "long"]}', False, True),
        (".json.tags[]? | length < 3", '{"tags": []}', False, True),
        (".json.ok", "{}", False, True),
        (".json.ok", '{"ok": "yes"}', False, False),
        ('.json.name | test("a")', '{"name": 1}', False, True),
        (".json.n == 1", '```json\n{"n": 1}\n```', False, False),
        (".json.n == 1", '```json\n{"n": 2}\n```', False, True),
        (".json.n == 1", "[" * 20_000 + "]" * 20_000, False, True),
        (".json.n == 1", 'Here: {"n": "\\ud800"}', False, True),
        ('"\\($ENV | length) \\(env | length) \\(now)" == "0 0 null"', "Hi", True, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_passes_and_what_is_worth_a_retry(workspace, program, text, passes, retried):
    assert judged(workspace, text, program) == (None if passes else f"check({program})", retried)


@pytest.mark.parametrize(
    ("schema", "text", "passes", "retried"),
    [
        (LABELS, '{"label": "good"}', True, False),
        (LABELS, '{"label": "fine"}', False, True),
        ({"properties": LABELS["properties"]}, "good", False, True),
        (LABELS, '```json\n{"label": "good"}\n```', False, False),
        ({"enum": ["good", "bad"]}, " good\n", True, False),
        ({"enum": ["good", "bad"]}, "fine", False, True),
        ({"type": "string", "maxLength": 3}, "Too long", False, False),
        ({}, "Prose", False, True),
    ],
)
def test_an_answer_schema(workspace, schema, text, passes, retried):
    assert judged(workspace, text, schema=schema) == (None if passes else "answer_schema", retried)


def test_no_answer_reaches_the_summary(workspace):
    lines = [answer("a", '{"label": "Jane Doe"}'), answer("b", '{"label": "good", "n": "Jane Doe"}')]
    workspace.reconcile(map(request, "ab"), lines, checks=Checks.read(LABELS, "(.json.n + 1) > 0"))
    assert (workspace.ids("usable"), b"Jane" in workspace.written()["summary.json"]) == ([], False)


def test_a_check_sees_a_tools_arguments_the_tables_id_and_the_request(workspace):
    call = [{"type": "tool_use", "name": "rate", "input": {"id": "é@x", "prompt": "Hello"}}]
    asked = [message_request(name, tools=[{"name": "rate"}]) for name in ("first", "_b64_w6lAeA")]
    asked[0]["params"]["messages"] = [{"role": "user", "content": "Other"}]
    Path("requests.gz").write_bytes(gzip.compress(b"\n" + jsonl(*asked)))
    checks = [
        ".json.prompt == .request.params.messages[0].content",
        ".request.max_tokens == 64",
        ".json.id == .custom_id",
    ]
    lines = [message(each["custom_id"], call, "tool_use") for each in reversed(asked)]
    results, own = [workspace.file("results.jsonl", lines)], Checks.read(None, checks)
    reconcile(anthropic.FORMAT, results, requests=Path("requests.gz"), out=workspace.out, checks=own)
    assert [line["reason"] for line in workspace.lines("rejected")] == [f"check({checks[0]})"]
    assert workspace.ids("usable") == ["_b64_w6lAeA"]


@pytest.mark.parametrize(
    ("program", "complaint"),
    [
        ("", "must be a jq program"),
        (".json.n <=", "is not valid jq: syntax error"),
        (".text | lenght > 0", "lenght/0 is not defined"),
        ("true; def other: 1", "is not valid jq"),
        ('.label == "good"', r"Did you mean \.json\.label"),
        (".jsonn.n != 1", r"Did you mean \.json\?"),
        ('.json.label = "good"', "other than true or false"),
        (".json.label | ascii_downcase", "other than true or false"),
        (".json.label == 'good'", "double quotes"),
        (".text | length", "other than true or false"),
        ('.json.name | test("(")', "regular expression that is not valid"),
        (".json.n > $ENV.LIMIT", r"uses \$ENV"),
        ("env.OPENAI_API_KEY == .text", "uses env"),
        ('import "keys" as $keys; true', "uses import"),
        ("repeat(.) | false", "exceeded its limit .* on a sample answer"),
    ],
)
def test_a_broken_check_is_refused_when_it_is_read(program, complaint, monkeypatch):
    if "repeat" in program:
        monkeypatch.setattr(jq_process, "MAX_SECONDS", 0.2)
    with pytest.raises(UsageError, match=complaint):
        Checks.read(None, [program])


def test_names_in_strings_and_fields_are_no_ground_for_refusal():
    assert Checks.read(None, '.json.env == "now" and .json.input != {input: 1} # env').programs


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"type": "objekt"}', "schema.json: this is not a valid JSON Schema at #/type"),
        ('{"type": "object",}', "schema.json:1: this is not valid JSON"),
        ('{"$ref": "http://127.0.0.1:9/other.json"}', "not a valid JSON Schema"),
        (json.dumps({"name": "answer", "schema": LABELS}), "checks nothing"),
        ('{"properties": {"n": {"maximun": 5}}}', "Did you mean 'maximum'"),
        ("[]", "must be one JSON object"),
    ],
)
def test_a_broken_schema_is_refused_when_it_is_read(content, complaint):
    Path("schema.json").write_text(content)
    with pytest.raises(UsageError, match=re.escape(complaint)):
        Checks.read("schema.json")


def test_a_schema_is_the_same_check_however_it_is_written():
    Path("a.json").write_text(json.dumps(LABELS, indent="\t"), encoding="utf-8-sig")
    Path("a.yaml").write_text("properties: {label: {enum: [good, bad]}}\nrequired: [label]\ntype: object")
    assert len({Checks.read(each).fingerprint for each in ("a.json", Path("a.yaml"), LABELS, json.dumps(LABELS))}) == 1
    assert len({Checks.read(*each).fingerprint for each in [(LABELS,), ({},), (LABELS, "true"), ()]}) == 4


def test_a_check_that_loops_on_one_answer_names_it_and_writes_nothing(workspace, monkeypatch):
    checks = Checks.read(None, 'if .text == "loop" then last(repeat(.)) else true end')
    monkeypatch.setattr(jq_process, "MAX_SECONDS", 0.5)
    with pytest.raises(UsageError, match="on the answer to 'b'"):
        workspace.reconcile(map(request, "ab"), [answer("a"), answer("b", "loop")], checks=checks)
    assert workspace.written() == {}


def test_is_id_knows_the_id_in_each_form(workspace):
    long = "x" * 99
    given = {"12": 12, hashed(long): long, "_b64_w6lAeA": "é@x", "007": 7, hashed("y"): long, "null": None}
    lines = [answer(name, json.dumps({"id": value})) for name, value in given.items()]
    workspace.reconcile(map(request, given), lines, checks=Checks.read(None, ["is_id(.json.id)", ".json | is_id(.id)"]))
    assert workspace.ids("usable") == list(given)[:3]


def test_a_bare_field_is_refused_if_the_schema_shows_that_it_is_no_boolean():
    assert Checks.read({"properties": {"ok": {"type": ["boolean", "null"]}}}, [".json.ok", ".json.other"]).programs
    with pytest.raises(UsageError, match="other than true or false"):
        Checks.read(LABELS, ".json.label")


@pytest.mark.parametrize(
    ("text", "rule"),
    [('{"label": "Jane"}', """the field 'label' must be one of ["good","bad"]."""), ("{}", 'the fields ["label"].')],
)
def test_a_mismatch_names_the_field_and_what_is_allowed(workspace, text, rule):
    judged(workspace, text, schema=LABELS)
    assert workspace.lines("rejected")[0]["detail"].endswith(rule)
