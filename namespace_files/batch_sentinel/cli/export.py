import time
from pathlib import Path

import click

from ..install.bundle import DEFAULT_KESTRA, DEFAULT_NAMESPACE
from ..install.folder import Folder
from ..install.plan import plan
from . import installing, options


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.option("--namespace", help=f"The flows' namespace.  [default: as last time, or {DEFAULT_NAMESPACE}]")
@click.option("--kestra-version", metavar="X.Y.Z", help=f"[default: as last time, or {DEFAULT_KESTRA}]")
@installing.dry_run
@installing.overwrite
@options.config
@options.as_json
def export(
    folder: Path,
    namespace: str | None,
    kestra_version: str | None,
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
        installing.install(planned, target)
    summary = installing.summary(planned, target, dry_run)
    if as_json:
        options.print_json(summary)
    else:
        installing.show(summary, target.place)
