import os
from pathlib import Path

import click

from ..clock import SystemClock
from ..errors import UsageError
from ..install.bundle import DEFAULT_NAMESPACE, SENTINEL
from ..install.checks import run_checks
from ..install.plan import plan
from ..install.rest import Rest
from ..install.server import Server
from . import installing, options


@click.command()
@click.option("--url", envvar="KESTRA_URL", metavar="URL", help="Kestra's address.  [default: KESTRA_URL]")
@click.option("--namespace", default=DEFAULT_NAMESPACE, show_default=True, help="The flows' namespace.")
@installing.dry_run
@installing.overwrite
@click.option("--check", is_flag=True, help="Then try a worker, each secret and each account, and send a test message.")
@options.config
@options.as_json
def deploy(
    url: str | None, namespace: str, dry_run: bool, overwrite: bool, check: bool, config: Path | None, as_json: bool
) -> int:
    """Install into Kestra 1.3 or 2.x, or upgrade there.

    The login comes from KESTRA_USERNAME and KESTRA_PASSWORD, or from KESTRA_API_TOKEN. Your settings, your contracts
    and batch-escalate stay yours, and waiting executions keep their code. Exits 1 if a check fails.
    """
    if check and dry_run:
        raise UsageError("--check runs flows and sends a message, so it cannot be part of a --dry-run.")
    clock, checks = SystemClock(), []
    with Rest(url, os.environ) as rest:
        server = Server(rest, namespace)
        planned = plan(server, config, clock.now(), overwrite=overwrite)
        if planned.changes and not dry_run:
            click.echo(f"Installing into {server.place}…", err=True)
            installing.install(planned, server)
        summary = installing.summary(planned, server, dry_run) | {"sentinel": server.link(SENTINEL)}
        if not as_json:
            installing.show(summary, rest.url)
            click.echo(f"The sentinel: {summary['sentinel']}")
        if check:
            click.echo("\nChecking. A worker's first run can take some minutes.", err=True)
            for found in run_checks(server, planned, clock):
                click.echo(f"{'ok    ' if found.ok else 'FAILED'}  {found.subject}: {found.message}", err=as_json)
                checks.append(found)
    if as_json:
        options.print_json(summary | {"checks": checks})
    return 0 if all(found.ok for found in checks) else 1
