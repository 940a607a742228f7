"""What a batch and its retry come to for the original requests."""

from collections import Counter
from pathlib import Path

import msgspec

from ..errors import UsageError
from ..results.summary import REJECTED_FILE, RETRY_FILE, USABLE_FILE
from ..results.tolerance import Collection, Tolerance
from .rounds import REQUESTS_FILE, Round, id_of


def merge(first: Round, second: Round, tolerance: Tolerance, out: Path) -> Collection | None:
    """A retried request takes its second outcome, unless only the first is usable. None if a round is in doubt."""
    before, after = first.summary, second.summary
    if before is None or after is None:
        return None
    retried = set(map(id_of, second.lines(REQUESTS_FILE)))
    kept = retried & first.accepted.keys() & second.rejected.keys()
    superseded = retried - kept
    written = {}
    for name in (USABLE_FILE, REJECTED_FILE, RETRY_FILE):
        with (out / name).open("wb") as file:
            parts = ((first, superseded), (second, kept))
            lines = (line for each, left_out in parts for line in each.lines(name) if id_of(line) not in left_out)
            written[name] = sum(bool(file.write(line)) for line in lines)
    earlier = first.rejected | first.accepted
    unusable = before.unusable - len(superseded - first.accepted.keys()) + after.unusable - len(kept)
    if not retried <= earlier.keys() or written[USABLE_FILE] != before.requests - unusable:
        raise UsageError("The files of the two rounds do not match their receipts. Start a new execution.")
    gone = Counter([*(earlier[name] for name in superseded), *(second.rejected[name] for name in kept)])
    counts = {name: count - gone[name] + after.counts[name] for name, count in before.counts.items()}
    merged = msgspec.structs.replace(before, counts=counts, unusable=unusable, retry=written[RETRY_FILE])
    return tolerance.applied_to(merged)
