"""How far a job has come."""

import msgspec

from ..text import counted
from ..times import span
from ..verification.job_receipt import Stage
from .manifest import Manifest
from .view import View


class JobProgress(msgspec.Struct, frozen=True, kw_only=True):
    """The counts are those of the current round."""

    event: str | None  # What has just changed, if anything has.
    at: float
    round: int
    batches: int
    collected: int
    requests: int
    sent: int
    done: int
    seconds_left: float | None  # At the pace so far.

    def __str__(self) -> str:
        retry = f"Round {self.round}: " if self.round > 1 else ""
        left = f", about {span(self.seconds_left)} left" if self.seconds_left else ""
        return (
            f"{retry}{self.done:,} of {counted(self.requests, 'request')} done, {self.sent:,} sent, "
            f"{counted(self.batches, 'batch', 'batches')} so far, {self.collected:,} collected{left}."
        )


def progress_of(manifest: Manifest, view: View, now: float, event: str | None = None) -> JobProgress:
    parts = [part for part in manifest.parts if part.batch_id and part.holds_requests]
    number = max((part.round for part in parts), default=1)
    parts = [part for part in parts if part.round == number]
    requests = sum(section.requests for section in manifest.rounds[number - 1].sections)
    done = sum(part.requests if part.tally or view.of(part).ended else view.of(part).done for part in parts)
    return JobProgress(
        event=event,
        at=now,
        round=number,
        batches=len(parts),
        collected=sum(part.stage is Stage.COLLECTED for part in parts),
        requests=requests,
        sent=sum(part.requests for part in parts),
        done=done,
        seconds_left=max(now - parts[0].at, 0) * (requests - done) / done
        if done and manifest.cancelled_with is None
        else None,
    )
