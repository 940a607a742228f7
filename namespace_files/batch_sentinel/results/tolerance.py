"""How much of a batch may be unusable, and what a summary comes to under that allowance."""

import math
from collections.abc import Mapping
from typing import Any, Self

import msgspec

from ..errors import UsageError
from ..inputs import read_input
from ..lines.format import ACCEPTABLE, Outcome
from ..text import choose_from, counted, one_line, percent
from .summary import UNKNOWN_ID, UNREADABLE, Summary


class Shares(msgspec.Struct, frozen=True):
    """Percentages of the requests. Of no requests there is no share."""

    unusable_pct: float | None
    stray_pct: float | None

    def within(self, max_unusable_pct: float) -> bool:
        return all(share is not None and share <= max_unusable_pct for share in (self.unusable_pct, self.stray_pct))


class Collection(Summary, frozen=True, kw_only=True):
    """A summary, held against a tolerance."""

    within_tolerance: bool
    message: str

    def __bool__(self) -> bool:
        return self.within_tolerance


class Tolerance(msgspec.Struct, frozen=True):
    max_unusable_pct: float
    accept: list[Outcome]

    @classmethod
    def read(cls, max_unusable_pct: Any = 0, accept: Any = ()) -> Self:
        accepted = read_input("accept", "outcomes", accept)
        return cls(read_input("max_unusable_pct", "percent", max_unusable_pct), [Outcome(name) for name in accepted])

    @classmethod
    def from_inputs(cls, inputs: Mapping[str, Any]) -> Self:
        if unknown := sorted(inputs.keys() - set(cls.__struct_fields__)):
            hint = choose_from(unknown[0], cls.__struct_fields__)
            raise UsageError(f"There is no input '{one_line(unknown[0], 60)}'. {hint}")
        return cls.read(**inputs)

    def applied_to(self, summary: Summary) -> Collection:
        within = shares(summary).within(self.max_unusable_pct)
        sentences = [
            describe(summary),
            tolerated(summary, self.max_unusable_pct),
            "" if within else way_to_pass(summary),
        ]
        return Collection(
            **msgspec.structs.asdict(summary), within_tolerance=within, message=" ".join(sentences).strip()
        )


def shares(summary: Summary) -> Shares:
    requests = sum(summary.counts.get(outcome, 0) for outcome in Outcome)
    if not requests:
        return Shares(None, None)
    return Shares(sum(_unusable(summary).values()) * 100 / requests, sum(_strays(summary).values()) * 100 / requests)


def evidence(summary: Summary) -> dict[str, Any]:
    """What contracts read as $observed.results."""
    return {**msgspec.to_builtins(summary), **msgspec.structs.asdict(shares(summary))}


def describe(summary: Summary) -> str:
    usable = f"{summary.counts[Outcome.USABLE]:,} of {counted(summary.requests, 'request')} usable"
    others = {
        name: count for name, count in summary.counts.items() if count and name in set(Outcome) - {Outcome.USABLE}
    }
    strays = f" Lines of no request: {_listed(_strays(summary))}." if _strays(summary) else ""
    unchecked = "" if summary.ids_checked else " Without the request file, ids and schemas were not checked."
    if summary.absent_from_requests:
        unchecked = f" The provider counts {summary.absent_from_requests:,} more than the request file has."
    held = ""
    if summary.held_back:
        held = (
            f" Not put up for retry: {summary.held_back:,} without a line, "
            "since an answer or a lasting error that fits no request may be theirs."
        )
    return f"{usable}{', ' if others else ''}{_listed(others)}.{strays}{held}{unchecked}"


def tolerated(summary: Summary, max_unusable_pct: float) -> str:
    """What was allowed, and how much of it was used."""
    accepted = {name: summary.counts.get(name, 0) for name in summary.accepted}
    used = _listed(_unusable(summary) | _strays(summary)) or "none needed"
    share = f"up to {percent(max_unusable_pct)} unusable"
    if max_unusable_pct and not shares(summary).within(max_unusable_pct):
        used = "too little for this batch"
    allowed = [f"{share} ({used})"] if max_unusable_pct else []
    allowed += [f"{name} answers ({count:,})" for name, count in accepted.items()]
    return f"Tolerated: {', '.join(allowed)}." if allowed else "Nothing was tolerated."


def way_to_pass(summary: Summary) -> str:
    found, unusable = shares(summary), _unusable(summary)
    if found.unusable_pct is None or found.stray_pct is None:
        return ""
    worst, options = max(found.unusable_pct, found.stray_pct), []
    if unusable and unusable.keys() <= set(ACCEPTABLE) and not found.stray_pct:
        options.append(f"accept={','.join([*summary.accepted, *unusable])}")
    if worst < 100:
        options.append(f"max_unusable_pct={math.ceil(round(worst * 1000, 6)) / 1000:g}")
    return f"It would have passed with {' or with '.join(options)}." if options else ""


def _unusable(summary: Summary) -> dict[str, int]:
    fine = (Outcome.USABLE, *summary.accepted)
    return {name: summary.counts[name] for name in Outcome if name not in fine and summary.counts.get(name)}


def _strays(summary: Summary) -> dict[str, int]:
    return {name: summary.counts[name] for name in (UNKNOWN_ID, UNREADABLE) if summary.counts.get(name)}


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
