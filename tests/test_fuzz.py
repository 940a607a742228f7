"""Each parser of ours, on good input that was damaged at random. It gives a result or a documented error.

FUZZ_ROUNDS=20000 pytest tests/test_fuzz.py looks further.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from random import Random

import httpx
import msgspec
import pytest

import batch_sentinel
from batch_sentinel import BatchSentinelError, settings, shipped, times
from batch_sentinel.clock import VirtualClock
from batch_sentinel.jobs.manifest import Manifest
from batch_sentinel.jobs.preflight import preflight, submission_of
from batch_sentinel.jobs.sections import Splitter
from batch_sentinel.model import marks, names, redaction
from batch_sentinel.model.answer import Outcome
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.results.reconciliation import reconcile
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sandbox import Script
from batch_sentinel.sandbox.sandbox import DIALECTS
from batch_sentinel.sandbox.wire import Call
from batch_sentinel.transport.retries import retry_after
from batch_sentinel.verification import receipt as receipts
from batch_sentinel.verification.events import read_delivery
from batch_sentinel.verification.job_receipt import JobReceipt, job_discrepancies, read_any
from tests.jobs.request_files import request_file

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
NOW = 1_772_366_400
PIECES = [
    *(bytes([each]) for each in b"\0\t\n\r \"'\\,:;-.0{}[]&*!|>%#$?\x7f\x80\xff"),
    *(b"\xef\xbb\xbf", b"\\ud800", b"\\u0000", b"{{", b"}}", b"NaN", b"null", b"1e999", b"9" * 30, b"9" * 5000),
    *(b"[" * 3000, b'{"a":' * 1500, b"!!binary ", b"!!set ", b"0x", b"2026-02-30", "²".encode(), "٣".encode()),
]
VALUES = [None, True, 0, -1, 2.5, 1e308, 10**30, "", " ", "x", "-1", "²", "\ud800", "\0", [], [None], [[]], [{}], {}]
VALUES += [{"a": None}, "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "9" * 5000]


def spoiled(random, data):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 5])):
        at = random.randrange(len(data) + 1)
        copied = data[(start := random.randrange(len(data) + 1)) : start + 20]
        data[at : at + random.choice([0, 0, 1, 1, 5, 60])] = random.choice([b"", copied, *random.sample(PIECES, 4)])
    return bytes(data)


def reshaped(random, document):
    """Valid JSON with a member removed, or of another type."""
    places, values = [], [document := json.loads(json.dumps(document))]
    for value in values:
        keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
        places += [(value, key) for key in keys]
        values += [value[key] for key in keys]
    holder, key = random.choice(places)
    holder[key] = random.choice(VALUES)
    if random.random() < 0.15:
        del holder[key]
    return document


def damaged_json(random, data):
    return json.dumps(reshaped(random, json.loads(data))).encode() if random.random() < 0.7 else spoiled(random, data)


def damaged_lines(random, data):
    lines = data.splitlines()
    at = random.randrange(len(lines))
    return b"\n".join([*lines[:at], damaged_json(random, lines[at]), *lines[at + 1 :], b""])


def fuzz(read, damage, *samples, allowed=(), rounds=ROUNDS):
    """The samples must pass as they are, so that the damage reaches past the first check."""
    for sample in samples:
        read(sample)
    for seed in range(rounds):
        data = damage(random := Random(seed), random.choice(samples))
        try:
            with suppress(BatchSentinelError, *allowed):
                read(data)
        except Exception as error:
            error.add_note(f"Seed {seed}: {data!r:.1500}")
            raise


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, data):
    (path := Path(name)).write_bytes(data)
    return path


def batch_of(name, **script):
    return DIALECTS[name].batch_type(Script(**{"requests": 4} | script), VirtualClock(NOW))


@pytest.mark.parametrize("name", DIALECTS)
def test_result_lines_give_each_request_one_outcome(name):
    batch = batch_of(name, failed=1, answers={"truncated": 1})
    requests = saved("requests", batch.request_lines())

    def read(data):
        summary = reconcile(PROVIDERS[name].line_format, [saved("results", data)], requests=requests, out=None)
        assert sum(summary.counts[outcome] for outcome in Outcome) == 4
        msgspec.json.encode(summary)

    fuzz(read, damaged_lines, batch.results + batch.errors)


@pytest.mark.parametrize("name", DIALECTS)
def test_request_lines_that_pass_preflight_can_be_split_and_reconciled(name, monkeypatch):
    batch, submission = batch_of(name), submission_of(name)
    results = saved("results", batch.results)
    monkeypatch.setattr(submission, "min_requests", 1)

    def read(data):
        splitter, path = Splitter(Path(), 1), saved("requests", data)
        found = preflight(path, submission, splitter.add, batch.model if submission.model_on_batch else None)
        msgspec.json.encode(found.problems)
        assert not (found.problems and data == batch.request_lines())
        if not found.problems:
            assert sum(section.requests for section in splitter.close()) == found.requests
        reconcile(PROVIDERS[name].line_format, [results], requests=path, out=None)

    fuzz(read, damaged_lines, batch.request_lines())


@pytest.mark.parametrize("name", DIALECTS)
def test_batches(name):
    account = DIALECTS[name]("http://127.0.0.1:9", "key", VirtualClock(NOW))
    batches = [account.add(Script(**each)) for each in ({"failed": 1}, {"ending": "failed"}, {"duration": None})]
    samples = [account._show(Call("GET", "", {}, {}, b"", "", account.base_url), each) for each in batches]
    fuzz(lambda data: PROVIDERS[name].describe(data).latest_end, reshaped, *samples, rounds=ROUNDS * 5)


@pytest.mark.parametrize("name", DIALECTS)
def test_refusals(name):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3s", "reason": "QUOTA"}]
    error = {"code": 429, "type": "rate_limit", "status": "X", "message": "No.", "param": "n", "details": details}
    samples = [{"error": error}, {"detail": [{"msg": "No.", "loc": ["body", 0]}]}, {"message": "No.", "code": "x"}]
    samples = [json.dumps(each).encode() for each in samples]
    read, allowed = PROVIDERS[name].read_refusal, (ValueError, RecursionError)
    fuzz(lambda data: read({}, data), damaged_json, *samples, allowed=allowed, rounds=ROUNDS * 5)


def test_times_names_and_messages():
    metadata = marks.Mark("nightly", "0" * 16, 1, 0, 0, 5, 9, 4, 0, 1).metadata()
    name = names.as_name(
        metadata | {names.KEY_METADATA: "k", names.DIGEST_METADATA: "0" * 64, names.START_METADATA: "1.5"}
    )

    def read(data):
        text = data.decode(errors="replace")
        times.epoch_seconds(text)
        assert retry_after(httpx.Headers({b"retry-after": data}), NOW) >= 0
        marks.mark_in(names.in_name(text))
        marks.mark_in(metadata | {marks.PART_METADATA: text})
        redaction.screened([text], [b'{"prompt":"Jane Roe"}'])
        with suppress(BatchSentinelError):
            times.parse_duration(text, "timeout")
        with suppress(BatchSentinelError):
            times.parse_time(text, "started_at")

    samples = ["2026-03-01T12:00:00.5+01:00", "1772366400.5", "P1DT2H3M", "90m", "Sun, 01 Mar 2026 12:00:00 GMT"]
    samples += [name, metadata[marks.PART_METADATA], "Invalid 'messages[0]': \"Jane Roe\" is too long."]
    fuzz(read, spoiled, *(each.encode() for each in samples), rounds=ROUNDS * 20)


def test_webhook_deliveries():
    body = {"id": "evt_1", "type": "batch.completed", "created_at": NOW, "data": {"id": "batch_1"}}
    headers = {"webhook-id": "1", "webhook-timestamp": str(NOW)}
    fuzz(lambda data: read_delivery(data, headers, NOW, None), damaged_json, json.dumps(body).encode())


def test_settings():
    account = {"provider": "openai", "secret": "KEY", "base_url": "http://127.0.0.1:9/v1", "headers": {"X-A": "b"}}
    pipeline = {"match": {"metadata": {"team": "a*"}, "min_requests": 1}, "retries": 1, "accept": ["empty"]}
    document = {"version": 1, "accounts": {"a": account}, "pipelines": {"p": pipeline}, "schedule": "10 * * * *"}
    document |= {"pagerduty": {"secret": "P", "url": "http://127.0.0.1:9"}, "stall_hours": 10}

    def read(data):
        settings.load(saved("settings.yaml", data), {}).open_accounts({"KEY": "key"})

    fuzz(read, damaged_json, json.dumps(document).encode(), rounds=ROUNDS * 3)
    fuzz(read, spoiled, msgspec.yaml.encode(document), rounds=ROUNDS * 3)


def test_contracts():
    sample, catalog = shipped.CONTRACTS.glob("job.*.yaml"), Catalog()
    text = next(sample).read_bytes()
    fuzz(lambda data: catalog.judge(str(saved("own.yaml", data))), spoiled, text, rounds=ROUNDS // 4)


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("rows.csv", b'id,text,n\r\n1,"Hello, ""you""",2\r\n2,"two\nlines",3\r\n'),
        ("rows.jsonl", b'{"id":1,"text":"Hello","n":[2]}\n{"id":2,"text":"there","n":{"a":1.5}}\n'),
        ("rows.ion", b'{id:1,text:"Hello",n:2026-03-01T}\n{id:2,text:"there",n:1.5e0}\n'),
        ("template.yaml", b"model: gpt-5-mini\nmessages:\n- {role: user, content: 'Say {{ text }} {{n}}'}\n"),
    ],
)
def test_tables_and_templates(name, sample):
    saved("rows.csv", b"id,text,n\n1,Hello,2\n")
    saved("template.yaml", b"model: gpt-5-mini\nmessages: [{role: user, content: '{{ text }} {{ n }}'}]\n")

    def read(data):
        saved(name, data)
        table = name if name.startswith("rows") else "rows.csv"
        built = batch_sentinel.build(table, template="template.yaml", out="out.jsonl", id="id", provider="openai")
        assert len(list(map(json.loads, Path("out.jsonl").read_bytes().splitlines()))) == built.requests

    fuzz(read, damaged_lines if name == "rows.jsonl" else spoiled, sample)


