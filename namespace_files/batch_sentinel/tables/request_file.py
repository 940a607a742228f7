"""From a table and a template to a request file."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from ..documents import Members
from ..errors import TableError, UsageError
from ..model.decoding import ANY_JSON, UNDECODABLE
from ..model.ids import RESERVED, is_hashed, stand_in
from ..model.lines import MAX_LINE_BYTES
from ..providers import PROVIDERS
from ..providers.base import Provider
from ..providers.rows import rows_of
from ..results.jsonl import read_lines
from ..text import choose_from, counted, one_line
from .formats import open_source
from .output import staged
from .problems import Problems
from .row_ids import RowIds
from .source import BLOCK_ROWS, Block, DataFrame, Source, rows_that_fit
from .template import Lines, Template, read_template

_ID_MARKER = "\0id"
_ANY_ID = re.compile(".+", re.DOTALL)


class Built(msgspec.Struct, frozen=True, kw_only=True):
    """A request file. It can be given wherever a path can."""

    file: str
    provider: str
    endpoint: str | None  # Where the lines name one.
    requests: int
    bytes: int
    id_column: str | None  # None if the rows were numbered.
    mapped_ids: int
    notes: list[str]

    def __fspath__(self) -> str:
        return self.file

    def __repr__(self) -> str:
        return f"<Built {self.file}: {counted(self.requests, 'request')} for {self.provider}>"


def build_requests(
    table: Path | DataFrame,
    template: Path | Mapping[str, Any],
    out: Path,
    *,
    id_column: str | None = None,
    provider: str | None = None,
    endpoint: str | None = None,
    encoding: str | None = None,
) -> Built:
    """Writes one request for each row, or raises TableError and writes nothing."""
    if provider is not None and provider not in PROVIDERS:
        raise UsageError(f"There is no provider '{one_line(provider, 40)}'. {choose_from(provider, PROVIDERS)}")
    body = read_template(template)
    owner = PROVIDERS[provider] if provider else _suited_to(body)
    request = rows_of(owner).request(_ID_MARKER, body, endpoint)
    if endpoint and request.get("url") != endpoint:
        raise UsageError(f"The lines of {owner.title} name no endpoint. Leave it out.")
    source = open_source(table, encoding)
    ids = _RequestIds(source, id_column, owner)
    lines = Lines(request, _ID_MARKER, compiled := Template(body, source))
    _require_valid(body, request, owner)
    with staged(out, [table, template], "a request file", _is_request_file) as path, path.open("wb") as file:
        size = _write(source, ids, lines, owner, file)
    too_long = (
        f"{counted(ids.hashed, 'id')} would be too long for {owner.title}, even encoded. "
        "To get them back with the results, join them to this table."
    )
    notes = [too_long] if ids.hashed else []
    notes += (f"{source.no_column(name)} Every row gets its default." for name in sorted(compiled.absent))
    if lines.blank_rows:
        notes.append(
            f"A string of the template is empty for {counted(lines.blank_rows, 'row')}, first in {source.unit} "
            f"{lines.first_blank}. A request with an empty prompt is refused, or paid for in vain."
        )
    if provider is None and request.get("url"):
        shape = f"The template has the shape of {owner.title}."
        hints = filter(None, (rows_of(each).hint(body) for each in PROVIDERS.values()))
        notes += (f"{shape} {hint} For a gateway, give --provider {owner.name}." for hint in hints)
    return Built(
        file=str(out),
        provider=owner.name,
        endpoint=request.get("url"),
        requests=len(ids),
        bytes=size,
        id_column=ids.column,
        mapped_ids=ids.mapped,
        notes=notes,
    )


def _suited_to(body: Members) -> Provider:
    """Of the providers that claim it, the last is the most particular. The first provider's lines are the usual."""
    providers = list(PROVIDERS.values())
    return next((each for each in reversed(providers) if rows_of(each).suits(body)), providers[0])


def _require_valid(body: Members, request: dict[str, Any], provider: Provider) -> None:
    """A fault of the template would be in every line."""
    if submission := provider.submission:
        parameters = {"model": body.get("model")} | request[submission.parameters_member]
        found = submission.for_line(request).check(request, parameters)
        if faults := dict.fromkeys(message for _, message in found):
            raise TableError("\n".join(f"{body.place}: not a request for {provider.title}. {each}" for each in faults))


def _is_request_file(path: Path) -> bool:
    """Its first line has an id, a body and nothing else. Some providers would take a row of data for a request."""
    formats = [each.line_format for each in PROVIDERS.values()]
    ids = {each.id_member for each in formats}
    for line_format in formats:
        with suppress(UsageError, *UNDECODABLE):
            line_format.read_request(line := next(read_lines(path), b""))
            members = ANY_JSON.decode(line)
            others = [type(members[name]) for name in members.keys() - {*ids, "method", "url"}]
            return others == [dict] and not ids.isdisjoint(members)
    return False


class _RequestIds(RowIds):
    def __init__(self, source: Source, column: str | None, provider: Provider) -> None:
        super().__init__(source, column)
        rule = provider.submission.id_rule if provider.submission else None
        self._allowed = re.compile(rule[0]) if rule else _ANY_ID
        self._numbers: dict[str, int] = {}
        self.mapped = self.hashed = 0

    def __len__(self) -> int:
        return len(self._numbers)

    def sent_for(self, block: Block, problems: Problems) -> Sequence[str]:
        ids = self.of(block)
        firsts = list(map(self._numbers.setdefault, ids, block.numbers))
        if firsts != list(block.numbers) or not all(map(str.strip, ids)):
            for row_id, number, first in zip(ids, block.numbers, firsts, strict=True):
                if not row_id.strip():
                    problems.add(number, self.empty())
                elif first != number:
                    problems.add(number, self.repeated(row_id, first))
        allowed, together = self._allowed.fullmatch, "".join(ids)
        if all(map(allowed, ids)) and not any(start in together for start in RESERVED):
            return ids
        return [each if allowed(each) and not each.startswith(RESERVED) else self._stand_in(each) for each in ids]

    def _stand_in(self, row_id: str) -> str:
        request_id = stand_in(row_id, self._allowed)
        self.mapped, self.hashed = self.mapped + 1, self.hashed + is_hashed(request_id)
        return request_id


def _write(source: Source, ids: _RequestIds, lines: Lines, provider: Provider, file: BinaryIO) -> int:
    problems, size = Problems(source.name, source.unit), 0
    submission = provider.submission
    limit = min(MAX_LINE_BYTES, (submission.max_line_bytes or submission.max_bytes) if submission else MAX_LINE_BYTES)
    for block in source.blocks(problems, rows_that_fit(BLOCK_ROWS, 1, lines.shared_bytes)):
        made = lines.of(block, ids.sent_for(block, problems), problems)
        if max(map(len, made)) > limit:
            for number, line in zip(block.numbers, made, strict=True):
                if len(line) > limit:
                    problems.add(
                        number, f"its request has {len(line):,} bytes, but the limit is {limit:,}. Shorten it."
                    )
        if not problems:
            size += file.write(b"".join(made))
    problems.refuse()
    if not len(ids):
        raise TableError(f"{source.name} has no rows.")
    return size
