from pathlib import Path

import pytest

from batch_sentinel.sandbox import Fault, Script
from lab.engine import ENDED
from lab.installation import QUICKER, install

HOUR = 3600
BRANCHES = {"log_healthy", "log_low_volume", "log_already_told", "post_warning", "post_recovery", "page"}


def routed(run):
    (branch,) = BRANCHES & run.task_states.keys()
    return run.state, run.outputs["status"], branch


def test_every_branch_of_the_switch_in_one_day(kestra):
    account = kestra.world.openai
    assert routed(kestra.sentinel()) == ("SUCCESS", "LOW_VOLUME", "log_low_volume")
    kestra.world.anthropic.add()
    assert routed(kestra.sentinel()) == ("SUCCESS", "HEALTHY", "log_healthy")
    assert kestra.texts == []
    slow = account.add(Script(age=22 * HOUR, duration=None))
    assert routed(kestra.sentinel()) == ("SUCCESS", "WARNING", "post_warning")
    assert routed(kestra.sentinel()) == ("SUCCESS", "WARNING", "log_already_told")
    slow.finish()
    assert routed(kestra.sentinel()) == ("SUCCESS", "HEALTHY", "post_recovery")
    account.fail(Fault(status=401))
    assert routed(kestra.sentinel()) == ("SUCCESS", "UNREACHABLE", "page")
    account.add(Script(failed=10))
    run = kestra.sentinel()
    assert routed(run) == ("SUCCESS", "CRITICAL", "page")
    assert [text.split("\n")[0].removeprefix("Batch Sentinel ") for text in kestra.texts] == [
        "WARNING: 1 new",
        "RECOVERED: 1 recovered",
        "UNREACHABLE: 1 new",
        "CRITICAL: 1 new, 1 recovered",
    ]
    assert kestra.texts[-1].endswith(f"/ui/main/executions/company.team/batch-job-sentinel/{run.id}")
    assert (run.labels["status"], run.outputs["summary"]["failed_requests"]) == ("CRITICAL", 10)
    assert (kestra.metric(run, "batches"), kestra.metric(run, "failed_requests")) == (3, 10)
    assert "status=CRITICAL lookback_hours=48" in kestra.logged(run, "Batch Sentinel audit")


def test_the_inputs_reach_the_rules_and_a_run_with_other_inputs_has_its_own_memory(kestra):
    kestra.world.anthropic.add(Script(failed=10))
    kestra.world.openai.add(Script(requests=10_000, failed=9))
    assert routed(kestra.sentinel(account="openai", warning_failed_request_pct=0.05))[1:] == ("WARNING", "post_warning")
    assert routed(kestra.sentinel(account="openai"))[1:] == ("HEALTHY", "log_healthy")
    assert len(kestra.engine.kv_keys("company.team")) == 2


@pytest.mark.parametrize("script", [Script(requests=100, failed=5), Script(ending="failed")], ids=["warning", "page"])
def test_a_slack_outage_spoils_no_output_and_the_alert_is_sent_again(kestra, script):
    kestra.world.openai.add(script)
    kestra.slack.status = 500
    run = kestra.sentinel()
    assert (run.state, len(run.outputs["summary"]["findings"]), run.labels["message"]) == ("SUCCESS", 1, "undelivered")
    assert run.outputs["status"] in kestra.logged(run, "Batch Sentinel audit")
    kestra.slack.status = 200
    assert routed(kestra.sentinel())[2] != "log_already_told"
    assert routed(kestra.sentinel())[2] == "log_already_told"
    assert len(kestra.texts) == 1


def test_with_no_slack_at_all_the_log_is_the_delivery(kestra):
    kestra.world.configure(slack=None)
    for script, status in ((Script(requests=100, failed=5), "WARNING"), (Script(ending="failed"), "CRITICAL")):
        batch = kestra.world.openai.add(script)
        run = kestra.sentinel()
        assert (run.state, run.outputs["status"]) == ("SUCCESS", status)
        assert "Next:" in kestra.logged(run, f"{status}: {batch.id}")
        assert routed(kestra.sentinel())[2] == "log_already_told"
    assert kestra.slack.calls == []


def test_a_pipelines_slack_and_the_heartbeat_are_called_with_their_own_secrets(kestra):
    kestra.world.openai.add(Script(requests=100, failed=5))
    pipeline = {"match": {"account": "openai"}, "slack": {"secret": "TEAM_SLACK"}}
    kestra.world.configure(heartbeat={"secret": "HEARTBEAT"}, pipelines={"team": pipeline})
    runs = [kestra.sentinel(), kestra.sentinel()]
    assert [len(kestra.hooks.receiver(name).calls) for name in ("team", "heartbeat", "slack")] == [1, 2, 0]
    assert "hook-" not in repr([(run.tasks, run.outputs) for run in runs])


