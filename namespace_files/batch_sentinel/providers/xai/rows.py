"""The content of xAI's replies. Its request lines are OpenAI's."""

from ...model.decoding import listed, member
from ...model.reply import Reply
from ...model.request import PLAIN
from ..openai.rows import ROWS as OPENAI_ROWS
from ..openai.rows import reply_in
from ..rows import RowFormat
from ..submission import Json
from .lines import decode_result, keep_last_turn


def _reply(line: bytes) -> Reply:
    result = decode_result(line)
    response = result.batch_result.response if result.batch_result else None
    if response is None:
        return Reply(result.batch_request_id)
    if body := response.chat_get_completion or response.responses:
        keep_last_turn(body, PLAIN)
        return reply_in(result.batch_request_id, body, reasoning_apart=bool(body.choices))
    media = response.image_generation or response.video_generation
    holders = [media, member(media, "video"), *listed(member(media, "data")), *listed(member(media, "images"))]
    urls = (url for each in holders if isinstance(url := member(each, "url"), str))
    return Reply(result.batch_request_id, next(urls, None))


def _suits(body: Json) -> bool:
    return str(body.get("model")).startswith("grok")


ROWS = RowFormat(request=OPENAI_ROWS.request, reply=_reply, suits=_suits)
