"""Pages through an account's batches, and says so when it did not reach the end."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import Failure, ProviderError
from .base import Provider
from .batch import Batch
from .http import Connection

MAX_PAGES = 2_000


class OddItem(NamedTuple):
    """An entry of the listing that is not a readable batch."""

    batch_id: str | None
    problem: str


def list_batches(provider: Provider, connection: Connection, back_to: float) -> Iterator[Batch | OddItem]:
    """Every batch created since `back_to`, and perhaps older ones, each once.

    Raises ProviderError where the listing breaks off, after yielding what came before.
    """
    seen: set[str] = set()
    cursors: set[str | None] = set()
    cursor: str | None = None
    order = _Order()
    for _ in range(MAX_PAGES):
        cursors.add(cursor)
        page = provider.page(connection, cursor)
        known = len(seen)
        for item in page.items:
            found = _describe(provider, item)
            identity = found.id if isinstance(found, Batch) else found.batch_id or repr(item)
            if identity not in seen:
                seen.add(identity)
                if isinstance(found, Batch):
                    order.note(found.created_at)
                yield found
        repeated = bool(page.items) and len(seen) == known
        far_enough = provider.lists_newest_first and order.has_passed(back_to)
        if not repeated and (page.next_cursor is None or far_enough):
            return
        if repeated or page.next_cursor in cursors:
            raise ProviderError(Failure.UNREADABLE, "The listing repeats itself instead of going on to its next page")
        cursor = page.next_cursor
    raise ProviderError(Failure.UNREADABLE, f"The listing goes on past the limit of {MAX_PAGES:,} pages")


def _describe(provider: Provider, item: Any) -> Batch | OddItem:
    try:
        return provider.describe(item)
    except ProviderError as error:
        return OddItem(provider.id_in(item), str(error))


class _Order:
    """A compatible server may not list newest first, so an old batch ends the listing only if the order holds."""

    def __init__(self) -> None:
        self._first: float | None = None
        self._last = float("inf")
        self._descending = True

    def note(self, created_at: float) -> None:
        self._descending &= created_at <= self._last
        self._first, self._last = self._first or created_at, created_at

    def has_passed(self, time: float) -> bool:
        return self._descending and self._last < time and self._last != self._first
