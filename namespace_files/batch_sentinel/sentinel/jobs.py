"""A job as the sentinel sees it: the batches that carry its mark, and its manifest if that is at hand. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..model.batch import BLANK_BATCH, Batch, State
from ..model.marks import Mark, job_name, mark_in
from ..results.tolerance import is_within
from ..times import DAY, HOUR
from .records import JobRecord
from .survey import View

# A job acts within 30 minutes of a batch's end or of a refusal, but may first have a large batch to download.
_PATIENCE = 3 * HOUR
# A job waits this long for room in a full queue. Only its manifest shows that, where a refusal leaves no batch.
_UNSEEN_WAIT = DAY
# Beyond the lookback, so that a job which died on Friday is still reported on Monday. Every run lists that far back.
_ABANDONED_FOR = 6 * DAY


class Part(NamedTuple):
    batch: Batch
    mark: Mark

    @property
    def requests(self) -> int:
        return self.mark.stop - self.mark.start

    @property
    def died(self) -> bool:
        return self.batch.state in (State.FAILED, State.EXPIRED)

    @property
    def lost(self) -> int:
        if self.died:
            return max(self.requests - (self.batch.succeeded or 0), 0)
        return (self.batch.lost or 0) if self.batch.failures_are_real else 0

    def overlaps(self, other: "Part") -> bool:
        ours, theirs = self.mark, other.mark
        return ours.section == theirs.section and ours.start < theirs.stop and theirs.start < ours.stop


@dataclass(frozen=True, kw_only=True)
class Job:
    """Its times are on the provider's clock."""

    parts: list[Part]  # By round, and then in the order of submission.
    now: float
    record: JobRecord | None = None
    replaced: bool = False  # A later job has its key.
    shows_refusals: bool = False
    unreadable: Collection[str | None] = ()  # Batches of the account that are listed, and cannot be judged.
    acknowledged: Collection[str] = ()
    tolerance: float = 0  # Its pipeline's. Requests that expired within it are judged as any other failures.

    @property
    def name(self) -> str:
        return job_name(self._mark.job)

    @property
    def newest(self) -> Batch:
        """One that bounced shows neither its size nor its model."""
        return (self._taken or self.parts)[-1].batch

    @cached_property
    def cancelled(self) -> bool:
        return any(part.batch.was_cancelled or part.batch.cancelled for part in self._round)

    def is_in_view(self, since: float) -> bool:
        """That it was left, or will not retry, shows only some time after its last batch."""
        longer = _ABANDONED_FOR if self.record and not self.record.over else 0
        return self._quiet_since + self._patience + longer >= since

    def answers_for(self, batch: Batch) -> bool:
        """Whether the batch's failures are judged with the job. A job of one batch and no retry is that batch."""
        return batch.queue_full or not self._is_one_batch

    def has_collected(self, batch: Batch) -> bool:
        """The manifest of a job that was replaced is gone."""
        return batch.id in self.record.collected if self.record else self.replaced

    @cached_property
    def losing(self) -> list[Part]:
        """The batches whose losses no retry is expected to make good, the worst first."""
        candidates = [] if self._is_one_batch else [part for part in self._round if not part.batch.queue_full]
        final = (
            part
            for place, part in enumerate(candidates)
            if part.lost and part.batch.id not in self.acknowledged
            # A batch that ran nothing stops the job, until someone has it sent again.
            if (not any(map(part.overlaps, candidates[place + 1 :])) if part.batch.never_ran else not self._may_retry)
        )
        return sorted(final, key=lambda part: -part.lost)

    @cached_property
    def facts(self) -> dict[str, Any]:
        mark = self._mark
        lost = min(mark.left + sum(part.lost for part in self.losing), mark.requests)
        # Without its manifest, a failure that cannot be retried may be why it stopped.
        stopped = self.record.over if self.record else bool(lost and not mark.retries)
        unfinished = not (stopped or self.replaced or self.cancelled) and bool(self.record or self._unsent)
        return {
            "id": self.name,
            "key": mark.key,
            "round": mark.round,
            "batches": len(self._taken),
            "total": mark.requests,
            "lost": lost,
            "lost_pct": lost * 100 / mark.requests if mark.requests else None,
            "dead_batches": sum(part.died and not self._tolerates(part, lost) for part in self.losing),
            "unsent": self._unsent,
            "uncollected": len(self.record.uncollected) if self.record else None,
            "recorded": self.record is not None,
            "unfinished": unfinished,
            "idle": self._is_idle,
            "seconds_idle": max(self.now - self._quiet_since, 0),
        }

    @property
    def _mark(self) -> Mark:
        return self.parts[-1].mark

    @cached_property
    def _round(self) -> list[Part]:
        """The last. It has taken over from the earlier ones all but the requests that its mark counts as `left`."""
        return [part for part in self.parts if part.mark.round == self._mark.round]

    @cached_property
    def _taken(self) -> list[Part]:
        return [part for part in self.parts if not part.batch.queue_full]

    @cached_property
    def _is_one_batch(self) -> bool:
        whole = [(part.mark.round, part.requests) for part in self._taken] == [(1, self._mark.requests)]
        judged_alone = whole and not self._tolerates(self._taken[0], self._taken[0].lost)
        return judged_alone and (self.newest.never_ran or not self._may_retry)

    def _tolerates(self, part: Part, lost: int) -> bool:
        return part.batch.state is State.EXPIRED and lost > 0 and is_within(lost, self._mark.requests, self.tolerance)

    @cached_property
    def _may_retry(self) -> bool:
        over = self.record.over if self.record else self._is_idle
        return self._mark.retries > 0 and not (over or self.replaced or self.cancelled)

    @cached_property
    def _unsent(self) -> int:
        """A lower bound, since a batch can bounce after a later one was marked."""
        taken = [part for part in self._round if not part.batch.queue_full]
        bounced = (part for part in self._round if part.batch.queue_full and not any(map(part.overlaps, taken)))
        if (last := self.parts[-1]).batch.queue_full and not any(map(last.overlaps, taken)):
            return last.mark.unsent + last.requests
        return max([last.mark.unsent, *(part.requests for part in bounced)])

    @cached_property
    def _quiet_since(self) -> float:
        may_run = self.record and any(batch_id in self.unreadable for batch_id in self.record.uncollected)
        ends = (part.batch.latest_end if part.batch.ended and not may_run else self.now for part in self.parts)
        return max(*ends, self.record.active_at if self.record else 0)

    @property
    def _patience(self) -> float:
        return _PATIENCE + (0 if self.record or self.shows_refusals else _UNSEEN_WAIT)

    @property
    def _is_idle(self) -> bool:
        return self.now - self._quiet_since >= self._patience


