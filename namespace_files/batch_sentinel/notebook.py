"""`build` and `table` as functions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from .inputs import checked
from .records import StrPath, as_pandas
from .tables.request_file import Built, build_requests
from .tables.result_table import Written, read_table, write_table
from .tables.source import DataFrame
from .text import counted

__all__ = ["Built", "Table", "build", "table"]


class Table(Written, frozen=True, kw_only=True, dict=True):
    """The results as rows, one for each request."""

    def to_arrow(self) -> Any:
        """The rows as a pyarrow Table."""
        return vars(self)["_rows"]()

    def to_pandas(self) -> Any:
        """The rows as a pandas DataFrame."""
        return as_pandas(self.to_arrow(), vars(self)["_joined"])

    def __repr__(self) -> str:
        outcomes = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        return f"<Table{f' {self.file}' if self.file else ''}: {counted(self.rows, 'row')} ({outcomes})>"


@checked
def build(
    table: StrPath | DataFrame,
    *,
    template: StrPath | Mapping[str, Any],
    out: StrPath,
    id: str | None = None,  # noqa: A002
    provider: str | None = None,
    endpoint: str | None = None,
    encoding: str | None = None,
) -> Built:
    """Writes a request for each row of a file or a data frame. Bad data raises TableError, and nothing is written."""
    body = template if isinstance(template, Mapping) else Path(template)
    rows = table if isinstance(table, DataFrame) else Path(table)
    return build_requests(rows, body, Path(out), id_column=id, provider=provider, endpoint=endpoint, encoding=encoding)


@checked
def table(
    results: StrPath,
    *,
    out: StrPath | None = None,
    join: StrPath | DataFrame | None = None,
    id: str | None = None,  # noqa: A002
    encoding: str | None = None,
) -> Table:
    """A result folder as rows. They are written to `out` as Parquet or CSV, or else kept in memory."""
    source = join if join is None or isinstance(join, DataFrame) else Path(join).absolute()
    folder = Path(results).absolute()

    def read() -> Any:
        return read_table(folder, join=source, id_column=id, encoding=encoding)

    if out is None:
        rows, written = read()
    else:
        written = write_table(folder, Path(out), join=source, id_column=id, encoding=encoding)
    made = Table(**msgspec.structs.asdict(written))
    vars(made)["_rows"] = lambda: rows if out is None else read()[0]
    vars(made)["_joined"] = join
    return made
