"""The requests of a result folder, each with its outcome and reply. They wait in a scratch file, in any order."""

import os
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, count, repeat
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import asdict

from ..errors import TableError, UsageError
from ..model.answer import Outcome, Usage
from ..model.decoding import ANY_JSON, UNDECODABLE, decode
from ..model.ids import original
from ..model.reply import Reply, as_json
from ..providers import PROVIDERS
from ..providers.base import Provider
from ..providers.rows import rows_of
from ..results.jsonl import read_blocks
from ..results.summary import INCOMPLETE_FILE, REJECTED_FILE, SUMMARY_FILE, USABLE_FILE, Summary
from ..text import counted, one_line
from .columns import Survey

MAX_FIELDS = 500  # With more, the names in the answers are data, and not a schema's.
TOKENS = ("input", "output", "cached", "cache_write", "reasoning")
_NO_FIELDS: dict[str, Any] = {}
_OUTCOMES = frozenset(map(str, Outcome))
_ID_MEMBERS = list(dict.fromkeys(each.line_format.id_member for each in PROVIDERS.values()))
_CHANGED = "Collect the results again."


class Row(Reply, gc=False, array_like=True):
    """A Reply can be decoded as a Row, so a usable line needs no Row of its own."""

    outcome: str = Outcome.USABLE.value
    error: str | None = None  # Set unless the answer is usable or accepted.


_encode = msgspec.msgpack.Encoder().encode
_decode_row = msgspec.msgpack.Decoder(Row).decode


def fields_in(replies: Iterable[Reply]) -> list[dict[str, Any]]:
    """The top-level fields of each answer that is a JSON object."""
    found = []
    for reply in replies:
        text = reply.calls[0].arguments if reply.calls else reply.text
        value = as_json(text) if text and text[0] in "{ \n\r\t" else None
        found.append(value if type(value) is dict else _NO_FIELDS)
    return found


