"""A person's word that a batch is a key's: when it cannot be true, and what it does to the record."""

from msgspec.structs import replace

from ..providers.batch import Batch
from ..text import counted, one_line
from .order import Order
from .record import Intent, Record, intent_on, key_on


def objection(batch: Batch, order: Order, record: Record, taken: set[str]) -> str | None:
    """Ids and counts can match by chance, and another job's answers would then be verified as this one's."""
    own = _known(batch, order, record)
    if batch.total and batch.total != order.file.count:
        return f"It holds {counted(batch.total, 'request')}, and the file {order.file.count:,}"
    if own:
        return None if own.digest == order.file.digest else "It was submitted under this key for other content"
    if key := key_on(batch):
        return f"It is another job's, with the key {one_line(key, 200)}"
    return "It is another job's: the record of another key has it" if batch.id in taken else None


def adopting(batch: Batch, order: Order, record: Record, now: float) -> Record:
    """With the batch as the last intent. One that was adopted by mistake is let go, for its own job to have."""
    intent = _known(batch, order, record)
    if intent is None:
        fits = record.open if record.open and record.open.digest == order.file.digest else None
        intent = replace(fits or Intent(at=now, digest=order.file.digest, own_start=False), unproved=True)
    kept = [each for each in record.without_open().intents if each.batch_id != batch.id and not each.unproved]
    return replace(record, intents=kept).adding(replace(intent.closed(batch.id), chosen_at=now))


def _known(batch: Batch, order: Order, record: Record) -> Intent | None:
    return next((each for each in record.intents if each.batch_id == batch.id), None) or intent_on(batch, order.key)
