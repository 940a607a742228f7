"""Requests and replies of the Converse API. Nova's own format is the same."""

from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from ...model.answer import Answer, Flaw, Judged, Usage, answered, usage_of
from ...model.decoding import ABSENT, UNDECODABLE, NonObject, as_count, given, listed, member, parameter
from ...model.flaws import (
    EMPTY,
    LOST_CALL,
    MALFORMED_CALL,
    NO_FINAL_ANSWER,
    REFUSED,
    TRUNCATED,
    bad_ending,
    overall,
    unknown_ending,
)
from ...model.request import PLAIN, Expectation
from ...model.schemas import expecting, judge_call, judge_text, unless_of_value
from ..anthropic.lines import CONTEXT_FULL

_STOP_REASONS: dict[str, Flaw | None] = {
    "end_turn": None,
    "stop_sequence": None,
    "tool_use": None,
    "max_tokens": TRUNCATED,
    "model_context_window_exceeded": CONTEXT_FULL,
    "guardrail_intervened": replace(REFUSED, code="guardrail", message="A guardrail blocked the prompt or the answer."),
    "content_filtered": REFUSED,
    "malformed_model_output": bad_ending(
        "malformed_response", "The provider says that the model's reply is malformed."
    ),
    "malformed_tool_use": MALFORMED_CALL,
}


class _Call(Struct, gc=False):
    name: Any = None
    input: Raw = ABSENT
    type: Any = None  # set for a tool that the provider runs itself


class _Cited(Struct, gc=False):
    content: Any = None


class _Block(Struct, gc=False, rename="camel"):
    text: str | None = None
    tool_use: _Call | None = None
    citations_content: _Cited | None = None


class _Message(Struct, gc=False):
    content: list[_Block] | None = None


class _Output(Struct, gc=False):
    message: _Message | None = None


class _Usage(Struct, gc=False, rename="camel"):
    input_tokens: Any = 0
    output_tokens: Any = 0
    cache_read_input_tokens: Any = 0
    cache_write_input_tokens: Any = 0
    cache_read_input_token_count: Any = 0  # Nova's names for those two
    cache_write_input_token_count: Any = 0


class _Reply(Struct, gc=False, rename="camel"):
    output: _Output
    stop_reason: str
    usage: _Usage | NonObject = None


decode_reply = Decoder(_Reply).decode


@lru_cache(maxsize=256)
def expectation(tool_config: bytes, output_config: bytes) -> Expectation:
    if not (tool_config or output_config):
        return PLAIN
    config = parameter(tool_config)
    specs = [member(tool, "toolSpec") for tool in listed(member(config, "tools")) if member(tool, "toolSpec")]
    schemas = [(member(spec, "name"), member(spec, "inputSchema", "json")) for spec in specs]
    chosen, forced = member(config, "toolChoice", "tool", "name"), member(config, "toolChoice", "any") is not None
    allowed = [chosen] if chosen else [name for name, _ in schemas]
    return expecting(_answer_schema(parameter(output_config)), schemas, allowed, needs_call=bool(chosen or forced))


def _answer_schema(config: Any) -> Any:
    """It is given as JSON text. Text that does not parse stays, and counts as a schema that cannot be checked."""
    schema = member(config, "textFormat", "structure", "jsonSchema", "schema")
    try:
        return parameter(schema.encode()) if isinstance(schema, str) else schema
    except UNDECODABLE:
        return schema


def read_reply(request_id: str | None, text: Raw, expected: Expectation) -> Answer:
    reply = decode_reply(text)
    return answered(request_id, _judge(reply, expected), _usage(reply.usage) if type(reply.usage) is _Usage else None)


def _usage(stated: _Usage) -> Usage:
    usage = usage_of(stated.input_tokens, stated.output_tokens)
    usage.cached = as_count(stated.cache_read_input_tokens or stated.cache_read_input_token_count)
    usage.cache_write = as_count(stated.cache_write_input_tokens or stated.cache_write_input_token_count)
    usage.input += usage.cached + usage.cache_write
    return usage


def _judge(reply: _Reply, expected: Expectation) -> Judged:
    if reply.stop_reason not in _STOP_REASONS:
        return unknown_ending(reply.stop_reason)
    blocks = (reply.output.message or _Message()).content or ()
    text = "".join(map(text_of, blocks))
    if flaw := _STOP_REASONS[reply.stop_reason]:
        return unless_of_value(flaw, expected, text)
    if calls := [block.tool_use for block in blocks if block.tool_use and block.tool_use.type != "server_tool_use"]:
        return overall([judge_call(expected, call.name, given(call.input)) for call in calls])
    if reply.stop_reason == "tool_use":
        return LOST_CALL
    judged = judge_text(expected, text)
    # Reasoning, or a block that we do not know, may be worth what it cost.
    return NO_FINAL_ANSWER if judged is EMPTY and any(block.text is None for block in blocks) else judged


def text_of(block: _Block) -> str:
    if block.citations_content:
        return "".join(str(member(part, "text") or "") for part in listed(block.citations_content.content))
    return block.text or ""
