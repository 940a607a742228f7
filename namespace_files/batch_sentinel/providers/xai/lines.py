"""xAI's results, one to a line. Its request lines and the answers' bodies are OpenAI's."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from ...model.answer import Answer, Flaw, answered
from ...model.decoding import ANY_JSON, member
from ...model.failures import NO_REASON, failure_of
from ...model.flaws import EMPTY, REFUSED, UNKNOWN_SHAPE, WRONG_ENDPOINT, blank_or_unknown, overall, partly_usable
from ...model.lines import LineFormat
from ...model.media import judge_media
from ...model.request import PLAIN, Expectation
from ..openai.bodies import BOOKKEEPING, NOTHING_KNOWN, Body, Kind, call_name, note_error, read_body
from ..openai.lines import FORMAT as OPENAI_FORMAT

_MEDIA = ("url", "b64_json", "base64")
_AROUND_MEDIA = ("data", "images", "image", "video")
_TEXT_KINDS = frozenset({Kind.CHAT, Kind.RESPONSE})  # a request for one may be answered as the other


class _Response(Struct, gc=False):
    chat_get_completion: Body | None = None
    responses: Body | None = None
    image_generation: dict[str, Any] | None = None
    video_generation: dict[str, Any] | None = None


class _Outcome(Struct, gc=False):
    response: _Response | None = None
    error: Any = None


class _Result(Struct, gc=False):
    batch_request_id: str | None = None
    batch_result: _Outcome | None = None
    error_message: Any = None


decode_result = Decoder(_Result).decode


def _owns(line: Mapping[str, Any]) -> bool:
    return "batch_request_id" in line or ("custom_id" in line and "body" in line)


def _read_request(line: bytes) -> tuple[str, Expectation]:
    request_id, expected = OPENAI_FORMAT.read_request(line)
    return request_id, _in_either_shape(expected)


@lru_cache(maxsize=256)
def _in_either_shape(expected: Expectation) -> Expectation:
    return replace(expected, kinds=_TEXT_KINDS) if expected.kinds and expected.kinds & _TEXT_KINDS else expected


def _read_result(line: bytes, expectations: Mapping[str, Expectation]) -> Answer:
    result = decode_result(line)
    request_id, outcome = result.batch_request_id, result.batch_result or _Outcome()
    error = next(filter(None, map(failure_of, filter(None, (outcome.error, result.error_message)))), None)
    if (response := outcome.response) is None:
        return Answer(request_id, error or (NO_REASON if request_id else UNKNOWN_SHAPE))
    expected = expectations.get(request_id or "", PLAIN)
    if body := response.chat_get_completion or response.responses:
        answer = read_body(request_id, body, keep_last_turn(body, expected), reasoning_apart=bool(body.choices))
        if answer.flaw is NOTHING_KNOWN:
            stated = member(ANY_JSON.decode(line), "batch_result", "response")
            answer.flaw = blank_or_unknown(stated.get("chat_get_completion") or stated.get("responses"), BOOKKEEPING)
        if error:
            note_error(answer, body, error)
    else:
        answer = _read_media(request_id, response, expected)
        if error:
            answer.flaw = error if answer.flaw in (EMPTY, UNKNOWN_SHAPE) else partly_usable(error)
    answer.succeeded = error is None
    return answer


def keep_last_turn(body: Body, expected: Expectation) -> Expectation:
    """Where xAI ran tools itself, the choices are one transcript, and its last assistant turn is the answer."""
    choices = body.choices or []
    if any(choice.message and choice.message.role == "tool" for choice in choices):
        choices = body.choices = [each for each in choices if each.message and each.message.role != "tool"][-1:]
        expected = replace(expected, count=None)
    for choice in choices:
        message = choice.message
        if message and message.tool_calls and message.content and choice.finish_reason == "stop":
            # A finished answer also lists the calls that xAI ran on the way.
            message.tool_calls = [
                call for call in message.tool_calls if call_name(call) in [*(expected.tool_names or ())]
            ]
    return expected


def _read_media(request_id: str | None, response: _Response, expected: Expectation) -> Answer:
    kind, media = Kind.IMAGES, response.image_generation
    if media is None:
        kind, media = Kind.VIDEO, response.video_generation
    if media is None:
        return Answer(request_id, UNKNOWN_SHAPE, True)
    judged = overall(list(_judge_media(media)), expected.count) if expected.allows(kind) else WRONG_ENDPOINT
    return answered(request_id, judged, None)


def _judge_media(media: Any) -> Iterator[Flaw | None]:
    """One for each image or video."""
    if not media:
        yield EMPTY
    elif isinstance(media, list):
        for each in media:
            yield from _judge_media(each)
    elif member(media, "respect_moderation") is False:
        yield REFUSED
    elif not isinstance(media, dict) or media.keys().isdisjoint((*_MEDIA, *_AROUND_MEDIA)):
        yield UNKNOWN_SHAPE
    elif any(map(media.get, _MEDIA)):
        yield judge_media(media.get("b64_json") or media.get("base64"), media.get("url"))
    else:
        yield from _judge_media(next(filter(None, map(media.get, _AROUND_MEDIA)), None))


FORMAT = LineFormat(
    name="xai", id_member="batch_request_id", owns=_owns, read_request=_read_request, read_result=_read_result
)
