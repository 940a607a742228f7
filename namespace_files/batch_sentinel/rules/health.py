"""Health rules: the same checks as contracts, over facts that the sentinel computes."""

import string
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec

from .. import documents
from ..documents import Problems
from ..text import choose_from, one_line, percent
from ..times import iso, span
from .checks import Check, Member, Placed, check_problems, compile_checks, repeated_ids
from .contract import Id
from .paths import is_path

Scope = Literal["batch", "job", "pool", "pipeline"]
Names = Mapping[Scope, Collection[str]]

_FORMS: dict[str, Callable[[Any], str]] = {
    "": one_line,
    "count": "{:,}".format,
    "percent": percent,
    "span": span,
    "time": iso,
}


class HealthRule(Member, frozen=True, kw_only=True):
    id: Id
    scope: Scope = "batch"
    severity: Literal["WARNING", "CRITICAL"]
    when: Annotated[list[Check], msgspec.Meta(min_length=1)]
    message: str
    advice: str
    # Only the most severe rule that fires in a group is reported, and a batch's finding replaces its pool's.
    group: str | None = None
    # Whether to look up the batch's most common error.
    diagnose: bool = False


class HealthFile(Member, frozen=True, kw_only=True):
    format: Literal[1]
    id: Id
    version: str
    description: str = ""
    rules: Annotated[list[HealthRule], msgspec.Meta(min_length=1)]


class HealthRules:
    """Checks may read each scope's `facts`, and `inputs` as $input. Messages may name those, and its `phrases`."""

    def __init__(self, document: documents.Members, facts: Names, phrases: Names, inputs: Collection[str]) -> None:
        self.file = documents.convert(document, HealthFile)
        documents.refuse(document, self._problems(facts, phrases, inputs))
        # So that a warning never hides a critical finding in the same group.
        worst_first = sorted(self.file.rules, key=lambda rule: rule.severity != "CRITICAL")
        self._rules = {scope: [rule for rule in worst_first if rule.scope == scope] for scope in facts}
        self._paths = {scope: compile_checks(document, self._checks(scope)) for scope in facts}
        # Most rules start with a check of one fact against a literal: a gate, which is tried once for each value.
        self._gates: dict[Scope, dict[str, Callable[[Any], int]]] = {
            scope: {
                fact: lru_cache(maxsize=256, typed=True)(self._gate(scope, fact))
                for fact in set(map(self._gate_fact, rules))
                if fact
            }
            for scope, rules in self._rules.items()
        }
        self._rules_without = lru_cache(maxsize=256)(
            lambda scope, shut: [rule for index, rule in enumerate(self._rules[scope]) if not shut >> index & 1]
        )

    def prepare(self, scope: Scope, subjects: Iterable[tuple[Mapping[str, Any], Mapping[str, Any]]]) -> None:
        """Makes `fired` faster for these facts and inputs. They are read only if a rule needs jq."""
        self._paths[scope].prepare({"observed": {scope: facts}, "input": inputs} for facts, inputs in subjects)

    def fired(self, scope: Scope, facts: Mapping[str, Any], inputs: Mapping[str, Any]) -> Iterator[HealthRule]:
        """The rules whose checks all hold. An unknown result does not count as holding."""
        values = self._paths[scope].read({"observed": {scope: facts}, "input": inputs})
        reported: set[str] = set()
        shut = 0
        for fact, gate in self._gates[scope].items():
            if not isinstance(value := facts.get(fact), (dict, list, tuple)):
                shut |= gate(value)
        for rule in self._rules_without(scope, shut):
            if rule.group in reported:
                continue
            # A loop, since all() and its generator would cost more than the one check on which most rules fail.
            for check in rule.when:
                if not check.holds(values):
                    break
            else:
                reported.add(rule.group or rule.id)
                yield rule

    def _gate_fact(self, rule: HealthRule) -> str | None:
        first = rule.when[0]
        members = self._paths[rule.scope].members.get(first.path, [])
        return members[-1] if members[:-1] == ["observed", rule.scope] and not is_path(first.expected) else None

    def _gate(self, scope: Scope, fact: str) -> Callable[[Any], int]:
        """From a value of the fact to the rules that it shuts out, with a bit for each."""
        checks = {1 << n: rule.when[0] for n, rule in enumerate(self._rules[scope]) if self._gate_fact(rule) == fact}
        return lambda value: sum(bit for bit, check in checks.items() if not check.holds({check.path: value}))

    def _checks(self, scope: Scope) -> list[Placed]:
        return [
            (("rules", index, "when", number), check)
            for index, rule in enumerate(self.file.rules)
            for number, check in enumerate(rule.when)
            if rule.scope == scope
        ]

    def _problems(self, facts: Names, phrases: Names, inputs: Collection[str]) -> Problems:
        yield from repeated_ids("rules", [rule.id for rule in self.file.rules])
        for scope in facts:
            for place, check in self._checks(scope):
                yield from check_problems(place, check, {"observed": [scope], "input": inputs})
                for fact in check.facts_read(scope) - set(facts[scope]):
                    yield place, f"a {scope} has no '{fact}'. {choose_from(fact, facts[scope])}"
        for index, rule in enumerate(self.file.rules):
            for key in ("message", "advice"):
                if problem := _template_problem(
                    getattr(rule, key), [*facts[rule.scope], *phrases.get(rule.scope, ()), *inputs]
                ):
                    yield ("rules", index, key), problem


def fill(template: str, values: Mapping[str, Any]) -> str:
    """Replaces {name} and {name:form}."""
    parts = string.Formatter().parse(template)
    return "".join(text + (_shown(values[name], form or "") if name else "") for text, name, form, _ in parts).strip()


def _shown(value: Any, form: str) -> str:
    if value is None:
        return "unknown"
    number = isinstance(value, int | float)
    return (
        _FORMS[form](value) if number and form else one_line(f"{value:g}" if isinstance(value, float) else value, 1000)
    )


def _template_problem(template: str, names: Collection[str]) -> str | None:
    try:
        fields = [(name, form) for _, name, form, _ in string.Formatter().parse(template) if name is not None]
    except ValueError:
        return "a brace is unmatched. For a literal brace, write it twice."
    for name, form in fields:
        if name not in names:
            return f"there is no fact '{one_line(name, 40)}'. {choose_from(name, names)}"
        if form not in _FORMS:
            return f"there is no format '{one_line(form, 40)}'. {choose_from(form or '', list(_FORMS)[1:])}"
    return None
