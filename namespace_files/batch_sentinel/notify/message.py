"""An alert message, before it is formatted for a destination."""

import re

import msgspec
from msgspec.structs import replace

from ..text import counted, one_line

# A pager and a Slack message both show this many in full.
MAX_ITEMS = 12
_TITLE_LIMIT = 600
_LINES_OF_AN_ITEM = 8


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    heading: str
    text: str
    command: str | None = None

    def as_text(self) -> str:
        return "\n".join(filter(None, (self.heading, self.text, self.command)))

    def trimmed(self, limit: int) -> "Item":
        lines = [line for each in self.text[: limit + 1].splitlines() if (line := one_line(each, limit + 1))]
        lines[_LINES_OF_AN_ITEM - 1 :] = [" ".join(lines[_LINES_OF_AN_ITEM - 1 :])]
        text = "\n".join(lines).rstrip() + ("…" if len(self.text) > limit + 1 else "")
        # A command that is cut short could do something else.
        command = one_line(self.command, limit) if self.command and len(self.command) <= limit else None
        return Item(one_line(self.heading, limit), text, command)


class Message(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    severity: str
    title: str
    items: list[Item]  # The worst first.
    dedup_key: str
    link: str | None = None
    omitted: int = 0  # Items that are only counted.

    @property
    def shown(self) -> list[Item]:
        return self.items[:MAX_ITEMS]

    @property
    def cut(self) -> str | None:
        left_out = len(self.items) - len(self.shown) + self.omitted
        return f"And {counted(left_out, 'more finding')}. See the run's log." if left_out else None

    @property
    def safe_link(self) -> str | None:
        return self.link if self.link and re.fullmatch(r"https?://[^\s<>|\ud800-\udfff]{1,1000}", self.link) else None

    def trimmed(self, limit: int = 2_000) -> "Message":
        """Printable, and small enough to store. `limit` is for each text of an item."""
        return replace(
            self,
            title=one_line(self.title, _TITLE_LIMIT),
            items=[item.trimmed(limit) for item in self.shown],
            dedup_key=one_line(self.dedup_key, 2_000),
            link=self.safe_link,
            omitted=self.omitted + len(self.items) - len(self.shown),
        )

    def as_text(self) -> str:
        return "\n\n".join(filter(None, (self.title, *map(Item.as_text, self.shown), self.cut, self.link)))


TEST = Message(
    severity="TEST",
    title="This is a test from `batch-sentinel deploy --check`. Alerts will arrive here.",
    items=[],
    dedup_key="batch-sentinel/test",
)
