"""What a step tells Kestra of a batch's cost: metrics, and a record in KV for batch-report."""

import hashlib
from collections.abc import Sequence

from ..prices.cost import Cost
from ..reports.history import Entry
from .protocol import Outputs, as_json, counter

# batch-report lists the keys with this prefix in one output, so they are short.
_KEY_PREFIX = "batch-sentinel.cost."


def count_cost(cost: Cost | None) -> None:
    """What is unknown adds nothing to the sums, and is counted apart."""
    if cost and (cost.known_usd or cost.usd is not None):
        counter("cost.usd", cost.known_usd)
        counter("cost.unusable_usd", cost.known_unusable_usd)
    if cost and cost.usd is None:
        counter("cost.unknown", 1)


def record(entries: Sequence[Entry]) -> Outputs:
    """The key and the value for the flow's task `record_cost`. Only runs that read the same batches share a key."""
    batches = ascii([(entry.provider, entry.batch_id, entry.created_at) for entry in entries])
    key = _KEY_PREFIX + hashlib.sha256(batches.encode()).hexdigest()[:14]
    return {"history": {"key": key, "value": as_json(entries)}} if entries else {}
