"""The digest of a request file, as a submission takes it: of the clean lines, however the file was saved."""

import hashlib
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from ..errors import UsageError
from ..model.batch import DIGEST_METADATA, FILE_METADATA, Batch
from .jsonl import read_blocks

Stamp = tuple[int, ...]  # It changes with a file's content, but not with its name.

_MOST_KNOWN = 1_000
# A job reads each of its files several times, and hashes it once.
_known: dict[Stamp, str] = {}


def stamp_of(path: Path) -> Stamp:
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns) if status else ()


def note_digest(path: Path, digest: str) -> None:
    """For a file that this process has just written."""
    _note(stamp_of(path), digest)


def known_digest(path: Path) -> str | None:
    return _known.get(stamp_of(path))


def digest_of(path: Path) -> str:
    if known := _known.get(stamp := stamp_of(path)):
        return known
    digest = hashlib.sha256()
    for lines in read_blocks(path, UsageError):
        digest.update(b"\n".join([*filter(None, map(bytes.strip, lines)), b""]))
    _note(stamp, digest.hexdigest())
    return digest.hexdigest()


def has_digest_among(path: Path, digests: Container[object]) -> bool:
    """Most files are clean as they are, which is quicker to prove."""
    if path.is_file() and not known_digest(path):
        with suppress(OSError), path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() in digests:
                return True
    return digest_of(path) in digests


def digest_on(batch: Batch) -> str | None:
    """The digest that its submission wrote. A script may have copied the metadata to a batch of another file."""
    named = batch.metadata.get(FILE_METADATA)
    return batch.metadata.get(DIGEST_METADATA) if not named or named in batch.input_files else None


def _note(stamp: Stamp, digest: str) -> None:
    if len(_known) >= _MOST_KNOWN:
        _known.clear()
    _known[stamp] = digest
