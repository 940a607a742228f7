"""Options that several commands share, and the one JSON document."""

import json
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click
import msgspec

from ..errors import UsageError
from ..inputs import read_path
from ..results.summary import RETRY_FILE
from ..text import one_line

_INPUTS = re.compile(
    r"(?<= )(max_unusable_pct|accept)="
    r"|^(?:The input )?(max_unusable_pct|accept|started_at|timeout|retries|raise_max_tokens|trial|max_batch_requests) "
)
EXITS = {"VERIFIED": 0, "PENDING": 1, "FAILED": 2, "CONTRADICTED": 2, "UNVERIFIABLE": 3}

account = click.option("--account", metavar="NAME", help="Use this account only.")
model = click.option("--model", metavar="NAME", help="The model, for a provider whose request lines do not name it.")
metadata = click.option("--metadata", metavar="NAME=VALUE", multiple=True, help="A label for the batch.")
pipeline = click.option("--pipeline", metavar="NAME", help="Take the tolerance and the checks of this pipeline.")
explain = click.option("--explain", is_flag=True, help="Also show each condition, with its values.")


class _Path(click.Path):
    """A shell leaves the `~` in `--out=~/results` alone."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(read_path(param.opts[0] if param else "", value), param, ctx)


FILE = _Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = _Path(dir_okay=False, path_type=Path)
FOLDER = _Path(file_okay=False, path_type=Path)

requests = click.option(
    "--requests", type=FILE, help="The request file.  [default: the provider's copy, if it keeps one]"
)
out = click.option("--out", type=FOLDER, required=True, help="Where usable.jsonl, rejected.jsonl and retry.jsonl go.")


def common(command: Callable[..., Any]) -> Callable[..., Any]:
    config = click.option(
        "--config", type=FILE, help="The settings file.  [default: batch-sentinel.yaml, if it is here]"
    )
    return config(click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")(command))


def tolerance(command: Callable[..., int]) -> Callable[..., int]:
    """Adds --max-unusable-pct, --accept and --input, and gives the command all three as `inputs`."""

    @click.option(
        "--max-unusable-pct", metavar="PERCENT", help="The share of requests that may be unusable.  [default: 0]"
    )
    @click.option(
        "--accept",
        metavar="OUTCOMES",
        multiple=True,
        help="Count these as usable: truncated, refused, empty, off_schema. Separate them with commas.",
    )
    @click.option("--input", "inputs", metavar="NAME=VALUE", multiple=True, help="An input of the contract, by name.")
    @wraps(command)
    def run(max_unusable_pct: str | None, accept: tuple[str, ...], inputs: tuple[str, ...], **others: Any) -> int:
        named = {"max_unusable_pct": max_unusable_pct, "accept": ",".join(accept) or None}
        pairs = (f"{name}={value}" for name, value in named.items() if value is not None)
        try:
            return command(inputs=(*inputs, *pairs), **others)
        except UsageError as error:
            raise UsageError(as_options(str(error))) from error

    return run


def checks(command: Callable[..., Any]) -> Callable[..., Any]:
    schema = click.option("--answer-schema", metavar="FILE", help="A JSON Schema that each answer must match.")
    check = click.option(
        "--check",
        "checks",
        metavar="JQ",
        multiple=True,
        help="A jq program that must give true for each {custom_id, text, json, request}. It can be repeated.",
    )
    return schema(check(command))


def as_options(message: str) -> str:
    """With the inputs that have an option of their own written as that option."""
    return _INPUTS.sub(lambda found: f"--{(found[1] or found[2]).replace('_', '-')} ", message)


def with_folder(message: str, out: Path | None) -> str:
    """With the path of the retry file that was written."""
    return message.replace(f"from {RETRY_FILE}", f"from {out / RETRY_FILE}") if out else message


def in_lines(message: str) -> list[str]:
    """One sentence on each line. Outside text cannot start a line that looks like our advice."""
    return re.split(r"(?<=\.) (?!Next:)(?=[A-Z\d])", message)


def read_pairs(pairs: tuple[str, ...], option: str = "input") -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--{option} takes NAME=VALUE, not '{one_line(pair, 60)}'.")
        if name in values:
            raise UsageError(f"The {option} {name} is given twice. Give it once; a list has commas between its items.")
        values[name] = value
    return values


def print_json(value: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
