"""Parquet files and data frames. Their columns keep their types."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import TableError
from ..text import one_line
from .columns import Column, Kind
from .libraries import library
from .problems import Problems
from .source import BLOCK_ROWS, Block, DataFrame, Source, rows_that_fit

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class Batch(Block):
    def __init__(self, before: int, batch: Any) -> None:
        self.numbers, self._batch = range(before + 1, before + batch.num_rows + 1), batch

    def values(self, name: str) -> Sequence[Any]:
        column = self.native(name)
        if str(column.type) == "float":  # Of 32 bits. As a double, 19.99 would be 19.989999771118164.
            column = column.cast("string").cast("double")
        values: list[Any] = column.to_pylist(maps_as_pydicts="lossy")
        return values

    def native(self, name: str) -> Any:
        return self._batch.column(name)


def _columns(schema: Any, table: str) -> list[Column]:
    for field in schema:
        # Arrow has only pandas' internal numbers for these.
        if kind := re.search(r"pandas\.(period|interval)", f"{field.type} {field.metadata}"):
            fix = "Convert it with .astype(str), or drop it."
            raise TableError(f"{table} has pandas {kind[1]}s in the column '{one_line(field.name, 60)}'. {fix}")
    own = (field for field in schema if not _PANDAS_INDEX.fullmatch(field.name))
    return [Column(field.name, Kind.MIXED, arrow_type=field.type) for field in own]


def _numbered(batches: Iterator[Any]) -> Iterator[Block]:
    before = 0
    for batch in batches:
        if batch.num_rows:
            yield Batch(before, batch)
            before += batch.num_rows


class ParquetSource(Source):
    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        with self._opened() as file:
            self.columns = _columns(file.schema_arrow, self.name)
        self.require_distinct_names()

    def blocks(self, problems: Problems, rows: int = BLOCK_ROWS) -> Iterator[Block]:
        with self._opened() as file:
            size = sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
            yield from _numbered(
                file.iter_batches(rows_that_fit(rows, file.metadata.num_rows, size), use_threads=False)
            )

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        arrow, parquet = library("pyarrow", "Reading Parquet"), library("pyarrow.parquet", "Reading Parquet")
        try:
            # Given a name, pyarrow would take some for the address of a bucket.
            with self._path.open("rb") as file:
                yield parquet.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
        except (arrow.ArrowException, OSError) as error:
            raise TableError(f"{self.name} cannot be read as Parquet: {one_line(error, 200)}") from error


class FrameSource(Source):
    name = "The data frame"

    def __init__(self, frame: DataFrame) -> None:
        arrow = library("pyarrow", "Reading a data frame")
        try:
            # Otherwise pandas leaves out a named index whose values happen to be consecutive.
            is_named = any(getattr(getattr(frame, "index", None), "names", ()))
            self._table = arrow.Table.from_pandas(frame, preserve_index=True) if is_named else arrow.table(frame)
        except (arrow.ArrowException, ValueError) as error:
            raise TableError(f"{self.name} cannot be converted to Arrow: {one_line(error, 200)}") from error
        self.columns = _columns(self._table.schema, self.name)
        self.require_distinct_names()

    def blocks(self, problems: Problems, rows: int = BLOCK_ROWS) -> Iterator[Block]:
        return _numbered(self._table.to_batches(rows_that_fit(rows, self._table.num_rows, self._table.nbytes)))
