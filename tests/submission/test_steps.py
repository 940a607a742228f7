"""The steps of batch-submit and batch-run, with this file in the place of the flows."""

import json
import shutil
from pathlib import Path

import pytest

from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.task import rounds, submission
from batch_sentinel.task.job import Job
from tests.submission.request_files import request_file

FILES = ("usable.jsonl", "rejected.jsonl", "retry.jsonl")


def step(world, function, **values):
    values = {"settings": Path("batch-sentinel.yaml").read_text(), "run": "one", "attempts": 0} | values
    return function(Job(values, world.secrets, world.clock))


def prepared(world, provider, **values):
    request_file(provider)
    outputs = step(world, submission.prepare, **values)
    return {"record": json.loads(outputs["record"]), "ready": outputs["ready"]}


@pytest.mark.parametrize(("attempts", "delay"), [(1, 0), (0, 61)])
def test_a_rerun_of_create_waits_for_the_listing_and_makes_no_second_batch(world, provider, attempts, delay):
    account = world.account(provider)
    values = prepared(world, provider)
    step(world, submission.create, **values)  # Its outputs are lost with its worker.
    account.fail(Fault(body=b'{"data": []}'), method="GET")
    world.clock.sleep(delay)
    ending = step(world, submission.create, attempts=attempts, **values)["ending"]
    assert [ending["batch_id"] or ending["candidates"][0]] == [batch.id for batch in account.created]


def test_a_rerun_of_create_submits_if_the_first_never_did(world, provider):
    account = world.account(provider)
    ending = step(world, submission.create, attempts=1, **prepared(world, provider))["ending"]
    assert (ending["status"], len(account.created)) == ("SUBMITTED", 1)


@pytest.mark.parametrize("record", [None, "damaged", {"version": 1, "intents": [{"at": 1, "digest": "d"}]}])
def test_a_restart_of_create_sends_nothing_unless_its_own_intent_is_on_record(world, record):
    account = world.anthropic
    outputs = step(world, submission.create, **prepared(world, "anthropic") | {"record": record})
    assert (outputs["ending"]["reason"], "record" in outputs, account.created) == ("record_changed", False, [])


def test_again_counts_once_for_an_execution_and_its_restarts(world, provider):
    world.account(provider)
    again = {"inputs": {"again": True}}
    record = json.loads(step(world, submission.create, **prepared(world, provider, **again))["record"])
    assert step(world, submission.prepare, record=record, **again)["ending"]["status"] == "ADOPTED"
    assert "ready" in step(world, submission.prepare, record=record, run="two", **again)


def test_a_damaged_kv_entry_is_named_and_kept(world):
    account = world.anthropic
    request_file("anthropic")
    outputs = step(world, submission.prepare, record={}, keys={"record": "the.key"})
    assert (outputs["ending"]["reason"], "record" in outputs, account.created) == ("damaged_record", False, [])
    assert "the.key" in outputs["ending"]["message"]


@pytest.fixture
def run(world, submit):
    def one_round(provider, prefix, file, inputs):
        sent = submit(provider, file, key=prefix)
        given = {"started_at": sent.started_at, "inputs": sent.intent | inputs, "requests": file}
        verdict = world.verify(sent.batch_id, out=prefix, receipt=f"{prefix}-receipt.json", **given)
        for path in Path(prefix).glob("*.jsonl"):
            shutil.copy(path, f"{prefix}-{path.name}")
        verified = {name: getattr(verdict, name) for name in ("verdict", "reason", "message", "counts")}
        return {"submit": {"status": sent.status, "batch_id": sent.batch_id}, "verify": verified}

    def both(provider, *scripts, **inputs):
        world.account(provider).next_scripts.extend(Script(duration=0, **script) for script in scripts)
        done = [one_round(provider, "first", request_file(provider, 10), inputs), {"submit": {}, "verify": {}}]
        if retried := step(world, rounds.weigh, rounds=done)["retry"]:
            done[1] = one_round(provider, "second", Path("first-retry.jsonl"), inputs)
        return step(world, rounds.conclude, rounds=done, retried=retried, inputs=inputs)

    return both


