"""Mistral's batch jobs."""

from typing import Annotated

import msgspec

from .account import Routes
from .batch import Outcome, Request, State
from .openai import BareLine, File, Job, OpenAIAccount
from .script import Script
from .wire import ApiError, Call, Json, Reply

STATUSES = {
    "validating": "QUEUED",
    "queued": "QUEUED",
    "cancelling": "CANCELLATION_REQUESTED",
    "completed": "SUCCESS",
    "failed": "FAILED",
    "expired": "TIMEOUT_EXCEEDED",
    "cancelled": "CANCELLED",
}

_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=32)]
_Value = Annotated[str, msgspec.Meta(min_length=1, max_length=512)]


class Creation(msgspec.Struct, forbid_unknown_fields=True):
    input_files: tuple[str]
    endpoint: str
    model: str
    metadata: dict[_Name, _Value] | None = None
    timeout_hours: Annotated[int, msgspec.Meta(ge=1, le=168)] = 24


class MistralBatch(Job):
    default_model = "mistral-small-latest"
    shows_queue = True

    def render(self, state: State, base_url: str) -> Json:
        script = self.script
        failures = state.failed or state.status == "failed"
        return {
            "id": self.id,
            "object": "batch",
            "status": STATUSES.get(state.status, "RUNNING"),
            "endpoint": script.endpoint,
            "model": self.model,
            "metadata": script.metadata,
            "input_files": [] if script.inline else [self.input_file_id],
            "output_file": None if script.inline else self.named_file("output", state),
            "error_file": self.named_file("error", state),
            "errors": [{"message": script.error_message, "count": int(failures)}] if failures else [],
            "created_at": int(self.created_at),
            "started_at": None if state.status in ("validating", "queued") else int(self.created_at),
            "completed_at": state.ended_at and int(state.ended_at),
            "total_requests": script.requests,
            "completed_requests": state.succeeded + state.failed,
            "succeeded_requests": state.succeeded,
            "failed_requests": state.failed,
        }

    def _line(self, request: Request, outcome: Outcome) -> Json:
        line = super()._line(request, outcome)
        if outcome == "failed":
            line["response"]["body"], line["error"] = None, self.script.error_message
        return line


class MistralAccount(OpenAIAccount):
    batch_type = MistralBatch
    base_path = ""
    line_type = BareLine

    def _routes(self) -> Routes:
        return {
            "GET /v1/batch/jobs": self._list,
            "GET /v1/batch/jobs/([^/]+)": self._retrieve,
            "GET /v1/files/([^/]+)/content": self._download,
            "POST /v1/files": self._upload,
            "POST /v1/batch/jobs": self._create,
            "POST /v1/batch/jobs/([^/]+)/cancel": self._cancel,
        }

    def _file_object(self, file_id: str, file: File) -> Json:
        return super()._file_object(file_id, file) | {"sample_type": "batch_request", "source": "upload"}

    def _create(self, call: Call) -> Reply:
        job = msgspec.json.decode(call.body, type=Creation)
        batch = self._start(job.input_files[0], job.endpoint, model=job.model, metadata=job.metadata)
        return Reply.json(self._show(call, batch, State("queued")))

    def _queue_is_full(self, limit: int) -> Script:
        """That it refuses is documented. The status and the words are not."""
        raise ApiError(400, "The workspace has too many pending requests.")

    def _error_body(self, error: ApiError) -> Json:
        return {"detail": error.message}

    def _list(self, call: Call) -> Reply:
        jobs, size = self._listing.oldest_first[::-1], min(int(call.query.get("page_size", 100)), self.largest_page)
        start = int(call.query.get("page", 0)) * size
        data = [self._show(call, entry.item) for entry in jobs[start : start + size]]
        return Reply.json({"object": "list", "data": data, "total": len(jobs)})

    def _retrieve(self, call: Call, batch_id: str) -> Reply:
        if call.query.get("inline") != "true":
            return super()._retrieve(call, batch_id)
        batch = self._batch(batch_id)
        return Reply.json(batch.render(batch.state(), call.root_url) | {"outputs": batch.result_items})
