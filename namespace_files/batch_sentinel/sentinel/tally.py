"""What a run adds to the metrics. Charts add runs up, so each batch and finding is counted by one run only. Pure."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..model.batch import Batch, State
from ..times import DAY
from .assessment import Assessment
from .memory import LISTING_LAG, Counted, Held, Memory, Ongoing, Period, Stage, fingerprint, forgotten_before
from .report import Finding
from .survey import REACH_BEYOND_LOOKBACK, View

# An ended batch that no period covers yet costs an entry in the memory. Beyond this many, they are left to a later run.
MAX_HELD = 1_000
# Up to this many, every batch has an entry, so that even one which is listed late is counted.
MAX_EXACT = 500
# A batch that ended longer ago is not counted, so that nothing need be remembered of it.
_HORIZON = 366 * DAY


class Tally(NamedTuple):
    """What no earlier run with the same memory has counted. The fields are the names of the metrics."""

    batches: int = 0
    running: int = 0  # Those of `batches` that were unfinished.
    completed: int = 0
    # These two are of completed batches, once their counts are known. Ignored pipelines are left out.
    requests: int = 0
    failed_requests: int = 0
    findings: int = 0


def take_tally(
    before: Memory, after: Memory, views: Sequence[View], assessment: Assessment, now: float
) -> tuple[Tally, Memory]:
    """`before` is the memory that the run began with. `after` is returned with this tally recorded in it."""
    sums, counted = Counter[str](), dict(after.counted)
    for view in views:
        name, were_open = view.account.name, before.open.get(view.account.name, {})
        # An older memory has open batches that no tally has counted.
        earlier = before.counted.get(name) or Counted(held=dict.fromkeys(were_open, Held(Stage.NEW)))
        added, counted[name] = _count_batches(earlier, view, were_open, after.open[name], assessment, now + view.skew)
        sums += added
    sums["findings"], after = _count_findings(replace(after, counted=counted), assessment, now)
    return Tally(**sums), after


def _count_batches(
    earlier: Counted, view: View, were_open: Collection[str], are_open: Collection[str], seen: Assessment, now: float
) -> tuple[Counter[str], Counted]:
    """`now` is on the provider's clock."""
    name, horizon = view.account.name, now - _HORIZON
    unread = {each: periods for each, periods in earlier.unread.items() if not periods or periods[-1].until >= horizon}
    odd = {item.batch_id for item in view.odd_items if item.batch_id}.difference(were_open, earlier.held, unread)
    periods = [period for period in earlier.periods if period.until >= horizon]
    if not view.problem and len(odd) <= MAX_HELD:
        unread |= dict.fromkeys(sorted(odd), periods)
        periods = _joined([*periods, Period(seen.since[name], now - LISTING_LAG)])

    exact = earlier.exact and len(earlier.held.keys() | {batch.id for batch in view.batches}) <= MAX_EXACT

    def is_needed(batch_id: str, entry: Held) -> bool:
        if entry.ended_at is None:
            return batch_id in are_open and entry.stage is not Stage.SEEN
        covered = entry.stage is Stage.DONE and _covers(periods, entry.created_at, entry.ended_at)
        return (exact or not covered) and entry.ended_at >= horizon

    sums = Counter[str]()
    held = {batch_id: entry for batch_id, entry in earlier.held.items() if is_needed(batch_id, entry)}
    room = MAX_HELD - sum(_awaits_a_period(entry, periods) for entry in held.values())
    for batch in view.batches:
        was = _stage_before(batch, earlier, were_open)
        if was is Stage.NEW and batch.ended and batch.latest_end < max(seen.since[name], horizon):
            continue
        entry = Held(max(was, _stage_of(batch)), batch.created_at, _earliest_end(batch, view))
        if was is Stage.DONE and batch.ended and batch.id not in earlier.held and batch.id not in unread:
            continue
        if was is Stage.NEW and _awaits_a_period(entry, periods) and (room := room - 1) < 0:
            continue
        if is_needed(batch.id, entry):
            held[batch.id] = entry
        else:
            held.pop(batch.id, None)
        unread.pop(batch.id, None)
        sums.update(_added(batch, was, ignored=(name, batch.id) in seen.ignored))
    return sums, replace(earlier, periods=periods, held=held, exact=exact, unread=unread)


