"""A request file that passed preflight: the bytes that go to the provider, and its outline without prompts."""

import gzip
import hashlib
import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, compress
from pathlib import Path
from typing import Any

import msgspec

from ..errors import UsageError
from ..files import scratch_folder
from ..model.decoding import ANY_JSON
from ..providers.submission import SubmissionApi
from ..results.digests import known_digest
from ..results.jsonl import BLOCK_BYTES, read_blocks

# Only what is known to shape an answer is kept, since an unknown parameter may hold a prompt or a credential.
_KEPT = frozenset(
    {"model", "modalities", "encoding_format", "output_format", "output_config"}
    | {"response_format", "text", "tool_choice", "function_call"}
)
_KEPT_OF_A_TOOL = frozenset({"type", "name", "parameters", "input_schema", "format", "execution", "server_label"})
_KEPT_OF_THE_REST = frozenset({"type", "role"})
_BLANK = "-"


class UnreadableFileError(UsageError):
    """The file cannot be read as lines of text, or is no longer the one that was checked."""


def clean_blocks(path: Path) -> Iterator[tuple[Sequence[int], list[bytes]]]:
    """Some lines at a time, with their numbers. They have no BOM and no line end, and none is blank."""
    first = 1
    for block in read_blocks(path, UnreadableFileError):
        stripped, numbers = list(map(bytes.strip, block)), range(first, first + len(block))
        if all(stripped):
            yield numbers, stripped
        elif any(stripped):
            yield list(compress(numbers, stripped)), list(filter(None, stripped))
        first += len(block)


def clean_lines(path: Path) -> Iterator[bytes]:
    return chain.from_iterable(lines for _, lines in clean_blocks(path))


def joined(lines: list[bytes]) -> bytes:
    return b"\n".join([*lines, b""])


def sizes_of(lines: list[bytes]) -> list[int]:
    return [len(line) + 1 for line in lines]


def fitting_bytes(lines: list[bytes], room: int) -> int:
    """How many of the first lines fit, each with its line end."""
    return len(lines) if sum(map(len, lines)) + len(lines) <= room else fitting_in(sizes_of(lines), room)


def fitting_in(amounts: list[int], room: float) -> int:
    """How many of the first amounts fit."""
    return len(amounts) if sum(amounts) <= room else bisect_right(list(accumulate(amounts)), room)


@dataclass(frozen=True, kw_only=True)
class RequestFile:
    """The size and the digest are of the clean lines, so the way in which the file was saved changes neither."""

    path: Path
    count: int
    size: int
    digest: str
    endpoint: str | None
    model: str | None = None
    needs_requests: bool = False  # Some request has a schema or a tool that its answer must be checked against.
    clean: bool = False  # We wrote it, so it has only those lines.

    def blocks(self) -> Iterator[bytes]:
        """Raises if the file has changed, which leaves the call that sends it unfinished and so without effect."""
        hashed, size = None if self.clean and known_digest(self.path) else hashlib.sha256(), 0

        def is_unchanged() -> bool:
            return size == self.size and (hashed.hexdigest() if hashed else known_digest(self.path)) == self.digest

        for block in self._as_stored() if self.clean else (joined(lines) for _, lines in clean_blocks(self.path)):
            if hashed:
                hashed.update(block)
            if (size := size + len(block)) >= self.size and not is_unchanged():
                break
            yield block
        if not is_unchanged():
            raise UnreadableFileError(f"{self.path} changed after it was checked")

    def lines(self) -> Iterator[bytes]:
        return chain.from_iterable(map(io.BytesIO, self.blocks()))

    def _as_stored(self) -> Iterator[bytes]:
        try:
            with self.path.open("rb") as file:
                while block := file.read(BLOCK_BYTES):
                    yield block + file.readline(self.size)
        except OSError as error:
            raise UnreadableFileError(f"Cannot read {self.path}: {error.strerror}.") from error


def write_outline(file: RequestFile, submission: SubmissionApi, path: Path) -> None:
    parameters_member, shaping = submission.parameters_member, submission.shaping_members
    beside: set[str] = set()
    with scratch_folder(path.parent) as scratch:
        (partial := scratch / path.name).touch(0o600)
        with gzip.open(partial, "wb", compresslevel=1) as out:
            for line in file.lines():
                request = ANY_JSON.decode(line)
                beside = beside or {submission.for_line(request).id_member, "method", "url"}
                outline = {name: value for name, value in request.items() if name in beside}
                outline[parameters_member] = {
                    name: _outlined(name, value, shaping) for name, value in request[parameters_member].items()
                }
                out.write(msgspec.json.encode(outline) + b"\n")
        partial.replace(path)


def _outlined(name: str, value: Any, shaping: frozenset[str]) -> Any:
    if name in _KEPT or name in shaping or isinstance(value, int | float):
        return value
    return _blanked(value, shaping | (_KEPT_OF_A_TOOL if name in ("tools", "functions") else _KEPT_OF_THE_REST))


def _blanked(value: Any, kept: frozenset[str], depth: int = 4) -> Any:
    """Lists keep their length, which says how many answers are due. Deeper down, names can be the user's data too."""
    if isinstance(value, str):
        return value and _BLANK
    if not isinstance(value, list | dict):
        return 0 if type(value) in (int, float) else value
    if not depth:
        return type(value)()
    if isinstance(value, dict):
        return {name: each if name in kept else _blanked(each, kept, depth - 1) for name, each in value.items()}
    is_tokens = bool(value) and type(value[0]) is int
    return [0] if is_tokens else [_blanked(each, kept, depth - 1) for each in value]
