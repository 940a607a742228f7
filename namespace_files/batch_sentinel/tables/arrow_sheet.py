"""Results as Arrow and Parquet. An answer becomes Arrow's once, and is put in its place without Python."""

import mmap
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .columns import Column, Kind, as_text
from .sheet import ERROR, ID, STORED, TEXT, VECTOR, VECTORS, Cells, Layout, Part, Sheet, fields_in, floats_of

_SEGMENT_BYTES = 2**24
_GROUP_BYTES = 20 * 2**20
_MAX_PART_ROWS = 10_000
_MAX_DICTIONARY_BYTES = 2**16  # A column whose values are mostly different gives up its dictionary early.
_TYPES = {
    Kind.INTEGER: pa.int64(),
    Kind.NUMBER: pa.float64(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.VECTOR: pa.list_(pa.float32()),
    Kind.VECTORS: pa.list_(pa.list_(pa.float32())),
}


class _Segment(NamedTuple):
    """Consecutive answers in the scratch file. Only one is in memory at a time."""

    places: range
    offset: int
    size: int


class ArrowSheet(Sheet):
    def __init__(self, scratch: BinaryIO) -> None:
        self._scratch = scratch
        self._segments: list[_Segment] = []
        self._waiting: list[Any] = []
        self._rows = self._size = self._waiting_size = 0
        # The fields are stored with the types of the first answers. If those change, they are read again at the end.
        self._fields: list[Column] = []
        self._schema: Any = None

    def add(self, cells: Cells, fields: Cells) -> None:
        if self._schema is None:
            self._fields = list(fields)
            self._schema = pa.schema([(str(at), _type(each)) for at, each in enumerate([*STORED, *fields])])
        count = len(cells[TEXT])
        given = [(each, cells.get(each)) for each in STORED] + [(each, fields.get(each)) for each in self._fields]
        arrays = [pa.nulls(count, _type(each)) if values is None else _array(each, values) for each, values in given]
        self._waiting.append(batch := pa.RecordBatch.from_arrays(arrays, schema=self._schema))
        size = batch.get_total_buffer_size()
        self._rows, self._size, self._waiting_size = self._rows + count, self._size + size, self._waiting_size + size
        if self._waiting_size >= _SEGMENT_BYTES:
            self._end_segment()

    def _end_segment(self) -> None:
        batch = pa.concat_batches(self._waiting)
        self._waiting, self._waiting_size = [], 0
        end = self._scratch.tell()
        offset = self._scratch.seek(end + -end % mmap.ALLOCATIONGRANULARITY)
        size = self._scratch.write(batch.serialize())
        self._scratch.flush()
        self._segments.append(_Segment(range(self._rows - batch.num_rows, self._rows), offset, size))

    @property
    def rows_at_once(self) -> int:
        return max(1, min(_MAX_PART_ROWS, _GROUP_BYTES // 4 * self._rows // max(self._size, 1)))

    def table(self, layout: Layout, parts: Iterable[Part]) -> Any:
        tables = (self._table(layout, *group) for group in self._groups(layout, parts))
        return pa.concat_tables([_schema(layout).empty_table(), *tables])

    def write(self, path: Path, layout: Layout, parts: Iterable[Part]) -> None:
        encoded = [name for name in layout.names if name not in (ID.name, TEXT.name)]
        options = {"use_dictionary": encoded, "dictionary_pagesize_limit": _MAX_DICTIONARY_BYTES}
        options["write_statistics"] = [name for name in layout.names if name != TEXT.name]
        with (
            path.open("wb") as file,
            pq.ParquetWriter(file, _schema(layout), **options) as writer,
            ThreadPoolExecutor(1) as background,
        ):
            writing: Future[None] = background.submit(lambda: None)
            for group in self._groups(layout, parts):
                writing.result()
                writing = background.submit(lambda rows: writer.write_table(self._table(layout, *rows)), group)
            writing.result()

    def _groups(self, layout: Layout, parts: Iterable[Part]) -> Iterator[tuple[list[list[Any]], "array[int]"]]:
        """Each group reads from every segment, so groups are large."""
        if self._waiting:
            self._end_segment()
        leading: list[list[Any]] = []
        places, size = array("q"), 0
        for part in parts:
            leading.append(list(map(_array, layout.leading, part.leading)))
            places.extend(part.places)
            size += sum(each.nbytes for each in leading[-1]) + len(part.places) * self._size // self._rows
            if size >= _GROUP_BYTES:
                yield leading, places
                leading, places, size = [], array("q"), 0
        if places:
            yield leading, places

    def _table(self, layout: Layout, leading: list[list[Any]], places: "array[int]") -> Any:
        arrays = self._taken(places).columns
        stored, fields = dict(zip(STORED, arrays, strict=False)), arrays[len(STORED) :]
        if layout.fields != self._fields:
            values = fields_in(stored[TEXT].to_pylist(), stored[ERROR].to_pylist(), layout.fields)
            fields = list(map(_array, layout.fields, values))
        own = [pc.list_element(stored[VECTORS], 0) if each is VECTOR else stored[each] for each in layout.own]
        joined = map(pa.chunked_array, zip(*leading, strict=True))
        return pa.Table.from_arrays([*joined, *own, *fields], schema=_schema(layout))

    def _taken(self, places: "array[int]") -> Any:
        wanted = pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(places)])
        order = pc.sort_indices(wanted)
        rising = wanted.take(order)
        numbers = memoryview(rising.buffers()[1]).cast("q")[: len(places)]
        pieces = []
        for segment in self._segments:
            start, stop = bisect_left(numbers, segment.places.start), bisect_left(numbers, segment.places.stop)
            if start < stop:
                mapped = mmap.mmap(self._scratch.fileno(), segment.size, access=mmap.ACCESS_READ, offset=segment.offset)
                batch = pa.ipc.read_record_batch(pa.py_buffer(mapped), self._schema)
                pieces.append(batch.take(pc.subtract(rising[start:stop], segment.places.start)))
        together = pa.concat_batches(pieces)
        pieces.clear()
        return together.take(pc.sort_indices(order))


def parquet_header(path: Path) -> list[str]:
    with suppress(pa.ArrowException), path.open("rb") as file:
        return list(pq.read_schema(file).names)
    return []


def _schema(layout: Layout) -> Any:
    return pa.schema(zip(layout.names, map(_type, [*layout.leading, *layout.own, *layout.fields]), strict=True))


def _type(column: Column) -> Any:
    held = _TYPES.get(column.kind, pa.string()) if column.arrow_type is None else column.arrow_type
    return pa.list_(held) if column.is_list else held


def _array(column: Column, values: Any) -> Any:
    if isinstance(values, pa.Array):
        return values
    if column.kind is Kind.VECTORS:
        # From the floats' own bytes, which is several times faster than from lists.
        vectors = [floats_of(vector) for vectors in values for vector in vectors]
        data = pa.py_buffer(b"".join(vectors))
        return _lists(values, _lists(vectors, pa.Array.from_buffers(pa.float32(), data.size // 4, [None, data])))
    if column.kind is Kind.MIXED:
        values = [None if value is None else as_text(value) for value in values]
    return pa.array(values, _type(column))


def _lists(parts: Sequence[Sequence[Any]], items: Any) -> Any:
    """An empty part is null."""
    offsets = pa.array(list(accumulate(map(len, parts), initial=0)), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array([not part for part in parts], pa.bool_()))
