"""The reply bodies of OpenAI's endpoints, which other providers copy. Only the members that are judged are read."""

import re
from enum import StrEnum
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.structs import replace

from ...model.answer import BILLED, Answer, Flaw, Judged, Usage, answered, usage_of
from ...model.decoding import ABSENT, NonObject, as_count, listed, member, parameter
from ...model.failures import failure, failure_of
from ...model.flaws import (
    BAD_MEDIA,
    EMPTY,
    LOST_CALL,
    NO_FINAL_ANSWER,
    REFUSED,
    TRUNCATED,
    UNFINISHED,
    UNKNOWN_SHAPE,
    WRONG_ENDPOINT,
    WRONG_TOOL,
    bad_ending,
    overall,
    partly_usable,
    unknown_ending,
)
from ...model.media import judge_media
from ...model.request import Expectation
from ...model.schemas import judge_call, judge_text, unless_of_value
from ...model.vectors import WRONG_COUNT, read_vectors

_FINISH_REASONS: dict[str | None, Flaw | None] = {
    "stop": None,
    "tool_calls": None,
    "function_call": None,
    "eos": None,  # Together
    "end_turn": None,  # xAI
    "length": TRUNCATED,
    "model_length": TRUNCATED,  # Mistral
    "max_len": TRUNCATED,  # xAI, as are the next two
    "max_context": TRUNCATED,
    "time_limit": UNFINISHED,
    "error": failure("generation_error", "The model failed while it was answering."),
    "content_filter": REFUSED,
}
_INCOMPLETE_REASONS: dict[str | None, Flaw] = {
    "max_output_tokens": TRUNCATED,
    "content_filter": REFUSED,
    "max_messages": UNFINISHED,
    "steered": UNFINISHED,
    "reasoning_deadline_exceeded": UNFINISHED,
}
_AWAITS_APPROVAL = replace(
    UNFINISHED,
    code="awaits_approval",
    message="The model stopped to ask for approval of a tool call.",
    advice="Approve the call in a new request, or let the tool run without approval.",
)
NAMED_CALLS = ("function_call", "custom_tool_call", "function.call")
# With the types of tool that make each.
_BUILT_IN_CALLS: dict[str | None, tuple[str, ...]] = {
    "computer_call": ("computer", "computer_use", "computer_use_preview"),
    "local_shell_call": ("local_shell",),
    "shell_call": ("shell",),
    "apply_patch_call": ("apply_patch",),
}
# These have no useful output and no side effects, so a reply with only these is blank.
_IDLE_STEPS = ("reasoning", "web_search_call", "file_search_call", "code_interpreter_call", "mcp_list_tools")
_TICKS = re.compile("[1-9][0-9]{0,14}")
MESSAGES = ("message", "message.output")
_MEDIA_PARTS = ("image_url", "document_url", "tool_file")

# A placeholder. The line reader replaces it after checking the fields that `Body` leaves out.
NOTHING_KNOWN = replace(UNKNOWN_SHAPE)
BOOKKEEPING = ("id", "object", "created", "model", "usage", "error", "system_fingerprint", "service_tier")


class Kind(StrEnum):
    CHAT = "chat"
    COMPLETION = "completion"
    RESPONSE = "response"
    VECTORS = "vectors"
    RESULTS = "results"
    IMAGES = "images"
    VIDEO = "video"
    TRANSCRIPT = "transcript"
    PAGES = "pages"
    CONVERSATION = "conversation"


_CHAT = Kind.CHAT  # an enum's member is slow to look up


class _Present(Struct, gc=False):
    """An object whose members do not matter."""


class _Function(Struct, gc=False):
    name: Any = None
    arguments: Raw = ABSENT  # JSON text, or at Mistral an object


class _ToolCall(Struct, gc=False):
    function: _Function | NonObject = None
    custom: _Function | NonObject = None


