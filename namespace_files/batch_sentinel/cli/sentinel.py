"""`check` and `ack`."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .. import api
from .. import settings as settings_file
from ..clock import SystemClock
from ..errors import UsageError
from ..jobs import local_traces
from ..model.marks import job_name
from ..sentinel import state_file
from ..sentinel.acknowledgements import NONE, confirmation, read_batch_ids, require_known
from ..sentinel.memory import merged
from ..sentinel.report import Status
from ..settings.pipelines import Thresholds
from ..times import iso, parse_duration
from . import options

_EXITS = {Status.HEALTHY: 0, Status.LOW_VOLUME: 0, Status.WARNING: 1, Status.CRITICAL: 2, Status.UNREACHABLE: 3}
_DEFAULT = Thresholds()


def _threshold(name: str, description: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    default = getattr(_DEFAULT, name)
    return click.option(f"--{name.replace('_', '-')}", type=float, default=default, show_default=True, help=description)


@click.command()
@_threshold("lookback_hours", "Judge the batches that were created or ended this recently, and all unfinished ones.")
@_threshold("expiry_warning_hours", "Warn of an unfinished batch with less time left than this.")
@_threshold("warning_failed_request_pct", "The share of failed requests that is a WARNING.")
@_threshold("critical_failed_request_pct", "The share of failed requests that is CRITICAL.")
@click.option("--state", type=options.NEW_FILE, help="Remember alerts in this file. --notify uses a default file.")
@click.option("--notify", is_flag=True, help="Send new alerts to Slack, Teams and PagerDuty, and call the heartbeat.")
@options.account
@options.common
def check(as_json: bool, state: Path | None, **arguments: Any) -> int:
    """Judge the health of every recent batch.

    Exits 0 for HEALTHY or LOW_VOLUME, 1 for WARNING, 2 for CRITICAL and 3 for UNREACHABLE.
    """
    given = {name: value for name, value in arguments.items() if name in Thresholds.__struct_fields__}
    if problems := "\n".join(Thresholds(**given).problems()):
        raise UsageError(re.sub("|".join(given), lambda name: f"--{name[0].replace('_', '-')}", problems))
    report = api.check(state=state, **arguments)
    if as_json:
        options.print_json(report)
    else:
        from . import terminal  # Slow to load.

        terminal.show_report(report)
        if report.acknowledgements:
            click.echo("\n".join(["", *report.acknowledgement_lines]))
        if state or arguments["notify"]:
            click.echo(
                "\nSince the last run: {new} new, {reminders} due for a reminder, {recovered} recovered.".format(
                    **report.news
                )
            )
    return _EXITS[report.status]


@click.command()
@click.argument("batch_ids", metavar="BATCH_ID...", nargs=-1, required=True)
@click.option("--state", type=options.NEW_FILE, help="The file that `check --state` uses, if you give it one.")
@click.option("--reason", default="Acknowledged on the command line", help="Why, for whoever is on call next.")
@click.option("--for", "duration", default="3d", show_default=True, help="For how long, up to 30d. 0 removes it.")
@options.common
def ack(
    batch_ids: tuple[str, ...], state: Path | None, reason: str, duration: str, config: Path | None, as_json: bool
) -> None:
    """Acknowledge batches or jobs, so that `check` leaves them out for a while. It resolves their incidents."""
    ids, seconds, clock = read_batch_ids(" ".join(batch_ids)), parse_duration(duration, "--for"), SystemClock()
    if seconds and not re.search("[a-zA-Z]", duration):
        raise UsageError(f"--for needs a unit, such as {duration.strip()}h or {duration.strip()}d.")
    NONE.adding(ids, reason, seconds, clock.now())  # Checks the options before any call to a provider.
    # A batch in the memory can be acknowledged by someone who has no key.
    configured = settings_file.find_file(config) or settings_file.from_environment(os.environ)
    settings = settings_file.load(config, os.environ) if configured else None
    accounts = settings.open_accounts(os.environ) if settings else []
    path, _ = state_file.locate(state, config, settings, os.environ)
    with state_file.opened(path) as (stored, damage):
        if damage:  # Most likely the wrong file, and an acknowledgement in it would silence nothing.
            raise UsageError(f"{path} is not a state file. Give the one that `check --state` uses.")
        jobs = [job_name(job) for job in local_traces.in_state_folder([]).jobs]
        ids = require_known(ids, merged(stored.memories.values()), stored.acknowledgements, accounts, clock, jobs)
        now = clock.now()
        message = confirmation(stored.acknowledgements, ids, reason, seconds, now)
        stored.acknowledgements = stored.acknowledgements.adding(ids, reason, seconds, now)
        notes = state_file.resolve_acknowledged(stored, settings, os.environ, clock) if settings else []
    if as_json:
        options.print_json({"batch_ids": ids, "until": iso(now + seconds), "message": message, "notes": notes})
    else:
        click.echo("\n".join([message, *notes]))