def ids(name):
    return sorted(json.loads(line)["custom_id"] for line in Path(name).read_text().splitlines())


EXPIRED = {"ending": "expired", "unrun": 4}


@pytest.mark.parametrize(
    ("scripts", "inputs", "verdict", "counts", "sizes", "redone"),
    [
        ([EXPIRED, {}], {}, "VERIFIED", {"usable": 10}, [10, 0, 0], True),
        ([{"ending": "expired", "unrun": 10}, {}], {}, "VERIFIED", {"usable": 10}, [10, 0, 0], True),
        ([{"answers": {"missing": 2}}, {}], {}, "VERIFIED", {"usable": 10}, [10, 0, 0], True),
        ([EXPIRED | {"failed": 1}, {}], {}, "FAILED", {"usable": 9, "errored": 1}, [9, 1, 0], False),
        ([EXPIRED, {"failed": 1}], {"max_unusable_pct": 10}, "VERIFIED", {"usable": 9, "errored": 1}, [9, 1, 0], True),
        ([EXPIRED, {"failed": 2}], {"max_unusable_pct": 10}, "FAILED", {"usable": 8, "errored": 2}, [8, 2, 0], False),
        ([EXPIRED, EXPIRED], {"max_unusable_pct": 40}, "VERIFIED", {"usable": 6, "expired": 4}, [6, 4, 4], False),
        (
            [EXPIRED, {"answers": {"truncated": 1}}],
            {"accept": ["truncated"]},
            "VERIFIED",
            {"usable": 9, "truncated": 1},
            [10, 0, 0],
            True,
        ),
    ],
)
def test_the_verdict_is_on_the_original_requests(world, run, provider, scripts, inputs, verdict, counts, sizes, redone):
    outputs = run(provider, *scripts, **inputs)
    first, second = world.account(provider).created
    assert (outputs["news"], {name: count for name, count in outputs["counts"].items() if count}) == (verdict, counts)
    assert [len(ids(name)) for name in FILES] == sizes
    assert sorted(ids("usable.jsonl") + ids("rejected.jsonl")) == [f"r{number}" for number in range(10)]
    assert {each.custom_id for each in second.requests()}.isdisjoint(ids("first-usable.jsonl"))
    assert outputs["redone"] == (first.id if redone else "")


@pytest.mark.parametrize(
    ("provider", "script", "verdict"),
    [
        ("openai", {"ending": "cancelled", "unrun": 4}, "CONTRADICTED"),
        ("anthropic", {"ending": "cancelled", "unrun": 4}, "FAILED"),
        ("openai", {"failed": 1}, "FAILED"),
        ("openai", {"ending": "failed", "error_code": "token_limit_exceeded"}, "FAILED"),
        ("openai", EXPIRED | {"patch": {"input_file_id": "file-other"}}, "CONTRADICTED"),
        ("openai", EXPIRED | {"patch": {"request_counts": {"total": 11, "completed": 6, "failed": 0}}}, "FAILED"),
        ("openai", {"patch": {"output_file_id": "file-gone"}}, "UNVERIFIABLE"),
    ],
)
def test_what_a_retry_cannot_mend_is_not_retried_and_is_told(world, run, provider, script, verdict):
    outputs = run(provider, script)
    assert (outputs["news"], outputs["redone"], len(world.account(provider).created)) == (verdict, "", 1)
    assert ("`again`" in outputs["message"]) == (script.get("ending") == "failed")


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ({"patch": {"output_file_id": "file-gone"}}, "UNVERIFIABLE"),
        ({"patch": {"input_file_id": "file-other"}}, "CONTRADICTED"),
        ({"ending": "failed", "error_code": "token_limit_exceeded"}, "FAILED"),
    ],
)
def test_a_retry_that_was_not_read_proves_nothing_and_the_first_failure_is_told(run, script, verdict):
    outputs = run("openai", EXPIRED, script, max_unusable_pct=100)
    assert (outputs["news"], outputs["redone"], outputs["counts"]["expired"]) == (verdict, "", 4)
    assert "It expired" in outputs["text"]
    assert not Path("usable.jsonl").exists()
