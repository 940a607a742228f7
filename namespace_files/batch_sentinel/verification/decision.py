"""Decides the verdict from one poll and the state of earlier polls. It is pure, so a receipt can replay it."""

import dataclasses
from dataclasses import dataclass
from enum import StrEnum
from math import inf
from typing import Literal

import msgspec
from msgspec.structs import replace

from ..errors import Failure
from ..model.batch import Batch, State
from ..providers.base import Source
from ..results.collector import can_collect
from ..rules.judge import Intent, Judge, Result, RuleResults, Truth
from ..times import MINUTE, epoch_seconds, instant, iso
from .evidence import Poll, Problem

# A new batch can take a moment to become readable, and an old one can drop out of sight for a moment.
NOT_FOUND_GRACE = 5 * MINUTE
# For how long the files of an ended batch are tried again.
OUTAGE_GRACE = 30 * MINUTE

_LASTING_FAILURES = (Failure.KEY_MISSING, Failure.KEY_REJECTED, Failure.REFUSED)
_ANOTHER_BATCH = Problem(
    Failure.UNREADABLE,
    "The reply is not about the batch that was requested",
    "Check the base URL, and any proxy or cache in front of it.",
)
# As format 1 names them.
_STORED_NAMES = {"first_poll_at": "first_look_at", "polls": "looks", "failed_polls": "useless_reads"}


class VerdictName(StrEnum):
    VERIFIED = "VERIFIED"
    PENDING = "PENDING"
    FAILED = "FAILED"
    CONTRADICTED = "CONTRADICTED"
    UNVERIFIABLE = "UNVERIFIABLE"


class Watch(msgspec.Struct, frozen=True, kw_only=True, rename=_STORED_NAMES):
    """The state that one poll leaves for the next."""

    version: Literal[1]
    first_poll_at: float
    polls: int = 0
    failed_polls: int = 0  # In a row.
    # These two are set by the first good read.
    account: str | None = None
    created_at: float | None = None
    missing_since: float | None = None
    ended_seen_at: float | None = None
    outage_since: float | None = None


@dataclass(frozen=True)
class Ruling:
    verdict: VerdictName
    reason: str
    rule: Result | None = None
    problem: Problem | None = None
    # When the verdict changes by itself, if no poll shows anything new before then.
    changes_at: float | None = None
    # The verdict only needs the results to be downloaded.
    wants_results: bool = False
    # A file could not be read for now. Even a FAILED batch is worth waiting for, since its finished part is in it.
    in_outage: bool = False


@dataclass(frozen=True)
class Decision:
    ruling: Ruling
    rules: RuleResults
    batch: Batch | None
    watch: Watch
    deadline: float


def decide(
    judge: Judge, intent: Intent, timeout: float, before: Watch | None, poll: Poll, *, timeout_given: bool = False
) -> Decision:
    """A timeout that the caller gave is a time to wait. The contract's is the age by which any batch has ended."""
    before = before or Watch(version=1, first_poll_at=poll.at)
    problem = poll.problem(Source.READBACK)
    batch = None if problem else judge.provider.describe(poll.value(Source.READBACK))
    observed = poll.observed(judge.sources, batch)
    rules = without_guesses(judge.judge(_on_providers_clock(intent, poll.skew), observed))
    if batch and not (rules.correlated and batch.id == intent.batch_id):
        batch, problem = None, _ANOTHER_BATCH
    watch = _advance(before, poll, batch, problem)
    created_at = None if timeout_given else watch.created_at
    deadline = (epoch_seconds(intent.started_at) or created_at or watch.first_poll_at) + timeout
    if batch:
        ruling = _rule_on_batch(judge, rules, poll, batch, _lag_ends_at(judge, batch, watch, deadline, poll.skew))
        ruling = _through_outage(ruling, poll, watch, deadline if timeout_given else inf)
    else:
        ruling = _rule_on_failed_poll(judge, problem or _ANOTHER_BATCH, watch, poll.at)
    # The stale read window is short and always ends in a verdict, so it may outlast the timeout.
    outlasts = batch is not None and (ruling.changes_at is not None or ruling.wants_results)
    if ruling.verdict is VerdictName.PENDING and poll.at >= deadline and not outlasts:
        ruling = Ruling(VerdictName.UNVERIFIABLE, judge.contract.timing.on_timeout.reason, ruling.rule, ruling.problem)
    return Decision(ruling, rules, batch, watch, deadline)


def _on_providers_clock(intent: Intent, skew: float) -> Intent:
    if not (round(skew) and (start := instant(intent.started_at))):
        return intent
    return replace(intent, started_at=iso(start.seconds + round(skew), "auto"))


def _advance(watch: Watch, poll: Poll, batch: Batch | None, problem: Problem | None) -> Watch:
    watch = replace(watch, polls=watch.polls + 1)
    if batch is None:
        missing = problem is not None and problem.failure is Failure.NOT_FOUND
        since = watch.missing_since or (poll.at if missing else None)
        return replace(watch, failed_polls=watch.failed_polls + 1, missing_since=since)
    return replace(
        watch,
        failed_polls=0,
        missing_since=None,
        account=poll.account,
        created_at=batch.created_at - poll.skew,
        outage_since=(watch.outage_since or poll.at) if poll.outage else None,
        ended_seen_at=watch.ended_seen_at or (poll.at if batch.ended else None),
    )


