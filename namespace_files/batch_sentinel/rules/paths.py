"""The jq paths of one rule file, compiled into one program."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jq

from ..text import one_line

# The environment holds keys, and the clock would make a verdict impossible to replay.
_PRELUDE = """
{} as $ENV | def env: {}; def now: null; def input: null; def inputs: empty; def halt: empty;
def halt_error: empty; def halt_error(_): empty; def debug: .; def debug(_): .; def stderr: .;
. as {observed: $observed, action: $action, input: $input, operation: $operation} | null |
def one(path): try ([limit(2; path)] | if length == 1 then .[0] else null end) catch null;
"""
_REFERENCE = re.compile(r"\$(observed|action|input|operation)\b(?:\.([A-Za-z_]\w*))?")


def is_path(expected: object) -> bool:
    """An expected value is a literal, unless it is text that starts with a dollar."""
    return isinstance(expected, str) and expected.startswith("$")


def references(path: str) -> Iterator[tuple[str, str]]:
    """The variables that a path reads, each with the member named after it, such as ("input", "endpoint")."""
    return ((match[1], match[2] or "") for match in _REFERENCE.finditer(path))


class Paths:
    """Raises ValueError if any path does not compile."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = list(dict.fromkeys(paths))
        definitions = "".join(f"def p{index}: {path}\n;" for index, path in enumerate(self._paths))
        calls = ", ".join(f"one(p{index})" for index in range(len(self._paths)))
        self._program = jq.compile(f"{_PRELUDE}{definitions}[{calls}]")

    def read(self, scope: Mapping[str, Any]) -> dict[str, Any]:
        """Each path's value. One that fails, or gives no value or several, is None."""
        return dict(zip(self._paths, self._program.input_text(json.dumps(scope)).first(), strict=True))


def compile_problem(path: str) -> str | None:
    try:
        Paths([path])
    except ValueError as error:
        return one_line(re.split(r" at <top-level>|\n", str(error).removeprefix("jq: error: "))[0])
    return None
