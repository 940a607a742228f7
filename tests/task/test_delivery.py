"""The step of batch-deliver, with what the other flows hand it."""

import json
from pathlib import Path

import pytest

from batch_sentinel.errors import UsageError
from batch_sentinel.notify.message import Message
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.task import ending, probe
from tests.jobs.request_files import request_file
from tests.jobs.steps import batch_submit
from tests.task.flows import batch_acknowledge, batch_deliver, batch_job_sentinel, batch_verify, job, step

HOUR = 3600
ONCE = ["trigger", "resolve"]


def key(cause):
    return f"batch-sentinel/openai/{cause}"


def sentinel(world, kv):
    world.clock.sleep(HOUR)
    batch_job_sentinel(world, kv)
    return batch_deliver(world, kv, update=Path("update.json").read_text())


def verify(world, kv, batch, **inputs):
    world.clock.sleep(60)
    outputs = batch_verify(world, batch, **inputs)
    batch_deliver(world, kv, (outputs["sent"] or {}).get("notice"))
    return outputs


def acknowledge(world, kv, batch):
    world.clock.sleep(60)
    assert batch_acknowledge(world, kv, batch_ids=batch.id, reason="Mine")["resolves"]
    batch_deliver(world, kv)


def broken(flow, *batch_ids):
    """As batch-broken writes it."""
    message = {"severity": "BROKEN", "title": "Broken", "items": [], "dedup_key": f"batch-sentinel/broken/{flow}"}
    return {"page": True, "batch_ids": list(batch_ids), "message": message}


def test_the_sentinel_and_verifications_share_one_incident_until_it_is_acknowledged(world):
    service, channel, kv = world.pagerduty(), world.teams(), {}
    batch = world.openai.add(Script(ending="failed"))
    assert verify(world, kv, batch, intent={"input_file_id": "file-other"})["verdict"] == "CONTRADICTED"
    sentinel(world, kv)
    verify(world, kv, batch, intent={"input_file_id": "file-other"})
    acknowledge(world, kv, batch)
    sentinel(world, kv)
    assert (service.timeline, len(channel.texts)) == ({key(batch.id): ONCE}, 3)


def test_a_failed_verdict_is_a_card_and_no_incident(world):
    service, channel = world.pagerduty(), world.teams()
    world.configure(slack=None)
    outputs = verify(world, {}, world.openai.add(Script(failed=1)))
    assert (list(outputs["sent"]), service.timeline, "is FAILED" in channel.texts[0]) == (["notice"], {}, True)


def test_healthy_counts_do_not_resolve_a_verdict_and_a_later_verified_does(world):
    service, kv, batch = world.pagerduty(), {}, world.openai.add()
    verify(world, kv, batch, intent={"input_file_id": "file-other"})
    sentinel(world, kv)
    verify(world, kv, world.openai.add())
    assert service.open == {key(batch.id)}
    assert verify(world, kv, batch)["verdict"] == "VERIFIED"
    assert service.timeline == {key(batch.id): ONCE}


def test_a_rejected_key_is_one_incident_for_all_who_meet_it(world):
    service, kv, batches = world.pagerduty(), {}, [world.openai.add(), world.openai.add()]
    world.openai.fail(Fault(status=401), times=None)
    for batch in batches:
        verify(world, kv, batch)
    sentinel(world, kv)
    world.openai.faults.clear()
    sentinel(world, kv)
    assert service.timeline == {key("key_rejected"): ONCE}


def test_an_earlier_acknowledgement_does_not_swallow_a_verifications_page(world):
    service, kv, batch = world.pagerduty(), {}, world.openai.add(Script(ending="cancelled"))
    batch_acknowledge(world, kv, batch_ids=batch.id, reason="Mine")
    verify(world, kv, batch)
    sentinel(world, kv)
    assert service.open == {key(batch.id)}


def test_a_question_pages_until_it_is_answered(world):
    service, kv = world.pagerduty(), {}
    outputs = verify(world, kv, batch := world.openai.add(Script(failed=1)), ask_person=True)
    assert service.open == {key(batch.id)}
    batch_deliver(world, kv, json.loads(outputs["answered"])["notice"])
    assert service.open == set()


def test_a_broken_verification_lasts_until_each_of_its_batches_is_dealt_with(world):
    service, kv, (first, second, other) = world.pagerduty(), {}, [world.openai.add() for _ in range(3)]
    for batch in (first, second):
        batch_deliver(world, kv, broken("batch-verify", batch.id))
    verify(world, kv, other)
    verify(world, kv, first)
    assert service.open
    acknowledge(world, kv, second)
    assert service.timeline == {"batch-sentinel/broken/batch-verify": ONCE}


