"""An account's batches, newest first, with pages that cost the same at any depth."""

from bisect import bisect_left, insort
from typing import NamedTuple

from .batch import Batch
from .wire import ApiError


class Entry(NamedTuple):
    created_at: float
    serial: int  # breaks ties, so that comparing entries never reaches the item
    id: str
    item: Batch | object


class Listing:
    def __init__(self) -> None:
        self.oldest_first: list[Entry] = []
        self._by_id: dict[str, Entry] = {}

    def add(self, batch_id: str, created_at: float, item: object) -> None:
        if batch_id in self._by_id:
            raise ValueError(f"The account already has a batch {batch_id}.")
        self._by_id[batch_id] = entry = Entry(created_at, len(self._by_id), batch_id, item)
        insort(self.oldest_first, entry)

    def find(self, batch_id: str) -> Entry:
        if batch_id not in self._by_id:
            raise ApiError(404, f"No batch found with id '{batch_id}'.")
        return self._by_id[batch_id]

    def older(self, than: str | None, limit: int) -> tuple[list[Entry], bool]:
        """A page, and whether there is more beyond it."""
        stop = self._position(than) if than else len(self.oldest_first)
        return self.oldest_first[max(0, stop - limit) : stop][::-1], stop > limit

    def newer(self, than: str, limit: int) -> tuple[list[Entry], bool]:
        start = self._position(than) + 1
        return self.oldest_first[start : start + limit][::-1], start + limit < len(self.oldest_first)

    def _position(self, batch_id: str) -> int:
        return bisect_left(self.oldest_first, self.find(batch_id))
