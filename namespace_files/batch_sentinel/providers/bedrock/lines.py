"""Bedrock's records. A job's model can be an opaque ARN, so the shape of a record decides how it is read."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from ...model.answer import Answer, Flaw, Judged, Usage, answered, usage_of
from ...model.decoding import ABSENT, as_count, given, member
from ...model.failures import NO_REASON, failure, failure_of
from ...model.flaws import EMPTY, REFUSED, TRUNCATED, UNKNOWN_SHAPE, overall, partly_usable, unknown_ending
from ...model.lines import LineFormat
from ...model.request import PLAIN, Expectation
from ...model.schemas import judge_text
from ...model.vectors import read_vectors
from ..anthropic import lines as anthropic
from ..cloud_lines import UNKNOWN_FAMILY, content_id, digest_of, id_of, is_object, members_of
from . import converse

# Of Llama and of Titan's text models.
_ENDINGS: dict[str, Flaw | None] = {
    "stop": None,
    "length": TRUNCATED,
    "FINISH": None,
    "FINISHED": None,
    "STOP_CRITERIA_MET": None,
    "LENGTH": TRUNCATED,
    "CONTENT_FILTERED": REFUSED,
}


class _Request(Struct, gc=False, rename="camel"):
    model_input: Raw
    record_id: str | int | None = None


class _Input(Struct, gc=False, rename="camel"):
    anthropic_version: Raw = field(default=ABSENT, name="anthropic_version")
    tool_config: Raw = ABSENT
    output_config: Raw = ABSENT
    input_text: Raw = ABSENT
    input_image: Raw = ABSENT
    dimensions: Any = None
    embedding_config: Any = None


class _Line(Struct, gc=False, rename="camel"):
    record_id: str | int | None = None
    model_output: Raw = ABSENT
    error: Any = None


class _Vectors(Struct, gc=False):
    floats: Raw = field(default=ABSENT, name="float")
    binary: Raw = ABSENT


class _Output(Struct, gc=False):
    """The members that tell the families apart, and all that the simple ones need."""

    content: Raw = ABSENT
    output: Raw = ABSENT
    stop_reason: Any = None
    camel_stop_reason: Any = field(default=None, name="stopReason")
    embedding: Raw = ABSENT
    by_type: _Vectors | None = field(default=None, name="embeddingsByType")
    titan_tokens: Any = field(default=None, name="inputTextTokenCount")
    results: Any = None
    generation: Any = None
    prompt_token_count: Any = 0
    generation_token_count: Any = 0


_decode_request = Decoder(_Request).decode
_decode_input = Decoder(_Input).decode
_decode_result = Decoder(_Line).decode
_decode_output = Decoder(_Output).decode


def _owns(line: Mapping[str, Any]) -> bool:
    return "modelInput" in line or ("recordId" in line and ("modelOutput" in line or "error" in line))


def _read_request(line: bytes) -> tuple[str, Expectation]:
    request = _decode_request(line)
    asked = _decode_input(request.model_input)
    if asked.anthropic_version:
        expected = anthropic.expectation_of(request.model_input, line)
    elif asked.input_text or asked.input_image:
        expected = _one_answer(as_count(asked.dimensions or member(asked.embedding_config, "outputEmbeddingLength")))
    else:
        expected = converse.expectation(given(asked.tool_config), given(asked.output_config))
    return id_of(request.record_id) or content_id(request.model_input), expected


@lru_cache(maxsize=256)
def _one_answer(dimension: int) -> Expectation:
    """Titan's text and embedding models take the same input."""
    return Expectation(count=1, dimension=dimension or None)


def _read_result(text: bytes, expectations: Mapping[str, Expectation]) -> Answer:
    line = _decode_result(text)
    request_id, error = id_of(line.record_id), _failure(line.error) if line.error else None
    if not given(line.model_output):
        return Answer(request_id, error or UNKNOWN_SHAPE)
    answer = _read_output(request_id, line.model_output, expectations.get(request_id or "", PLAIN))
    if error:
        return Answer(request_id, error if answer.flaw is EMPTY else partly_usable(error), usage=answer.usage)
    return answer


def _failure(error: Any) -> Flaw:
    code, message = member(error, "errorCode"), member(error, "errorMessage")
    if code is None and message is None:
        return failure_of(error) or NO_REASON
    status = as_count(code) if 400 <= as_count(code) < 600 else None
    return failure(None if status or code is None else str(code), None if message is None else str(message), status)


def _read_output(request_id: str | None, raw: Raw, expected: Expectation) -> Answer:
    output = _decode_output(raw) if is_object(raw) else _Output()
    if output.content and output.stop_reason:
        return anthropic.read_message(request_id, raw, expected)
    if output.output and output.camel_stop_reason:
        return converse.read_reply(request_id, raw, expected)
    by_type, tokens = output.by_type or _Vectors(), as_count(output.titan_tokens)
    if vector := given(output.embedding, by_type.floats, by_type.binary):
        return read_vectors(request_id, [Raw(vector)], expected, "", Usage(tokens))  # A job has one model.
    if isinstance(output.generation, str):
        judged = _judge(output.generation, output.stop_reason, expected)
        return answered(request_id, judged, usage_of(output.prompt_token_count, output.generation_token_count))
    if isinstance(results := output.results, list) and output.titan_tokens is not None:
        parts = [_judge(member(each, "outputText"), member(each, "completionReason"), expected) for each in results]
        usage = Usage(tokens, output=sum(as_count(member(each, "tokenCount")) for each in results))
        return answered(request_id, overall(parts), usage)
    return answered(request_id, EMPTY if b"".join(bytes(raw).split()) == b"{}" else UNKNOWN_FAMILY, None)


def _judge(text: object, ending: object, expected: Expectation) -> Judged:
    if not isinstance(ending, str) or ending not in _ENDINGS:
        return unknown_ending(ending)
    return _ENDINGS[ending] or judge_text(expected, text if isinstance(text, str) else "")


FORMAT = LineFormat(
    name="bedrock",
    id_member="recordId",
    owns=_owns,
    read_request=_read_request,
    read_result=_read_result,
    fingerprints=(lambda line: digest_of(members_of(line).get("modelInput")),),
)