# For the names of the facts, which rules are linted against.
BLANK_JOB = Job(parts=[Part(BLANK_BATCH, Mark("", "", 1, 0, 0, 0, 0, 0, 0, 0))], now=0)


def jobs_in(view: View, records: Mapping[str, JobRecord], acknowledged: Collection[str], now: float) -> Iterator[Job]:
    """`now` is on our clock."""
    by_job: dict[str, list[Part]] = defaultdict(list)
    for batch in view.batches:
        if batch.metadata and (mark := mark_in(batch.metadata)):
            if batch.state is State.EXPIRED and batch.succeeded is None and mark.job in records:
                batch = replace(batch, succeeded=records[mark.job].collected.get(batch.id))
            by_job[mark.job].append(Part(batch, mark))
    began: dict[str, float] = defaultdict(float)
    for parts in by_job.values():
        # Times are in seconds at best. Within one, fewer requests are unsent after each batch.
        parts.sort(key=lambda p: (p.mark.round, p.batch.created_at, -p.mark.unsent, not p.batch.never_ran))
        began[parts[0].mark.key] = max(began[parts[0].mark.key], parts[0].batch.created_at)
    unreadable = {item.batch_id for item in view.odd_items}
    for job, parts in by_job.items():
        record = records.get(job)
        yield Job(
            parts=parts,
            now=now + view.skew,
            record=record and record._replace(active_at=record.active_at + view.skew),
            replaced=not record and parts[0].batch.created_at < began[parts[0].mark.key],
            shows_refusals="full_queue" in view.account.provider.shows,
            unreadable=unreadable,
            acknowledged=acknowledged,
        )
