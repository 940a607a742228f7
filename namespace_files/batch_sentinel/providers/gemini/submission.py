"""Gemini's input rules, resumable upload and create call. The limit is from its batch guide, with GB read as 10^9."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import msgspec

from ...errors import Failure, ProviderError
from ...model.decoding import member
from ...model.failures import Cause, ErrorReport, cause_of
from ...model.names import as_name
from ..replies import segment, shaped, unreadable
from ..submission import NO_CONTENT, Json, LineProblems, SubmissionApi, Traits, Upload, misplaced, post_once
from ..uploads import FILE_NAME, once_processed

if TYPE_CHECKING:
    from ...transport.connection import Connection

_GENERATE, _EMBED = "batchGenerateContent", "asyncBatchEmbedContent"
_UPLOADS, _TUNED = "/upload/v1beta/files", "tunedModels/"
_CONTENT = '{"parts":[{"text":…}]}'
_INSTEAD = {
    "config": "It is an option of the SDK: use generationConfig, with tools and systemInstruction beside it.",
    "system": "Use systemInstruction.",
    "response_format": "Use generationConfig.responseMimeType and responseJsonSchema.",
    **dict.fromkeys(("max_tokens", "max_completion_tokens"), "Use generationConfig.maxOutputTokens."),
    **dict.fromkeys(("temperature", "maxOutputTokens", "max_output_tokens"), "Move it into generationConfig."),
}
_ROLES = {
    "assistant": "Use model.",
    **dict.fromkeys(("system", "developer"), "Put its text in systemInstruction."),
}
_SHAPING = (
    "responseSchema responseJsonSchema responseMimeType responseFormat responseModalities candidateCount "
    "functionCallingConfig parametersJsonSchema outputDimensionality"
)


class _File(msgspec.Struct):
    name: str


def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _spelling(holder: object, name: str) -> str:
    """Google accepts each name in camel case and in snake case, but not both at once."""
    return snake if isinstance(holder, dict) and (snake := _SNAKE[name]) in holder else name


def _get(holder: object, name: str) -> Any:
    return member(holder, _spelling(holder, name))


_SNAKE = {
    name: _snake(name) for name in (*_SHAPING.split(), "generationConfig", "maxOutputTokens", "systemInstruction")
}


def _as_list(value: object) -> list[Any]:
    """Google accepts a single value in place of a list."""
    return value if isinstance(value, list) else [value]


def _embeds(parameters: Json) -> bool:
    return "content" in parameters and "contents" not in parameters


def _check_content(name: str, content: object) -> LineProblems:
    parts = _as_list(member(content, "parts"))
    if not (parts and all(isinstance(part, dict) for part in parts)):
        yield "invalid_message", f"Write {name} as {_CONTENT}. Only the SDK takes plain text."
    elif any("type" in part for part in parts):
        yield "invalid_content_part", 'A part with a type belongs to another API. Write {"text":…} or {"fileData":…}.'


def _check_turn(name: str, turn: object) -> LineProblems:
    yield from _check_content(name, turn)
    if isinstance(role := member(turn, "role"), str) and role in _ROLES:
        yield "invalid_role", f"Gemini has no role {role}. {_ROLES[role]}"
    elif role != "model" and member(turn, "parts") in ([{"text": ""}], [{"text": None}], [{}]):
        yield NO_CONTENT


def check_request(parameters: Json) -> LineProblems:
    """A request to generate or to embed content, in Google's own shape."""
    if _embeds(parameters):
        yield from _check_turn("content", parameters["content"])
        return
    if not parameters.get("contents"):
        instead = " It does not accept messages." if "messages" in parameters else ""
        yield "missing_contents", f"The request needs contents, or content to embed.{instead}"
        return
    for turn in _as_list(parameters["contents"]):
        yield from _check_turn("each item of contents", turn)
    if (instruction := _get(parameters, "systemInstruction")) is not None:
        yield from _check_content("systemInstruction", instruction)
    yield from misplaced(parameters, _INSTEAD)
    if any(member(tool, "type") == "function" for tool in _as_list(parameters.get("tools"))):
        yield "invalid_tool", 'Write your own tools as {"functionDeclarations":[{"name":…,"parameters":…}]}.'


