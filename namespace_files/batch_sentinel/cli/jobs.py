"""`preflight` and `submit`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from ..advice import command_line
from ..jobs import preflight as checking
from ..text import counted
from . import options

EXIT_PROBLEMS = 2
_SHOWN_PER_CODE = 20
_ENDINGS = {"SUBMITTED": (0, "green"), "ADOPTED": (0, "green"), "REFUSED": (2, "red"), "UNKNOWN": (3, "yellow")}


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--provider", metavar="NAME", help="Whose rules to check.  [default: detected from the lines]")
@options.model
@options.common
def preflight(file: Path, provider: str | None, model: str | None, config: Path | None, as_json: bool) -> int:
    """Check a request file. It needs no account, and sends nothing.

    Exits 0 if the file is ready to submit, and 2 if not.
    """
    found = checking.preflight(file, checking.submission_of(provider) if provider else None, model=model)
    if as_json:
        options.print_json(found)
    elif found.problems:
        click.echo(f"{click.style('NOT READY', 'red', bold=True)}  {found.headline}")
        for line in found.first_problems(_SHOWN_PER_CODE):
            click.echo(f"  {line}")
        if found.provider and not provider and (others := checking.lookalikes(found.provider)):
            title = checking.submission_of(found.provider).title
            click.echo(
                f"  These are the rules of {title}. For another provider's, add --provider: {', '.join(others)}."
            )
    else:
        target = " ".join(filter(None, (found.provider, found.endpoint)))
        content = f"{counted(found.requests, 'request')} for {target}, {counted(found.bytes, 'byte')}"
        click.echo(f"{click.style('READY', 'green', bold=True)}  {content}")
    return EXIT_PROBLEMS if found.problems else 0


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--key", help="The job's name. Runs with the same key share one batch.  [default: the file's digest]")
@click.option("--again", is_flag=True, help="Create and pay for a new batch, even if the key already has one.")
@click.option("--adopt", metavar="BATCH_ID", help="Record this existing batch under the key, and create none.")
@options.model
@click.option("--pipeline", metavar="NAME", help="Label the batch with this pipeline of the settings.")
@options.metadata
@options.account
@options.common
def submit(file: Path, metadata: tuple[str, ...], config: Path | None, as_json: bool, **arguments: Any) -> int:
    """Check a request file and submit it, at most once for its key.

    Exits 0 with a new or an adopted batch, 2 if it was refused, and 3 if the outcome is unknown. A rerun is refused if
    the earlier batch expired, failed or was cancelled, or if every request in it failed. Without --key, it is also
    refused if that batch has finished and was submitted over 12 hours ago.
    """
    # `preflight` should not wait for the HTTP libraries to load.
    from .. import settings
    from ..jobs.adoption import ALREADY_FINISHED
    from ..jobs.submit import submit as submit_file

    labels, warn = options.read_pairs(metadata, "metadata"), partial(click.echo, err=True)
    outcome = submit_file(file, metadata=labels, config=config, on_warning=warn, **arguments)
    status, colour = _ENDINGS[outcome.status]
    if as_json:
        options.print_json(outcome)
        return status
    click.echo(f"{click.style(outcome.status, colour, bold=True)}  {outcome.batch_id or file.name} ({outcome.reason})")
    config = settings.find_file(config)
    command = command_line(  # With absolute paths, so that it gives the same verdict in any folder.
        "verify",
        str(outcome.batch_id),
        account=outcome.account,
        config=config and config.absolute(),
        requests=file.absolute(),
        pipeline=arguments["pipeline"],
        started_at=outcome.started_at,
        input=tuple(f"{name}={value}" for name, value in outcome.intent.items()),
    )
    goes_on = outcome.verifiable and outcome.reason != ALREADY_FINISHED
    for line in outcome.message.splitlines() + ([command] if goes_on else []):
        click.echo(f"  {line}")
    return status
