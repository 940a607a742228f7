"""The user's own checks on each answer: a JSON Schema, and jq programs. Reading them finds those that are broken."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import msgspec

from .errors import UsageError
from .inputs import read_path
from .model.schemas import subschemas
from .text import near_miss, one_line

MAX_CHECKS, MAX_CHARACTERS = 50, 4_000
# What one check makes of one answer.
PASSED, FAILED, RAISED, NOT_BOOLEAN = range(4)

_MEMBERS = ("custom_id", "text", "json", "request")
_STRING = r'"(?:[^"\\]|\\.)*"'
_NOT_CODE = re.compile(rf"{_STRING}|#.*")
_OUTSIDE = re.compile(r"\$ENV\b|(?<![\w.$])(?:env|inputs?|input_filename|now|import|include|modulemeta)\b(?!\s*:)")
_REQUEST = re.compile(r'(?<!\.json)[.{,"]\s*request\b')
_FIRST_MEMBER = re.compile(r"[\s(]*\.([A-Za-z_]\w*)")
_PATTERN = re.compile(r'\b(?:test|match|capture|scan|splits|g?sub)\(\s*("(?:[^"\\]|\\[^(])*")\s*\)')
_NO_BOOLEAN = "gives something other than true or false. To compare, write ==."
_SAMPLE = ["id", "text", False, "{}"]
_FIELD = re.compile(r"\.json((?:\.[A-Za-z_]\w*)+)")
_FIELD_SAMPLES = (True, "true", 1, [True], ["true"])
# A model may write the id 12 as a number.
_IS_ID = (
    '.custom_id as $own_id | def is_id(value): value | (type == "string" or type == "number") and tostring == $own_id; '
)
_CONSTRAINTS = (
    "type enum const properties required additionalProperties patternProperties propertyNames minProperties "
    "maxProperties dependentRequired items prefixItems contains minItems maxItems uniqueItems minimum maximum "
    "exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern allOf anyOf oneOf not if $ref"
)
_KEYWORDS = _CONSTRAINTS.split()
_ANNOTATIONS = {"$schema", "$id", "$comment", "$defs", "title", "description"}
_NEAR_BUT_VALID = {"minContains", "maxContains", "additionalItems", "unevaluatedProperties", "propertyOrdering"}


class Checks(msgspec.Struct, frozen=True, kw_only=True):
    schema: str | None = None  # As JSON.
    programs: tuple[str, ...] = ()
    schema_file: Path | None = None

    @classmethod
    def read(cls, schema: str | Path | Mapping[str, Any] | None = None, programs: str | Iterable[str] = ()) -> Self:
        """`schema` is a file, or the schema itself as a mapping or as JSON. Raises UsageError for a broken check."""
        given = [programs] if isinstance(programs, str) else list(programs)
        if not all(isinstance(each, str) for each in given):
            raise UsageError("Each check must be text: a jq program, such as '.json.score <= 5'.")
        if len(distinct := tuple(dict.fromkeys(map(str.strip, given)))) > MAX_CHECKS:
            raise UsageError(f"There are {len(distinct)} checks, but the limit is {MAX_CHECKS}. Join some with `and`.")
        for each in distinct:
            if problem := program_problem(each) or _problem_in_trial(each):
                raise UsageError(f"The check '{one_line(each, 200)}' {problem}")
        if schema is None:
            return cls(programs=distinct)
        from . import documents  # It loads YAML, which `reconcile` does not otherwise need.

        is_file = isinstance(schema, Path) or (isinstance(schema, str) and not schema.lstrip().startswith("{"))
        path = read_path("answer_schema", str(schema)) if is_file else None
        name = str(path or "The answer schema")
        content = documents.read_text(path) if path else schema
        document = documents.parse_json_or_yaml(content, name) if isinstance(content, str) else content
        if problem := schema_problem(document):
            raise UsageError(f"{name}: {problem}")
        for each in distinct:
            if (field := _FIELD.fullmatch(each)) and _is_never_boolean(document, field[1].split(".")[1:]):
                raise UsageError(f"The check '{one_line(each, 200)}' {_NO_BOOLEAN}")
        return cls(schema=json.dumps(document, sort_keys=True), programs=distinct, schema_file=path)

    def __bool__(self) -> bool:
        return self.schema is not None or bool(self.programs)

    @property
    def names(self) -> list[str]:
        """What a summary says was checked. A schema can be long, so it is named by its digest."""
        return [*([f"answer_schema sha256:{_digest(self.schema)}"] if self.schema else []), *self.programs]

    @property
    def fingerprint(self) -> str:
        return _digest(json.dumps(sorted(self.names))) if self else ""

    @property
    def reads_requests(self) -> bool:
        def unless_prose(found: re.Match[str]) -> str:
            return found[0] if found[0] == '"request"' or "\\(" in found[0] else '""'

        return any(_REQUEST.search(_NOT_CODE.sub(unless_prose, each)) for each in self.programs)

    @property
    def options(self) -> dict[str, object]:
        """As the command line has them."""
        return {"answer_schema": self.schema_file or self.schema, "check": self.programs}


def jq_program(programs: Iterable[str]) -> str:
    """It takes a list of [id, text, whether that is JSON, request line], and gives each check's result for each.

    Texts are parsed in jq, where one that it cannot parse fails alone.
    """
    from .jq_process import SEALED

    programs = list(programs)
    definitions = "".join(f"def check{index}: {_IS_ID}{each}\n\n;" for index, each in enumerate(programs))
    results = ", ".join(f"result(check{index})" for index in range(len(programs)))
    return f"""{SEALED} {definitions}
