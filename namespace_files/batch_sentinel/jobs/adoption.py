"""Adopting an existing batch for a key: when it counts as this run's, and what changes if a person names it."""

from typing import NamedTuple

from msgspec.structs import replace

from ..errors import ProviderError
from ..model.batch import Batch, State
from ..text import counted, one_line
from ..times import HOUR
from .order import Order
from .record import Intent, Record, intent_on, key_on

# After this, a rerun cannot be distinguished from the next day's job with an identical file.
SAME_JOB_FOR = 12 * HOUR
ALREADY_FINISHED = "already_finished"


class Adoption(NamedTuple):
    intent: Intent
    batch: Batch | ProviderError
    now: float
    skew: float
    asked: bool  # The caller named the key or the batch.
    own_call: bool = False  # This run made the batch, in a call that had no clear reply.
    displaced: Intent | None = None

    @property
    def submitted_at(self) -> float:
        if not isinstance(self.batch, Batch):
            return self.intent.at
        return min(self.intent.at, self.now) if self.batch.created_on else self.batch.created_at

    @property
    def stale(self) -> bool:
        """It may be an earlier job's finished work."""
        batch = self.batch
        running = isinstance(batch, Batch) and not batch.ended and batch.state is not State.UNKNOWN
        # A person's adoption lasts as long as a submission does.
        return (
            not (self.asked or running) and self.now - max(self.submitted_at, self.intent.chosen_at or 0) > SAME_JOB_FOR
        )

    @property
    def obstacle(self) -> str | None:
        """Why it is not handed back as a success."""
        batch = self.batch
        if not isinstance(batch, Batch) or batch.state is State.UNKNOWN:
            return "batch_unreadable"
        if self.stale and not batch.never_ran:
            return ALREADY_FINISHED
        if batch.state is State.FAILED:
            return "queue_full" if batch.queue_full else "batch_failed"
        if batch.state is State.EXPIRED:
            return "batch_expired"
        if batch.state in (State.CANCELLING, State.CANCELLED):
            return "batch_cancelled"
        return "all_requests_failed" if batch.ended and batch.total and batch.succeeded == 0 else None

    @property
    def verifiable(self) -> bool:
        """An old batch that lacks answers may belong to a job that stopped before its retry."""
        if not isinstance(self.batch, Batch):
            return not self.stale
        return not self.batch.never_ran and (not self.stale or bool(self.batch.ended and self.batch.unanswered))


def objection(batch: Batch, order: Order, record: Record, taken: set[str]) -> str | None:
    """Ids and counts can match by chance, and another job's answers would then be verified as this one's."""
    own = _known(batch, order, record)
    if batch.total and batch.total != order.file.count:
        return f"It has {counted(batch.total, 'request')}, and the file has {order.file.count:,}"
    if own:
        return None if order.matches(own) else "It was submitted under this key for other content"
    if key := key_on(batch):
        return f"It belongs to another job, with the key {one_line(key, 200)}"
    return "It belongs to another job: it is recorded under another key" if batch.id in taken else None


def adopting(batch: Batch, order: Order, record: Record, now: float) -> Record:
    """With the batch as the last intent. One that was adopted by mistake is released for its own job."""
    intent = _known(batch, order, record)
    if intent is None:
        named = Intent(
            at=min(batch.created_at, now) if batch.created_on else batch.created_at,
            digest=order.file.digest,
            model=order.model,
            own_start=False,
            provider_clock=True,
            mark=order.mark,
            labels=order.labels,
        )
        fits = record.open if record.open and order.matches(record.open) else None
        intent = replace(fits or named, unproved=True)
    kept = [each for each in record.without_open().intents if each.batch_id != batch.id and not each.unproved]
    return replace(record, intents=kept).adding(replace(intent.closed(batch.id), chosen_at=now))


def _known(batch: Batch, order: Order, record: Record) -> Intent | None:
    return next((each for each in record.intents if each.batch_id == batch.id), None) or intent_on(batch, order.key)
