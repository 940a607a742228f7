"""What PagerDuty and Teams are sent. Their sandbox receivers refuse what the real ones would lose or render."""

import json

import pytest

from batch_sentinel.notify import cards, pagerduty, teams
from batch_sentinel.notify.message import Item, Message
from batch_sentinel.sentinel.delivery import Courier
from batch_sentinel.settings.destinations import Destination

HOSTILE = (
    "[Log in](https://evil.example) **now** {{DATE(2020-01-01T00:00:00Z)}} {{{TIME(x)}} <at>all</at>\x1b\u202e\ud800"
)


def message(text, items=1, key="batch-sentinel/a/b", link=None):
    return Message(severity="CRITICAL", title=text, items=[Item(text, text, text)] * items, dedup_key=key, link=link)


def post(world, sent):
    channel = world.teams()
    Courier(world.secrets, world.clock).post(Destination("teams", "TEAMS_WEBHOOK"), teams.payload(sent))
    return channel


def test_outside_text_stays_text_in_a_card(world):
    channel = post(world, message(HOSTILE, link="javascript:alert(1)"))
    (text,) = channel.texts
    assert text.count("[Log in] (https://evil.example) **now** { {DATE(") == 4
    assert not {"\x1b", "\u202e"} & set(text)
    assert channel.receiver.messages[0]["attachments"][0]["content"]["actions"] == []


@pytest.mark.parametrize(
    "text", ["x" * 50_000, "😀" * 5_000, "a\n" * 5_000, "{" * 5_000], ids=lambda text: ascii(text[0])
)
def test_a_card_of_any_size_fits_and_counts_what_it_leaves_out(world, text):
    channel = post(world, message(text, items=300, link="https://kestra.example/" + "😀" * 500))
    body = channel.receiver.messages[0]["attachments"][0]["content"]["body"]
    shown = sum("separator" in block for block in body)
    assert shown >= 1
    assert channel.texts[0].endswith(f"And {300 - shown} more findings. See the run's log.")
    assert len(json.dumps(channel.receiver.messages[0])) <= 20_000


def test_long_keys_stay_apart_and_resolve_their_own_incident(world):
    service, courier = world.pagerduty(), Courier(world.secrets, world.clock)
    pager, keys = Destination("pagerduty", "PAGERDUTY_KEY", service.url), ["é" * 300 + end for end in "ab"]
    for key in keys:
        courier.post(pager, pagerduty.trigger(service.routing_key, message(HOSTILE * 100, 50, key).trimmed()))
    courier.post(pager, pagerduty.resolve(service.routing_key, keys[0]))
    assert list(service.timeline.values()) == [["trigger", "resolve"], ["trigger"]]


@pytest.mark.parametrize("path", ["", "/", "/v2/enqueue", "/v2/enqueue/"])
def test_the_url_may_be_the_host_or_the_whole_endpoint(path):
    assert pagerduty.endpoint("https://events.eu.pagerduty.com" + path) == "https://events.eu.pagerduty.com/v2/enqueue"


def test_a_long_outage_owes_a_few_cards_that_account_for_every_message():
    owed = []
    for hour in range(100):
        owed = cards.after_messages(owed, [message(f"Message {hour}")], hour * 3600)
    folded, *rest = (card.message for card in owed)
    assert [each.title for each in rest] == [f"Message {hour}" for hour in range(91, 100)]
    assert len(folded.items) + folded.omitted == 91
