"""What the state folder has for the sentinel: submissions, jobs, and the batches that were collected."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..files import state_folder
from ..providers.account import Account
from ..sentinel.records import COLLECTION_KEPT_FOR, JobRecord, Records, collection_name
from .local import ManifestFile
from .manifest import Manifest
from .state_folder import intents_of
from .traces import job_record, metadata_of


def in_state_folder(accounts: Sequence[Account]) -> Records:
    metadata = {
        (account.name, intent.batch_id): metadata_of(intent.mark, intent.labels)
        for account in accounts
        for _, intent in intents_of(account)
        if intent.batch_id
    }
    try:
        return Records(metadata, dict(_jobs()), {path.name for path in _files_in(_collections())})
    except OSError as error:
        return Records(metadata, problem=f"{error.filename} cannot be read: {error.strerror}")


def _jobs() -> Iterator[tuple[str, JobRecord]]:
    """By id. A job whose manifest is damaged is judged by its batches alone."""
    return ((each.id, job_record(each, cancelled=place.cancellation.exists())) for place, each in _manifests())


def job_with(batch_id: str) -> str | None:
    """The key of the job that has this batch. Not every batch shows that itself."""
    with suppress(OSError):
        return next((each.key for _, each in _manifests() if any(p.batch_id == batch_id for p in each.parts)), None)
    return None


def _manifests() -> Iterator[tuple[ManifestFile, Manifest]]:
    for place in (ManifestFile(path.stem) for path in _files_in(state_folder() / "jobs") if path.suffix == ".json"):
        if isinstance(manifest := place.read(), Manifest):
            yield place, manifest


def note_collected(account: Account, batch_id: str) -> None:
    """A failure costs only a warning from the sentinel, and is ignored."""
    with suppress(OSError):
        _collections().mkdir(mode=0o700, parents=True, exist_ok=True)
        (newest := _collections() / collection_name(account, batch_id)).touch()
        oldest = newest.stat().st_mtime - COLLECTION_KEPT_FOR
        for path in (each for each in _collections().iterdir() if each.stat().st_mtime < oldest):
            path.unlink()


def _collections() -> Path:
    return state_folder() / "collected"


def _files_in(folder: Path) -> list[Path]:
    return list(folder.iterdir()) if folder.is_dir() else []
