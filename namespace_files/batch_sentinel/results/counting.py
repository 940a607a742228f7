"""Counts a batch's requests from its files, for a provider that does not. Nothing is kept of the lines."""

from collections import Counter
from collections.abc import Callable

from ..errors import Failure, ProviderError
from ..lines.decoding import UNDECODABLE
from ..lines.format import MAX_LINE_BYTES
from ..providers.base import Provider
from ..providers.batch import Batch
from ..providers.http import Connection
from ..providers.retries import TransientError, with_retries


def count_requests(provider: Provider, connection: Connection, batch: Batch) -> tuple[int, int, int]:
    """In all, succeeded and failed. Raises ProviderError unless each result file was read in full."""

    def succeeded(line: bytes) -> bool | None:
        try:
            return provider.line_format.read_result(line, {}).succeeded
        except UNDECODABLE:
            reading = provider.line_format.salvage(line, {})
            return reading.succeeded if reading else None

    def tally(file: str, sort: Callable[[bytes], bool | None]) -> Counter[bool | None]:
        return with_retries(lambda: _tally(provider, connection, file, sort), connection.clock)

    results = sum((tally(file, succeeded) for file in batch.result_files), Counter[bool | None]())
    submitted = batch.total or 0
    if not submitted and provider.returns_input:
        # Only the input shows the requests that have no line at all.
        try:
            submitted = sum(tally(file, bool).total() for file in batch.input_files)
        except ProviderError as error:
            if error.failure not in (Failure.NOT_FOUND, Failure.KEY_REJECTED):
                raise
    return max(submitted, results.total()), results[True], results.total() - results[True]


def _tally(
    provider: Provider, connection: Connection, file: str, sort: Callable[[bytes], bool | None]
) -> Counter[bool | None]:
    """`sort` gives None for a line that is not JSON."""
    found, rest = Counter[bool | None](), bytearray()
    for chunk in provider.read_file(connection, file):
        rest += chunk
        if b"\n" in chunk:
            *lines, rest = rest.split(b"\n")
            found.update(sort(bytes(line)) for line in lines if line.strip())
        elif len(rest) > MAX_LINE_BYTES:
            raise ProviderError(Failure.UNREADABLE, f"A line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
    if rest.strip():
        if (last := sort(bytes(rest))) is None:
            raise TransientError(Failure.UNAVAILABLE, "The download ended in the middle of a line")
        found[last] += 1
    return found
