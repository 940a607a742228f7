import time
from pathlib import Path

import click

from ..errors import UsageError
from ..sentinel import state_file
from ..sentinel.acknowledgements import read_batch_ids
from ..times import iso, parse_duration
from . import options


@click.command()
@click.argument("batch_ids", metavar="BATCH_ID...", nargs=-1, required=True)
@click.option("--state", type=options.NEW_FILE, required=True, help="The file that `check --state` uses.")
@click.option("--reason", default="Acknowledged on the command line", help="Why, for whoever is on call next.")
@click.option("--for", "duration", default="3d", show_default=True, help="For how long, up to 30d. 0 withdraws it.")
@options.config
@options.as_json
def ack(
    batch_ids: tuple[str, ...], state: Path, reason: str, duration: str, config: Path | None, as_json: bool
) -> None:
    """Acknowledge batches, so that `check` leaves them out for a while."""
    ids, seconds, now = read_batch_ids(" ".join(batch_ids)), parse_duration(duration, "--for"), time.time()
    with state_file.opened(state) as (stored, damage):
        if damage:  # Most likely the wrong file, and an acknowledgement in it would quiet nothing.
            raise UsageError(f"{state} is not a state file. Give the one that `check --state` uses.")
        stored.acknowledgements = stored.acknowledgements.adding(ids, reason, seconds, now)
    if as_json:
        options.print_json({"batch_ids": ids, "until": iso(now + seconds)})
    else:
        click.echo(
            f"{f'Acknowledged until {iso(now + seconds)}' if seconds else 'No longer acknowledged'}: {', '.join(ids)}"
        )
