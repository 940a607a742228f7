"""`build` and `table`."""

from pathlib import Path
from typing import Any

import click

from ..providers import PROVIDERS
from ..text import counted, one_line
from . import options

_id = click.option(
    "--id",
    "id_column",
    metavar="COLUMN",
    help="The column with each row's id.  [default: custom_id, id, or else the row's position]",
)
_encoding = click.option("--encoding", metavar="NAME", help="Of a CSV table, such as cp1252.  [default: utf-8]")


@click.command()
@click.argument("table", type=options.FILE)
@click.option("--template", type=options.FILE, required=True, help="A request body, as JSON or YAML.")
@click.option("--out", type=options.NEW_FILE, required=True, help="The request file to write.")
@_id
@click.option("--provider", type=click.Choice(list(PROVIDERS)), help="[default: detected from the template]")
@click.option("--endpoint", metavar="PATH", help="Such as /v1/embeddings.  [default: detected from the template]")
@_encoding
@options.common
def build(table: Path, template: Path, out: Path, config: Path | None, as_json: bool, **choices: Any) -> int:
    """Make a request for each row of a CSV, Parquet, JSONL or ION table. It needs no account.

    The template's strings take a row's values as {{ column }}. Exits 0, or 2 if the table or the template is wrong.
    """
    from ..tables.request_file import build_requests

    built = build_requests(table, template, out, **choices)
    ids = f"Ids: the column '{one_line(built.id_column, 60)}'" if built.id_column else "Ids: the position of each row"
    mapped = f", with {built.mapped_ids:,} encoded for the provider" if built.mapped_ids else ""
    target = " ".join(filter(None, (built.provider, built.endpoint)))
    heading = f"{counted(built.requests, 'request')} for {target}"
    return _show(built, "BUILT", [f"{out}: {heading}", f"{ids}{mapped}.", *built.notes], as_json)


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.option("--out", type=options.NEW_FILE, required=True, help="The file to write: FILE.parquet or FILE.csv.")
@click.option("--join", type=options.FILE, metavar="TABLE", help="Add this table's columns, and keep its order.")
@_id
@_encoding
@options.common
def table(folder: Path, out: Path, config: Path | None, as_json: bool, **choices: Any) -> int:
    """Write a result folder as Parquet or CSV, with one row for each request. It needs no account.

    Exits 0 even if some requests were rejected, or 2 if the folder or the joined table is wrong.
    """
    from ..tables.result_table import write_table

    written = write_table(folder, out, **choices)
    outcomes = ", ".join(f"{count:,} {name}" for name, count in written.counts.items())
    columns = f"Columns: {one_line(', '.join(written.columns), 500)}"
    return _show(
        written, "WRITTEN", [f"{out}: {counted(written.rows, 'row')} ({outcomes})", columns, *written.notes], as_json
    )


def _show(record: object, word: str, lines: list[str], as_json: bool) -> int:
    if as_json:
        options.print_json(record)
    else:
        click.echo(f"{click.style(word, 'green', bold=True)}  " + "\n  ".join(one_line(line, 1_000) for line in lines))
    return 0
