"""A result folder: which batch it belongs to, and how its files are replaced together without losing results."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Self

import msgspec

from ..errors import UsageError, write_error
from ..files import locked, signals_deferred
from ..model.answer import Outcome
from ..model.marks import job_name
from ..text import one_line
from .jsonl import BLOCK_BYTES, read_lines
from .summary import (
    INCOMPLETE_FILE,
    REJECTED_FILE,
    RETRY_FILE,
    SUMMARY_FILE,
    UNKNOWN_ID,
    USABLE_FILE,
    FileSize,
    Summary,
)

_LINE_FILES = (USABLE_FILE, REJECTED_FILE, RETRY_FILE)
_NAMES = (*_LINE_FILES, SUMMARY_FILE, INCOMPLETE_FILE)
_MAX_SUMMARY_BYTES = 2**20
_EMPTY_FILE_DIGEST = f"sha256:{hashlib.sha256().hexdigest()}"
# The start of a line that we wrote for a request, where the provider gave none that can be read.
_ID_ALONE = re.compile(rb'\{"\w+":"(?:[^"\\]|\\.)*"')
_FOLDER_FIX = "Use a separate folder for each batch or job."


class Output:
    """One JSONL file being written. Without a folder it writes nothing.

    While it only repeats a download, nothing is written. If that lasts to the end, it is a hard link to that file.
    """

    def __init__(self, folder: Path | None, name: str) -> None:
        self._path = folder / name if folder else None
        if self._path:
            self._path.unlink(missing_ok=True)  # An earlier pass may have left a link.
        self._file = self._path.open("wb") if self._path else None
        self._lines = self._bytes = 0
        self._repeated: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._file or nullcontext():
            link = None if error else self._link()
            if not (error or link):
                self._catch_up()
        if link and self._path:
            link.replace(self._path)

    def write(self, lines: list[bytes]) -> None:
        if self._file and lines:
            self._catch_up()
            self._lines += len(lines)
            self._bytes += self._file.write(b"".join(lines))

    def repeat(self, lines: list[bytes], download: Path, offset: int) -> None:
        """Writes lines that the download has at this offset, byte for byte."""
        if not self._file or offset != self._bytes or (offset and download != self._repeated):
            return self.write(lines)
        self._repeated, self._lines, self._bytes = download, self._lines + len(lines), offset + sum(map(len, lines))
        return None

    def _link(self) -> Path | None:
        if self._path and self._repeated and self._repeated.stat().st_size == self._bytes:
            with suppress(OSError):  # Some file systems have no links.
                (link := self._path.with_suffix(".link")).hardlink_to(self._repeated)
                return link
        return None

    def _catch_up(self) -> None:
        if self._file and self._repeated:
            with self._repeated.open("rb") as download:
                for offset in range(0, self._bytes, BLOCK_BYTES):
                    self._file.write(download.read(min(BLOCK_BYTES, self._bytes - offset)))
            self._repeated = None

    @property
    def size(self) -> FileSize:
        return FileSize(self._lines, self._bytes)


@contextmanager
def writing_to(out: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise write_error(f"Cannot write the results to {out or 'the temporary folder'}", error) from error


def check_output_folder(out: Path, batch_id: str | None, inputs: Iterable[Path]) -> None:
    """Raises UsageError if writing this batch's results to `out` would replace an input or someone else's file."""
    with writing_to(out):
        for path in inputs:
            if name := next((name for name in _NAMES if _same_file(path, out / name)), None):
                raise UsageError(f"Writing {name} to {out} would overwrite {path}, which this run uses. {_FOLDER_FIX}")
        if out.is_dir():
            with locked(out):
                _earlier_summary(out, batch_id)


def publish(stage: Path, out: Path, summary: Summary) -> None:
    """Move the files from `stage` to `out`, if that loses no result.

    Until the last step, the folder is marked and names its batch. The old retry file is removed first.
    """
    (stage / INCOMPLETE_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    with locked(out):
        if earlier := _earlier_summary(out, summary.batch_id):
            _require_no_loss(out, earlier, stage, summary)
        with signals_deferred():
            (stage / INCOMPLETE_FILE).replace(out / INCOMPLETE_FILE)
            for name in (RETRY_FILE, SUMMARY_FILE):
                (out / name).unlink(missing_ok=True)
            for name in summary.files:
                (stage / name).replace(out / name)
            (out / INCOMPLETE_FILE).replace(out / SUMMARY_FILE)


def _same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else os.path.realpath(one) == os.path.realpath(other)


def _earlier_summary(out: Path, batch_id: str | None) -> Summary | None:
    """The folder's current summary. Raises if it is another batch's, or a file has lines that we did not write."""
    sizes = {name: (out / name).stat().st_size for name in _NAMES if (out / name).is_file()}
    record = INCOMPLETE_FILE if INCOMPLETE_FILE in sizes else SUMMARY_FILE
    earlier = None
    if 0 < sizes.get(record, 0) < _MAX_SUMMARY_BYTES:
        try:
            earlier = msgspec.json.decode((out / record).read_bytes(), type=Summary)
        except (msgspec.DecodeError, ValueError, RecursionError):
            earlier = None
    if earlier and batch_id and earlier.batch_id not in (None, batch_id):
        is_job = str(earlier.batch_id).startswith(job_name(""))
        other = "a job" if is_job else f"another batch, {one_line(earlier.batch_id, 130)}"
        raise UsageError(f"{out} contains the results of {other}. {_FOLDER_FIX}")
    written = {name: size.bytes for name, size in earlier.files.items()} | {record: sizes[record]} if earlier else {}
    if earlier and record == INCOMPLETE_FILE:  # Some files are the killed run's, and some are older.
        written = sizes
    for name in _NAMES:
        if (out / name).exists() and (name not in sizes or sizes[name] > written.get(name, 0)):
            origin = "was changed after Batch Sentinel wrote it" if name in written else "is not from an earlier run"
            raise UsageError(f"{out / name} {origin}, and would be overwritten. Move it, or use another folder.")
    return earlier


def _require_no_loss(out: Path, earlier: Summary, stage: Path, summary: Summary) -> None:
    before, now = (set(each.digests) - {_EMPTY_FILE_DIGEST} for each in (earlier, summary))
    if summary.requests < earlier.requests and summary.counts[UNKNOWN_ID] > earlier.counts.get(UNKNOWN_ID, 0):
        raise UsageError(
            f"{out} contains the results of {earlier.requests:,} requests, but this run has only {summary.requests:,}. "
            f"Check that the request file is this batch's. {_FOLDER_FIX}"
        )
    if before and before <= now:
        return
    if earlier.batch_id and earlier.batch_id == summary.batch_id:
        if _answers(summary) < _answers(earlier):
            raise UsageError(
                f"{out} contains {_answers(earlier):,} answers of this batch, but the provider now returns only "
                f"{_answers(summary):,}. The folder was not changed. Keep using it, or collect into another one."
            )
        # Its lines may differ in each download, as signed links do.
        if earlier.source == summary.source or not before:
            return
        if not _keeps_every_line(out, stage):
            raise UsageError(
                f"{out} contains other results under the same batch id, probably of another account. {_FOLDER_FIX}"
            )
        return
    # Local files have no batch id. They may be a complete copy of files that were truncated, so compare the lines.
    if before:
        same_batch = _keeps_every_line(out, stage)
    else:
        same_batch = earlier.requests == summary.requests and not (earlier.batch_id and now)
    if not same_batch:
        raise UsageError(f"{out} contains results that are not in the files that were read now. {_FOLDER_FIX}")


def _keeps_every_line(out: Path, stage: Path) -> bool:
    kept = set(map(hash, _provider_lines(stage)))
    return all(hash(line) in kept for line in _provider_lines(out))


def _answers(summary: Summary) -> int:
    return summary.succeeded_lines - summary.counts.get(Outcome.DUPLICATE, 0)


def _provider_lines(folder: Path) -> Iterator[bytes]:
    """Each without its closing brace and the members that we add, so that its outcome makes no difference."""
    for name, ending in ((USABLE_FILE, b"}"), (REJECTED_FILE, b',"outcome":')):
        if (folder / name).exists():
            for line in read_lines(folder / name):
                if (start := line.rpartition(ending)[0].rstrip()) and not _ID_ALONE.fullmatch(start):
                    yield start