def result(check): try ([check] | if . == [true] then {PASSED}
  elif any(.[]; type != "boolean" and . != null) then {NOT_BOOLEAN}
  elif length > 0 and all then {PASSED} else {FAILED} end) catch {RAISED};
def parsed: try fromjson catch null;
def with_body: (first(.[] | objects) // {{}}) + .;
map({{custom_id: .[0], text: .[1], json: (if .[2] then .[1] | parsed else null end),
     request: (.[3] | if . then parsed | with_body else null end)}} | [{results}])"""


@lru_cache(maxsize=256)
def program_problem(program: str) -> str | None:
    """What can be told without running it. The sentence lacks its subject."""
    from .jq_process import compile_problem  # jq is slow to load, and most runs have no checks.

    code = _NOT_CODE.sub('""', program)
    if not program.strip() or len(program) > MAX_CHARACTERS:
        return f"must be a jq program of 1 to {MAX_CHARACTERS:,} characters."
    if outside := _OUTSIDE.search(code):
        return f"uses {outside[0]}, but a check sees only its answer: not the environment, files or the time."
    # Alone too, since a program such as `1; def x: 2` would compile among the others.
    if problem := compile_problem(_IS_ID + program) or compile_problem(jq_program([program])):
        hint = ' In jq, text goes in double quotes, as in .json.label == "good".' if "'" in code else ""
        return f"is not valid jq: {one_line(problem).rstrip('.')}.{hint}"
    if (first := _FIRST_MEMBER.match(code)) and first[1] not in _MEMBERS:
        meant = near_miss(first[1], _MEMBERS) or f"json.{first[1]}"
        return f"reads .{first[1]}, but a check sees only {', '.join(_MEMBERS)}. Did you mean .{meant}?"
    return None


@lru_cache(maxsize=256)
def _problem_in_trial(program: str) -> str | None:
    from . import jq_process

    try:
        if patterns := _PATTERN.findall(program):
            trials = ", ".join(f'(try ("" | test({each}) | empty) catch .)' for each in patterns)
            if errors := jq_process.evaluate(f"[{trials}]", None):
                return f"has a regular expression that is not valid: {one_line(errors[0], 100)}."
        samples = [["id", json.dumps(_with_fields(program, each)), True, "{}"] for each in _FIELD_SAMPLES]
        (result,) = jq_process.evaluate(jq_program([program]), [_SAMPLE])[0]
        others = {each for (each,) in jq_process.evaluate(jq_program([program]), samples)}
    except TimeoutError:
        return f"{jq_process.over_limit()} on a sample answer. Look for a loop in it."
    return _NO_BOOLEAN if result == NOT_BOOLEAN or others - {RAISED} == {NOT_BOOLEAN} else None


def _with_fields(program: str, value: Any) -> dict[str, Any]:
    """An answer that has this value in each field that the program names."""
    answer: dict[str, Any] = {}
    for path in sorted(_FIELD.findall(program), key=len, reverse=True):
        *outer, last = path.split(".")[1:]
        holder = answer
        for name in outer:
            holder = holder.setdefault(name, {})
        holder.setdefault(last, value)
    return answer


def _is_never_boolean(schema: Any, path: list[str]) -> bool:
    for name in path:
        if not isinstance(schema := schema.get("properties", {}).get(name), Mapping):
            return False
    return "boolean" not in schema.get("type", "boolean") or bool not in map(type, schema.get("enum", [True]))


def schema_problem(schema: Any) -> str | None:
    """Also for a schema that is valid but would pass every answer, as a wrapped or misspelt one does."""
    import jsonschema_rs  # Slow to load.

    try:
        schema = json.loads(json.dumps(schema, allow_nan=False))
        jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ValidationError as error:
        place = "/".join(map(str, error.instance_path))
        return f"this is not a valid JSON Schema{place and f' at #/{one_line(place)}'}: {one_line(error.message, 200)}."
    except (TypeError, ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
        return f"this is not a valid JSON Schema: {one_line(error, 200)}."
    if schema.keys() - _ANNOTATIONS and schema.keys().isdisjoint(_KEYWORDS):
        return "it has no keyword such as type or properties at its top, so it checks nothing. Give the schema alone."
    for each in subschemas(schema, ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not")):
        for name in sorted(each.keys() - {*_KEYWORDS, *_NEAR_BUT_VALID, *_ANNOTATIONS}):
            if meant := near_miss(name, _KEYWORDS):
                return f"'{one_line(name, 60)}' is no keyword, and would be ignored. Did you mean '{meant}'?"
    return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