class Answers:
    def __init__(self, folder: Path, scratch: BinaryIO) -> None:
        self._folder, self._scratch = folder, scratch
        self._offsets = array("Q", [0])
        self._provider: Provider | None = None
        self.summary = _read_summary(folder)
        # By id, as the table had it. A request without an id is under its place.
        self.places: dict[str | int, int] = {}
        self.fields: Survey | None = Survey()  # None if there are too many.
        self.has_calls, self.most_vectors = False, 0
        self.outcomes: Counter[str] = Counter()
        self.strays = 0
        for before, lines in self._blocks(USABLE_FILE):
            self._add_usable(before, lines)
        for before, lines in self._blocks(REJECTED_FILE):
            for number, line in enumerate(lines, start=before + 1):
                if not line.isspace():
                    self._add_rejected(number, line)

    def __len__(self) -> int:
        """Places are below this."""
        return len(self._offsets) - 1

    @property
    def size(self) -> int:
        return self._offsets[-1]

    def at(self, places: Sequence[int]) -> list[Row]:
        self._scratch.flush()
        offsets = self._offsets
        starts, sizes = [offsets[place] for place in places], [offsets[place + 1] - offsets[place] for place in places]
        if hasattr(os, "pread"):
            return list(map(_decode_row, map(os.pread, repeat(self._scratch.fileno()), sizes, starts)))
        return list(map(_decode_row, map(self._read, sizes, starts)))

    def _read(self, size: int, start: int) -> bytes:
        self._scratch.seek(start)
        data = self._scratch.read(size)
        self._scratch.seek(0, os.SEEK_END)
        return data

    def _blocks(self, name: str) -> Iterator[tuple[int, list[bytes]]]:
        """Raises unless the file has as many lines as when it was written."""
        path, before, found = self._folder / name, 0, 0
        if not path.is_file():
            raise TableError(f"{path} is missing. {_CHANGED}")
        for lines in read_blocks(path, TableError):
            yield before, lines
            before, found = before + len(lines), found + len(lines) - sum(map(bytes.isspace, lines))
        if name in self.summary.files and found != (written := self.summary.files[name].lines):
            raise TableError(f"{path} has {counted(found, 'line')}, but was written with {written:,}. {_CHANGED}")

    def _add_usable(self, before: int, block: list[bytes]) -> None:
        def fault(index: int, what: str) -> TableError:
            number = before + [at for at, line in enumerate(block, start=1) if not line.isspace()][index]
            return TableError(f"{self._folder / USABLE_FILE}, line {number}: {what}. {_CHANGED}")

        if not (lines := [line for line in block if not line.isspace()]):
            return
        if (provider := self._provider or _owner(lines[0])) is None:
            raise fault(0, "not a result line")
        self._provider, row_format = provider, rows_of(provider)
        try:
            replies = list(map(row_format.reply, lines))
        except UNDECODABLE:
            replies = list(map(row_format.read, lines))
        keys: list[str | int] = [original(reply.id or "") for reply in replies]
        for index in (index for index, key in enumerate(keys) if not key) if "" in keys else ():
            if not (provider.line_format.fingerprints and _members(lines[index])):  # Those may lack an id.
                raise fault(index, "not a result line")
            keys[index] = len(self) + index
        places = list(range(len(self), len(self) + len(keys)))
        if (firsts := list(map(self.places.setdefault, keys, places))) != places:
            index = next(index for index in count() if firsts[index] != places[index])
            raise fault(index, f"the id '{one_line(keys[index], 80)}' is on an earlier line too")
        self.outcomes[Outcome.USABLE] += len(replies)
        if any(map(self.summary.counts.get, self.summary.accepted)):
            replies = [self._as_accepted(provider, *each) for each in zip(lines, replies, strict=True)]
        if self.fields and not self.fields.add(list(filter(None, fields_in(replies))), MAX_FIELDS):
            self.fields = None
        self._store(replies)

    def _as_accepted(self, provider: Provider, line: bytes, reply: Reply) -> Reply:
        """An accepted line is not marked. Judging it again finds each outcome that does not depend on its request."""
        try:
            flaw = provider.line_format.read_result(line, {}).flaw
        except UNDECODABLE:
            flaw = getattr(provider.line_format.salvage(line, {}), "flaw", None)
        if flaw is None or flaw.outcome not in self.summary.accepted:
            return reply
        self.outcomes.update({Outcome.USABLE: -1, flaw.outcome: 1})
        return Row(**asdict(reply), outcome=flaw.outcome.value)

    def _add_rejected(self, number: int, line: bytes) -> None:
        members = _members(line)
        if not isinstance(outcome := members.get("outcome"), str):
            raise TableError(f"{self._folder / REJECTED_FILE}, line {number}: not a rejected line. {_CHANGED}")
        if outcome not in _OUTCOMES:
            self.strays += 1
            return
        provider = self._provider or _owner(line)
        reply = rows_of(provider).read(line) if provider else Reply(None)
        reply.id = reply.id or next((members[name] for name in _ID_MEMBERS if isinstance(members.get(name), str)), None)
        key = original(reply.id) if reply.id else len(self)
        error = ": ".join(str(members[name]) for name in ("reason", "detail") if members.get(name)) or outcome
        row = Row(**asdict(reply), outcome=outcome, error=error)
        if outcome == Outcome.DUPLICATE or key in self.places:
            row = self._duplicate(key, reply)
        self.outcomes[row.outcome] += 1
        row.vectors = ()  # They may be anything but numbers.
        self.places[key] = len(self)
        self._store([row])

    def _duplicate(self, key: str | int, reply: Reply) -> Row:
        """None of its lines is the answer, and each was billed."""
        usage = reply.usage
        for earlier in self.at([self.places[key]]) if key in self.places else ():
            self.outcomes[earlier.outcome] -= 1
            if earlier.usage:
                usage = Usage(**{name: getattr(earlier.usage, name) + getattr(usage, name, 0) for name in TOKENS})
        error = f"duplicate: The request has more than one result line. They are in {REJECTED_FILE}."
        return Row(reply.id, usage=usage, outcome=Outcome.DUPLICATE.value, error=error)

    def _store(self, replies: list[Reply]) -> None:
        self.has_calls = self.has_calls or any([reply.calls for reply in replies])  # noqa: C419  # Faster as a list.
        self.most_vectors = max(self.most_vectors, *[len(reply.vectors) for reply in replies])
        encoded = list(map(_encode, replies))
        self._offsets.extend(accumulate(map(len, encoded), initial=self._offsets.pop()))
        self._scratch.write(b"".join(encoded))


def _members(line: bytes) -> dict[str, Any]:
    try:
        members = decode(ANY_JSON, line)
    except UNDECODABLE:
        return {}
    return members if isinstance(members, dict) else {}


def _owner(line: bytes) -> Provider | None:
    """Some formats have the same outer members, so the first that finds anything inside is preferred."""
    members = _members(line)
    owners = [each for each in PROVIDERS.values() if each.line_format.owns(members)]
    readers = (each for each in owners if (reply := rows_of(each).read(line)) != Reply(reply.id))
    return next(readers, owners[0] if owners else None)


def _read_summary(folder: Path) -> Summary:
    if (folder / INCOMPLETE_FILE).exists():
        raise TableError(f"{folder} is incomplete, because the run that wrote it was killed. Run that command again.")
    try:
        return msgspec.json.decode((folder / SUMMARY_FILE).read_bytes(), type=Summary)
    except (FileNotFoundError, NotADirectoryError):
        raise TableError(
            f"{folder} is not a result folder: it has no {SUMMARY_FILE}. Give the --out of run, verify or collect."
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot read {folder / SUMMARY_FILE}: {error.strerror}.") from error
    except UNDECODABLE as error:
        raise TableError(f"{folder / SUMMARY_FILE} is damaged: {one_line(error, 100)}. {_CHANGED}") from None
