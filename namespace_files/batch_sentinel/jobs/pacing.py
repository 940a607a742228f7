"""How many tokens the next batch may have, under a queue limit that the provider does not state. Pure.

The limit lies between the most that the queue has taken and the least that it has refused. Each batch that is sent
between the two halves that range, and is useful work if it is taken. The next guess does not wait for the verdict on
the last: it is half as big in either case. All sizes are in our own estimate of tokens.
"""

from math import ceil, inf
from typing import NamedTuple

import msgspec

from ..times import HOUR, MINUTE

# Guesses that may wait for validation at once. Each wrong one costs an upload.
_FIRST_WINDOW = 4
# A smaller share of the queue is not worth a batch, unless the job is so short that it could save a whole turn.
_SMALLEST_SHARE, _FEW_TURNS = 0.02, 12
_LONGEST_BACKOFF = 30 * MINUTE
# Others use the queue too, so a refusal is tested again, by this much and after a pause within these bounds.
_RETEST_FACTOR, _RETEST_PAUSE = 1.25, (10 * MINUTE, 6 * HOUR)


class Queue(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    fits: int = 0
    refused: int | None = None
    learned_at: float = 0
    retest_at: float = 0
    # Refusals in a row while none of the job's batches was queued: their number, the first, and the end of the backoff.
    bounces: int = 0
    full_since: float | None = None
    backoff_until: float = 0

    def backs_off(self, now: float) -> bool:
        """An end that is further off than any backoff was set by a clock that has been corrected since."""
        return 0 < self.backoff_until - now <= _LONGEST_BACKOFF + 1


class Traffic(NamedTuple):
    """The job's own use of one queue."""

    load: int
    accepted: int  # Batches.
    undecided: int
    work: int  # All the tokens of the round.
    cap: float  # The account's setting.


def after_acceptance(queue: Queue, load: int) -> Queue:
    if queue.refused is None or load >= queue.refused:
        return Queue(fits=max(queue.fits, load))
    return Queue(
        fits=max(queue.fits, load), refused=queue.refused, learned_at=queue.learned_at, retest_at=queue.retest_at
    )


def after_refusal(queue: Queue, load: int, tokens: int, now: float) -> Queue:
    """`load` includes the refused batch's `tokens`."""
    beside, learned_at = max(load - tokens, 0), queue.learned_at if queue.refused else now
    fits, refused = queue.fits if queue.fits < load and beside else beside, min(queue.refused or load, load)
    if beside:
        pause = min(max(now - learned_at, _RETEST_PAUSE[0]), _RETEST_PAUSE[1])
        return Queue(fits=fits, refused=refused, learned_at=learned_at, retest_at=now + pause)
    return Queue(
        refused=refused,
        learned_at=now,
        bounces=queue.bounces + 1,
        full_since=queue.full_since or now,
        backoff_until=now + min(2 ** min(queue.bounces + 1, 20), _LONGEST_BACKOFF),
    )


def room(queue: Queue, traffic: Traffic, smallest: float, rest: float, now: float) -> float:
    """0 means wait. `smallest` is the least that a batch can have, and `rest` the most that the next one could."""
    load, refused = traffic.load, queue.refused
    if not load:
        return max(min(inf if refused is None else queue.fits or refused / 2, traffic.cap), 1)
    limit = min(traffic.cap, queue.fits if refused else inf)
    share = min(limit * _SMALLEST_SHARE, rest)
    worthwhile = smallest if traffic.work <= limit * _FEW_TURNS else max(smallest, share)
    if refused is None:
        guesses = traffic.cap < inf or traffic.undecided < max(_FIRST_WINDOW, 2 * traffic.accepted)
        size = (inf if guesses else queue.fits) - load
    elif queue.fits - load >= worthwhile or traffic.undecided >= _FIRST_WINDOW:
        size = queue.fits - load
    elif now >= queue.retest_at and not traffic.undecided:
        size = max(refused * _RETEST_FACTOR - load, smallest)
    else:
        known = max(queue.fits, load)
        saves_a_turn = ceil(traffic.work / known) > ceil(traffic.work / refused)
        half = max((known + refused) / 2 - load, smallest)
        size = half if load + half < refused and (saves_a_turn or half >= limit * _SMALLEST_SHARE) else 0
    size = min(size, traffic.cap - load)
    return size if size >= worthwhile else 0
