"""Checks text and tool calls against what the request asked for, including its JSON Schemas."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Any

from msgspec import ValidationError
from msgspec.json import encode

from .answer import Flaw, Judged, Outcome
from .decoding import ANY_JSON, UNDECODABLE, normalised
from .flaws import (
    EMPTY,
    MALFORMED_CALL,
    NO_FINAL_ANSWER,
    NO_MEDIA,
    NOT_FINITE,
    WRONG_TOOL,
    not_as_asked,
    off_schema,
    partly_usable,
)
from .request import Expectation

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_NOT_JSON = off_schema("not_json", "The request asked for JSON, but the answer is not JSON.")
_NO_CALL = off_schema("no_tool_call", "The request requires a tool call, but the answer is text.")
_NOT_COMPILED = not_as_asked(
    "unchecked_schema", "The answer could not be checked, because its schema does not compile."
)
_INVISIBLE = r"[\s\x00-\x1f\x7f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
_OPENING_TAG, _CLOSING_TAG = r"<(?:think|thinking|thought)>|\[THINK\]", r"</(?:think|thinking|thought)>|\[/THINK\]"
_CLOSING_TAGS = ("</think>", "</thinking>", "</thought>", "[/THINK]")
_NOTHING = re.compile(f"(?:{_INVISIBLE}|{_OPENING_TAG}|{_CLOSING_TAG})*")
# White space, or a block of reasoning. A tag that is never closed and starts a sentence is only being mentioned.
_NO_CONTENT = re.compile(
    _INVISIBLE + r"+|<(think|thinking|thought)>(?:.*?</\1>|(?![ ,.:]).*)|\[THINK\].*?\[/THINK\]", re.DOTALL
)
# Some chat templates put the opening tag in the prompt. A closing tag after a space is only being mentioned.
_UNOPENED_REASONING = re.compile(f"(?:(?!{_OPENING_TAG}|{_CLOSING_TAG}).)*(?<! )(?:{_CLOSING_TAG})", re.DOTALL)
_AROUND_AN_ANSWER = re.compile(f"```(?:json)?|{_CLOSING_TAG}", re.IGNORECASE)
# A text that starts with one of these is blank only if it ends with a closing tag.
_PLAIN_STARTS = frozenset(map(chr, range(0x21, 0x7F))) - {"<", "["}
_MAX_TRIES = 100  # in each piece of a text, since each try can read all of it
_decode_start = json.JSONDecoder(strict=False).raw_decode
_CAN_REFUSE_NULL = ("type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf")
SCHEMAS_KEPT = 1024  # in each cache
# The meta-schema cannot judge a reference, another draft, a regular expression or the depth of nesting.
_NEEDS_COMPILING = re.compile(rb'"(?:\$|pattern|nullable")')
_DEMANDS = {"enum": "be one of", "const": "be", "type": "have the type", "required": "have the fields"}
_SURELY_SHALLOW = 60
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")


def expecting(
    schema: object, tools: Iterable[tuple[object, object]], allowed: Iterable[object] | None, **more: Any
) -> Expectation:
    """Takes the answer's schema, if any, each tool's name and schema, and the names that may be called."""
    text = None if schema is None else encode(schema)
    tool_schemas = tuple((str(name), encode(each)) for name, each in tools if each is not None)
    schemas = [each for _, each in tool_schemas] + ([text] if text else [])
    return Expectation(
        schema=text,
        tool_schemas=tool_schemas,
        tool_names=None if allowed is None else frozenset(map(str, allowed)),
        checkable=all(map(_is_checkable, schemas)),
        **more,
    )


def is_blank(text: str) -> bool:
    """Whether it contains only white space and reasoning."""
    unopened = text.rstrip().endswith(_CLOSING_TAGS) and _UNOPENED_REASONING.match(text)
    end = unopened.end() if unopened else 0
    while found := _NO_CONTENT.match(text, end):
        end = found.end()
    return end == len(text)


def judge_text(expected: Expectation, text: str, has_media: bool = False) -> Judged:
    """Judges an answer that has no tool call."""
    if has_media and (expected.schema is None or is_blank(text)):
        return partly_usable(_NO_CALL) if expected.needs_call else None
    if not (text[:1] in _PLAIN_STARTS and text[-4:].rstrip()[-1:] not in ">]") and is_blank(text):
        return unless_of_value(EMPTY, expected, text)
    if expected.needs_call:
        return unless_of_value(_NO_CALL, expected, text)
    if expected.needs_media and not has_media:
        return NO_MEDIA
    if expected.schema is None:
        return None
    value = text.strip() if expected.bare else _parsed(text)
    if flaw := value if isinstance(value, Flaw) else _mismatch(expected.schema, value):
        return partly_usable(flaw) if has_media else unless_of_value(flaw, expected, text)
    return _all_blank(value)


def unless_of_value(flaw: Flaw, expected: Expectation, *texts: object) -> Flaw:
    """The flaw, but not retried if these texts of the reply may hold the answer that was paid for."""
    if not flaw.retryable:
        return flaw
    said = [text for text in texts if isinstance(text, str) and not _NOTHING.fullmatch(text)]
    if said and flaw.outcome is Outcome.EMPTY:
        return NO_FINAL_ANSWER if flaw is EMPTY else partly_usable(flaw)
    schemas = [expected.schema] if expected.schema else []
    schemas += [schema for _, schema in expected.tool_schemas if expected.needs_call]
    for value in (value for text in said if schemas for value in values_in(text, expected.bare)):
        with suppress(ValueError):  # a lone surrogate
            if any((validator := _validator(each)) is None or validator.is_valid(value) for each in schemas):
                return partly_usable(flaw)
    return flaw


def values_in(text: str, bare: bool) -> Iterator[Any]:
    """What could be an answer after reasoning, in a Markdown fence, in prose or inside other JSON."""
    for piece in map(str.strip, _AROUND_AN_ANSWER.split(text)):
        if bare:
            yield from (piece.strip("\"'`*."), *re.findall(r"[\w-]+", piece))
        for start in islice(re.finditer(r"^.|[{[]", piece), _MAX_TRIES):
            with suppress(*UNDECODABLE):
                yield _decode_start(piece, start.start())[0]


def subschemas(schema: Any, keywords: tuple[str, ...] = ("items", "anyOf")) -> Iterator[dict[str, Any]]:
    """The schema, and those under its properties, its definitions and these keywords, at any depth."""
    waiting = [schema]
    while waiting:
        if isinstance(each := waiting.pop(), list):
            waiting += each
        elif isinstance(each, dict):
            waiting += [each[name] for name in keywords if name in each]
            waiting += [[*each[name].values()] for name in _NAMED_SCHEMAS if isinstance(each.get(name), dict)]
            yield each


def judge_call(expected: Expectation, name: object, arguments: str | bytes) -> Judged:
    if not isinstance(name, str) or not name.strip():
        return MALFORMED_CALL
    if expected.tool_names is not None and name not in expected.tool_names:
        return WRONG_TOOL
    value = _parsed(arguments) if arguments.strip() else None
    if value is None:
        value = {}
    if not isinstance(value, dict):
        return NOT_FINITE if value is NOT_FINITE else MALFORMED_CALL
    for tool, schema in expected.tool_schemas:
        if tool == name:
            if flaw := _mismatch(schema, value):
                return flaw
            # Which of several tools was called is a value itself, and a call may need no arguments.
            only_tool = len(expected.tool_names or expected.tool_schemas) == 1
            return (only_tool and _all_blank(value)) if value else None
    return None


def _parsed(text: str | bytes) -> Any:
    """The value, or a flaw."""
    try:
        return ANY_JSON.decode(text)
    except UNDECODABLE:
        pass
    try:
        return ANY_JSON.decode(normalised(text, non_finite=b"1e999"))
    except ValidationError:  # a number is out of range
        return NOT_FINITE
    except UNDECODABLE:
        return _NOT_JSON


def _mismatch(schema: bytes, value: Any) -> Flaw | None:
    validator = _validator(schema)
    if validator is None:
        return _NOT_COMPILED if _is_plainly_valid(schema) else None
    if validator.is_valid(value):
        return None
    # The library's own message quotes the answer.
    path = next(validator.iter_errors(value)).schema_path
    return off_schema("schema_mismatch", f"The answer does not match its schema at #/{'/'.join(map(str, path))}.")


def broken_rule(expected: Expectation, text: str) -> str:
    """For a text that does not match: the field, and what it must be. Every word is the schema's, none the answer's."""
    assert expected.schema
    validator = _validator(expected.schema)
    assert validator
    error = next(validator.iter_errors(text.strip() if expected.bare else _parsed(text)))
    path, rule = error.schema_path, ANY_JSON.decode(expected.schema)
    fields = [str(name) for keyword, name in pairwise(path) if keyword == "properties"]
    subject = f"the field '{'.'.join(fields)}'" if fields else "a value in it" if error.instance_path else "it"
    try:
        for step in path:
            rule = rule[int(step) if isinstance(rule, list) else str(step)]
    except (LookupError, TypeError, ValueError):  # behind a reference
        return f"{subject} breaks the rule #/{'/'.join(map(str, path))}"
    keyword = str(path[-1]) if path else "schema"
    return f"{subject} must {_DEMANDS.get(keyword, f'satisfy {keyword}:')} {encode(rule).decode()}"


def _all_blank(value: Any) -> bool:
    """Only nulls and blank texts. `false`, `0` and `[]` are values."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.values()
        elif isinstance(value, list) and value:
            waiting += value
        elif value.strip() if isinstance(value, str) else value is not None:
            return False
    return True