class _Part(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    thinking: Any = None  # Mistral's, as parts
    image_url: Any = None


class _Audio(Struct, gc=False):
    data: Raw = ABSENT
    transcript: Any = None


class _Message(Struct, gc=False):
    content: str | list[_Part] | None = None  # parts from Mistral's reasoning models
    role: Any = None
    refusal: str | None = None
    tool_calls: list[_ToolCall | NonObject] | None = None
    function_call: _Function | None = None
    audio: _Audio | None = None
    # From compatible servers
    images: Any = None
    reasoning: Raw = ABSENT
    reasoning_content: Raw = ABSENT


class Choice(Struct, gc=False):
    message: _Message | None = None
    finish_reason: str | None = None
    text: str | None = None
    messages: list[_Message] | None = None  # Mistral's turns, where it ran tools itself


class _Item(Struct, gc=False):
    """One output item of a response, or of a Mistral conversation."""

    type: str | None = None
    status: Any = None
    phase: Any = None
    content: list[_Part] | str | _Present | None = None
    summary: Any = None  # of reasoning
    name: Any = None
    namespace: Any = None
    arguments: Raw = ABSENT
    call_id: Any = None
    execution: Any = None
    result: Raw = ABSENT
    confirmation_status: Any = None


class _Incomplete(Struct, gc=False):
    reason: str | None = None


class _Datum(Struct, gc=False):
    index: Any = None
    embedding: Raw = ABSENT
    b64_json: Raw = ABSENT
    url: Raw = ABSENT


class _Page(Struct, gc=False):
    markdown: str | None = None
    header: str | None = None
    footer: str | None = None
    images: list[Raw] | None = None
    tables: list[Raw] | None = None


class _Details(Struct, gc=False):
    cached_tokens: Any = 0
    cache_write_tokens: Any = 0
    reasoning_tokens: Any = 0
    audio_tokens: Any = 0
    image_tokens: Any = 0


class StatedUsage(Struct, gc=False):
    prompt_tokens: Any = 0
    completion_tokens: Any = 0
    total_tokens: Any = 0
    prompt_tokens_details: _Details | NonObject = None
    completion_tokens_details: _Details | NonObject = None
    input_tokens: Any = 0
    output_tokens: Any = 0
    input_tokens_details: _Details | NonObject = None
    output_tokens_details: _Details | NonObject = None
    connector_tokens: Any = 0  # Mistral
    cost_in_usd_ticks: Any = 0  # xAI
    camel_prompt: Any = field(default=0, name="promptTokens")  # Gemini
    camel_completion: Any = field(default=0, name="completionTokens")


class Body(Struct, gc=False):
    """Every endpoint's reply in one type, since a batch's stated endpoint need not be its lines' endpoint."""

    object: Any = None
    model: Any = None
    choices: list[Choice] | None = None
    usage: StatedUsage | NonObject = None
    status: Any = None
    output: list[_Item] | None = None
    incomplete_details: _Incomplete | None = None
    data: list[_Datum] | None = None
    results: list[dict[str, Raw]] | None = None
    text: str | _Present | None = None  # a transcript, or in Responses the format that was asked for
    error: Any = None
    # Mistral's
    outputs: list[_Item] | None = None
    pages: list[_Page] | None = None
    document_annotation: str | None = None

    @property
    def has_content(self) -> bool:
        lists = (self.choices, self.output, self.data, self.results, self.pages, self.outputs)
        return any(lists) or isinstance(self.text, str) or self.object == "video"


def read_body(request_id: str | None, body: Body, expected: Expectation, *, reasoning_apart: bool = False) -> Answer:
    """Judge the body of a line that the provider counts as a success.

    `reasoning_apart` says that the output count leaves out reasoning, unless the total shows otherwise.
    """
    usage = read_usage(body.usage, reasoning_apart) if type(body.usage) is StatedUsage else None
    if choices := body.choices:
        first = choices[0]
        if expected.kinds and (_CHAT if first.message or first.text is None else Kind.COMPLETION) not in expected.kinds:
            judged: Judged = WRONG_ENDPOINT
        elif len(choices) == 1 and expected.count is None:
            judged = _judge_choice(first, expected)
        else:
            judged = overall([_judge_choice(choice, expected) for choice in choices], expected.count)
        answer = Answer(request_id, None, True, usage) if judged is None else answered(request_id, judged, usage)
    elif (kind := _kind(body, expected)) and not expected.allows(kind):
        answer = Answer(request_id, WRONG_ENDPOINT, True, usage)
    elif kind is Kind.VECTORS:
        answer = _read_embeddings(request_id, body, expected, usage)
    else:
        answer = answered(request_id, _judge_other(kind, body, expected), usage)
    answer.model = body.model
    if body.error and (flaw := failure_of(body.error)):
        note_error(answer, body, flaw)
    return answer


def note_error(answer: Answer, body: Body, error: Flaw) -> None:
    """An error overrides any content in the same reply. Finished content is not retried, since it is paid for."""
    finished = body.has_content and body.status != "failed" and not (answer.flaw and answer.flaw.retryable)
    answer.flaw, answer.all_blank = partly_usable(error) if finished else error, None


def read_usage(stated: StatedUsage, reasoning_apart: bool) -> Usage:
    usage = usage_of(
        stated.prompt_tokens or stated.input_tokens or stated.camel_prompt,
        stated.completion_tokens or stated.output_tokens or stated.camel_completion,
    )
    if stated.connector_tokens:
        usage.input += as_count(stated.connector_tokens)
    details = stated.prompt_tokens_details or stated.input_tokens_details
    if type(details) is _Details:
        if details.cached_tokens or details.cache_write_tokens:
            usage.cached, usage.cache_write = as_count(details.cached_tokens), as_count(details.cache_write_tokens)
        if details.audio_tokens or details.image_tokens:
            usage.note("input_audio", details.audio_tokens)
            usage.note("input_image", details.image_tokens)
    details = stated.completion_tokens_details or stated.output_tokens_details
    if type(details) is _Details:
        if details.reasoning_tokens:
            usage.reasoning, total = as_count(details.reasoning_tokens), as_count(stated.total_tokens)
            if total == usage.input + usage.output + usage.reasoning if total else reasoning_apart:
                usage.output += usage.reasoning
        if details.audio_tokens or details.image_tokens:
            usage.note("output_audio", details.audio_tokens)
            usage.note("output_image", details.image_tokens)
    if (ticks := stated.cost_in_usd_ticks) and _TICKS.fullmatch(str(ticks)):
        usage.extra = {BILLED: int(ticks)}
    return usage


def _kind(body: Body, expected: Expectation) -> Kind | None:
    """The kind of a body that has no choices."""
    if body.data:
        return Kind.VECTORS if any(datum.embedding for datum in body.data) else _kind_of_data(body.data, expected)
    if body.object == "video":
        return Kind.VIDEO
    if body.output is not None or body.object == "response":
        return Kind.RESPONSE
    if body.outputs:
        return Kind.CONVERSATION
    if body.pages or body.document_annotation:
        return Kind.PAGES
    if body.results:
        return Kind.RESULTS
    if isinstance(body.text, str):
        return Kind.TRANSCRIPT
    return Kind.VECTORS if body.data == [] and expected.sole_kind == Kind.VECTORS else None


def _kind_of_data(data: list[_Datum], expected: Expectation) -> Kind | None:
    if expected.sole_kind == Kind.IMAGES or any(datum.url or datum.b64_json for datum in data):
        return Kind.IMAGES
    return Kind.VECTORS if expected.sole_kind == Kind.VECTORS else None


def _judge_choice(choice: Choice, expected: Expectation) -> Judged:
    message = choice.message or (choice.messages[-1] if choice.messages else _Message(choice.text))
    if message.refusal:
        return REFUSED
    if (reason := choice.finish_reason) != "stop":
        if reason not in _FINISH_REASONS:
            return unknown_ending(reason)
        if flaw := _FINISH_REASONS[reason]:
            return flaw
        if (
            reason in ("tool_calls", "function_call")
            and message.content
            and not (message.tool_calls or message.function_call)
        ):
            return LOST_CALL
    if message.tool_calls or message.function_call:
        calls = message.tool_calls or [_ToolCall(message.function_call)]
        return overall([_judge_tool_call(call, expected) for call in calls])
    if type(message.content) is str and not (message.audio or message.images):
        judged = judge_text(expected, message.content)
    else:
        media = [_judge_image(each) for each in listed(message.images)]
        judged = _judge_content(message.content, expected, [*media, judge_media(message.audio and message.audio.data)])
    if judged and isinstance(judged, Flaw):
        turns = (text for turn in choice.messages or [message] for text in _texts(turn.content))
        aside = (parameter(message.reasoning), parameter(message.reasoning_content))
        return unless_of_value(judged, expected, *turns, *aside, message.audio and message.audio.transcript)
    return judged


def _judge_image(image: Any) -> Flaw | None:
    """One in a message: a URL or data, bare or inside an object."""
    image = member(image, "image_url") or image
    if not isinstance(image, dict):
        return judge_media(image, image)
    return judge_media(image.get("b64_json"), image.get("url")) if image.keys() & {"b64_json", "url"} else BAD_MEDIA


def _judge_content(content: object, expected: Expectation, media: list[Flaw | None]) -> Judged:
    """`media` has the judgement of each file that came beside the content."""
    media += [part.image_url and _judge_image(part.image_url) for part in listed(content) if part.type in _MEDIA_PARTS]
    return BAD_MEDIA if BAD_MEDIA in media else judge_text(expected, text_of(content), None in media)


def _texts(content: object) -> list[object]:
    """Every text in it, including reasoning."""
    thoughts = [member(each, "text") for part in listed(content) for each in listed(part.thinking)]
    return [content, *thoughts, *(text for part in listed(content) for text in (part.text, part.thinking))]


def text_of(content: object) -> str:
    if isinstance(content, list):
        return "".join(part.text or "" for part in content if part.type in ("text", "output_text"))
    return content if isinstance(content, str) else ""


def call_name(call: _ToolCall | NonObject) -> Any:
    function = call.function or call.custom if isinstance(call, _ToolCall) else None
    return function.name if isinstance(function, _Function) else None


def _judge_tool_call(call: _ToolCall | NonObject, expected: Expectation) -> Judged:
    function = call.function if isinstance(call, _ToolCall) else None
    return judge_call(
        expected, call_name(call), arguments_of(function.arguments) if isinstance(function, _Function) else ""
    )


def arguments_of(raw: Raw) -> str | bytes:
    text = bytes(raw)
    return str(parameter(text)) if text.startswith(b'"') else text


def _read_embeddings(request_id: str | None, body: Body, expected: Expectation, usage: Usage | None) -> Answer:
    data = body.data or []
    if len(data) > 1:
        indexes = [as_count(each.index) for each in data if str(each.index).removesuffix(".0").isdigit()]
        if len(indexes) == len(data) and sorted(indexes) != list(range(len(data))):
            return Answer(request_id, WRONG_COUNT, True, usage)
    model = body.model if isinstance(body.model, str) else ""
    return read_vectors(request_id, [datum.embedding for datum in data], expected, model, usage)


def _judge_other(kind: Kind | None, body: Body, expected: Expectation) -> Judged:
    match kind:
        case Kind.RESPONSE:
            return _judge_response(body, expected)
        case Kind.CONVERSATION:
            return _judge_items(body.outputs or [], expected)
        case Kind.IMAGES:
            return overall([judge_media(each.b64_json, each.url) for each in body.data or ()], expected.count)
        case Kind.RESULTS:  # a flagged moderation is an answer like any other
            return overall([None if _has_value(each) else EMPTY for each in body.results or ()], expected.count)
        case Kind.PAGES:
            return _judge_document(body, expected)
        case Kind.TRANSCRIPT:
            return None if str(body.text).strip() else EMPTY
        case Kind.VIDEO:
            return None if body.status == "completed" else _not_completed(body.status)
    if [] in (body.choices, body.data, body.results, body.pages, body.outputs):
        return EMPTY
    return UNKNOWN_SHAPE if body.object and isinstance(body.object, str) else NOTHING_KNOWN


def _has_value(result: dict[str, Raw]) -> bool:
    return any(bytes(each) not in (b"null", b"{}", b"[]", b'""') for each in result.values())


def _judge_document(body: Body, expected: Expectation) -> Judged:
    read = any(
        page.images or page.tables or f"{page.markdown or ''}{page.header or ''}{page.footer or ''}".strip()
        for page in body.pages or ()
    )
    if read and expected.schema is None:
        return None
    judged = judge_text(expected, body.document_annotation or "")
    return partly_usable(judged) if read and isinstance(judged, Flaw) else judged


def _judge_response(body: Body, expected: Expectation) -> Judged:
    items = body.output or []
    if any(part.type == "refusal" for item in items if isinstance(item.content, list) for part in item.content):
        return REFUSED
    if body.status == "incomplete":
        reason = body.incomplete_details.reason if body.incomplete_details else None
        return _INCOMPLETE_REASONS.get(reason) or unknown_ending(reason)
    return _judge_items(items, expected) if body.status == "completed" else _not_completed(body.status)


def _not_completed(status: Any) -> Flaw:
    if status in ("queued", "in_progress", "cancelled", "failed"):
        return bad_ending(f"status_{status}", f"The reply was not completed: its status is {status}.")
    return unknown_ending(status)


def _judge_items(items: list[_Item], expected: Expectation) -> Judged:
    """An answer is a final message, a finished image, or a call that the client must run."""
    final, calls, images = None, [], []
    already_run = {str(item.call_id) for item in items if item.call_id and str(item.type).endswith("_output")}
    for item in items:
        if item.type in MESSAGES:
            final = item if item.content and item.phase != "commentary" else final
        elif item.type == "mcp_approval_request" or item.confirmation_status == "pending":
            return _AWAITS_APPROVAL
        elif item.type == "image_generation_call":
            images.append(judge_media(item.result) if item.status in (None, "completed") else EMPTY)
        elif _is_call(item) and str(item.call_id) not in already_run:
            calls.append(_judge_item_call(item, expected))
    if calls:
        return overall(calls)
    if final and final.status == "incomplete":
        return UNFINISHED
    judged = _judge_content(final and final.content, expected, images)
    if not isinstance(judged, Flaw):
        return judged
    if judged is EMPTY and any(item.type not in (*_IDLE_STEPS, *MESSAGES) for item in items):
        return NO_FINAL_ANSWER
    summaries = (member(each, "text") for item in items for each in listed(item.summary))
    return unless_of_value(judged, expected, *summaries, *(text for item in items for text in _texts(item.content)))


def _is_call(item: _Item) -> bool:
    if item.type == "tool_search_call":
        return bool(item.execution == "client")
    return item.type in NAMED_CALLS or item.type in _BUILT_IN_CALLS


def _judge_item_call(item: _Item, expected: Expectation) -> Judged:
    if item.status in ("incomplete", "failed"):
        return UNFINISHED
    if item.type not in NAMED_CALLS:
        declared = expected.tool_names is None or expected.built_in_tools.intersection(
            _BUILT_IN_CALLS.get(item.type, ())
        )
        return None if declared and not expected.needs_call else WRONG_TOOL
    full_name = f"{item.namespace}/{item.name}"
    name = full_name if full_name in (expected.tool_names or ()) else item.name
    return judge_call(expected, name, arguments_of(item.arguments))
