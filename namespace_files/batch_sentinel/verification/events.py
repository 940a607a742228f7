"""Webhook events as evidence."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

COMPLETED = "batch.completed"


class Event(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    type: str
    batch_id: str
    created_at: float
    delivery_id: str | None = None
    # What shows that the provider sent it.
    origin: Literal["signature", "secret_url"]
    duplicates: int = 0


class EventLog(msgspec.Struct, frozen=True):
    """One batch's events, as the KV store keeps them."""

    version: Literal[1]
    events: list[Event] = []


def with_event(events: Sequence[Event], event: Event) -> tuple[list[Event], bool]:
    """The events with this delivery taken in, and whether it was news."""
    for index, known in enumerate(events):
        if known.id == event.id or (event.delivery_id and known.delivery_id == event.delivery_id):
            again = msgspec.structs.replace(known, duplicates=known.duplicates + 1 + event.duplicates)
            return [*events[:index], again, *events[index + 1 :]], False
    return [*events, event], True


def tally(events: Sequence[Event], batch_id: str) -> dict[str, Any]:
    """What contracts read of the events that say this batch completed."""
    distinct: list[Event] = []
    for event in sorted(events, key=lambda event: event.created_at):
        if event.batch_id == batch_id and event.type == COMPLETED:
            distinct, _ = with_event(distinct, event)
    plain = msgspec.to_builtins(distinct)
    return {
        "events": plain,
        "count": len(plain),
        "earliest": plain[0] if plain else None,
        "latest": plain[-1] if plain else None,
        "types": sorted({event.type for event in distinct}),
        "duplicates_dropped": sum(event.duplicates for event in distinct),
    }
