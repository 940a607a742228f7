"""What a job does next. Pure: the command line and the flow both do as it says."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from ..model.answer import ACCEPTABLE
from ..text import counted, percents
from ..times import DAY, span
from ..verification.job_receipt import CANNOT_PASS, Stage, Stop
from .budget import over_budget
from .manifest import Gap, Manifest, Part
from .pacing import Queue, Traffic, room
from .policy import Policy
from .view import View

QUEUE_PATIENCE = DAY
# A smaller batch can have no usable answer by chance.
_TELLING_SIZE = 10
# A trial of which nothing ran goes on with the next requests.
_TRIAL_ATTEMPTS = 3
# The first results show how far the estimate of tokens is off. Less than half is not believed.
_MARGIN, _LOWEST_RATIO = 1.1, 0.5


class Submit(NamedTuple):
    """The next batch takes lines from the start of the gap, up to both limits."""

    gap: Gap
    requests: int
    tokens: float
    create: bool  # False only looks for a batch that exists.


class Retry(NamedTuple):
    """Open the next round."""


class Collect(NamedTuple):
    parts: list[Part]


class Wait(NamedTuple):
    until: float


class Finish(NamedTuple):
    stop: Stop | None  # Why requests were left unsent or unread.


Action = Submit | Retry | Collect | Wait | Finish


def plan(manifest: Manifest, view: View, policy: Policy, now: float) -> Action:
    watched = [part for part in manifest.at_stage(Stage.SENT) if not view.of(part).stop]
    if ready := [part for part in watched if view.of(part).ready]:
        return Collect([part for part in ready if part.round == ready[0].round])
    stop = next(_stops(manifest, view, policy), None)
    step = None if view.stop else _next_step(manifest, view, policy, now, stopped=stop is not None)
    if not (watched or step is not None):
        return Finish(stop or _left_behind(manifest, policy))
    if policy.deadline is not None and now >= policy.deadline:
        unread = (f"{p.batch_id} could not be read. {view.of(p).trouble}." for p in watched if view.of(p).trouble)
        message = f"The timeout has passed. {next(unread, 'Its batches go on.')}"
        return Finish(Stop("timeout", message, interrupted=True))
    if isinstance(step, Submit) and now < view.submit_at:
        step = Wait(view.submit_at)
    if isinstance(step, Submit | Retry):
        return step
    moments = [step.until if step else inf, policy.deadline or inf, *(view.of(part).due for part in watched)]
    return Wait(min(moments))


def _next_step(
    manifest: Manifest, view: View, policy: Policy, now: float, *, stopped: bool
) -> Submit | Retry | Wait | None:
    number = len(manifest.rounds)
    begun = number == 1 or any(part.round == number and part.batch_id for part in manifest.parts)
    may_send = not stopped and number <= policy.retries + 1 and (begun or not passes(manifest, policy))
    if part := manifest.open_part:
        return Submit(Gap(part.round, part.section, part.start, part.stop), part.requests, inf, may_send)
    if gaps := [gap for gap in manifest.gaps() if gap.stop - gap.start >= policy.min_batch_requests]:
        if may_send:
            return _paced(manifest, view, policy, gaps, now)
        return Submit(gaps[0], gaps[0].stop - gaps[0].start, inf, False) if manifest.unexplored else None
    if manifest.at_stage(Stage.SENT) or any(manifest.gaps()) or not any(map(policy.redoes, manifest.outstanding())):
        return None
    wanted = not stopped and number <= policy.retries and not passes(manifest, policy)
    return Retry() if wanted or manifest.unexplored else None


def _paced(manifest: Manifest, view: View, policy: Policy, gaps: list[Gap], now: float) -> Submit | Wait | None:
    most, until = policy.max_batch_requests or inf, inf
    if policy.trial and len(manifest.rounds) == 1 and not _trial(manifest, policy):
        sent = sum(part.requests for part in manifest.parts if part.holds_requests)
        most = min(
            most, policy.trial - sent % policy.trial if sent < policy.trial or not manifest.at_stage(Stage.SENT) else 0
        )
    gaps = _oversized_last(manifest, view, policy, gaps)
    models = {manifest.section(gap).model or "": gap for gap in reversed(gaps)} if most > 0 else {}
    for model, gap in sorted(models.items(), key=lambda pair: pair[1]):
        queue, traffic, section = (
            manifest.queues.get(model, Queue()),
            traffic_in(manifest, view, policy, model),
            manifest.section(gap),
        )
        if queue.backs_off(now) and not traffic.load:
            until = min(until, queue.backoff_until)
            continue
        requests, each = int(min(most, gap.stop - gap.start)), section.tokens / section.requests
        smallest = view.smallest.get(str(gap[:3]), each * policy.min_batch_requests)
        if tokens := room(queue, traffic, smallest, each * requests, now):
            return Submit(gap, requests, tokens, True)
    return None if until == inf else Wait(until)


def _oversized_last(manifest: Manifest, view: View, policy: Policy, gaps: list[Gap]) -> list[Gap]:
    """So that a request which may be larger than the whole queue does not hold up those behind it."""
    fewest, usual, oversized = policy.min_batch_requests, list[Gap](), list[Gap]()
    for gap in gaps:
        while _is_oversized(manifest, view, policy, gap) and gap.stop - gap.start >= 2 * fewest:
            oversized.append(gap._replace(stop=gap.start + fewest))
            gap = gap._replace(start=gap.start + fewest)
        (oversized if _is_oversized(manifest, view, policy, gap) else usual).append(gap)
    return usual + oversized


def _is_oversized(manifest: Manifest, view: View, policy: Policy, gap: Gap) -> bool:
    section, tokens = manifest.section(gap), view.smallest.get(str(gap[:3]), 0)
    usual = section.tokens / section.requests * policy.min_batch_requests
    return tokens > 2 * usual and tokens >= (manifest.queues.get(section.model or "", Queue()).refused or inf)


def leaving_a_batch(count: int, whole: int, fewest: int) -> int:
    """The size nearest to `count` that is enough for a batch, and leaves nothing or enough for another."""
    count = max(count, fewest)
    return whole if whole < 2 * fewest or count >= whole else min(count, whole - fewest)


def traffic_in(manifest: Manifest, view: View, policy: Policy, model: str) -> Traffic:
    own = [part for part in manifest.parts if (manifest.section(part).model or "") == model]
    queued = [part for part in own if part.stage is Stage.SENT and not (part.tally or view.of(part).ended)]
    expected = sum(part.tokens * part.tally.answers / part.requests for part in own if part.tally)
    billed = sum(part.tally.input_tokens for part in own if part.tally)
    ratio = max(billed / expected * _MARGIN, _LOWEST_RATIO) if billed and expected else 1
    accepted = sum(part.accepted for part in queued)
    return Traffic(
        load=sum(part.tokens for part in queued),
        accepted=accepted,
        undecided=len(queued) - accepted,
        work=sum(section.tokens for section in manifest.rounds[-1].sections if (section.model or "") == model),
        cap=(policy.max_enqueued_tokens or inf) / ratio,
    )


def usable(parts: list[Part], policy: Policy) -> int:
    tallies = [part.tally for part in parts if part.tally and part.stage is Stage.COLLECTED]
    return sum(each.usable + sum(count for loss, count in each.losses if policy.accepts(loss)) for each in tallies)


def passes(manifest: Manifest, policy: Policy) -> bool:
    answered = sum(part.tally.usable for part in manifest.at_stage(Stage.COLLECTED) if part.tally)
    accepted = sum(count for loss, count in manifest.outstanding().items() if policy.accepts(loss))
    return policy.allows(manifest.requests - answered - accepted, manifest.requests)


def _trial(manifest: Manifest, policy: Policy) -> list[Part]:
    """The parts of the trial, once all are collected."""
    parts: list[Part] = []
    for part in (each for each in manifest.parts if each.holds_requests):
        if part.stage is not Stage.COLLECTED:
            break
        parts.append(part)
        times = sum(each.requests for each in parts) / (policy.trial or inf)
        if times >= _TRIAL_ATTEMPTS or (times >= 1 and _tried(parts, policy)):
            return parts
    return []


def _tried(parts: list[Part], policy: Policy) -> int:
    """A request that did not run, and will be sent again, says nothing about the others."""
    losses = [each for part in parts if part.tally and policy.retries for each in part.tally.losses]
    unrun = sum(count for loss, count in losses if loss.retryable and loss.outcome not in ACCEPTABLE)
    return sum(part.requests for part in parts) - unrun


def _stops(manifest: Manifest, view: View, policy: Policy) -> Iterator[Stop]:
    """Why nothing more may be sent."""
    yield from filter(None, [view.stop, *(view.of(part).stop for part in manifest.at_stage(Stage.SENT))])
    if manifest.cancelled_with is not None:
        yield Stop("cancelled", "It was cancelled.")
    for part in manifest.at_stage(Stage.FAILED):
        yield Stop("batch_failed", f"The batch {part.batch_id} ran no request. {part.failure}")
    for part in manifest.at_stage(Stage.COLLECTED):
        if part.tally and not part.tally.sound:
            yield Stop("batch_in_doubt", f"The batch {part.batch_id} fails its own contract.")
    yield from _lost_causes(manifest, policy)
    for queue in manifest.queues.values():
        if (waited := queue.learned_at - (queue.full_since or inf)) >= (policy.batch_timeout or QUEUE_PATIENCE):
            oversized = any(_is_oversized(manifest, view, policy, gap) for gap in manifest.gaps())
            why = " The longest request that is left may be larger than the whole queue." if oversized else ""
            yield Stop("queue_full", f"The provider's queue has taken no batch for {span(waited)}.{why}")
    yield from filter(None, [over_budget(manifest, view.need, policy)])


def lost_for_good(manifest: Manifest, policy: Policy) -> int:
    may_retry, losses = len(manifest.rounds) <= policy.retries, manifest.outstanding().items()
    return sum(n for loss, n in losses if not (policy.accepts(loss) or (may_retry and policy.redoes(loss))))


def _lost_causes(manifest: Manifest, policy: Policy) -> Iterator[Stop]:
    limit = policy.tolerance.max_unusable_pct
    first_round = len(manifest.rounds) == 1
    if (
        first_round
        and (trial := _trial(manifest, policy))
        and len(trial) == sum(p.holds_requests for p in manifest.parts)
    ):
        size, good = sum(part.requests for part in trial), usable(trial, policy)
        tried = _tried(trial, policy)
        if size < manifest.requests and not (good and policy.allows(tried - good, tried)):
            yield Stop("trial_failed", f"The trial gave a usable answer to {good:,} of {counted(size, 'request')}.")
    for part in manifest.at_stage(Stage.COLLECTED) if first_round else ():
        if (tally := part.tally) and part.requests >= _TELLING_SIZE and limit <= tally.tolerance:
            hopeless = not usable([part], policy) and not any(policy.redoes(loss) for loss, _ in tally.losses)
            why = f"The batch {part.batch_id} has no usable answer, and a retry would not help."
            yield from [Stop("no_usable_answer", why)] if hopeless else []
    if not policy.allows(lost := lost_for_good(manifest, policy), manifest.requests):
        share, most = percents(lost * 100 / manifest.requests, limit)
        yield Stop(CANNOT_PASS, f"It cannot pass: {share} of its requests will stay unusable (limit {most}).")


def _left_behind(manifest: Manifest, policy: Policy) -> Stop | None:
    if len(manifest.rounds) > policy.retries + 1 or passes(manifest, policy):  # That round was only looked for.
        return None
    left = sum(gap.stop - gap.start for gap in manifest.gaps() if gap.stop - gap.start < policy.min_batch_requests)
    fewest = f"the provider takes no batch of fewer than {policy.min_batch_requests:,}"
    return Stop("too_few_requests", f"It left {counted(left, 'request')} unsent, because {fewest}.") if left else None
