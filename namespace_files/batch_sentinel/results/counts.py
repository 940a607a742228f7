"""Counts a batch's requests from its files, for a provider that does not. Only the ids of the lines are kept."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..errors import Failure, ProviderError, StorageError, UnreadableResults, UsageError
from ..files import scratch_folder
from ..model.batch import Batch
from ..model.decoding import ANY_JSON, UNDECODABLE, decode, member
from ..model.lines import CONTENT_ID, LineFormat
from ..providers.base import Provider
from ..transport.connection import Connection
from ..transport.downloads import confirmed, download
from .jsonl import read_lines

# A line's id and whether it is a success.
Mark = tuple[str | None, bool]


class Counts(NamedTuple):
    total: int
    succeeded: int
    failed: int
    # Set when the total counts only result lines, and so would miss a request without one. It says why.
    doubt: str | None = None


def count_requests(provider: Provider, connection: Connection, batch: Batch) -> Counts:
    """Raises ProviderError unless each result file was read in full."""
    try:
        with scratch_folder(None) as scratch:
            return confirmed(partial(_count, provider, connection, batch, scratch / "file"), connection.clock)
    except (OSError, StorageError, UsageError) as error:
        raise ProviderError(Failure.UNAVAILABLE, f"The temporary folder cannot be used. {error}".rstrip(".")) from error


def _count(provider: Provider, connection: Connection, batch: Batch, copy: Path) -> tuple[Counts, bool]:
    """The counts, and whether one download is enough: they add up, or are in doubt and will not be stored."""

    line_format = provider.line_format

    def read(files: tuple[str, ...], mark: Callable[[LineFormat, bytes], Mark]) -> list[Mark]:
        marks: list[Mark] = []
        for part in (part for file in files for part in provider.parts_of(connection, batch, file).files):
            download(provider, connection, part, copy, lambda _done, _size: None)
            try:
                marks += (mark(line_format, line) for line in read_lines(copy, UnreadableResults))
            except UnreadableResults as error:
                cause = str(error).replace(str(copy), "The file")
                raise ProviderError(Failure.UNREADABLE, cause.rstrip(".")) from error
        return marks

    results, sent, doubt = (read(batch.result_files, _result), [], "It does not return the input file")
    if not batch.total and provider.returns_input:
        try:
            sent = [request_id for request_id, _ in read(batch.input_files, _request)]
        except ProviderError as error:
            doubt = f"Its input file could not be read. {error}"
    ids_optional = bool(line_format.fingerprints)
    if ids_optional:  # A line without an id counts as a request of its own.
        results = [(request_id or f"{CONTENT_ID}{n}", success) for n, (request_id, success) in enumerate(results)]
    answered = {request_id for request_id, success in results if success and request_id is not None}
    if any(sent) and not ids_optional:
        answered.intersection_update(sent)
    failures = [request_id for request_id, success in results if not success and request_id not in answered]
    failed = len(set(failures) - {None}) + failures.count(None)
    if total := batch.total or len(sent):
        succeeded = min(len(answered), total)
        # If the input is truncated too, the line counts can be equal although the ids differ.
        adds_up = len(results) == total == len(answered) + failed
        return Counts(total, succeeded, min(failed, total - succeeded)), adds_up
    return Counts(len(answered) + failed, len(answered), failed, doubt), True


def _result(line_format: LineFormat, line: bytes) -> Mark:
    try:
        answer = line_format.read_result(line, {})
    except UNDECODABLE:
        salvaged = line_format.salvage(line, {})
        return (salvaged.id, salvaged.succeeded) if salvaged else (None, False)
    return answer.id, answer.succeeded


def _request(line_format: LineFormat, line: bytes) -> Mark:
    try:
        named = member(decode(ANY_JSON, line), line_format.id_member)
    except UNDECODABLE:
        return None, False
    return named if isinstance(named, str) else None, False
