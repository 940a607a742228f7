"""The messages that one Teams channel is owed. Pure."""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from ..times import DAY, MINUTE, iso
from .message import Item, Message

# The end of an outage must not flood the channel, so older messages than these are folded into one.
MAX_OWED = 10
_KEPT_FOR = 30 * DAY
_LATE = 10 * MINUTE
_FOLDED = "DELAYED"


class Card(msgspec.Struct, frozen=True):
    message: Message
    at: float

    def note(self, now: float) -> str | None:
        return f"This could not be delivered at {iso(self.at)}." if now - self.at >= _LATE else None


def after_messages(owed: Sequence[Card], messages: Iterable[Message], now: float) -> list[Card]:
    cards = [*(card for card in owed if card.at > now - _KEPT_FOR), *(Card(each.trimmed(), now) for each in messages)]
    if len(cards) <= MAX_OWED:
        return cards
    older, newer = cards[: 1 - MAX_OWED], cards[1 - MAX_OWED :]
    folded = Message(
        severity=_FOLDED,
        title="Batch Sentinel: earlier messages that could not be delivered",
        items=[item for card in older for item in _titled(card.message)],
        dedup_key="",
        omitted=sum(card.message.omitted for card in older),
    )
    return [Card(folded.trimmed(), older[0].at), *newer]


def _titled(message: Message) -> list[Item]:
    """A verdict names its batch only in its title."""
    if message.severity == _FOLDED:
        return message.items
    titled = [replace(item, heading=f"{message.title}. {item.heading}") for item in message.items]
    return titled or [Item(message.title, "")]
