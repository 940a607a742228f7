"""A report's figures, by pipeline, model and day."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import ceil, inf
from statistics import median
from typing import Any

import msgspec

from ..clock import Clock
from ..model.batch import State
from ..prices.cost import UNNAMED, usd_sum
from ..providers.account import Account
from ..settings import Settings
from ..times import DAY, iso
from .accounts import Gap
from .history import History
from .period import Period
from .rows import Row, read_rows

_MAX_ERRORS = 10


class ErrorCount(msgspec.Struct, frozen=True):
    code: str
    requests: int
    batches: int


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    """What is not known is None. A sum that lacks a part is None too, and its `known_` member has the rest."""

    batches: int
    running: int
    failed_batches: int
    requests: int | None
    ended_requests: int  # Of the ended batches whose counts are known. The failure rate is of these.
    failed_requests: int | None
    failure_pct: float | None
    uncounted_batches: int  # Ended, with unknown counts.
    unread_batches: int  # Ended, with answers that were not read. Some of those may be unusable too.
    errors: list[ErrorCount]
    median_seconds: float | None
    p95_seconds: float | None
    usd: float | None  # Of the ended batches.
    known_usd: float
    unpriced_batches: int
    unusable_usd: float | None
    known_unusable_usd: float


class Group(Figures, frozen=True, kw_only=True):
    name: str | None  # None for no pipeline, or an unknown model.


class Cell(Figures, frozen=True, kw_only=True):
    day: str
    pipeline: str | None
    model: str | None


class UsageReport(msgspec.Struct, frozen=True, kw_only=True):
    since: str
    until: str
    accounts: list[str]
    complete: bool
    gaps: list[Gap]
    damaged_records: int  # Their batches count as never read.
    unpriced_models: list[str]  # Those of the batches that were read, and whose cost is not known in full.
    totals: Figures
    pipelines: list[Group]  # These two have the dearest first.
    models: list[Group]
    days: list[Group]  # Each day of the period, in UTC.
    cells: list[Cell]


class _Sums:
    def __init__(self) -> None:
        self.counts, self.error_requests, self.error_batches = Counter[str](), Counter[str](), Counter[str]()
        self.turnarounds: list[float] = []
        self.usd: list[float] = []
        self.unusable_usd: list[float] = []

    def add_rows(self, rows: list[Row]) -> None:
        ended = [row for row in rows if row.state]
        counted = [row for row in ended if row.failed is not None]
        sizes = [row.requests for row in rows if row.requests is not None]
        self.counts.update(
            batches=len(rows),
            ended=len(ended),
            counted=len(counted),
            sized=len(sizes),
            requests=sum(sizes),
            failed_batches=[row.state for row in ended].count(State.FAILED),
            ended_requests=sum([row.requests or 0 for row in counted]),
            failed=sum([row.failed or 0 for row in counted]),
            unread=sum([row.unread for row in ended]),
            priced=sum([row.priced for row in ended]),
            waste_known=sum([row.waste_known for row in ended]),
        )
        errors = [pair for row in ended if row.errors for pair in row.errors.items()]
        self.error_batches.update([code for code, _ in errors])
        for code, count in errors:
            self.error_requests[code] += count
        self.turnarounds += [row.turnaround for row in ended if row.turnaround is not None]
        self.usd.append(usd_sum([row.usd for row in ended]))
        self.unusable_usd.append(usd_sum([row.unusable_usd for row in ended]))

    def add(self, other: "_Sums") -> None:
        self.counts.update(other.counts)
        self.error_requests.update(other.error_requests)
        self.error_batches.update(other.error_batches)
        self.turnarounds += other.turnarounds
        self.usd += other.usd
        self.unusable_usd += other.unusable_usd

    def members(self, *, complete: bool) -> dict[str, Any]:
        counts, times = self.counts, sorted(self.turnarounds)
        ended, usd, unusable_usd = counts["ended"], usd_sum(self.usd), usd_sum(self.unusable_usd)
        whole = complete and (ended or not counts["batches"])  # Running batches have no cost yet.
        errors = [ErrorCount(code, self.error_requests[code], count) for code, count in self.error_batches.items()]
        return {
            "batches": counts["batches"],
            "running": counts["batches"] - ended,
            "failed_batches": counts["failed_batches"],
            "requests": counts["requests"] if counts["sized"] or not counts["batches"] else None,
            "ended_requests": counts["ended_requests"],
            "failed_requests": counts["failed"] if counts["counted"] or not ended else None,
            "failure_pct": counts["failed"] * 100 / counts["ended_requests"] if counts["ended_requests"] else None,
            "uncounted_batches": ended - counts["counted"],
            "unread_batches": counts["unread"],
            "errors": sorted(errors, key=lambda each: (-each.requests, -each.batches, each.code))[:_MAX_ERRORS],
            "median_seconds": round(median(times), 3) if times else None,
            "p95_seconds": round(times[ceil(len(times) * 95 / 100) - 1], 3) if times else None,
            "usd": usd if whole and counts["priced"] == ended else None,
            "known_usd": usd,
            "unpriced_batches": ended - counts["priced"],
            "unusable_usd": unusable_usd if whole and counts["waste_known"] == ended else None,
            "known_unusable_usd": unusable_usd,
        }


_Key = tuple[int, str | None, str | None]


def make_report(
    accounts: Sequence[Account], settings: Settings, history: History, clock: Clock, period: Period
) -> UsageReport:
    since, until = period.start, min(period.end or inf, clock.now())
    rows, gaps = read_rows(accounts, settings, history, clock, period)
    by_cell: defaultdict[_Key, list[Row]] = defaultdict(list)
    for row in rows:
        by_cell[row.day, row.pipeline, row.model].append(row)
    cells: defaultdict[_Key, _Sums] = defaultdict(_Sums)
    for key in sorted(by_cell, key=lambda key: (key[0], key[1] or "", key[2] or "")):
        cells[key].add_rows(by_cell.pop(key))
    complete = not gaps

    def groups(name_of: Callable[[_Key], str | None], always: Iterable[str | None] = ()) -> list[Group]:
        sums = defaultdict(_Sums, {name: _Sums() for name in always})
        for key, cell in cells.items():
            sums[name_of(key)].add(cell)
        return [Group(name=name, **each.members(complete=complete)) for name, each in sums.items()]

    def dearest_first(group: Group) -> tuple[float, int, int]:
        return -group.known_usd, -(group.requests or 0), -group.batches

    total = _Sums()
    for cell in cells.values():
        total.add(cell)
    days = map(_date, range(int(since // DAY), ceil(until / DAY)))
    return UsageReport(
        since=iso(since),
        until=iso(until),
        accounts=[account.name for account in accounts],
        complete=complete,
        gaps=gaps,
        damaged_records=history.damaged,
        unpriced_models=sorted({row.model or UNNAMED for row in rows if row.state and not (row.priced or row.unread)}),
        totals=Figures(**total.members(complete=complete)),
        pipelines=sorted(groups(lambda key: key[1]), key=dearest_first),
        models=sorted(groups(lambda key: key[2]), key=dearest_first),
        days=sorted(groups(lambda key: _date(key[0]), days), key=lambda group: group.name or ""),
        cells=[
            Cell(day=_date(day), pipeline=pipeline, model=model, **each.members(complete=complete))
            for (day, pipeline, model), each in cells.items()
        ],
    )


def _date(day: int) -> str:
    return iso(day * DAY)[:10]
