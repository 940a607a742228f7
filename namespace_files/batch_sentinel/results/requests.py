"""The request file: which ids were sent, and what each request expects of its answer."""

import json
from collections import Counter
from collections.abc import Callable, Container, Iterator
from itertools import chain, compress
from pathlib import Path

from msgspec import Struct

from ..errors import UsageError
from ..model.decoding import ANY_JSON, UNDECODABLE, decode, normalised
from ..model.lines import CONTENT_ID, LineFormat
from ..model.request import PLAIN, Expectation
from ..text import one_line
from .digests import Stamp, stamp_of
from .jsonl import read_blocks, read_lines


class Requests(Struct, frozen=True):
    path: Path
    line_numbers: dict[str, int]  # by id, in the file's order
    expectations: dict[str, Expectation]  # only for the requests that are not PLAIN
    id_member: str  # as this file names it
    stamp: Stamp  # from when it was parsed
    outline: bool = False  # the lines lack their prompts, so they cannot be retried or used for redaction

    @property
    def changed(self) -> bool:
        return stamp_of(self.path) != self.stamp

    @property
    def lacks_ids(self) -> bool:
        return all(request_id.startswith(CONTENT_ID) for request_id in self.line_numbers)

    def lines(self) -> Iterator[bytes]:
        yield from read_lines(self.path)
        self._require_unchanged()

    def lines_of(self, ids: Container[str]) -> Iterator[bytes]:
        yield from compress(read_lines(self.path), map(ids.__contains__, self.line_numbers))
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if self.changed:
            raise UsageError(f"{self.path} changed while it was being read.")


def read_requests(line_format: LineFormat, path: Path, on_read: Callable[[bytes], object] | None = None) -> Requests:
    line_numbers: dict[str, int] = {}
    expectations: dict[str, Expectation] = {}
    copies: Counter[str] = Counter()
    read_request, stamp = line_format.read_request, stamp_of(path)
    for number, line in enumerate(chain.from_iterable(read_blocks(path, UsageError, on_read)), start=1):
        try:
            request_id, expected = read_request(line)
        except UNDECODABLE:
            if line.isspace():
                continue
            request_id, expected = _read_normalised(line_format, line, f"{path}, line {number}")
        if (first := line_numbers.setdefault(request_id, number)) != number:
            if not (line_format.fingerprints and request_id.startswith(CONTENT_ID)):
                raise UsageError(
                    f"{path}, line {number}: the id {one_line(request_id, 80)!r} is also on line {first}. "
                    "Answers are matched by id, so each request needs a unique one."
                )
            copies[request_id] += 1
            request_id = f"{request_id}#{copies[request_id] + 1}"
            line_numbers[request_id] = number
        if expected is not PLAIN:
            expectations[request_id] = expected
    if not line_numbers:
        raise UsageError(f"{path} contains no requests.")
    id_member, second = line_format.id_member, line_format.second_id_member
    if second and decode(ANY_JSON, next(read_lines(path))).keys() & {id_member, second} == {second}:
        id_member = second
    return Requests(path, line_numbers, expectations, id_member, stamp)


def _read_normalised(line_format: LineFormat, line: bytes, place: str) -> tuple[str, Expectation]:
    try:
        return line_format.read_request(normalised(line))
    except json.JSONDecodeError as error:
        raise UsageError(f"{place}: not a complete JSON object ({error.msg}: character {error.pos + 1}).") from None
    except UNDECODABLE as error:
        raise UsageError(f"{place}: not a request line for {line_format.name} ({one_line(error)}).") from None
