"""What one run of a job has seen. It is not stored with the job, so the next run looks again at all that failed."""

import msgspec

from ..verification.decision import Watch
from ..verification.job_receipt import Stop
from .manifest import Part


class Sight(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Of one batch."""

    due: float = 0  # The time of the next poll.
    watch: Watch | None = None
    status: str | None = None
    done: int = 0
    deadline: float | None = None
    ended: bool = False
    ready: bool = False  # It can be collected now.
    trouble: str | None = None  # Why the last poll or download failed.
    stop: Stop | None = None  # This run has given up on it.


class View(msgspec.Struct, kw_only=True):
    started_at: float
    earlier_retries: int  # Of the run before this one.
    resumed: bool
    named: bool  # The caller gave the key.
    adopt: str | None = None  # A person's answer that has yet to be used, and the round that it is for.
    adopt_in: int | None = None
    sights: dict[str, Sight] = {}
    created: list[str] = []
    # About submitting.
    stop: Stop | None = None
    candidates: list[str] = []
    submit_at: float = 0
    trouble: str | None = None
    failing_since: float | None = None
    throttled: bool = False
    fresh: bool = False  # The open part has never been tried.
    smallest: dict[str, int] = {}  # The tokens of the smallest batch at the start of a gap, where it has been measured.

    def of(self, part: Part) -> Sight:
        return self.sights.get(part.batch_id or "") or Sight()
