"""Vertex AI's rows, for Gemini, Claude and both kinds of embeddings. The shape of a row decides how it is read."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from ...model.answer import Answer, Flaw, Usage, answered
from ...model.decoding import ABSENT, ANY_JSON, UNDECODABLE, NonObject, as_count, given, member
from ...model.failures import failure_of
from ...model.flaws import EMPTY, UNKNOWN_SHAPE, partly_usable
from ...model.lines import LineFormat
from ...model.request import PLAIN, Expectation
from ...model.vectors import read_vectors
from ..anthropic import lines as anthropic
from ..cloud_lines import UNKNOWN_FAMILY, content_id, digest_of, id_of, is_object, members_of
from ..gemini import lines as gemini

_ONE_VECTOR = Expectation(count=1)
# A failure's status starts with the phrase of the model's HTTP status.
_STATUSES = {
    "Bad Request": 400,
    "Unauthorized": 401,
    "Forbidden": 403,
    "Not Found": 404,
    "Too Many Requests": 429,
    "Internal Server Error": 500,
    "Bad Gateway": 502,
    "Service Unavailable": 503,
    "Gateway Timeout": 504,
}
_PHRASE_AND_JSON = re.compile(r"(?:([A-Za-z ]{1,40}): *)?([{\[].*)?", re.DOTALL)


class _Named(Struct, gc=False):
    """A row's other members are repeated in its result, and clients put an id in each of these."""

    key: Any = None
    custom_id: Any = None
    id: Any = None

    @property
    def name(self) -> str | None:
        return id_of(self.custom_id, self.key, self.id)


class _Request(_Named, gc=False):
    request: Raw = ABSENT
    content: Raw = ABSENT  # to embed, for the older models


class _Family(Struct, gc=False):
    anthropic_version: Raw = ABSENT
    messages: Raw = ABSENT
    content: Raw = ABSENT
    stop_reason: Raw = ABSENT


class _Line(_Named, gc=False):
    status: Any = None
    error: Any = None
    response: Raw = ABSENT
    instance: _Named | NonObject = None
    predictions: Raw = ABSENT
    prediction: Raw = ABSENT  # of a custom model


class _Embedding(Struct, gc=False):
    values: Raw = field(default=Raw(b"[]"))
    statistics: Any = None


class _Prediction(Struct, gc=False):
    embeddings: _Embedding


_decode_request = Decoder(_Request).decode
_decode_family = Decoder(_Family).decode
_decode_result = Decoder(_Line).decode
_decode_predictions = Decoder(list[_Prediction]).decode


def _owns(line: Mapping[str, Any]) -> bool:
    is_result = "response" in line and isinstance(line.get("status"), str)
    is_text = isinstance(line.get("content"), str)
    return is_result or is_text or not line.keys().isdisjoint(("request", "instance", "processed_time"))


def _read_request(line: bytes) -> tuple[str, Expectation]:
    row = _decode_request(line)
    if not is_object(row.request):
        if not given(row.content):
            raise ValueError("Object has neither `request` nor `content`")
        return row.name or content_id(line), _ONE_VECTOR
    family = _decode_family(row.request)
    if family.anthropic_version or family.messages:
        expected = anthropic.expectation_of(row.request, line)
    else:
        expected = gemini.expectation_of(row.request)
    return row.name or content_id(row.request), expected


def _read_result(text: bytes, expectations: Mapping[str, Expectation]) -> Answer:
    line = _decode_result(text)
    request_id = line.name or (line.instance.name if isinstance(line.instance, _Named) else None)
    expected, error = expectations.get(request_id or "", PLAIN), _failure(line.status) or _failure(line.error)
    if is_object(line.response):
        family = _decode_family(line.response)
        if not (family.content and family.stop_reason):
            answer = gemini.read_response(request_id, line.response, expected, error)
            answer.flaw = UNKNOWN_FAMILY if answer.flaw is UNKNOWN_SHAPE else answer.flaw
            return answer
        answer = anthropic.read_message(request_id, line.response, expected)
    elif given(line.predictions, line.prediction):
        answer = _read_predictions(request_id, line.predictions, expected)
    else:
        return Answer(request_id, error or UNKNOWN_SHAPE)
    if error:
        return Answer(request_id, error if answer.flaw in (EMPTY, UNKNOWN_FAMILY) else partly_usable(error))
    return answer


def _failure(status: Any) -> Flaw | None:
    """A status is empty, or text that may have the model's JSON error in it."""
    if not (isinstance(status, str) and status):
        return failure_of(status) if status else None
    parts = _PHRASE_AND_JSON.match(status)
    phrase, error = parts.groups() if parts else (None, None)
    with suppress(*UNDECODABLE):
        if error and (flaw := failure_of(ANY_JSON.decode(error), _STATUSES.get(phrase or ""))):
            return flaw
    return failure_of(status, _STATUSES.get(phrase or status))


def _read_predictions(request_id: str | None, predictions: Raw, expected: Expectation) -> Answer:
    try:
        embeddings = [each.embeddings for each in _decode_predictions(predictions)]
    except UNDECODABLE:
        return answered(request_id, UNKNOWN_FAMILY, None)
    if not embeddings:
        return answered(request_id, EMPTY, None)
    usage = Usage(sum(as_count(member(each.statistics, "token_count")) for each in embeddings))
    answer = read_vectors(request_id, [each.values for each in embeddings], expected, "", usage)  # A job has one model.
    if any(member(each.statistics, "truncated") is True for each in embeddings):
        answer.flaw = answer.flaw or gemini.INPUT_CUT
    return answer


def _request_in(line: bytes) -> Any:
    """The older embedding models take the row itself, and repeat it as `instance`."""
    row = members_of(line)
    return row.get("request") or row.get("instance") or (row if "content" in row else None)


def _prompt(line: bytes) -> str | None:
    request = _request_in(line)
    return digest_of(member(request, "contents") or member(request, "content") or member(request, "messages"))


FORMAT = LineFormat(
    name="vertex",
    id_member="key",
    second_id_member="custom_id",
    owns=_owns,
    read_request=_read_request,
    read_result=_read_result,
    fingerprints=(
        lambda line: digest_of(_request_in(line)),
        lambda line: digest_of(member(_request_in(line), "labels")),
        _prompt,
    ),
)
