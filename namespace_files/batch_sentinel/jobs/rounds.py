"""A job's first batch and its retry, and their merged result for the original requests."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from ..clock import Clock
from ..errors import ProviderError, UsageError
from ..model.answer import Outcome
from ..model.batch import Batch, State
from ..model.decoding import decode
from ..providers.account import Account
from ..providers.base import Provider, Source
from ..providers.listing import list_batches
from ..results.collector import Collector
from ..results.jsonl import read_blocks
from ..results.reconciliation import reconcile
from ..results.summary import REJECTED_FILE, RETRY_FILE, USABLE_FILE, Summary
from ..rules.judge import Truth
from ..verification import receipt as receipts
from ..verification.decision import VerdictName
from .order import marks_of
from .record import Intent, Record
from .request_file import clean_lines

REQUESTS_FILE = "requests.jsonl"
# Billed, and yet sent again unless they are accepted.
PAID_AND_RESENT = (Outcome.EMPTY, Outcome.OFF_SCHEMA)
# The conditions that fail because answers are lacking. Any other puts the batch itself in doubt, which no retry fixes.
_ABOUT_ANSWERS = {"results_within_tolerance", "batch_status_completed", "batch_result_file_present"}
_UNRUN = (Outcome.MISSING, Outcome.EXPIRED, Outcome.CANCELLED)


class _Line(msgspec.Struct):
    custom_id: Any = None
    outcome: Any = None


_LINE = msgspec.json.Decoder(_Line)


def id_of(line: bytes) -> str:
    """Empty for an unmatched line that has none."""
    found = decode(_LINE, line).custom_id
    return found if isinstance(found, str) else ""


def _outcomes(path: Path) -> dict[str, str]:
    lines = (decode(_LINE, line) for line in chain.from_iterable(read_blocks(path, UsageError)))
    return {line.custom_id: line.outcome for line in lines if isinstance(line.custom_id, str)}


@dataclass(frozen=True)
class Round:
    """The requests of one batch and the files that batch-verify gave for it, each named with this prefix."""

    prefix: str
    provider: Provider

    def path(self, name: str) -> Path:
        return Path(f"{self.prefix}-{name}")

    @cached_property
    def receipt(self) -> receipts.Receipt | None:
        path = self.path("receipt.json")
        return receipts.read(path) if path.stat().st_size else None

    @property
    def summary(self) -> Summary | None:
        """If every line was read."""
        return self.receipt.poll.summary if self.receipt else None

    @property
    def trusted(self) -> bool:
        """Every line was read, and nothing is wrong with the batch but that it may lack answers."""
        if not (self.receipt and self.summary):
            return False
        results = self.receipt.results
        unmet = {each.id for each in results["conditions"] if each.result in (Truth.FALSE, Truth.UNKNOWN)}
        contradicted = any(each.result is Truth.TRUE for each in results["contradictions"])
        judged = self.receipt.verdict in (VerdictName.VERIFIED, VerdictName.FAILED) or self.cancelled
        return judged and unmet <= _ABOUT_ANSWERS and not contradicted

    @property
    def cancelled(self) -> bool:
        batch = self.batch
        return batch is not None and (batch.state is State.CANCELLED or bool(batch.cancelled))

    @property
    def batch(self) -> Batch | None:
        readback = self.receipt.poll.value(Source.READBACK) if self.receipt else None
        return None if readback is None else self.provider.describe(readback)

    def collect(self, account: Account, accept: Collection[Outcome], clock: Clock) -> Summary | None:
        """batch-verify does not read a batch that it finds CONTRADICTED, and yet its answers are paid for."""
        batch = self.batch
        if self.summary or not (batch and self.receipt and self.receipt.verdict is VerdictName.CONTRADICTED):
            return self.summary
        with suppress(ProviderError), TemporaryDirectory(dir=".") as folder, account.connect(clock) as connection:
            collector = Collector(requests=self.path(REQUESTS_FILE), out=Path(folder))
            summary = collector.collect(self.provider, connection, batch, accept)
            for name in (USABLE_FILE, REJECTED_FILE, RETRY_FILE):
                Path(folder, name).replace(self.path(name))
            return summary
        return None

    @cached_property
    def rejected(self) -> dict[str, str]:
        """Outcomes by id."""
        return _outcomes(self.path(REJECTED_FILE))

    @cached_property
    def accepted(self) -> dict[str, str]:
        """The answers that another `accept` would send again. Usable lines carry no outcome, so they are reread."""
        summary = self.summary
        if not (summary and any(summary.counts[name] for name in PAID_AND_RESENT if name in summary.accepted)):
            return {}
        with TemporaryDirectory(dir=".") as folder:
            lines, requests = [self.path(USABLE_FILE)], self.path(REQUESTS_FILE)
            reconcile(self.provider.line_format, lines, requests=requests, out=Path(folder))
            outcomes = _outcomes(Path(folder, REJECTED_FILE))
        return {name: outcome for name, outcome in outcomes.items() if outcome in PAID_AND_RESENT}

    def lines(self, name: str) -> Iterator[bytes]:
        return chain.from_iterable(read_blocks(self.path(name), UsageError))


def earlier_retry(account: Account, key: str, stored: Record, clock: Clock, since: float) -> Intent | None:
    """`since` is when the first batch was created."""
    record = stored.of(marks_of(account))
    if record.intents or not (account.provider.submission and account.provider.submission.has_metadata):
        return record.open or record.newest([], key)
    with account.connect(clock) as connection:
        listed = list(list_batches(account.provider, connection, since))
    return record.newest([item for item in listed if isinstance(item, Batch)], key)


def rebuild_retry(first: Round, digest: str, out: Path) -> bool:
    """Writes the requests that have this digest. They depend on that run's `accept`, so each value is tried."""
    outcomes = first.rejected | first.accepted
    widest = {*map(id_of, first.lines(RETRY_FILE)), *first.accepted}
    for accept in (each for size in range(len(PAID_AND_RESENT) + 1) for each in combinations(PAID_AND_RESENT, size)):
        ids, found = {name for name in widest if outcomes[name] not in accept}, hashlib.sha256()
        with out.open("wb") as file:
            for line in (each + b"\n" for each in clean_lines(first.path(REQUESTS_FILE))):
                if id_of(line) in ids:
                    file.write(line)
                    found.update(line)
        if found.hexdigest() == digest:
            return True
    return False


