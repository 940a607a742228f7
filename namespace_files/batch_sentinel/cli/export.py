from pathlib import Path

import click

from ..install import bundle
from ..install.export import export as write
from . import options


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@click.option("--namespace", default=bundle.DEFAULT_NAMESPACE, show_default=True, help="The flows' namespace.")
@click.option("--kestra-version", metavar="X.Y.Z", default=bundle.DEFAULT_KESTRA, show_default=True)
@options.config
def export(folder: Path, namespace: str, kestra_version: str, config: Path | None) -> None:
    """Write the flows and their namespace files to DIR, for Git sync, kestractl or Terraform."""
    built = bundle.build(config, namespace, kestra_version)
    write(built, folder)
    click.echo(
        f"Wrote {len(built.flows)} flows to {folder / 'flows'}, and their files to {folder / 'namespace_files'}."
    )
