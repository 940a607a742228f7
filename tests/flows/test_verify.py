"""The wiring of batch-verify and its two forms. tests/task/test_verification.py has their steps."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from batch_sentinel.sandbox import Script
from lab import host_build, toolchain

NAMESPACE = "company.team"
DECISIONS = [
    "Nobody answered in time.",
    'A person chose "Go on anyway" because: "Known gap".',
    'A person chose "Go on anyway" without a reason, so the flow stops.',
    'A person chose "Stop" without a reason, so the flow stops.',
]
HANGS_ONCE = """
id: hangs-once
namespace: lab.restart
inputs: [{id: marker, type: STRING}]
tasks:
  - id: hang
    type: io.kestra.plugin.scripts.python.Commands
    commands: ["test -e {{ inputs.marker }} || { touch {{ inputs.marker }}; sleep 600; }"]
"""


def routed(kestra, run):
    return run.state, run.outputs["verdict"], run.outputs["reason"], kestra.sent(run), kestra.last_line(run)


def as_the_form_sends(kestra, flow):
    """Kestra's form sends each default as text, and an untouched BOOL as false whatever its default."""
    (fields,) = (
        each["inputs"] for each in kestra.engine.flows() if (each["namespace"], each["id"]) == (NAMESPACE, flow)
    )
    return {
        each["id"]: "false" if each["type"] == "BOOL" else str(each["defaults"])
        for each in fields
        if "defaults" in each
    }


def test_verified_hands_over_the_files_and_any_other_verdict_fails_with_one_message(kestra, command):
    good, failed, other = (kestra.world.openai.add(script) for script in (Script(), Script(failed=1), Script()))
    run, parent, contradicted = kestra.ended(
        kestra.start("batch-verify", batch_id=good.id, **as_the_form_sends(kestra, "batch-verify")),
        kestra.start("load-when-verified", "company.data", batch_id=failed.id),
        kestra.start("batch-verify", batch_id=other.id, intent='{"input_file_id": "file-other"}'),
    )
    assert routed(kestra, run) == ("SUCCESS", "VERIFIED", "all_conditions_hold", None, "INFO")
    assert (run.labels["batch"], run.labels["verdict"], run.outputs["counts"]["usable"]) == (good.id, "VERIFIED", 10)
    assert kestra.engine.download(run.outputs["usable"]) == good.results
    assert kestra.metric(run, "requests.usable") == 10
    assert kestra.metric(run, "time_to_verdict") > 0
    Path("receipt.json").write_bytes(kestra.engine.download(run.outputs["receipt"]))
    assert command("receipt", "check", "receipt.json").status == 0

    child = kestra.child(parent.id, "batch-verify")
    assert routed(kestra, child) == ("FAILED", "FAILED", "results_within_tolerance", "post", "ERROR")
    assert (parent.state, parent.tasks["verify"]["outputs"]["verdict"]) == ("FAILED", "FAILED")
    assert "load" not in parent.task_states
    assert "verdict=FAILED" in kestra.logged(child, "Batch Sentinel audit")

    assert routed(kestra, contradicted) == ("FAILED", "CONTRADICTED", "batch_on_wrong_input_file", "page", "ERROR")
    page = kestra.child(contradicted.id, "batch-escalate")
    assert page.execution["inputs"]["dedup_key"] == contradicted.outputs["dedup_key"]
    assert (page.labels["batch"], page.labels["verdict"]) == (other.id, "CONTRADICTED")
    assert b"Next: Do not use these results" in kestra.engine.download(contradicted.outputs["report"])
    (about_failed,), (about_other,) = kestra.texts_about(failed), kestra.texts_about(other)
    assert ("FAILED" in about_failed, "CONTRADICTED" in about_other, len(kestra.texts)) == (True, True, 2)


def test_the_forms_pass_on_every_field(kestra):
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
    mixed = kestra.world.anthropic.add(Script(failed=2, error_code="overloaded_error"))
    Path("requests.jsonl").write_bytes(b"\xef\xbb\xbf" + mixed.request_lines())
    level = {"level": "stopped", "request_count": 10, "started_at": "2026-01-01T00:00:00Z"}
    run, with_file, stopped, wrong_form = kestra.ended(
        kestra.start("verify-openai-batch", **form),
        kestra.start("verify-anthropic-batch", batch_id=mixed.id, requests=Path("requests.jsonl").resolve()),
        kestra.start("verify-anthropic-batch", batch_id=mixed.id, **level),
        kestra.start("verify-openai-batch", batch_id=mixed.id),
    )
    assert (run.state, run.labels["verdict"], run.labels["batch"]) == ("SUCCESS", "VERIFIED", batch.id)
    assert [len(kestra.lines(run.outputs[name])) for name in ("usable", "rejected", "retry")] == [9, 1, 1]
    receipt = json.loads(kestra.engine.download(run.outputs["receipt"]))
    assert {found["result"] for found in receipt["results"]["conditions"]} == {"true"}
    assert receipt["timeout"] == 7200

    assert (with_file.state, with_file.outputs["verdict"]) == ("FAILED", "FAILED")
    assert (len(kestra.lines(with_file.outputs["retry"])), len(kestra.texts)) == (2, 1)
    assert stopped.state == "SUCCESS"
    assert [name for name in ("report", "receipt", "usable") if stopped.outputs.get(name)] == ["report", "receipt"]
    assert (kestra.last_line(run), kestra.last_line(with_file)) == ("INFO", "ERROR")
    assert (
        '20 in "Tolerance (% of requests)" (max_unusable_pct) of verify-anthropic-batch' in with_file.outputs["brief"]
    )
    assert (wrong_form.outputs["reason"], kestra.sent(wrong_form)) == ("invalid_call", None)
    assert wrong_form.outputs["brief"].endswith("Execute verify-anthropic-batch instead.")


