"""How long a job takes under a queue limit that it is not told, beside the shortest time that the limit allows.

The planner, the cutting of parts, the pacing and the pauses between polls are the product's. The provider is simulated.
A batch is validated, runs for a fixed time whatever its size, and holds its tokens until it ends. So the shortest
time is the fewest fillings of the queue, each validated and run, with no time for uploads or polls.
"""

from dataclasses import dataclass, field
from itertools import product
from math import ceil
from pathlib import Path
from random import Random
from statistics import median
from types import SimpleNamespace
from typing import Any, NamedTuple, cast
from unittest.mock import patch

from batch_sentinel.clock import VirtualClock
from batch_sentinel.jobs import parts
from batch_sentinel.jobs.batches import Batches
from batch_sentinel.jobs.manifest import Manifest, Part, Round, Tally
from batch_sentinel.jobs.order import Detail, Hindrance, Status, Submission
from batch_sentinel.jobs.planner import Collect, Finish, Submit, Wait, plan
from batch_sentinel.jobs.policy import Policy
from batch_sentinel.jobs.sections import Section
from batch_sentinel.jobs.view import View
from batch_sentinel.model.batch import State
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.results.tolerance import Tolerance
from batch_sentinel.times import HOUR, MINUTE, span
from batch_sentinel.verification.job_receipt import Stage
from benchmarks.measuring import Bench, heading, require, row

TARGET = 1.15
_START = 1_772_366_400
_TOKENS_A_REQUEST, _LARGEST_BATCH = 20_000, 2_500  # Each stands for 20 real requests, which saves time.
_VALIDATION, _CALL_SECONDS, _TOKENS_A_SECOND = 30, 1, 5_000_000  # The last is an upload at 20 MB/s.
_DURATIONS = (10 * MINUTE, HOUR, 6 * HOUR)
# How it refuses: with a create call that says why, with one that says only 429, or with a batch that fails.
_WAYS = {"Refuses the call": Hindrance.QUEUE_FULL, "Answers 429": Hindrance.RATE_LIMIT, "Fails the batch": None}
_LIMITS, _FILLINGS, _JOBS = (50, 5_000), (0.5, 10), 12  # The limits are in requests.
# Just under a whole number of fillings, where a limit that is underestimated costs one more.
_TIGHT = (1.9, 1.99, 2.95, 3.99)


class Case(NamedTuple):
    requests: int
    limit: int  # In requests.
    duration: float
    refusal: Hindrance | None

    @property
    def shortest(self) -> float:
        return ceil(self.requests / self.limit) * (_VALIDATION + self.duration)


class Result(NamedTuple):
    ratio: float
    batches: int
    refusals: int


@dataclass
class _Provider:
    case: Case
    clock: VirtualClock
    created: dict[str, tuple[float, int]] = field(default_factory=dict)  # No requests means that it bounced.
    refusals: int = 0

    def create(self, part: Part) -> Submission:
        self.clock.sleep(_CALL_SECONDS + part.tokens / _TOKENS_A_SECOND)
        case, now = self.case, self.clock.now()
        queued = sum(count for at, count in self.created.values() if now < at + _VALIDATION + case.duration)
        fits = queued + part.requests <= case.limit
        self.refusals += not fits
        if not fits and case.refusal:
            detail = Detail(hindrance=case.refusal, untried=True)
            return Submission(status=Status.REFUSED, reason="create_refused", message="", detail=detail)
        self.created[batch_id := f"batch_{len(self.created)}"] = now, part.requests * fits
        return Submission(status=Status.SUBMITTED, reason="created", message="", batch_id=batch_id)

    def poll(self, part: Part) -> Any:
        """As much of a judged poll as a job reads."""
        at, requests = self.created[str(part.batch_id)]
        age = self.clock.now() - at - _VALIDATION
        state = State.RUNNING if age < self.case.duration else State.COMPLETED
        state = State.VALIDATING if age < 0 else state if requests else State.FAILED
        bounced, ended = state is State.FAILED, state is State.COMPLETED
        batch = _Blank(state=state, status=state, never_ran=bounced, queue_full=bounced, ended=ended)
        decision = _Blank(batch=batch, ruling=_Blank(wants_results=ended))
        return _Blank(decision=decision, poll=_Blank(), keeps_waiting=True)


