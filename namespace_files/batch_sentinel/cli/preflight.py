from pathlib import Path

import click

from ..submission import preflight as checking
from ..text import counted
from . import options

EXIT_PROBLEMS = 2
_SHOWN_PER_CODE = 20


@click.command()
@click.argument("file", type=options.FILE)
@click.option("--provider", metavar="[openai|anthropic]", help="[default: told by the shape of the lines]")
@options.config
@options.as_json
def preflight(file: Path, provider: str | None, config: Path | None, as_json: bool) -> int:
    """Check a request file for OpenAI or Anthropic. It needs no account, and sends nothing.

    Exits 0 if the file is fit to submit, and 2 if not.
    """
    found = checking.preflight(file, checking.dialect_of(provider) if provider else None)
    if as_json:
        options.print_json(found)
    elif found.problems:
        click.echo(f"{click.style('NOT READY', 'red', bold=True)}  {found.headline}")
        for line in found.first_problems(_SHOWN_PER_CODE):
            click.echo(f"  {line}")
    else:
        target = " ".join(filter(None, (found.provider, found.endpoint)))
        content = f"{counted(found.requests, 'request')} for {target}, {counted(found.bytes, 'byte')}"
        click.echo(f"{click.style('READY', 'green', bold=True)}  {content}")
    return EXIT_PROBLEMS if found.problems else 0
