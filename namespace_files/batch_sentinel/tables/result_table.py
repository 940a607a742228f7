"""From a result folder to a table with one row for each request."""

import tempfile
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from ..errors import TableError, UsageError, write_error
from ..model.answer import Outcome
from ..model.ids import hashed, is_hashed
from ..model.reply import as_json
from ..text import counted, one_line
from . import writers
from .answers import MAX_FIELDS, TOKENS, Answers, Row, fields_in
from .columns import Column, Kind, free_name
from .formats import open_source
from .output import staged
from .problems import Problems
from .row_ids import RowIds
from .source import BLOCK_ROWS, Block, DataFrame, Source, rows_that_fit

_COLUMNS = [
    *(Column(name, Kind.TEXT) for name in ("custom_id", "outcome", "text", "error")),
    *(Column(f"{name}_tokens", Kind.INTEGER) for name in TOKENS),
]
_WRITERS = {
    ".parquet": (writers.write_parquet, writers.parquet_header),
    ".csv": (writers.write_csv, writers.csv_header),
}
_NO_RESULT = Row(None, outcome=Outcome.MISSING.value, error="not_in_results: The results have no request with this id.")
_UNNAMED = "no_result_line: The id is not known, because the results were collected without the request file."
_MAX_EXAMPLES = 3


class Written(msgspec.Struct, frozen=True, kw_only=True):
    file: str | None  # None for a table in memory.
    rows: int
    columns: list[str]
    counts: dict[str, int]  # The rows with each outcome.
    notes: list[str]


def write_table(
    folder: Path,
    out: Path,
    *,
    join: Path | DataFrame | None = None,
    id_column: str | None = None,
    encoding: str | None = None,
) -> Written:
    """As Parquet or CSV, by the name of `out`. Raises TableError, and writes nothing, if the data is wrong."""
    if out.suffix.lower() not in _WRITERS:
        raise UsageError(f"The name of {out} must end in {' or '.join(_WRITERS)}, which chooses its format.")
    write, header = _WRITERS[out.suffix.lower()]

    def is_earlier(path: Path) -> bool:
        return {column.name for column in _COLUMNS} <= set(header(path))

    with staged(out, [join], "a table of results", is_earlier) as path, tempfile.TemporaryFile(dir=path.parent) as file:
        rows = _Rows(folder, file, join, id_column, encoding)
        write(path, rows.columns, rows.blocks())
    return rows.written(str(out))


def read_table(
    folder: Path, *, join: Path | DataFrame | None = None, id_column: str | None = None, encoding: str | None = None
) -> tuple[Any, Written]:
    """The same rows as an Arrow table."""
    try:
        with tempfile.TemporaryFile() as file:
            rows = _Rows(folder, file, join, id_column, encoding)
            return writers.as_arrow(rows.columns, rows.blocks()), rows.written(None)
    except OSError as error:
        raise write_error("Cannot write to the temporary folder", error) from error


