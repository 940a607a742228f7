"""Options that several commands share, and the one JSON document."""

import json
from pathlib import Path

import click
import msgspec

from ..errors import UsageError
from ..text import one_line

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

config = click.option("--config", type=FILE, help="The settings file.  [default: batch-sentinel.yaml, if it is here]")
account = click.option("--account", metavar="NAME", help="Use this account only.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
requests = click.option(
    "--requests", type=FILE, help="The request file.  [default: the provider's copy, if it keeps one]"
)
out = click.option("--out", type=FOLDER, required=True, help="Where usable.jsonl, rejected.jsonl and retry.jsonl go.")
tolerance = click.option(
    "--input", "inputs", metavar="NAME=VALUE", multiple=True, help="max_unusable_pct=0.5, or accept=truncated,refused."
)


def read_pairs(pairs: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--input takes NAME=VALUE, not '{one_line(pair, 60)}'.")
        if name in values:
            raise UsageError(f"The input {name} is given twice. Give it once; a list has commas between its items.")
        values[name] = value
    return values


def print_json(value: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
