"""Which incidents are open at one pager, what keeps each open, and what that pager is owed. Pure.

The sentinel and any number of flows can page for one cause. Each puts a hold on its incident, and names the events
that end that hold. The incident is resolved when no hold is left, so nobody clears what only another could see.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from ..times import DAY
from .message import Message

# An incident that nobody has paged for in this long is left to the people at the pager.
REMEMBERED_FOR = 45 * DAY


def verified(batch_id: str) -> str:
    """Also when a person has answered the verification's question."""
    return f"verified {batch_id}"


def acknowledged(batch_id: str) -> str:
    """Also when the batch was redone."""
    return f"acknowledged {batch_id}"


def cleared(dedup_key: str) -> str:
    """The sentinel had paged for this cause, and no longer finds it."""
    return f"cleared {dedup_key}"


def succeeded(dedup_key: str) -> str:
    """A flow has done the work that this key stands for."""
    return f"succeeded {dedup_key}"


class Hold(msgspec.Struct, frozen=True):
    at: float
    until: list[str]  # Any one of these events ends it.


class Page(msgspec.Struct, frozen=True, omit_defaults=True):
    message: Message  # About one cause, which is its `dedup_key`.
    holds: list[Hold]
    pipeline: str | None = None
    # The sentinel lists its causes on every run. A flow's page is something that has just happened.
    recurs: bool = False


class Incident(msgspec.Struct, frozen=True, omit_defaults=True):
    message: Message
    holds: list[Hold]  # Without any, its resolve is owed.
    paged_at: float
    triggered_at: float | None = None
    repeat: bool = False

    @property
    def key(self) -> str:
        return self.message.dedup_key

    @property
    def acknowledged_by(self) -> list[str]:
        """The ids whose acknowledgement ends a hold."""
        events = dict.fromkeys(event for hold in self.holds for event in hold.until)
        return [event.removeprefix(acknowledged("")) for event in events if event.startswith(acknowledged(""))]

    @property
    def owes_trigger(self) -> bool:
        return self.triggered_at is None or (self.repeat and bool(self.holds))

    @property
    def owed(self) -> int:
        return self.owes_trigger + (not self.holds)


def after_events(
    incidents: Iterable[Incident], events: Collection[str], acknowledged_at: Mapping[str, float], now: float
) -> list[Incident]:
    return [
        replace(each, holds=standing([hold for hold in each.holds if not _ends(hold, events)], acknowledged_at))
        for each in incidents
        if each.paged_at > now - REMEMBERED_FOR
    ]


def _ends(hold: Hold, events: Collection[str]) -> bool:
    return any(event in events for event in hold.until)


def standing(holds: Iterable[Hold], acknowledged_at: Mapping[str, float]) -> list[Hold]:
    """An acknowledgement ends only the holds from before it: a later verification pages, as it does elsewhere.

    `acknowledged_at` is by event.
    """
    return [hold for hold in holds if all(acknowledged_at.get(event, -1) < hold.at for event in hold.until)]


def after_pages(
    incidents: Sequence[Incident], pages: Iterable[Page], repeat_after: float, now: float
) -> list[Incident]:
    """Someone may have resolved an incident by hand, so a new failure long after its trigger is sent again."""
    result = list(incidents)
    # One that was over before it could be triggered is used again, so a flapping cause does not fill the queue.
    places = {each.key: place for place, each in enumerate(result) if each.holds or each.triggered_at is None}
    for page in pages:
        if (place := places.setdefault(page.message.dedup_key, len(result))) == len(result):
            result.append(Incident(page.message, page.holds, now))
            continue
        before = result[place]
        holds = {tuple(hold.until): hold for hold in (*before.holds, *page.holds)}
        stale = not page.recurs and before.triggered_at is not None and now - before.triggered_at >= repeat_after
        result[place] = Incident(page.message, list(holds.values()), now, before.triggered_at, before.repeat or stale)
    return result


def by_urgency(incidents: Sequence[Incident]) -> list[Incident]:
    """Causes that need a person come first. One cause's events keep their order."""
    urgent = {each.key for each in incidents if each.holds and each.owes_trigger}
    return sorted(incidents, key=lambda each: each.key not in urgent)