def test_receipts_and_manifests(world):
    world.openai.next_scripts.append(Script(duration=0, ending="expired", unrun=1))
    batch_sentinel.run(request_file("openai"), out="out", retries=1, secrets=world.secrets, clock=world.clock)

    def replay(data):
        receipt = read_any(saved("changed.json", data))
        return job_discrepancies(receipt) if isinstance(receipt, JobReceipt) else receipts.discrepancies(receipt)

    def resume(data):
        manifest = msgspec.json.decode(data, type=Manifest)
        return list(manifest.gaps()), manifest.outstanding()

    fuzz(replay, damaged_json, Path("out/receipt.json").read_bytes(), rounds=ROUNDS // 6)
    receipt = json.loads(Path("out/receipt.json").read_text())
    receipt["contract"]["id"] = "\ud800"
    assert replay(json.dumps(receipt).encode())
    [manifest] = (batch_sentinel.files.state_folder() / "jobs").glob("*.json")
    allowed = (msgspec.DecodeError, UnicodeError, RecursionError)
    fuzz(resume, damaged_json, manifest.read_bytes(), allowed=allowed, rounds=ROUNDS * 5)


def test_a_parameter_beyond_64_bits_passes_preflight():
    assert preflight(request_file("openai", novelty=10**30), submission_of("openai")).problems == []
