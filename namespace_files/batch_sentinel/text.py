"""Wording helpers, and the one place where outside text is made safe to show."""

import difflib
import re
from collections.abc import Collection
from decimal import Decimal

# Controls, lone surrogates and direction overrides: each can forge a line, drive a terminal or break an encoder.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
# What a spreadsheet would evaluate. It takes a plain number, such as -5, as a number.
_FORMULA = re.compile(
    r"[\t\r]|(?![+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?\Z)\s*[-=+@\uff1d\uff0b\uff0d\uff20]"
)


def one_line(text: object, limit: int = 300) -> str:
    """Outside text as one printable line of at most `limit` characters."""
    line = str(text)
    line = (line if line.isprintable() else _UNPRINTABLE.sub(" ", line)).strip()
    return line if len(line) <= limit else line[: limit - 1] + "…"


def not_a_formula(text: str) -> str:
    """Outside text as a cell of a CSV file."""
    return f"'{text}" if _FORMULA.match(text) else text


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def number(value: float) -> str:
    """With thousands separated, and four digits of a fraction."""
    return f"{int(value):,}" if value % 1 == 0 else f"{Decimal(f'{value:.{len(str(int(value))) + 3}g}'):,f}"


def percent(share: float, digits: int = 3) -> str:
    """Three digits at least, and never rounded to 0% or 100% when it is neither."""
    while float(f"{share:.{digits}g}") == 100 != share:
        digits += 1
    return f"{Decimal(f'{share:.{digits}g}'):f}%"


def percents(share: float, limit: float) -> tuple[str, str]:
    """With enough digits that a share above the limit does not look equal to it."""
    digits = 3
    while share > limit and percent(share, digits) == percent(limit, digits):
        digits += 1
    return percent(share, digits), percent(limit, digits)


def near_miss(wrong: str, known: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(wrong, known, n=1, cutoff=0.8)), None)


def choose_from(wrong: str, known: Collection[str]) -> str:
    """The second half of a message about an unknown name."""
    if meant := near_miss(wrong, known):
        return f"Did you mean '{meant}'?"
    return f"Choose from: {', '.join(known)}." if known else "There are none."
