"""Finds the ids that a file repeats, in 8 bytes of memory for each line."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ..model.decoding import ANY_JSON, UNDECODABLE, member
from .request_file import UnreadableFileError, clean_blocks

_BUCKETS = 256


class Repeats:
    def __init__(self) -> None:
        self._hashes = [array("q") for _ in range(_BUCKETS)]

    def add(self, ids: Iterable[str | None]) -> None:
        buckets = self._hashes
        for each in map(hash, filter(None, ids)):
            buckets[each % _BUCKETS].append(each)

    def find(self, path: Path, id_member: str) -> Iterator[tuple[int, str, int]]:
        """Each repeat's line and id, and the id's first line. The file is read again only if two hashes are equal."""
        crowded = (bucket for bucket in self._hashes if len(set(bucket)) < len(bucket))
        suspects = {each for bucket in crowded for each, count in Counter(bucket).items() if count > 1}
        first_lines: dict[bytes, int] = {}  # By digest, since an id can be long.
        for number, request_id in _ids(path, id_member) if suspects else ():
            if hash(request_id) in suspects:
                first = first_lines.setdefault(sha256(request_id.encode()).digest(), number)
                if first != number:
                    yield number, request_id, first


def _ids(path: Path, id_member: str) -> Iterator[tuple[int, str]]:
    with suppress(UnreadableFileError):  # The first pass has reported it.
        for numbers, lines in clean_blocks(path):
            for number, line in zip(numbers, lines, strict=True):
                with suppress(*UNDECODABLE):
                    if isinstance(request_id := member(ANY_JSON.decode(line), id_member), str):
                        yield number, request_id
