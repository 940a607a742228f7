"""A message as an Adaptive Card for a Teams workflow. All text goes into TextRuns, which render no Markdown."""

import json
import re
from typing import Any

from msgspec.structs import replace

from .message import Message

# Teams takes about 28 KB. It answers 202 first, so a card that is too large would be lost without an error.
_MAX_BYTES = 20_000
# The longest text of an item, tried in turn. With the last, one item fits whatever its characters.
_TEXT_LIMITS = (2_000, 600, 200)
_COLORS = {"WARNING": "Warning", "RECOVERED": "Good", "TEST": "Default", "REPORT": "Default"}
# Even a TextRun expands {{DATE(…)}}. A link is broken too, in case a client does render it.
_MARKUP = re.compile(r"\{(?=\{)|\](?=\()")


def payload(message: Message, note: str | None = None) -> dict[str, Any]:
    """Shortens long texts, and then leaves out the last items, until the card fits."""
    for limit in _TEXT_LIMITS:
        shown = message.trimmed(limit)
        if _fits(card := _card(shown, note)):
            return card
    while not _fits(card):
        shown = replace(shown, items=shown.items[:-1], omitted=shown.omitted + 1)
        card = _card(shown, note)
    return card


def _fits(card: dict[str, Any]) -> bool:
    return len(json.dumps(card)) <= _MAX_BYTES


def _card(message: Message, note: str | None) -> dict[str, Any]:
    body = [_line(message.title, weight="Bolder", size="Medium", color=_COLORS.get(message.severity, "Attention"))]
    body += [_line(note, isSubtle=True)] if note else []
    for item in message.items:
        lines = [_line(line) for line in item.text.splitlines()]
        lines += [_line(item.command, fontType="Monospace")] if item.command else []
        body += [_line(item.heading, weight="Bolder") | {"separator": True}]
        body += [line | {"spacing": "Small"} for line in lines]
    body += [_line(message.cut, isSubtle=True)] if message.cut else []
    link = message.safe_link
    content = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": {"width": "Full"},
        "body": body,
        "actions": [{"type": "Action.OpenUrl", "title": "Open the execution in Kestra", "url": link}] if link else [],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": content}
    return {"type": "message", "attachments": [attachment]}


def _line(text: str, **style: object) -> dict[str, Any]:
    """A TextRun shows no line break, so each line is a block."""
    return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": _MARKUP.sub(r"\g<0> ", text), **style}]}
