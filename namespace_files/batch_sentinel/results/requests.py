"""The request file: which ids were sent, and what each asked of its answer."""

import json
from collections.abc import Callable, Container, Iterator
from itertools import chain, compress, filterfalse
from pathlib import Path

from msgspec import Struct

from ..errors import UsageError
from ..lines.decoding import UNDECODABLE, mended
from ..lines.format import PLAIN, Expectation, LineFormat
from ..text import one_line
from .jsonl import read_blocks


class Requests(Struct, frozen=True):
    path: Path
    line_numbers: dict[str, int]  # by id, in the file's order
    expectations: dict[str, Expectation]  # of the requests that are not plain

    def lines_of(self, ids: Container[str]) -> Iterator[tuple[str, bytes]]:
        lines = filterfalse(bytes.isspace, chain.from_iterable(read_blocks(self.path, UsageError)))
        try:
            yield from compress(zip(self.line_numbers, lines, strict=True), map(ids.__contains__, self.line_numbers))
        except ValueError:
            raise UsageError(f"{self.path} changed while it was being read.") from None


def check_requests(line_format: LineFormat, requests: Path) -> int:
    """The number of requests in the file. Raises UsageError if results could not be held against it."""
    return len(read_requests(line_format, requests).line_numbers)


def read_requests(line_format: LineFormat, path: Path, on_read: Callable[[bytes], object] | None = None) -> Requests:
    line_numbers: dict[str, int] = {}
    expectations: dict[str, Expectation] = {}
    read_request = line_format.read_request
    for number, line in enumerate(chain.from_iterable(read_blocks(path, UsageError, on_read)), start=1):
        try:
            request_id, expected = read_request(line)
        except UNDECODABLE:
            if line.isspace():
                continue
            request_id, expected = _read_mended(line_format, line, f"{path}, line {number}")
        if (first := line_numbers.setdefault(request_id, number)) != number:
            raise UsageError(
                f"{path}, line {number}: the id {one_line(request_id, 80)!r} is on line {first} too. "
                "Answers are joined by id, so each request needs its own."
            )
        if expected is not PLAIN:
            expectations[request_id] = expected
    if not line_numbers:
        raise UsageError(f"{path} holds no requests.")
    return Requests(path, line_numbers, expectations)


def _read_mended(line_format: LineFormat, line: bytes, place: str) -> tuple[str, Expectation]:
    try:
        return line_format.read_request(mended(line))
    except json.JSONDecodeError as error:
        raise UsageError(f"{place}: not one whole JSON object ({error.msg}: character {error.pos + 1}).") from None
    except UNDECODABLE as error:
        raise UsageError(f"{place}: not a request line for {line_format.name} ({one_line(error)}).") from None
