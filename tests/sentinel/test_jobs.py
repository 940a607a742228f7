"""The sentinel beside real jobs. contracts/cases/sentinel.health.yaml has the thresholds."""

import base64
import json
import shutil
from functools import partial
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel.clock import ShiftedClock
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.times import DAY, HOUR
from tests.jobs.request_files import request_file
from tests.jobs.steps import batch_run
from tests.providers.request_lines import line, model_for, write
from tests.sentinel.test_memory import acknowledge, hourly, titles
from tests.task.flows import batch_job_sentinel

EXPIRED = Script(ending="expired", unrun=5, duration=5)


def run(world, provider="openai", *scripts, count=30, out="out", **options):
    account = world.account(provider)
    account.next_scripts.extend(scripts)
    account.default_script = Script(duration=5)
    options = {"key": "nightly", "max_batch_requests": 10} | options
    return batch_sentinel.run(
        request_file(provider, count), out=out, secrets=world.secrets, clock=world.clock, **options
    )


def left_halfway(world, provider="openai", **options):
    assert run(world, provider, trial=10, once=True, **options).verdict == "PENDING"


def rules(world, hours_later=0):
    world.clock.sleep(hours_later * HOUR)
    return [finding.rule for finding in world.check().findings]


def on_another_machine():
    shutil.rmtree("state")


def watching(world, seen, seconds):
    """Runs the sentinel when the job reports progress, at most once in `seconds`."""
    checked = [0]

    def check(_):
        if world.clock.now() - checked[-1] >= seconds:
            checked.append(world.clock.now())
            seen.extend(rules(world))

    return check


def test_parts_that_bounce_or_are_redone_alert_nobody_during_the_job_or_after_it(world, provider):
    world.account(provider).queue_limit, seen = 150, []
    verdict = run(world, provider, EXPIRED, retries=1, on_progress=watching(world, seen, 4))
    assert (verdict.verdict, max(each.round for each in verdict.batches)) == ("VERIFIED", 2)
    assert provider != "openai" or any(
        batch.script.error_code == "token_limit_exceeded" for batch in world.openai.created
    )
    assert seen + rules(world) + rules(world, 30) == []


def test_the_marks_alone_show_that_a_part_was_redone(world):
    world.openai.queue_limit = 150
    assert run(world, "openai", EXPIRED, retries=1)
    on_another_machine()
    assert rules(world) + rules(world, 30) == []


def test_failures_in_many_batches_are_one_incident_until_a_retry_redoes_them(world, provider):
    service = world.pagerduty()
    assert run(world, provider, EXPIRED, EXPIRED, EXPIRED, max_unusable_pct=40).verdict == "FAILED"
    (finding,) = world.check(notify=True).findings
    assert (finding.severity, finding.batch_id, "15 of 30 requests" in finding.message) == ("CRITICAL", None, True)
    assert run(world, provider, retries=1)
    assert world.check(notify=True).status == "HEALTHY"
    assert service.timeline == {f"batch-sentinel/{provider}/{finding.job_id}": ["trigger", "resolve"]}


def test_a_job_of_one_batch_is_judged_as_that_batch(world):
    run(world, "openai", EXPIRED, count=10)
    assert rules(world) == ["batch_expired"]


def test_a_batch_that_ran_nothing_alerts_with_its_cause_until_it_is_sent_again(world):
    run(world, "openai", Script(ending="failed", error_message="Bad line", duration=1), retries=2)
    (finding,) = world.check().findings
    assert (finding.rule, "Bad line" in finding.message) == ("job_batch_lost", True)
    assert run(world, again=True)
    assert rules(world) == []


def test_an_abandoned_job_alerts_once_reminds_and_clears_when_it_is_resumed(world, provider):
    left_halfway(world, provider)
    sent = hourly(world, 20, {18: lambda: run(world, provider)})
    assert titles(sent) == {4: "WARNING: 1 new", 16: "WARNING: 1 still open", 18: "RECOVERED: 1 recovered"}
    assert "at least 20 requests not sent and 1 batch not collected" in sent[4]
    assert "The job nightly of 30 requests" in sent[4]


