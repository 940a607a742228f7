"""The wiring of batch-job-sentinel and batch-acknowledge. tests/task/test_sentinel.py has their steps."""

import json
import re
from pathlib import Path

import pytest

from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Script
from lab.engine import ENDED
from lab.installation import install
from tests.jobs.request_files import request_file

NAMESPACE = "company.team"
HOUR = 3600


def routed(kestra, run):
    assert run.state == "SUCCESS"
    return run.outputs["status"], kestra.sent(run), kestra.last_line(run)


def test_each_status_of_one_day_has_its_message_and_its_log_level(kestra):
    account = kestra.world.openai
    assert routed(kestra, kestra.sentinel()) == ("LOW_VOLUME", None, "INFO")
    assert kestra.texts == []
    slow = account.add(Script(age=22 * HOUR, duration=None))
    assert routed(kestra, kestra.sentinel()) == ("WARNING", "post", "WARN")
    assert routed(kestra, kestra.sentinel()) == ("WARNING", None, "WARN")
    slow.finish()
    assert routed(kestra, kestra.sentinel()) == ("HEALTHY", "post", "INFO")
    account.add(Script(failed=10))
    run = kestra.sentinel()
    assert routed(kestra, run) == ("CRITICAL", "page", "ERROR")
    for text, word in zip(kestra.texts, ("WARNING", "RECOVERED", "CRITICAL"), strict=True):
        assert word in text.split("\n")[0]
    assert kestra.texts[-1].endswith(f"/ui/main/executions/company.team/batch-job-sentinel/{run.id}")
    page = kestra.child(run.id, "batch-escalate")
    assert page.execution["inputs"]["dedup_key"] == json.loads(run.tasks["judge"]["vars"]["notification"])["dedup_key"]
    assert page.labels["status"] == "CRITICAL"
    assert b"execute batch-verify" in kestra.engine.download(run.outputs["report"])
    assert (run.labels["status"], run.outputs["summary"]["failed_requests"]) == ("CRITICAL", 10)
    assert [kestra.metric(run, name) for name in ("batches", "failed_requests", "status.critical")] == [1, 10, 1]
    assert "status=CRITICAL lookback_hours=48" in kestra.logged(run, "Batch Sentinel audit")


def test_every_account_a_pipelines_slack_and_the_heartbeat_get_their_own_secrets(kestra):
    failed = {name: kestra.world.account(name).add(Script(failed=10)).id for name in PROVIDERS}
    pipeline = {"match": {"account": "openai"}, "slack": {"secret": "TEAM_SLACK"}}
    kestra.world.configure(heartbeat={"secret": "HEARTBEAT"}, pipelines={"team": pipeline})
    run = kestra.sentinel()
    assert routed(kestra, run) == ("CRITICAL", "page", "ERROR")
    assert {each["account"]: each["batch_id"] for each in run.outputs["summary"]["findings"]} == failed
    assert [len(kestra.hooks.receiver(name).calls) for name in ("team", "heartbeat", "slack")] == [1, 1, 1]
    assert "hook-" not in repr([run.tasks, run.outputs])


def test_an_acknowledgement_from_the_ui_quiets_the_sentinel_until_it_is_withdrawn(kestra):
    ids = [kestra.world.openai.add(Script(ending="failed")).id for _ in range(2)]
    assert kestra.run("batch-acknowledge", batch_ids=",\n".join(ids), reason="Resubmitted").state == "SUCCESS"
    withdrawal = kestra.run("batch-acknowledge", batch_ids=ids[0], reason="Not mine after all", expires_after="PT0S")
    assert (withdrawal.labels["batch"], withdrawal.labels["status"]) == (ids[0], "WITHDRAWN")
    assert (kestra.last_line(withdrawal), "withdrawn" in withdrawal.outputs["brief"]) == ("INFO", True)
    run = kestra.sentinel()
    assert [each["batch_id"] for each in run.outputs["summary"]["findings"]] == ids[:1]
    assert kestra.logged(run, f"{ids[1]} is acknowledged until").endswith("Resubmitted")


def test_runs_that_overlap_page_once_and_replace_a_damaged_memory(kestra):
    kestra.world.openai.add(Script(ending="failed"))
    kestra.engine.set_kv(NAMESPACE, key := "batch-sentinel.memory.all", {"version": 1, "alerts": "none"})
    runs = kestra.ended(*(kestra.start("batch-job-sentinel") for _ in range(2)))
    by_branch = {kestra.sent(run): run for run in runs}
    assert (by_branch.keys(), len(kestra.texts)) == ({"page", None}, 1)
    assert kestra.logged(by_branch["page"], key)
    assert list(kestra.engine.kv_keys(NAMESPACE)) == [key]


