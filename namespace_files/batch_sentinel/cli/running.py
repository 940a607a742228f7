"""`run` and `cancel`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from .. import api, settings
from ..advice import command_line
from ..clock import Clock, SystemClock
from ..errors import ProviderError, UsageError
from ..jobs import cancelling
from ..jobs.order import read_key
from ..jobs.progress import JobProgress
from ..jobs.verdict import DRY_RUN
from ..model.batch import read_batch_id
from ..providers.account import Account, require_a_key
from ..results.tolerance import Tolerance
from ..text import counted, one_line
from ..times import iso
from ..verification.candidates import possible_owners
from ..verification.polls import find
from . import options

EXIT_NOT_CANCELLED = 3


def _count(name: str, meaning: str, least: int = 1) -> Callable[..., Any]:
    return click.option(name, metavar="N", type=click.IntRange(min=least), help=meaning)


@click.command()
@click.argument("file", type=options.FILE)
@options.out
@click.option("--key", help="The job's name. Runs with the same key are one job.  [default: the file's digest]")
@click.option("--pipeline", metavar="NAME", help="Take the defaults of this pipeline, and label the batches with it.")
@click.option("--metadata", metavar="NAME=VALUE", multiple=True, help="Label each batch with this.")
@options.tolerance
@options.checks
@_count("--retries", "Rounds that may send unanswered requests again.  [default: 0]", 0)
@_count("--raise-max-tokens", "Redo truncated answers with this limit, in a retry round.")
@_count("--trial", "Send this many requests first, and the rest only if they pass.")
@_count("--max-batch-requests", "The most requests in one batch.  [default: the provider's limit]")
@_count("--max-enqueued-tokens", "The most input tokens to keep in the queue.  [default: as many as it takes]")
@click.option("--budget", metavar="USD", help="Send no batch whose highest cost would take the job past this.")
@click.option("--timeout", metavar="DURATION", help="Stop waiting after this long, such as 2h. The batches go on.")
@click.option("--once", is_flag=True, help="Do all that can be done without waiting.")
@click.option("--dry-run", is_flag=True, help="Show the batches and their highest cost, and send nothing.")
@click.option("--again", is_flag=True, help="Send a batch that is stuck, or pay for a finished job once more.")
@click.option("--adopt", metavar="BATCH_ID", help="Take this batch for the submission whose outcome is unknown.")
@options.model
@options.explain
@options.account
@options.common
def run(inputs: tuple[str, ...], metadata: tuple[str, ...], as_json: bool, explain: bool, **arguments: Any) -> int:
    """Take a request file of any size to one verdict. The same command resumes it.

    Exits 0 for VERIFIED, 1 for PENDING, 2 for FAILED, CONTRADICTED or a refusal, and 3 for UNVERIFIABLE.
    """
    Tolerance.from_inputs(given := options.read_pairs(inputs))
    arguments |= given
    with _saying_how_to_go_on(arguments["key"]), _display() as show:
        verdict = api.run(**arguments, metadata=options.read_pairs(metadata, "metadata"), on_progress=show)
    if as_json:
        options.print_json(verdict)
    else:
        from . import terminal  # Slow to load.

        terminal.show_job(verdict, arguments["out"], explain=explain)
    return 0 if verdict.reason == DRY_RUN else options.EXITS[verdict.verdict]


@contextmanager
def _saying_how_to_go_on(key: str | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        stop = command_line("cancel", key=one_line(key)) if key else "batch-sentinel cancel BATCH_ID..."
        advice = f"Run the same command to continue the job, or stop it with `{stop}`."
        click.echo(f"Any batches that were submitted go on, and are billed. {advice}", err=True)
        raise


@contextmanager
def _display() -> Iterator[Callable[[JobProgress], None]]:
    """One line for each change, and on a terminal also a bar below them."""

    def log(now: JobProgress) -> None:
        if now.event:
            click.echo(f"{iso(now.at)} {one_line(now.event, 2_000)} [{str(now).rstrip('.')}]", err=True)

    if not sys.stderr.isatty():
        yield log
        return
    from rich import progress

    from .terminal import console

    columns = (
        progress.SpinnerColumn(),
        progress.BarColumn(20),
        progress.TextColumn("{task.description}", markup=False),
    )
    with progress.Progress(*columns, console=console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("Checking the requests.", total=None)

        def draw(now: JobProgress) -> None:
            if now.event:
                bar.console.print(f"{iso(now.at)} {one_line(now.event, 2_000)}", style="dim", soft_wrap=True)
            bar.update(task, description=str(now), total=now.requests, completed=now.done)

        yield draw


@click.command()
@click.argument("batch_ids", metavar="[BATCH_ID]...", nargs=-1)
@click.option("--key", help="Cancel the job or the submission that has this key.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@options.account
@options.common
def cancel(
    batch_ids: tuple[str, ...], key: str | None, yes: bool, account: str | None, config: Path | None, as_json: bool
) -> int:
    """Cancel batches, or a job. What they have finished is paid for, and can still be collected.

    Exits 0 if nothing of them runs any longer, and 3 if something may.
    """
    if bool(batch_ids) == ((key := read_key(key)) is not None):
        raise UsageError("Give the ids of the batches, or else a job's --key.")
    accounts, clock = settings.load(config, os.environ).open_accounts(os.environ, account), SystemClock()
    require_a_key(accounts)
    if key:
        found = cancelling.find_key(accounts, key, clock)
    else:
        targets = [_target(each, accounts, named=bool(account), clock=clock) for each in dict.fromkeys(batch_ids)]
        found = cancelling.Found(targets, [], [])
    if not (yes or _is_confirmed(found, key)):
        raise UsageError("Nothing was cancelled.")
    with ExitStack() as stack:
        for job in found.jobs:
            stack.enter_context(cancelling.stopped(job))
        if key and found.jobs:  # Its run may have submitted another.
            found = cancelling.find_key(accounts, key, clock)
        results = [cancelling.cancel(target, clock) for target in found.targets]
    if as_json:
        options.print_json({"batches": results, "job_stopped": bool(found.jobs), "doubts": found.doubts})
    else:
        click.echo("\n".join(_lines(results, found)))
    return EXIT_NOT_CANCELLED if found.doubts or any(each.problem for each in results) else 0


def _target(batch_id: str, accounts: list[Account], *, named: bool, clock: Clock) -> cancelling.Target:
    batch_id = read_batch_id(batch_id)
    owner, readback = find(batch_id, accounts if named else possible_owners(batch_id, accounts), clock)
    if problem := readback.problem:
        raise ProviderError(problem.failure, f"Nothing was cancelled. {batch_id}: {problem.message}. {problem.fix}")
    if (batch := owner.provider.describe(readback.value)).id != owner.own_id(batch_id):
        raise UsageError(f"Nothing was cancelled. The provider answered for {batch_id} with another batch.")
    return cancelling.Target(owner, batch)


def _is_confirmed(found: cancelling.Found, key: str | None) -> bool:
    running = [target for target in found.targets if cancelling.is_running(target.batch)]
    if not (running or found.jobs):
        return True
    if not sys.stdin.isatty():
        raise UsageError("Nothing was cancelled, because there is no terminal to ask on. Add --yes.")
    for account, batch in running:
        click.echo(f"  {batch.id} ({account.name}) is {batch.status}", err=True)
    batches = counted(len(running), "batch", "batches")
    return click.confirm(f"Cancel {f'the job {key} and its ' if found.jobs else ''}{batches}?", err=True)


def _lines(results: list[cancelling.Cancelled], found: cancelling.Found) -> Iterator[str]:
    for each in results:
        if each.problem:
            yield f"NOT CANCELLED  {each.batch_id}: {each.problem}"
        else:
            yield (
                f"CANCELLED  {each.batch_id}"
                if each.cancelled
                else f"{each.batch_id} was {each.status_before} already."
            )
    yield from found.doubts
    if found.doubts or any(each.problem for each in results):
        stopped = "The job submits nothing more, but a" if found.jobs else "A"
        yield f"{stopped} batch may still be running, and is billed. Fix the cause, and cancel again."
    elif found.jobs:
        yield "The job submits nothing more. Its `run` command collects what was finished."
    elif any(each.cancelled for each in results):
        yield "What was finished is paid for. Collect it once the provider has stopped."
    elif not results:
        yield "Nothing of this key is running."