def leave_a_transaction_open(engine):
    """As a kill does now and then."""
    shell = [toolchain.jdk() / "bin/java", "-cp", host_build.classpath(engine.version), "org.h2.tools.Shell"]
    login = ["-url", f"jdbc:h2:file:{engine.data}/database", "-user", "sa", "-password", ""]
    sql = "BEGIN; DELETE FROM executions; CHECKPOINT; SHUTDOWN IMMEDIATELY"
    printed = subprocess.run([*shell, *login, "-sql", sql], check=True, capture_output=True, text=True).stdout
    assert re.search(r"Update count: [1-9]", printed), printed


@pytest.mark.old_engine
def test_a_parent_in_another_namespace_waits_through_a_kill_of_the_engine_and_then_reads_the_answers(kestra, tmp_path):
    engine, account = kestra.engine, kestra.world.anthropic
    output = "outputs: [{id: read, type: STRING, value: '{{ read(outputs.verify.outputs.usable) }}'}]"
    kestra.copy("load-when-verified", "reading", {"\ntasks:": f"\n{output}\ntasks:"}, "company.data")
    engine.add_flow(HANGS_ONCE)
    hanging = engine.start("lab.restart", "hangs-once", marker=str(tmp_path / "began"))
    batch = account.add(Script(age=0, duration=None))
    parent = kestra.start("reading", "company.data", batch_id=batch.id)
    engine.nap_of(parent)
    child = kestra.child(parent, "batch-verify")
    watch = f"batch-sentinel.watch.{child.id}"
    assert (child.labels["batch"], bool(engine.kv_keys(NAMESPACE)[watch])) == (batch.id, True)
    assert "load" not in engine.read(parent).task_states
    looks = engine.kv(NAMESPACE, watch)["looks"]
    # The watch keeps the settings that it began with.
    engine.add_file(NAMESPACE, "batch-sentinel.yaml", b"version: 9")
    kestra.until((tmp_path / "began").exists)
    engine.nap_of(parent)

    engine.kill()
    leave_a_transaction_open(engine)
    batch.finish()
    engine.restart()

    assert parent in {each["id"] for each in engine.search(state="RUNNING")}
    run, task_killed_with_the_engine = kestra.ended(parent, hanging)
    assert (run.state, task_killed_with_the_engine.state) == ("SUCCESS", "SUCCESS")
    assert run.outputs["read"].splitlines() == batch.results.decode().splitlines()
    assert kestra.logged(run, "Loading").startswith(f"Loading 10 answers, {len(batch.results)} bytes")
    assert json.loads(engine.download(engine.read(child.id).outputs["receipt"]))["watch"]["looks"] >= looks
    assert kestra.until(lambda: not any(".watch." in key for key in engine.kv_keys(NAMESPACE)))
    assert kestra.last_line(engine.read(child.id)) == "INFO"


@pytest.mark.parametrize(
    ("slack_status", "refusals"),
    [(200, [{"decision": "Go on anyway", "reason": " "}, {"decision": "Stop"}]), (500, [])],
    ids=["paged", "the page is lost"],
)
def test_only_a_person_who_gives_a_reason_in_time_lets_an_unverified_batch_go_on(kestra, slack_status, refusals):
    kestra.slack.status = slack_status
    kestra.copy("batch-verify", "impatient", {"PT24H": "PT1S"})
    inputs = {"batch_id": kestra.world.openai.add(Script(failed=1)).id, "ask_person": True}
    answers = [{"decision": "Go on anyway", "reason": "Known gap"}, *refusals]
    parents = [kestra.start("verify-openai-batch", **inputs) for _ in answers]
    unanswered = kestra.run("impatient", **inputs)
    assert (unanswered.state, unanswered.outputs["verdict"]) == ("FAILED", "FAILED")
    assert (unanswered.outputs["decision"], unanswered.task_states["ask"]) == ({}, "SUCCESS")

    for parent, answer in zip(parents, answers, strict=True):
        paused = kestra.waiting_in(kestra.child(parent, "batch-verify").id, "ask")
        assert kestra.sent(paused) == "page"
        assert "9 of 10" in kestra.logged(paused, "Resume the execution")
        kestra.engine.resume(paused.id, **answer)
    runs = kestra.ended(*parents)
    endings = [(run.state, run.outputs["verdict"], run.outputs["decision"]["go_on"]) for run in runs]
    assert endings == [("WARNING", "FAILED", True)] + [("FAILED", "FAILED", False)] * len(refusals)
    assert runs[0].outputs["decision"]["reason"] == "Known gap"
    said = [run.outputs["brief"].partition(" Batch ")[0] for run in (unanswered, *runs)]
    assert said == DECISIONS[: len(said)]
    assert [kestra.last_line(run) for run in runs[:2]] == ["WARN", "ERROR"][: len(runs)]
    assert ["your answer" in text for text in kestra.texts] == [True] * (len(runs) + 1) * (slack_status == 200)
