"""JSONL and ION: one object for each row, and no header. A first pass finds the columns."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import TableError, UsageError
from ..model.decoding import ANY_JSON, UNDECODABLE, decode
from ..model.lines import MAX_LINE_BYTES
from ..results.jsonl import read_blocks
from ..text import one_line
from .columns import Survey, plain
from .libraries import library
from .problems import Problems
from .source import BLOCK_ROWS, Block, Source, rows_that_fit

Record = dict[str, Any]
_MAX_COLUMNS = 2_000


class _Records(Block):
    def __init__(self, numbers: Sequence[int], records: Sequence[Record], *, absent_is_null: bool) -> None:
        self.numbers, self._records, self._absent_is_null = numbers, records, absent_is_null

    def values(self, name: str) -> Sequence[Any]:
        return [record.get(name) for record in self._records]

    def lacking(self, name: str) -> Sequence[int]:
        return () if self._absent_is_null else [index for index, each in enumerate(self._records) if name not in each]


class _RecordSource(Source):
    absent_is_null = False

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        survey, problems = Survey(), Problems(self.name, self.unit)
        for records in self._records(problems):
            if survey.add(list(records.values()), _MAX_COLUMNS) is None:
                raise TableError(f"{self.name} has more than the limit of {_MAX_COLUMNS:,} columns.")
        problems.refuse()
        self.columns = survey.columns()
        if not self.columns:
            raise TableError(f"{self.name} has no rows.")

    def blocks(self, problems: Problems, rows: int = BLOCK_ROWS) -> Iterator[Block]:
        for found in self._records(problems):
            numbers, records = list(found), list(found.values())
            for start in range(0, len(records), rows):
                part = slice(start, start + rows)
                yield _Records(numbers[part], records[part], absent_is_null=self.absent_is_null)

    @abstractmethod
    def _records(self, problems: Problems) -> Iterator[dict[int, Record]]:
        """Some at a time, by their numbers."""


class JsonlSource(_RecordSource):
    unit = "line"

    def _records(self, problems: Problems) -> Iterator[dict[int, Record]]:
        before = 0
        for lines in read_blocks(self._path, TableError):
            found = {}
            for number, line in enumerate(lines, start=before + 1):
                try:
                    record = decode(ANY_JSON, line)
                except UNDECODABLE:
                    record = None
                if type(record) is dict:
                    found[number] = record
                elif not line.isspace():
                    problems.add(number, "not one whole JSON object. Write one object on each line.")
            before += len(lines)
            yield found


class IonSource(_RecordSource):
    """Text, as Kestra 1 stores it, or binary, as Kestra 2 does."""

    absent_is_null = True  # Some of Kestra's tasks leave out a null.

    def _records(self, problems: Problems) -> Iterator[dict[int, Record]]:
        ion = library("amazon.ion.simpleion", "Reading ION")
        model = ion.IonPyValueModel
        before, wanted, found = 0, 1, list[Any]()
        try:
            with self._path.open("rb") as file:
                values = ion.load(
                    file,
                    single_value=False,
                    parse_eagerly=False,
                    text_buffer_size_limit=MAX_LINE_BYTES,
                    value_model=model.MAY_BE_BARE | model.STRUCT_AS_STD_DICT,
                )
                while True:
                    start, found = file.tell(), []
                    found.extend(islice(values, wanted))
                    if not found:
                        return
                    yield self._structs(enumerate(found, start=before + 1), problems)
                    before += len(found)
                    wanted = rows_that_fit(min(BLOCK_ROWS, 8 * wanted), len(found), file.tell() - start)
        except OSError as error:
            raise UsageError(f"Cannot read {self.name}: {error.strerror}.") from error
        except (ion.IonException, ValueError, RecursionError) as error:
            place = f"{self.name}, row {before + len(found) + 1}"
            raise TableError(f"{place}: not valid ION ({one_line(error, 80)}). The file may be truncated.") from None

    @staticmethod
    def _structs(values: Iterator[tuple[int, Any]], problems: Problems) -> dict[int, Record]:
        found = {}
        for number, value in values:
            if isinstance(record := _from_ion(value), dict):
                found[number] = record
            else:
                problems.add(number, "not a struct, such as {id: 1}.")
        return found


def _from_ion(value: Any) -> Any:
    """Times and decimals become text, which keeps them exact."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    kind = type(value).__name__
    if hasattr(value, "items"):
        return {name: _from_ion(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_from_ion, value))
    if kind in ("IonPyNull", "IonPyBool"):
        return None if kind == "IonPyNull" else bool(value)
    if hasattr(value, "precision") and value.precision is not None and not value.precision.includes_minute:
        return value.date().isoformat()
    if isinstance(value, tuple):  # A symbol.
        return value[0]
    for bare in (str, int, float):  # A value with an annotation, such as LocalDate::, is of a subclass.
        if isinstance(value, bare):
            return bare(value)
    return plain(bytes(value) if isinstance(value, bytes) else value)
