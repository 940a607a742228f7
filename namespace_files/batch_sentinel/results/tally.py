"""What went wrong in a batch, grouped by kind."""

import re
from collections import Counter
from functools import lru_cache

from msgspec import Struct

from ..lines.decoding import UNDECODABLE
from ..lines.format import UNKNOWN_SHAPE, Flaw, LineFormat, Outcome, Reading

_MAX_KINDS = 1000
_NUMBERED_WORD = re.compile(r"\w*\d\w*")


class ErrorTally(Struct, frozen=True):
    code: str
    message: str
    count: int
    retryable: bool
    advice: str


class ErrorCounter:
    """Counts flaws, taking messages that differ only in numbers and ids for one kind."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._first: dict[tuple[str, str, str], tuple[Flaw, str | None]] = {}

    def add(self, flaw: Flaw, request_id: str | None) -> None:
        kind = (flaw.code, flaw.advice, _wording(flaw.message))
        if kind not in self._first and len(self._first) >= _MAX_KINDS:
            kind = (flaw.code, flaw.advice, "")
        self._first.setdefault(kind, (flaw, request_id if flaw.outcome is Outcome.ERRORED else None))
        self._counts[kind] += 1

    def commonest(self, limit: int) -> list[tuple[ErrorTally, str | None]]:
        """Each kind, and where its message is the provider's, the id of the request that it is about."""
        tallies = []
        for kind, count in sorted(self._counts.items(), key=lambda item: (-item[1], item[0]))[:limit]:
            flaw, request_id = self._first[kind]
            tallies.append((ErrorTally(flaw.code, flaw.message, count, flaw.retryable, flaw.advice), request_id))
        return tallies


@lru_cache(maxsize=256)
def _wording(message: str) -> str:
    return _NUMBERED_WORD.sub("0", message)


def commonest_error(line_format: LineFormat, head: bytes) -> ErrorTally | None:
    """The commonest failure in the first bytes of an error or result file, whose last line may be cut."""
    errors = ErrorCounter()
    for line in head.split(b"\n"):
        try:
            reading = line_format.read_result(line, {})
        except UNDECODABLE:
            reading = line_format.salvage(line, {}) or Reading(None, None)
        if reading.flaw and not reading.succeeded and reading.flaw is not UNKNOWN_SHAPE:
            errors.add(reading.flaw, reading.id)
    return next((tally for tally, _ in errors.commonest(1)), None)
