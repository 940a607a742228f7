"""Polls until there is a verdict. A flow takes the same steps, with Kestra doing the waiting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from ..clock import Clock
from ..errors import UsageError
from ..providers.base import Source
from ..results.collector import Collector
from ..times import MINUTE, epoch_seconds
from .candidates import REQUESTS_IN_FILE, Candidate
from .decision import Decision, VerdictName, Watch, decide
from .evidence import Observation, Poll
from .polls import read_results, take_poll
from .receipt import Receipt
from .verdict import Verdict, explain

LATE_INTERVAL = 5 * MINUTE
# There is always a last poll, also once the timeout has passed.
_LAST_POLL_SECONDS = 5
# Past a given timeout, a download goes on until it has made no real progress for this long, or for that timeout.
_LONGEST_PATIENCE = 30


@dataclass(frozen=True)
class JudgedPoll:
    """One poll, with its decision, verdict and receipt."""

    candidate: Candidate
    before: Watch | None
    poll: Poll

    @cached_property
    def decision(self) -> Decision:
        asked = self.candidate
        return decide(
            asked.judge, asked.intent, asked.timeout, self.before, self.poll, timeout_given=asked.timeout_given
        )

    @property
    def keeps_waiting(self) -> bool:
        ruling = self.decision.ruling
        return ruling.in_outage or (ruling.verdict is VerdictName.PENDING and not ruling.wants_results)

    @property
    def verdict(self) -> Verdict:
        return explain(self.candidate, self.poll, self.decision)

    @property
    def receipt(self) -> Receipt:
        return Receipt.of(self.candidate, self.before, self.poll, self.decision)

    def with_results(self, collector: Collector, clock: Clock) -> "JudgedPoll":
        collector.has_other_requests(self.decision.batch)
        if not self.decision.ruling.wants_results:
            return self
        asked, seconds, patience = self.candidate, None, 0.0
        if asked.timeout_given:
            patience = min(max(asked.timeout, _LAST_POLL_SECONDS), _LONGEST_PATIENCE)
            seconds = max(self.decision.deadline - clock.now(), patience)
        return JudgedPoll(asked, self.before, read_results(asked, self.poll, collector, clock, seconds, patience))


def next_poll(
    candidates: Sequence[Candidate], before: Watch | None, clock: Clock, events: Observation | None = None
) -> JudgedPoll:
    owner, first, seconds = before.account if before else None, candidates[0], None
    if first.timeout_given:
        start = epoch_seconds(first.intent.started_at) or (before.first_poll_at if before else clock.now())
        seconds = max(start + first.timeout - clock.now(), _LAST_POLL_SECONDS)
    owners = [each for each in candidates if each.account.name == owner] or candidates
    candidate, poll = take_poll(owners, clock, events, seconds)
    return JudgedPoll(candidate, before, poll)


def require_reads_results(candidates: Sequence[Candidate]) -> None:
    if judge := next((each.judge for each in candidates if not each.judge.needs(Source.RESULTS)), None):
        raise UsageError(
            f"The contract {judge.contract.id} does not read the results, so it has no use for a request file or "
            "an output folder. Leave them out, or verify at the level 'usable'."
        )


def with_request_file(candidates: Sequence[Candidate], collector: Collector) -> list[Candidate]:
    """Refuses a file that fits no candidate now, rather than after a day of waiting."""
    sizes, refusals = {}, []
    providers = {each.judge.provider.line_format.read_request: each.judge.provider for each in candidates}
    for reader, provider in providers.items():
        try:
            sizes[reader] = collector.count_requests(provider)
        except UsageError as error:
            refusals.append(error)
    if not sizes:
        raise refusals[0]

    def with_size(each: Candidate) -> Candidate:
        size = sizes.get(each.judge.provider.line_format.read_request)
        each = replace(each, requests=collector.requests, options={**each.options, "requests": collector.requests})
        if size is None or REQUESTS_IN_FILE not in each.judge.contract.inputs:
            return each
        inputs = {REQUESTS_IN_FILE: size} | each.intent.inputs
        return replace(each, intent=msgspec.structs.replace(each.intent, inputs=inputs))

    return [with_size(each) for each in candidates]


def watch(
    candidates: Sequence[Candidate],
    collector: Collector,
    clock: Clock,
    *,
    once: bool,
    on_pending: Callable[[Verdict, float], None],
) -> JudgedPoll:
    """`on_pending` is called before each wait, with its length."""
    if collector.requests or collector.out:
        require_reads_results(candidates)
    if collector.requests:
        candidates = with_request_file(candidates, collector)
        collector.has_other_requests()
    if not once and (started_at := epoch_seconds(candidates[0].intent.started_at)):
        delay = candidates[0].judge.contract.timing.initial_delay_ms / 1000
        clock.sleep(min(max(started_at + delay - clock.now(), 0), delay))
    current = next_poll(candidates, None, clock).with_results(collector, clock)
    while current.keeps_waiting and not once:
        pause = pause_after(current, clock.now())
        on_pending(current.verdict, pause)
        clock.sleep(pause)
        current = next_poll(candidates, current.decision.watch, clock).with_results(collector, clock)
    return current


def pause_after(current: JudgedPoll, now: float) -> float:
    timing, decision = current.candidate.judge.contract.timing, current.decision
    polls, ruling = decision.watch.polls, decision.ruling
    backoff = min(timing.poll_interval_ms * timing.backoff.factor ** min(polls - 1, 64), timing.backoff.max_ms) / 1000
    pause = backoff if polls < timing.max_attempts else LATE_INTERVAL
    if ruling.in_outage and decision.watch.outage_since:  # Soon at first, however long the batch has run.
        pause = min(max(now - decision.watch.outage_since, _LAST_POLL_SECONDS), LATE_INTERVAL)
    pause = max(pause, ruling.problem.retry_after if ruling.problem else 0)
    # The last poll comes exactly at the deadline, not up to an interval later.
    moments = [moment for moment in (decision.deadline, ruling.changes_at) if moment and moment > current.poll.at]
    return max(min([pause, *(moment - now for moment in moments)]), 0.001)
