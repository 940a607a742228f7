"""Anthropic's request line for a row, and the content of its replies."""

from msgspec import Struct
from msgspec.json import Decoder

from ...model.reply import Call, Reply, final_text
from ..rows import RowFormat
from ..submission import Json
from .lines import Message, StatedUsage, read_usage


class _Result(Struct, gc=False):
    message: Message | None = None


class _Line(Struct, gc=False):
    result: _Result
    custom_id: str | None = None


_decode_line = Decoder(_Line).decode
decode_message = Decoder(Message).decode


def _request(request_id: str, body: Json, _endpoint: str | None) -> Json:
    return {"custom_id": request_id, "params": body}


def _reply(text: bytes) -> Reply:
    line = _decode_line(text)
    return reply_in(line.custom_id, line.result.message) if line.result.message else Reply(line.custom_id)


def reply_in(request_id: str | None, message: Message) -> Reply:
    usage = read_usage(message.usage) if type(message.usage) is StatedUsage else None
    blocks = message.content or ()
    if len(blocks) == 1 and blocks[0].type == "text":
        return Reply(request_id, blocks[0].text, usage)
    text = final_text(block.text or "" if block.type == "text" else None for block in blocks)
    calls = [Call(str(block.name), bytes(block.input).decode()) for block in blocks if block.type == "tool_use"]
    return Reply(request_id, text or None, usage, calls)


def _suits(body: Json) -> bool:
    return str(body.get("model")).startswith("claude")


ROWS = RowFormat(request=_request, reply=_reply, suits=_suits)