def merge(first: Round, before: Summary, second: Round, after: Summary, out: Path) -> Summary:
    """A retried request takes its second outcome, unless only the first is usable."""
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
    if not retried <= earlier.keys():
        raise UsageError("The files of the two rounds do not match. Start a new execution.")
    # Requests that only the provider counts in the second batch are none of the original ones.
    counts = Counter(before.counts)
    counts.subtract(earlier[name] for name in superseded)
    counts.update({name: count for name, count in after.counts.items() if name not in _UNRUN})
    counts.update(second.rejected[name] for name in retried if second.rejected.get(name) in _UNRUN)
    counts.subtract(second.rejected[name] for name in kept)
    usable = sum(counts[name] for name in (Outcome.USABLE, *before.accepted))
    if written[USABLE_FILE] != usable:
        raise UsageError("The files of the two rounds do not match their receipts. Start a new execution.")
    return msgspec.structs.replace(
        before,
        counts=dict(counts),
        unusable=before.requests - usable,
        retry=written[RETRY_FILE],
        held_back=before.held_back + after.held_back,
        held_back_reason=after.held_back_reason or before.held_back_reason,
    )


def hold_back(first: Round, second: Round | None, out: Path) -> None:
    """Writes a retry file without the requests of an unread second batch. If those are unknown, it is empty."""
    with (out / RETRY_FILE).open("wb") as file:
        if second:
            retried = set(map(id_of, second.lines(REQUESTS_FILE)))
            file.writelines(line for line in first.lines(RETRY_FILE) if id_of(line) not in retried)