class _Rows:
    def __init__(
        self,
        folder: Path,
        scratch: BinaryIO,
        join: Path | DataFrame | None,
        id_column: str | None,
        encoding: str | None,
    ) -> None:
        if join is None and id_column is not None:
            raise UsageError("An id column belongs to the table that is joined. Give that table too.")
        source = None if join is None else open_source(join, encoding)
        self._join = source and _Join(source, id_column)
        self._answers = answers = Answers(folder, scratch)
        self._counts: Counter[str] = Counter()
        self._fields = answers.fields.columns() if answers.fields else []
        own = _COLUMNS + [Column("tool_calls", Kind.TEXT)] * answers.has_calls
        own += [Column("embedding", Kind.VECTOR)] * (answers.most_vectors == 1)
        own += [Column("embeddings", Kind.VECTORS)] * (answers.most_vectors > 1)
        joined = _renamed(self._join.columns if self._join else [], "source_", own)
        self.columns = [*joined, *own, *_renamed(self._fields, "answer_", [*joined, *own])]

    def blocks(self) -> Iterator[writers.Cells]:
        answers = self._answers
        most = rows_that_fit(BLOCK_ROWS, len(answers), answers.size // 4)
        if self._join:
            for block, ids, rows in self._join.matched(answers, most):
                yield [*(block.native(column.name) for column in self._join.columns), *self._cells(ids, rows)]
            return
        waiting = iter(answers.places.items())
        while found := dict(islice(waiting, most)):
            names = [key if isinstance(key, str) else None for key in found]
            yield self._cells(names, answers.at(list(found.values())))
        for outcome, count in self._unnamed().items():
            for start in range(0, count, most):
                size = min(most, count - start)
                yield self._cells([None] * size, [Row(None, outcome=outcome, error=_UNNAMED)] * size)

    def _unnamed(self) -> dict[str, int]:
        """The requests that the provider counted, and that no file names."""
        summary, found = self._answers.summary, self._answers.outcomes
        left, unnamed = summary.requests - len(self._answers.places), {}
        for outcome in (Outcome.MISSING, Outcome.EXPIRED, Outcome.CANCELLED):
            unnamed[outcome.value] = count = max(0, min(left, summary.counts.get(outcome, 0) - found[outcome]))
            left -= count
        return unnamed

    def _cells(self, ids: Sequence[str | None], rows: list[Row]) -> writers.Cells:
        outcomes, errors = [row.outcome for row in rows], [row.error for row in rows]
        self._counts.update(outcomes)
        usages = [row.usage for row in rows]
        cells: writers.Cells = [
            ids,
            outcomes,
            [row.calls[0].arguments if row.calls else row.text for row in rows],
            errors,
            [usage.input if usage else None for usage in usages],
            [usage.output if usage else None for usage in usages],
            [usage.cached if usage else None for usage in usages],
            [usage.cache_write if usage else None for usage in usages],
            [usage.reasoning if usage else None for usage in usages],
        ]
        if self._answers.has_calls:
            cells.append([_calls_of(row) if row.calls else None for row in rows])
        if self._answers.most_vectors:
            cells.append([row.vectors for row in rows])
        if self._fields:
            fields = fields_in([_NO_RESULT if row.error else row for row in rows] if any(errors) else rows)
            cells += ([each.get(column.name) for each in fields] for column in self._fields)
        return cells

    def written(self, file: str | None) -> Written:
        counts = {str(outcome): self._counts[outcome] for outcome in Outcome if self._counts[outcome]}
        names = [column.name for column in self.columns]
        return Written(file=file, rows=self._counts.total(), columns=names, counts=counts, notes=list(self._notes()))

    def _notes(self) -> Iterator[str]:
        answers, summary = self._answers, self._answers.summary
        if self._join and self._join.unanswered:
            rows = counted(self._join.unanswered, "row")
            yield f"The results have no request for {rows} of the joined table. Such a row has the outcome missing."
        if not self._join and (digests := sum(is_hashed(str(key)) for key in answers.places)):
            yield f"To get back {counted(digests, 'long id')}, join the table that the requests were built from."
        if answers.strays:
            yield f"Left out: {counted(answers.strays, 'result line')} that no request has."
        if unmarked := sum(max(0, summary.counts.get(name, 0) - answers.outcomes[name]) for name in summary.accepted):
            yield f"The outcome is shown as usable for {counted(unmarked, 'accepted answer')}."
        if answers.fields is None:
            yield f"The answers have over {MAX_FIELDS} different fields, so these have no columns. They are in text."


def _calls_of(row: Row) -> str:
    calls = [{"name": call.name, "arguments": as_json(call.arguments) or call.arguments} for call in row.calls]
    return msgspec.json.encode(calls).decode()


def _renamed(columns: list[Column], prefix: str, others: list[Column]) -> list[Column]:
    """A name that is taken gets the prefix. One that is free is never given away."""
    taken, renamed = [each.name for each in others], []
    for column in columns:
        name = column.name
        if free_name(name, prefix, taken) != name:
            name = free_name(prefix + name, prefix, [*taken, *(each.name for each in columns)])
        taken.append(name)
        renamed.append(column._replace(name=name))
    return renamed


class _Join:
    def __init__(self, source: Source, id_column: str | None) -> None:
        self._source, self._ids = source, RowIds(source, id_column)
        self._unmatched: dict[str, int] = {}
        self.columns = [each for each in source.columns if not each.name == self._ids.column == "custom_id"]

    @property
    def unanswered(self) -> int:
        return len(self._unmatched)

    def matched(self, answers: Answers, most: int) -> Iterator[tuple[Block, Sequence[str], list[Row]]]:
        """The table's rows in its order, each with its answer. Raises unless every request has exactly one row."""
        problems = Problems(self._source.name, self._source.unit)
        numbers = array("Q", bytes(8 * len(answers)))  # For each place, the row that took it.
        for block in self._source.blocks(problems, most):
            ids = self._ids.of(block)
            places = list(map(answers.places.get, ids))
            for index, place in enumerate(places):
                if place is None or numbers[place]:
                    places[index] = self._unusual(answers, numbers, ids[index], block.numbers[index], problems)
                else:
                    numbers[place] = block.numbers[index]
            rows = answers.at([place for place in places if place is not None])
            if len(rows) < len(places):
                found = iter(rows)
                rows = [_NO_RESULT if place is None else next(found) for place in places]
            yield block, ids, rows
        problems.refuse()
        if len(numbers) - numbers.count(0) < len(answers.places):
            raise self._left_over([key for key, place in answers.places.items() if not numbers[place]])

    def _unusual(
        self, answers: Answers, numbers: "array[int]", row_id: str, number: int, problems: Problems
    ) -> int | None:
        """The place for a row whose id was sent as a digest, is repeated, or has no request."""
        place = answers.places.get(row_id, answers.places.get(hashed(row_id)))
        first = self._unmatched.setdefault(row_id, number) if place is None else numbers[place] or number
        if not row_id.strip():
            problems.add(number, self._ids.empty())
        elif first != number:
            problems.add(number, self._ids.repeated(row_id, first))
        elif place is not None:
            numbers[place] = number
        return place

    def _left_over(self, keys: list[str | int]) -> TableError:
        examples = ", ".join(f"'{one_line(key, 60)}'" for key in keys[:_MAX_EXAMPLES] if isinstance(key, str))
        fix = (
            "Without an id column, rows are matched by position and content, so the table must be as it was."
            if self._ids.column is None
            else f"Check that the requests were built from its column '{one_line(self._ids.column, 60)}'."
        )
        lacking = f"{self._source.name} has no row for {counted(len(keys), 'request')}"
        return TableError(f"{lacking}{examples and f', such as {examples}'}. {fix} Nothing was written.")
