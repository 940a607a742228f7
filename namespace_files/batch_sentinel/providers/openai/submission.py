"""OpenAI's input rules, upload and create call. The limits are from its Batch API guide, with MB read as 10^6."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec

from ...model.decoding import member
from ...text import choose_from, one_line
from ..replies import segment, shaped
from ..submission import (
    Json,
    LineProblems,
    SubmissionApi,
    Traits,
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

_EMBEDDINGS = "/v1/embeddings"
_MODERATIONS = "/v1/moderations"
_ENDPOINTS = (
    "/v1/responses",
    "/v1/chat/completions",
    "/v1/completions",
    _EMBEDDINGS,
    _MODERATIONS,
    "/v1/images/generations",
    "/v1/images/edits",
)
# A body needs one of its endpoint's fields. A response can also continue from what the provider has stored.
_CONTENT = {
    "/v1/responses": ("input", "prompt", "previous_response_id", "conversation"),
    _EMBEDDINGS: ("input",),
    _MODERATIONS: ("input",),
    "/v1/images/generations": ("prompt",),
    "/v1/images/edits": ("prompt",),
}
# Limits per request, from the SDK's embedding_create_params.py.
_MAX_TEXTS, _MAX_TOKENS_PER_TEXT, _MAX_TOKENS = 2_048, 8_192, 300_000
# A lower bound: a token never spans two words, or more than four characters of prose in a script without spaces.
_AT_LEAST_A_TOKEN = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,4}|[^\s\u0e00-\u0eff\u3040-\u9fff]+")

_CHAT_IMAGE = '{"type":"image_url","image_url":{"url":…}}'
_CHAT_FORMAT = '{"type":"json_schema","json_schema":{"name":…,"schema":…}}'
_CHAT_PARTS = {
    "input_text": '{"type":"text","text":…}',
    "output_text": '{"type":"text","text":…}',
    "input_image": _CHAT_IMAGE,
    "image": _CHAT_IMAGE,
    "input_file": '{"type":"file","file":{"file_id":…}}',
}
_NOT_IN_CHAT = {
    "input": "Use messages.",
    "instructions": "Put them in a developer message.",
    "system": "Put it in a system message.",
    "max_output_tokens": "Use max_completion_tokens.",
    "text": f"Write response_format as {_CHAT_FORMAT}.",
}
_RESPONSES_IMAGE = '{"type":"input_image","image_url":"https://…"}'
_RESPONSES_FORMAT = '{"type":"json_schema","name":…,"schema":…}'
_RESPONSES_PARTS = {
    "text": '{"type":"input_text","text":…}, or output_text for the assistant',
    "image_url": _RESPONSES_IMAGE,
    "image": _RESPONSES_IMAGE,
    "file": '{"type":"input_file","file_id":…}',
}
_NOT_IN_RESPONSES = {
    "messages": "Use input.",
    "response_format": f'Write text.format as {{"type":"json_object"}} or {_RESPONSES_FORMAT}.',
    "max_tokens": "Use max_output_tokens.",
    "max_completion_tokens": "Use max_output_tokens.",
    "reasoning_effort": "Use reasoning.effort.",
}


class _Uploaded(msgspec.Struct):
    id: str


def _check_content(url: str, body: Json) -> LineProblems:
    if url == "/v1/chat/completions" and not (body.get("messages") and isinstance(body["messages"], list)):
        yield "missing_messages", "The body needs a list of messages."
    elif (names := _CONTENT.get(url)) and all(body.get(name) is None for name in names):
        instead = " It does not accept messages." if "messages" in body else ""
        yield "missing_input", f"The body has no {names[0]}, which {url} needs.{instead}"
    elif check := _SHAPES.get(url):
        yield from check(body)


def _check_chat(body: Json) -> LineProblems:
    yield from misplaced(body, _NOT_IN_CHAT)
    yield from check_messages(body["messages"], _CHAT_PARTS)
    if any(isinstance(url, str) for url in _image_urls(body["messages"], "image_url")):
        yield "invalid_content_part", f"image_url must be an object. Write {_CHAT_IMAGE}."
    if (wanted := body.get("response_format")) is not None:
        yield from _check_format("response_format", wanted, member(wanted, "json_schema"), _CHAT_FORMAT)
    for tool in _functions(body):
        yield from check_strict(tool.get("function"), "parameters", all_required=True)
        if not member(tool.get("function"), "name"):
            yield "invalid_tool", 'In tools and tool_choice, write {"type":"function","function":{"name":…}}.'


def _check_responses(body: Json) -> LineProblems:
    yield from misplaced(body, _NOT_IN_RESPONSES)
    messages = [
        item for item in objects_in(body.get("input")) if "role" in item and item.get("type") in (None, "message")
    ]
    yield from check_messages(messages, _RESPONSES_PARTS)
    if any(isinstance(url, dict) for url in _image_urls(messages, "input_image")):
        yield "invalid_content_part", f"image_url must be text. Write {_RESPONSES_IMAGE}."
    if (wanted := member(body.get("text"), "format")) is not None:
        yield from _check_format("text.format", wanted, wanted, _RESPONSES_FORMAT)
    for tool in _functions(body):
        yield from check_strict(tool, "parameters", all_required=True)
        if not tool.get("name"):
            yield (
                "invalid_tool",
                'In tools and tool_choice, write {"type":"function","name":…}, with no nested function.',
            )


def _image_urls(messages: list[Any], kind: str) -> Iterator[object]:
    for message in messages:
        if isinstance(parts := member(message, "content"), list):
            yield from (part.get("image_url") for part in objects_in(parts) if part.get("type") == kind)


def _functions(body: Json) -> list[Json]:
    """The function tools, and a forced one. Without a type, a tool is in Anthropic's form or an older one."""
    given = [*objects_in(body.get("tools")), *objects_in([body.get("tool_choice")])]
    return [each if "type" in each else {} for each in given if each.get("type", "function") == "function"]


