"""The results that the public functions return. Each knows its folder, so it can be had as rows."""

import os
from pathlib import Path
from typing import Any, Self

import msgspec

from .errors import UsageError
from .inputs import read_path
from .jobs import verdict as jobs
from .results import tolerance
from .tables.libraries import library
from .tables.source import DataFrame
from .text import one_line
from .verification import verdict

StrPath = str | os.PathLike[str]
_SHOWN = 160


class HasRows:
    """For a Struct with `dict=True`. The folder is not a field, so the JSON of a record stays as it is."""

    __slots__ = ()

    @classmethod
    def of(cls, record: msgspec.Struct, folder: StrPath | None) -> Self:
        """The same record, with the folder that has its result files."""
        made = cls(**msgspec.structs.asdict(record))
        vars(made)["_folder"] = None if folder is None else Path(folder).absolute()
        return made

    def to_arrow(
        self,
        *,
        join: StrPath | DataFrame | None = None,
        id: str | None = None,  # noqa: A002
        encoding: str | None = None,
    ) -> Any:
        """A pyarrow Table with one row for each request. `join` adds the columns of the source table."""
        from .tables.result_table import read_table  # Most callers never need it.

        if (folder := vars(self).get("_folder")) is None:
            raise UsageError("No results were saved. That needs `out`, and a batch that has ended. See the `message`.")
        source = join if join is None or isinstance(join, DataFrame) else read_path("join", join)
        return read_table(folder, join=source, id_column=id, encoding=encoding)[0]

    def to_pandas(
        self,
        *,
        join: StrPath | DataFrame | None = None,
        id: str | None = None,  # noqa: A002
        encoding: str | None = None,
    ) -> Any:
        """The same rows as `to_arrow`, as a pandas DataFrame."""
        return as_pandas(self.to_arrow(join=join, id=id, encoding=encoding), join)


class Verdict(HasRows, verdict.Verdict, frozen=True, kw_only=True, dict=True):
    """Whether a batch may be used. It is true only if it is VERIFIED."""

    def __repr__(self) -> str:
        return f"<Verdict {self.verdict} {self.batch_id} ({self.reason}): {one_line(self.message, _SHOWN)}>"


class JobVerdict(HasRows, jobs.JobVerdict, frozen=True, kw_only=True, dict=True):
    """Whether a job's results may be used. It is true only if it is VERIFIED."""

    def __repr__(self) -> str:
        return f"<JobVerdict {self.verdict} ({self.reason}): {one_line(self.message, _SHOWN)}>"


class Collection(HasRows, tolerance.Collection, frozen=True, kw_only=True, dict=True):
    """The summary of a batch's results. It is true only if they are within the tolerance."""

    def __repr__(self) -> str:
        names = ("USABLE" if self else "NOT USABLE", self.batch_id)
        return f"<Collection {' '.join(filter(None, names))}: {one_line(self.message, _SHOWN)}>"


def as_pandas(table: Any, joined: object) -> Any:
    """With nullable types. By default a rejected row would turn a column of integers into floats."""
    pandas = library("pandas", "to_pandas()", "pandas")
    frame = table.to_pandas(
        types_mapper=lambda each: {"int64": pandas.Int64Dtype(), "bool": pandas.BooleanDtype()}.get(str(each))
    )
    # pandas assigns a column by its index, so another would put answers on the wrong rows.
    return frame.set_axis(joined.index) if isinstance(joined, pandas.DataFrame) else frame