@pytest.mark.parametrize("got_through", [True, False])
def test_what_arrived_while_python_was_broken_is_sent_once_and_resolved(world, got_through):
    service, channel, _ = world.pagerduty(), world.teams(), world.openai
    missed = {
        "notice": broken("batch-job-sentinel"),
        "at": world.clock.now(),
        "paged": got_through,
        "posted": got_through,
    }
    sentinel(world, kv := {"outbox": {"version": 1, "missed": [missed]}})
    assert service.timeline == {"batch-sentinel/broken/batch-job-sentinel": ONCE[got_through:]}
    assert (len(channel.texts), "missed" in kv["outbox"]) == (not got_through, False)


def test_news_that_did_not_reach_the_outbox_is_kept_beyond_the_lookback(world):
    service, kv, batch = world.pagerduty(), {}, world.openai.add(Script(ending="failed"))
    for _ in range(3):
        batch_job_sentinel(world, kv)
        kv["memory"] = json.loads(Path("memory-delivered-unqueued.json").read_text())
        world.clock.sleep(40 * HOUR)
    assert batch_job_sentinel(world, kv)["sent"] is None
    batch_deliver(world, kv, update=Path("update.json").read_text())
    assert service.open == {key(batch.id)}


def test_one_redelivery_waits_at_a_time(world):
    service, kv, _ = world.pagerduty(), {}, world.openai
    service.receiver.status = 503
    assert [batch_deliver(world, kv, broken(flow))["try_later"] for flow in "ab"] == [True, False]
    assert batch_deliver(world, kv, caller="batch-redeliver")["try_later"]
    world.clock.sleep(HOUR)  # That one was killed.
    assert batch_deliver(world, kv)["try_later"]
    service.receiver.status = 200
    last = batch_deliver(world, kv, caller="batch-redeliver")
    assert (last["try_later"], last["owed"], len(service.open)) == (False, False, 2)


def test_many_verdicts_keep_to_the_rate_limit_of_teams(world):
    channel, kv, _ = world.teams(), {}, world.openai
    for number in range(28):
        outputs = batch_deliver(world, kv, broken(f"flow-{number}"))
    assert "owed 8 messages" in outputs["brief"]
    world.clock.sleep(300)
    assert (batch_deliver(world, kv)["owed"], len(channel.texts), channel.throttled) == (False, 28, 0)


def test_a_damaged_outbox_is_named_and_the_page_is_still_sent(world, caplog):
    service, _ = world.pagerduty(), world.openai
    batch_deliver(world, {"outbox": {"version": 1, "queues": "none"}}, broken("a"))
    assert (len(service.open), "outbox is damaged" in caplog.text) == (1, True)


def test_a_step_that_has_only_a_message_pages_and_can_resolve_by_its_key(world):
    service, kv, _ = world.pagerduty(), {}, world.openai
    message = Message(severity="UNKNOWN", title="There may be a batch", items=[], dedup_key=key("submission/a"))
    over = ending.resolution(job(world, "batch-submit"), dedup_keys=[message.dedup_key])
    for outputs in (ending.notification(message, page=True, has_slack=False), over):
        batch_deliver(world, kv, json.loads(outputs["notification"])["notice"])
    assert service.timeline == {message.dedup_key: ONCE}


def test_a_submission_with_an_unknown_outcome_pages_until_its_batch_is_adopted(world):
    service, kv, file = world.pagerduty(), {}, request_file("anthropic")
    world.anthropic.fail(Fault(drop="after"), method="POST")
    records, ends = {}, []
    for adopt in (lambda: None, lambda: world.anthropic.created[0].id):
        ends.append(batch_submit(world, records, file, key="k", adopt=adopt()))
        batch_deliver(world, kv, ends[-1]["sent"]["notice"])
    assert ([each["status"] for each in ends], list(service.timeline.values())) == (["UNKNOWN", "ADOPTED"], [ONCE])


def test_the_probe_tries_a_destination_and_leaves_no_incident_open(world):
    service, channel, _ = world.pagerduty(), world.teams(), world.openai

    def tried(place):
        return step(world, probe.run, "batch-probe", inputs={"check": "destination", "setting": place})

    for place in ("pagerduty", "teams"):
        tried(place)
    assert (service.timeline, len(channel.texts)) == ({"batch-sentinel/test": ONCE}, 1)
    assert service.receiver.messages[0]["payload"]["severity"] == "info"
    channel.receiver.status = 404
    with pytest.raises(UsageError, match="The URL in TEAMS_WEBHOOK answered HTTP 404"):
        tried("teams")
    with pytest.raises(UsageError, match="no destination in that place"):
        tried("accounts.openai")