def _check_format(name: str, wanted: object, named_schema: object, form: str) -> LineProblems:
    kind = member(wanted, "type")
    if is_bare_schema(wanted):
        yield "invalid_format", f"{name} is a bare schema. It belongs in {form}."
    elif kind is None or (kind == "json_schema" and not member(named_schema, "name")):
        yield "invalid_format", f'Write {name} as {form}, or as {{"type":"json_object"}}.'
    elif kind == "json_schema":
        yield from check_strict(named_schema, "schema", all_required=True)


def _texts(given: object) -> list[Any]:
    """A list of numbers is one text, as tokens."""
    return given if given and isinstance(given, list) and type(given[0]) is not int else [given]


def _check_embeddings(body: Json) -> LineProblems:
    texts = _texts(given := body["input"])
    if len(texts) > _MAX_TEXTS:
        yield "invalid_input", f"The input has {len(texts):,} texts, but the limit is {_MAX_TEXTS:,}. Split it."
    tokens = 0
    long = sum(len(text) for text in texts if isinstance(text, str | list)) > _MAX_TOKENS
    for index, text in enumerate(texts):
        place = f"input[{index}]" if texts is given else "The input"
        if not (text and isinstance(text, str | list) and isinstance(text, type(texts[0]))):
            what = "is empty" if text in ("", []) else "is not text, or mixes text with token lists"
            yield "invalid_input", f"{place} {what}. Fill it in, or leave it out."
            return
        if long or len(text) > _MAX_TOKENS_PER_TEXT:
            tokens += (fewest := len(text) if isinstance(text, list) else len(_AT_LEAST_A_TOKEN.findall(text)))
            if fewest > _MAX_TOKENS_PER_TEXT:
                yield "input_too_long", f"{place} has over {_MAX_TOKENS_PER_TEXT:,} tokens. Split the text."
                return
    if tokens > _MAX_TOKENS:
        yield "input_too_long", f"The inputs have over {_MAX_TOKENS:,} tokens in total. Split the request."


_SHAPES = {"/v1/chat/completions": _check_chat, "/v1/responses": _check_responses, _EMBEDDINGS: _check_embeddings}


class OpenAISubmission(SubmissionApi):
    name = "openai"
    title = "OpenAI"
    line_shape = "custom_id, method, url and body"
    parameters_member = "body"
    max_requests = 50_000
    max_bytes = 200_000_000
    max_inputs = 50_000
    has_metadata = True

    def check(self, request: Json, parameters: Json) -> LineProblems:
        url, model = request.get("url"), parameters.get("model")
        if request.get("method") != "POST":
            yield "invalid_method", 'The method must be "POST".'
        if url in _ENDPOINTS:
            yield from _check_content(url, parameters)
        else:
            advice = choose_from(one_line(url, 60), _ENDPOINTS)
            yield "invalid_endpoint", f"The url is missing, or is not an endpoint that supports batches. {advice}"
        if not (model and isinstance(model, str)) and url != _MODERATIONS:
            why = " A batch needs one even with a stored prompt." if isinstance(parameters.get("prompt"), dict) else ""
            yield "missing_model", f"The body has no model.{why}"

    def traits(self, request: Json, parameters: Json) -> Traits:
        url, model = request.get("url"), parameters.get("model")
        inputs = len(_texts(parameters.get("input"))) if url == _EMBEDDINGS else 0
        longest = min(_MAX_TOKENS_PER_TEXT, _MAX_TOKENS // inputs) if inputs else None
        return Traits(
            model if model and isinstance(model, str) else None, url if url in _ENDPOINTS else None, inputs, longest
        )

    def token_limit_at(self, request: Json, parameters: Json) -> tuple[str, ...] | None:
        """Chat has two names. Reasoning models refuse the older, and some compatible servers ignore the newer."""
        uses_older = parameters.get("max_tokens") is not None and parameters.get("max_completion_tokens") is None
        names = {
            "/v1/chat/completions": "max_tokens" if uses_older else "max_completion_tokens",
            "/v1/completions": "max_tokens",
            "/v1/responses": "max_output_tokens",
        }
        return (names[url],) if (url := str(request.get("url"))) in names else None

    def shapes_its_answer(self, parameters: Json) -> bool:
        wanted = member(parameters.get("response_format") or member(parameters.get("text"), "format"), "type")
        return bool(wanted not in (None, "text") or parameters.get("tools") or parameters.get("functions"))

    def upload(self, connection: Connection, file: Upload) -> str:
        # The form is written here because httpx wants a file for it, and the clean lines exist only as a stream.
        boundary = file.digest  # A file cannot contain its own digest.
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = (
            f'{part}"purpose"\r\n\r\nbatch\r\n'
            f'{part}"file"; filename="requests.jsonl"\r\nContent-Type: application/octet-stream\r\n\r\n'
        ).encode()
        tail = f"\r\n--{boundary}--\r\n".encode()
        headers = {
            "Content-Type": f"multipart/form-data; boundary={boundary}",
            "Content-Length": str(len(head) + file.size + len(tail)),
        }
        reply = post_once(connection, "/files", content=chain([head], file.blocks(), [tail]), headers=headers)
        return shaped(reply, _Uploaded, "The uploaded file").id

    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        batch = {"input_file_id": file_id, "endpoint": file.endpoint, "completion_window": "24h", "metadata": metadata}
        return post_once(connection, "/batches", json=batch)

    def cancel(self, connection: Connection, batch_id: str) -> None:
        connection.request_json("POST", f"/batches/{segment(batch_id)}/cancel")
