"""PagerDuty and Teams from `check --notify`, as timelines at loopback receivers."""

import random
import shutil
from pathlib import Path

import pytest

from batch_sentinel import settings
from batch_sentinel.errors import UsageError
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.sandbox.pagerduty import PagerDuty
from batch_sentinel.sandbox.teams import Teams
from batch_sentinel.sentinel.delivery import Courier
from tests.sentinel.test_memory import acknowledge

HOUR = 3600
ONCE = ["trigger", "resolve"]
FAILED = {"ending": "failed"}


def key(cause):
    return f"batch-sentinel/openai/{cause}"


def check(world, **options):
    """An hour later."""
    world.clock.sleep(HOUR)
    return world.check(state="state.json", notify=True, **options)


def mentions(texts, heading):
    return sum(text.count(heading) for text in texts)


def slack_texts(world):
    return [message["text"] for message in world.slack.messages]


def three_causes(world, receivers, is_down):
    """A batch fails and is acknowledged, a key is rejected and works again, and a batch is overdue and then ends."""
    account = world.openai
    late = account.add(Script(id="batch_late", age=30 * HOUR, duration=None))
    events = {
        1: lambda: account.add(Script(id="batch_bad", age=0, **FAILED)),
        3: lambda: account.fail(Fault(status=401), times=None),
        5: account.faults.clear,
        6: lambda: acknowledge(world, "batch_bad", 72),
        7: late.finish,
    }
    for hour in range(10):
        events.get(hour, lambda: None)()
        for name, receiver in receivers.items():
            receiver.status = 503 if hour < 9 and is_down(name, hour) else 200
        report = check(world)
    assert (report.status, report.notes) == ("HEALTHY", [])


def assert_each_cause_once(service, channel):
    assert service.timeline == {key(cause): ONCE for cause in ("batch_late", "batch_bad", "key_rejected")}
    headings = ["CRITICAL: batch_late", "CRITICAL: batch_bad", "UNREACHABLE: account", "Cleared: account"]
    assert [mentions(channel.texts, each) for each in (*headings, "Cleared: batch_late")] == [1] * 5


@pytest.mark.parametrize("hours", [range(3), range(4, 9), range(9)], ids=str)
@pytest.mark.parametrize("down", ["pagerduty", "teams", "slack"])
def test_an_outage_of_one_destination_neither_blocks_nor_repeats_the_others(world, down, hours):
    service, channel, began = world.pagerduty(), world.teams(), world.clock.now()
    receivers, times = {"pagerduty": service.receiver, "teams": channel.receiver, "slack": world.slack}, {}
    for name, receiver in receivers.items():
        receiver.on_message = lambda _, name=name: times.setdefault(name, []).append(
            (world.clock.now() - began) // HOUR
        )
    three_causes(world, receivers, lambda name, hour: name == down and hour in hours)
    assert_each_cause_once(service, channel)
    on_time = {"pagerduty": [1, 2, 4, 6, 7, 8], "teams": [1, 2, 4, 6, 8], "slack": [1, 2, 4, 6, 8]}
    assert {name for name in receivers if times.get(name) != on_time[name]} == {down}


@pytest.mark.parametrize("seed", range(4))
def test_outages_of_all_destinations_at_random(world, seed):
    service, channel, chance = world.pagerduty(), world.teams(), random.Random(seed)
    receivers = {"pagerduty": service.receiver, "teams": channel.receiver, "slack": world.slack}
    three_causes(world, receivers, lambda *_: chance.random() < 0.5)
    assert_each_cause_once(service, channel)


def test_a_cause_that_ended_during_an_outage_is_sent_as_information(world):
    service, late = world.pagerduty(), world.openai.add(Script(age=30 * HOUR, duration=None))
    service.receiver.status = 500
    (note,) = check(world).notes
    assert note.startswith("PagerDuty (PAGERDUTY_KEY) is owed 1 message, kept for the next run.")
    assert "answered HTTP 500" in note
    late.finish()
    service.receiver.status = 200
    check(world)
    payload = service.receiver.messages[0]["payload"]
    assert (payload["severity"], payload["summary"][:13], service.open) == ("info", "Already over:", set())


def test_warnings_and_reminders_go_to_teams_and_trigger_nothing(world):
    service, channel = world.pagerduty(), world.teams()
    world.openai.add(Script(id="batch_warns", requests=100, failed=5))
    world.openai.add(Script(id="batch_late", age=30 * HOUR, duration=None))
    for _ in range(13):
        check(world)
    assert service.timeline == {key("batch_late"): ["trigger"]}
    assert [text.split("\n")[0] for text in channel.texts] == [text.split("\n")[0] for text in slack_texts(world)]
    assert [mentions(channel.texts, each) for each in ("WARNING: batch_warns", "still open: batch_late")] == [1, 1]


