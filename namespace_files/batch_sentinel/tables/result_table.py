"""From a result folder to a table with one row for each request."""

import tempfile
from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import msgspec

from ..errors import UsageError, write_error
from ..model.answer import Outcome
from ..model.ids import is_hashed
from ..text import counted
from .answers import MAX_FIELDS, Answers
from .columns import Column
from .csv_sheet import CsvSheet, csv_header
from .formats import open_source
from .join import Join
from .libraries import library
from .output import staged
from .sheet import ID, USUAL, Layout, Part, Sheet
from .source import DataFrame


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
    if out.suffix.lower() not in (".parquet", ".csv"):
        raise UsageError(f"The name of {out} must end in .parquet or .csv, which chooses its format.")
    arrow = _arrow_sheet("Writing Parquet") if out.suffix.lower() == ".parquet" else None

    def is_earlier(path: Path) -> bool:
        return {column.name for column in (ID, *USUAL)} <= set((arrow.parquet_header if arrow else csv_header)(path))

    with staged(out, [join], "a table of results", is_earlier) as path, tempfile.TemporaryFile(dir=path.parent) as file:
        sheet = arrow.ArrowSheet(file) if arrow else CsvSheet(file)
        rows = _Rows(folder, sheet, _join(join, id_column, encoding))
        sheet.write(path, rows.layout, rows.parts)
    return rows.written(str(out))


def read_table(
    folder: Path, *, join: Path | DataFrame | None = None, id_column: str | None = None, encoding: str | None = None
) -> tuple[Any, Written]:
    """The same rows as an Arrow table."""
    try:
        with tempfile.TemporaryFile() as file:
            sheet = _arrow_sheet("A table in memory").ArrowSheet(file)
            rows = _Rows(folder, sheet, _join(join, id_column, encoding))
            return sheet.table(rows.layout, rows.parts), rows.written(None)
    except OSError as error:
        raise write_error("Cannot write to the temporary folder", error) from error


def _arrow_sheet(purpose: str) -> Any:
    library("pyarrow", purpose)
    from . import arrow_sheet

    return arrow_sheet


def _join(table: Path | DataFrame | None, id_column: str | None, encoding: str | None) -> Join | None:
    if table is None and id_column is not None:
        raise UsageError("An id column belongs to the table that is joined. Give that table too.")
    return None if table is None else Join(open_source(table, encoding), id_column)


class _Rows:
    def __init__(self, folder: Path, sheet: Sheet, join: Join | None) -> None:
        self._join, self._answers = join, (answers := Answers(folder, sheet))
        joined, fields = join.columns if join else [], answers.fields.columns() if answers.fields else []
        own = [column.name for column in (ID, *answers.columns)]
        names = [*_distinct(joined, "source_", own), *own]
        self.layout = Layout([*joined, ID], answers.columns, fields, names + _distinct(fields, "answer_", names))
        if join:
            self.parts = join.parts(answers, sheet.rows_at_once, as_arrow=not isinstance(sheet, CsvSheet))
        else:
            self.parts = self._as_they_came(answers.unnamed(), sheet.rows_at_once)

    def _as_they_came(self, unnamed: list[int], rows: int) -> Iterator[Part]:
        waiting = chain(self._answers.places.items(), zip(repeat(0), unnamed))
        while found := list(islice(waiting, rows)):
            yield Part([[key if isinstance(key, str) else None for key, _ in found]], [place for _, place in found])

    def written(self, file: str | None) -> Written:
        found, notes = self._answers.outcomes, list(self._notes())
        counts = {str(outcome): found[outcome] for outcome in Outcome if found[outcome]}
        return Written(file=file, rows=found.total(), columns=self.layout.names, counts=counts, notes=notes)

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


def _distinct(columns: list[Column], prefix: str, others: list[str]) -> list[str]:
    """A name that is taken gets the prefix. Most databases ignore the case of a name."""
    taken, wanted = {"", *map(str.casefold, others)}, {column.name.casefold() for column in columns}
    names = []
    for column in columns:
        name = column.name
        while name.casefold() in taken or (name != column.name and name.casefold() in wanted):
            name = prefix + name
        taken.add(name.casefold())
        names.append(name)
    return names