def _rule_on_failed_poll(judge: Judge, problem: Problem, watch: Watch, now: float) -> Ruling:
    if problem.failure is Failure.NOT_FOUND and problem.of_batch:  # Its name rules out the account.
        return Ruling(VerdictName.UNVERIFIABLE, "batch_not_found", problem=problem)
    grace_ends = watch.missing_since + NOT_FOUND_GRACE if watch.missing_since else None
    if problem.failure is Failure.NOT_FOUND and grace_ends:
        verdict = VerdictName.PENDING if now < grace_ends else VerdictName.UNVERIFIABLE
        return Ruling(verdict, "batch_not_found", problem=problem, changes_at=grace_ends)
    # After a good read, a refusal may come from a key that is being rotated.
    never_worked = problem.failure in _LASTING_FAILURES and watch.account is None
    hopeless = never_worked or watch.failed_polls >= judge.contract.timing.max_attempts
    return Ruling(VerdictName.UNVERIFIABLE if hopeless else VerdictName.PENDING, problem.failure, problem=problem)


def _through_outage(ruling: Ruling, poll: Poll, watch: Watch, deadline: float) -> Ruling:
    if not (poll.outage and watch.outage_since) or ruling.verdict in (VerdictName.VERIFIED, VerdictName.PENDING):
        return ruling
    if poll.at >= (ends_at := min(watch.outage_since + OUTAGE_GRACE, deadline)):
        return ruling
    if ruling.verdict is VerdictName.UNVERIFIABLE:
        return Ruling(VerdictName.PENDING, poll.outage.failure, problem=poll.outage, changes_at=ends_at, in_outage=True)
    waits = poll.outage is poll.problem(Source.RESULTS)
    return Ruling(ruling.verdict, ruling.reason, ruling.rule, changes_at=ends_at, in_outage=True) if waits else ruling


def _lag_ends_at(judge: Judge, batch: Batch, watch: Watch, deadline: float, skew: float) -> float:
    """Until when a bad reading of an ended batch may be due to the provider's lag."""
    if not batch.ended or watch.ended_seen_at is None:
        return 0
    # The end time may be missing, or in the future.
    ended_at = min(batch.ended_at - skew if batch.ended_at else deadline, watch.ended_seen_at)
    return ended_at + judge.contract.timing.stale_read_window_ms / 1000


def _rule_on_batch(judge: Judge, rules: RuleResults, poll: Poll, batch: Batch, lag_ends_at: float) -> Ruling:
    if contradiction := next((found for found in rules.contradictions if found.result is Truth.TRUE), None):
        return Ruling(VerdictName.CONTRADICTED, contradiction.id, contradiction)
    states = zip(judge.contract.states, rules.states, strict=True)
    state = next(
        (Ruling(VerdictName(rule.verdict), rule.id, found) for rule, found in states if found.result is Truth.TRUE),
        None,
    )
    lagging = poll.at < lag_ends_at and Source.RESULTS not in poll.observations
    unread = judge.needs(Source.RESULTS) and Source.RESULTS not in poll.observations
    if unread and not (state and state.verdict is VerdictName.PENDING):
        # Results are downloaded once, so not while a file may still be on its way.
        if lagging and (batch.lacks_output or not (state or batch.files_settled)):
            return Ruling(VerdictName.PENDING, "inside_stale_read_window", changes_at=lag_ends_at)
        if can_collect(batch):
            return Ruling(VerdictName.PENDING, "results_not_read", wants_results=True)
    if state:
        return state
    if batch.state is State.UNKNOWN:
        return Ruling(VerdictName.PENDING, "unknown_status")
    unmet = [found for found in rules.conditions if found.result in (Truth.FALSE, Truth.UNKNOWN)]
    if not unmet and rules.enough_evidence:
        return Ruling(VerdictName.VERIFIED, "all_conditions_hold")
    if not batch.ended:
        return Ruling(VerdictName.PENDING, "still_running")
    if lagging:
        return Ruling(VerdictName.PENDING, "inside_stale_read_window", next(iter(unmet), None), changes_at=lag_ends_at)
    return _rule_on_unmet(judge, unmet, poll)


def _rule_on_unmet(judge: Judge, unmet: list[Result], poll: Poll) -> Ruling:
    sources = {rule.id: judge.sources_of(rule) for rule in judge.contract.conditions}
    # A delivery is retried for days, so a missing event only ever means PENDING.
    settled = [found for found in unmet if Source.EVENTS not in sources[found.id]]
    if false := next((found for found in settled if found.result is Truth.FALSE), None):
        return Ruling(VerdictName.FAILED, false.id, false)
    if not unmet:
        return Ruling(VerdictName.UNVERIFIABLE, "not_enough_evidence")
    found = (settled or unmet)[0]
    problem = next(filter(None, map(poll.problem, sorted(sources[found.id]))), None)
    if not settled:
        return Ruling(VerdictName.PENDING, found.id, found, problem)
    return Ruling(VerdictName.UNVERIFIABLE, "evidence_unreadable" if problem else found.id, found, problem)


def without_guesses(rules: RuleResults) -> RuleResults:
    """A date without a time cannot settle a rule about that same day, so such a rule counts as not checked."""

    def settled(results: list[Result]) -> list[Result]:
        return [replace(each, result=Truth.NOT_CHECKED) if too_coarse(each) else each for each in results]

    return dataclasses.replace(
        rules, conditions=settled(rules.conditions), contradictions=settled(rules.contradictions)
    )


def too_coarse(found: Result) -> bool:
    if not (found.operator.startswith("time_") and isinstance(found.observed, str) and ":" not in found.observed):
        return False
    day, moment = instant(found.observed), instant(found.expected)
    before = found.result is (Truth.TRUE if found.operator == "time_before" else Truth.FALSE)
    return bool(day and moment and not before and not moment.is_before(day, 0))
