"""The user's checks and pipelines in every front end. tests/results/test_checks.py has what a check means."""

import json
import shlex
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel import UsageError, settings
from batch_sentinel.install import own_files
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.task import running
from batch_sentinel.times import HOUR
from batch_sentinel.verification import receipt
from tests.jobs.front_ends import in_flow, in_python
from tests.jobs.request_files import request, request_file, write
from tests.task.flows import batch_verify

NOT_FIRST = '.custom_id != "request-1"'
NOT_SECOND = '.custom_id != "request-2"'
TEXT = {"type": "string", "minLength": 1}


def test_checks_count_in_the_tolerance_the_retry_file_and_the_receipt(world, provider):
    batch = world.account(provider).add()
    Path("sent.jsonl").write_bytes(batch.request_lines())
    options = {"checks": NOT_FIRST, "answer_schema": TEXT, "requests": "sent.jsonl"}
    verdict = world.verify(batch, out="out", receipt="receipt.json", **options)
    assert (verdict.verdict, verdict.counts["off_schema"], verdict.results.retry) == ("FAILED", 1, 1)
    stored = receipt.read(Path("receipt.json"))
    assert (receipt.discrepancies(stored), stored.poll.summary.checks[1:]) == ([], [NOT_FIRST])
    assert world.verify(batch, max_unusable_pct=10, **options)
    assert world.collect(batch, **options).counts == verdict.counts
    ending = batch_verify(world, batch, checks=[NOT_FIRST, " "], answer_schema="type: string\nminLength: 1")
    assert (ending["verdict"], ending["counts"]) == ("FAILED", verdict.counts)


def test_a_pipeline_adds_its_checks_and_supplies_what_is_left_out(world):
    batch = world.openai.add()
    world.configure(pipelines={"p": {"checks": [NOT_FIRST], "max_unusable_pct": 10, "answer_schema": TEXT}})
    for options, verdict, failed in [
        ({}, "VERIFIED", 1),
        ({"checks": [NOT_SECOND]}, "FAILED", 2),
        ({"max_unusable_pct": 0}, "FAILED", 1),
        ({"answer_schema": '{"type": "object"}'}, "FAILED", 10),
    ]:
        found, ending = (
            world.verify(batch, pipeline="p", **options),
            batch_verify(world, batch, pipeline="p", **options),
        )
        assert (found.verdict, found.counts["off_schema"]) == (verdict, failed)
        assert (ending["verdict"], ending["counts"]) == (verdict, found.counts)
        assert bool(world.collect(batch, pipeline="p", **options)) == (verdict == "VERIFIED")
    assert world.verify(batch, pipeline="p", contract="succeeded")
    assert world.verify(batch).counts["off_schema"] == 0


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"checks": [".text =="]}, "is not valid jq"),
        ({"answer_schema": '{"type": "text"}'}, "not a valid JSON Schema"),
        ({"pipeline": "other"}, "no pipeline named 'other'"),
        ({"checks": ["true"], "contract": "succeeded"}, "does not judge the answers"),
        ({"checks": [".request.model != null"]}, "A check reads the request"),
    ],
)
def test_a_wrong_call_is_found_before_any_wait(world, options, complaint):
    batch = world.anthropic.add(Script(duration=None))
    with pytest.raises(UsageError, match=complaint):
        world.verify(batch, **options)
    ending = batch_verify(world, batch, **options)
    assert (ending["reason"], complaint in ending["message"], world.anthropic.calls) == ("invalid_call", True, [])


def test_a_flows_input_never_names_a_file(world):
    Path("schema.json").write_text(json.dumps(TEXT))
    ending = batch_verify(world, world.openai.add(), answer_schema=str(Path("schema.json").resolve()))
    assert ending["reason"] == "invalid_call"


def test_a_check_of_a_request_that_is_gone_proves_nothing(world):
    batch, check = world.openai.add(), '.request.url == "/v1/chat/completions"'
    assert world.verify(batch, checks=check)
    world.openai.fail(Fault(status=404), path=f"/files/{batch.input_file_id}", times=None)
    verdict = world.verify(batch, checks=check)
    assert (verdict.verdict, "A check reads the request" in verdict.message) == ("UNVERIFIABLE", True)


