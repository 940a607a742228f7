"""Vertex AI's line for a row, and the content of its replies. The model belongs to the job, not to the line."""

from msgspec import Raw
from msgspec.json import Decoder, encode

from ...model.decoding import given, listed, member, parameter
from ...model.reply import Reply
from ..anthropic import rows as anthropic
from ..gemini import rows as gemini
from ..rows import RowFormat
from ..submission import Json
from .lines import FORMAT

_VERSION = "vertex-2023-10-16"
_decode_members = Decoder(dict[str, Raw]).decode


def _request(request_id: str, body: Json, _endpoint: str | None) -> Json:
    asked = {name: value for name, value in body.items() if name != "model"}
    if "messages" in body:
        return {"custom_id": request_id, "request": {"anthropic_version": _VERSION} | asked}
    return {"key": request_id, "request": asked}


def _reply(line: bytes) -> Reply:
    judged, members = FORMAT.read_result(line, {}), _decode_members(line)
    if (response := given(members.get("response", Raw()))).startswith(b"{"):
        if "stop_reason" in _decode_members(response):
            return anthropic.reply_in(judged.id, anthropic.decode_message(response))
        return gemini.reply_in(judged.id, gemini.decode_response(response))
    vectors = (member(each, "embeddings", "values") for each in listed(parameter(members.get("predictions", b""))))
    return Reply(judged.id, usage=judged.usage, vectors=[encode(each) for each in vectors if each])


def _suits(body: Json) -> bool:
    return body.get("anthropic_version") == _VERSION


ROWS = RowFormat(request=_request, reply=_reply, suits=_suits)
