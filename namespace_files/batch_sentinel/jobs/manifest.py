"""What is remembered of a job: its rounds, its batches and their ranges, and what they gave. It has no prompt.

Each batch is submitted under a key that follows from the batch before it, and its record names its range. So a
manifest that is lost or out of date is rebuilt from those records, and never causes a second batch for a request.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import msgspec

from ..model.marks import job_name
from ..verification.job_receipt import Stage
from .pacing import Queue
from .sections import Section

Count = Annotated[int, msgspec.Meta(ge=0)]


class Loss(msgspec.Struct, frozen=True, omit_defaults=True):
    """A kind of request without a usable answer."""

    outcome: str
    retryable: bool = False
    token_limit: int | None = None  # That a truncated answer stopped at, or 0 if the request sets none.


Losses = list[tuple[Loss, Count]]


class Tally(msgspec.Struct, frozen=True, kw_only=True):
    """What a batch gave, with no outcome accepted. So it holds whatever a later run accepts."""

    usable: Count
    losses: Losses = []
    answers: Count
    input_tokens: Count
    usd: float | None = None
    unmetered: Count = 0  # The answers that `usd` leaves out.
    sound: bool  # Nothing is wrong with the batch but that it may lack answers.
    checks: str = ""  # The fingerprint of the user's checks.
    tolerance: float  # Of the run that collected it.


class Part(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A range of requests, and the one batch that was or may have been created for it."""

    number: int
    key: str
    round: Annotated[int, msgspec.Meta(ge=1)]
    section: Count
    start: Count
    stop: Count
    tokens: Count
    load: int  # The job's tokens in the queue with this part.
    at: float
    stage: Stage
    again_for: str | None = None
    batch_id: str | None = None
    created_at: float | None = None  # On the provider's clock.
    started_at: str | None = None
    intent: dict[str, str | int] = {}
    replaces: str | None = None
    accepted: bool = False  # The queue had room for it.
    bounced: bool = False  # It had none.
    cancelled: bool = False
    resent: bool = False  # Its own retry file was submitted apart from the job.
    unreadable: bool = False  # It has ended or is gone, and a run could not get its results.
    failure: str | None = None  # Why it failed as a whole.
    highest_usd: float | None = None  # Worked out only where a budget needs it.
    tally: Tally | None = None

    @property
    def requests(self) -> int:
        return self.stop - self.start

    @property
    def holds_requests(self) -> bool:
        """Its requests are answered there, or may be."""
        return self.stage not in (Stage.FAILED, Stage.DROPPED)


class Round(msgspec.Struct, frozen=True, kw_only=True):
    sections: list[Section] = []
    # For a retry: what it took from the earlier rounds, and by which policy.
    taken: Losses = []
    accept: list[str] = []
    max_tokens: int | None = None
    checks: str = ""
    digest: str = ""  # Of its requests, as preflight takes it.

    def takes(self, outcome: str) -> bool:
        return any(loss.outcome == outcome for loss, _ in self.taken)


class Gap(NamedTuple):
    """Requests that no batch holds."""

    round: int
    section: int
    start: int
    stop: int


class Manifest(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    version: Literal[1]
    id: str
    key: str
    digest: str
    rounds: Annotated[list[Round], msgspec.Meta(min_length=1)]
    parts: list[Part] = []
    queues: dict[str, Queue] = {}  # By model.
    agains: list[str] = []  # The runs that asked to submit again, so that a restart of one does not ask once more.
    anew_for: str | None = None  # The one that began this job in the place of an earlier one.
    offered: list[str] = []  # The digests of its latest retry files, which someone may submit on their own.
    retries: int = 0  # Of the latest run.
    budgeted_in: str | None = None  # The pipeline of the latest run that had both a pipeline and a budget.
    cancelled_with: int | None = None  # `retries` when it was cancelled. Only a run that asks for more continues it.
    unexplored: bool = False  # Its last batch was adopted, so whoever made that may have made another.
    throttled: bool = False  # Its last create call met a rate limit.
    hindered_at: float = 0  # When a submission last made no batch. It shows the sentinel that the job is alive.
    finished: bool = False

    def __post_init__(self) -> None:
        reached: dict[tuple[int, int], int] = {}
        for part in sorted(self.parts, key=lambda part: part.start):
            sections = self.rounds[part.round - 1].sections if part.round <= len(self.rounds) else []
            if not (part.section < len(sections) and part.start < part.stop <= sections[part.section].requests):
                raise ValueError(f"part {part.number} lies outside the job")
            if (part.stage is Stage.OPEN) == bool(part.batch_id) or (part.stage is Stage.COLLECTED and not part.tally):
                raise ValueError(f"part {part.number} is incomplete")
            if part.holds_requests:
                if part.start < reached.get((part.round, part.section), 0):
                    raise ValueError(f"part {part.number} overlaps another")
                reached[part.round, part.section] = part.stop

    @property
    def name(self) -> str:
        """In the place of a batch's id, in its summary and its receipt."""
        return job_name(self.id)

    @property
    def last_sent_at(self) -> float:
        return max((part.at for part in self.parts), default=0)

    @property
    def requests(self) -> int:
        return sum(section.requests for section in self.rounds[0].sections)

    def section(self, place: Part | Gap) -> Section:
        return self.rounds[place.round - 1].sections[place.section]

    def at_stage(self, *stages: Stage) -> list[Part]:
        return [part for part in self.parts if part.stage in stages]

    @property
    def open_part(self) -> Part | None:
        return self.parts[-1] if self.parts and self.parts[-1].stage is Stage.OPEN else None

    def gaps(self, number: int | None = None) -> Iterator[Gap]:
        """By default those of the last round. A round begins only when the one before it has none."""
        number = number or len(self.rounds)
        held = sorted((p.section, p.start, p.stop) for p in self.parts if p.round == number and p.holds_requests)
        for index, section in enumerate(self.rounds[number - 1].sections):
            reached = 0
            for _, start, stop in [*(each for each in held if each[0] == index), (index, section.requests, 0)]:
                if reached < start:
                    yield Gap(number, index, reached, start)
                reached = stop

    def outstanding(self) -> Counter[Loss]:
        """The losses that no later round has taken."""
        losses: Counter[Loss] = Counter()
        for part in self.at_stage(Stage.COLLECTED):
            losses.update(dict(part.tally.losses if part.tally else ()))
        for each in self.rounds:
            losses.subtract(dict(each.taken))
        return +losses

    def drop_unused_round(self) -> None:
        """So that a retry which has not begun follows the policy of the run that begins it."""
        if len(self.rounds) > 1 and all(part.round < len(self.rounds) for part in self.parts):
            self.rounds.pop()
