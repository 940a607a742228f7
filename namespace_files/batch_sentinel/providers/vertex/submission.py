"""Vertex AI's input rules and create call. The limits are Gemini's, with GB read as 10^9."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from ...model.batch import OWN_METADATA
from ...model.decoding import listed, member
from ...model.failures import ErrorReport
from ...model.names import as_name
from ..anthropic.hosted import CLAUDE, check_hosted
from ..base import Page
from ..cloud_submission import CloudSubmission, attempt_of, output_of
from ..gemini.submission import GeminiSubmission
from ..submission import Json, LineProblems, SubmissionApi, Upload, post_once
from . import jobs

if TYPE_CHECKING:
    from ...transport.connection import Connection

_GEMINI = GeminiSubmission()
_VERSION = "vertex-2023-10-16"
_WORK_LABEL = f"{OWN_METADATA}work"
_LABEL = re.compile("[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}")
_USUAL_PUBLISHER = re.compile(r"\A(?:(?:publishers/)?(?:google/|anthropic/)?(?:models/)?)(?=gemini-|claude-)")


def _is_for_claude(parameters: object) -> bool:
    is_named = "claude" in str(member(parameters, "model"))
    return is_named or member(parameters, "anthropic_version") is not None


def _rules_for(parameters: Json) -> SubmissionApi:
    return CLAUDE if _is_for_claude(parameters) else _GEMINI


def _resource_name(model: str) -> str:
    if model.startswith(("projects/", "publishers/", "models/")):
        return model
    publisher, _, name = model.rpartition("/")
    return f"publishers/{publisher or ('anthropic' if name.startswith('claude-') else 'google')}/models/{name}"


class VertexSubmission(CloudSubmission):
    name = "vertex"
    title = "Vertex AI"
    line_shape = "key and request"
    parameters_member = "request"
    id_member = "key"
    max_requests = 200_000
    shaping_members = GeminiSubmission.shaping_members

    def for_line(self, request: Json) -> SubmissionApi:
        asked = request.get(self.parameters_member)
        return _ForClaude() if _is_for_claude(asked) or member(asked, "messages") is not None else self

    def recognises(self, request: Json, parameters: Json) -> bool:
        return parameters.get("anthropic_version") == _VERSION

    def model_name(self, given: str) -> str:
        return _USUAL_PUBLISHER.sub("", given)

    def check(self, request: Json, parameters: Json) -> LineProblems:
        if _is_for_claude(parameters):
            yield "wrong_family", "Claude takes custom_id, and a request with messages. Use a file for each family."
        elif "custom_id" in request:
            yield "invalid_id", "The line has a custom_id, but Gemini's answers are joined by key. Remove it."
        else:
            yield from _GEMINI.check(request, parameters)

    def token_limit_at(self, request: Json, parameters: Json) -> tuple[str, ...] | None:
        return _rules_for(parameters).token_limit_at(request, parameters)

    def shapes_its_answer(self, parameters: Json) -> bool:
        return _rules_for(parameters).shapes_its_answer(parameters)

    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        theirs = {name: value for name, value in metadata.items() if not name.startswith(OWN_METADATA)}
        labels = {name: value for name, value in theirs.items() if _LABEL.fullmatch(f"{name}={value}")}
        output = {"outputUriPrefix": output_of(str(file_id))}
        job = {
            "displayName": as_name(metadata),
            "model": _resource_name(str(file.model)),
            "inputConfig": {"instancesFormat": "jsonl", "gcsSource": {"uris": [file_id]}},
            "outputConfig": {"predictionsFormat": "jsonl", "gcsDestination": output},
            "labels": labels | {_WORK_LABEL: attempt_of(str(file_id)).partition("-")[0]},
        }
        return post_once(connection, "/batchPredictionJobs", json=job)

    def means_full_queue(self, status: int, report: ErrorReport) -> bool:
        return report.code == "RESOURCE_EXHAUSTED" and "concurrent" in (report.message or "").lower()

    def cancel(self, connection: Connection, batch_id: str) -> None:
        connection.request("POST", f"{jobs.path_of(connection, batch_id)}:cancel")

    def _page_of(self, connection: Connection, work: str, cursor: str | None) -> Page:
        return jobs.page(connection, cursor, f'labels.{_WORK_LABEL}="{work}"')

    def _input_of(self, job: Any) -> object:
        return next(iter(listed(member(job, "inputConfig", "gcsSource", "uris"))), None)


class _ForClaude(VertexSubmission):
    line_shape = "custom_id and request"
    id_member = "custom_id"
    max_requests = CLAUDE.max_requests  # Google states no limit.

    def check(self, request: Json, parameters: Json) -> LineProblems:
        if str(parameters.get("model")).startswith("gemini-"):
            yield "wrong_family", "Gemini takes key, and a request with contents. It does not accept messages."
        else:
            yield from check_hosted(request[self.parameters_member], _VERSION)
