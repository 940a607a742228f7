"""xAI's results, one to a line. Its request lines and the answers' bodies are OpenAI's."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from . import openai
from .failures import status_of_grpc
from .flaws import EMPTY
from .format import PLAIN, UNKNOWN_SHAPE, Expectation, Flaw, LineFormat, Reading
from .openai_bodies import Body, Error, error_flaw, read_body

_MEDIA = ("url", "b64_json", "base64")
_AROUND_MEDIA = ("data", "images", "image", "video")


class _Response(Struct, gc=False):
    chat_get_completion: Body | None = None
    responses: Body | None = None
    image_generation: dict[str, Any] | None = None
    video_generation: dict[str, Any] | None = None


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
        return Reading(request_id, error_flaw(error, _status(error)) if error or request_id else UNKNOWN_SHAPE)
    if body := response.chat_get_completion or response.responses:
        return read_body(request_id, body, expectations.get(request_id or "", PLAIN))
    media = response.video_generation if response.image_generation is None else response.image_generation
    return Reading(request_id, UNKNOWN_SHAPE if media is None else _judge_media(media), True)


def _status(error: Error | str | None) -> int | None:
    """An error has gRPC's code, or only gRPC's words for it."""
    if isinstance(error, Error) and isinstance(error.code, int):
        return status_of_grpc(error.code)
    words = f"{error.code} {error.message}" if isinstance(error, Error) else error or ""
    return 400 if "invalid argument" in words.lower() else None


def _judge_media(media: Any) -> Flaw | None:
    if not media:
        return EMPTY
    if isinstance(media, list):
        return next(filter(None, map(_judge_media, media)), None)
    if not isinstance(media, dict) or media.keys().isdisjoint((*_MEDIA, *_AROUND_MEDIA)):
        return UNKNOWN_SHAPE
    if any(map(media.get, _MEDIA)):
        return None
    return _judge_media(next(filter(None, map(media.get, _AROUND_MEDIA)), None))


FORMAT = LineFormat(
    name="xai",
    id_member="batch_request_id",
    owns=_owns,
    read_request=openai.FORMAT.read_request,
    read_result=_read_result,
)