class _Blank(SimpleNamespace):
    def __getattr__(self, _: str) -> None:
        return None


def simulate(case: Case) -> Result:
    clock, policy = VirtualClock(_START), Policy(tolerance=Tolerance.read(0, ()))
    sizes = [min(_LARGEST_BATCH, case.requests - start) for start in range(0, case.requests, _LARGEST_BATCH)]
    sections = [Section(requests=n, tokens=n * _TOKENS_A_REQUEST, size=0, digest="", envelope=0) for n in sizes]
    manifest = Manifest(version=1, id="", key="", digest="", rounds=[Round(sections=sections)])
    view, provider = View(started_at=_START, earlier_retries=0, named=True), _Provider(case, clock)
    files: Any = _Blank(provider=PROVIDERS["openai"], section_path=lambda _: Path(), discard=lambda _: None)
    cutter = parts.Parts(manifest, view, policy, files, clock, lambda _: None)
    batches = Batches(files, manifest, view, policy, files, cast(Any, None), clock, lambda _: None, lambda *_: None)
    with (
        patch.object(batches, "_poll", provider.poll),
        patch.object(parts, "tokens_of_each", lambda _s, _p, start, stop: [_TOKENS_A_REQUEST] * (stop - start)),
    ):
        while not isinstance(action := plan(manifest, view, policy, clock.now()), Finish):
            if isinstance(action, Wait):
                clock.sleep(max(action.until - clock.now(), 0))
            elif isinstance(action, Collect):
                _collect(action.parts[0], clock)
            elif isinstance(action, Submit) and (errand := cutter.prepare(action)):
                cutter.submitted(errand, provider.create(manifest.parts[-1]))
            batches.poll_due()
    ran = [count for _, count in provider.created.values() if count]
    require("number of requests that ran", sum(ran), case.requests)
    return Result((clock.now() - _START) / case.shortest, len(ran), provider.refusals)


def _collect(part: Part, clock: VirtualClock) -> None:
    clock.sleep(_CALL_SECONDS)
    part.stage = Stage.COLLECTED
    part.tally = Tally(usable=part.requests, answers=part.requests, input_tokens=part.tokens, sound=True, tolerance=0)


def sizes(count: int) -> list[tuple[int, int]]:
    """Jobs and limits, in requests, with each order of magnitude as likely."""
    random = Random(15)

    def between(least: float, most: float) -> float:
        return float(least * (most / least) ** random.random())

    limits = [round(between(*_LIMITS)) for _ in range(count)]
    return [(round(limit * between(*_FILLINGS)), limit) for limit in limits] + [
        (int(limit * fillings), limit) for limit, fillings in zip(limits, _TIGHT * (count // 12), strict=False)
    ]


def under_an_unknown_limit(bench: Bench) -> None:
    heading("A full queue", "A batch takes", "Median", "Worst", f"Within {TARGET}", "Batches", "Refusals")
    for (way, refusal), duration in product(_WAYS.items(), _DURATIONS):
        results = [simulate(Case(*size, duration, refusal)) for size in sizes(bench.scaled(_JOBS))]
        ratios, batches, refusals = zip(*results, strict=True)
        worst = bench.judged(f"{max(ratios):.2f}", f"{TARGET}", max(ratios) <= TARGET)
        within = f"{sum(ratio <= TARGET for ratio in ratios)} of {len(ratios)}"
        row(
            way, span(duration), f"{median(ratios):.2f}", worst, within, f"{median(batches):g}", f"{median(refusals):g}"
        )
