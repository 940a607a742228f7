"""Results as CSV, with the standard library alone."""

import csv
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, repeat
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from ..text import not_a_formula
from .columns import Column, Kind, as_text
from .sheet import ERROR, STORED, TEXT, VECTOR, VECTORS, Cells, Layout, Part, Sheet, fields_in, floats_of
from .source import BLOCK_ROWS, rows_that_fit


class CsvSheet(Sheet):
    def __init__(self, scratch: BinaryIO) -> None:
        self._scratch, self._offsets = scratch, array("Q", [0])

    def add(self, cells: Cells, fields: Cells) -> None:
        rows = zip(*(cells.get(column, repeat(None)) for column in STORED), strict=False)
        encoded = list(map(msgspec.msgpack.encode, rows))
        self._offsets.extend(accumulate(map(len, encoded), initial=self._offsets.pop()))
        self._scratch.write(b"".join(encoded))

    @property
    def rows_at_once(self) -> int:
        return rows_that_fit(BLOCK_ROWS, len(self._offsets), self._offsets[-1] // 4)

    def write(self, path: Path, layout: Layout, parts: Iterable[Part]) -> None:
        columns = [*layout.leading, *layout.own, *layout.fields]
        # Without a BOM, Excel reads the file in the local code page.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(map(not_a_formula, layout.names))
            for part in parts:
                stored = dict(zip(STORED, zip(*map(self._row, part.places), strict=True), strict=True))
                own = [stored[VECTORS if column is VECTOR else column] for column in layout.own]
                values = [*part.leading, *own, *fields_in(stored[TEXT], stored[ERROR], layout.fields)]
                writer.writerows(zip(*map(_cells, columns, values), strict=True))

    def _row(self, place: int) -> Any:
        start = self._scratch.seek(self._offsets[place])
        return msgspec.msgpack.decode(self._scratch.read(self._offsets[place + 1] - start))


def csv_header(path: Path) -> list[str]:
    with suppress(UnicodeError, csv.Error), path.open(encoding="utf-8-sig", newline="") as file:
        return next(csv.reader(file), [])
    return []


def _cells(column: Column, values: Any) -> Sequence[Any]:
    if column.kind is Kind.VECTOR:
        return [_vector_text(vectors[0]) if vectors else None for vectors in values]
    if column.kind is Kind.VECTORS:
        return [f"[{','.join(map(_vector_text, vectors))}]" if vectors else None for vectors in values]
    if column.kind in (Kind.INTEGER, Kind.NUMBER) and not column.is_list:
        return list(values)
    if column.kind is not Kind.TEXT or column.is_list:
        values = map(as_text, values if column.arrow_type is None else values.to_pylist())
    return [not_a_formula(text) if text and not text[0].isalnum() else text for text in values]


def _vector_text(vector: bytes) -> str:
    return (vector if vector.startswith(b"[") else msgspec.json.encode(floats_of(vector).tolist())).decode()
