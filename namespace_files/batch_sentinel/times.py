"""Times and durations: as providers write them, as people type them, and as messages show them."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from .errors import UsageError
from .text import one_line

MINUTE, HOUR, DAY = 60, 3_600, 86_400
_MICROS = 1_000_000
# In the year 5138. Anything later is milliseconds, or garbage.
_LAST_SECOND = 10**11
# In 2001. Anything earlier is a placeholder or a count, and would put a batch out of every view.
_FIRST_SECOND = 10**9
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d(?P<clock>[T ]\d\d:\d\d(:\d\d(\.(?P<fraction>\d+))?)?(Z|[+-]\d\d(:?\d\d)?))?")
_DURATION = re.compile(
    r"(P(?=.))?(?:(?P<d>[\d.]+)D)?T?(?:(?P<h>[\d.]+)H)?(?:(?P<m>[\d.]+)M(?:IN)?)?(?:(?P<s>[\d.]+)S?)?"
)


class Instant(NamedTuple):
    """A time in microseconds since the epoch, and the step in which its source counts."""

    micros: int
    precision: int

    @property
    def seconds(self) -> float:
        return self.micros / _MICROS

    def is_before(self, other: "Instant", skew: float) -> bool:
        """Certainly earlier: at the coarser precision of the two, with clocks up to `skew` seconds apart."""
        step = max(self.precision, other.precision)
        return self.micros // step < (other.micros - round(skew * _MICROS)) // step


def instant(value: object) -> Instant | None:
    """Reads epoch seconds, an RFC 3339 time or a bare date. Anything else is unknown."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        known = _FIRST_SECOND <= value < _LAST_SECOND
        return Instant(round(value * _MICROS), 1 if value % 1 else _MICROS) if known else None
    if not isinstance(value, str) or not (match := _RFC_3339.fullmatch(value.upper())):
        return None
    try:
        moment = datetime.fromisoformat(match[0])
    except ValueError:
        return None
    precision = 10 ** max(6 - len(match["fraction"] or ""), 0) if match["clock"] else DAY * _MICROS
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return Instant(round(seconds * _MICROS), precision) if _FIRST_SECOND <= seconds < _LAST_SECOND else None


def epoch_seconds(value: object) -> float | None:
    if type(value) is int:  # A listing has several for each batch.
        return float(value) if _FIRST_SECOND <= value < _LAST_SECOND else None
    found = instant(value)
    return found.seconds if found else None


def parse_time(text: str, name: str) -> str:
    """A time that a person gave, as RFC 3339 text of the same precision."""
    text = text.strip()
    if re.fullmatch(r"[0-9]{9,11}(\.[0-9]+)?", text) and (seconds := epoch_seconds(float(text))):
        return iso(seconds, "auto")
    if (found := instant(text)) and found.precision <= _MICROS:
        return text
    raise UsageError(
        f"{name} is not a time with an offset: '{one_line(text, 60)}'. "
        "Write it as 2026-03-01T12:00:00Z, as 2026-03-01T13:00:00+01:00, or as seconds since the epoch."
    )


def duration_seconds(text: str) -> float | None:
    """Reads 90, 90s, 1h30m, 2d and the ISO 8601 forms that Kestra sends."""
    text = text.upper().replace(" ", "")
    match = _DURATION.fullmatch(text)
    # Without its T, the M of an ISO duration is months.
    if not match or (text.startswith("P") and "T" not in text and not text.endswith("D")):
        return None
    try:
        parts = [
            float(match[unit]) * size for unit, size in zip("dhms", (DAY, HOUR, MINUTE, 1), strict=True) if match[unit]
        ]
    except ValueError:
        return None
    return sum(parts) if parts and sum(parts) <= 366 * DAY else None


def parse_duration(text: str, name: str) -> float:
    if (seconds := duration_seconds(text)) is None:
        raise UsageError(
            f"{name} is not a duration of up to a year: '{one_line(text, 60)}'. Write it as 90s, 30m, 26h, 2d or PT26H."
        )
    return seconds


def iso(seconds: float, timespec: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def span(seconds: float) -> str:
    """A length of time as a person would say it."""
    seconds = abs(seconds)
    if seconds < 2 * MINUTE:
        return f"{seconds:.0f} s"
    if seconds < HOUR:
        return f"{seconds // MINUTE:.0f} min"
    size, unit = (HOUR, "h") if seconds < 3 * DAY else (DAY, "days")
    return f"{round(seconds / size, 1):g} {unit}"