class GeminiSubmission(SubmissionApi):
    name = "gemini"
    title = "Gemini"
    line_shape = "key and request"
    parameters_member = "request"
    id_member = "key"
    max_requests = 10**9  # It states no limit.
    max_bytes = 2_000_000_000
    has_metadata = True
    model_on_batch = True
    shaping_members = frozenset(each for name in _SHAPING.split() for each in (name, _SNAKE[name]))

    def model_name(self, given: str) -> str:
        return given.removeprefix("models/")

    def check(self, request: Json, parameters: Json) -> LineProblems:
        return check_request(parameters)

    def traits(self, request: Json, parameters: Json) -> Traits:
        return Traits(endpoint=_EMBED if _embeds(parameters) else _GENERATE)

    def token_limit_at(self, request: Json, parameters: Json) -> tuple[str, ...] | None:
        config = _spelling(parameters, "generationConfig")
        return None if _embeds(parameters) else (config, _spelling(parameters.get(config), "maxOutputTokens"))

    def shapes_its_answer(self, parameters: Json) -> bool:
        config = _get(parameters, "generationConfig")
        has_schema = any(_get(config, name) for name in ("responseSchema", "responseJsonSchema", "responseFormat"))
        return bool(
            has_schema or parameters.get("tools") or _get(config, "responseMimeType") not in (None, "text/plain")
        )

    def upload(self, connection: Connection, file: Upload) -> str:
        start = {
            "X-Goog-Upload-Protocol": "resumable",
            "X-Goog-Upload-Command": "start",
            "X-Goog-Upload-Header-Content-Length": str(file.size),
            "X-Goog-Upload-Header-Content-Type": "jsonl",
        }
        described = {"display_name": FILE_NAME, "mime_type": "jsonl", "size_bytes": file.size}
        answer, _ = connection.request("POST", _UPLOADS, json={"file": described}, headers=start)
        # Only the session is taken from that address, so neither the key nor the prompts can go to another host.
        if not (session := answer.get("x-goog-upload-url", "").partition("?")[2]):
            raise unreadable("The reply to the upload", "it has no X-Goog-Upload-URL with a session")
        finish = start | {
            "X-Goog-Upload-Command": "upload, finalize",
            "X-Goog-Upload-Offset": "0",
            "Content-Length": str(file.size),
        }
        uploaded = member(post_once(connection, f"{_UPLOADS}?{session}", content=file.blocks(), headers=finish), "file")
        name = shaped(uploaded, _File, "The uploaded file").name
        ready = once_processed(connection, _path_of(name), uploaded, lambda each: member(each, "state") == "PROCESSING")
        if member(ready, "state") == "FAILED":
            raise ProviderError(Failure.REFUSED, "The uploaded file was rejected")
        return name

    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        model = str(file.model)
        path = (_TUNED if model.startswith(_TUNED) else "models/") + segment(model.removeprefix(_TUNED))
        batch = {"displayName": as_name(metadata), "inputConfig": {"fileName": file_id}}
        return post_once(connection, f"/v1beta/{path}:{file.endpoint}", json={"batch": batch})

    def means_full_queue(self, status: int, report: ErrorReport) -> bool:
        """Its words are those of any quota. A limit for each minute comes with a delay."""
        is_quota = report.code == "RESOURCE_EXHAUSTED" and cause_of(report, status) is Cause.RATE_LIMIT
        return is_quota and not report.retry_after

    def discard(self, connection: Connection, file_id: str) -> None:
        """A project holds 20 GB of files, each for 48 hours."""
        connection.request("DELETE", _path_of(file_id))

    def cancel(self, connection: Connection, batch_id: str) -> None:
        connection.request_json("POST", f"/v1beta/batches/{segment(batch_id)}:cancel")


def _path_of(file_name: str) -> str:
    return f"/v1beta/files/{segment(file_name.removeprefix('files/'))}"
