"""The period of a list or a report: the last so many days, or a calendar month."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from ..errors import UsageError
from ..text import one_line
from ..times import DAY, duration_seconds


class Period(NamedTuple):
    start: float
    end: float | None = None  # None if it ends now.

    def has(self, moment: float) -> bool:
        return self.start <= moment and (self.end is None or moment < self.end)


def read_seconds(since: str) -> float:
    seconds = duration_seconds(since)
    if not seconds or not any(map(str.isalpha, since)):
        raise UsageError(
            f"since is not a length of time of up to a year: '{one_line(since, 60)}'. Write it as 12h, 7d or 30d. "
            "A report can also be of a month."
        )
    return seconds


def read_month(month: str, now: float) -> Period:
    """In UTC, as the providers bill."""
    today = datetime.fromtimestamp(now, UTC)
    current = today.year * 12 + today.month - 1
    named = re.fullmatch(r"([0-9]{4})-(0[1-9]|1[0-2])", word := month.strip().lower())
    index = int(named[1]) * 12 + int(named[2]) - 1 if named else {"this": current, "last": current - 1}.get(word)
    if index is None or not current - 12 <= index <= current:
        example = datetime.fromtimestamp(now - 31 * DAY, UTC).strftime("%Y-%m")
        problem = "is not a month" if index is None else "is not within the last year"
        raise UsageError(f"month {problem}: '{one_line(month, 60)}'. Write it as {example}, last or this.")
    start, end = (datetime(each // 12, each % 12 + 1, 1, tzinfo=UTC).timestamp() for each in (index, index + 1))
    return Period(start, end)
