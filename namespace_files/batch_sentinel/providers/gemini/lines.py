"""Gemini's request and result lines. A batch made through its OpenAI-compatible endpoint has OpenAI's."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder, encode
from msgspec.structs import replace

from ...model.answer import Answer, Flaw, Judged, Usage, answered
from ...model.decoding import (
    ABSENT,
    ANY_JSON,
    UNDECODABLE,
    NonObject,
    as_count,
    decode,
    given,
    listed,
    member,
    parameter,
)
from ...model.failures import failure_of
from ...model.flaws import (
    BAD_MEDIA,
    EMPTY,
    MALFORMED_CALL,
    NO_FINAL_ANSWER,
    NO_MEDIA,
    REFUSED,
    TRUNCATED,
    UNFINISHED,
    UNKNOWN_SHAPE,
    WRONG_ENDPOINT,
    WRONG_TOOL,
    bad_ending,
    blank_or_unknown,
    overall,
    partly_usable,
    unknown_ending,
)
from ...model.lines import LineFormat
from ...model.media import judge_media
from ...model.request import PLAIN, Expectation
from ...model.schemas import SCHEMAS_KEPT, expecting, is_blank, judge_call, judge_text, unless_of_value
from ...model.vectors import read_vectors
from ..openai.lines import FORMAT as OPENAI_FORMAT

_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE", "ESCALATION", "MODEL_ARMOR")
_OTHER = bad_ending("stopped_early", "The model stopped early, and the provider does not say why.")
_FINISH_REASONS: dict[str | None, Flaw | None] = {
    "STOP": None,
    "MAX_TOKENS": TRUNCATED,
    "CONTINUATION": replace(UNFINISHED, code="continuation", message="The answer stopped at the limit of one request."),
    "TOO_MANY_TOOL_CALLS": replace(
        UNFINISHED,
        code="too_many_tool_calls",
        message="The model made too many tool calls, and was stopped before its final answer.",
        advice="Narrow the task or offer fewer tools, or accept truncated answers.",
    ),
    "NO_IMAGE": replace(NO_MEDIA, retryable=True, advice=EMPTY.advice),
    "MALFORMED_FUNCTION_CALL": replace(MALFORMED_CALL, code="malformed_function_call"),
    "UNEXPECTED_TOOL_CALL": WRONG_TOOL,
    "MALFORMED_RESPONSE": bad_ending("malformed_response", "The provider says that the model's reply is malformed."),
    "MISSING_THOUGHT_SIGNATURE": bad_ending(
        "missing_thought_signature",
        "An earlier turn in the request lacks its thought signature.",
        "Send the model's earlier turns back unchanged, with their signatures.",
    ),
    "PUP_LIMITED_DISABLED": bad_ending(
        "account_restricted",
        "The account is limited or disabled under the Prohibited Use Policy.",
        "Ask Google to restore the account before you send these requests again.",
    ),
    "OTHER": _OTHER,
    "IMAGE_OTHER": _OTHER,
    **{prefix + reason: REFUSED for reason in _FILTERS for prefix in ("", "IMAGE_")},
}
INPUT_CUT = replace(
    TRUNCATED,
    code="input_truncated",
    message="The text was over the model's limit, so only its start was embedded.",
    advice="Split these texts, or accept truncated answers.",
)
_BOOKKEEPING = (
    "usageMetadata",
    "tokenCount",
    "modelVersion",
    "modelStatus",
    "responseId",
    "createTime",
    "promptFeedback",
)
_BOUNDS = [f"{end}{what}" for end in ("min", "max") for what in ("Items", "Length", "Properties", "imum")]
_CONTENT, _VECTOR = "content", "vector"
_MEDIA = ("AUDIO", "IMAGE", "VIDEO")
_ANY_TYPE = "application/octet-stream"
_SNAKE = re.compile("(?<=[a-z])_([a-z])")
_PLACEHOLDER_KEY = re.compile(r"inline-\d+")  # the key that we give an inline result that has none


class _Parameters(Struct, gc=False):
    """Google accepts each name in camel case and in snake case."""

    camel_config: Raw = field(default=ABSENT, name="generationConfig")
    generation_config: Raw = ABSENT
    tools: Raw = ABSENT
    camel_tool_config: Raw = field(default=ABSENT, name="toolConfig")
    tool_config: Raw = ABSENT
    camel_cache: Raw = field(default=ABSENT, name="cachedContent")
    cached_content: Raw = ABSENT
    contents: Raw = ABSENT
    content: Raw = ABSENT  # to embed
    camel_dimension: Any = field(default=None, name="outputDimensionality")
    output_dimensionality: Any = None
    camel_embedding_config: Any = field(default=None, name="embedContentConfig")
    embed_content_config: Any = None


class _Request(Struct, gc=False):
    key: str
    request: _Parameters


class _Call(Struct, gc=False):
    name: Any = None
    args: Raw = ABSENT


class _Media(Struct, gc=False, rename="camel"):
    data: Raw = ABSENT
    file_uri: Raw = ABSENT
    mime_type: Any = None


class _Part(Struct, gc=False, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    function_call: _Call | None = None
    inline_data: _Media | None = None
    file_data: _Media | None = None
    code_execution_result: Raw = ABSENT
    tool_response: Raw = ABSENT


class _Content(Struct, gc=False):
    parts: list[_Part] | None = None


class _Candidate(Struct, gc=False, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None


class _Usage(Struct, gc=False, rename="camel"):
    prompt_token_count: Any = 0
    tool_use_prompt_token_count: Any = 0
    cached_content_token_count: Any = 0
    candidates_token_count: Any = 0
    thoughts_token_count: Any = 0
    prompt_tokens_details: Any = None
    cache_tokens_details: Any = None
    candidates_tokens_details: Any = None


class _Embedding(Struct, gc=False):
    values: Raw = Raw(b"[]")


class Response(Struct, gc=False, rename="camel"):
    candidates: list[_Candidate] | None = None
    prompt_feedback: Any = None
    usage_metadata: _Usage | NonObject = None
    embedding: _Embedding | None = None
    token_count: Any = 0
    model_version: Any = None
    truncated: Any = None  # an embedding's input, as Vertex AI reports it


class _Line(Struct, gc=False):
    key: str | None = None
    response: Response | None = None
    error: Any = None
    status: Any = None  # where some clients have found the error
    custom_id: Any = None


class _Labels(Struct, gc=False):
    key: Any = None
    metadata: Any = None


_decode_request = Decoder(_Request).decode
_decode_result = Decoder(_Line).decode
_decode_parameters = Decoder(_Parameters).decode
_decode_response = Decoder(Response).decode
_LABELS = Decoder(_Labels)
_MEMBERS = Decoder(dict[str, Raw])


def _owns(line: Mapping[str, Any]) -> bool:
    of_vertex = "processed_time" in line
    return "key" in line and not of_vertex and not line.keys().isdisjoint(("request", "response", "error", "status"))


def _read_request(line: bytes) -> tuple[str, Expectation]:
    try:
        request = _decode_request(line)
    except UNDECODABLE:
        if "custom_id" not in _MEMBERS.decode(line):
            raise
        return OPENAI_FORMAT.read_request(line)
    return request.key, _expected_by(request.request)


def expectation_of(request: Raw) -> Expectation:
    return _expected_by(_decode_parameters(request))


def _expected_by(asked: _Parameters) -> Expectation:
    if asked.content or asked.camel_dimension or asked.output_dimensionality:
        config = _camel(asked.camel_embedding_config or asked.embed_content_config)
        dimension = asked.camel_dimension or asked.output_dimensionality or config.get("outputDimensionality")
        return _one_vector(as_count(dimension))
    return _expectation(
        bool(asked.contents),
        bool(given(asked.camel_cache, asked.cached_content)),
        given(asked.camel_config, asked.generation_config),
        given(asked.tools),
        given(asked.camel_tool_config, asked.tool_config),
    )


@lru_cache(maxsize=256)
def _one_vector(dimension: int) -> Expectation:
    return Expectation(frozenset({_VECTOR}), count=1, dimension=dimension or None)


@lru_cache(maxsize=SCHEMAS_KEPT)
def _expectation(has_prompt: bool, cached: bool, *parameters: bytes) -> Expectation:
    config, tools, tool_config = map(parameter, parameters)
    config, tools = _camel(config), [_camel(tool) for tool in _as_list(tools)]
    functions = [_camel(each) for tool in tools for each in _as_list(tool.get("functionDeclarations"))]
    schemas = [
        (each.get("name"), each.get("parametersJsonSchema") or _json_schema(each.get("parameters")))
        for each in functions
    ]
    calling = _camel(_camel(tool_config).get("functionCallingConfig"))
    mode = str(calling.get("mode", "AUTO")).upper()
    # A cache can hold more functions, and these tools bring their own.
    more = cached or any("computerUse" in tool or "mcpServers" in tool for tool in tools)
    allowed = _as_list(calling.get("allowedFunctionNames")) or (None if more else [name for name, _ in schemas])
    modalities = {str(each).upper() for each in _as_list(config.get("responseModalities"))} - {"MODALITY_UNSPECIFIED"}
    schema, bare = _answer_schema(config)
    return expecting(
        schema,
        schemas,
        [] if mode == "NONE" else allowed,
        kinds=frozenset({_CONTENT}) if has_prompt else None,
        count=as_count(config.get("candidateCount")) or None,
        bare=bare,
        needs_call=mode == "ANY",
        needs_media=bool(modalities) and "TEXT" not in modalities,
        media_types=tuple(sorted(f"{each.lower()}/" for each in modalities)),
    )


def _answer_schema(config: dict[str, Any]) -> tuple[Any, bool]:
    """The schema, and whether the answer is a bare word."""
    text = _camel(member(config, "responseFormat", "text"))
    mime_type = str(text.get("mimeType") or config.get("responseMimeType")).lower()
    own = text.get("schema") or text.get("jsonSchema") or config.get("responseSchema")
    schema = config.get("responseJsonSchema") or own
    if mime_type.endswith("enum"):
        words = [each if isinstance(each, str) else encode(each).decode() for each in listed(member(schema, "enum"))]
        return {"enum": words} if words else None, True
    if mime_type in ("application/json", "application_json"):
        return config.get("responseJsonSchema") or _json_schema(own) or {}, False
    return None, False


def _camel(value: Any) -> dict[str, Any]:
    """The members that are set, under their camel-case names."""
    members = value.items() if isinstance(value, dict) else ()
    return {_SNAKE.sub(lambda found: found[1].upper(), name): each for name, each in members if each not in (None, [])}


def _as_list(value: Any) -> list[Any]:
    """Google accepts a single value in place of a list."""
    return value if isinstance(value, list) else [value] if value else []


def _json_schema(schema: Any) -> Any:
    """Converts Google's schema dialect: types in capitals, two spellings, and numbers as text."""
    if not isinstance(schema, dict):
        return schema
    plain = _camel(schema)
    if isinstance(kind := plain.pop("type", None), str):
        kind = kind.lower()
    if kind not in (None, "type_unspecified"):
        plain["type"] = kind
    if kind in ("integer", "number", "boolean") and "enum" in plain:
        plain["enum"] = [_unquoted(each) for each in listed(plain["enum"])]
    plain |= {name: _unquoted(plain[name]) for name in _BOUNDS if name in plain}
    plain |= {name: _json_schema(plain[name]) for name in ("items", "additionalProperties") if name in plain}
    plain |= {
        name: list(map(_json_schema, listed(plain[name]))) for name in ("anyOf", "oneOf", "allOf") if plain.get(name)
    }
    if isinstance(reference := plain.pop("ref", None), str):
        plain["$ref"] = reference.replace("#/defs/", "#/$defs/", 1)
    if "defs" in plain:
        plain["$defs"] = plain.pop("defs")
    for name in ("properties", "$defs"):
        if isinstance(plain.get(name), dict):
            plain[name] = {key: _json_schema(each) for key, each in plain[name].items()}
    return plain


