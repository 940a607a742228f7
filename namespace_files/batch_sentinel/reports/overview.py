"""Every account's batches, newest first."""

from collections.abc import Sequence
from typing import Any

import msgspec

from ..clock import Clock
from ..model.batch import Batch, State
from ..providers.account import Account
from ..settings import Settings
from ..times import iso
from .accounts import Gap, read_accounts
from .history import History, pipeline_for


class ListedBatch(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """What the provider does not show is None."""

    batch_id: str
    account: str
    status: str  # The provider's own word.
    state: State
    pipeline: str | None
    model: str | None
    requests: int | None
    succeeded: int | None
    failed: int | None
    created_at: str
    age_seconds: int
    seconds_left: int | None  # Until its deadline, while it runs. Negative once that has passed.


class BatchList(msgspec.Struct, frozen=True, kw_only=True):
    complete: bool
    gaps: list[Gap]
    batches: list[ListedBatch]


def list_accounts(
    accounts: Sequence[Account],
    settings: Settings,
    history: History,
    clock: Clock,
    seconds: float | None,
    *,
    running: bool,
) -> BatchList:
    def listed(account: Account, batch: Batch, _item: Any, now: float) -> ListedBatch | None:
        if running and batch.ended:
            return None
        entry = history.entries.get((account.provider.name, batch.id, batch.created_at))
        pipeline = pipeline_for(batch, account.name, settings.pipelines) or history.submitted_in.get(batch.id)
        return ListedBatch(
            batch_id=batch.id,
            account=account.name,
            status=batch.status,
            state=batch.state,
            pipeline=pipeline or (entry.pipeline if entry else None),
            model=batch.model or (entry.model if entry else None),
            requests=batch.total if batch.total or batch.ended else None,  # It is 0 until the batch is validated.
            succeeded=batch.succeeded,
            failed=batch.failed,
            created_at=batch.created_on or iso(batch.created_at),
            age_seconds=round(max(now - batch.created_at, 0)),
            seconds_left=None if batch.ended or batch.deadline is None else round(batch.deadline - now),
        )

    batches, gaps = read_accounts(accounts, clock, seconds, listed)
    return BatchList(complete=not gaps, gaps=gaps, batches=sorted(batches.values(), key=lambda each: each.age_seconds))
