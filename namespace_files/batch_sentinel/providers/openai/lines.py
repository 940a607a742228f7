"""OpenAI's request and result lines."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from ...model.answer import Answer
from ...model.decoding import ABSENT, ANY_JSON, UNDECODABLE, as_count, decode, given, listed, member, parameter
from ...model.failures import NO_REASON, failure_of, stated_failure
from ...model.flaws import UNKNOWN_SHAPE, blank_or_unknown
from ...model.lines import LineFormat
from ...model.request import PLAIN, Expectation
from ...model.schemas import SCHEMAS_KEPT, expecting
from .bodies import BOOKKEEPING, NOTHING_KNOWN, Body, Kind, note_error, read_body

# By the end of the request's path; the first match wins.
_KINDS_BY_PATH = {
    "chat/completions": {Kind.CHAT},
    "v1/completions": {Kind.COMPLETION},
    "completions": {Kind.CHAT, Kind.COMPLETION},
    "responses": {Kind.RESPONSE},
    "embeddings": {Kind.VECTORS},
    "moderations": {Kind.RESULTS},
    "classifications": {Kind.RESULTS},
    "images/generations": {Kind.IMAGES},
    "images/edits": {Kind.IMAGES},
    "images/variations": {Kind.IMAGES},
    "videos": {Kind.VIDEO},
    "videos/generations": {Kind.VIDEO},
    "transcriptions": {Kind.TRANSCRIPT},
    "translations": {Kind.TRANSCRIPT},
    "ocr": {Kind.PAGES},
    "conversations": {Kind.CONVERSATION},
}
# For a line without a `url`, by the member that holds its prompt.
_KINDS_BY_MEMBER = {
    "messages": frozenset({Kind.CHAT}),
    "input": frozenset({Kind.VECTORS, Kind.RESULTS, Kind.RESPONSE}),
    "inputs": frozenset({Kind.CONVERSATION, Kind.VECTORS, Kind.RESULTS}),
    "document": frozenset({Kind.PAGES}),
}
_ONE_FOR_EACH_INPUT = frozenset({Kind.VECTORS, Kind.RESULTS})
_CLIENT_TOOLS = ("function", "custom")
_TOOLS_THAT_BRING_MORE = ("tool_search", "x_search")
_STATUS = re.compile(r"\s*(\d{3})\b")
_SUCCESS = range(200, 300)


class _Parameters(Struct, gc=False):
    messages: Raw = ABSENT
    input: Raw = ABSENT
    prompt: Raw = ABSENT
    n: Raw = ABSENT
    response_format: Raw = ABSENT
    text: Raw = ABSENT
    tools: Raw = ABSENT
    tool_choice: Raw = ABSENT
    functions: Raw = ABSENT
    function_call: Raw = ABSENT
    dimensions: Raw = ABSENT
    modalities: Raw = ABSENT
    # Mistral's
    inputs: Raw = ABSENT
    document: Raw = ABSENT
    document_annotation_format: Raw = ABSENT
    completion_args: Raw = ABSENT
    agent_id: Raw = ABSENT
    output_dimension: Raw = ABSENT
    output_dtype: Raw = ABSENT


class _Request(Struct, gc=False):
    custom_id: str
    body: _Parameters
    url: str | None = None


class _Response(Struct, gc=False):
    status_code: Any = None
    body: Body | str | None = None  # OGX sends it as JSON text


class _Result(Struct, gc=False):
    custom_id: str | None = None
    response: _Response | None = None
    error: Any = None


class _AnyResult(Struct, gc=False):
    """For the few lines whose body is an error, or has an unknown format."""

    custom_id: str | None = None
    response: Any = None
    error: Any = None


_decode_request = Decoder(_Request).decode
_decode_result = Decoder(_Result).decode
_decode_any_result = Decoder(_AnyResult).decode
_decode_items = Decoder(list[Raw]).decode
_BODY, _NO_RESPONSE = Decoder(Body), _Response()


def _owns(line: Mapping[str, Any]) -> bool:
    return "custom_id" in line and not line.keys().isdisjoint(("body", "response", "error"))


def _read_request(line: bytes) -> tuple[str, Expectation]:
    request = _decode_request(line)
    body = request.body
    expected = _of_endpoint(request.url) if request.url else _without_endpoint(body)
    if body.response_format or body.text or body.tools or body.functions or body.completion_args or body.document:
        wanted = given(body.response_format, body.text, body.completion_args, body.document_annotation_format)
        tools, choice = given(body.tools, body.functions), given(body.tool_choice, body.function_call)
        expected = _expectation(expected, bool(body.agent_id), wanted, tools, choice)
    if body.n or body.input or body.prompt:
        expected = _with_amounts(expected, body)
    if body.modalities and "audio" in listed(parameter(body.modalities)):
        expected = _shared(replace(expected, needs_media=True))
    return request.custom_id, expected


@lru_cache(maxsize=256)
def _of_endpoint(url: str) -> Expectation:
    path = re.split("[?#]", url)[0].strip().rstrip("/").lower()
    kinds = next((frozenset(kinds) for end, kinds in _KINDS_BY_PATH.items() if path.endswith(end)), None)
    expected = Expectation(kinds)
    # At any other endpoint, an agent that the provider stores may have tools of its own.
    return replace(expected, tool_names=frozenset()) if expected.sole_kind in (Kind.CHAT, Kind.RESPONSE) else expected


def _without_endpoint(body: _Parameters) -> Expectation:
    for name, kinds in _KINDS_BY_MEMBER.items():
        if getattr(body, name):
            return _shared(Expectation(kinds))
    return PLAIN


@lru_cache(maxsize=256)
def _shared(expected: Expectation) -> Expectation:
    """One object for all the requests that expect the same, to save memory."""
    return expected


def _with_amounts(expected: Expectation, body: _Parameters) -> Expectation:
    kinds = expected.kinds or frozenset()
    if body.input and not kinds.isdisjoint(_ONE_FOR_EACH_INPUT):
        dtype = parameter(body.output_dtype) or "float"
        packed = "binary" in str(dtype)  # eight dimensions to a number
        dimension = 0 if packed else as_count(parameter(body.dimensions) or parameter(body.output_dimension))
        count = _count_inputs(body.input, objects_are_inputs=expected.sole_kind == Kind.VECTORS)
        return _shared(replace(expected, count=count, dimension=dimension or None, quantized=dtype != "float"))
    if Kind.RESPONSE in kinds:
        # A stored prompt, or an item of the input, can declare more tools.
        more = body.prompt or any(map(bytes(body.input).__contains__, (b'"additional_tools"', b'"tool_search_output"')))
        return _shared(replace(expected, tool_names=None)) if more else expected
    each, prompts = as_count(parameter(body.n)), _count_inputs(body.prompt) or 1
    return _shared(replace(expected, count=(each or 1) * prompts)) if each or prompts > 1 else expected


def _count_inputs(inputs: Raw, *, objects_are_inputs: bool = False) -> int | None:
    items = _decode_items(inputs) if inputs and memoryview(inputs)[0] == ord("[") else []
    first = bytes(items[0])[:1] if items else b""
    if first == b"{" and not objects_are_inputs:  # the parts or turns of one input, as a rule
        return None
    return len(items) if first in (b'"', b"[", b"{") else 1  # a flat list of numbers is one input, in tokens


@lru_cache(maxsize=SCHEMAS_KEPT)
def _expectation(base: Expectation, has_agent: bool, *parameters: bytes) -> Expectation:
    wanted, tools, choice = map(parameter, parameters)
    choice = choice or member(wanted, "tool_choice")
    # Chat nests a schema or a function one level deeper than Responses does.
    wanted = member(wanted, "format") or member(wanted, "response_format") or wanted
    schema = None
    if member(wanted, "type") == "json_object":
        schema = member(wanted, "schema") or {"type": "object"}  # Together takes a schema here
    elif member(wanted, "type") == "json_schema":
        schema = member(member(wanted, "json_schema") or wanted, "schema") or {}
    declared, chosen = list(_functions(tools)), [name for name, _ in _functions([choice])]
    offered = declared
    if member(choice, "type") == "allowed_tools":
        subset = member(choice, "allowed_tools") or choice
        tools, choice = member(subset, "tools"), member(subset, "mode")
        offered = list(_functions(tools))
    types = [member(tool, "type") or "function" for tool in listed(tools)]
    allowed: list[str] | None = [name for name, _ in offered]
    if chosen or choice == "none":
        allowed = chosen
    elif has_agent or any(each in _TOOLS_THAT_BRING_MORE for each in types) or (not types and base.tool_names is None):
        allowed = None
    if allowed:  # a choice names a function without its namespace
        allowed += [name for name, _ in declared if chosen and name.partition("/")[2] in chosen]
    # A tool that the provider runs itself satisfies "required", and is followed by text.
    required = choice in ("required", "any") and bool(types) and all(each in _CLIENT_TOOLS for each in types)
    return expecting(
        schema,
        declared,
        allowed,
        kinds=base.kinds,
        built_in_tools=frozenset(() if choice == "none" else map(str, types)),
        needs_call=bool(chosen) or required,
        needs_media=member(choice, "type") == "image_generation",
    )


def _functions(tools: Any) -> Iterator[tuple[str, Any]]:
    """The name and the schema of each tool that the client runs. One in a namespace also has its full name."""
    for tool in listed(tools):
        kind = member(tool, "type") or "function"
        if kind == "namespace":
            for name, schema in _functions(member(tool, "tools")):
                yield from ((f"{member(tool, 'name')}/{name}", schema), (name, schema))
        elif kind in _CLIENT_TOOLS and (name := member(inner := member(tool, kind) or tool, "name")):
            yield str(name), member(inner, "parameters")


def _read_result(line: bytes, expectations: Mapping[str, Expectation]) -> Answer:
    try:
        result = _decode_result(line)
        response = result.response or _NO_RESPONSE
        if type(body := response.body) is str and body:
            body = decode(_BODY, body)
    except UNDECODABLE:  # if the line itself is not JSON, this raises again
        return _read_other(line)
    clean = response.status_code == 200 and not result.error
    if type(body) is not Body or not (clean or body.has_content):
        return _read_other(line)
    answer = read_body(result.custom_id, body, expectations.get(result.custom_id or "", PLAIN))
    if answer.flaw is NOTHING_KNOWN:
        answer.flaw = _read_other(line).flaw
    if not clean and (flaw := failure_of(result.error or body.error, _status(response.status_code))):
        note_error(answer, body, flaw)
        answer.succeeded = False
    return answer


def _read_other(line: bytes) -> Answer:
    """Reads a line that has no answer in a known format."""
    result = _decode_any_result(line)
    status, body = _status(member(result.response, "status_code")), member(result.response, "body")
    succeeded = status in _SUCCESS
    if isinstance(body, str):
        try:
            body = decode(ANY_JSON, body)
        except UNDECODABLE:  # a failure's body may be a proxy's page; the status still decides the retry
            body = body.strip() if succeeded else None
    for stated in (result.error, member(body, "error")):
        if stated and (error := stated_failure(stated, status)):
            return Answer(result.custom_id, error)
    if status and not succeeded:  # Mistral's error is the body itself.
        return Answer(result.custom_id, failure_of(body, status) or NO_REASON)
    flaw = blank_or_unknown(body, BOOKKEEPING)
    if succeeded:
        return Answer(result.custom_id, flaw, True)
    if member(body, "message") or member(body, "detail"):
        return Answer(result.custom_id, failure_of(body) or NO_REASON)
    unknown = blank_or_unknown(result.response, ("status_code", "request_id", "body"))
    silent = result.response is None and result.error is None
    return Answer(result.custom_id, UNKNOWN_SHAPE if silent or UNKNOWN_SHAPE in (flaw, unknown) else NO_REASON)


def _status(stated: Any) -> int | None:
    """Also accepts 200.0, as pandas writes it, and strings."""
    if type(stated) is int and 100 <= stated < 1000:
        return stated
    found = _STATUS.match(str(stated))
    return int(found[1]) if found else None


FORMAT = LineFormat(
    name="openai", id_member="custom_id", owns=_owns, read_request=_read_request, read_result=_read_result
)