def _unquoted(value: Any) -> Any:
    try:
        return ANY_JSON.decode(value) if isinstance(value, str) else value
    except UNDECODABLE:
        return value


def _read_result(text: bytes, expectations: Mapping[str, Expectation]) -> Answer:
    line = _decode_result(text)
    if line.key is None and line.custom_id is not None:
        return OPENAI_FORMAT.read_result(text, expectations)
    error = (failure_of(line.error) if line.error else None) or (failure_of(line.status) if line.status else None)
    if line.response is None:
        return Answer(line.key, error or UNKNOWN_SHAPE)
    answer = _answer(line.key, line.response, expectations.get(line.key or "", PLAIN), error)
    return answer or _without_content(line.key, line.response, ANY_JSON.decode(text)["response"])


def read_response(key: str | None, text: Raw, expected: Expectation, error: Flaw | None) -> Answer:
    response = _decode_response(text)
    return _answer(key, response, expected, error) or _without_content(key, response, ANY_JSON.decode(text))


def _without_content(key: str | None, response: Response, members: Any) -> Answer:
    answer = answered(key, blank_or_unknown(members, _BOOKKEEPING), read_usage(response))
    answer.model = response.model_version
    return answer


def _answer(key: str | None, response: Response, expected: Expectation, error: Flaw | None) -> Answer | None:
    """None if the response has nothing that we know."""
    usage = read_usage(response)
    if response.embedding and expected.allows(_VECTOR):
        answer = read_vectors(key, [response.embedding.values], expected, "", usage)  # a batch has one model
        if response.truncated is True:
            answer.flaw = answer.flaw or INPUT_CUT
    elif response.candidates and expected.allows(_CONTENT):
        judged = overall([_judge_candidate(each, expected) for each in response.candidates], expected.count)
        answer = answered(key, judged, usage)
    elif response.embedding or response.candidates:
        answer = answered(key, WRONG_ENDPOINT, usage)
    elif error:
        return Answer(key, error)
    elif member(response.prompt_feedback, "blockReason"):
        answer = answered(key, REFUSED, usage)
    else:
        return None
    if error:
        answer = Answer(key, error if answer.flaw is EMPTY else partly_usable(error), usage=usage)
    answer.model = response.model_version
    return answer


