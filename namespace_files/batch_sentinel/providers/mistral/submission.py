"""Mistral's input rules, upload and create call. Where its pages disagree on a limit, this has the stricter."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from ...model.decoding import member
from ...model.failures import ErrorReport
from ..openai.submission import CHAT, EMBEDDINGS, OpenAISubmission, check_loosely
from ..replies import segment
from ..submission import Json, LineProblems, Traits, Upload, misplaced, post_once
from ..uploads import id_of, post_form

if TYPE_CHECKING:
    from ...transport.connection import Connection

_JOBS = "/v1/batch/jobs"
_FIM, _TRANSCRIPTIONS = "/v1/fim/completions", "/v1/audio/transcriptions"
_CONVERSATIONS = "/v1/conversations"
# A job names its endpoint, and a line does not. So it follows from the member that holds the prompt.
_ENDPOINT_BY_MEMBER = {
    "messages": CHAT,
    "input": EMBEDDINGS,
    "inputs": _CONVERSATIONS,
    "document": "/v1/ocr",
    "prompt": _FIM,
    "file_url": _TRANSCRIPTIONS,
    "file_id": _TRANSCRIPTIONS,
}
_JUDGES = {"moderation": "moderations", "classifier": "classifications"}  # By a word in the model's name.
_NOT_IN_CHAT = {"max_completion_tokens": "Use max_tokens.", "seed": "Use random_seed."}


class MistralSubmission(OpenAISubmission):
    name = "mistral"
    title = "Mistral"
    line_shape = "custom_id and body"
    endpoints = (
        *dict.fromkeys(_ENDPOINT_BY_MEMBER.values()),
        *(f"/v1/{form}{judge}" for judge in _JUDGES.values() for form in ("", "chat/")),
    )
    max_requests = 100_000
    max_bytes = 512_000_000
    max_inputs = None
    model_on_batch = True
    longest_metadata_name = 32
    shaping_members = frozenset(
        {"response_format", "tool_choice", "document_annotation_format", "agent_id", "output_dtype"}
    )

    def recognises(self, request: Json, parameters: Json) -> bool:
        model = parameters.get("model")
        is_own = model is None or re.fullmatch(r"[^/]*[sx]tral[^/]*", str(model)) is not None
        return is_own and request.keys().isdisjoint(("url", "method"))

    def endpoint_of(self, request: Json, parameters: Json) -> str | None:
        if "url" in request:
            return super().endpoint_of(request, parameters)
        endpoint = next((each for name, each in _ENDPOINT_BY_MEMBER.items() if parameters.get(name) is not None), CHAT)
        judge = next((each for word, each in _JUDGES.items() if word in str(parameters.get("model"))), None)
        if judge and endpoint == EMBEDDINGS:
            given = parameters["input"]
            is_chat = isinstance(given[0] if isinstance(given, list) and given else given, dict | list)
            return f"/v1/{'chat/' if is_chat else ''}{judge}"
        return endpoint

    def check_method(self, method: object, endpoint: str | None) -> LineProblems:
        return iter(())

    def check_body(self, endpoint: str, body: Json) -> LineProblems:
        yield from check_loosely(endpoint, body)
        yield from misplaced(body, _NOT_IN_CHAT if endpoint in (CHAT, _FIM) else {})

    def traits(self, request: Json, parameters: Json) -> Traits:
        return Traits(endpoint=self.endpoint_of(request, parameters))

    def token_limit_at(self, request: Json, parameters: Json) -> tuple[str, ...] | None:
        paths = {CHAT: ("max_tokens",), _FIM: ("max_tokens",), _CONVERSATIONS: ("completion_args", "max_tokens")}
        return paths.get(self.endpoint_of(request, parameters) or "")

    def shapes_its_answer(self, parameters: Json) -> bool:
        inner = parameters.get("document_annotation_format") or member(parameters, "completion_args", "response_format")
        return bool(inner) or super().shapes_its_answer(parameters)

    def upload(self, connection: Connection, file: Upload) -> str:
        return id_of(post_form(connection, "/v1/files", {"purpose": "batch", "visibility": "workspace"}, file))

    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        job = {"input_files": [file_id], "endpoint": file.endpoint, "model": file.model, "timeout_hours": 24}
        return post_once(connection, _JOBS, json=job | {"metadata": metadata})

    def means_full_queue(self, status: int, report: ErrorReport) -> bool:
        """It limits the pending requests of a workspace, and documents neither the status nor the words."""
        return bool(re.search(r"(?i)(pending|ongoing|queued) (batch )?requests", report.message or ""))

    def cancel(self, connection: Connection, batch_id: str) -> None:
        connection.request_json("POST", f"{_JOBS}/{segment(batch_id)}/cancel")
