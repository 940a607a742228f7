"""Cancels batches, or a job. Nothing else in the package cancels."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from ..clock import Clock
from ..errors import Failure, ProviderError, UsageError
from ..model.batch import Batch, State
from ..model.marks import mark_in
from ..model.names import stands_for
from ..providers.account import Account
from ..providers.listing import list_batches
from ..verification.job_receipt import Stage
from . import state_folder as records
from .local import ManifestFile
from .manifest import Manifest
from .preflight import submission_of
from .record import REMEMBERED_FOR, intent_on


class Target(NamedTuple):
    account: Account
    batch: Batch


class Cancelled(msgspec.Struct, frozen=True, kw_only=True):
    batch_id: str
    account: str
    status_before: str
    cancelled: bool
    problem: str | None = None


class Found(NamedTuple):
    targets: list[Target]
    jobs: list[ManifestFile]  # Those whose run could still submit more.
    doubts: list[str]  # Why a batch may be missed.


def is_running(batch: Batch) -> bool:
    return not batch.ended and batch.state is not State.CANCELLING


def find_key(accounts: list[Account], key: str, clock: Clock) -> Found:
    """The key's running batches: by this machine's manifest and records, and by the batches' metadata."""
    found, known = Found([], [], []), False
    for account in (each for each in accounts if each.provider.submission):
        try:
            known |= _search(account, key, clock, found)
        except ProviderError as error:
            found.doubts.append(f"The account {account.name} could not be searched. {error}. {account.fix_for(error)}")
    if not (known or found.doubts):
        raise UsageError(
            f"No job or batch has the key {key}. Where batches have no metadata, only the machine that submitted "
            "them knows their key: cancel them by their ids."
        )
    return found


def _search(account: Account, key: str, clock: Clock, found: Found) -> bool:
    """Adds to `found`, and says whether the account knows the key."""
    place, provider = ManifestFile.of(account, key), account.provider
    stored = place.read()
    manifest = stored if isinstance(stored, Manifest) else None
    found.jobs.extend([place] if manifest and _may_submit(manifest) else [])
    open_part = manifest.open_part if manifest else None
    ids = {str(part.batch_id) for part in manifest.at_stage(Stage.SENT)} if manifest else set()
    own = [records.record_of(account, each) for each in {key, open_part.key if open_part else key}]
    ids |= {str(record.last.batch_id) for record in own if record.last}
    batches: dict[str, Batch] = {}
    with account.connect(clock) as connection:
        if has_metadata := submission_of(provider.name).has_metadata:
            listed = list_batches(provider, connection, clock.now() - REMEMBERED_FOR)
            batches = {each.id: each for each in listed if isinstance(each, Batch) and _belongs(each, key)}
        for batch_id in sorted(ids - batches.keys()):
            try:
                batches[batch_id] = provider.describe(provider.retrieve(connection, batch_id))
            except ProviderError as error:
                if error.failure is not Failure.NOT_FOUND:
                    raise
    if not has_metadata and (isinstance(stored, str) or any(record.open for record in own)):
        cause = stored if isinstance(stored, str) else "A create call has no known outcome"
        found.doubts.append(
            f"{cause}, so a batch may be missed. Look in {provider.title}'s console, and cancel it by its id."
        )
    found.targets.extend(Target(account, batch) for batch in batches.values() if is_running(batch))
    return bool(stored or batches)


def _may_submit(manifest: Manifest) -> bool:
    """One that stopped early, as at its budget, would go on once that is raised."""
    return not manifest.finished or (manifest.cancelled_with is None and any(manifest.gaps()))


def _belongs(batch: Batch, key: str) -> bool:
    mark = mark_in(batch.metadata)
    return bool(intent_on(batch, key) or (mark and stands_for(mark.key, key)))


@contextmanager
def stopped(job: ManifestFile) -> Iterator[None]:
    """Waits for a submission that is under way. The run submits nothing after this."""
    job.cancellation.touch()
    with job.lock("submit"):
        yield


def cancel(target: Target, clock: Clock) -> Cancelled:
    account, batch = target
    problem, running = None, is_running(batch)
    if running:
        try:
            with account.connect(clock) as connection:
                try:
                    submission_of(account.provider.name).cancel(connection, batch.id)
                except ProviderError:  # It may have ended meanwhile, or only the reply was lost.
                    batch = account.provider.describe(account.provider.retrieve(connection, batch.id))
                    if is_running(batch):
                        raise
                    running = batch.state in (State.CANCELLING, State.CANCELLED)
        except ProviderError as error:
            problem = f"{error}. {account.fix_for(error, 'cancel')}"
    return Cancelled(
        batch_id=batch.id,
        account=account.name,
        status_before=batch.status,
        cancelled=running and not problem,
        problem=problem,
    )