def test_an_overdue_batch_that_expires_is_one_incident_which_outlasts_the_lookback(world):
    service = world.pagerduty()
    batch = world.openai.add(Script(age=25 * HOUR, duration=27.5 * HOUR, ending="expired", unrun=4))
    assert [check(world).findings[0].rule for _ in range(3)] == ["past_deadline", "past_deadline", "batch_expired"]
    for days in (1, 2, 40):
        world.clock.sleep(days * 24 * HOUR)
        report = check(world)
    assert (report.status, service.timeline) == ("LOW_VOLUME", {key(batch.id): ["trigger"]})


def test_a_run_that_cannot_see_the_cause_resolves_nothing(world):
    service, _ = world.pagerduty(), world.anthropic
    batch = world.openai.add(Script(requests=100, failed=20, age=5 * HOUR))
    check(world)
    check(world, account="anthropic")
    check(world, lookback_hours=1)
    check(world, critical_failed_request_pct=50)
    world.openai.fail(Fault(status=401))
    check(world)
    check(world)
    assert service.timeline == {key(batch.id): ["trigger"], key("key_rejected"): ONCE}


def test_ack_resolves_at_once_and_a_withdrawal_opens_a_new_incident(live_world, command):
    service, batch = live_world.pagerduty(), live_world.openai.add(Script(**FAILED))
    command("check", "--notify")
    assert (command("ack", batch.id).status, service.open) == (0, set())
    command("check", "--notify")
    command("ack", batch.id, "--for", "0")
    command("check", "--notify")
    assert service.timeline == {key(batch.id): [*ONCE, "trigger"]}


def test_ack_without_the_routing_key_leaves_the_resolve_to_the_next_check(live_world, command):
    service, batch = live_world.pagerduty(), live_world.openai.add(Script(**FAILED))
    command("check", "--notify")
    del live_world.secrets["PAGERDUTY_KEY"]
    assert "PAGERDUTY_KEY is not set" in command("ack", batch.id).out
    live_world.pagerduty()
    command("check", "--notify")
    assert service.timeline == {key(batch.id): ONCE}


def test_a_batch_that_is_redone_and_verified_is_resolved(live_world, command):
    service, account = live_world.pagerduty(), live_world.openai
    body = '{"model": "gpt-5-mini", "messages": [{"role": "user", "content": "Hi"}]}'
    Path("in.jsonl").write_text(
        f'{{"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": {body}}}\n'
    )
    account.next_scripts.append(Script(**FAILED, duration=0))
    first = command("submit", "in.jsonl", "--json").json["batch_id"]
    command("check", "--notify")
    assert command("verify", command("submit", "in.jsonl", "--again", "--json").json["batch_id"]).status == 0
    command("check", "--notify")
    assert service.timeline == {key(first): ONCE}


def test_a_pipeline_has_its_own_service_and_channel(world):
    service, channel = world.pagerduty(), world.teams()
    own_service = PagerDuty(world.sandbox.receiver("own-pager"), world.clock, "f" * 32)
    own_channel = Teams(world.sandbox.receiver("own-teams"), world.clock)
    world.secrets |= {"OWN_KEY": own_service.routing_key, "OWN_TEAMS": own_channel.url}
    own = {"pagerduty": {"secret": "OWN_KEY", "url": own_service.url}, "teams": {"secret": "OWN_TEAMS"}}
    world.configure(pipelines={"search": {"match": {"metadata": {"team": "search"}}, **own}})
    world.openai.add(Script(id="batch_own", metadata={"team": "search"}, **FAILED))
    world.openai.add(Script(id="batch_warns", metadata={"team": "search"}, requests=100, failed=5))
    world.openai.add(Script(id="batch_other", **FAILED))
    check(world)
    acknowledge(world, "batch_own", 72)
    check(world)
    assert (service.timeline, own_service.timeline) == ({key("batch_other"): ["trigger"]}, {key("batch_own"): ONCE})
    seen = [
        [mentions(each.texts, f": batch_{name}") for name in ("own", "warns", "other")]
        for each in (channel, own_channel)
    ]
    assert seen == [[1, 0, 1], [1, 1, 0]]


def test_a_storm_keeps_to_pagerdutys_rate_limit_and_is_one_card(world):
    service, channel = world.pagerduty(), world.teams()
    for _ in range(130):
        world.openai.add(Script(**FAILED))
    assert check(world).notes == []
    assert (len(service.open), len(service.receiver.calls), service.throttled, len(channel.texts)) == (130, 130, 0, 1)


