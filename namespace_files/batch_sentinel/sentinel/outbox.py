"""What PagerDuty and Teams have been sent and are still owed, for each destination. Pure.

A message is put here before it is sent, and stays until its destination takes it. So its sender need not remember it.
"""

import shlex
from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec
from msgspec.structs import replace

from ..notify import cards, incidents
from ..notify.cards import Card
from ..notify.incidents import Incident, Page
from ..notify.message import Message
from ..notify.notice import Notice
from ..settings import Settings
from ..text import counted
from ..times import HOUR
from .report import Finding

_NAMED = 20


class Update(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one run has for the outbox."""

    messages: dict[str, Message] = {}  # By the name of a Teams destination.
    pages: list[Page] = []
    events: list[str] = []


class Queue(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One destination's. PagerDuty has incidents, and Teams has cards."""

    incidents: list[Incident] = []
    cards: list[Card] = []
    sent: list[float] = []  # The times of the calls that still count towards its rate limit.
    failing: bool = False
    key_mark: str = ""  # The fingerprint of the routing key with which the incidents were triggered.

    @property
    def owed(self) -> int:
        return len(self.cards) + sum(incident.owed for incident in self.incidents)


class Outbox(msgspec.Struct, frozen=True):
    version: Literal[1]
    queues: dict[str, Queue] = {}  # By the destination's name.

    def queue(self, name: str) -> Queue:
        return self.queues.get(name, Queue())

    def having(self, queues: Mapping[str, Queue]) -> "Outbox":
        return Outbox(1, {**self.queues, **queues})


EMPTY = Outbox(1)


def update_for(notice: Notice, settings: Settings, at: float) -> Update:
    """As with Slack, a pipeline's own channel is for the sentinel's alerts only."""
    teams, page = settings.destination("teams"), notice.as_page(at)
    messages = {teams.name: notice.message} if teams and notice.message else {}
    return Update(messages=messages, pages=[page] if page else [], events=notice.events)


def updated(
    outbox: Outbox, update: Update, acknowledged_at: Mapping[str, float], settings: Settings, now: float
) -> Outbox:
    """`acknowledged_at` is by batch id. Other settings may share the outbox, so their queues only age."""
    settled = {incidents.acknowledged(batch_id): at for batch_id, at in acknowledged_at.items()}
    ours, events, queues = {each.name for each in settings.destinations()}, set(update.events), {}
    for name in dict.fromkeys([*outbox.queues, *sorted(ours)]):
        queue, message = outbox.queue(name), update.messages.get(name)
        queues[name] = replace(
            queue,
            incidents=incidents.after_events(queue.incidents, events if name in ours else (), settled, now),
            cards=cards.after_messages(queue.cards, [message] if message else [], now),
        )
    pages = (replace(page, holds=incidents.standing(page.holds, settled)) for page in update.pages)
    for name, own in _by_pager(pages, {name: queues[name] for name in sorted(ours)}, settings).items():
        opened = incidents.after_pages(queues[name].incidents, own, settings.remind_every_hours * HOUR, now)
        queues[name] = replace(queues[name], incidents=opened)
    return Outbox(1, {name: queue for name, queue in queues.items() if name in ours or queue.incidents or queue.cards})


def left_open(outbox: Outbox, settings: Settings, findings: Iterable[Finding]) -> str | None:
    """A note on the incidents that the findings do not explain, and that only a person will end."""
    shown = {finding.subject.id for finding in findings}
    held = (each for destination in settings.destinations() for each in outbox.queue(destination.name).incidents)
    if not (ids := list(dict.fromkeys(name for each in held for name in each.acknowledged_by if name not in shown))):
        return None
    return (
        f"PagerDuty still has {counted(len(ids), 'open incident')} that this run has no finding for. "
        f"To resolve what is dealt with: {shlex.join(['batch-sentinel', 'ack', *ids[:_NAMED]])}"
    )


def _by_pager(pages: Iterable[Page], queues: Mapping[str, Queue], settings: Settings) -> dict[str, list[Page]]:
    """A cause stays at the service that has its incident, since not every flow knows a batch's pipeline."""
    open_at = {each.key: name for name, queue in queues.items() for each in queue.incidents if each.holds}
    routed: dict[str, list[Page]] = {}
    for page in (page for page in pages if page.holds):
        pager = settings.destination("pagerduty", page.pipeline)
        if name := open_at.get(page.message.dedup_key, pager and pager.name):
            routed.setdefault(name, []).append(page)
    return routed
