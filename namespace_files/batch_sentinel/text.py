"""Wording helpers, and the one place where outside text is made safe to show."""

import re

# Controls, lone surrogates and direction overrides: each can forge a line, drive a terminal or break an encoder.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")


def one_line(text: object, limit: int = 300) -> str:
    """Outside text as one printable line of at most `limit` characters."""
    line = _UNPRINTABLE.sub(" ", str(text)).strip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