@pytest.mark.parametrize(("name", "hours"), [("openai", 3), ("gemini", 27)])
def test_without_its_manifest_a_job_is_abandoned_once_it_cannot_be_waiting_for_room(world, name, hours):
    file = write(*(line(name, f"r{number}") for number in range(30)))
    world.account(name).default_script = Script(duration=5)
    batch_sentinel.run(
        file, out="out", model=model_for(name), trial=10, once=True, secrets=world.secrets, clock=world.clock
    )
    on_another_machine()
    assert rules(world, hours) == []
    world.clock.sleep(HOUR)
    (finding,) = world.check().findings
    assert (finding.rule, "unknown whether it stopped on purpose" in finding.message) == ("job_abandoned", True)


@pytest.mark.parametrize("name", ["openai", "anthropic"], ids=["by batches that bounce", "by calls that are refused"])
def test_a_job_that_waits_for_room_alerts_nobody(world, name):
    left_halfway(world, name)
    world.account(name).queue_limit = 1
    for _ in range(4):
        assert (rules(world, 2), run(world, name, once=True).verdict) == ([], "PENDING")
    assert rules(world, 4) == ["job_abandoned"], "nobody drives it any more"
    world.clock.sleep(DAY)
    assert (run(world, name).reason, rules(world, 5)) == ("queue_full", [])


def test_a_job_that_stopped_on_purpose_is_not_abandoned(world, provider):
    verdict = run(world, provider, Script(answers={"refused": 10}, duration=5), trial=10)
    assert (verdict.reason, rules(world, 5), rules(world, 25)) == ("trial_failed", [], [])


def test_ack_and_cancel_each_silence_an_abandoned_job(live_world, command):
    live_world.account("anthropic")
    run_once = ("run", request_file("anthropic", 30), "--out", "out", "--key", "k", "--once")
    live_world.anthropic.default_script = Script(duration=None)
    command(*run_once, "--trial", "10")
    live_world.anthropic.created[0].finish()

    def later():
        clock = ShiftedClock(live_world.clock, 4 * HOUR)
        live_world.sandbox.shift(4 * HOUR)
        return batch_sentinel.check(secrets=live_world.secrets, clock=clock).findings

    (finding,) = later()
    assert command("ack", finding.job_id).status == 0, "the manifest knows its id"
    assert later() == []
    command("ack", finding.job_id, "--for", "0")
    assert len(later()) == 1
    assert command("cancel", "--key", "k", "--yes").status == 0
    assert later() == []


def test_an_outage_neither_raises_nor_clears_a_jobs_alert(world):
    left_halfway(world)
    sent = hourly(world, 8, {5: lambda: world.openai.fail(Fault(status=401))})
    assert titles(sent) == {4: "WARNING: 1 new", 5: "UNREACHABLE: 1 new", 6: "RECOVERED: 1 recovered"}
    assert "job_" not in sent[6]


def test_acknowledging_a_job_silences_its_batches_too(world):
    world.configure(pipelines={"reviews": {"collect_within_hours": 1}})
    left_halfway(world, pipeline="reviews")
    world.clock.sleep(5 * HOUR)
    findings = world.check(state="state.json").findings
    assert [(each.rule, each.pipeline) for each in findings] == [
        ("job_abandoned", "reviews"),
        ("not_collected", "reviews"),
    ]
    acknowledge(world, findings[0].job_id, 72)
    assert world.check(state="state.json").findings == []


def test_a_job_collects_its_batches_and_counts_for_its_pipeline(world, provider):
    world.configure(pipelines={"reviews": {"collect_within_hours": 1, "expected_every_hours": 24}})
    assert run(world, provider, pipeline="reviews")
    assert (rules(world, 5), rules(world, 24)) == ([], ["pipeline_silent"])


