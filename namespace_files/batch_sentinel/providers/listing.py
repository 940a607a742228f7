"""Pages through an account's batches, and raises if the listing is incomplete."""

from collections.abc import Callable, Collection, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from ..errors import Failure, ProviderError
from ..model.batch import Batch
from ..transport.connection import Connection
from .base import Provider

MAX_PAGES = 2_000


class OddItem(NamedTuple):
    """An entry of the listing that is not a readable batch."""

    batch_id: str | None
    problem: str


def list_batches(provider: Provider, connection: Connection, back_to: float) -> Iterator[Batch | OddItem]:
    """Every batch created since `back_to`, and perhaps older ones, each once.

    Raises ProviderError where the listing fails, after yielding what came before.
    """
    return Listing(provider).read(connection, lambda: back_to)


def ended_among(provider: Provider, connection: Connection, batch_ids: Collection[str]) -> Iterator[str]:
    """Which of these batches have ended. It reads pages for as long as that takes fewer calls than asking for each."""
    unseen, cursor, pages = set(batch_ids), None, 0
    while pages < len(unseen) and (cursor or not pages):
        page = provider.page(connection, cursor)
        cursor, pages = page.next_cursor, pages + 1
        for item in page.items:
            if provider.id_in(item) in unseen and isinstance(batch := _describe(provider, item), Batch):
                unseen.discard(batch.id)
                if batch.ended:
                    yield batch.id
    for batch_id in sorted(unseen):
        try:
            if provider.describe(provider.retrieve(connection, batch_id)).ended:
                yield batch_id
        except ProviderError as error:
            if error.failure not in (Failure.NOT_FOUND, Failure.UNREADABLE):  # These two are about that batch alone.
                raise


class Listing:
    """One pass through the list. It can stop, and resume later from `cursor`."""

    def __init__(self, provider: Provider, cursor: str | None = None) -> None:
        self.cursor, self.ended = cursor, False
        self._provider, self._order = provider, _Order()
        self._seen: set[str] = set()
        self._cursors: set[str | None] = set()

    def read(self, connection: Connection, back_to: Callable[[], float]) -> Iterator[Batch | OddItem]:
        """`back_to` is called after each page, since the provider's clock is known only from its first reply."""
        return map(itemgetter(0), self.entries(connection, back_to))

    def entries(self, connection: Connection, back_to: Callable[[], float]) -> Iterator[tuple[Batch | OddItem, Any]]:
        """As `read`, each with the provider's own object."""
        for _ in range(MAX_PAGES):
            self._cursors.add(self.cursor)
            page, known = self._provider.page(connection, self.cursor), len(self._seen)
            for item in page.items:
                found = _describe(self._provider, item)
                identity = found.id if isinstance(found, Batch) else found.batch_id or repr(item)
                if identity not in self._seen:
                    self._seen.add(identity)
                    if isinstance(found, Batch):
                        self._order.note(found.created_at)
                    yield found, item
            far_enough = self._provider.lists_newest_first and self._order.has_passed(back_to())
            loops = page.next_cursor is not None and page.next_cursor in self._cursors and not far_enough
            if loops or (page.items and len(self._seen) == known):
                raise ProviderError(Failure.UNREADABLE, "The listing repeats itself and never reaches its next page")
            self.cursor, self.ended = page.next_cursor, page.next_cursor is None
            if self.ended or far_enough:
                return
        raise ProviderError(Failure.UNREADABLE, f"The listing is longer than the limit of {MAX_PAGES:,} pages")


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
