import json
from pathlib import Path

import pytest

from batch_sentinel.sandbox import Fault, Script

BRANCHES = {"log_verified", "post_failed", "page"}


def routed(run):
    (branch,) = BRANCHES & run.task_states.keys()
    return run.state, run.outputs["verdict"], run.outputs["reason"], branch


def test_verified_hands_over_the_files_and_a_receipt_that_replays(kestra, command):
    batch = kestra.world.openai.add()
    run = kestra.verify(batch)
    assert routed(run) == ("SUCCESS", "VERIFIED", "all_conditions_hold", "log_verified")
    assert (run.labels["batch"], run.labels["verdict"], run.outputs["counts"]["usable"]) == (batch.id, "VERIFIED", 10)
    assert kestra.engine.download(run.outputs["usable"]) == batch.results
    assert kestra.metric(run, "requests.usable") == 10
    assert kestra.metric(run, "time_to_verdict") > 0
    assert kestra.texts == []
    Path("receipt.json").write_bytes(kestra.engine.download(run.outputs["receipt"]))
    assert command("receipt", "check", "receipt.json").status == 0


@pytest.mark.parametrize(
    ("script", "inputs", "ending"),
    [
        (Script(failed=1), {}, ("FAILED", "results_within_tolerance", "post_failed")),
        (
            Script(),
            {"intent": '{"input_file_id": "file-other"}'},
            ("CONTRADICTED", "batch_on_wrong_input_file", "page"),
        ),
        (Script(duration=None), {"timeout": "PT1H"}, ("UNVERIFIABLE", "evidence_unavailable_before_timeout", "page")),
        (Script(), {"contract": "nothing"}, ("UNVERIFIABLE", "invalid_call", "page")),
    ],
    ids=["FAILED", "CONTRADICTED", "UNVERIFIABLE", "a wrong call"],
)
def test_any_other_verdict_fails_the_flow_keeps_its_outputs_and_sends_one_message(kestra, script, inputs, ending):
    batch = kestra.world.openai.add(script)
    run = kestra.verify(batch, **inputs)
    assert routed(run) == ("FAILED", *ending)
    assert [text.split("\n")[0] for text in kestra.texts] == [f"Batch {batch.id} is {ending[0]} ({ending[1]})"]


def test_the_openai_form_passes_on_every_field(kestra):
    batch = kestra.world.openai.add(Script(failed=1, error_code="server_error", answers={"truncated": 2}))
    form = {
        "batch_id": f" {batch.id} ",
        "input_file_id": batch.input_file_id,
        "endpoint": "/v1/chat/completions",
        "request_count": 10,
        "account": "openai",
        "started_at": "2026-01-01T00:00:00Z",
        "timeout": "2h",
        "max_unusable_pct": 10,
        "accept": ["truncated"],
    }
    run = kestra.run("verify-openai-batch", **form)
    assert (run.state, run.labels["verdict"], run.labels["batch"]) == ("SUCCESS", "VERIFIED", batch.id)
    assert [len(kestra.lines(run.outputs[name])) for name in ("usable", "rejected", "retry")] == [9, 1, 1]
    receipt = json.loads(kestra.engine.download(run.outputs["receipt"]))
    assert {found["result"] for found in receipt["results"]["conditions"]} == {"true"}
    assert receipt["timeout"] == 7200


def test_the_anthropic_form_takes_a_request_file_and_fails_with_one_message(kestra):
    batch = kestra.world.anthropic.add(Script(failed=2, error_code="overloaded_error"))
    Path("requests.jsonl").write_bytes(b"\xef\xbb\xbf" + batch.request_lines())
    run = kestra.run("verify-anthropic-batch", batch_id=batch.id, requests=Path("requests.jsonl").resolve())
    assert (run.state, run.outputs["verdict"], len(kestra.lines(run.outputs["retry"]))) == ("FAILED", "FAILED", 2)
    assert len(kestra.texts) == 1
    stopped = {"level": "stopped", "request_count": 10, "started_at": "2026-01-01T00:00:00Z"}
    assert kestra.run("verify-anthropic-batch", batch_id=batch.id, **stopped).state == "SUCCESS"


def test_without_keep_files_only_the_receipt_is_stored(kestra):
    run = kestra.verify(kestra.world.openai.add(), keep_files=False)
    assert (run.state, run.outputs["counts"]["usable"]) == ("SUCCESS", 10)
    assert list(run.tasks["conclude"]["outputFiles"]) == ["receipt.json"]


def test_a_parent_in_another_namespace_waits_through_both_stages_and_then_goes_on(kestra):
    batch = kestra.world.openai.add(Script(age=0, duration=None))
    parent = kestra.start("load-when-verified", "company.data", batch_id=batch.id)
    child = kestra.waiting_in(kestra.child(parent, "batch-verify").id, "wait_late")
    assert child.labels["batch"] == batch.id
    assert kestra.engine.kv_keys("company.team")[f"batch-sentinel.watch.{child.id}"]
    assert "load" not in kestra.engine.read(parent).task_states
    # The watch keeps the settings that it began with.
    kestra.engine.add_file("company.team", "batch-sentinel.yaml", b"version: 9")
    batch.finish()
    run = kestra.engine.wait(parent)
    assert run.state == "SUCCESS"
    assert kestra.logged(run, "Loading").startswith(f"Loading 10 answers, {len(batch.results)} bytes")
    assert kestra.engine.kv_keys("company.team") == {}


