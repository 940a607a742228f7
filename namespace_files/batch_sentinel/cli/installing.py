"""What `deploy` and `export` share: their options, and the account of a plan."""

from collections import Counter
from typing import Any

import click

from ..install import old_code, record
from ..install.plan import RUN_AGAIN, Plan, carry_out
from ..install.target import Target
from ..settings import FILE_NAME
from ..text import counted, one_line

dry_run = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace edits, or a later release. Keeps a copy of edits.")


def install(plan: Plan, target: Target) -> None:
    try:
        carry_out(plan.changes, target)
    except KeyboardInterrupt:
        click.echo(f"\n{RUN_AGAIN}", err=True, nl=False)
        raise


def summary(plan: Plan, target: Target, dry_run: bool) -> dict[str, Any]:
    steps = Counter(
        (change.action, "code", folder)
        if (folder := old_code.folder_of(change.name))
        else (change.action, change.kind, change.name)
        for change in plan.changes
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


def show(summary: dict[str, Any], place: str) -> None:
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
    click.echo("Each holds its value in base64:  printf %s \"$VALUE\" | base64 | tr -d '\\n'\n")
    if summary["schedule"]:
        click.echo(f"The schedule is on: {summary['schedule']}")
    else:
        click.echo(f'The schedule is off. It needs `schedule: "10 * * * *"` in {FILE_NAME}, and an enabled flow.')
