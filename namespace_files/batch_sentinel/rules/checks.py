"""A check is a path, an operator and an expected value. Every kind of rule is made of checks."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from ..documents import KeyPath, Members, Problems, refuse
from ..errors import UsageError
from ..text import choose_from, one_line
from . import operators
from .paths import Paths, compile_problem, is_path, references


class Member(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Any part of a rule file."""


class Check(Member, frozen=True, kw_only=True):
    path: str
    operator: str
    expected: Any

    @property
    def paths(self) -> dict[str, str]:
        return {"path": self.path, "expected": self.expected} if is_path(self.expected) else {"path": self.path}

    def reads(self, variable: str) -> set[str]:
        """The members of `$variable` that this check depends on."""
        return set(_members_read(variable, *self.paths.values()))

    def facts_read(self, channel: str) -> set[str]:
        pattern = rf"\$observed\.{channel}\.([A-Za-z_]\w*)"
        return {fact for path in self.paths.values() for fact in re.findall(pattern, path)}

    def operands(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        return values[self.path], values[self.expected] if is_path(self.expected) else self.expected

    def holds(self, values: Mapping[str, Any], skew: float = 0) -> bool | None:
        observed, expected = self.operands(values)
        return operators.apply(self.operator, observed, expected, skew)


@lru_cache(maxsize=4096)
def _members_read(variable: str, *paths: str) -> frozenset[str]:
    """Each poll asks this of every check."""
    return frozenset(member for path in paths for name, member in references(path) if name == variable)


Placed = tuple[KeyPath, Check]


def compile_checks(document: Members, checks: Sequence[Placed]) -> Paths:
    try:
        return Paths(path for _, check in checks for path in check.paths.values())
    except ValueError as error:
        refuse(document, _compile_problems(checks))
        raise UsageError(f"{document.place}: the paths do not compile together.") from error


def check_problems(place: KeyPath, check: Check, scope: Mapping[str, Collection[str]]) -> Problems:
    """`scope` gives the members that each variable has."""
    if check.operator not in operators.OPERATORS:
        hint = choose_from(check.operator, operators.OPERATORS)
        yield (*place, "operator"), f"'{one_line(check.operator, 40)}' is not an operator. {hint}"
    elif not is_path(check.expected) and (problem := operators.literal_problem(check.operator, check.expected)):
        yield (*place, "expected"), problem
    for key, path in check.paths.items():
        for variable, member in dict.fromkeys(references(path)):
            known = scope.get(variable, ())
            if not member:
                yield (*place, key), f"name a field after ${variable}, with a dot. {choose_from('', known)}"
            elif member not in known:
                what = "channel" if variable == "observed" else f"field of ${variable}"
                yield (*place, key), f"'{member}' is not a {what} here. {choose_from(member, known)}"
    if not check.reads("observed"):
        yield (*place, "path"), "this reads no evidence. A path starts from $observed."


def _compile_problems(checks: Sequence[Placed]) -> Problems:
    """Slow, since it compiles each path alone. Used only when the whole program did not compile."""
    for place, check in checks:
        for key, path in check.paths.items():
            if problem := compile_problem(path):
                yield (*place, key), f"this path does not compile: {problem}."


def repeated_ids(section: str, ids: Sequence[str]) -> Problems:
    for index, rule_id in enumerate(ids):
        if rule_id in ids[:index]:
            yield (section, index, "id"), f"the id '{rule_id}' is used twice."
