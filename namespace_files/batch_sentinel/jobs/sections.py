"""A round's requests on disk, in sections that each fit one batch. A batch takes a range of lines from one section."""

import hashlib
import re
from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import msgspec

from ..model.decoding import ANY_JSON
from ..providers.submission import SubmissionApi, Traits
from ..results.digests import note_digest, stamp_of
from ..results.jsonl import BLOCK_BYTES
from .request_file import RequestFile, UnreadableFileError, fitting_bytes, fitting_in, joined

# Few languages and little JSON have fewer. The first results correct it.
_BYTES_PER_TOKEN = 3
_MEDIA, _SHORTEST_MEDIA, _TOKENS_PER_MEDIUM = re.compile(rb"[A-Za-z0-9+/]{2000,}"), 2_000, 800
_ESCAPES = re.compile(rb"\\u")  # Three times as fast as `count`.

Group = tuple[str | None, str | None]  # The model and the endpoint.


class Section(msgspec.Struct, frozen=True, kw_only=True):
    model: str | None = None
    endpoint: str | None = None
    requests: int
    size: int
    digest: str
    tokens: int
    envelope: int  # The bytes of a line that are not part of its prompt.


def section_name(round_number: int, index: int) -> str:
    return f"requests-{round_number}-{index}.jsonl"


def _tokens_in(block: bytes, lines: list[bytes], envelope: int) -> int:
    """An estimate of the input tokens, which needs no tokenizer. `block` is the lines with their ends."""
    size = len(block) - (envelope + 1) * len(lines)
    if b"\\" in block:
        size -= 3 * len(_ESCAPES.findall(block))  # Six bytes stand for two or three.
    for line in lines if len(block) > _SHORTEST_MEDIA and max(map(len, lines)) > _SHORTEST_MEDIA else ():
        if b"base64" in line or b"inline" in line or b'"bytes"' in line:
            size -= sum(len(each) - _TOKENS_PER_MEDIUM * _BYTES_PER_TOKEN for each in _MEDIA.findall(line))
    return max(size // _BYTES_PER_TOKEN, len(lines))


@dataclass
class _Growing:
    index: int
    envelope: int
    requests: int = 0
    size: int = 0
    inputs: int = 0
    tokens: int = 0
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)