def read_usage(response: Response) -> Usage:
    stated = response.usage_metadata if isinstance(response.usage_metadata, _Usage) else _Usage()
    reasoning = as_count(stated.thoughts_token_count)
    usage = Usage(
        input=as_count(stated.prompt_token_count or response.token_count)
        + as_count(stated.tool_use_prompt_token_count),
        cached=as_count(stated.cached_content_token_count),
        output=as_count(stated.candidates_token_count) + reasoning,
        reasoning=reasoning,
    )
    if stated.prompt_tokens_details and (sent := _by_medium(stated.prompt_tokens_details)):
        cached = _by_medium(stated.cache_tokens_details)
        for medium, count in sent.items():
            usage.note(f"input_{medium}", count - cached.get(medium, 0))
    if stated.candidates_tokens_details:
        for medium, count in _by_medium(stated.candidates_tokens_details).items():
            usage.note(f"output_{medium}", count)
    return usage


def _by_medium(details: Any) -> dict[str, int]:
    return {
        each["modality"].lower(): as_count(each.get("tokenCount"))
        for each in listed(details)
        if isinstance(each, dict) and each.get("modality") in _MEDIA
    }


def _judge_candidate(candidate: _Candidate, expected: Expectation) -> Judged:
    if candidate.finish_reason not in _FINISH_REASONS:
        return unknown_ending(candidate.finish_reason)
    every_part = (candidate.content or _Content()).parts or ()
    judged = _FINISH_REASONS[candidate.finish_reason] or _judge_parts(
        [part for part in every_part if not part.thought], expected
    )
    if judged and isinstance(judged, Flaw):
        return unless_of_value(judged, expected, *(part.text for part in every_part))
    return judged