def test_a_key_that_others_use_too_is_waited_for(world):
    service = world.pagerduty()
    service.events_a_minute = 3
    for _ in range(7):
        world.openai.add(Script(**FAILED))
    assert check(world).notes == []
    assert (list(service.timeline.values()), service.throttled > 0) == ([["trigger"]] * 7, True)


def test_a_wrong_routing_key_is_named_and_the_right_one_gets_the_open_incidents(world):
    service, batch = world.pagerduty(), world.openai.add(Script(**FAILED))
    world.secrets["PAGERDUTY_KEY"] = "a" * 32
    assert check(world).notes[0].endswith("PagerDuty answered HTTP 400 (Invalid routing key).")
    for routing_key in ("b" * 32, "c" * 32):  # The second is another service's.
        world.secrets["PAGERDUTY_KEY"] = service.routing_key = routing_key
        check(world)
        check(world)
    assert [(each["routing_key"][0], each["dedup_key"]) for each in service.receiver.messages] == [
        ("b", key(batch.id)),
        ("c", key(batch.id)),
    ]


def test_no_secret_is_stored_or_reported(world):
    service, channel = world.pagerduty(), world.teams()
    world.openai.add(Script(**FAILED))
    service.receiver.status = channel.receiver.status = 403
    report = check(world)
    everything = repr(report) + Path("state.json").read_text()
    assert (len(report.notes), service.routing_key in everything, "hook-teams" in everything) == (2, False, False)


def test_a_check_without_notify_sends_nothing_and_loses_nothing(world):
    service, channel, batch = world.pagerduty(), world.teams(), world.openai.add(Script(**FAILED))
    world.configure(slack=None)
    world.check(state="state.json")
    assert service.receiver.calls == channel.receiver.calls == []
    check(world)
    assert (service.open, len(channel.texts)) == ({key(batch.id)}, 1)


def test_with_a_memory_of_format_1_a_new_destination_gets_what_is_wrong_and_slack_no_repeat(world):
    shutil.copy(Path(__file__).parents[1] / "stored/1/state.json", "state.json")
    service, channel = world.pagerduty(), world.teams()
    for name in ("batch_dead", "batch_taken"):
        world.openai.add(Script(id=name, **FAILED))
    check(world)
    assert service.timeline == {key("batch_dead"): ["trigger"]}
    assert [mentions(texts, "CRITICAL: batch_dead") for texts in (channel.texts, slack_texts(world))] == [1, 0]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("pagerduty: {secret: 0123456789abcdef0123456789abcdef}", "never its value"),
        ("teams: {secret: 'https://teams.example/?sig=x'}", "never its value"),
        ("pagerduty: {secret: KEY, url: events.eu.pagerduty.com}", "pagerduty.url: this is not an address"),
        ("pagerduty: {routing_key: KEY}", "routing_key: this key is unknown"),
        (
            "pagerduty: {secret: KEY}\npipelines: {a: {retries: 1, pagerduty: {secret: KEY, url: 'https://b.example'}}}",
            "A routing key belongs to one address",
        ),
    ],
)
def test_a_wrong_destination_is_refused(text, complaint):
    with pytest.raises(UsageError, match=complaint) as refusal:
        settings.parse(f"version: 1\naccounts: {{a: {{provider: openai, secret: A}}}}\n{text}")
    assert not any(value in str(refusal.value) for value in ("0123456789abcdef", "sig="))


def test_an_incident_is_resolved_although_the_run_that_opened_it_was_killed(world, monkeypatch):
    account, pager, post = world.openai, world.pagerduty(), Courier.post

    def post_and_die(*arguments, **options):
        post(*arguments, **options)
        raise KeyboardInterrupt

    account.fail(Fault(status=401), times=None)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Courier, "post", post_and_die)
        check(world)
    assert pager.open == {key("key_rejected")}
    account.faults.clear()
    check(world)
    assert pager.open == set()


def test_ignoring_a_pipeline_resolves_its_incidents(world):
    service, batch = world.pagerduty(), world.openai.add(Script(age=30 * HOUR, duration=None))
    check(world)
    world.configure(pipelines={"tests": {"match": {"account": "openai"}, "ignore": True}})
    assert [check(world).notes for _ in range(2)] == [[], []]
    assert service.timeline == {key(batch.id): ONCE}


def test_an_incident_whose_batch_has_left_the_view_is_named(world):
    world.pagerduty()
    batch = world.openai.add(Script(**FAILED))
    assert check(world).notes == []
    world.clock.sleep(84 * HOUR)
    check(world)
    assert check(world).notes[0].endswith(f"batch-sentinel ack {batch.id}")
    acknowledge(world, batch.id, 72)
    assert check(world).notes == []
