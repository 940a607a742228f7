"""The steps that turn rows into requests, and results into rows. Only their tasks install the table libraries."""

from pathlib import Path

from ..errors import UsageError
from ..jobs.workspace import SOURCE_FILE
from ..tables.libraries import library
from ..text import counted
from . import forms
from .job import Job
from .protocol import Outputs, log

_ROWS, _TEMPLATE, _RESULTS = Path("rows"), Path("template.yaml"), Path("results")


def build(job: Job) -> Outputs:
    """It also finds out whether the table can be written, before anything is paid for."""
    try:
        if _format(job) == "parquet":
            library("pyarrow", "Parquet", "pyarrow, on the worker")
        if job.input("rows") or job.input("template"):
            _build(job)
    except UsageError as error:
        return {"refusal": str(error)}
    return {}


def _build(job: Job) -> None:
    library("minijinja", "A template", "minijinja, on the worker")
    from ..tables.request_file import build_requests

    if job.input("requests"):
        raise UsageError(f"Give {forms.field('requests')}, or else {forms.field('rows')} and a template, but not both.")
    job.require("rows")
    _TEMPLATE.write_text(job.require("template"), encoding="utf-8")
    providers = {account.provider.name for account in job.settings.open_accounts({}, job.input("account"))}
    built = build_requests(
        _ROWS,
        _TEMPLATE,
        Path(SOURCE_FILE),
        id_column=job.input("id_column"),
        provider=providers.pop() if len(providers) == 1 else None,
        endpoint=job.input("endpoint"),
        encoding=job.input("encoding"),
    )
    log.info(" ".join([f"Built {counted(built.requests, 'request')} for {built.provider}.", *built.notes]))


def write(job: Job) -> Outputs:
    from ..tables.formats import open_source
    from ..tables.result_table import write_table
    from ..tables.row_ids import RowIds

    out, join = Path(f"table.{_format(job)}"), _ROWS if job.input("rows") else None
    with job.reading_inputs(pages=True):
        id_column, encoding = job.input("id_column"), job.input("encoding")
        if job.input("template"):  # This execution built the requests, so the column is no guess.
            id_column = RowIds(open_source(_ROWS, encoding), id_column).column
        written = write_table(_RESULTS, out, join=join, id_column=id_column, encoding=encoding)
    log.info(" ".join([f"Wrote {counted(written.rows, 'row')} to {out}.", *written.notes]))
    return {"file": out.name}


def _format(job: Job) -> str:
    return str(job.input("table_format") or ("parquet" if job.input("rows") else "none"))
