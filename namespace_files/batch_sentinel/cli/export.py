import time
from pathlib import Path

import click

from ..install.bundle import DEFAULT_KESTRA
from ..install.folder import Folder
from ..install.plan import carry_out, plan
from . import installing, options


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@installing.namespace
@click.option("--kestra-version", metavar="X.Y.Z", default=DEFAULT_KESTRA, show_default=True)
@installing.dry_run
@installing.overwrite
@options.config
@options.as_json
def export(
    folder: Path,
    namespace: str,
    kestra_version: str,
    dry_run: bool,
    overwrite: bool,
    config: Path | None,
    as_json: bool,
) -> None:
    """Write the flows and their namespace files to DIR, for Git sync, kestractl or Terraform.

    In a folder from an earlier export, your settings, your contracts and batch-escalate stay yours.
    """
    target = Folder(folder, namespace, kestra_version)
    planned = plan(target, config, time.time(), overwrite=overwrite)
    if not dry_run:
        carry_out(planned.changes, target)
    summary = installing.summary(planned, target, dry_run)
    if as_json:
        options.print_json(summary)
    else:
        installing.show(summary, target.place)
