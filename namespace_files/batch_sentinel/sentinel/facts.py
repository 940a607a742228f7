"""What health rules read: the facts of a batch, its twins, its job, its pool and its pipeline."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from math import inf
from typing import Any, NamedTuple

from msgspec.structs import replace

from .. import advice
from ..documents import Members
from ..model.batch import BLANK_BATCH, Batch, canonical_endpoint
from ..model.marks import PIPELINE_METADATA
from ..results.digests import digest_on
from ..rules.health import HealthRules
from ..settings.pipelines import Match, Pipeline, Thresholds
from ..text import counted
from ..times import DAY, HOUR, MINUTE, span
from .jobs import BLANK_JOB, Job
from .records import COLLECTION_KEPT_FOR

_SAME_OBJECT_FOR = 15 * MINUTE
_NAMED_IN_A_POOL = 3
_NAMED_TWINS = 10
_NO_MATCH = Match()
# A rule that reads this is about results that were not collected.
UNCOLLECTED = "uncollected"
# After the results were due, and unless they are deleted sooner.
UNCOLLECTED_REPEATS_FOR = 30 * DAY


def batch_facts(
    batch: Batch, account: str, pipeline: str | None, unmoved_since: float | None, now: float, twins: int = 0
) -> dict[str, Any]:
    """`now` is on the provider's clock."""

    def since(moment: float | None) -> float | None:
        return None if moment is None else now - moment

    facts = batch.facts()
    facts.update(
        account=account,
        pipeline=pipeline,
        twins=twins,
        counts_known=batch.unanswered is not None and batch.uncounted is None,
        failures_are_real=batch.failures_are_real,
        in_job=False,
        uncollected=False,
        has_deadline=batch.deadline is not None,
        lost_pct=_share(batch.lost, batch.total),
        seconds_old=max(now - batch.created_at, 0),
        seconds_in_phase=since(batch.phase_since),
        seconds_since_end=since(batch.ended_at or (batch.created_at if batch.ended else None)),
        seconds_unmoved=since(unmoved_since),
        hours_unmoved=None if unmoved_since is None else (now - unmoved_since) / HOUR,
        hours_left=None if batch.deadline is None else (batch.deadline - now) / HOUR,
    )
    return facts


def batch_words(
    batch: Batch, now: float, twins: Sequence[Batch] = (), kept_until: float | None = None
) -> dict[str, str]:
    """For messages only, so they are made only when a rule fires."""
    return {
        "retention": _retention(kept_until, now),
        "outcome": advice.outcome(batch, now),
        "progress": advice.progress(batch),
        "time_left": advice.time_left(batch, now),
        "first_error": str(batch.errors[0]) if batch.errors else "no cause is given",
        "next_step": advice.next_step(batch),
        "twin_ids": some_of([twin.id for twin in twins], _NAMED_TWINS),
    }


def _retention(kept_until: float | None, now: float) -> str:
    if kept_until is None:
        return ""
    if kept_until <= now:
        return "The provider may have deleted them already."
    return f"The provider may delete them in {span(kept_until - now)}."


def results_kept_until(batch: Batch, days: int | None) -> float | None:
    """`days` are the provider's. Without an end time, they count from the earliest end."""
    return batch.results_until or (days and (batch.ended_at or batch.created_at) + days * DAY)


def collection_due(batch: Batch, within_hours: float, days: int | None, now: float) -> float | None:
    """No later than halfway to the deletion of its results. None if it has none, or a record would have expired."""
    has_answers = batch.succeeded or (batch.succeeded is None and batch.result_files)
    if not (batch.ended and has_answers) or (end := batch.ended_at or batch.created_at) < now - COLLECTION_KEPT_FOR:
        return None
    return min(batch.latest_end + within_hours * HOUR, (end + (results_kept_until(batch, days) or inf)) / 2)


