"""Rows as CSV, as Parquet, or as an Arrow table."""

import csv
import re
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec

from .columns import Column, Kind, as_text
from .libraries import library

# The values of some rows, a column at a time.
Cells = list[Any]

_ROW_GROUP_BYTES = 2**25
# What a spreadsheet would evaluate. It takes a plain number, such as -5, as a number.
_FORMULA = re.compile(r"[\t\r]|(?![+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?\Z)\s*[-=+@\uff1d\uff0b\uff0d\uff20]")
_decode_vector = msgspec.json.Decoder(list[float] | bytes).decode


def _floats(vector: bytes) -> "array[float]":
    numbers = _decode_vector(vector)
    if isinstance(numbers, list):
        return array("f", numbers)
    floats = array("f", numbers[: len(numbers) // 4 * 4])
    if sys.byteorder == "big":
        floats.byteswap()
    return floats


def write_csv(path: Path, columns: list[Column], blocks: Iterable[Cells]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_inert([column.name for column in columns]))
        for cells in blocks:
            writer.writerows(zip(*map(_csv_cells, columns, cells), strict=True))


def csv_header(path: Path) -> list[str]:
    with suppress(UnicodeError, csv.Error), path.open(encoding="utf-8", newline="") as file:
        return next(csv.reader(file), [])
    return []


def _csv_cells(column: Column, values: Any) -> Sequence[Any]:
    if column.kind is Kind.VECTOR:
        return [_vector_text(vectors[0]) if vectors else None for vectors in values]
    if column.kind is Kind.VECTORS:
        return [f"[{','.join(map(_vector_text, vectors))}]" if vectors else None for vectors in values]
    if column.kind in (Kind.INTEGER, Kind.NUMBER) and not column.is_list:
        return list(values)
    if column.kind is Kind.TEXT and not column.is_list:
        return _inert(values)
    return _inert(list(map(as_text, values if column.arrow_type is None else values.to_pylist())))


def _vector_text(vector: bytes) -> str:
    return (vector if vector.startswith(b"[") else msgspec.json.encode(_floats(vector).tolist())).decode()


def _inert(values: Iterable[str | None]) -> list[str | None]:
    is_formula = _FORMULA.match
    return [f"'{text}" if text and not text[0].isalnum() and is_formula(text) else text for text in values]


def write_parquet(path: Path, columns: list[Column], blocks: Iterable[Cells]) -> None:
    arrow, parquet = library("pyarrow", "Writing Parquet"), library("pyarrow.parquet", "Writing Parquet")
    schema = _schema(arrow, columns)
    # A dictionary only slows down the columns whose values are all different.
    repetitive = [column.name for column in columns if column.name not in ("custom_id", "text")]
    with path.open("wb") as file, parquet.ParquetWriter(file, schema, use_dictionary=repetitive) as writer:
        for group in _row_groups(_batches(arrow, schema, columns, blocks)):
            writer.write_table(arrow.Table.from_batches(group, schema))


def parquet_header(path: Path) -> list[str]:
    arrow, parquet = library("pyarrow", "Writing Parquet"), library("pyarrow.parquet", "Writing Parquet")
    with suppress(arrow.ArrowException), path.open("rb") as file:
        return list(parquet.read_schema(file).names)
    return []


def as_arrow(columns: list[Column], blocks: Iterable[Cells]) -> Any:
    arrow = library("pyarrow", "A table in memory")
    schema = _schema(arrow, columns)
    return arrow.Table.from_batches(list(_batches(arrow, schema, columns, blocks)), schema)


def _row_groups(batches: Iterable[Any]) -> Iterator[list[Any]]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        if (size := size + batch.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _schema(arrow: Any, columns: list[Column]) -> Any:
    vector = arrow.list_(arrow.float32())
    types = {
        Kind.INTEGER: arrow.int64(),
        Kind.NUMBER: arrow.float64(),
        Kind.BOOLEAN: arrow.bool_(),
        Kind.VECTOR: vector,
        Kind.VECTORS: arrow.list_(vector),
    }

    def type_of(column: Column) -> Any:
        held = types.get(column.kind, arrow.string()) if column.arrow_type is None else column.arrow_type
        return arrow.list_(held) if column.is_list else held

    return arrow.schema([(column.name, type_of(column)) for column in columns])


def _batches(arrow: Any, schema: Any, columns: list[Column], blocks: Iterable[Cells]) -> Iterator[Any]:
    for cells in blocks:
        arrays = [_array(arrow, *each) for each in zip(columns, schema.types, cells, strict=True)]
        yield arrow.RecordBatch.from_arrays(arrays, schema=schema)


def _array(arrow: Any, column: Column, arrow_type: Any, values: Any) -> Any:
    if column.arrow_type is not None:
        return values
    if column.kind is Kind.VECTOR:
        return _vectors(arrow, [vectors[0] if vectors else None for vectors in values])
    if column.kind is Kind.VECTORS:
        return _lists(arrow, values, _vectors(arrow, [vector for vectors in values for vector in vectors]))
    if column.kind is Kind.MIXED:
        values = [None if value is None else as_text(value) for value in values]
    return arrow.array(values, arrow_type)


def _vectors(arrow: Any, vectors: list[bytes | None]) -> Any:
    """From the floats' own bytes, which is several times faster than from lists."""
    parts = [_floats(vector) if vector else array("f") for vector in vectors]
    data = b"".join(parts)
    return _lists(
        arrow, parts, arrow.Array.from_buffers(arrow.float32(), len(data) // 4, [None, arrow.py_buffer(data)])
    )


def _lists(arrow: Any, parts: Sequence[Sequence[Any]], items: Any) -> Any:
    """An empty part is null."""
    offsets = arrow.array(list(accumulate(map(len, parts), initial=0)), arrow.int32())
    return arrow.ListArray.from_arrays(offsets, items, mask=arrow.array([not part for part in parts], arrow.bool_()))
