"""Results that were paid for and never collected."""

import json

import pytest

from batch_sentinel.sandbox import Script
from batch_sentinel.task import sentinel
from batch_sentinel.times import DAY, HOUR
from tests.sentinel.test_memory import acknowledge, hourly, titles
from tests.task.flows import batch_verify, step


def within(world, hours, provider="openai"):
    account = world.account(provider)
    world.configure(pipelines={"reviews": {"match": {"account": provider}, "collect_within_hours": hours}})
    return account


def ended(hours_ago, **script):
    return Script(age=hours_ago * HOUR + 600, duration=600, **script)


def rules(world, **options):
    return [finding.rule for finding in world.check(**options).findings]


def test_by_default_an_uncollected_batch_is_healthy(world):
    world.openai.add(ended(40))
    assert world.check().status == "HEALTHY"


def test_it_is_a_warning_with_the_time_left_and_the_command(world):
    batch = within(world, 24).add(ended(40))
    world.openai.add(ended(23))
    (finding,) = (report := world.check()).findings
    assert (report.status, finding.rule, finding.batch_id) == ("WARNING", "not_collected", batch.id)
    assert "The provider may delete them in 28" in finding.message
    assert finding.command.startswith(f"batch-sentinel collect {batch.id} ")


@pytest.mark.parametrize(
    ("script", "action", "counts"),
    [
        ({}, lambda world, batch: world.collect(batch), True),
        ({}, lambda world, batch: world.verify(batch, contract="succeeded"), True),
        ({"answers": {"truncated": 1}}, lambda world, batch: world.verify(batch), True),
        ({}, lambda world, batch: world.verify(batch, inputs={"request_count": 11}, contract="succeeded"), False),
    ],
    ids=["collected", "verified", "read and failed", "neither read nor verified"],
)
def test_what_counts_as_collected(world, provider, script, action, counts):
    action(world, within(world, 24, provider).add(ended(30, **script)))
    assert rules(world) == ([] if counts else ["not_collected"])


def test_a_batch_without_answers_has_nothing_to_collect(world):
    within(world, 1).add(ended(5, ending="failed"))
    world.openai.add(ended(5, ending="cancelled", unrun=10))
    partly = world.openai.add(ended(5, ending="cancelled", unrun=5))
    assert [each.batch_id for each in world.check().findings if each.rule == "not_collected"] == [partly.id]


@pytest.mark.parametrize(
    ("name", "hours"), [("mistral", 12), ("together", 84), ("anthropic", 336), ("azure_openai", 720)]
)
def test_the_warning_comes_halfway_to_the_deletion_at_the_latest(world, name, hours):
    within(world, 720, name).add(ended(hours - 1))
    assert rules(world) == []
    world.clock.sleep(2 * HOUR)
    assert rules(world) == ["not_collected"]


def test_a_limit_beyond_the_lookback_warns_and_reminds_and_repeats_no_old_alert(world):
    batch = within(world, 72).add(ended(0, requests=100, failed=5))
    hourly(world, 1)
    world.clock.sleep(70 * HOUR)
    sent = hourly(world, 27, {15: lambda: world.collect(batch)})
    assert titles(sent) == {2: "WARNING: 1 new", 14: "WARNING: 1 still open"}
    assert ("[not_collected]" in sent[2], "failed_requests" in sent[2]) == (True, False)


def test_collecting_clears_the_alert_and_acknowledging_silences_it(world):
    first, second = (within(world, 1).add(ended(2)) for _ in range(2))
    sent = hourly(world, 14, {1: lambda: world.collect(first), 2: lambda: acknowledge(world, second.id, 72)})
    assert titles(sent) == {0: "WARNING: 2 new", 1: "RECOVERED: 1 recovered"}
    assert "Its results have been collected." in sent[1]


def test_a_batch_that_is_older_than_any_record_is_not_judged(world):
    within(world, 1).add(ended(61 * DAY / HOUR))
    assert rules(world, lookback_hours=24 * 90) == []


def test_in_kestra_a_verification_leaves_a_key_and_an_unlisted_store_clears_nothing(world):
    read, unread = (within(world, 1).add(ended(2)) for _ in range(2))
    (world.folder / "collected").write_text(batch_verify(world, read)["collected"])
    first = step(world, sentinel.judge, "batch-job-sentinel")
    assert (unread.id in first["sent"]["text"], read.id in first["sent"]["text"]) == (True, False)
    memory = json.loads((world.folder / "memory-delivered.json").read_text())
    (world.folder / "collected").unlink()
    text = step(world, sentinel.judge, "batch-job-sentinel", memory=memory, unlisted=True)["sent"]["text"]
    assert (text.split("\n")[0], "[records_unread]" in text) == ("Batch Sentinel WARNING: 1 new", True)


def test_the_warning_repeats_until_the_results_are_deleted(world):
    world.slack.messages.clear()
    within(world, 12).add(ended(13))

    def after(days):
        world.clock.sleep(days * DAY)
        return rules(world, state="state.json", notify=True)

    assert [after(days) for days in (0, 3, 10, 16, 1)] == [["not_collected"]] * 4 + [[]]


def test_a_new_limit_does_not_warn_of_old_batches(world):
    within(world, 12).add(ended(200))
    assert rules(world, state="state.json") == []
