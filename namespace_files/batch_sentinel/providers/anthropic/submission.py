"""Anthropic's input rules and create call. The limits are from its batch processing guide, with MB read as 10^6."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ...model.decoding import member
from ..replies import segment
from ..submission import (
    NO_CONTENT,
    Json,
    LineProblems,
    SubmissionApi,
    Upload,
    check_messages,
    check_strict,
    is_bare_schema,
    misplaced,
    objects_in,
    post_once,
)

if TYPE_CHECKING:
    from ...transport.connection import Connection

_HEAD, _TAIL = b'{"requests":[', b"]}"
# Commas take the place of the line ends, and there is one fewer of them.
_ENVELOPE_BYTES = len(_HEAD) + len(_TAIL) - 1
_MIN_THINKING_TOKENS = 1_024
_FORMAT = '{"type":"json_schema","schema":…}'
_IMAGE = '{"type":"image","source":{"type":"url","url":…}}'
_TEXT = '{"type":"text","text":…}'
_PART_FORMS = {
    "image_url": _IMAGE,
    "input_image": _IMAGE,
    "input_text": _TEXT,
    "output_text": _TEXT,
    "input_file": '{"type":"document","source":…}',
}
_INSTEAD = {
    "response_format": f"Write output_config.format as {_FORMAT}.",
    "max_completion_tokens": "Use max_tokens.",
    "stop": "Use stop_sequences.",
}


def _check_turns(messages: list[Any]) -> LineProblems:
    yield from check_messages(messages, _PART_FORMS)
    if member(messages[0], "role") == "system":
        yield "invalid_role", "The first message cannot have the role system. Put its text in the system parameter."
    for message in objects_in(messages):
        if (role := message.get("role")) == "developer":
            yield "invalid_role", "Anthropic has no role developer. Put its text in the system parameter."
        elif role in ("tool", "function"):
            yield "invalid_role", f"Anthropic has no role {role}. Send a tool_result block in a user message."
        elif role == "user" and message.get("content") in ("", []):
            yield NO_CONTENT
        elif isinstance(message.get("content"), list) and (role != "assistant" or message is not messages[-1]):
            yield from _check_blocks(message["content"])


def _check_blocks(blocks: object) -> LineProblems:
    if any(block.get("type") == "text" and block.get("text") == "" for block in objects_in(blocks)):
        yield "invalid_content_part", "A text block is empty. Fill it in, or leave it out."


def _check_answer(params: Json) -> LineProblems:
    if is_bare_schema(_format(params)):
        yield "invalid_format", f"The format is a bare schema. Wrap it: {_FORMAT}."
    for tool in objects_in(params.get("tools")):
        yield from check_strict(tool, "input_schema", all_required=False)
        if tool.get("type") == "function" or (tool.get("type") in (None, "custom") and "input_schema" not in tool):
            yield "invalid_tool", 'Write each tool of your own as {"name":…,"input_schema":…}.'
    if isinstance(choice := params.get("tool_choice"), str) or member(choice, "type") == "function":
        yield "invalid_tool", 'Write tool_choice as {"type":"auto"}, {"type":"any"} or {"type":"tool","name":…}.'
    if type(budget := member(params.get("thinking"), "budget_tokens")) is int and budget < _MIN_THINKING_TOKENS:
        yield "invalid_thinking", f"thinking.budget_tokens must be at least {_MIN_THINKING_TOKENS:,}."
    # Thinking between tool calls may have a larger budget. A header turns that on, so the file does not show it.
    limit = None if params.get("tools") or params.get("mcp_servers") else params.get("max_tokens")
    if type(budget) is int and type(limit) is int and budget >= limit:
        yield "invalid_thinking", "thinking.budget_tokens must be less than max_tokens."


def _format(params: Json) -> Any:
    return member(params.get("output_config"), "format") or params.get("output_format")


class AnthropicSubmission(SubmissionApi):
    name = "anthropic"
    title = "Anthropic"
    line_shape = "custom_id and params"
    parameters_member = "params"
    id_rule = "[a-zA-Z0-9_-]{1,64}", "at most 64 letters, digits, '_' and '-'"
    max_requests = 100_000
    max_bytes = 256_000_000 - _ENVELOPE_BYTES
    has_metadata = False

    def recognises(self, request: Json, parameters: Json) -> bool:
        return True

    def check(self, request: Json, parameters: Json) -> LineProblems:
        model, max_tokens = parameters.get("model"), parameters.get("max_tokens")
        if not (model and isinstance(model, str)):
            yield "missing_model", "The params have no model."
        if type(max_tokens) is not int or max_tokens < 1:
            yield "invalid_max_tokens", "The params need max_tokens, a whole number of at least 1."
        if not (parameters.get("messages") and isinstance(parameters["messages"], list)):
            yield "missing_messages", "The params need a list of messages."
        else:
            yield from _check_turns(parameters["messages"])
        if isinstance(system := parameters.get("system"), list):
            yield from _check_blocks(system)
        yield from misplaced(parameters, _INSTEAD)
        yield from _check_answer(parameters)
        if parameters.get("speed") is not None:
            yield "unsupported_parameter", "Anthropic does not accept speed in a batch. Remove it."

    def token_limit_at(self, request: Json, parameters: Json) -> tuple[str, ...]:
        return ("max_tokens",)

    def shapes_its_answer(self, parameters: Json) -> bool:
        return bool(_format(parameters) or parameters.get("tools"))

    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        headers = {"Content-Type": "application/json", "Content-Length": str(file.size + _ENVELOPE_BYTES)}
        return post_once(connection, "/v1/messages/batches", content=_body(file), headers=headers)

    def cancel(self, connection: Connection, batch_id: str) -> None:
        connection.request_json("POST", f"/v1/messages/batches/{segment(batch_id)}/cancel")


def _body(file: Upload) -> Iterator[bytes]:
    for index, block in enumerate(file.blocks()):
        yield (b"," if index else _HEAD) + block[:-1].replace(b"\n", b",")
    yield _TAIL
