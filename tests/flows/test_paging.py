"""The wiring of PagerDuty and Teams. tests/task/test_delivery.py and tests/sentinel/test_paging.py have the cases."""

import json

import pytest

from batch_sentinel.sandbox import Script
from tests.flows.test_webhook import deliver

NAMESPACE = "company.team"
ONCE = ["trigger", "resolve"]


def assert_no_secret(kestra, *runs):
    family = [each for run in runs for each in kestra.engine.executions(started_by=run.id)]
    kept = [kestra.engine.kv(NAMESPACE, "batch-sentinel.outbox")]
    everything = json.dumps([kept, [(run.execution, run.tasks, kestra.engine.logs(run.id)) for run in family]])
    assert [name for name in ("PAGERDUTY_KEY", "TEAMS_WEBHOOK") if kestra.engine.secrets[name] in everything] == []


def test_an_incident_is_opened_once_through_outages_and_is_resolved(kestra):
    world = kestra.world
    service, channel = world.pagerduty(), world.teams(kestra.hooks)
    failed, fine = world.openai.add(Script(ending="failed")), world.openai.add()
    service.receiver.status = 403
    run = kestra.sentinel()
    assert (run.state, run.labels["message"], len(channel.texts), len(kestra.texts)) == ("SUCCESS", "undelivered", 1, 1)
    assert "PagerDuty (PAGERDUTY_KEY) is owed 1 message" in run.outputs["brief"]
    service.receiver.status, kestra.slack.status = 200, 500
    later = kestra.child(run.id, "batch-redeliver").id
    kestra.waiting_in(later, "pause")
    kestra.engine.resume(later)
    kestra.until(lambda: service.open)

    wrong = kestra.verify(fine, intent={"input_file_id": "file-other"})
    assert (wrong.outputs["verdict"], len(service.open), len(channel.texts)) == ("CONTRADICTED", 2, 2)
    assert "Not every destination was reached" in wrong.outputs["brief"]
    runs = kestra.ended(
        kestra.start("batch-verify", batch_id=fine.id),
        kestra.start("batch-acknowledge", batch_ids=failed.id, reason="Mine"),
    )
    assert [(each.state, "reached" in each.outputs["brief"]) for each in runs] == [("SUCCESS", False)] * 2
    assert service.timeline == {f"batch-sentinel/openai/{batch.id}": ONCE for batch in (failed, fine)}
    assert_no_secret(kestra, run, wrong)


@pytest.mark.both_engines
def test_broken_settings_page_without_python_and_the_next_good_run_resolves(kestra):
    world, _ = kestra.world, kestra.world.openai
    service, channel = world.pagerduty(), world.teams(kestra.hooks)
    world.configure(slack=None, **{"{{DATE(x)}}": "a typo"})
    runs = [kestra.sentinel(), kestra.sentinel()]
    assert service.timeline == {"batch-sentinel/broken/batch-job-sentinel": ["trigger"]}
    assert ["batch-job-sentinel is broken" in text and "is unknown" in text for text in channel.texts] == [True] * 2
    assert_no_secret(kestra, *runs)
    world.configure(**{"{{DATE(x)}}": None})
    assert kestra.sentinel().state == "SUCCESS"
    assert (list(service.timeline.values()), len(channel.texts)) == ([ONCE], 2)

    kestra.settings_text = "accounts: ["  # Only the last good run knows the destinations now.
    kestra.sentinel()
    assert (len(service.open), len(channel.texts)) == (1, 3)


def test_an_answer_resolves_the_question_and_an_unrelated_success_starts_no_delivery(kestra):
    service, batch = kestra.world.pagerduty(), kestra.world.openai.add(Script(failed=1))
    asking = kestra.start("batch-verify", batch_id=batch.id, ask_person=True)
    kestra.waiting_in(asking, "ask")
    other = kestra.verify(kestra.world.openai.add())
    assert (other.state, kestra.engine.executions(NAMESPACE, "batch-deliver", started_by=other.id)) == ("SUCCESS", [])
    assert service.open
    kestra.engine.resume(asking, decision="Go on anyway", reason="One is fine")
    assert (kestra.engine.wait(asking).state, list(service.timeline.values())) == ("WARNING", [ONCE])


def test_the_next_event_resolves_the_page_of_a_broken_webhook(kestra):
    service, batch = kestra.world.pagerduty(), kestra.world.openai.add()
    kestra.world.account("openai", webhook={"secret": "OPENAI_WEBHOOK_SECRET"})
    kestra.world.configure(typo=1)
    assert (kestra.engine.wait(deliver(kestra, batch)).state, len(service.open)) == ("FAILED", 1)
    kestra.world.configure(typo=None)
    event = deliver(kestra, batch)
    assert kestra.engine.wait(kestra.child(event, "batch-notify").id).state == "SUCCESS"
    assert service.timeline == {"batch-sentinel/broken/batch-webhook": ONCE}
