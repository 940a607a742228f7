"""Reads a result folder into a sheet: each request once, with its outcome and its reply."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from ..errors import TableError, UsageError
from ..model.answer import Outcome, Usage
from ..model.decoding import ANY_JSON, UNDECODABLE, decode
from ..model.ids import original, originals
from ..model.reply import Reply, as_json
from ..providers import PROVIDERS
from ..providers.base import Provider
from ..providers.rows import rows_of
from ..results.jsonl import read_blocks
from ..results.summary import INCOMPLETE_FILE, REJECTED_FILE, SUMMARY_FILE, USABLE_FILE, Summary
from ..text import counted, one_line
from .columns import Column, Survey
from .sheet import CALLS, ERROR, TEXT, TOKENS, USUAL, VECTOR, VECTORS, Cells, Sheet, objects_in
from .source import BLOCK_BYTES, BLOCK_ROWS

MAX_FIELDS = 500  # With more, the names in the answers are data, and not a schema's.
# The id as the table had it. A request whose id is not known is under its place.
Key = str | int

_OUTCOMES = frozenset(map(str, Outcome))
_ID_MEMBERS = list(dict.fromkeys(each.line_format.id_member for each in PROVIDERS.values()))
_CHANGED = "Collect the results again."
_DUPLICATE = f"duplicate: The request has more than one result line. They are in {REJECTED_FILE}."
_BARE_REASONS = {
    "not_sent": "not_sent: The job stopped before this request was sent.",
    "batch_not_read": "batch_not_read: The request was sent, but the job has not read its batch's results.",
}
_UNNAMED = "no_result_line: The id is not known, because the results were collected without the request file."


class Answers:
    def __init__(self, folder: Path, sheet: Sheet) -> None:
        self._folder, self._sheet, self._count = folder, sheet, 0
        self._provider: Provider | None = None
        self._has_calls, self._most_vectors = False, 0
        self._duplicates: dict[str, Usage] = {}
        self.summary = _read_summary(folder)
        self.places: dict[Key, int] = {}
        self.fields: Survey | None = Survey()  # None if there are too many.
        self.outcomes: Counter[str] = Counter()
        self.strays = 0
        for numbers, lines in self._blocks(USABLE_FILE):
            self._add_usable(numbers, lines)
        for numbers, lines in self._blocks(REJECTED_FILE):
            self._add_rejected(numbers, lines)
        if replies := [Reply(name, usage=usage) for name, usage in self._duplicates.items()]:
            self._note(list(self._duplicates), [Outcome.DUPLICATE] * len(replies), REJECTED_FILE, [])
            self._store(replies, [Outcome.DUPLICATE] * len(replies), [_DUPLICATE] * len(replies))

    @property
    def columns(self) -> list[Column]:
        vectors = [] if not self._most_vectors else [VECTOR if self._most_vectors == 1 else VECTORS]
        return [*USUAL, *[CALLS] * self._has_calls, *vectors]

    def add_blank(self, outcome: Outcome, error: str) -> int:
        """The place of a row for requests that have no line."""
        self._store([Reply(None)], [outcome], [error])
        return self._count - 1

    def unnamed(self) -> list[int]:
        """A place for each request that the provider counted, and that no file names."""
        places: list[int] = []
        for outcome in (Outcome.MISSING, Outcome.EXPIRED, Outcome.CANCELLED):
            left = self.summary.requests - len(self.places) - len(places)
            more = max(0, min(left, self.summary.counts.get(outcome, 0) - self.outcomes[outcome]))
            self.outcomes[outcome] += more
            places += [self.add_blank(outcome, _UNNAMED)] * more
        return places

    def _blocks(self, name: str) -> Iterator[tuple[list[int], list[bytes]]]:
        """Lines with their numbers. Raises unless the file has as many as when it was written."""
        path, before, found, size = self._folder / name, 0, 0, 0
        if not path.is_file():
            raise TableError(f"{path} is missing. {_CHANGED}")
        numbers: list[int] = []
        lines: list[bytes] = []
        for block in read_blocks(path, TableError):
            if any(map(bytes.isspace, block)):
                numbers += (number for number, line in enumerate(block, start=before + 1) if not line.isspace())
                lines += (line for line in block if not line.isspace())
            else:
                numbers += range(before + 1, before + len(block) + 1)
                lines += block
            before, size = before + len(block), size + sum(map(len, block))
            if lines and (size >= BLOCK_BYTES or len(lines) >= BLOCK_ROWS):
                yield numbers, lines
                found, numbers, lines, size = found + len(lines), [], [], 0
        if lines:
            yield numbers, lines
        if name in self.summary.files and (found := found + len(lines)) != (written := self.summary.files[name].lines):
            raise TableError(f"{path} has {counted(found, 'line')}, but was written with {written:,}. {_CHANGED}")

    def _fault(self, name: str, numbers: Sequence[int], what: str) -> TableError:
        return TableError(f"{self._folder / name}{f', line {numbers[0]}' if numbers else ''}: {what}. {_CHANGED}")

    def _add_usable(self, numbers: list[int], lines: list[bytes]) -> None:
        if (provider := self._provider or _owner(lines[0])) is None:
            raise self._fault(USABLE_FILE, numbers, "not a result line")
        self._provider, replies = provider, rows_of(provider).read_all(lines)
        ids = originals([reply.id or "" for reply in replies])
        for index in (index for index, each in enumerate(ids) if not each) if "" in ids else ():
            if not (provider.line_format.fingerprints and _members(lines[index])):  # Those may lack an id.
                raise self._fault(USABLE_FILE, numbers[index:], "not a result line")
        outcomes = [Outcome.USABLE.value] * len(lines)
        if any(map(self.summary.counts.get, self.summary.accepted)):
            outcomes = [self._judged_again(provider, line) for line in lines]
        self._note(ids, outcomes, USABLE_FILE, numbers)
        self._store(replies, outcomes, None)

    def _judged_again(self, provider: Provider, line: bytes) -> str:
        """An accepted line is not marked. This finds each outcome that does not depend on its request."""
        try:
            flaw = provider.line_format.read_result(line, {}).flaw
        except UNDECODABLE:
            flaw = getattr(provider.line_format.salvage(line, {}), "flaw", None)
        return str(flaw.outcome if flaw and flaw.outcome in self.summary.accepted else Outcome.USABLE)

    def _add_rejected(self, numbers: list[int], lines: list[bytes]) -> None:
        rows = []
        for number, line in zip(numbers, lines, strict=True):
            members = _members(line)
            if not isinstance(outcome := members.get("outcome"), str):
                raise self._fault(REJECTED_FILE, [number], "not a rejected line")
            if outcome not in _OUTCOMES:
                self.strays += 1
                continue
            provider = self._provider or _owner(line)
            reply = rows_of(provider).read(line) if provider else Reply(None)
            reply.vectors = ()  # They may be anything but numbers.
            named = (members[name] for name in _ID_MEMBERS if isinstance(members.get(name), str))
            row_id = original(reply.id or next(named, ""))
            if outcome == Outcome.DUPLICATE:  # None of its lines is the answer, and each was billed.
                total = self._duplicates.setdefault(row_id, Usage())
                for name in TOKENS:
                    setattr(total, name, getattr(total, name) + getattr(reply.usage, name, 0))
            else:
                error = ": ".join(str(members[name]) for name in ("reason", "detail") if members.get(name))
                rows.append((number, row_id, reply, outcome, _BARE_REASONS.get(error, error) or outcome))
        if rows:
            kept, ids, replies, outcomes, errors = zip(*rows, strict=True)
            self._note(ids, outcomes, REJECTED_FILE, kept)
            self._store(replies, outcomes, errors)

    def _note(self, ids: Sequence[str], outcomes: Sequence[str], name: str, numbers: Sequence[int]) -> None:
        places, before = range(self._count, self._count + len(ids)), len(self.places)
        keys: Sequence[Key] = [each or place for each, place in zip(ids, places, strict=True)] if "" in ids else ids
        firsts = list(map(self.places.setdefault, keys, places))
        if len(self.places) - before < len(keys):
            index = next(index for index in count() if firsts[index] != places[index])
            raise self._fault(name, numbers[index:], f"the id '{one_line(ids[index], 80)}' is on an earlier line too")
        self.outcomes.update({outcome: outcomes.count(outcome) for outcome in set(outcomes)})

    def _store(self, replies: Sequence[Reply], outcomes: Sequence[str], errors: Sequence[str] | None) -> None:
        usages = [reply.usage for reply in replies]
        values = (
            outcomes,
            [reply.text for reply in replies],
            errors,
            [usage.input if usage else None for usage in usages],
            [usage.output if usage else None for usage in usages],
            [usage.cached if usage else None for usage in usages],
            [usage.cache_write if usage else None for usage in usages],
            [usage.reasoning if usage else None for usage in usages],
        )
        cells: Cells = {column: each for column, each in zip(USUAL, values, strict=True) if each}
        if [reply for reply in replies if reply.calls or reply.vectors]:
            cells[TEXT] = [reply.answer for reply in replies]
            cells[CALLS] = [_calls_of(reply) if reply.calls else None for reply in replies]
            cells[VECTORS] = [reply.vectors for reply in replies]
            self._has_calls |= any(cells[CALLS])
            self._most_vectors = max(self._most_vectors, *map(len, cells[VECTORS]))
        fields: Cells = {}
        if self.fields and ERROR not in cells:
            if (found := self.fields.add(objects_in(cells[TEXT], ()), MAX_FIELDS)) is None:
                self.fields = None
            else:
                fields = {column: found[column.name] for column in self.fields.columns() if column.name in found}
        self._sheet.add(cells, fields)
        self._count += len(replies)


def _calls_of(reply: Reply) -> str:
    parsed = ((call, as_json(call.arguments)) for call in reply.calls)
    calls = [{"name": call.name, "arguments": call.arguments if value is None else value} for call, value in parsed]
    return msgspec.json.encode(calls).decode()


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
