"""`list` and `report`."""

import re
import shutil
import textwrap
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import msgspec

from .. import reporting
from ..errors import UsageError
from ..model.batch import ENDED
from ..reports import wording
from ..reports.accounts import Gap
from ..reports.overview import ListedBatch
from ..text import counted, one_line
from ..times import span
from . import EXIT_UNREADABLE, options

_LIST_HEADER = ("Batch", "Account", "Pipeline", "Status", "Done", "Failed", "Age", "Time left")
_MAX_ROWS = 25


@click.command("list")
@click.option("--running", is_flag=True, help="Only the unfinished batches, of any age unless --since is given.")
@click.option("--since", metavar="DURATION", help="Those that were created this recently.  [default: 7d]")
@options.account
@options.common
def list_batches(as_json: bool, **arguments: Any) -> int:
    """List the batches of all accounts, newest first.

    Exits 0, or 3 if an account could not be read in full.
    """
    with _naming_the_option():
        found = reporting.list_batches(**arguments)
    if as_json:
        _print_json(found)
    else:
        if found.batches:
            _print_table(_LIST_HEADER, list(map(_cells, found.batches)), left={0, 1, 2, 3})
            click.echo()
        running = sum(each.state not in ENDED for each in found.batches)
        since = arguments["since"] or (None if arguments["running"] else "7d")
        total = counted(len(found.batches), "batch", "batches") + (f" in the last {since.strip()}" if since else "")
        sentence = f"{total}, {running:,} running."
        if not found.complete:
            sentence = f"At least {sentence}" if found.batches else "No batch could be read."
        click.echo(sentence + " For older ones that still run, add --running." * (not arguments["running"]))
        _print_gaps(found.gaps)
    return 0 if found.complete else EXIT_UNREADABLE


@click.command()
@click.option("--since", metavar="DURATION", help="The period, which ends now.  [default: 30d]")
@click.option("--month", metavar="MONTH", help="A calendar month in UTC instead: last, this, or such as 2026-03.")
@click.option("--out", type=options.NEW_FILE, help="Write it to this file, whose name ends in .html or .csv.")
@options.account
@options.common
def report(as_json: bool, out: Path | None, **arguments: Any) -> int:
    """Report volume, failures, turnaround and cost, by pipeline, model and day.

    Exits 0, or 3 if an account could not be read in full.
    """
    with _naming_the_option():
        made = reporting.report(out=out, **arguments)
    if as_json:
        _print_json(made)
    else:
        click.secho(f"Batch report, {wording.period(made)}", bold=True)
        for sentence in (wording.headline(made), *wording.caveats(made)):
            click.echo(_wrapped(sentence))
        for table in () if out else wording.tables(made, _MAX_ROWS):
            click.echo()
            _print_table(table.header, table.rows, left={0, len(wording.FIGURES) + 1})
            click.echo(table.cut, nl=bool(table.cut))
        _print_gaps(made.gaps)
        click.echo(f"\nWrote {out}." if out else "", nl=bool(out))
    return 0 if made.complete else EXIT_UNREADABLE


@contextmanager
def _naming_the_option() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(re.sub("^(?=since |month )", "--", str(error))) from error


def _cells(batch: ListedBatch) -> Sequence[str]:
    done = "?" if batch.succeeded is None else f"{batch.succeeded + (batch.failed or 0):,}"
    if (left := batch.seconds_left) is None:
        time_left = wording.NOT_APPLICABLE if batch.state in ENDED else wording.UNKNOWN
    else:
        time_left = span(left) + (" over" if left < 0 else "")
    return (
        batch.batch_id,
        batch.account,
        one_line(batch.pipeline or wording.NOT_APPLICABLE, 40),
        batch.status,
        wording.UNKNOWN if batch.requests is None else f"{done} of {batch.requests:,}",
        wording.UNKNOWN if batch.failed is None else f"{batch.failed:,}",
        span(batch.age_seconds),
        time_left,
    )


def _print_table(header: Sequence[str], rows: list[Sequence[str]], left: Container[int]) -> None:
    """One line for each row however narrow the terminal, so that an id can be copied and a row found with grep."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    line = "  ".join(f"{{:{'<' if index in left else '>'}{width}}}" for index, width in enumerate(widths))
    click.secho(line.format(*header).rstrip(), bold=True)
    click.echo("\n".join(line.format(*row).rstrip() for row in rows))


def _print_gaps(gaps: list[Gap]) -> None:
    for gap in gaps:
        click.echo("\n" + _wrapped(f"PARTIAL  {gap}").replace("PARTIAL", click.style("PARTIAL", "red", bold=True), 1))


def _print_json(value: object) -> None:
    """There can be 100,000 batches, which the standard library is slow to indent."""
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def _wrapped(line: str) -> str:
    return textwrap.fill(line, shutil.get_terminal_size().columns, break_long_words=False, break_on_hyphens=False)
