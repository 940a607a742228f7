"""Reads the accounts in parallel, within one time limit. It changes nothing at a provider."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from dataclasses import replace as changed
from math import inf
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ..clock import Clock
from ..errors import Failure, ProviderError, TransientError
from ..model.batch import Batch, State
from ..providers.account import Account
from ..providers.listing import Listing, OddItem
from ..results.counts import count_requests
from ..results.diagnosis import head_of, most_common_error
from ..times import DAY, MINUTE, span
from ..transport.connection import Connection

# The longest window of any provider is 7 days, so a batch that keeps to it and ended in the lookback is no older.
REACH_BEYOND_LOOKBACK = 8 * DAY
TIME_LIMIT = 10 * MINUTE
_SWEEP_LIMIT = 4 * MINUTE
# The key may now belong to another project, or the list may have skipped a batch.
_SWEEP_EVERY = DAY
T = TypeVar("T")


class Ending(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    seen_at: float | None = None  # By the first run that no longer found it open.
    files: tuple[str, ...] = ()  # Those that were counted. An error file can be named after the output file.
    counts: tuple[int, int, int] | None = None  # In all, succeeded, failed.
    deep: bool = False  # It is too old for the usual listing to reach, so it is read by id while it is in view.

    def added_to(self, batch: Batch) -> Batch:
        batch = replace(batch, ended_at=batch.ended_at or self.seen_at)
        if self.counts is None or self.files != batch.result_files or batch.unanswered is not None:
            return batch
        total, succeeded, failed = self.counts
        return replace(batch, total=total, succeeded=succeeded, failed=failed)


class Sweep(msgspec.Struct, frozen=True, omit_defaults=True):
    """The search of an account's whole list for unfinished batches, which can take several runs."""

    listed_at: float  # When its recent batches were last listed. The next run pages back at least that far.
    ended_at: float | None = None  # When the end of the list was last reached.
    cursor: str | None = None  # Where to continue.


@dataclass
class View:
    """What was seen of one account."""

    account: Account
    batches: list[Batch] = field(default_factory=list)
    odd_items: list[OddItem] = field(default_factory=list)
    # Open when last seen, and now unknown to the provider.
    vanished: list[str] = field(default_factory=list)
    # Why the view of its recent batches is partial.
    problem: ProviderError | None = None
    # Of the ended batches in view, by id.
    endings: dict[str, Ending] = field(default_factory=dict)
    # The provider's clock minus ours.
    skew: float = 0
    sweep: Sweep | None = None
    # Why its oldest batches have never been read.
    unswept: ProviderError | None = None

    def add(self, item: Batch | OddItem) -> None:
        if isinstance(item, Batch):
            self.batches.append(item)
        else:
            self.odd_items.append(item)

    @property
    def ids(self) -> set[str | None]:
        return {batch.id for batch in self.batches} | {item.batch_id for item in self.odd_items}


def survey(
    accounts: Sequence[Account],
    clock: Clock,
    *,
    since: Callable[[View], float],
    expected: float,
    follow: Mapping[str, Collection[str]],
    endings: Mapping[str, Mapping[str, Ending]],
    sweeps: Mapping[str, Sweep],
) -> list[View]:
    """`since` gives the start of a view on its provider's clock. The last `expected` seconds are listed in any case.

    The rest is by account, from earlier runs. `follow` has the batches that were open, which are read by id should
    the listing not reach them.
    """
    started = clock.now()
    deadline = started + TIME_LIMIT

    def settled(view: View) -> View:
        return _settled(view, follow.get(view.account.name, ()), since(view), started + view.skew)

    def list_recent(view: View, connection: Connection, listing: Listing) -> None:
        def back_to() -> float:
            view.skew = connection.skew
            last_listed = view.sweep.listed_at if view.sweep else inf
            return min(since(view), started + view.skew - expected, last_listed) - REACH_BEYOND_LOOKBACK

        try:
            for item in listing.read(connection, back_to):
                view.skew = connection.skew
                view.add(item)
        finally:
            view.skew = connection.skew

    def read(view: View) -> None:
        account, listing = view.account, Listing(view.account.provider)
        try:
            with account.connect(clock, deadline=deadline) as connection:
                list_recent(view, connection, listing)
                sweep = _sweep(view, listing, clock, deadline, since(view), started + view.skew)
                if account.provider.lists_in_brief:
                    _read_in_full(view, connection, since(view))
                _follow(view, connection, follow.get(account.name, ()))
                view.problem, view.sweep = None, sweep
                if account.provider.may_omit_counts:
                    _count(view, connection, settled(view), since(view))
        except ProviderError as error:
            view.problem = error

    # Each view is partial until its listing has been read.
    late = ProviderError(Failure.UNAVAILABLE, f"The time limit of {span(TIME_LIMIT)} for reading this account ran out")
    views = [
        View(account, problem=late, endings=dict(endings.get(account.name, {})), sweep=sweeps.get(account.name))
        for account in accounts
    ]
    in_parallel(read, views, TIME_LIMIT)
    return list(map(settled, views))


