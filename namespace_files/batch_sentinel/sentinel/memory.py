"""What earlier runs told people, and saw running."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from ..providers.batch import Batch
from ..times import DAY
from .endings import Ending
from .report import Scope, Status, Subject
from .survey import View

_LONGEST_CATCH_UP = 30 * DAY


class Alert(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A finding that was delivered."""

    scope: Scope
    account: str | None = None
    name: str | None = None
    pipeline: str | None = None
    rule: str
    severity: Status
    told_at: float

    @property
    def subject(self) -> Subject:
        return Subject(self.scope, self.account, self.name)


class OpenBatch(msgspec.Struct, frozen=True, omit_defaults=True):
    seen_at: float
    done: int = 0
    done_since: float | None = None


class Bookmark(msgspec.Struct, frozen=True):
    """How far an account has been seen whole, and all news of it told."""

    at: float
    failing: list[str] = []  # The batches whose failures have been weighed in a pool.


class Memory(msgspec.Struct, frozen=True):
    version: Literal[1]
    alerts: list[Alert] = []
    open: dict[str, dict[str, OpenBatch]] = {}  # By account, then id.
    endings: dict[str, dict[str, Ending]] = {}  # Likewise.
    bookmarks: dict[str, Bookmark] = {}

    @property
    def unmoved_since(self) -> dict[tuple[str, str], float]:
        return {
            (account, batch_id): entry.done_since
            for account, batches in self.open.items()
            for batch_id, entry in batches.items()
            if entry.done_since
        }


EMPTY = Memory(1)


def with_bookmarks(memory: Memory, accounts: Iterable[str], since: float) -> Memory:
    """An account that was never judged starts at `since`."""
    earliest = since - _LONGEST_CATCH_UP
    marks = {name: memory.bookmarks.get(name, Bookmark(since)) for name in accounts}
    return replace(memory, bookmarks={name: replace(mark, at=max(mark.at, earliest)) for name, mark in marks.items()})


def with_open_batches(memory: Memory, views: Sequence[View], forget_before: float, now: float) -> Memory:
    """A batch is followed until it is seen to have ended, or has been missing since `forget_before`."""
    by_account = {}
    for view in views:
        before = memory.open.get(view.account.name, {})
        entries = {name: entry for name, entry in before.items() if view.problem or entry.seen_at >= forget_before}
        for batch in view.batches:
            if batch.ended:
                entries.pop(batch.id, None)
            else:
                entries[batch.id] = _progress(batch, before.get(batch.id), now)
        by_account[view.account.name] = entries
    return replace(memory, open=by_account, endings={view.account.name: view.endings for view in views if view.endings})


def _progress(batch: Batch, before: OpenBatch | None, now: float) -> OpenBatch:
    done = (batch.succeeded or 0) + (batch.failed or 0)
    # Counts that have never moved may be counts that move only at the end.
    if not done:
        return OpenBatch(now)
    return OpenBatch(now, done, before.done_since if before and before.done == done else now)
