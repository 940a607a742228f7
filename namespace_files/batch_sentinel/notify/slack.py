"""A message as Slack Block Kit. Outside text goes only into plain_text, so it can format nothing and ping nobody."""

import html
import re
from typing import Any

from .message import Message

# From Slack's Block Kit reference. MAX_ITEMS keeps a message under its 50 blocks.
_HEADER_LIMIT = 150
_SECTION_LIMIT = 3_000


def payload(message: Message) -> dict[str, Any]:
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(message.title, _HEADER_LIMIT)}]
    for item in message.shown:
        blocks.append({"type": "section", "text": _plain(f"{item.heading}\n{item.text}", _SECTION_LIMIT)})
        if item.command:
            blocks.append(_context(f"`{_escaped(item.command, _SECTION_LIMIT - 2)}`"))
    if message.cut:
        blocks.append(_context(message.cut))
    if link := message.safe_link:
        blocks.append(_context(f"<{link}|Open the execution in Kestra>"))
    # `text` is what a notification shows, and all that some compatible receivers read.
    return {"text": _escaped(message.as_text(), _SECTION_LIMIT), "mrkdwn": False, "blocks": blocks}


def _escaped(text: str, limit: int) -> str:
    text = html.escape(text, quote=False)
    return text if len(text) <= limit else re.sub(r"&\w*\Z", "", text[: limit - 1]) + "…"


def _plain(text: str, limit: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text, limit), "emoji": False}


def _context(markup: str) -> dict[str, Any]:
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": markup, "verbatim": True}]}
