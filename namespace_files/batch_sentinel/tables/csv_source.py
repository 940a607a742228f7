"""CSV, as programs and spreadsheets save it. Every cell is text."""

import codecs
import csv
import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..errors import TableError, UsageError
from ..model.lines import MAX_LINE_BYTES
from ..text import counted, one_line
from .arrow_sources import Batch
from .columns import Column, Kind
from .problems import Problems
from .source import BLOCK_ROWS, Block, Source, rows_that_fit

_ARROW_BLOCK_BYTES = 2**18  # pyarrow reads 32 of these ahead.
_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # Excel reads the delimiter from such a first line.
_QUOTED = re.compile(r'"[^"]*(?:"|$)')
_CAUSES = {
    "unexpected end of data": "a quoted cell is never closed. The file may be truncated.",
    "expected after": "a quoted cell has a quote inside it. Write that as two quotes.",
    "field larger": f"a cell is over the limit of {MAX_LINE_BYTES // 2**20} MiB, or its quote is never closed.",
}


class _Rows(Block):
    def __init__(self, numbers: Sequence[int], names: list[str], rows: list[list[str]]) -> None:
        self.numbers = numbers
        self._columns = dict(zip(names, zip(*rows, strict=True), strict=True))

    def values(self, name: str) -> Sequence[str]:
        return self._columns[name]