def job_words(job: Job, worst: Batch, now: float) -> dict[str, str]:
    """`worst` is the batch with the most losses, with errors that are safe to show."""
    facts, named = job.facts, [f"{part.batch.id} ({part.lost:,} of {part.requests:,})" for part in job.losing]
    earlier = facts["lost"] - sum(part.lost for part in job.losing)
    left = [
        facts["unsent"] and f"at least {counted(facts['unsent'], 'request')} not sent",
        facts["uncollected"] and f"{counted(facts['uncollected'], 'batch', 'batches')} not collected",
    ]
    return {
        "worst_batches": some_of([*named, *[f"{earlier:,} in earlier rounds"] * (earlier > 0)], _NAMED_IN_A_POOL),
        "worst_outcome": f"{worst.id}: {advice.outcome(worst, now)}",
        "work_left": " and ".join(filter(None, left)) or "no verdict",
        "doubt": "" if job.record else "Its manifest is not here, so it is unknown whether it stopped on purpose.",
    }


def some_of(names: Sequence[str], limit: int) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def pool_facts(batches: Sequence[Batch]) -> dict[str, Any]:
    total, lost = sum(batch.total or 0 for batch in batches), sum(batch.lost or 0 for batch in batches)
    failing = sorted((batch for batch in batches if batch.lost), key=lambda batch: -(batch.lost or 0))
    named = [f"{batch.id} ({batch.lost:,} of {batch.total or 0:,})" for batch in failing]
    return {
        "batches": len(batches),
        "total": total,
        "lost": lost,
        "lost_pct": _share(lost, total),
        "worst_batches": some_of(named, _NAMED_IN_A_POOL),
    }


def pipeline_facts(name: str, expected_every_hours: float, newest: Batch | None, now: float) -> dict[str, Any]:
    return {
        "name": name,
        "expected_every_hours": expected_every_hours,
        "overdue": newest is None or now - newest.created_at > expected_every_hours * HOUR,
        "last_seen": f"the last was {newest.id}, {span(now - newest.created_at)} ago" if newest else "none was found",
    }


def health_rules(document: Members) -> HealthRules:
    """Compiled against the names of the facts above."""
    return HealthRules(
        document,
        {
            "batch": list(batch_facts(BLANK_BATCH, "", None, None, 0)),
            "job": list(BLANK_JOB.facts),
            "pool": list(pool_facts([])),
            "pipeline": list(pipeline_facts("", 0, None, 0)),
        },
        {"batch": list(batch_words(BLANK_BATCH, 0)), "job": list(job_words(BLANK_JOB, BLANK_BATCH, 0))},
        Thresholds.__struct_fields__,
    )


def _share(part: int | None, whole: int | None) -> float | None:
    return part * 100 / whole if part is not None and whole else None


def pipeline_of(batch: Batch, account: str, pipelines: Mapping[str, Pipeline]) -> str | None:
    """The one without a `match` that its label names, or else the first in the settings that matches."""
    if (label := batch.metadata.get(PIPELINE_METADATA, "")) in pipelines and pipelines[label].match == _NO_MATCH:
        return label
    return next((name for name, pipeline in pipelines.items() if _matches(pipeline.match, batch, account)), None)


class Placement(NamedTuple):
    pipeline: str | None
    expected_by: list[str]  # The pipelines with a schedule for which the batch shows that they have submitted.


class Placer:
    """Matches each kind of batch only once, since there may be thousands of batches and hundreds of pipelines."""

    def __init__(self, pipelines: Mapping[str, Pipeline]) -> None:
        matches = [pipeline.match for pipeline in pipelines.values()]
        self._pipelines, self._known = pipelines, dict[object, Placement]()
        self._keys = {PIPELINE_METADATA, *(key for match in matches for key in match.metadata)}
        # A size matters only by where it lies among these.
        self._sizes = sorted(
            {match.min_requests for match in matches if match.min_requests is not None}
            | {match.max_requests + 1 for match in matches if match.max_requests is not None}
        )

    def place(self, batch: Batch, account: str) -> Placement:
        if not self._pipelines:
            return _NOWHERE
        size = bisect_right(self._sizes, batch.total) if batch.total else str(batch.ended)
        kind = account, batch.endpoint, batch.model, size, *map(batch.metadata.get, self._keys)
        if kind not in self._known:
            own = pipeline_of(batch, account, self._pipelines)
            scheduled = (name for name, each in self._pipelines.items() if each.expected_every_hours is not None)
            expected_by = [name for name in scheduled if _counts_as(name, own, batch, account, self._pipelines)]
            self._known[kind] = Placement(own, expected_by)
        return self._known[kind]


