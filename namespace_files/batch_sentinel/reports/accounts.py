"""Lists the accounts side by side, within one time limit, and says which could not be read in full."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, Generic, TypeVar

import msgspec

from ..clock import Clock
from ..errors import Failure, ProviderError
from ..model.batch import Batch
from ..providers.account import Account
from ..providers.listing import Listing
from ..sentinel.survey import TIME_LIMIT, in_parallel
from ..text import counted
from ..times import span
from .history import Key

T = TypeVar("T")
# Makes a row from a batch, its entry in the listing, and the time on its provider's clock. None leaves it out.
Reader = Callable[[Account, Batch, Any, float], T | None]


class Gap(msgspec.Struct, frozen=True):
    """Why some batches may be absent."""

    account: str
    message: str
    next_step: str

    def __str__(self) -> str:
        return f"{self.message} {self.next_step}"


@dataclass
class _Reading(Generic[T]):
    account: Account
    problem: ProviderError | None
    rows: dict[Key, T | None] = field(default_factory=dict)
    odd_items: list[str] = field(default_factory=list)


def read_accounts(
    accounts: Sequence[Account], clock: Clock, seconds: float | None, reader: Reader[T]
) -> tuple[dict[Key, T], list[Gap]]:
    """The batches that were created in the last `seconds`, or all. One that two accounts list counts once."""
    started = clock.now()

    def read(reading: _Reading[T]) -> None:
        account, provider = reading.account, reading.account.provider
        try:
            with account.connect(clock, deadline=started + TIME_LIMIT) as connection:
                since, name = started - (seconds or inf), provider.name
                for found, item in Listing(provider).entries(connection, lambda: since + connection.skew):
                    if not isinstance(found, Batch):
                        reading.odd_items.append(found.problem)
                    elif found.created_at >= since + (skew := connection.skew):
                        reading.rows[name, found.id, found.created_at] = reader(account, found, item, started + skew)
            reading.problem = None
        except ProviderError as error:
            reading.problem = error

    late = ProviderError(Failure.UNAVAILABLE, f"The time limit of {span(TIME_LIMIT)} for reading this account ran out")
    readings = [_Reading[T](account, late) for account in accounts]
    in_parallel(read, readings, TIME_LIMIT)
    gaps = [gap for reading in readings if (gap := _gap(reading))]
    rows: dict[Key, T | None] = {}
    for reading in reversed(readings):  # So that the first account which lists a batch has it.
        rows |= reading.rows
    return {key: row for key, row in rows.items() if row is not None}, gaps


def _gap(reading: _Reading[T]) -> Gap | None:
    account = reading.account
    if problem := reading.problem:
        unread = "was read only in part" if reading.rows else "could not be read"
        return Gap(account.name, f"The account {account.name} {unread}. {problem}.", account.fix_for(problem))
    if odd := reading.odd_items:
        listed = f"The account {account.name} lists {counted(len(odd), 'entry', 'entries')} that cannot be read."
        return Gap(account.name, f"{listed} {odd[0]}.", account.fix_for(Failure.UNREADABLE))
    return None
