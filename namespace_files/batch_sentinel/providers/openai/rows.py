"""OpenAI's request line for a row, and the content of its replies."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.json import Decoder, encode

from ...model.answer import Usage
from ...model.decoding import MAX_COUNT, as_count, decode, given, listed
from ...model.reply import Call, Reply
from ..rows import RowFormat
from ..submission import Json
from .bodies import MESSAGES, NAMED_CALLS, Body, Choice, StatedUsage, arguments_of, read_usage, text_of
from .submission import CHAT, EMBEDDINGS, RESPONSES

Count = Annotated[int, Meta(ge=0, lt=MAX_COUNT)]


class _Response(Struct, gc=False):
    body: Body | str | None = None


class _Result(Struct, gc=False):
    custom_id: str | None = None
    response: _Response | None = None


class _Details(Struct, gc=False):
    cached_tokens: Count = 0
    cache_write_tokens: Count = 0
    reasoning_tokens: Count = 0


class _ChatUsage(Struct, gc=False):
    prompt_tokens: Count
    completion_tokens: Count
    total_tokens: Count
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Said(Struct, gc=False):
    content: str
    tool_calls: tuple[()] | None = None
    function_call: None = None


class _OnlyChoice(Struct, gc=False):
    message: _Said


class _ChatBody(Struct, gc=False):
    choices: tuple[_OnlyChoice]
    usage: _ChatUsage


class _ChatResponse(Struct, gc=False):
    body: _ChatBody


class _Chat(Struct, gc=False):
    """Most lines are one chat answer in plain text, which this reads in half the time."""

    custom_id: str
    response: _ChatResponse


_NO_DETAILS = _Details()
_decode_chat = Decoder(_Chat).decode
_decode_result = Decoder(_Result).decode
_BODY = Decoder(Body)


def _endpoint_of(body: Json) -> str:
    model = str(body.get("model")).lower()
    if "messages" in body or body.keys().isdisjoint(("input", "prompt")):
        return CHAT
    if isinstance(body.get("prompt"), str):
        if "image" not in model and "dall-e" not in model:
            return "/v1/completions"
        return "/v1/images/edits" if "images" in body else "/v1/images/generations"
    if "embed" in model or "dimensions" in body or "encoding_format" in body:
        return EMBEDDINGS
    return "/v1/moderations" if "moderation" in model else RESPONSES


def _request(request_id: str, body: Json, endpoint: str | None) -> Json:
    return {"custom_id": request_id, "method": "POST", "url": endpoint or _endpoint_of(body), "body": body}


def request_without_url(request_id: str, body: Json, _endpoint: str | None) -> Json:
    """For the providers that take the endpoint with the batch."""
    return {"custom_id": request_id, "body": body}


def _reply(line: bytes) -> Reply:
    result = _decode_result(line)
    body = result.response.body if result.response else None
    if not body:
        return Reply(result.custom_id)
    return reply_in(result.custom_id, decode(_BODY, body) if isinstance(body, str) else body)


def _chat_replies(lines: list[bytes]) -> list[Reply] | None:
    replies = []
    for chat in map(_decode_chat, lines):
        body = chat.response.body
        stated = body.usage
        sent, received = stated.prompt_tokens, stated.completion_tokens
        if sent + received != stated.total_tokens:  # Some tokens are counted apart.
            return None
        read, made = stated.prompt_tokens_details or _NO_DETAILS, stated.completion_tokens_details or _NO_DETAILS
        usage = Usage(sent, read.cached_tokens, read.cache_write_tokens, received, made.reasoning_tokens)
        replies.append(Reply(chat.custom_id, body.choices[0].message.content, usage))
    return replies


def reply_in(request_id: str | None, body: Body, reasoning_apart: bool = False) -> Reply:
    usage = read_usage(body.usage, reasoning_apart) if type(body.usage) is StatedUsage else None
    if body.choices:
        message = body.choices[0].message
        if message and type(message.content) is str and not (message.tool_calls or message.function_call):
            return Reply(request_id, message.content, usage)
        text, calls = _in_choice(body.choices[0])
        return Reply(request_id, text, usage, calls)
    if items := body.output or body.outputs:
        finals = [item for item in items if item.type in MESSAGES and item.content and item.phase != "commentary"]
        run = {str(item.call_id) for item in items if item.call_id and str(item.type).endswith("_output")}
        named = [item for item in items if item.type in NAMED_CALLS and str(item.call_id) not in run]
        calls = [Call(str(item.name), _text(arguments_of(item.arguments))) for item in named]
        return Reply(request_id, text_of(finals[-1].content) if finals else None, usage, calls)
    data = sorted(body.data or (), key=lambda each: as_count(each.index))
    if vectors := [vector for each in data if (vector := given(each.embedding))]:
        return Reply(request_id, None, usage, vectors=vectors)
    return Reply(request_id, next(filter(None, _other_texts(body)), None), usage)


def _in_choice(choice: Choice) -> tuple[str | None, list[Call]]:
    message = choice.message or (choice.messages[-1] if choice.messages else None)
    if message is None:
        return choice.text, []
    functions = [
        getattr(call, "function", None) or getattr(call, "custom", None) for call in listed(message.tool_calls)
    ]
    calls = [
        Call(str(each.name), _text(arguments_of(each.arguments)))
        for each in functions or [message.function_call]
        if each and hasattr(each, "arguments")
    ]
    spoken = message.audio.transcript if message.audio and isinstance(message.audio.transcript, str) else None
    return text_of(message.content) or spoken or message.refusal, calls


def _other_texts(body: Body) -> Iterator[str | None]:
    """Of a transcript, a document, a moderation or an image."""
    yield body.text if isinstance(body.text, str) else None
    yield body.document_annotation
    yield "\n\n".join(page.markdown for page in body.pages or () if page.markdown)
    if body.results:
        yield encode(body.results[0] if len(body.results) == 1 else body.results).decode()
    yield from (_text(arguments_of(each.url)) for each in body.data or () if given(each.url))


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode()


ROWS = RowFormat(request=_request, reply=_reply, usual_replies=_chat_replies)
