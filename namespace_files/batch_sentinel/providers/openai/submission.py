"""OpenAI's input rules, upload and create call. The limits are from its Batch API guide, with MB read as 10^6."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from ...model.decoding import listed, member
from ...text import choose_from, one_line
from ..replies import segment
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
from ..uploads import id_of, post_form

if TYPE_CHECKING:
    from ...transport.connection import Connection

CHAT, RESPONSES, EMBEDDINGS = "/v1/chat/completions", "/v1/responses", "/v1/embeddings"
AUDIO = ("/v1/audio/transcriptions", "/v1/audio/translations")  # Only compatible vendors take these in a batch.
_MODERATIONS = "/v1/moderations"
_ENDPOINTS = (
    RESPONSES,
    CHAT,
    "/v1/completions",
    EMBEDDINGS,
    _MODERATIONS,
    "/v1/images/generations",
    "/v1/images/edits",
)
# A body needs one of its endpoint's fields. A response can also continue from what the provider has stored.
_CONTENT = {
    RESPONSES: ("input", "prompt", "previous_response_id", "conversation"),
    EMBEDDINGS: ("input",),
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
_NOT_IN_ANY_CHAT = {
    "input": "Use messages.",
    "instructions": "Put them in a system message.",
    "system": "Put it in a system message.",
    "max_output_tokens": "Use max_tokens.",
    "text": f"Write response_format as {_CHAT_FORMAT}.",
}
_NOT_IN_CHAT = _NOT_IN_ANY_CHAT | {
    "instructions": "Put them in a developer message.",
    "max_output_tokens": "Use max_completion_tokens.",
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


def _lack_of_content(url: str, body: Json) -> tuple[str, str] | None:
    if url == CHAT and not (body.get("messages") and isinstance(body["messages"], list)):
        return "missing_messages", "The body needs a list of messages."
    if (names := _CONTENT.get(url)) and all(body.get(name) is None for name in names):
        instead = " It does not accept messages." if "messages" in body else ""
        return "missing_input", f"The body has no {names[0]}, which {url} needs.{instead}"
    return None


def check_loosely(endpoint: str, body: Json) -> LineProblems:
    """For a compatible vendor, which may take more than OpenAI does. It finds only what is in another API's form."""
    if endpoint == CHAT:
        yield from misplaced(body, _NOT_IN_ANY_CHAT)
        yield from check_messages(body["messages"], _CHAT_PARTS)
        if is_bare_schema(body.get("response_format")):
            yield "invalid_format", f"response_format is a bare schema. It belongs in {_CHAT_FORMAT}."
        if any("input_schema" in tool or "parameters" in tool for tool in objects_in(body.get("tools"))):
            yield "invalid_tool", 'Write each tool as {"type":"function","function":{"name":…}}.'
    elif endpoint == EMBEDDINGS and "" in _texts(body["input"] or ""):
        yield "invalid_input", "An input is empty. Fill it in, or leave it out."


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


_SHAPES = {CHAT: _check_chat, RESPONSES: _check_responses, EMBEDDINGS: _check_embeddings}


class OpenAISubmission(SubmissionApi):
    """Compatible vendors extend this."""

    name = "openai"
    title = "OpenAI"
    line_shape = "custom_id, method, url and body"
    parameters_member = "body"
    endpoints: ClassVar[tuple[str, ...]] = _ENDPOINTS
    chat_limit: ClassVar[str] = "max_completion_tokens"  # For a request that sets no limit.
    max_requests = 50_000
    max_bytes = 200_000_000
    max_inputs: ClassVar[int | None] = 50_000
    has_metadata = True
    validates_later_at: ClassVar[tuple[str, ...]] = (".api.openai.com",)

    def recognises(self, request: Json, parameters: Json) -> bool:
        return str(parameters.get("model")).startswith(("gpt-", "ft:gpt-", "text-embedding-", "o1", "o3", "o4"))

    def endpoint_of(self, request: Json, parameters: Json) -> str | None:
        return url if (url := request.get("url")) in self.endpoints else None

    def check(self, request: Json, parameters: Json) -> LineProblems:
        endpoint, model = self.endpoint_of(request, parameters), parameters.get("model")
        yield from self.check_method(request.get("method"), endpoint)
        if endpoint is None:
            advice = choose_from(one_line(request.get("url"), 60), self.endpoints)
            yield "invalid_endpoint", f"The url is missing, or is not an endpoint that supports batches. {advice}"
        elif problem := _lack_of_content(endpoint, parameters):
            yield problem
        else:
            yield from self.check_body(endpoint, parameters)
        if not (model and isinstance(model, str)) and endpoint != _MODERATIONS and not self.model_on_batch:
            why = " A batch needs one even with a stored prompt." if isinstance(parameters.get("prompt"), dict) else ""
            yield "missing_model", f"The body has no model.{why}"

    def check_method(self, method: object, endpoint: str | None) -> LineProblems:
        if method != "POST":
            yield "invalid_method", 'The method must be "POST".'

    def check_body(self, endpoint: str, body: Json) -> LineProblems:
        return _SHAPES[endpoint](body) if endpoint in _SHAPES else iter(())

    def traits(self, request: Json, parameters: Json) -> Traits:
        endpoint, model = self.endpoint_of(request, parameters), parameters.get("model")
        inputs = len(_texts(parameters.get("input"))) if endpoint == EMBEDDINGS else 0
        longest = min(_MAX_TOKENS_PER_TEXT, _MAX_TOKENS // inputs) if inputs else None
        return Traits(model if model and isinstance(model, str) else None, endpoint, inputs, longest)

    def token_limit_at(self, request: Json, parameters: Json) -> tuple[str, ...] | None:
        """Chat has two names. Reasoning models refuse the older, and some compatible servers ignore the newer."""
        used = (name for name in ("max_completion_tokens", "max_tokens") if parameters.get(name) is not None)
        in_chat = next(used, self.chat_limit)
        paths = {CHAT: (in_chat,), "/v1/completions": ("max_tokens",), RESPONSES: ("max_output_tokens",)}
        return paths.get(self.endpoint_of(request, parameters) or "")

    def shapes_its_answer(self, parameters: Json) -> bool:
        wanted = member(parameters.get("response_format") or member(parameters.get("text"), "format"), "type")
        audio = "audio" in listed(parameters.get("modalities"))
        return bool(wanted not in (None, "text") or audio or parameters.get("tools") or parameters.get("functions"))

    def upload(self, connection: Connection, file: Upload) -> str:
        return id_of(post_form(connection, "/files", {"purpose": "batch"}, file))

    def batch_endpoint(self, file: Upload) -> str | None:
        return file.endpoint

    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        batch = {"input_file_id": file_id, "endpoint": self.batch_endpoint(file), "completion_window": "24h"}
        return post_once(connection, "/batches", json=batch | {"metadata": metadata})

    def cancel(self, connection: Connection, batch_id: str) -> None:
        connection.request_json("POST", f"/batches/{segment(batch_id)}/cancel")