_NOWHERE = Placement(None, [])


def _counts_as(name: str, own: str | None, batch: Batch, account: str, pipelines: Mapping[str, Pipeline]) -> bool:
    """Whether the batch shows that an expected job has submitted. An ignored batch does not count."""
    expected = pipelines[name]
    if expected.match == _NO_MATCH:
        return own == name
    sizeless = not batch.total and not batch.ended
    match = replace(expected.match, min_requests=None, max_requests=None) if sizeless else expected.match
    return not (own and pipelines[own].ignore) and _matches(match, batch, account)


def _matches(match: Match, batch: Batch, account: str) -> bool:
    """What the batch does not show matches nothing, so no batch gets looser limits by mistake."""
    # Until a batch has passed validation its total is 0, which means unknown.
    size = batch.total or None
    for key, pattern in match.metadata.items():  # First, because most pipelines differ in this alone.
        if not _fits(batch.metadata.get(key), pattern):
            return False
    return (
        match != _NO_MATCH
        and match.account in (None, account)
        and (match.endpoint is None or canonical_endpoint(match.endpoint) == batch.endpoint)
        and (match.model is None or _fits(batch.model, match.model))
        and (match.min_requests is None or (size is not None and size >= match.min_requests))
        and (match.max_requests is None or (size is not None and size <= match.max_requests))
    )


def _fits(value: str | None, pattern: str) -> bool:
    return value is not None and fnmatchcase(value, pattern)


def find_twins(batches: Iterable[Batch], end_unknown: Collection[str]) -> Iterator[list[Batch]]:
    """Groups of two or more, oldest first. The batches in `end_unknown` ended before their `ended_at`."""

    def end(batch: Batch) -> float:
        if not batch.ended:
            return inf
        return batch.created_at if batch.id in end_unknown else batch.ended_at or batch.created_at

    def same_input_until(batch: Batch) -> float:
        """An object in a bucket is often replaced for the next job, under the same name."""
        in_bucket = any("://" in file for file in batch.input_files)
        return batch.created_at + _SAME_OBJECT_FOR if in_bucket and not digest_on(batch) else inf

    for same_work in _by_work([batch for batch in batches if _may_be_billed(batch)]):
        group, busy_until = list[Batch](), -inf
        for batch in sorted(same_work, key=lambda batch: (batch.created_at, -end(batch), batch.id)):
            if batch.created_at >= busy_until:
                yield from [group] if len(group) > 1 else ()
                group = []
            group.append(batch)
            busy_until = max(busy_until, min(end(batch), same_input_until(batch)))
        yield from [group] if len(group) > 1 else ()


def _may_be_billed(batch: Batch) -> bool:
    """Whoever cancels a batch knows about it. With only a date of creation, an ended batch shows no overlap."""
    if batch.was_cancelled:
        return False
    return not batch.ended or not (batch.never_ran or batch.succeeded == 0 or batch.created_on)


def _by_work(batches: list[Batch]) -> Iterator[list[Batch]]:
    digests = {batch.input_files: digest for batch in batches if (digest := digest_on(batch))}
    by_input: dict[object, list[Batch]] = defaultdict(list)
    for batch in batches:
        content = (
            digests.get(batch.input_files, frozenset(batch.input_files)) if batch.input_files else digest_on(batch)
        )
        if content:
            by_input[content, batch.endpoint].append(batch)
    for same_input in (each for each in by_input.values() if len(each) > 1):
        # Where the model is in the file, a batch shows none until it has been validated.
        models = {batch.model for batch in same_input if batch.model}
        by_model: dict[str | None, list[Batch]] = defaultdict(list)
        for batch in same_input:
            by_model[batch.model if len(models) > 1 else None].append(batch)
        yield from by_model.values()
