"""The jq paths of one rule file, compiled into one program."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import jq

from .. import jq_process
from ..errors import UsageError
from ..text import one_line

_PRELUDE = """
. as {observed: $observed, action: $action, input: $input, operation: $operation} | null |
def one(path): try ([limit(2; path)] | if length == 1 then .[0] else null end) catch null;
"""
_MEMBERS = re.compile(r"\$(observed|action|input|operation)(\.[A-Za-z_]\w*)+", re.ASCII)
_REFERENCE = re.compile(r"\$(observed|action|input|operation)\b(?:\.([A-Za-z_]\w*))?")
_FACT = re.compile(r"\$observed\.([A-Za-z_]\w*)\.([A-Za-z_]\w*)", re.ASCII)
_SCOPES_PER_CALL = 1_000


def is_path(expected: object) -> bool:
    """An expected value is a literal, unless it is text that starts with a dollar."""
    return isinstance(expected, str) and expected.startswith("$")


def references(path: str) -> Iterator[tuple[str, str]]:
    """The variables that a path reads, each with the member named after it, such as ("input", "endpoint")."""
    return ((match[1], match[2] or "") for match in _REFERENCE.finditer(path))


class Paths:
    """Raises ValueError if any path does not compile."""

    def __init__(self, paths: Iterable[str]) -> None:
        paths = dict.fromkeys(paths)
        # Most paths only name members. Those are looked up directly, which the sentinel does for every batch.
        self.members = {path: path[1:].split(".") for path in paths if _MEMBERS.fullmatch(path)}
        self._others = [path for path in paths if path not in self.members]
        definitions = "".join(f"def p{index}: {path}\n;" for index, path in enumerate(self._others))
        calls = ", ".join(f"one(p{index})" for index in range(len(self._others)))
        program = f"{jq_process.SEALED}{_PRELUDE}{definitions}[{calls}]"
        if self._others:
            jq.compile(program)
        self._program = f"map({program})"
        # The only facts that jq can see, or None if a path takes a whole channel.
        facts = _FACT.findall(text := "\n".join(self._others))
        self._facts: set[tuple[str, str]] | None = set(facts) if len(facts) == text.count("observed") else None
        # The same for the inputs, which are slow to write out for every batch.
        inputs = {name for variable, name in references(text) if variable == "input"}
        self._inputs = None if "" in inputs else inputs
        self._prepared: dict[str, list[Any]] = {}

    def read(self, scope: Mapping[str, Any]) -> Mapping[str, Any]:
        """Each path's value, by its text. One that fails, or gives no value or several, is None."""
        return _Values(self, scope)

    def prepare(self, scopes: Iterable[Mapping[str, Any]]) -> None:
        """Runs jq on many scopes in each call, since a call costs far more than a path. `read` then finds them."""
        self._prepared = {}
        waiting = list(dict.fromkeys(map(self._as_input, scopes))) if self._others else []
        with suppress(TimeoutError):  # The limits are for one scope, and `read` applies them.
            for start in range(0, len(waiting), _SCOPES_PER_CALL):
                some = waiting[start : start + _SCOPES_PER_CALL]
                self._prepared.update(zip(some, self._evaluate(some), strict=True))

    def _as_input(self, scope: Mapping[str, Any]) -> str:
        observed = scope.get("observed")
        if self._facts is not None and isinstance(observed, dict) and set(map(type, observed.values())) == {dict}:
            visible: dict[str, dict[str, Any]] = {channel: {} for channel in observed}
            for channel, name in self._facts:
                if channel in observed:
                    visible[channel][name] = observed[channel].get(name)
            scope = {**scope, "observed": visible}
        if self._inputs is not None and isinstance(inputs := scope.get("input"), dict):
            scope = {**scope, "input": {name: inputs.get(name) for name in self._inputs}}
        return json.dumps(scope)

    def _evaluate(self, inputs: list[str]) -> Any:
        return jq_process.evaluate_json(self._program, f"[{','.join(inputs)}]".encode())

    def run_jq(self, scope: Mapping[str, Any]) -> dict[str, Any]:
        try:
            values = self._prepared.get(text := self._as_input(scope)) or self._evaluate([text])[0]
            return dict(zip(self._others, values, strict=True))
        except TimeoutError:
            raise UsageError(
                f"jq {jq_process.over_limit()}. Look for a loop in: {one_line(' ; '.join(reversed(self._others)), 500)}"
            ) from None


class _Values(dict[str, Any]):
    """Computes each value on first use."""

    def __init__(self, paths: Paths, scope: Mapping[str, Any]) -> None:
        self._paths, self._scope = paths, scope

    def __missing__(self, path: str) -> Any:
        if (members := self._paths.members.get(path)) is None:
            self.update(self._paths.run_jq(self._scope))
            return self[path]
        value: Any = self._scope
        for member in members:
            value = value.get(member) if isinstance(value, dict) else None
        self[path] = list(value) if isinstance(value, tuple) else value
        return self[path]


def compile_problem(path: str) -> str | None:
    try:
        Paths([path])
    except ValueError as error:
        return one_line(jq_process.cause_of(error))
    return None
