"""Together's Batch API, for reading."""

from .account import Routes
from .batch import WINDOW_SECONDS, Outcome, Request, State
from .openai import Job, OpenAIAccount
from .wire import ApiError, Call, Json, Reply, rfc_3339

STATUSES = {"finalizing": "IN_PROGRESS", "cancelling": "CANCELING"}


class TogetherBatch(Job):
    default_model = "meta-llama/Llama-3.3-70B-Instruct-Turbo"

    def render(self, state: State, base_url: str) -> Json:
        job = {
            "id": self.id,
            "status": STATUSES.get(state.status, state.status.upper()),
            "endpoint": self.script.endpoint,
            "model_id": self.model,
            "progress": 100 * (state.succeeded + state.failed) / (self.script.requests or 1),
            "input_file_id": self.input_file_id,
            "output_file_id": self.named_file("output", state),
            "error_file_id": self.named_file("error", state),
            "error": self.script.error_message if state.status == "failed" else None,
            "created_at": rfc_3339(self.created_at),
            "job_deadline": rfc_3339(self.created_at + WINDOW_SECONDS),
            "completed_at": rfc_3339(state.ended_at),
        }
        return {name: value for name, value in job.items() if value is not None}

    def _line(self, request: Request, outcome: Outcome) -> Json:
        line = super()._line(request, outcome)
        if outcome == "failed":
            line["error"] = {"code": self._error_code, "message": self.script.error_message}
        return {name: line[name] for name in ("custom_id", "error" if line["error"] else "response")}


class TogetherAccount(OpenAIAccount):
    batch_type = TogetherBatch

    def _routes(self) -> Routes:
        return self._reading_routes()

    def _error_body(self, error: ApiError) -> Json:
        return {"error": error.message}

    def _list(self, call: Call) -> Reply:
        """All of them, oldest first, and null for none."""
        return Reply.json([self._show(call, entry.item) for entry in self._listing.oldest_first] or None)
