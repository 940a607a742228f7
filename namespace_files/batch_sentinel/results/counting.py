"""Counts a batch's requests from its files, for a provider that does not. Only the ids of the lines are kept."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..errors import Failure, ProviderError
from ..lines.decoding import ANY_JSON, UNDECODABLE, decode
from ..lines.format import MAX_LINE_BYTES, LineFormat
from ..lines.schemas import member
from ..providers.base import Provider
from ..providers.batch import Batch
from ..providers.files import cut_in_a_line, line_too_long
from ..providers.http import Connection
from ..providers.retries import with_retries

# A line's id and whether it is a success, or None for a line that is not JSON.
Mark = tuple[str | None, bool] | None


class Counts(NamedTuple):
    total: int
    succeeded: int
    failed: int
    # Why the total is only that of the result lines, which cannot show a request that has none.
    doubt: str | None = None


def count_requests(provider: Provider, connection: Connection, batch: Batch) -> Counts:
    """Raises ProviderError unless each result file was read in full."""
    counts, adds_up = _count(provider, connection, batch)
    # A body can end between two lines and look whole, and these counts are remembered.
    if not (adds_up or counts.doubt) and _count(provider, connection, batch)[0] != counts:
        raise ProviderError(Failure.UNAVAILABLE, "The files did not come twice alike")
    return counts


def _count(provider: Provider, connection: Connection, batch: Batch) -> tuple[Counts, bool]:
    """The counts, and whether there is one line for each request."""
    result, request = partial(_result, provider.line_format), partial(_request, provider.line_format)

    def read(files: tuple[str, ...], sort: Callable[[bytes], Mark]) -> list[tuple[str | None, bool]]:
        def attempt() -> list[Mark]:
            return [mark for file in files for mark in _marks(provider, connection, file, sort)]

        return [mark or (None, False) for mark in with_retries(attempt, connection.clock)]

    results, sent, doubt = read(batch.result_files, result), [], "It gives no copy of the input to count them in"
    if not batch.total and provider.returns_input:
        try:
            sent = [request_id for request_id, _ in read(batch.input_files, request)]
        except ProviderError as error:
            doubt = f"Its input file could not be read. {error}"
    answered = {request_id for request_id, success in results if success and request_id is not None}
    if any(sent):
        answered.intersection_update(sent)
    failures = [request_id for request_id, success in results if not success and request_id not in answered]
    failed = len(set(failures) - {None}) + failures.count(None)
    if total := batch.total or len(sent):
        succeeded = min(len(answered), total)
        # With the input cut as well, the lines can be as many as the requests, and be for others.
        adds_up = len(results) == total == len(answered) + failed
        return Counts(total, succeeded, min(failed, total - succeeded)), adds_up
    return Counts(len(answered) + failed, len(answered), failed, doubt), False


def _result(line_format: LineFormat, line: bytes) -> Mark:
    try:
        reading = line_format.read_result(line, {})
    except UNDECODABLE:
        salvaged = line_format.salvage(line, {})
        return (salvaged.id, salvaged.succeeded) if salvaged else None
    return reading.id, reading.succeeded


def _request(line_format: LineFormat, line: bytes) -> Mark:
    try:
        named = member(decode(ANY_JSON, line), line_format.id_member)
    except UNDECODABLE:
        return None
    return named if isinstance(named, str) else None, False


def _marks(provider: Provider, connection: Connection, file: str, sort: Callable[[bytes], Mark]) -> list[Mark]:
    found: list[Mark] = []
    rest = bytearray()
    for chunk in provider.read_file(connection, file):
        rest += chunk
        if b"\n" in chunk:
            *lines, rest = rest.split(b"\n")
            found += (sort(bytes(line)) for line in lines if line.strip())
        elif len(rest) > MAX_LINE_BYTES:
            raise line_too_long()
    if rest.strip():
        if (last := sort(bytes(rest))) is None:
            raise cut_in_a_line()
        found.append(last)
    return found
