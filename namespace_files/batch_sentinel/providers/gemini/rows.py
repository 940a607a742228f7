"""Gemini's request line for a row, and the content of its replies. The line carries the model, as `request.model`."""

from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from ...model.reply import Call, Reply, final_text
from ..openai.rows import ROWS as OPENAI_ROWS
from ..rows import RowFormat
from ..submission import Json
from .lines import Response, read_usage


class _Line(Struct, gc=False):
    key: str | None = None
    response: Response | None = None
    custom_id: Any = None


_decode_line = Decoder(_Line).decode
decode_response = Decoder(Response).decode


def _request(request_id: str, body: Json, _endpoint: str | None) -> Json:
    if isinstance(model := body.get("model"), str) and model and "/" not in model:
        body = body | {"model": f"models/{model}"}  # Inside a request, the API takes only the resource name.
    return {"key": request_id, "request": body}


def _reply(text: bytes) -> Reply:
    line = _decode_line(text)
    if line.key is None and line.custom_id is not None:
        return OPENAI_ROWS.reply(text)
    return reply_in(line.key, line.response) if line.response else Reply(line.key)


def reply_in(request_id: str | None, response: Response) -> Reply:
    usage = read_usage(response)
    if response.embedding:
        return Reply(request_id, None, usage, vectors=[bytes(response.embedding.values)])
    content = response.candidates[0].content if response.candidates else None
    parts = [part for part in (content.parts if content else None) or () if not part.thought]
    if len(parts) == 1 and parts[0].text:
        return Reply(request_id, parts[0].text, usage)
    text = final_text(None if part.code_execution_result or part.tool_response else part.text or "" for part in parts)
    calls = [Call(str(call.name), bytes(call.args).decode() or "{}") for part in parts if (call := part.function_call)]
    return Reply(request_id, text or None, usage, calls)


def _suits(body: Json) -> bool:
    return "contents" in body or "content" in body


def _hint(body: Json) -> str | None:
    is_own_model = str(body.get("model")).removeprefix("models/").startswith("gemini")
    return "The model is Gemini's. For Gemini's own API, write contents in place of messages." if is_own_model else None


ROWS = RowFormat(request=_request, reply=_reply, suits=_suits, hint=_hint)