def test_the_commands_agree_and_a_suggested_one_keeps_the_checks(live_world, command):
    batch = live_world.openai.add()
    live_world.configure(pipelines={"p": {"checks": [NOT_FIRST], "answer_schema": "schema.json", "accept": ["empty"]}})
    Path("elsewhere").mkdir()
    Path("elsewhere/schema.json").write_text(json.dumps(TEXT))
    config = Path("batch-sentinel.yaml").rename("elsewhere/settings.yaml")
    options = ("--config", config, "--pipeline", "p", "--check", NOT_SECOND, "--json")
    verdict = command("verify", batch.id, *options)
    suggested = command(*shlex.split(verdict.json["command"])[1:], "--json")
    collected = command("collect", batch.id, "--out", "a", *options)
    Path("sent.jsonl").write_bytes(batch.request_lines())
    Path("got.jsonl").write_bytes(live_world.collect(batch, config=config) and Path("out/usable.jsonl").read_bytes())
    reconciled = command("reconcile", "--requests", "sent.jsonl", "--results", "got.jsonl", "--out", "b", *options)
    for done in (suggested, collected, reconciled):
        assert (done.status, done.json["counts"]["off_schema"], done.json["accepted"]) == (2, 2, ["empty"])
        assert done.json["checks"] == verdict.json["results"]["checks"]
    assert command("collect", batch.id, "--out", "c", "--config", config, "--check", ".text ==").status == 64


def test_a_broken_check_in_the_settings_is_named_with_its_line():
    text = (
        "version: 1\naccounts: {a: {provider: openai, secret: KEY, base_url: 'http://127.0.0.1:9'}}\npipelines:\n  p:\n"
    )
    with pytest.raises(UsageError, match=r":5: pipelines.p.checks\[1\]: this check is not valid jq"):
        settings.parse(text + "    checks: ['true', '.text ==']")
    with pytest.raises(UsageError, match="a flow cannot read that file"):
        own_files.validated({settings.FILE_NAME: own_files.Copy(text + "    answer_schema: a.json", "settings")})


@pytest.mark.parametrize("run", [in_python, in_flow])
def test_a_job_retries_what_fails_and_sends_nothing_under_a_broken_check(world, run):
    account, kv = world.openai, {}
    file = write(*(request("openai", f"r{number}", f'{{"n": {number}}}') for number in range(4)))
    if run is in_flow:
        assert run(world, kv, file, checks=[".json.n <"]).reason == "invalid_call"
    else:
        with pytest.raises(UsageError, match="not valid jq"):
            batch_sentinel.run(file, out="out", checks=".json.n <", secrets=world.secrets, clock=world.clock)
    assert account.created == []
    ended = run(world, kv, file, checks=[".json.n < 3"], retries=1).checked(file)
    assert (ended.verdict, ended.counts) == ("FAILED", {"usable": 3, "off_schema": 1})
    assert ([len(each.requests()) for each in account.created], ended.summary["checks"]) == ([4, 1], [".json.n < 3"])


@pytest.mark.parametrize("run", [in_python, in_flow])
def test_a_finished_job_is_judged_again_under_other_checks_without_paying(world, run):
    account, kv, file = world.openai, {}, request_file("openai", 4)
    assert run(world, kv, file, key="k").verdict == "VERIFIED"
    assert run(world, kv, file, key="k", checks=['.custom_id != "r0"']).checked(file).counts["off_schema"] == 1
    assert run(world, kv, file, key="k", checks=["true"]).checked(file).verdict == "VERIFIED"
    assert len(account.created) == 1


def test_lanes_apply_the_jobs_checks(world, monkeypatch):
    monkeypatch.setattr(running, "_LANE_WORTHY", 4)
    account, file = world.openai, request_file("openai", 8)
    account.default_script = Script(duration=HOUR)
    options = {"checks": ['.custom_id != "r0"'], "answer_schema": json.dumps(TEXT), "max_batch_requests": 4}
    ended = in_flow(world, {}, file, **options).checked(file)
    assert any("lane_2" in turn for turn in ended.outputs["turns"])
    downloads = [call.path for call in account.calls if call.path.endswith("content")]
    assert (ended.counts["off_schema"], len(downloads)) == (1, len(set(downloads)))
