"""`deploy` and `export`."""

import os
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click

from ..clock import SystemClock
from ..errors import UsageError
from ..install import old_code, record
from ..install.bundle import DEFAULT_KESTRA, DEFAULT_NAMESPACE, SENTINEL
from ..install.checks import run_checks
from ..install.folder import Folder
from ..install.plan import RUN_AGAIN, Plan, carry_out, plan, with_dashboard_installed
from ..install.server import Server
from ..install.target import Target
from ..settings import FILE_NAME
from ..text import counted, one_line
from ..transport.kestra import Rest
from . import options

_dry_run = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
_overwrite = click.option(
    "--overwrite",
    is_flag=True,
    help="Replace edited flows, an edited dashboard or a newer release. Edits are backed up.",
)


def _install(plan: Plan, target: Target) -> Plan:
    try:
        carry_out(plan.changes, target)
        return with_dashboard_installed(plan, target)
    except KeyboardInterrupt:
        click.echo(f"\n{RUN_AGAIN}", err=True, nl=False)
        raise


def _summary(plan: Plan, target: Target, dry_run: bool) -> dict[str, Any]:
    steps = Counter(
        (change.action, "code", folder)
        if (folder := old_code.folder_of(change.name))
        else (change.action, change.kind, change.name)
        for change in (*plan.dashboard, *plan.changes)
        if change.name != record.PATH
    )
    return {
        "namespace": target.namespace,
        "kestra_version": target.kestra_version,
        "dry_run": dry_run,
        "changes": [{"action": action, "kind": kind, "name": name} for action, kind, name in steps],
        "notes": plan.notes,
        "secrets": [f"SECRET_{name}" for name in dict.fromkeys(plan.secrets.values())],
        "schedule": plan.schedule,
    }


def _show(summary: dict[str, Any], place: str) -> None:
    changes = summary["changes"]
    verb = "Would make" if summary["dry_run"] else "Made"
    heading = f"{verb} {counted(len(changes), 'change')}" if changes else "Nothing to change"
    click.echo(f"{heading} in {one_line(place)} (Kestra {summary['kestra_version']}, {summary['namespace']}).")
    for change in changes:
        click.echo(f"  {change['action']} {change['kind']} {one_line(change['name'])}")
    for note in summary["notes"]:
        click.echo("\n".join(one_line(line, 1_000) for line in note.split("\n")))
    click.echo("\nKestra reads these variables when it starts, on the server and on each worker:")
    for variable in summary["secrets"]:
        click.echo(f"  {variable}")
    click.echo("Each value is in base64:  printf %s \"$VALUE\" | base64 | tr -d '\\n'\n")
    if summary["schedule"]:
        click.echo(f"The schedule is on: {summary['schedule']}")
    else:
        click.echo(f'The schedule is off. It needs `schedule: "10 * * * *"` in {FILE_NAME}, and an enabled flow.')


@click.command()
@click.option("--url", envvar="KESTRA_URL", metavar="URL", help="Kestra's address.  [default: KESTRA_URL]")
@click.option("--namespace", default=DEFAULT_NAMESPACE, show_default=True, help="The flows' namespace.")
@_dry_run
@_overwrite
@click.option("--check", is_flag=True, help="Then try a worker, and each secret, account and destination.")
@options.common
def deploy(
    url: str | None, namespace: str, dry_run: bool, overwrite: bool, check: bool, config: Path | None, as_json: bool
) -> int:
    """Install into Kestra 1.3 or 2.x, or upgrade there.

    The login comes from KESTRA_USERNAME and KESTRA_PASSWORD, or from KESTRA_API_TOKEN. Your settings, your contracts
    and batch-escalate are not changed, and waiting executions keep their code. Exits 1 if a check fails.
    """
    if check and dry_run:
        raise UsageError("--check runs flows and sends a message, so it cannot be part of a --dry-run.")
    clock, checks = SystemClock(), []
    with Rest.for_terminal(url, os.environ) as rest:
        server = Server(rest, namespace)
        planned = plan(server, config, clock.now(), overwrite=overwrite)
        if (planned.changes or planned.dashboard) and not dry_run:
            click.echo(f"Installing into {server.place}…", err=True)
            planned = _install(planned, server)
        summary = _summary(planned, server, dry_run) | {"sentinel": server.link(SENTINEL)}
        if not as_json:
            _show(summary, rest.url)
            click.echo(f"The sentinel: {summary['sentinel']}")
        if check:
            click.echo("\nChecking. A worker's first run can take some minutes.", err=True)
            for found in run_checks(server, planned, clock):
                click.echo(f"{'ok    ' if found.ok else 'FAILED'}  {found.subject}: {found.message}", err=as_json)
                checks.append(found)
    if as_json:
        options.print_json(summary | {"checks": checks})
    return 0 if all(found.ok for found in checks) else 1


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.option("--namespace", help=f"The flows' namespace.  [default: as last time, or {DEFAULT_NAMESPACE}]")
@click.option("--kestra-version", metavar="X.Y.Z", help=f"[default: as last time, or {DEFAULT_KESTRA}]")
@_dry_run
@_overwrite
@options.common
def export(
    folder: Path,
    namespace: str | None,
    kestra_version: str | None,
    dry_run: bool,
    overwrite: bool,
    config: Path | None,
    as_json: bool,
) -> None:
    """Write the flows, their namespace files and the dashboard to DIR, for Git sync, kestractl or Terraform.

    In a folder from an earlier export, your settings, your contracts and batch-escalate are not changed.
    """
    target = Folder(folder, namespace, kestra_version)
    planned = plan(target, config, time.time(), overwrite=overwrite)
    if not dry_run:
        planned = _install(planned, target)
    if planned.dashboard:
        planned.notes.append(f"The dashboard is not synced. To use it, paste {target.dashboard} into Kestra's editor.")
    summary = _summary(planned, target, dry_run)
    if as_json:
        options.print_json(summary)
    else:
        _show(summary, target.place)
