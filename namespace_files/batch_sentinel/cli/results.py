"""`collect` and `reconcile`."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..advice import command_line
from ..checks import Checks
from ..clock import SystemClock
from ..errors import Failure, ProviderError, UnreadableResults, UsageError
from ..prices.cost import describe_cost
from ..prices.rates import Price, Pricing
from ..providers import PROVIDERS
from ..results import reconciliation
from ..results.jsonl import Progress, no_progress, while_reconciling
from ..results.summary import RETRY_FILE, Summary, Tokens
from ..results.tolerance import Collection, Tolerance, shares, way_to_retry
from ..text import counted, percent, percents
from . import options
from .options import print_json

if TYPE_CHECKING:
    from ..settings.pipelines import Pipeline

EXIT_NOT_USABLE = 2


@click.command()
@click.argument("batch_id")
@options.out
@options.requests
@options.tolerance
@options.checks
@options.pipeline
@options.explain
@options.account
@options.common
def collect(out: Path, inputs: tuple[str, ...], as_json: bool, explain: bool, **arguments: Any) -> int:
    """Download the results of an ended batch, and check each against its request.

    Exits 0 if they are usable within the tolerance, 2 if not, and 3 if they could not be read.
    """
    from .. import api  # `reconcile` should not wait for the HTTP libraries to load.

    given = _inputs_of(arguments["pipeline"], arguments["config"]) | options.read_pairs(inputs)
    with progress_bars() as progress:
        collection = api.collect(out=out, inputs=given, progress=progress, **arguments)
    command = submit_command(collection, out, collection.account, arguments["config"], arguments["pipeline"])
    return show_collection(collection, Tolerance.from_inputs(given), out, command, as_json=as_json, explain=explain)


@click.command()
@click.option("--requests", type=options.FILE, required=True, help="The request file that was submitted.")
@click.option(
    "--results", type=options.FILE, required=True, multiple=True, help="The output file, then any error file."
)
@click.argument("more_results", metavar="", nargs=-1, type=options.FILE)
@options.out
@options.tolerance
@options.checks
@options.pipeline
@click.option("--provider", type=click.Choice(list(PROVIDERS)), help="[default: detected from the lines]")
@options.explain
@options.common
def reconcile(
    requests: Path,
    results: tuple[Path, ...],
    more_results: tuple[Path, ...],
    out: Path,
    inputs: tuple[str, ...],
    answer_schema: str | None,
    checks: tuple[str, ...],
    pipeline: str | None,
    provider: str | None,
    config: Path | None,
    as_json: bool,
    explain: bool,
) -> int:
    """Check local result files against their requests. It needs no account.

    Exits 0 if they are usable within the tolerance, 2 if not, and 3 if they could not be read.
    """
    tolerance = Tolerance.from_inputs(_inputs_of(pipeline, config) | options.read_pairs(inputs))
    own = (Checks.read if pipeline is None else _pipeline(pipeline, config).with_checks)(answer_schema, checks)
    files = [*results, *more_results]
    if len({path.resolve() for path in (requests, *files)}) <= len(files):
        raise UsageError("One file is given twice. Give the request file and each result file once.")
    providers = [each for name, each in PROVIDERS.items() if provider in (None, name)]
    formats, prices = [each.line_format for each in providers], _own_prices(config)
    try:
        line_format = formats[0] if provider else reconciliation.recognise(formats, requests, files)
        billings = [each.billing for each in providers if each.line_format.read_result is line_format.read_result]
        pricing = Pricing(billings, SystemClock().now(), prices=prices)
        with progress_bars() as progress:
            advance = while_reconciling(progress, [requests, *files])
            summary = reconciliation.reconcile(
                line_format,
                files,
                requests=requests,
                out=out,
                accept=tolerance.accept,
                progress=advance,
                pricing=pricing,
                checks=own,
            )
    except UnreadableResults as error:
        raise ProviderError(Failure.UNREADABLE, str(error)) from error
    return show_collection(tolerance.applied_to(summary), tolerance, out, None, as_json=as_json, explain=explain)


def _pipeline(name: str, config: Path | None) -> "Pipeline":
    from .. import settings  # It loads the HTTP libraries.

    return settings.load(config, os.environ).pipeline(name)


def _inputs_of(pipeline: str | None, config: Path | None) -> dict[str, Any]:
    return {} if pipeline is None else _pipeline(pipeline, config).tolerance


def _own_prices(config: Path | None) -> Mapping[str, Price]:
    if not (config or any(Path().glob("batch-sentinel.y*ml"))):
        return {}
    from .. import settings  # It loads the HTTP libraries.

    return settings.load(config, os.environ).prices


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each step, on a terminal only."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import console, progress  # Slow to load, and a pipeline has no use for it.

    columns = ("{task.description}", progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    bars = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
    tasks: dict[str, progress.TaskID] = {}

    def update(step: str, done: int, total: int | None) -> None:
        if step not in tasks:
            tasks[step] = bars.add_task(step, total=total)
            bars.start()
        bars.update(tasks[step], completed=done)

    try:
        yield update
    finally:
        bars.stop()


def submit_command(
    summary: Summary | None, out: Path | None, account: str | None, config: Path | None, pipeline: str | None
) -> str | None:
    """The command that submits retry.jsonl, if that has requests that no job is in charge of.

    It stays in the pipeline that the batch was read or submitted in, and so under that pipeline's budget.
    """
    from .. import settings
    from ..jobs import state_folder
    from ..jobs.order import retry_key

    if out is None or summary is None or summary.job or not (RETRY_FILE in summary.files and summary.retry):
        return None
    loaded = settings.load(config, os.environ)
    (owner,) = loaded.open_accounts(os.environ, account)
    file = str(out / RETRY_FILE)
    file = f"./{file}" if file.startswith("-") else file
    if not (submission := owner.provider.submission) or summary.retry < submission.min_requests:
        return None
    batch_id = summary.batch_id or ""
    known = state_folder.known_requests(owner, batch_id) if submission.model_on_batch and batch_id else None
    if loaded.pipelines and not pipeline:
        recorded = state_folder.pipelines().get(batch_id)
        pipeline = recorded if recorded in loaded.pipelines else None
    # Another day's retry may have the same content.
    key, model = batch_id and retry_key(batch_id), known and known.model
    return command_line("submit", file, key=key, model=model, pipeline=pipeline, account=account, config=config)


def show_collection(
    collection: Collection, tolerance: Tolerance, out: Path, command: str | None, *, as_json: bool, explain: bool
) -> int:
    """Returns the exit status."""
    if as_json:
        print_json(collection)
    else:
        heading, colour = ("USABLE", "green") if collection else ("NOT USABLE", "red")
        first, *rest = options.in_lines(options.as_options(collection.message))
        click.echo(_wrapped(f"{heading}  {first}").replace(heading, click.style(heading, colour, bold=True), 1))
        lines = [*(_wrapped(f"  {line}") for line in rest), *_details(collection, out)]
        if collection.retry and RETRY_FILE in collection.files:
            lines += ["", f"  Next: {options.with_folder(way_to_retry(collection), out)}"]
            lines += [f"  {command}"] if command else []
        click.echo("\n".join([*lines, *(_conditions(collection, tolerance) if explain else ())]))
    return 0 if collection else EXIT_NOT_USABLE


def _wrapped(line: str) -> str:
    width = shutil.get_terminal_size().columns
    return textwrap.fill(line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def _conditions(summary: Summary, tolerance: Tolerance) -> Iterator[str]:
    """The two conditions of the usable level that depend on the results alone."""
    found, limit = shares(summary), tolerance.max_unusable_pct
    yield ""
    for name, share in (("results_within_tolerance", found.unusable_pct), ("results_have_no_strays", found.stray_pct)):
        result = "unknown" if share is None else str(share <= limit).lower()
        shown, most = ("nothing", percent(limit)) if share is None else percents(share, limit)
        yield f"  {result:7}  {name:24}  found {shown}, expected at most {most}"


def _tokens(tokens: Tokens) -> str:
    def parts(*counts: tuple[int, str]) -> str:
        listed = ", ".join(f"{count:,} {name}" for count, name in counts if count)
        return f" ({listed})" if listed else ""

    cache = parts((tokens.cached, "read from cache"), (tokens.cache_write, "written to cache"))
    return f"{tokens.input:,} in{cache}, {tokens.output:,} out{parts((tokens.reasoning, 'reasoning'))}"


def _details(collection: Collection, out: Path) -> Iterator[str]:
    for error in collection.errors:
        yield f"\n  {error.count:,} x {error}\n    {error.advice}"
    yield ""
    for outcome, ids in collection.examples.items():
        yield f"  Example ids ({outcome}): {', '.join(ids)}"
    if collection.unchecked_schemas:
        yield f"  The schemas of {counted(collection.unchecked_schemas, 'request')} could not be checked."
    yield f"  Tokens: {_tokens(collection.tokens)}"
    yield f"  {describe_cost(collection.cost)}"
    for name, size in collection.files.items():
        yield f"  {out / name}: {counted(size.lines, 'line')}"
