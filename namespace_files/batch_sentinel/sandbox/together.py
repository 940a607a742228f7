"""Together's Batch API."""

import secrets
from typing import Literal

import msgspec

from ..clock import Clock
from .account import Routes
from .batch import WINDOW_SECONDS, Outcome, Request, State
from .openai import BareLine, File, Job, OpenAIAccount
from .wire import ApiError, Call, Json, Reply, rfc_3339

STATUSES = {"finalizing": "IN_PROGRESS", "cancelling": "CANCELING"}


class Creation(msgspec.Struct, forbid_unknown_fields=True):
    input_file_id: str
    endpoint: Literal["/v1/chat/completions", "/v1/audio/transcriptions", "/v1/audio/translations"]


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
    line_type = BareLine
    fails_when_full = False

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        super().__init__(root_url, key, clock)
        self.storage_url = root_url  # Where uploads are sent on to. Another name of this host makes another origin.
        self._by_checksum: dict[bytes, str] = {}

    def _routes(self) -> Routes:
        return super()._routes() | {
            "PUT /storage/([^/]+)": self._store,
            "POST /v1/files/([^/]+)/preprocess": self._describe_file,
        }

    def _admit(self, call: Call) -> None:
        if not call.path.startswith("/storage/"):
            super()._admit(call)
        elif "authorization" in call.headers or call.query.get("signature") != call.path[:-9:-1]:
            raise ApiError(403, "A signed address takes its own signature, and no other sign-in.")

    def _upload(self, call: Call) -> Reply:
        form = {name: field.content for name, field in call.form.items()}
        if (form.get("purpose"), form.get("file_type")) != (b"batch-api", b"jsonl") or "file_name" not in form:
            raise ApiError(400, "Send a form with purpose batch-api, file_type jsonl and a file_name.")
        if held := self._by_checksum.get(form.get("checksum", b"")):
            return Reply.json({"error": "The file already exists.", "file_id": held}, 409)
        file_id = f"file-{secrets.token_hex(11)}"
        self.uploads[file_id] = File(b"", form["file_name"].decode(), "batch-api", self.clock.now())
        if "checksum" in form:
            self._by_checksum[form["checksum"]] = file_id
        location = f"{self.storage_url}/storage/{file_id}?signature={file_id[:-9:-1]}"
        return Reply(302, headers={"location": location, "x-together-file-id": file_id})

    def _store(self, call: Call, file_id: str) -> Reply:
        self.uploads[file_id] = self._file(file_id)._replace(content=call.body)
        return Reply()

    def _file_object(self, file_id: str, file: File) -> Json:
        return super()._file_object(file_id, file) | {"FileType": "jsonl"}

    def _create(self, call: Call) -> Reply:
        creation = msgspec.json.decode(call.body, type=Creation)
        batch = self._start(creation.input_file_id, creation.endpoint)
        return Reply.json({"job": self._show(call, batch, State("validating"))}, 201)

    def _error_body(self, error: ApiError) -> Json:
        return {"error": error.message}

    def _list(self, call: Call) -> Reply:
        """All of them, oldest first, and null for none."""
        return Reply.json([self._show(call, entry.item) for entry in self._listing.oldest_first] or None)