class CsvSource(Source):
    """Rows are numbered as a spreadsheet shows them: the header counts, and a line break inside a cell does not."""

    hint = "The first row must name the columns, so remove any title above them."

    def __init__(self, path: Path, encoding: str | None, *, packed: bool) -> None:
        self.name, self._path, self._packed = str(path), path, packed
        self._encoding = _checked(encoding or "utf-8")
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        with self._opened() as (_, reader, header, number):
            self._dialect, self._header_is_first = reader.dialect, number == 1
            self.columns = [Column(name or f"column_{place}", Kind.TEXT) for place, name in enumerate(header, start=1)]
        self.require_distinct_names()

    def blocks(self, problems: Problems, rows: int = BLOCK_ROWS, skipped: int = 0) -> Iterator[Block]:
        names, wanted = self.names, 1
        with self._opened() as (file, reader, _, before):
            for start in range(0, skipped, rows):
                before += len(self._take(reader, min(rows, skipped - start), before))
            while True:
                start, found = file.buffer.tell(), self._take(reader, wanted, before)
                if not found:
                    return
                numbers: Sequence[int] = range(before + 1, before + len(found) + 1)
                before += len(found)
                wanted = rows_that_fit(min(rows, 8 * wanted), len(found), file.buffer.tell() - start)
                if set(map(len, found)) != {len(names)} or not all(map(str.strip, map("".join, found))):
                    numbers, found = _tidied(numbers, found, len(names), problems)
                if found:
                    yield _Rows(numbers, names, found)

    def arrow_blocks(self, problems: Problems, rows: int) -> Iterator[Block]:
        """pyarrow is five times as fast. From the first row that is not regular, the tolerant reader takes over."""
        import pyarrow as pa
        from pyarrow import csv as fast

        done, is_plain = 0, not (self._packed or self._dialect.skipinitialspace) and self._encoding == "utf-8-sig"
        if is_plain and self._header_is_first:
            with suppress(pa.ArrowException, OSError, ValueError):
                reader = fast.open_csv(
                    pa.OSFile(str(self._path)),
                    fast.ReadOptions(use_threads=False, block_size=_ARROW_BLOCK_BYTES),
                    fast.ParseOptions(
                        delimiter=self._dialect.delimiter, newlines_in_values=True, ignore_empty_lines=False
                    ),
                    fast.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
                )
                for batch in reader:
                    if batch.schema.names != self.names or not _is_regular(batch):
                        break
                    for start in range(0, batch.num_rows, rows):
                        yield Batch(1 + done + start, batch.slice(start, rows))
                    done += batch.num_rows
                else:
                    return
        yield from self.blocks(problems, min(rows, BLOCK_ROWS), skipped=done)

    def _take(self, reader: Iterator[list[str]], count: int, before: int) -> list[list[str]]:
        found: list[list[str]] = []
        try:
            found.extend(islice(reader, count))
        except csv.Error as error:
            cause = next((cause for sign, cause in _CAUSES.items() if sign in str(error)), f"{one_line(error)}.")
            raise TableError(f"{self.name}, row {before + len(found) + 1}: {cause}") from None
        return found

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any, list[str], int]]:
        """The file, its rows after the header, the header, and the header's number."""
        try:
            with (gzip.open if self._packed else open)(self._path, "rt", encoding=self._encoding, newline="") as file:
                yield file, *self._start(file)
        except UnicodeError:
            raise TableError(self._not_text) from None
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise TableError(f"{self.name} is a truncated or damaged gzip file. Get a complete copy.") from None
        except OSError as error:
            raise UsageError(f"Cannot read {self.name}: {error.strerror}.") from error

    def _start(self, file: Any) -> tuple[Iterator[list[str]], list[str], int]:
        blank, declared = 0, None
        while line := file.readline(MAX_LINE_BYTES):
            if found := _DECLARED.fullmatch(line):
                declared = found[1]
            elif line.strip(f'{_DELIMITERS}" \r\n'):
                break
            else:
                blank += 1
        else:
            raise TableError(f"{self.name} is empty.")
        if line.startswith(codecs.BOM_UTF8.decode("latin-1")):
            raise TableError(f"{self.name} is UTF-8, as its first bytes say. Leave out the encoding.")
        if "\0" in line:
            raise TableError(self._not_text)
        while line.count('"') % 2 and len(line) < 2**16 and (more := file.readline(2**16)):
            line += more  # A name with a line break in it.
        bare = _QUOTED.sub("x", line)
        delimiter = declared or max(_DELIMITERS, key=lambda each: (bare.count(each), each in bare and each != ","))
        spaced = 0 < bare.count(f"{delimiter} ") == bare.count(delimiter)
        lines = chain(re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", line), _lines(file))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        header = [name.strip() for name in self._take(reader, 1, blank)[0]]
        while len(header) > 1 and not header[-1]:
            header.pop()
        return reader, header, blank + 1

    @property
    def _not_text(self) -> str:
        return (
            f"{self.name} is not {self._encoding.removesuffix('-sig').upper()} text. In Excel, save it as 'CSV UTF-8'. "
            "Or give its encoding, such as --encoding cp1252 or --encoding utf-16 (in Python, encoding=)."
        )


def _lines(file: Any) -> Iterator[str]:
    """Iterating over the file would hold a line of any length in memory."""
    while line := file.readline(MAX_LINE_BYTES + 1):
        if len(line) > MAX_LINE_BYTES:
            raise csv.Error(f"it is over the limit of {MAX_LINE_BYTES // 2**20} MiB")
        yield line


def _is_regular(batch: Any) -> bool:
    """No row is blank, and no cell has a CR. pyarrow drops the LF after one that ends a block."""
    from pyarrow import compute

    if any(b"\r" in bytes(each.buffers()[2] or b"") for each in batch.columns):
        return False
    lengths = (compute.binary_length(compute.utf8_ltrim_whitespace(each)) for each in batch.columns)
    return any(compute.min(each).as_py() for each in lengths)


def _checked(encoding: str) -> str:
    try:
        "x".encode(encoding)
    except (LookupError, ValueError):
        raise UsageError(f"There is no encoding '{one_line(encoding, 40)}'. Try utf-8, utf-16 or cp1252.") from None
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def _tidied(
    numbers: Sequence[int], rows: list[list[str]], width: int, problems: Problems
) -> tuple[list[int], list[list[str]]]:
    """Without the blank rows and cells that a spreadsheet leaves. Any other row must be as wide as the header."""
    kept = {}
    for number, row in zip(numbers, rows, strict=True):
        if not any(map(str.strip, row)):
            continue
        if len(row) < width or any(map(str.strip, row[width:])):
            fix = (
                "Add a delimiter for each empty cell, and put a cell that contains a line break in quotes."
                if len(row) < width
                else "A cell that contains the delimiter must be in quotes."
            )
            problems.add(number, f"it has {counted(len(row), 'cell')}, but the header has {width}. {fix}")
        else:
            kept[number] = row[:width]
    return list(kept), list(kept.values())
