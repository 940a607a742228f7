"""A report in words and table cells, the same in the terminal, on the page and in the digest."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..notify.message import Item, Message
from ..prices.cost import dollars
from ..text import counted, one_line, percent
from ..times import span
from .figures import Figures, Group, UsageReport
from .rows import UNKNOWN_CAUSE

UNKNOWN, NOT_APPLICABLE = "unknown", "-"
NO_PIPELINE, UNKNOWN_MODEL = "(no pipeline)", "(unknown model)"
FIGURES = ("Cost", "Waste", "Batches", "Requests", "Failed", "Median", "p95")
_IN_DIGEST = 5


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: list[Sequence[str]]
    left_out: int = 0

    @property
    def cut(self) -> str:
        return f"And {self.left_out:,} more, which are in the CSV." if self.left_out else ""


def period(report: UsageReport) -> str:
    since, until = (moment[:16].replace("T", " ") for moment in (report.since, report.until))
    return f"{since} to {until} UTC"


def money(figures: Figures, *, waste: bool = False) -> str:
    whole, known = (figures.unusable_usd, figures.known_unusable_usd) if waste else (figures.usd, figures.known_usd)
    if whole is not None:
        return dollars(whole)
    return f"≥ {dollars(known)}" if known else _absent(figures)


def failure_rate(figures: Figures) -> str:
    if figures.failure_pct is None:
        return UNKNOWN if figures.uncounted_batches else NOT_APPLICABLE
    return "≥ " * bool(figures.unread_batches) + percent(figures.failure_pct, 2)


def volume(figures: Figures) -> str:
    return UNKNOWN if figures.requests is None else f"{figures.requests:,}"


def turnaround(figures: Figures, seconds: float | None) -> str:
    if seconds is None:
        return NOT_APPLICABLE if figures.running + figures.failed_batches == figures.batches else UNKNOWN
    return span(seconds)


def _absent(figures: Figures) -> str:
    return NOT_APPLICABLE if 0 < figures.running == figures.batches else UNKNOWN


def cause(code: str) -> str:
    return "unknown (results not read)" if code == UNKNOWN_CAUSE else one_line(code, 60)


def _cells(figures: Figures) -> tuple[str, ...]:
    return (
        money(figures),
        money(figures, waste=True),
        f"{figures.batches:,}",
        volume(figures),
        failure_rate(figures),
        turnaround(figures, figures.median_seconds),
        turnaround(figures, figures.p95_seconds),
    )


def tables(report: UsageReport, limit: int) -> list[Table]:
    """`limit` is for the pipelines and the models."""

    def of(kind: str, groups: list[Group], unnamed: str, most: int) -> Table:
        rows: list[Sequence[str]] = [
            (one_line(each.name or unnamed, 60), *_cells(each), cause(each.errors[0].code) if each.errors else "")
            for each in groups[:most]
        ]
        return Table(f"By {kind.lower()}", (kind, *FIGURES, "Most common error"), rows, len(groups) - len(rows))

    days = [day for day in report.days if day.batches]
    errors: list[Sequence[str]] = [
        (
            cause(each.code),
            f"{each.batches:,}",
            f"{each.requests:,}",
            percent(each.requests * 100 / (report.totals.failed_requests or 1), 2),
        )
        for each in report.totals.errors
    ]
    every = (
        of("Pipeline", report.pipelines, NO_PIPELINE, limit),
        of("Model", report.models, UNKNOWN_MODEL, limit),
        Table("Most common errors", ("Error", "Batches", "Requests", "Share of failures"), errors),
        of("Day", days, "", len(days)),
    )
    return [table for table in every if table.rows]


def headline(report: UsageReport) -> str:
    totals = report.totals
    if not totals.batches:
        return "No batch was created in this period." if report.complete else "No batch could be read."
    return _in_brief(totals)


def _in_brief(figures: Figures) -> str:
    size = "" if figures.requests is None else f" with {counted(figures.requests, 'request')}"
    failed = "" if figures.failure_pct is None else f", of which {_in_words(failure_rate(figures))} failed"
    sentence = f"{counted(figures.batches, 'batch', 'batches')}{size}{failed}."
    if figures.running == figures.batches:
        return f"{sentence} None has ended."
    cost, waste = (_in_words(money(figures, waste=each)) for each in (False, True))
    return f"{sentence} Estimated cost: {cost}. Waste: {waste}."


def _in_words(figure: str) -> str:
    return figure.replace("≥", "at least")


def caveats(report: UsageReport) -> Iterator[str]:
    """What the figures leave out, apart from the gaps."""
    totals = report.totals
    if totals.running:
        yield f"Failures and costs leave out {counted(totals.running, 'batch', 'batches')} still running."
    if totals.unpriced_batches:
        yield f"The cost of {counted(totals.unpriced_batches, 'batch', 'batches')} is unknown, in whole or in part."
    if totals.unread_batches:
        yield (
            f"The results of {counted(totals.unread_batches, 'batch', 'batches')} were not read. "
            "Verify or collect a batch to record its cost, its waste and its unusable answers."
        )
    if models := report.unpriced_models:
        named = ", ".join(one_line(each, 60) for each in models[:_IN_DIGEST]) + " and others" * (
            len(models) > _IN_DIGEST
        )
        yield f"Some answers of {named} have no price or no tokens. For a price, set `prices` and verify them again."
    if totals.uncounted_batches:
        uncounted = counted(totals.uncounted_batches, "batch", "batches")
        yield f"Requests and failures may leave out {uncounted} whose provider gives no counts."
    if report.damaged_records:
        yield f"{counted(report.damaged_records, 'record')} of cost could not be read."


def digest(report: UsageReport, link: str | None) -> Message:
    totals, notes = report.totals, [*map(str, report.gaps[:_IN_DIGEST]), *caveats(report)]
    items = [Item(period(report), headline(report))]
    if report.pipelines:
        shown = report.pipelines[:_IN_DIGEST]
        lines = [f"{one_line(each.name or NO_PIPELINE, 60)}: {_in_brief(each)}" for each in shown]
        items.append(Item("The largest pipelines" if report.pipelines[_IN_DIGEST:] else "Pipelines", "\n".join(lines)))
    if totals.errors:
        lines = [
            f"{cause(each.code)}: {counted(each.requests, 'request')} in {counted(each.batches, 'batch', 'batches')}"
            for each in totals.errors[:3]
        ]
        items.append(Item("Most common errors", "\n".join(lines)))
    if notes:
        items.append(Item("Left out", "\n".join(notes)))
    title = "Batch report" if report.complete else "Batch report (partial)"
    return Message(severity="REPORT", title=title, items=items, dedup_key="batch-sentinel/report", link=link)
