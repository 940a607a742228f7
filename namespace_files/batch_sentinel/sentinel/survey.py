"""Reads the accounts, side by side and within one time limit. It only ever reads."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ..clock import Clock
from ..errors import Failure, ProviderError
from ..providers.account import Account
from ..providers.batch import Batch
from ..providers.files import read_head
from ..providers.http import Connection
from ..providers.listing import OddItem, list_batches
from ..results.errors import commonest_error
from ..times import DAY, MINUTE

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


def survey(
    accounts: Sequence[Account], back_to: float, follow: Mapping[str, Collection[str]], clock: Clock
) -> list[View]:
    """`follow` has, by account, the open batches to read by id should the listing not reach them."""
    deadline = clock.now() + TIME_LIMIT

    def read(account: Account) -> View:
        view = View(account)
        try:
            with account.connect(clock, deadline=deadline) as connection:
                for item in list_batches(account.provider, connection, back_to):
                    if isinstance(item, Batch):
                        view.batches.append(item)
                    else:
                        view.odd_items.append(item)
                _follow(view, connection, follow.get(account.name, ()))
        except ProviderError as error:
            view.problem = error
        return view

    with ThreadPoolExecutor(len(accounts)) as threads:
        return list(threads.map(read, accounts))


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
    if not batch.error_file:
        return ""
    try:
        with account.connect(clock, deadline=deadline) as connection:
            head = read_head(account.provider, connection, batch.error_file)
    except ProviderError:
        return "Its errors could not be read."
    if error := commonest_error(account.provider.line_format, head):
        sample = "" if error.count == batch.lost else " among those read"
        return f"Commonest error{sample} ({error.count:,}): {error.code}: {error.message.rstrip('.')}."
    return ""