def test_in_kestra_the_job_is_known_from_its_kv_entries(world):
    account, kv, file = world.anthropic, {}, request_file("anthropic", 30)
    account.next_scripts.append(EXPIRED)
    world.configure(pipelines={"reviews": {"retries": 1, "collect_within_hours": 100}})

    def findings():
        world.clock.sleep(5 * HOUR)
        submitted = [kv[each.id] | {"batch_id": each.id, "account": "anthropic"} for each in account.created]
        manifests = [value for key, value in kv.items() if key.startswith("batch-sentinel.job.")]
        for name, values in (("submitted", submitted), ("manifests", manifests)):
            Path(name).write_bytes(b" ".join(base64.b64encode(json.dumps(each).encode()) for each in values))
        return [(each["rule"], each["pipeline"]) for each in batch_job_sentinel(world, {})["summary"]["findings"]]

    inputs = {"key": "k", "pipeline": "reviews", "max_batch_requests": 10}
    batch_run(world, kv, file, turns=2, **inputs)
    assert findings() == [("job_abandoned", "reviews")]
    assert batch_run(world, kv, file, **inputs)["verdict"] == "VERIFIED"
    assert findings() == []


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ({"max_unusable_pct": 20}, []),
        ({"max_unusable_pct": 19}, ["job_failed_requests_critical"]),
        ({"max_unusable_pct": 20, "warning_failed_request_pct": 15}, ["job_failed_requests_warning"]),
        ({"max_unusable_pct": 20, "critical_failed_request_pct": 15}, ["job_failed_requests_critical"]),
    ],
)
def test_a_loss_that_the_pipeline_accepts_alerts_only_by_its_own_thresholds(world, pipeline, expected):
    world.account("openai")
    world.configure(pipelines={"p": pipeline})
    run(world, "openai", Script(failed=6, duration=5), pipeline="p", max_unusable_pct=20)
    assert rules(world) == expected


@pytest.mark.parametrize("count", [10, 30])
@pytest.mark.parametrize(("margin", "alerts"), [(0.01, False), (-0.01, True)])
def test_requests_that_expired_within_the_pipelines_tolerance_are_no_alarm(world, provider, count, margin, alerts):
    world.account(provider)
    world.configure(pipelines={"p": {"max_unusable_pct": 500 / count + margin}})
    assert run(world, provider, EXPIRED, count=count, pipeline="p").verified is not alerts
    assert bool(rules(world)) is alerts


def test_the_job_and_the_sentinel_agree_at_the_very_tolerance(world):
    world.configure(pipelines={"p": {"max_unusable_pct": 0.57}})  # 0.57 * 10_000 is below 5_700.
    expired = Script(ending="expired", unrun=57, duration=5)
    assert run(world, "openai", expired, count=10_000, max_batch_requests=None, pipeline="p").verified
    assert rules(world) == []


def test_a_tolerance_also_holds_where_the_provider_gives_no_counts(world):
    world.account("together").next_scripts.append(EXPIRED)
    world.configure(pipelines={"p": {"max_unusable_pct": 30}})
    file = write(*(line("together", f"r{number}") for number in range(20)))
    assert batch_sentinel.run(file, out="out", pipeline="p", secrets=world.secrets, clock=world.clock)
    assert rules(world) == []


@pytest.mark.parametrize("count", [10, 30])
def test_a_job_whose_retry_file_another_job_has_answered_is_no_alarm(world, provider, count):
    assert not run(world, provider, EXPIRED, count=count)
    assert rules(world)
    assert batch_sentinel.run("out/retry.jsonl", out="rest", key="rest", secrets=world.secrets, clock=world.clock)
    assert rules(world) == []


def test_a_batch_that_failed_on_its_model_is_repaired_by_one_with_another(world):
    world.account("gemini").next_scripts.append(Script(duration=0, ending="failed"))
    given = {"secrets": world.secrets, "clock": world.clock}
    submit = partial(batch_sentinel.submit, write(line("gemini", "a")), key="k", **given)
    assert submit(model="gemini-2.5-flsh")
    assert rules(world)
    assert "the same lines with another model" in submit(model=model_for("gemini")).message
    assert world.verify(submit(model=model_for("gemini"), again=True).batch_id)
    assert rules(world) == []


def test_a_submitted_batch_that_a_job_took_over_and_repaired_is_no_alarm(world, provider):
    world.account(provider).next_scripts.append(EXPIRED)
    batch_sentinel.submit(request_file(provider, 10), key="nightly", secrets=world.secrets, clock=world.clock)
    assert run(world, provider, count=10, retries=1).verified
    assert rules(world) == []
