"""A batch's errors, redacted for display. The input is downloaded only to check whether an error quotes it."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from ..errors import BatchSentinelError, UsageError
from ..files import scratch_folder
from ..model.answer import Answer
from ..model.batch import Batch
from ..model.decoding import UNDECODABLE
from ..model.flaws import UNKNOWN_SHAPE
from ..model.lines import LineFormat
from ..model.redaction import screened
from ..providers.base import Provider
from ..transport.connection import Connection
from ..transport.downloads import download, read_head
from .jsonl import read_lines, split_lines
from .summary import ErrorCounter, ErrorTally

T = TypeVar("T")


def screened_messages(
    provider: Provider, connection: Connection, batch: Batch, messages: list[str], requests: Path | None = None
) -> list[str]:
    return _against_requests(
        provider, connection, batch, requests, lambda lines: screened(messages, lines), screened(messages, [])
    )


def screened_batch(provider: Provider, connection: Connection, batch: Batch, requests: Path | None = None) -> Batch:
    return batch.with_error_messages(lambda errors: screened_messages(provider, connection, batch, errors, requests))


def head_of(provider: Provider, connection: Connection, batch: Batch, file: str) -> bytes:
    """The first bytes of a file that the batch names."""
    parts = provider.parts_of(connection, batch, file).files
    return read_head(provider, connection, parts[0]) if parts else b""


def most_common_error(
    provider: Provider, connection: Connection, batch: Batch, head: bytes, requests: Path | None = None
) -> ErrorTally | None:
    """Reads only the first bytes of the batch's error file."""
    errors = errors_in(provider.line_format, head)
    found = _against_requests(
        provider, connection, batch, requests, lambda lines: errors.most_common(3, lines), errors.most_common(3, [])
    )
    return next(iter(found), None)


def _against_requests(
    provider: Provider,
    connection: Connection,
    batch: Batch,
    requests: Path | None,
    screen: Callable[[Iterable[bytes] | None], T],
    uncut: T,
) -> T:
    """Requests that cannot be read in full are unknown, which only shortens the message."""
    cautious = screen(None)
    try:
        if requests:
            return screen(read_lines(requests))
        if cautious == uncut or not (provider.returns_input and batch.input_files):
            return cautious
        return screen(_providers_copy(provider, connection, batch))
    except (BatchSentinelError, OSError):
        return cautious


def _providers_copy(provider: Provider, connection: Connection, batch: Batch) -> Iterator[bytes]:
    lines = 0
    with scratch_folder(None) as folder:
        for part in (part for file in batch.input_files for part in provider.parts_of(connection, batch, file).files):
            copy = download(provider, connection, part, folder / "input", lambda *_: None)
            lines += copy.lines
            yield from read_lines(folder / "input")
    if lines < (batch.total or 1) or not (batch.total or copy.size_confirmed):
        raise UsageError("The copy may lack the request that the error quotes.")


def errors_in(line_format: LineFormat, head: bytes) -> ErrorCounter:
    """The failures in the first bytes of an error or result file, whose last line may be truncated."""
    errors = ErrorCounter()
    for line in split_lines(head):
        try:
            answer = line_format.read_result(line, {})
        except UNDECODABLE:
            answer = line_format.salvage(line, {}) or Answer(None, None)
        if answer.flaw and not (answer.succeeded or answer.damaged) and answer.flaw is not UNKNOWN_SHAPE:
            errors.add(answer.flaw)
    return errors
