"""Reads the accounts, side by side and within one time limit. It only ever reads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ..clock import Clock
from ..errors import Failure, ProviderError
from ..providers.account import Account
from ..providers.batch import Batch, State
from ..providers.files import read_head
from ..providers.http import Connection
from ..providers.listing import OddItem, list_batches
from ..results.counting import count_requests
from ..results.tally import commonest_error
from ..times import DAY, MINUTE, span
from .endings import Ending
from .threads import side_by_side

# The longest window of any provider is 7 days, so a batch that ended within the lookback is no older than this.
REACH_BEYOND_LOOKBACK = 8 * DAY
TIME_LIMIT = 10 * MINUTE


@dataclass
class View:
    """What was seen of one account."""

    account: Account
    batches: list[Batch] = field(default_factory=list)
    odd_items: list[OddItem] = field(default_factory=list)
    # Open when last seen, and now unknown to the provider.
    vanished: list[str] = field(default_factory=list)
    # Why the view is partial.
    problem: ProviderError | None = None
    # Of the ended batches in view, by id.
    endings: dict[str, Ending] = field(default_factory=dict)


def survey(
    accounts: Sequence[Account],
    clock: Clock,
    *,
    since: float,
    back_to: float,
    follow: Mapping[str, Collection[str]],
    endings: Mapping[str, Mapping[str, Ending]],
) -> list[View]:
    """The lookback starts at `since`. `follow` and `endings` are by account, from earlier runs.

    `follow` has the batches that were open, which are read by id should the listing not reach them.
    """
    started = clock.now()

    def read(view: View) -> None:
        account = view.account
        try:
            with account.connect(clock, deadline=started + TIME_LIMIT) as connection:
                for item in list_batches(account.provider, connection, back_to):
                    if isinstance(item, Batch):
                        view.batches.append(item)
                    else:
                        view.odd_items.append(item)
                if account.provider.lists_in_brief:
                    _read_in_full(view, connection, since)
                _follow(view, connection, follow.get(account.name, ()))
                view.problem = None
                if account.provider.may_omit_counts:
                    _count(view, connection, _settled(view, follow.get(account.name, ()), since, started), since)
        except ProviderError as error:
            view.problem = error

    # Each view is partial until its listing has been read to the end.
    late = ProviderError(Failure.UNAVAILABLE, f"The time limit of {span(TIME_LIMIT)} for reading this account ran out")
    views = [View(account, problem=late, endings=dict(endings.get(account.name, {}))) for account in accounts]
    side_by_side(read, views, TIME_LIMIT)
    return [_settled(view, follow.get(view.account.name, ()), since, started) for view in views]


def _settled(view: View, were_open: Collection[str], since: float, now: float) -> View:
    """A copy that no thread writes to, with what is known of each ending added to its batch."""
    problem, known = view.problem, view.endings.copy()
    settled = View(view.account, [], view.odd_items.copy(), view.vanished.copy(), problem, known if problem else {})
    for batch in view.batches.copy():
        ending = known.get(batch.id)
        if ending is None and batch.ended_at is None and batch.id in were_open:
            ending = Ending(seen_at=now)
        if ending and batch.ended:
            batch = ending.added_to(batch)
            if batch.latest_end >= since:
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
    """A completed batch that is listed without results may have them all the same."""
    provider = view.account.provider
    for listed in view.batches.copy():
        if listed.state is State.COMPLETED and not listed.result_files and listed.latest_end >= since:
            view.batches.remove(listed)
            try:
                view.batches.append(provider.describe(provider.retrieve(connection, listed.id)))
            except ProviderError as error:
                view.odd_items.append(OddItem(listed.id, str(error)))


def _follow(view: View, connection: Connection, batch_ids: Collection[str]) -> None:
    provider = view.account.provider
    listed = {batch.id for batch in view.batches} | {item.batch_id for item in view.odd_items}
    for batch_id in (each for each in batch_ids if each not in listed):
        try:
            view.batches.append(provider.describe(provider.retrieve(connection, batch_id)))
        except ProviderError as error:
            if error.failure is not Failure.NOT_FOUND:
                raise
            view.vanished.append(batch_id)


def diagnose(account: Account, batch: Batch, clock: Clock, deadline: float) -> str:
    """A sentence on the commonest error at the start of the batch's error file. The finding stands without it."""
    # Mistral can put failures among the answers.
    if not (file := batch.error_file or (batch.failed and batch.output_file)):
        return ""
    try:
        with account.connect(clock, deadline=deadline) as connection:
            head = read_head(account.provider, connection, file)
    except ProviderError:
        return "Its errors could not be read."
    if error := commonest_error(account.provider.line_format, head):
        sample = "" if error.count == batch.lost else " among those read"
        return f"Commonest error{sample} ({error.count:,}): {error.code}: {error.message.rstrip('.')}."
    return ""
