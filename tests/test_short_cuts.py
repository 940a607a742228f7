"""Each short cut that was made for speed gives the result of the long way."""

import hashlib
import json
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from batch_sentinel import jq_process
from batch_sentinel.jobs.request_file import UnreadableFileError
from batch_sentinel.jobs.sections import Section, range_of
from batch_sentinel.model import redaction, schemas
from batch_sentinel.model.batch import BLANK_BATCH, State
from batch_sentinel.model.request import PLAIN
from batch_sentinel.providers.openai.lines import FORMAT
from batch_sentinel.results import jsonl
from batch_sentinel.results.reconciliation import reconcile
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.rules.paths import Paths
from batch_sentinel.sentinel.facts import Placer, batch_facts, health_rules
from batch_sentinel.settings.pipelines import Match, Pipeline, Thresholds

seeded = settings(derandomize=True, max_examples=300, deadline=None)


def texts_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=8).map("".join)


@seeded
@given(texts_of("a", "{", " ", "\n", "\u200b", "<think>", "</think>", "[THINK]", "[/THINK]", ">", "é"))
def test_a_text_is_an_answer_unless_it_is_blank(text):
    assert (schemas.judge_text(PLAIN, text) is None) is not schemas.is_blank(text)


@seeded
@given(
    texts_of("some plain words ", "parameter: ", "model ", "'x'", "prompt:", "input_value=", "https://", "[1]", "it's")
)
def test_a_message_is_cut_at_its_first_quotation(text):
    text = text.strip()
    first = next((each for each in redaction._QUOTATION.finditer(text) if each.lastgroup is None), None)
    assert redaction.without_quotations(text) == (text[: first.start()] + "…" if first else text)


def test_a_schema_is_checkable_exactly_if_it_compiles():
    keywords = (
        "type enum const multipleOf maximum maxLength minItems uniqueItems required dependentRequired dependencies "
        "prefixItems items contains additionalProperties properties patternProperties pattern if allOf not format "
        "unevaluatedProperties contentEncoding definitions $ref $schema $id nullable"
    )
    values = (None, True, -1, 1.5, 10**30, "(", "object", "other.json", [], ["a"], [{}], {}, {"(": {}}, {"type": "bad"})
    deep = {}
    for _ in range(300):
        deep = {"items": deep}
    for schema in (deep, *({keyword: value} for keyword, value in product(keywords.split(), values))):
        expected = schemas.expecting(schema, [], None)
        assert expected.checkable is (schemas._validator(expected.schema) is not None), schema


def test_a_batch_is_placed_as_if_it_were_the_first():
    pipelines = {
        "small": Pipeline(match=Match(max_requests=10, metadata={"team": "a*"}), ignore=True),
        "large": Pipeline(match=Match(min_requests=11, max_requests=20), expected_every_hours=1),
        "model": Pipeline(match=Match(model="m", account="one"), expected_every_hours=1),
        "named": Pipeline(expected_every_hours=1),
    }
    placer, labels = Placer(pipelines), ({}, {"team": "ab"}, {"team": "b"}, {"pipeline": "named"})
    totals, states = (None, 0, 1, 10, 11, 20, 21), (State.RUNNING, State.FAILED)
    for total, state, metadata, model, account in product(totals, states, labels, ("m", None), ("one", "two")):
        batch = replace(BLANK_BATCH, total=total, state=state, metadata=metadata, model=model)
        assert placer.place(batch, account) == Placer(pipelines).place(batch, account)


def test_a_rule_whose_first_check_reads_an_object_is_still_tried(tmp_path):
    check = {"path": "$observed.batch.metadata", "operator": "eq", "expected": {"team": "a"}}
    rule = {"id": "of_a", "severity": "WARNING", "when": [check], "message": "m", "advice": "a"}
    (tmp_path / "own.health.yaml").write_text(json.dumps({"id": "own.health", "rules": [rule]}))
    rules = health_rules(Catalog(tmp_path).health_document())
    facts = batch_facts(replace(BLANK_BATCH, metadata={"team": "a"}), "one", None, None, 0)
    assert {each.id for each in rules.fired("batch", facts, asdict(Thresholds()))} == {"status_unknown", "of_a"}


@pytest.mark.parametrize("path", ["$observed.b.x - $observed.b.y + $input.z", "$observed.b | .x - .y + $input.z"])
def test_prepared_scopes_need_no_further_call(path, monkeypatch):
    scopes = [{"observed": {"b": {"x": number, "y": 1}}, "input": {"z": number % 2}} for number in range(1500)]
    (paths := Paths([path])).prepare(scopes)
    monkeypatch.delattr(jq_process, "evaluate_json")
    assert [paths.read(scope)[path] for scope in scopes] == [number - 1 + number % 2 for number in range(1500)]


def test_a_scope_that_loops_does_not_fail_the_others(monkeypatch):
    monkeypatch.setattr(jq_process, "MAX_SECONDS", 0.5)
    path, scopes = "$observed.b.x | until(. == 0; . - 1)", [{"observed": {"b": {"x": x}}} for x in (3, -1)]
    (paths := Paths([path])).prepare(scopes)
    assert paths.read(scopes[0])[path] == 0


def test_a_section_that_changed_is_not_sent(tmp_path):
    (path := tmp_path / "section").write_bytes(content := b'{"a":1}\n{"b":22}\n{"c":3}\n')
    digest = hashlib.sha256(content).hexdigest()
    section = Section(requests=3, size=len(content), digest=digest, tokens=3, envelope=0)
    assert list(range_of(section, path, 1, 3, tmp_path / "copy").lines()) == [b'{"b":22}\n', b'{"c":3}\n']
    path.write_bytes(content.replace(b"22", b"2"))
    for start in (0, 1):
        with pytest.raises(UnreadableFileError, match="changed"):
            list(range_of(section, path, start, 3, tmp_path / "copy").blocks())


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("files", ["abcd", "abcd X", "Xbcd", "abXd", "abcX", "ab cd", "X bcd", "abca", "ab_cd"])
def test_a_download_gives_the_files_of_a_local_copy(files, ending, tmp_path, monkeypatch):
    """Each letter is a line: an answer, an error (X) or a blank (_). A space starts the next file."""
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", 10)

    def line(name):
        body = {"choices": [{"message": {"content": "Yes"}, "finish_reason": "stop"}]}
        response = {"status_code": 500} if name == "X" else {"status_code": 200, "body": body}
        return ("" if name == "_" else json.dumps({"custom_id": name, "response": response})) + ending

    def written(downloaded):
        paths = [tmp_path / f"{downloaded}-{index}" for index in range(len(files.split()))]
        for path, names in zip(paths, files.split(), strict=True):
            path.write_bytes("".join(map(line, names)).encode())
        reconcile(FORMAT, paths, requests=None, out=(out := tmp_path / str(downloaded)), downloaded=downloaded)
        return {path.name: path.read_bytes() for path in out.iterdir()}, paths[0].samefile(out / "usable.jsonl")

    (linked, is_link), (copied, copy_is_link) = written(True), written(False)
    assert linked == copied
    assert (is_link, copy_is_link) == (files.startswith("abcd") and ending == "\n", False)
