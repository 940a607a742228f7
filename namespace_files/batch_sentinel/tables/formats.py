"""Which format a table is in. Its content decides where its name does not, as in a flow."""

import codecs
import re
from pathlib import Path

from ..errors import TableError, UsageError
from .arrow_sources import FrameSource, ParquetSource
from .csv_source import CsvSource
from .record_sources import IonSource, JsonlSource
from .source import DataFrame, Source

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BINARY_ION = b"\xe0\x01\x00\xea"
_TEXT_ION = re.compile(rb"\$ion_1_0|\{\s*[\w$']")  # Its names need no double quotes.
_JSON_LIST = re.compile(rb"\[\s*\{")


def open_source(table: Path | DataFrame, encoding: str | None = None) -> Source:
    if not isinstance(table, Path):
        return FrameSource(table)
    if not table.is_file():  # A pipe could not be read a second time.
        raise UsageError(f"{table} is not a file.")
    try:
        with table.open("rb") as file:
            start = file.read(1024)
    except OSError as error:
        raise UsageError(f"Cannot read {table}: {error.strerror}.") from error
    suffix = Path(table.name.lower().removesuffix(".gz")).suffix
    text = b"" if suffix in (".csv", ".tsv") else start.removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(_WORKBOOKS):
        raise TableError(f"{table} is an Excel workbook or a zip file. Save the sheet as 'CSV UTF-8'.")
    if _JSON_LIST.match(text):
        raise TableError(f"{table} is a JSON list. Write one object on each line, as with: jq -c '.[]'")
    if start.startswith(b"PAR1\x15") or suffix == ".parquet":
        return ParquetSource(table)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return JsonlSource(table)
    if start.startswith(_BINARY_ION) or suffix == ".ion" or _TEXT_ION.match(text):
        return IonSource(table)
    if text.startswith(b"{"):
        return JsonlSource(table)
    return CsvSource(table, encoding, packed=start.startswith(b"\x1f\x8b"))
