"""xAI's results, one to a line. Its request lines and the answers' bodies are OpenAI's."""

from collections.abc import Mapping
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from batch_sentinel.lines import openai
from batch_sentinel.lines.decoding import ABSENT
from batch_sentinel.lines.flaws import EMPTY
from batch_sentinel.lines.format import PLAIN, UNKNOWN_SHAPE, Expectation, LineFormat, Reading
from batch_sentinel.lines.openai_bodies import Body, Error, error_flaw, read_body


class _Response(Struct, gc=False):
    chat_get_completion: Body | None = None
    responses: Body | None = None
    image_generation: Raw = ABSENT
    video_generation: Raw = ABSENT


class _Outcome(Struct, gc=False):
    response: _Response | None = None
    error: Error | str | None = None


class _Result(Struct, gc=False):
    batch_request_id: str | None = None
    batch_result: _Outcome | None = None
    error_message: str | None = None


_decode_result = Decoder(_Result).decode


def _owns(line: Mapping[str, Any]) -> bool:
    return "batch_request_id" in line or ("custom_id" in line and "body" in line)


def _read_result(line: bytes, expectations: Mapping[str, Expectation]) -> Reading:
    result = _decode_result(line)
    request_id, outcome = result.batch_request_id, result.batch_result or _Outcome()
    error, response = outcome.error or result.error_message, outcome.response
    if error or response is None:
        return Reading(request_id, error_flaw(error, None))
    if body := response.chat_get_completion or response.responses:
        return read_body(request_id, body, expectations.get(request_id or "", PLAIN))
    if media := response.image_generation or response.video_generation:
        return Reading(request_id, None if len(media) > len(b"null") else EMPTY, True)
    return Reading(request_id, UNKNOWN_SHAPE, True)


FORMAT = LineFormat(
    name="xai",
    id_member="batch_request_id",
    owns=_owns,
    read_request=openai.FORMAT.read_request,
    read_result=_read_result,
)