class Splitter:
    """Takes lines from preflight. The sections depend on those lines alone, and keep their order within each group."""

    def __init__(self, folder: Path, round_number: int) -> None:
        self._folder, self._round = folder, round_number
        self._sections: list[tuple[Group, _Growing]] = []
        self._open: dict[Group, _Growing] = {}
        # The last lines of each group wait, so that its last section is never too small for a batch.
        self._waiting: dict[Group, tuple[list[bytes], list[int]]] = defaultdict(lambda: ([], []))
        self._submission: SubmissionApi | None = None

    def add(self, submission: SubmissionApi, lines: list[bytes], traits: list[Traits]) -> None:
        self._submission = submission
        if traits.count(first := traits[0]) == len(traits):
            waiting, inputs = self._waiting[first[:2]]
            waiting += lines
            inputs += [first.inputs] * len(lines)
        else:
            for line, each in zip(lines, traits, strict=True):
                waiting, inputs = self._waiting[each[:2]]
                waiting.append(line)
                inputs.append(each.inputs)
        for group, (waiting, inputs) in self._waiting.items():
            while (ready := len(waiting) - submission.min_requests) > 0:
                count = self._room(submission, group, waiting[:ready], inputs[:ready])
                self._write(submission, group, count, fresh=not count)

    def close(self) -> list[Section]:
        for group, (waiting, inputs) in self._waiting.items():
            assert self._submission
            self._write(
                self._submission,
                group,
                len(waiting),
                fresh=self._room(self._submission, group, waiting, inputs) < len(waiting),
            )
        # Not in the order in which they were opened, which depends on how the file falls into blocks.
        groups = list(self._waiting)
        ordered = sorted(self._sections, key=lambda pair: groups.index(pair[0]))
        for index, (_, each) in enumerate(ordered):
            path = self._path(each).replace(self._folder / section_name(self._round, index))
            note_digest(path, each.digest.hexdigest())
        return [
            Section(
                model=model,
                endpoint=endpoint,
                requests=each.requests,
                size=each.size,
                digest=each.digest.hexdigest(),
                tokens=each.tokens,
                envelope=each.envelope,
            )
            for (model, endpoint), each in ordered
        ]

    def _room(self, submission: SubmissionApi, group: Group, lines: list[bytes], inputs: list[int]) -> int:
        """How many of the lines the group's open section can take."""
        if not (section := self._open.get(group)):
            return 0
        return min(
            submission.max_requests - section.requests,
            fitting_bytes(lines, submission.max_bytes - section.size),
            fitting_in(inputs, submission.max_inputs - section.inputs) if submission.max_inputs else len(lines),
        )

    def _write(self, submission: SubmissionApi, group: Group, count: int, *, fresh: bool) -> None:
        waiting, inputs = self._waiting[group]
        if fresh:
            self._open[group] = _Growing(len(self._sections), _envelope(submission, waiting[0]))
            self._sections.append((group, self._open[group]))
        section, lines = self._open[group], waiting[: count or 1]
        with self._path(section).open("ab") as file:
            section.size += file.write(block := joined(lines))
        section.digest.update(block)
        section.requests += len(lines)
        section.inputs += sum(inputs[: len(lines)])
        section.tokens += _tokens_in(block, lines, section.envelope)
        del waiting[: len(lines)], inputs[: len(lines)]

    def _path(self, section: _Growing) -> Path:
        return self._folder / f"growing-{section.index}"


def _envelope(submission: SubmissionApi, line: bytes) -> int:
    request = ANY_JSON.decode(line)
    settings = {
        name: value
        for name, value in request[submission.parameters_member].items()
        if name == "model" or isinstance(value, int | float)
    }
    return len(msgspec.json.encode(request | {submission.parameters_member: settings}))


def tokens_of_each(section: Section, path: Path, start: int, stop: int) -> Sequence[int]:
    return _tokens(path, stamp_of(path), section.envelope)[start:stop]


def range_of(section: Section, path: Path, start: int, stop: int, copy: Path) -> RequestFile:
    """Those lines as a file of their own: the section's, if they are all of it, or else `copy`."""
    size, digest = section.size, section.digest
    if stop - start < section.requests:
        offsets, hashed = _offsets(path, stamp_of(path)), hashlib.sha256()
        if len(offsets) - 1 != section.requests or offsets[-1] != section.size:
            raise UnreadableFileError(f"{path} changed after it was checked")
        with path.open("rb") as source, copy.open("wb") as file:
            for at in range(source.seek(offsets[start]), offsets[stop], BLOCK_BYTES):
                file.write(block := source.read(min(BLOCK_BYTES, offsets[stop] - at)))
                hashed.update(block)
        path, size, digest = copy, offsets[stop] - offsets[start], hashed.hexdigest()
        note_digest(path, digest)
    return RequestFile(
        path=path,
        count=stop - start,
        size=size,
        digest=digest,
        endpoint=section.endpoint,
        model=section.model,
        clean=True,
    )


# A section may be cut into hundreds of parts. With these two, it is not read again for each.
@lru_cache(maxsize=8)
def _offsets(path: Path, _stamp: object) -> Sequence[int]:
    with path.open("rb", buffering=BLOCK_BYTES) as file:
        return array("q", accumulate(map(len, file), initial=0))


@lru_cache(maxsize=8)
def _tokens(path: Path, _stamp: object, envelope: int) -> Sequence[int]:
    with path.open("rb", buffering=BLOCK_BYTES) as file:
        return array("q", (_tokens_in(line, [line], envelope) for line in file))