@pytest.mark.parametrize("slack_status", [200, 500])
def test_a_parent_is_stopped_whatever_becomes_of_the_message(kestra, slack_status):
    kestra.slack.status = slack_status
    for script, verdict in ((Script(failed=1), "FAILED"), (Script(ending="cancelled"), "CONTRADICTED")):
        run = kestra.run("load-when-verified", "company.data", batch_id=kestra.world.openai.add(script).id)
        assert (run.state, run.tasks["verify"]["outputs"]["verdict"]) == ("FAILED", verdict)
        assert "load" not in run.task_states
        assert f"verdict={verdict}" in kestra.logged(kestra.child(run.id, "batch-verify"), "Batch Sentinel audit")


def test_with_no_slack_at_all_verdicts_are_the_same(kestra):
    kestra.world.configure(slack=None)
    assert routed(kestra.verify(kestra.world.openai.add(Script(failed=1))))[:2] == ("FAILED", "FAILED")
    assert routed(kestra.verify(kestra.world.openai.add(Script(ending="cancelled"))))[:2] == ("FAILED", "CONTRADICTED")
    assert kestra.slack.calls == []


def test_a_watch_survives_a_kill_and_restart_of_the_engine(kestra):
    batch = kestra.world.anthropic.add(Script(age=0, duration=None))
    execution = kestra.start("batch-verify", batch_id=batch.id)
    kestra.waiting_in(execution, "wait_late")
    looks = kestra.engine.kv("company.team", f"batch-sentinel.watch.{execution}")["looks"]
    # H2 writes behind by up to a second, which the Postgres of a real server does not.
    kestra.until(lambda: len(kestra.world.anthropic.calls) >= looks + 2)
    kestra.waiting_in(execution, "wait_late")
    kestra.engine.kill()
    batch.finish()
    kestra.engine.restart()
    run = kestra.engine.wait(execution)
    assert (run.state, run.outputs["verdict"]) == ("SUCCESS", "VERIFIED")
    assert json.loads(kestra.engine.download(run.outputs["receipt"]))["watch"]["looks"] >= looks


def test_a_revoked_key_is_one_incident_for_every_verification_and_the_sentinel(kestra):
    batches = [kestra.world.openai.add() for _ in range(2)]
    kestra.world.openai.fail(Fault(status=401), times=None)
    runs = [kestra.verify(batches[0]), kestra.verify(batches[1]), kestra.sentinel()]
    keys = {kestra.child(run.id, "batch-escalate").execution["inputs"]["dedup_key"] for run in runs}
    assert keys == {"batch-sentinel/openai/key_rejected"}


def test_a_missing_secret_is_reported_by_its_name_and_not_as_a_verdict_on_the_batch(kestra):
    batch = kestra.world.openai.add()
    kestra.world.account("openai", "second")
    run = kestra.verify(batch)
    assert (run.state, run.outputs["verdict"], run.outputs["reason"]) == ("FAILED", "UNVERIFIABLE", "flow_failed")
    (text,) = kestra.texts
    assert text.startswith("BROKEN")
    assert "SECOND_API_KEY" in text
    assert kestra.verify(batch, account="openai").state == "SUCCESS"


@pytest.mark.parametrize(
    ("answer", "slack_status", "state", "decision"),
    [
        ({"decision": "Go on anyway", "reason": "Known gap"}, 200, "WARNING", True),
        ({"decision": "Go on anyway", "reason": " "}, 200, "FAILED", False),
        ({"decision": "Stop"}, 200, "FAILED", False),
        ({"decision": "Go on anyway", "reason": "Saw it in the UI"}, 500, "WARNING", True),
    ],
    ids=["go on", "go on without a reason", "stop", "go on after a page that was lost"],
)
def test_a_person_is_paged_and_asked(kestra, answer, slack_status, state, decision):
    kestra.slack.status = slack_status
    parent = kestra.start("verify-openai-batch", batch_id=kestra.world.openai.add(Script(failed=1)).id, ask_person=True)
    paused = kestra.waiting_in(kestra.child(parent, "batch-verify").id, "ask")
    assert "page" in paused.task_states
    assert "9 of 10 requests usable" in kestra.logged(paused, "Next:")
    kestra.engine.resume(paused.id, **answer)
    run = kestra.engine.wait(parent)
    assert (run.state, run.outputs["verdict"], run.outputs["decision"]["go_on"]) == (state, "FAILED", decision)
    assert not decision or run.outputs["decision"]["reason"] == answer["reason"]
    assert ["waits for your answer" in text for text in kestra.texts] == [True] * (slack_status == 200)


@pytest.mark.parametrize("slack_status", [200, 500])
def test_no_answer_in_time_means_stop(kestra, slack_status):
    kestra.slack.status = slack_status
    (source,) = (
        flow["source"]
        for flow in kestra.engine.flows()
        if (flow["namespace"], flow["id"]) == ("company.team", "batch-verify")
    )
    kestra.engine.add_flow(source.replace("id: batch-verify", "id: impatient").replace("PT24H", "PT1S"))
    run = kestra.run("impatient", batch_id=kestra.world.openai.add(Script(failed=1)).id, ask_person=True)
    assert (run.state, run.outputs["verdict"], run.outputs["decision"], run.task_states["ask"]) == (
        "FAILED",
        "FAILED",
        {},
        "SUCCESS",
    )
