"""OpenAI's request and result lines."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from .decoding import ABSENT, ANY_JSON, UNDECODABLE, decode
from .format import PLAIN, UNKNOWN_SHAPE, Expectation, LineFormat, Reading
from .openai_bodies import Body, Error, error_flaw, read_body
from .schemas import expecting, member
from .vectors import condensed, expecting_vectors

_WORTH_CONDENSING = 3000  # bytes; about 256 floats


class _Parameters(Struct, gc=False):
    response_format: Raw = ABSENT
    text: Raw = ABSENT
    tools: Raw = ABSENT
    tool_choice: Raw = ABSENT
    input: Raw = ABSENT
    dimensions: Raw = ABSENT
    output_dimension: Raw = ABSENT  # Mistral
    output_dtype: Raw = ABSENT


class _Request(Struct, gc=False):
    custom_id: str
    body: _Parameters
    url: str = ""


class _Response(Struct, gc=False):
    status_code: int | float | None = None  # 200.0 once pandas has had the file
    body: Body | str | None = None  # OGX sends it as JSON text


class _Result(Struct, gc=False):
    custom_id: str | None = None
    response: _Response | None = None
    error: Error | str | None = None


class _BareError(Struct, gc=False):
    """Mistral's error is the body itself."""

    body: Error


class _BareFailure(Struct, gc=False):
    response: _BareError


_decode_request = Decoder(_Request).decode
_decode_result = Decoder(_Result).decode
_BODY = Decoder(Body)
_decode_bare_failure = Decoder(_BareFailure).decode


def _owns(line: Mapping[str, Any]) -> bool:
    return "custom_id" in line and not line.keys().isdisjoint(("body", "response", "error"))


def _read_request(line: bytes) -> tuple[str, Expectation]:
    request = _decode_request(line)
    body = request.body
    if body.input and request.url.endswith("embeddings"):
        return request.custom_id, expecting_vectors(body.input, body.dimensions)
    if body.response_format or body.text or body.tools:
        return request.custom_id, _expectation(
            *map(bytes, (body.response_format, body.text, body.tools, body.tool_choice))
        )
    if body.input and not request.url:
        packed = b"binary" in bytes(body.output_dtype)  # eight dimensions to a number
        dimension = ABSENT if packed else body.dimensions or body.output_dimension
        return request.custom_id, expecting_vectors(body.input, dimension, other_answers=True)
    return request.custom_id, PLAIN


@lru_cache(maxsize=256)
def _expectation(*parameters: bytes) -> Expectation:
    response_format, text, tools, choice = (decode(ANY_JSON, each or b"null") for each in parameters)
    # Chat nests a schema or a function one level deeper than Responses does.
    wanted = response_format or member(text, "format")
    schema = None
    if member(wanted, "type") == "json_object":
        schema = {"type": "object"}
    elif member(wanted, "type") == "json_schema":
        schema = member(member(wanted, "json_schema") or wanted, "schema") or {}
    functions = [member(tool, "function") or tool for tool in tools] if isinstance(tools, list) else []
    schemas = [(member(each, "name"), member(each, "parameters")) for each in functions]
    # A tool that the provider runs itself satisfies "required", and is followed by text.
    only_functions = bool(functions) and all(member(tool, "type") == "function" for tool in tools)
    forced = member(choice, "type") == "function" or (choice in ("required", "any") and only_functions)
    return expecting(schema, schemas, needs_call=forced)


def _read_result(line: bytes, expectations: Mapping[str, Expectation]) -> Reading:
    result = _decode_result(condensed(line) if len(line) > _WORTH_CONDENSING else line)
    request_id, response = result.custom_id, result.response
    if response is None:
        return Reading(request_id, UNKNOWN_SHAPE if result.error is None else error_flaw(result.error, None))
    body = response.body
    if (response.status_code != 200 and not _answers_without_status(response)) or result.error is not None:
        status = None if response.status_code is None else int(response.status_code)
        return Reading(request_id, error_flaw(result.error or _error_in(body) or _bare_error(line), status))
    if not isinstance(body, Body):
        body = decode(_BODY, body or "{}")
    return read_body(request_id, body, expectations.get(request_id or "", PLAIN))


def _answers_without_status(response: _Response) -> bool:
    if response.status_code is not None or not response.body:
        return False
    body = response.body if isinstance(response.body, Body) else decode(_BODY, response.body)
    return not body.error and any((body.choices, body.output, body.data, body.results, body.pages, body.text))


def _error_in(body: Body | str | None) -> Error | str | None:
    if isinstance(body, str):
        try:
            body = decode(_BODY, body)
        except UNDECODABLE:  # a proxy's page, say; the status still tells whether to retry
            return None
    return body.error if body else None


def _bare_error(line: bytes) -> Error | None:
    try:
        return _decode_bare_failure(line).response.body
    except UNDECODABLE:
        return None


FORMAT = LineFormat(
    name="openai", id_member="custom_id", owns=_owns, read_request=_read_request, read_result=_read_result
)
