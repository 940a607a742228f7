"""How much of a batch may be unusable, and whether a summary is within that tolerance."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, Context
from typing import Any, Self

import msgspec

from ..errors import UsageError
from ..inputs import read_input
from ..model.answer import ACCEPTABLE, Outcome
from ..text import choose_from, counted, one_line, percents
from .summary import RETRY_FILE, UNKNOWN_ID, UNREADABLE, Summary

_NEVER_RAN = {Outcome.EXPIRED, Outcome.CANCELLED}
_MOST_OFFERED_PCT = 50
_UNMATCHED = {UNKNOWN_ID: "with an id that no request has", UNREADABLE: "that cannot be read"}


class Shares(msgspec.Struct, frozen=True):
    """Percentages of the requests. They are None if there are no requests."""

    unusable_pct: float | None
    stray_pct: float | None

    def within(self, max_unusable_pct: float) -> bool:
        return all(share is not None and share <= max_unusable_pct for share in (self.unusable_pct, self.stray_pct))


class Collection(Summary, frozen=True, kw_only=True):
    """A summary, and whether it is within the tolerance."""

    within_tolerance: bool
    message: str
    account: str | None = None  # unknown for local files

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

    def applied_to(self, summary: Summary, account: str | None = None) -> Collection:
        within = shares(summary).within(self.max_unusable_pct)
        sentences = [
            describe(summary, self.max_unusable_pct),
            unchecked(summary) if within else "",
            way_to_retry(summary) if summary.files and RETRY_FILE not in summary.files else "",
            "" if within else way_to_pass(summary),
        ]
        return Collection(
            **msgspec.structs.asdict(summary),
            within_tolerance=within,
            message=" ".join(filter(None, sentences)),
            account=account,
        )


def is_within(unusable: int, requests: int, max_unusable_pct: float) -> bool:
    """With a single rounding, so that 57 of 10,000 is within 0.57."""
    return bool(requests) and unusable * 100 / requests <= max_unusable_pct


def shares(summary: Summary) -> Shares:
    requests = sum(summary.counts.get(outcome, 0) for outcome in Outcome)
    if not requests:
        return Shares(None, None)
    return Shares(sum(_unusable(summary).values()) * 100 / requests, sum(_unmatched(summary).values()) * 100 / requests)


def evidence(summary: Summary) -> dict[str, Any]:
    """What contracts read as $observed.results."""
    return {**msgspec.to_builtins(summary), **msgspec.structs.asdict(shares(summary))}


def describe(summary: Summary, limit: float | None = None) -> str:
    """`limit` is None where no tolerance applies."""

    def against_limit(share: float | None, what: str) -> str:
        return f": {{}} {what} (limit {{}}).".format(*percents(share, limit)) if share and limit is not None else "."

    counts, found = summary.counts, shares(summary)
    accepted = {name: counts[name] for name in summary.accepted if counts.get(name)}
    usable = f"{counts[Outcome.USABLE] + sum(accepted.values()):,} of {counted(summary.requests, 'request')} usable"
    if accepted:
        usable += f" including {sum(accepted.values()):,} accepted ({_listed(accepted)})"
    numbers = ", ".join(filter(None, (usable, _listed(_unusable(summary)))))
    sentences = [numbers + against_limit(found.unusable_pct, "unusable")]
    if extra := [f"{counted(count, 'line')} {_UNMATCHED[name]}" for name, count in _unmatched(summary).items()]:
        sentences.append(f"The results also have {' and '.join(extra)}{against_limit(found.stray_pct, 'extra')}")
    if summary.joined_by:
        sentences.append(f"Results were matched to requests by the metadata field '{summary.joined_by}'.")
    if summary.held_back:
        sentences.append(f"Held back from retry: {counted(summary.held_back, 'request')}.")
    sentences += filter(None, [summary.held_back_reason or summary.damage])
    if summary.absent_from_requests:
        more = counted(summary.absent_from_requests, "more request")
        sentences.append(f"The provider counts {more} than the request file has.")
    return " ".join(sentences)


def unchecked(summary: Summary) -> str:
    """The caveat on results that pass."""
    checked = summary.ids_checked or summary.absent_from_requests
    return "" if checked else "Without the request file, ids and schemas were not checked."


def way_to_retry(summary: Summary) -> str:
    if not summary.retry:
        return ""
    if summary.job:
        return (
            f"This batch is part of the job {summary.job}, which may have sent its {counted(summary.retry, 'request')} "
            "again already. Retry only by running that job again, or you may pay twice."
        )
    retried = f"{counted(summary.retry, 'request')} can be retried"
    if RETRY_FILE in summary.files:
        return f"{retried}, from {RETRY_FILE}."
    if summary.files or summary.from_outline or not summary.ids_checked:
        return f"{retried}. To get {RETRY_FILE}, run this with --requests FILE."
    return f"{retried}. Save the results to get {RETRY_FILE}."


def way_to_pass(summary: Summary) -> str:
    """A tolerance is for some bad answers. It is not offered for files with gaps, or for a batch that stopped early."""
    found, unusable = shares(summary), _unusable(summary)
    gaps = summary.damage or summary.held_back or summary.absent_from_requests
    if found.unusable_pct is None or found.stray_pct is None or gaps or unusable.keys() & _NEVER_RAN:
        return ""
    worst, options = max(found.unusable_pct, found.stray_pct), []
    if unusable and unusable.keys() <= set(ACCEPTABLE) and not found.stray_pct:
        options.append(f"accept={','.join([*summary.accepted, *unusable])}")
    if worst <= _MOST_OFFERED_PCT:
        options.append(f"max_unusable_pct={Context(3, ROUND_CEILING).create_decimal(str(worst)).normalize():f}")
    return f"It would pass with {' or with '.join(options)}." if options else ""


def _unusable(summary: Summary) -> dict[str, int]:
    fine = (Outcome.USABLE, *summary.accepted)
    return {name: summary.counts[name] for name in Outcome if name not in fine and summary.counts.get(name)}


def _unmatched(summary: Summary) -> dict[str, int]:
    return {name: summary.counts[name] for name in _UNMATCHED if summary.counts.get(name)}


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