def _added(batch: Batch, was: Stage, *, ignored: bool) -> dict[str, int]:
    added = {"batches": 1, "running": int(not batch.ended)} if was is Stage.NEW else {}
    if batch.state is State.COMPLETED and was < Stage.ENDED:
        added["completed"] = 1
    if batch.state is State.COMPLETED and was < Stage.DONE <= _stage_of(batch) and not ignored:
        added |= {"requests": batch.total or 0, "failed_requests": batch.lost or 0}
    return added


def _stage_of(batch: Batch) -> Stage:
    if not batch.ended:
        return Stage.SEEN
    lacks_counts = batch.state is State.COMPLETED and (batch.unanswered is None or not batch.total)
    return Stage.ENDED if lacks_counts else Stage.DONE


def _stage_before(batch: Batch, earlier: Counted, were_open: Collection[str]) -> Stage:
    if batch.id in earlier.held:
        return earlier.held[batch.id].stage
    if batch.id in were_open:
        return Stage.SEEN
    # Only a batch that takes more requests can run again. Any other was missing from the listing until now.
    if earlier.exact or (not batch.ended and batch.sealed):
        return Stage.NEW
    periods = earlier.unread.get(batch.id, earlier.periods)
    return Stage.DONE if _covers(periods, batch.created_at, batch.latest_end) else Stage.NEW


def _earliest_end(batch: Batch, view: View) -> float | None:
    """The time at which we first saw it ended stands in for its end only for as long as the memory has that time."""
    if not batch.ended:
        return None
    ending = view.endings.get(batch.id)
    is_ours = ending is not None and ending.seen_at == batch.ended_at
    return min(batch.latest_end, replace(batch, ended_at=None).latest_end) if is_ours else batch.latest_end


def _awaits_a_period(entry: Held, periods: Iterable[Period]) -> bool:
    """Not so a batch that ran for longer than a listing reaches back, which no period may ever cover."""
    if entry.ended_at is None or entry.ended_at - entry.created_at > REACH_BEYOND_LOOKBACK:
        return False
    return not _covers(periods, entry.created_at, entry.ended_at)


def _covers(periods: Iterable[Period], created_at: float, ended_at: float) -> bool:
    return any(ended_at >= since and since - REACH_BEYOND_LOOKBACK <= created_at < until for since, until in periods)


def _joined(periods: Iterable[Period]) -> list[Period]:
    joined: list[Period] = []
    for period in sorted(periods):
        if joined and period.since <= joined[-1].until:
            joined[-1] = Period(joined[-1].since, max(joined[-1].until, period.until))
        else:
            joined.append(period)
    return joined


def _count_findings(memory: Memory, assessment: Assessment, now: float) -> tuple[int, Memory]:
    """A finding about batches counts once. Any other counts again if it comes back after it was seen to be over."""
    oldest = forgotten_before(memory, now)
    found = {
        name: {key: at for key, at in memory.counted[name].findings.items() if at >= oldest}
        for name in assessment.since
    }
    count, current = 0, list[Ongoing]()
    for finding in assessment.findings:
        if finding.account and (keys := _keys_of(finding, assessment)):
            count += not any(key in found[finding.account] for key in keys)
            found[finding.account] |= dict.fromkeys(keys, int(now))
        else:
            current.append(Ongoing(finding.subject, finding.rule))
    count += len(set(current).difference(memory.ongoing))
    unsettled = (each for each in memory.ongoing if not _is_over(each, assessment))
    counted = {name: replace(memory.counted[name], findings=keys) for name, keys in found.items()}
    return count, replace(memory, counted=memory.counted | counted, ongoing=list(dict.fromkeys([*unsettled, *current])))


def _keys_of(finding: Finding, assessment: Assessment) -> list[str]:
    """A pool differs with the lookback. Its finding is the same one for as long as it has a failing batch in common."""
    batch_ids = [finding.subject.id] if finding.subject.id else sorted(assessment.blamed.get(finding, ()))
    return [fingerprint(finding.rule, batch_id) for batch_id in batch_ids]


def _is_over(ongoing: Ongoing, assessment: Assessment) -> bool:
    subject = ongoing.subject
    if subject.scope in ("account", "pipeline"):
        return subject in assessment.clear
    return subject.account in assessment.since and not assessment.is_hidden(subject)
