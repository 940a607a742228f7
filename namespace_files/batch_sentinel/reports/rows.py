"""What a report knows of one batch: from its results if they were read, and otherwise from the listing."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from ..clock import Clock
from ..model.batch import Batch, State
from ..model.failures import CANCELLED, EXPIRED
from ..prices.price_list import UNITS_PER_USD
from ..prices.rates import Pricing, Rates
from ..providers.account import Account
from ..settings import Settings
from ..times import DAY
from .accounts import Gap, read_accounts
from .history import Entry, History, owner_of, pipeline_for
from .period import Period

UNKNOWN_CAUSE, BATCH_FAILED = "unknown", "batch_failed"
# Without expired batches, the slowest would be left out. One that failed or was cancelled says nothing about speed.
_TIMED = (State.COMPLETED, State.EXPIRED)
_UNRUN = {State.EXPIRED: EXPIRED.code, State.CANCELLED: CANCELLED.code}


class Row(msgspec.Struct, gc=False):
    pipeline: str | None
    model: str | None
    day: int  # Since the epoch, in UTC.
    state: State | None  # None while it runs.
    requests: int | None
    failed: int | None = None
    errors: Mapping[str, int] | None = None
    turnaround: float | None = None
    usd: float = 0  # This and the next are as much as is known.
    unusable_usd: float = 0
    priced: bool = False
    waste_known: bool = False
    unread: bool = False  # It may have answers that nobody has checked.


def read_rows(
    accounts: Sequence[Account], settings: Settings, history: History, clock: Clock, period: Period
) -> tuple[list[Row], list[Gap]]:
    # A month is on the provider's clock, which may be behind ours.
    seconds = clock.now() - period.start + (DAY if period.end else 0)
    known_rates: dict[tuple[str, str | None, int], Rates | None] = {}

    def read(account: Account, batch: Batch, item: Any, _now: float) -> Row | None:
        if period.end and not period.has(batch.created_at):
            return None
        provider, pipeline = account.provider, pipeline_for(batch, account.name, settings.pipelines)
        pipeline = pipeline or history.submitted_in.get(batch.id)
        if batch.ended and (entry := history.entries.get((provider.name, batch.id, batch.created_at))):
            return _recorded(entry, pipeline)
        row = _listed(batch, pipeline)
        if row.state and not row.priced and (usage := provider.usage_in(item)):
            if (priced_as := (provider.name, batch.model, row.day)) not in known_rates:
                pricing = Pricing([provider.billing], batch.created_at, batch.model, settings.prices)
                known_rates[priced_as] = pricing.rates()
            if rates := known_rates[priced_as]:
                # The sum does not show whether some prompts were long enough for a dearer tier.
                row.usd = rates.price(usage, prompt=0) / UNITS_PER_USD
                row.priced = usage.input <= rates.short_prompt
        return row

    rows, gaps = read_accounts(accounts, clock, seconds, read)
    owners = set(map(owner_of, accounts))  # A provider forgets old batches, and a user can delete them.
    unlisted = [entry for key, entry in history.entries.items() if entry.owner in owners and key not in rows]
    return [*rows.values(), *(_recorded(entry) for entry in unlisted if period.has(entry.created_at))], gaps


def _recorded(entry: Entry, pipeline: str | None = None) -> Row:
    return Row(
        pipeline or entry.pipeline,
        entry.model,
        int(entry.created_at // DAY),
        entry.state,
        entry.requests,
        entry.unusable,
        entry.errors,
        _turnaround(entry.state, entry.created_at, entry.ended_at),
        entry.usd,
        entry.unusable_usd,
        entry.priced,
        entry.priced,
    )


def _listed(batch: Batch, pipeline: str | None) -> Row:
    row = Row(pipeline, batch.model, int(batch.created_at // DAY), None, batch.total)
    if not batch.ended:
        return row
    row.state, row.failed = batch.state, batch.unanswered
    row.turnaround = None if batch.created_on else _turnaround(batch.state, batch.created_at, batch.ended_at)
    row.unread = not batch.never_ran and batch.succeeded != 0
    if batch.never_ran:
        row.failed, row.priced, row.waste_known = batch.total, True, True
        row.errors = {(batch.errors[0].code if batch.errors else None) or BATCH_FAILED: batch.total or 0}
    elif row.failed:
        row.priced = row.waste_known = batch.succeeded == 0
        unrun = max(row.failed - (batch.failed or 0), 0) if batch.state in _UNRUN else 0
        causes = {UNKNOWN_CAUSE: row.failed - unrun, _UNRUN.get(batch.state, ""): unrun}
        row.errors = {code: count for code, count in causes.items() if count}
    return row


def _turnaround(state: State, created_at: float, ended_at: float | None) -> float | None:
    return max(ended_at - created_at, 0) if ended_at and state in _TIMED else None