def _sweep(view: View, listing: Listing, clock: Clock, deadline: float, since: float, now: float) -> Sweep:
    """Reads on from the recent batches, in time of its own, so that the size of an account cannot hide those."""
    before = view.sweep or Sweep(now)
    if listing.ended:
        return Sweep(now, now)
    if before.ended_at and not before.cursor and 0 <= now - before.ended_at < _SWEEP_EVERY:
        return Sweep(now, before.ended_at)
    if before.cursor:
        listing = Listing(view.account.provider, before.cursor)
    listed, odd_items, seconds = view.ids, len(view.odd_items), min(_SWEEP_LIMIT, (deadline - clock.now()) / 2)
    try:
        with view.account.connect(clock, deadline=clock.now() + seconds) as connection:
            for item in listing.read(connection, lambda: -inf):
                if isinstance(item, OddItem):
                    wanted = item.batch_id not in listed
                else:
                    wanted = item.id not in listed and (not item.ended or item.latest_end >= since)
                if wanted:
                    view.add(item)
    except ProviderError as error:
        view.unswept = None if before.ended_at else error
        # A cursor can lapse, as when its batch is deleted.
        lapsed = listing.cursor == before.cursor and error.http_status and not isinstance(error, TransientError)
        return Sweep(now, before.ended_at, None if lapsed else listing.cursor)
    # An entry that cannot be read may be unfinished, so the next run must reach it too.
    return Sweep(now, now - _SWEEP_EVERY if len(view.odd_items) > odd_items else now)


def _settled(view: View, were_open: Collection[str], since: float, now: float) -> View:
    """A copy that no thread writes to, with what is known of each ending added to its batch."""
    known = view.endings.copy()
    settled = changed(view, batches=[], odd_items=view.odd_items.copy(), vanished=view.vanished.copy())
    settled.endings = known if settled.problem else {}
    for batch in view.batches.copy():
        ending = known.get(batch.id)
        if ending is None and batch.ended_at is None and batch.id in were_open:
            ending = Ending(seen_at=now)
        if batch.ended:
            batch = ending.added_to(batch) if ending else batch
            if batch.latest_end - batch.created_at > REACH_BEYOND_LOOKBACK:
                ending = replace(ending or Ending(), deep=True)
            if ending and batch.latest_end >= since:
                settled.endings[batch.id] = ending
        settled.batches.append(batch)
    return settled


def _count(view: View, connection: Connection, settled: View, since: float) -> None:
    """A batch whose files cannot be read in time stays without counts, which is a finding."""
    for index, batch in sorted(enumerate(settled.batches), key=lambda pair: -pair[1].latest_end):
        uncounted = batch.state is State.COMPLETED and batch.unanswered is None
        if not (uncounted and batch.result_files and batch.latest_end >= since):
            continue
        try:
            total, succeeded, failed, doubt = count_requests(view.account.provider, connection, batch)
        except ProviderError as error:
            view.batches[index] = replace(batch, uncounted=f"Its results could not be read. {error}")
            continue
        if doubt is None:
            ending = settled.endings.get(batch.id, Ending())
            view.endings[batch.id] = replace(ending, files=batch.result_files, counts=(total, succeeded, failed))
        elif failed:  # At least this share failed, which may be more than a warning.
            view.batches[index] = replace(batch, uncounted=doubt, total=total, succeeded=succeeded, failed=failed)
        else:
            view.batches[index] = replace(batch, uncounted=doubt)


def _read_in_full(view: View, connection: Connection, since: float) -> None:
    """A completed batch that is listed without results may still have them."""
    provider = view.account.provider
    for listed in view.batches.copy():
        if listed.state is State.COMPLETED and not listed.result_files and listed.latest_end >= since:
            view.batches.remove(listed)
            try:
                view.batches.append(provider.describe(provider.retrieve(connection, listed.id)))
            except ProviderError as error:
                view.odd_items.append(OddItem(listed.id, str(error)))


def _follow(view: View, connection: Connection, were_open: Collection[str]) -> None:
    provider, listed = view.account.provider, view.ids
    deep = (batch_id for batch_id, ending in view.endings.items() if ending.deep)
    for batch_id in (each for each in dict.fromkeys([*were_open, *deep]) if each not in listed):
        try:
            view.batches.append(provider.describe(provider.retrieve(connection, batch_id)))
        except ProviderError as error:
            if error.failure is not Failure.NOT_FOUND:
                raise
            if batch_id in were_open:
                view.vanished.append(batch_id)


def diagnose(account: Account, batch: Batch, clock: Clock, deadline: float) -> str:
    """A sentence on the most common error at the start of the batch's error file. The finding stands without it."""
    # Some providers put failures among the answers.
    if not (file := batch.error_file or (batch.failed and batch.output_file)):
        return ""
    try:
        with account.connect(clock, deadline=deadline) as connection:
            head = head_of(account.provider, connection, batch, file)
            error = most_common_error(account.provider, connection, batch, head)
    except ProviderError:
        return "Its errors could not be read."
    if error is None:
        return ""
    return f"Most common error{'' if error.count == batch.lost else ' among those read'} ({error.count:,}): {error}."


def in_parallel(work: Callable[[T], None], items: Iterable[T], seconds: float) -> None:
    """Work that runs out of time is abandoned, so it must store what it has found where the caller can see it.

    A socket's timeout cannot do this: it restarts with each byte, and does not cover the name lookup.
    """

    def run(item: T, done: Future[None]) -> None:
        try:
            work(item)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    jobs = [(item, Future[None]()) for item in items]
    for job in jobs:
        # An executor's threads would hold up the process at its exit.
        threading.Thread(target=run, args=job, daemon=True).start()
    for done in wait([future for _, future in jobs], seconds).done:
        done.result()
