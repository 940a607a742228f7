"""The one downloader: it resumes, checks that a file is complete, and retries during short outages."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from ..clock import Clock
from ..errors import Failure, OutOfTimeError, ProviderError, TransientError, write_error
from ..model.decoding import ANY_JSON, UNDECODABLE, decode
from ..model.lines import MAX_LINE_BYTES
from .client import TimeLimit
from .connection import MAX_REPLY_SECONDS, Bookmark, Connection

HEAD_BYTES = 256_000
# How long after its last progress a download may be tried again.
DOWNLOAD_RETRY_SECONDS = 1_800
_PAUSES = (0, 0, 1, 2)  # Before each download. A file that is still being written needs a moment.
_FIRST_WAIT, _LONGEST_WAIT = 5, 60
_BUFFER_BYTES = 2**20

T = TypeVar("T")


class FileServer(Protocol):
    """The part of a provider that knows where its files are."""

    def read_file(self, connection: Connection, file: str, bookmark: Bookmark | None = None) -> Iterator[bytes]: ...

    def file_size(self, connection: Connection, file: str) -> int | None: ...


class Downloaded(NamedTuple):
    bytes: int
    lines: int
    # The provider stated the size separately from the download, and it matched.
    size_confirmed: bool


def line_too_long() -> ProviderError:
    return ProviderError(Failure.UNREADABLE, f"A line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")


def read_head(provider: FileServer, connection: Connection, file: str) -> bytes:
    def attempt() -> bytes:
        head = bytearray()
        for chunk in provider.read_file(connection, file):
            head += chunk
            if len(head) >= HEAD_BYTES:
                break
        return connection.masked(bytes(head))

    return connection.with_retries(attempt)


def download(
    provider: FileServer, connection: Connection, file: str, target: Path, on_bytes: Callable[[int, int | None], None]
) -> Downloaded:
    """Resumes an interrupted attempt if the server allows. `on_bytes` gets the bytes received and the total."""
    try:
        size = provider.file_size(connection, file)
    except ProviderError as error:
        # Some servers have no file objects. A transient failure must not disable the size check, though.
        if isinstance(error, TransientError):
            raise
        size = None
    bookmark = connection.bookmarks.setdefault((file, str(target)), Bookmark())
    sink, furthest = _Sink(target), bookmark.received

    def attempt() -> Downloaded | None:
        """None if it failed after real progress, which does not count against the limit of attempts."""
        nonlocal furthest
        try:
            with sink.opened_at(bookmark):
                for chunk in pace.renewed_by(provider.read_file(connection, file, bookmark)):
                    sink.write(chunk, bookmark)
                    on_bytes(bookmark.received, size)
            return sink.finished(bookmark, size)
        except TransientError:
            advanced, furthest = bookmark.received > furthest, max(furthest, bookmark.received)
            if advanced and bookmark.validator and pace.left() > 0:
                return None
            raise
        except OSError as error:
            bookmark.validator = None
            raise write_error(f"Cannot write {target}", error) from error

    # Across attempts, so that a server cannot stall us by sending a few bytes in each.
    pace, downloaded = TimeLimit(MAX_REPLY_SECONDS), None
    while downloaded is None:
        downloaded = connection.with_retries(attempt, DOWNLOAD_RETRY_SECONDS)
    del connection.bookmarks[file, str(target)]
    return downloaded


class _Sink:
    """Writes the file, keeps its size equal to the bookmark, and counts its lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._forget()

    @contextmanager
    def opened_at(self, bookmark: Bookmark) -> Iterator[None]:
        with self._path.open("a+b", buffering=_BUFFER_BYTES) as self._file:
            complete = bookmark.size is not None and bookmark.received >= bookmark.size
            if not bookmark.validator or complete or self._file.tell() != bookmark.received:
                bookmark.received = 0
            elif self._size != bookmark.received:  # An earlier call wrote it.
                self._forget()
                self._file.seek(0)
                for block in iter(partial(self._file.read, 1 << 20), b""):
                    self._count(block)
            yield
            self._start_again_if_asked(bookmark)

    def write(self, chunk: bytes, bookmark: Bookmark) -> None:
        self._start_again_if_asked(bookmark)
        bookmark.received += self._file.write(chunk)
        self._count(chunk)
        if len(self._unfinished) > MAX_LINE_BYTES:
            raise line_too_long()

    def finished(self, bookmark: Bookmark, size: int | None) -> Downloaded:
        """Raises if the file is truncated. `size` is what the provider stated separately from the download."""
        received, last = bookmark.received, bytes(self._unfinished.strip())
        if received < (expected := max(size or 0, bookmark.size or 0)):
            raise TransientError(Failure.UNAVAILABLE, f"The download ended after {received:,} of {expected:,} bytes")
        if bookmark.size is not None and received > bookmark.size:
            raise TransientError(Failure.UNAVAILABLE, "The server sent more than the rest of the file")
        if last and received != size and not _is_json(last):
            raise TransientError(Failure.UNAVAILABLE, "The download ended in the middle of a line")
        return Downloaded(received, self._lines + bool(last), received == size)

    def _start_again_if_asked(self, bookmark: Bookmark) -> None:
        if not bookmark.received:
            self._forget()
            if self._file.tell():
                self._file.truncate(self._file.seek(0))

    def _forget(self) -> None:
        self._size = self._lines = 0
        self._unfinished = bytearray()

    def _count(self, chunk: bytes) -> None:
        self._size += len(chunk)
        lines = io.BytesIO(chunk).readlines()  # Several times as fast as counting the line ends.
        rest = lines.pop() if lines and not chunk.endswith(b"\n") else b""
        if lines:
            # Blank lines must not make up for results that were cut off.
            lines[0] = bytes(self._unfinished) + lines[0]
            self._lines += len(lines) - sum(map(bytes.isspace, lines))
            self._unfinished = bytearray()
        self._unfinished += rest


def _is_json(line: bytes) -> bool:
    try:
        decode(ANY_JSON, line)
    except UNDECODABLE:
        return False
    return True


class EmptyDownload(TransientError):  # noqa: N818
    """The provider counts results, but the download is empty."""


def confirmed(attempt: Callable[[], tuple[T | None, bool]], clock: Clock) -> T:
    """A body that ends between two lines looks complete, so it must be proven complete or identical in two downloads.

    `attempt` downloads. It returns its result (None if the files are wrongly empty) and whether that is proven.
    """
    earlier: list[T | None] = []
    for pause in _PAUSES:
        clock.sleep(pause)
        found, proven = attempt()
        if found is not None and (proven or found in earlier):
            return found
        earlier.append(found)
    if earlier[-1] is None:
        raise EmptyDownload(Failure.UNAVAILABLE, "The download has 0 lines, although the provider counts some")
    raise TransientError(Failure.UNAVAILABLE, f"The files were different in each of {len(earlier)} downloads")


class OutageRetrier:
    """Retries transient failures, within one time budget for all calls."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._give_up_at: float | None = None

    def run(self, attempt: Callable[[], T]) -> T:
        wait = _FIRST_WAIT
        while True:
            try:
                return attempt()
            except TransientError as error:
                if self._give_up_at is None:
                    self._give_up_at = self._clock.now() + self._seconds
                left = self._give_up_at - self._clock.now()
                if left <= error.retry_after or isinstance(error, OutOfTimeError):
                    raise
                self._clock.sleep(min(max(wait, error.retry_after), left))
                wait = min(wait * 2, _LONGEST_WAIT)