def test_an_acknowledgement_from_the_ui_quiets_the_sentinel_and_a_bad_one_fails(kestra):
    ids = [kestra.world.openai.add(Script(ending="failed")).id for _ in range(2)]
    assert kestra.run("batch-acknowledge", batch_ids=",\n".join(ids), reason="Resubmitted").state == "SUCCESS"
    refused = kestra.run("batch-acknowledge", batch_ids="a/b", reason="Typo")
    assert (refused.state, "'a/b' is not a batch id" in kestra.logged(refused, "batch id")) == ("FAILED", True)
    assert routed(kestra.sentinel())[1:] == ("HEALTHY", "log_healthy")
    kestra.run("batch-acknowledge", batch_ids=ids[0], reason="Not mine after all", expires_after="PT0S")
    assert [each["batch_id"] for each in kestra.sentinel().outputs["summary"]["findings"]] == ids[:1]


def test_runs_that_overlap_page_once_and_damaged_memory_pages_again(kestra):
    kestra.world.openai.add(Script(ending="failed"))
    for execution in [kestra.start("batch-job-sentinel") for _ in range(3)]:
        kestra.engine.wait(execution)
    assert len(kestra.texts) == 1
    (key,) = kestra.engine.kv_keys("company.team")
    kestra.engine.set_kv("company.team", key, {"version": 1, "alerts": "none"})
    assert key in kestra.logged(kestra.sentinel(), "is damaged")
    assert len(kestra.texts) == 2


@pytest.mark.parametrize(
    ("settings", "inputs", "cause"),
    [
        (None, {"warning_failed_request_pct": 50}, "Lower the warning line"),
        (
            "version: 1\naccounts: {a: {provider: openai, secret: ABSENT, base_url: 'http://127.0.0.1:9'}}",
            {},
            "Cause: SECRET_ABSENT is not set in Kestra.",
        ),
        (
            "version: 1\naccounts: {a: {provider: openai, secret: sk-pasted, base_url: 'http://127.0.0.1:9'}}",
            {},
            "never its value",
        ),
        ("version: 1\naccounts: [", {}, "batch-job-sentinel failed"),
    ],
    ids=["a wrong input", "a missing secret", "a pasted key", "broken settings"],
)
def test_a_sentinel_that_cannot_judge_fails_and_pages_with_the_cause(kestra, settings, inputs, cause):
    kestra.world.openai.add()
    kestra.settings_text = settings and f"slack: {{secret: SLACK_WEBHOOK}}\n{settings}"
    run = kestra.sentinel(**inputs)
    assert (run.state, run.outputs["status"]) == ("FAILED", "UNREACHABLE")
    (text,) = kestra.texts
    assert "the health of the batches is unknown" in text
    assert cause in text
    assert "sk-pasted" not in repr([text, kestra.engine.logs(run.id)])


def test_a_scheduled_run_in_another_namespace(kestra):
    kestra.world.openai.add()
    kestra.world.configure(schedule="* * * * *")
    every_two_seconds = QUICKER | {'cron: "* * * * *"': 'withSeconds: true\n    cron: "*/2 * * * * *"'}
    install(kestra.engine, Path("batch-sentinel.yaml"), "data.scheduled", every_two_seconds)

    def ended():
        return [run for run in kestra.engine.executions("data.scheduled") if run.state in ENDED]

    try:
        run = kestra.until(ended)[0]
    finally:
        kestra.engine.delete_flow("data.scheduled", "batch-job-sentinel")
        kestra.until(lambda: len(ended()) == len(kestra.engine.executions("data.scheduled")))
    assert (routed(run), run.execution["trigger"]["id"]) == (("SUCCESS", "HEALTHY", "log_healthy"), "hourly_check")


def test_batch_escalate_by_hand_escapes_its_message_and_fails_when_it_cannot_deliver(kestra):
    kestra.world.account("openai")
    assert kestra.run("batch-escalate", message='a "b"\n<!channel> & c').state == "SUCCESS"
    assert kestra.texts == ['CRITICAL: a "b"\n&lt;!channel&gt; &amp; c']
    kestra.slack.status = 500
    assert kestra.run("batch-escalate").state == "FAILED"