def _judge_parts(parts: list[_Part], expected: Expectation) -> Judged:
    if calls := [part.function_call for part in parts if part.function_call]:
        return overall([judge_call(expected, call.name, bytes(call.args)) for call in calls])
    earlier = text = ""
    has_media = has_more = False
    for part in parts:
        text += part.text or ""
        if part.code_execution_result or part.tool_response:  # what came before counts only if nothing follows
            earlier, text, has_more = earlier if is_blank(text) else text, "", True
        elif media := part.inline_data or part.file_data:
            if (flaw := judge_media(media.data, media.file_uri)) is BAD_MEDIA:
                return flaw
            if not flaw:
                has_media, has_more = has_media or _was_asked_for(media, expected), True
    judged = judge_text(expected, earlier if earlier and is_blank(text) else text, has_media)
    if has_more and judged is EMPTY:
        return NO_MEDIA if expected.needs_media else NO_FINAL_ANSWER
    return judged


def _was_asked_for(media: _Media, expected: Expectation) -> bool:
    stated = str(media.mime_type or _ANY_TYPE).lower()
    return not expected.media_types or stated.startswith((*expected.media_types, _ANY_TYPE))


def _other_ids(line: bytes) -> dict[str, str]:
    try:
        labels = decode(_LABELS, line)
    except UNDECODABLE:
        return {}
    placeholder = _PLACEHOLDER_KEY.fullmatch(str(labels.key)) and member(labels.metadata, "key") != labels.key
    if (labels.key and not placeholder) or not isinstance(labels.metadata, dict):
        return {}
    return {name: str(value) for name, value in labels.metadata.items() if type(value) in (str, int)}


FORMAT = LineFormat(
    name="gemini",
    id_member="key",
    second_id_member="custom_id",
    owns=_owns,
    read_request=_read_request,
    read_result=_read_result,
    other_ids=_other_ids,
)
