"""Fetches a batch's files: the start of one for a diagnosis, or all of it to disk."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..errors import Failure, ProviderError
from ..lines.decoding import ANY_JSON, UNDECODABLE, decode
from ..lines.format import MAX_LINE_BYTES
from .base import Provider
from .http import Connection
from .retries import TransientError, with_retries

HEAD_BYTES = 256_000
# How long after its first attempt a download may be started again.
DOWNLOAD_PATIENCE_SECONDS = 1_800


class Downloaded(NamedTuple):
    bytes: int
    lines: int
    # The provider stated the size apart from the download, and it matched.
    size_confirmed: bool


def line_too_long() -> ProviderError:
    return ProviderError(Failure.UNREADABLE, f"A line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")


def cut_in_a_line() -> ProviderError:
    return TransientError(Failure.UNAVAILABLE, "The download ended in the middle of a line")


def read_head(provider: Provider, connection: Connection, file: str) -> bytes:
    def attempt() -> bytes:
        head = bytearray()
        for chunk in provider.read_file(connection, file):
            head += chunk
            if len(head) >= HEAD_BYTES:
                break
        return connection.masked(bytes(head))

    return with_retries(attempt, connection.clock)


def download(
    provider: Provider, connection: Connection, file: str, target: Path, on_bytes: Callable[[int, int | None], None]
) -> Downloaded:
    """`on_bytes` is told how much has come, and of how much."""
    try:
        size = provider.file_size(connection, file)
    except ProviderError as error:
        # Some servers have no file objects. A failure of the moment must not switch the check off, though.
        if isinstance(error, TransientError):
            raise
        size = None

    def attempt() -> Downloaded:
        received = lines = 0
        unfinished = bytearray()
        with target.open("wb") as sink:
            for chunk in provider.read_file(connection, file):
                received += sink.write(chunk)
                if newlines := chunk.count(b"\n"):
                    lines, unfinished = lines + newlines, bytearray(chunk[chunk.rfind(b"\n") + 1 :])
                else:
                    unfinished += chunk
                on_bytes(received, size)
                if len(unfinished) > MAX_LINE_BYTES:
                    raise line_too_long()
        if size is not None and received < size:
            raise TransientError(Failure.UNAVAILABLE, f"The download ended after {received:,} of {size:,} bytes")
        last = bytes(unfinished.strip())
        if last and received != size and not _is_json(last):
            raise cut_in_a_line()
        return Downloaded(received, lines + bool(last), received == size)

    return with_retries(attempt, connection.clock, DOWNLOAD_PATIENCE_SECONDS)


def _is_json(line: bytes) -> bool:
    try:
        decode(ANY_JSON, line)
    except UNDECODABLE:
        return False
    return True
