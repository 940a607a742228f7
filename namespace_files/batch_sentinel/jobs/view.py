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
    dedup_key: str | None = None  # Of the poll on which it did.


class Need(msgspec.Struct, frozen=True):
    """A batch that is yet to be sent, with its highest cost."""

    requests: int
    usd: float


class View(msgspec.Struct, kw_only=True):
    started_at: float
    earlier_retries: int  # Of the run before this one.
    named: bool  # The caller gave the key.
    resumed: bool = False
    stale: bool = False  # It had finished long ago, and has no key.
    # A person's answer that has yet to be used, and whether it is about a retry round.
    adopt: str | None = None
    again_for: str | None = None
    for_retry: bool = False
    sights: dict[str, Sight] = {}
    created: list[str] = []
    # About submitting.
    stop: Stop | None = None
    candidates: list[str] = []
    only_adopt: Stop | None = None  # The next batch may exist without a record. If it is not found, this is the end.
    doubt: str | None = None  # Why a batch that the manifest lacks may exist.
    submit_at: float = 0
    trouble: str | None = None
    failing_since: float | None = None
    smallest: dict[str, int] = {}  # The tokens of the smallest batch at the start of a gap, where it has been measured.
    bounded: bool = False  # Every unsent request is known to have a highest cost.
    need: Need | None = None  # The latest that was put to the budget.
    # About the open part.
    fresh: bool = False  # It has never been tried.
    recut: bool = False  # It follows an earlier run's cut.
    asked_twice: bool = False

    def of(self, part: Part) -> Sight:
        return self.sights.get(part.batch_id or "") or Sight()