def test_a_sentinel_that_cannot_judge_fails_and_pages_with_the_cause(kestra):
    account = "{a: {provider: openai, secret: %s, base_url: 'http://127.0.0.1:9'}}"
    for accounts, cause in [
        (account % "sk-pasted", "never its value"),
        ("[", "batch-job-sentinel is broken"),
    ]:
        kestra.settings_text = f"slack: {{secret: SLACK_WEBHOOK}}\nversion: 1\naccounts: {accounts}"
        kestra.slack.messages.clear()
        run = kestra.sentinel()
        assert (run.state, run.outputs["status"]) == ("FAILED", "UNREACHABLE"), cause
        (text,) = kestra.texts
        assert (text.startswith("BROKEN"), "unknown" in text, cause in text) == (True, True, True), text
        assert "sk-pasted" not in repr([text, kestra.engine.logs(run.id)])
        assert text.endswith(f"/batch-job-sentinel/{run.id}")
        assert not re.search(r"exit code|Exception|\d\d:\d\d:", text), text
        assert (kestra.last_line(run), run.labels["status"]) == ("ERROR", "UNREACHABLE")
        assert kestra.metric(run, "status.unreachable") == 1


@pytest.mark.both_engines
def test_a_typo_pages_nobody_when_a_person_made_it_and_pages_when_a_flow_did(kestra):
    kestra.world.openai.add()
    call = f"{{id: call, type: io.kestra.plugin.core.flow.Subflow, namespace: {NAMESPACE}, flowId: batch-job-sentinel"
    kestra.engine.add_flow(f"id: calls\nnamespace: {NAMESPACE}\ntasks: [{call}, inputs: {{account: OpenAI}}}}]")
    by_hand, called, verified = kestra.ended(
        kestra.start("batch-job-sentinel", account="OpenAI"),
        kestra.start("calls"),
        kestra.start("batch-verify", batch_id="batch_1", timeout="soon"),
    )
    assert (by_hand.state, by_hand.labels["status"], kestra.last_line(by_hand)) == ("FAILED", "REFUSED", "ERROR")
    assert "no account named 'OpenAI'" in by_hand.outputs["brief"]
    assert (verified.outputs["reason"], kestra.metric(verified, "verdict.unverifiable")) == ("invalid_call", 1)
    (text,) = kestra.texts
    assert (called.state, text.startswith("BROKEN"), "no account named 'OpenAI'" in text) == ("FAILED", True, True)


def test_a_scheduled_run_in_another_namespace(kestra):
    kestra.world.openai.add()
    kestra.world.configure(schedule="* * * * *")
    engine, flow = kestra.engine, "batch-job-sentinel"
    often = {'cron: "* * * * *"': 'withSeconds: true\n    cron: "*/4 * * * * *"'}
    install(engine, Path("batch-sentinel.yaml"), "data.scheduled", often, flows=[flow], code_on_disk=True)
    try:
        run = engine.wait(kestra.until(lambda: engine.executions("data.scheduled"))[0].id)
    finally:
        engine.delete_flow("data.scheduled", flow)
        kestra.until(lambda: all(run.state in ENDED for run in engine.executions("data.scheduled")))
    assert (routed(kestra, run), run.execution["trigger"]["id"]) == (("HEALTHY", None, "INFO"), "hourly_check")
    assert kestra.texts == []


def test_the_sentinel_reads_what_the_other_flows_have_recorded(kestra):
    account, at_once = kestra.world.anthropic, {"collect_within_hours": 0.00001}
    read, unread = account.add(), account.add()
    kestra.world.configure(pipelines={"all": {"match": {"account": "anthropic"}, **at_once}, "reviews": at_once})
    kestra.engine.set_kv(NAMESPACE, "batch-sentinel.job.damaged", "{{ secret('OPENAI_API_KEY') }}")
    account.next_scripts.append(Script(duration=0, failed=1))
    job = {"requests": request_file("anthropic", 4), "max_batch_requests": 2, "max_unusable_pct": 50}
    runs = kestra.ended(
        kestra.start("batch-run", pipeline="reviews", **job), kestra.start("batch-verify", batch_id=read.id)
    )
    assert [run.state for run in runs] == ["SUCCESS"] * 2
    findings = kestra.sentinel().outputs["summary"]["findings"]
    assert [(each["rule"], each["pipeline"], each.get("batch_id")) for each in findings] == [
        ("job_failed_requests_critical", "reviews", None),
        ("not_collected", "all", unread.id),
    ]
