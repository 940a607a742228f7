"""Bedrock's record for a row, and the content of its replies. The model belongs to the job, not to the record."""

import re

from msgspec import Raw
from msgspec.json import Decoder, encode

from ...model.decoding import given, listed, member, parameter
from ...model.reply import Call, Reply
from ..anthropic import rows as anthropic
from ..rows import RowFormat
from ..submission import Json
from . import converse
from .lines import FORMAT

_VERSION = "bedrock-2023-05-31"
_decode_members = Decoder(dict[str, Raw]).decode


def _request(request_id: str, body: Json, _endpoint: str | None) -> Json:
    # A stray member gets the record rejected.
    asked = {name: value for name, value in body.items() if name not in ("model", "modelId")}
    if "claude" in str(body.get("model") or body.get("modelId")) and "max_tokens" in body:
        asked = {"anthropic_version": _VERSION} | asked
    return {"recordId": request_id, "modelInput": asked}


def _reply(line: bytes) -> Reply:
    judged = FORMAT.read_result(line, {})
    raw = given(_decode_members(line).get("modelOutput", Raw()))
    output = _decode_members(raw) if raw.startswith(b"{") else {}
    reply = Reply(judged.id, usage=judged.usage)
    if "content" in output:
        return anthropic.reply_in(judged.id, anthropic.decode_message(raw))
    if "output" in output:
        message = converse.decode_reply(raw).output.message
        blocks = (message.content if message else None) or ()
        uses = [block.tool_use for block in blocks if block.tool_use and block.tool_use.type != "server_tool_use"]
        reply.text = "".join(map(converse.text_of, blocks)) or None
        reply.calls = [Call(str(use.name), given(use.input).decode() or "{}") for use in uses]
    elif vector := given(output.get("embedding", Raw())):
        reply.vectors = [vector]
    else:
        members = parameter(raw)
        by_type = member(members, "embeddingsByType")
        reply.vectors = [encode(each) for each in (member(by_type, "float") or member(by_type, "binary"),) if each]
        texts = [
            member(members, "generation"),
            *(member(each, "outputText") for each in listed(member(members, "results"))),
        ]
        reply.text = next((text for text in texts if isinstance(text, str)), None)
    return reply


def _suits(body: Json) -> bool:
    return body.get("anthropic_version") == _VERSION or not body.keys().isdisjoint(("inputText", "inferenceConfig"))


def _hint(body: Json) -> str | None:
    is_own_model = re.match(r"(\w+\.)?(anthropic|amazon|meta)\.", str(body.get("model")))
    return "The model's name is Bedrock's. For that, give --provider bedrock." if is_own_model else None


ROWS = RowFormat(request=_request, reply=_reply, suits=_suits, hint=_hint)
