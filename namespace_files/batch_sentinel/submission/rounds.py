"""A batch and its one retry: whether to make that, and what the two come to for the original requests."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from ..errors import UsageError
from ..lines.decoding import decode
from ..lines.format import Outcome
from ..results.jsonl import read_blocks
from ..results.summary import REJECTED_FILE, RETRY_FILE, USABLE_FILE, Summary
from ..results.tolerance import Collection, Tolerance
from ..rules.judge import Truth
from ..verification import receipt as receipts
from ..verification.decision import Word

# The conditions that fail because answers are lacking. Any other is a doubt about the batch, which no retry mends.
_ABOUT_ANSWERS = {"results_within_tolerance", "batch_status_completed", "batch_result_file_present"}


class _Line(msgspec.Struct):
    custom_id: Any = None
    outcome: Any = None


_LINE = msgspec.json.Decoder(_Line)


@dataclass(frozen=True)
class Round:
    """The files that batch-verify gave for one batch, each named with this prefix."""

    prefix: str

    def path(self, name: str) -> Path:
        return Path(f"{self.prefix}-{name}")

    @cached_property
    def receipt(self) -> receipts.Receipt | None:
        path = self.path("receipt.json")
        return receipts.read(path) if path.stat().st_size else None

    @property
    def summary(self) -> Summary | None:
        """Only if every line was read, and nothing is wrong with the batch but that it may lack answers."""
        receipt = self.receipt
        if receipt is None or receipt.verdict not in (Word.VERIFIED, Word.FAILED):
            return None
        unmet = {each.id for each in receipt.results["conditions"] if each.result in (Truth.FALSE, Truth.UNKNOWN)}
        summary = receipt.look.summary
        # Whoever cancelled a batch does not want its requests sent again.
        return summary if summary and unmet <= _ABOUT_ANSWERS and not summary.counts[Outcome.CANCELLED] else None

    @property
    def worth_retrying(self) -> bool:
        return bool(self.receipt and self.receipt.verdict is Word.FAILED and self.summary and self.summary.retry)

    def lines(self, name: str) -> Iterator[bytes]:
        return chain.from_iterable(read_blocks(self.path(name), UsageError))


def merge(first: Round, second: Round, tolerance: Tolerance, out: Path) -> Collection | None:
    """Each retried request takes its second outcome. None if either round cannot be relied on."""
    before, after = first.summary, second.summary
    if before is None or after is None:
        return None
    retried = {decode(_LINE, line).custom_id for line in first.lines(RETRY_FILE)}
    superseded: dict[str, str] = {}
    with (out / REJECTED_FILE).open("wb") as rejected:
        for line in first.lines(REJECTED_FILE):
            found = decode(_LINE, line)
            if isinstance(found.custom_id, str) and found.custom_id in retried:
                superseded[found.custom_id] = found.outcome
            else:
                rejected.write(line)
        rejected.writelines(second.lines(REJECTED_FILE))
    with (out / USABLE_FILE).open("wb") as usable:
        answers = sum(bool(usable.write(line)) for each in (first, second) for line in each.lines(USABLE_FILE))
    shutil.copyfile(second.path(RETRY_FILE), out / RETRY_FILE)
    unusable = before.unusable - len(superseded) + after.unusable
    if len(superseded) != after.requests or answers != before.requests - unusable:
        raise UsageError("The files of the two rounds do not match their receipts. Start a new execution.")
    gone = Counter(superseded.values())
    counts = {name: count - gone[name] + after.counts[name] for name, count in before.counts.items()}
    return tolerance.applied_to(msgspec.structs.replace(before, counts=counts, unusable=unusable, retry=after.retry))
