"""Structured output and tool calls, held against the request's own JSON Schemas."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec.json import encode

from .decoding import ANY_JSON, UNDECODABLE, decode
from .flaws import off_schema
from .format import PLAIN, Expectation, Flaw

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_NOT_JSON = off_schema("not_json", "JSON was asked for, and the answer is not JSON.")
_NO_CALL = off_schema("no_tool_call", "A tool call was required, and the answer is text.")


def expecting(
    schema: object, tool_schemas: Iterable[tuple[object, object]], *, needs_call: bool = False
) -> Expectation:
    """From the schema of the answer's text, if any, and each tool's name and schema."""
    text = None if schema is None else encode(schema)
    tools = tuple((str(name), encode(each)) for name, each in tool_schemas if each is not None)
    schemas = [each for _, each in tools] + ([text] if text else [])
    if not (schemas or needs_call):
        return PLAIN
    return Expectation(text, tools, needs_call, checkable=all(_validator(each) is not None for each in schemas))


def member(value: Any, *path: str) -> Any:
    """The value at `path`, or None. A request with an odd parameter fails alone, so it must not fail its file."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def check_answer(expected: Expectation, text: str) -> Flaw | None:
    """Of an answer that is text, and no tool call."""
    if expected.needs_call:
        return _NO_CALL
    return check_text(expected.schema, text) if expected.schema else None


def check_text(schema: bytes, text: str | bytes) -> Flaw | None:
    try:
        value = decode(ANY_JSON, text)
    except UNDECODABLE:
        return _NOT_JSON
    validator = _validator(schema)
    if validator is None or validator.is_valid(value):
        return None
    # The library's own message quotes the answer.
    path = next(validator.iter_errors(value)).schema_path
    return off_schema("schema_mismatch", f"The answer breaks its schema at #/{'/'.join(map(str, path))}.")


def check_tool_call(expected: Expectation, name: str | None, arguments: str | bytes | None) -> Flaw | None:
    for tool, schema in expected.tool_schemas:
        if tool == name:
            return check_text(schema, arguments or "{}")
    return None


@lru_cache(maxsize=256)
def _validator(schema: bytes) -> "Validator | None":
    """None for a schema that is invalid or refers to another document, which is never fetched."""
    import jsonschema_rs  # 20 ms that most runs can spare

    try:
        return jsonschema_rs.validator_for(ANY_JSON.decode(schema), validate_formats=False, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None