def _is_checkable(schema: bytes) -> bool:
    return _is_plainly_valid(schema) or _validator(schema) is not None


def _is_plainly_valid(schema: bytes) -> bool:
    """Ten times as fast as compiling it, which only a schema that an answer uses needs."""
    import jsonschema_rs

    if _NEEDS_COMPILING.search(schema) or schema.count(b"{") + schema.count(b"[") > _SURELY_SHALLOW:
        return False
    try:
        return jsonschema_rs.meta.is_valid(ANY_JSON.decode(schema))
    except ValueError:
        return False


@lru_cache(maxsize=SCHEMAS_KEPT)
def _validator(schema: bytes) -> "Validator | None":
    """None for a schema that is invalid or refers to another document, which is never fetched."""
    import jsonschema_rs  # takes 20 ms, and most runs do not need it

    try:
        decoded = ANY_JSON.decode(schema)
        if b'"nullable"' in schema:
            _allow_nulls(decoded)
        return jsonschema_rs.validator_for(decoded, validate_formats=False, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def _allow_nulls(schema: Any) -> None:
    """Rewrites OpenAPI's `nullable`, which JSON Schema lacks."""
    for each in subschemas(schema, ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf")):
        if each.get("nullable") is True:
            each["anyOf"] = [{name: each.pop(name) for name in _CAN_REFUSE_NULL if name in each}, {"type": "null"}]
