"""Anthropic's request and result lines."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode
from msgspec.structs import replace

from ...model.answer import Answer, Flaw, Judged, Usage, answered, usage_of
from ...model.decoding import ABSENT, NonObject, as_count, listed, member, parameter
from ...model.failures import CANCELLED, EXPIRED, NO_REASON, failure_of
from ...model.flaws import (
    EMPTY,
    LOST_CALL,
    NO_FINAL_ANSWER,
    REFUSED,
    TRUNCATED,
    UNFINISHED,
    UNKNOWN_SHAPE,
    off_schema,
    overall,
    unknown_ending,
)
from ...model.lines import LineFormat
from ...model.request import PLAIN, Expectation
from ...model.schemas import SCHEMAS_KEPT, expecting, is_blank, judge_call, judge_text, unless_of_value

CONTEXT_FULL = replace(
    TRUNCATED,
    code="context_window",
    message="The answer stopped because the model's context window was full.",
    advice="Shorten the prompt or use a model with a larger context window, or accept truncated answers.",
)
_STOP_REASONS: dict[str | None, Flaw | None] = {
    "end_turn": None,
    "stop_sequence": None,
    "tool_use": None,
    "max_tokens": TRUNCATED,
    "model_context_window_exceeded": CONTEXT_FULL,
    "pause_turn": UNFINISHED,
    "compaction": replace(UNFINISHED, code="compaction", message="The model paused after compacting its context."),
    "server_timeout": replace(UNFINISHED, code="server_timeout", message="The provider's time limit ended the turn."),
    "refusal": REFUSED,
    "schema_enforcement_failed": off_schema("schema_enforcement_failed", "The provider could not enforce the schema."),
}
_UNRUN = {"expired": EXPIRED, "canceled": CANCELLED}
_COUNTED_SEPARATELY = ("compaction", "advisor_message")  # iterations that the top-level usage leaves out
# These have no useful output and no side effects, so a reply with only these is blank.
_IDLE_BLOCKS = ("text", "thinking", "redacted_thinking", "server_tool_use", "web_search_tool_result")
_NO_TOOLS = Expectation(tool_names=frozenset())


class _Parameters(Struct, gc=False):
    output_config: Raw = ABSENT
    output_format: Raw = ABSENT  # the same format, as the beta named it
    tools: Raw = ABSENT
    tool_choice: Raw = ABSENT


class _Request(Struct, gc=False):
    custom_id: str
    params: _Parameters


class _Block(Struct, gc=False):
    type: str
    text: str | None = None
    thinking: Raw = ABSENT
    name: Any = None
    input: Raw = ABSENT


class StatedUsage(Struct, gc=False):
    input_tokens: Any = 0
    cache_creation_input_tokens: Any = 0
    cache_read_input_tokens: Any = 0
    output_tokens: Any = 0
    output_tokens_details: Any = None
    iterations: Any = None
    cache_creation: Raw = ABSENT
    server_tool_use: Any = None


class Message(Struct, gc=False):
    content: list[_Block] | None = None
    stop_reason: str | None = None
    usage: StatedUsage | NonObject = None
    model: Any = None


class _Result(Struct, gc=False):
    type: str
    message: Message | None = None
    error: Any = None


class _Line(Struct, gc=False):
    result: _Result
    custom_id: str | None = None


_decode_request = Decoder(_Request).decode
_decode_result = Decoder(_Line).decode
_decode_parameters = Decoder(_Parameters).decode
_decode_message = Decoder(Message).decode
_decode_usage = Decoder(StatedUsage).decode


def _owns(line: Mapping[str, Any]) -> bool:
    return "custom_id" in line and ("params" in line or "result" in line)


def _read_request(line: bytes) -> tuple[str, Expectation]:
    request = _decode_request(line)
    return request.custom_id, _expected_by(request.params, line)


def expectation_of(parameters: Raw, line: bytes) -> Expectation:
    """For the clouds, whose lines wrap the same parameters."""
    return _expected_by(_decode_parameters(parameters), line)


def _expected_by(params: _Parameters, line: bytes) -> Expectation:
    expected = _NO_TOOLS
    if params.output_config or params.output_format or params.tools:
        expected = _expectation(
            *map(bytes, (params.output_config, params.output_format, params.tools, params.tool_choice))
        )
    if line.find(b'"tool_addition"') > 0:  # a message declares more tools
        expected = replace(expected, tool_names=None)
    return expected


@lru_cache(maxsize=SCHEMAS_KEPT)
def _expectation(*parameters: bytes) -> Expectation:
    output_config, output_format, tools, choice = map(parameter, parameters)
    schemas = [(member(tool, "name"), member(tool, "input_schema")) for tool in listed(tools)]
    names = [member(tool, "name") for tool in listed(tools) if member(tool, "type") != "mcp_toolset"]
    allowed = names if all(names) else None  # a toolset does not list its tools
    mode, chosen = member(choice, "type"), member(choice, "name")
    # A tool that the provider runs itself has no schema, and its call is followed by text.
    forced = mode == "any" and bool(schemas) and all(schema for _, schema in schemas)
    if mode == "tool" and any(schema for name, schema in schemas if name == chosen):
        allowed, forced = [chosen], True
    elif mode == "none":
        allowed = []
    schema = member(member(output_config, "format") or output_format, "schema")
    return expecting(schema, schemas, allowed, needs_call=forced)


def _read_result(text: bytes, expectations: Mapping[str, Expectation]) -> Answer:
    line = _decode_result(text)
    request_id, result = line.custom_id, line.result
    if result.type != "succeeded":
        error = (failure_of(result.error) or NO_REASON) if result.type == "errored" else None
        return Answer(request_id, error or _UNRUN.get(result.type, UNKNOWN_SHAPE))
    if result.message is None:
        return Answer(request_id, UNKNOWN_SHAPE, True)
    return _answer(request_id, result.message, expectations.get(request_id or "", PLAIN))


def read_message(request_id: str | None, message: Raw, expected: Expectation) -> Answer:
    return _answer(request_id, _decode_message(message), expected)


def _answer(request_id: str | None, message: Message, expected: Expectation) -> Answer:
    judged = _judge(message, expected)
    usage = read_usage(message.usage) if type(message.usage) is StatedUsage else None
    answer = Answer(request_id, None, True, usage) if judged is None else answered(request_id, judged, usage)
    answer.model = message.model
    return answer


def read_usage(stated: StatedUsage) -> Usage:
    usage = usage_of(stated.input_tokens, stated.output_tokens)
    if stated.cache_read_input_tokens or stated.cache_creation_input_tokens:
        usage.cached = as_count(stated.cache_read_input_tokens)
        usage.cache_write = as_count(stated.cache_creation_input_tokens)
        usage.input += usage.cached + usage.cache_write
        if usage.cache_write:
            usage.note("cache_write_1h", member(parameter(stated.cache_creation), "ephemeral_1h_input_tokens"))
    if stated.server_tool_use:
        usage.note("searches", member(stated.server_tool_use, "web_search_requests"))
    if stated.output_tokens_details:
        usage.reasoning = as_count(member(stated.output_tokens_details, "thinking_tokens"))
    if stated.iterations:
        _add_iterations(usage, listed(stated.iterations))
    return usage


def _add_iterations(usage: Usage, iterations: list[Any]) -> None:
    for iteration in iterations:
        if member(iteration, "type") in _COUNTED_SEPARATELY:
            more = read_usage(_decode_usage(encode(iteration)))
            usage.input += more.input
            usage.cached += more.cached
            usage.cache_write += more.cache_write
            usage.output += more.output
            for name, count in (more.extra or {}).items():
                usage.note(name, count)


def _judge(message: Message, expected: Expectation) -> Judged:
    if (reason := message.stop_reason) != "end_turn":
        if reason not in _STOP_REASONS:
            return unknown_ending(reason)
        if flaw := _STOP_REASONS[reason]:
            return _unless_of_value(flaw, message, expected)
        if reason == "tool_use" and any(block.text for block in message.content or ()):
            return _judge_calls(message, expected)
    earlier = text = ""
    for block in message.content or ():
        if block.type == "text":
            text += block.text or ""
        elif block.type == "tool_use":
            return _judge_calls(message, expected)
        elif text:  # what came before a step of the provider's own tools counts only if nothing follows
            earlier, text = earlier if is_blank(text) else text, ""
    judged = judge_text(expected, earlier if earlier and is_blank(text) else text)
    return _unless_of_value(judged, message, expected) if judged and isinstance(judged, Flaw) else judged


def _unless_of_value(flaw: Flaw, message: Message, expected: Expectation) -> Flaw:
    blocks = message.content or ()
    if flaw is EMPTY and any(block.type not in _IDLE_BLOCKS for block in blocks):
        return NO_FINAL_ANSWER
    return unless_of_value(flaw, expected, *(block.text or parameter(block.thinking) for block in blocks))


def _judge_calls(message: Message, expected: Expectation) -> Judged:
    calls = [block for block in message.content or () if block.type == "tool_use"]
    return overall([judge_call(expected, call.name, bytes(call.input)) for call in calls]) if calls else LOST_CALL


FORMAT = LineFormat(
    name="anthropic", id_member="custom_id", owns=_owns, read_request=_read_request, read_result=_read_result
)
