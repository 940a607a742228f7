"""The Gemini Developer API's batches, and the upload of their input."""

import secrets
from collections.abc import Iterator
from typing import Annotated

import msgspec

from ..clock import Clock
from .account import Account, Routes
from .batch import Batch, Outcome, Request, State, jsonl
from .script import Script
from .wire import ApiError, Call, Json, Reply, rfc_3339

STATES = {
    "validating": "PENDING",
    "queued": "PENDING",
    "completed": "SUCCEEDED",
    "failed": "FAILED",
    "expired": "EXPIRED",
    "cancelled": "CANCELLED",
}


class Line(msgspec.Struct):
    key: str
    request: Json


class NewBatch(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    display_name: Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
    input_config: dict[str, str]


class Creation(msgspec.Struct, forbid_unknown_fields=True):
    batch: NewBatch


class GeminiBatch(Batch):
    id_prefix = ""
    default_model = "gemini-2.5-flash"
    shows_queue = True

    def render(self, state: State, base_url: str) -> Json:
        script, name = self.script, f"batches/{self.id}"
        counts = {
            "requestCount": script.requests,
            "successfulRequestCount": state.succeeded,
            "failedRequestCount": state.failed,
            "pendingRequestCount": script.requests - state.succeeded - state.failed,
        }
        batch: Json = {
            "name": name,
            "model": f"models/{self.model}",
            "displayName": script.name,
            "state": f"BATCH_STATE_{STATES.get(state.status, 'RUNNING')}",
            "inputConfig": self._input(),
            "createTime": rfc_3339(self.created_at),
            "batchStats": {member: str(count) for member, count in counts.items() if count},
        }
        if state.ended_at is None:
            return {"name": name, "metadata": batch}
        batch["endTime"] = rfc_3339(state.ended_at)
        if state.status != "completed":
            error = {"code": 13, "message": script.error_message}
            return {"name": name, "metadata": batch, "done": True, "error": error}
        batch["output"] = self._output()
        return {"name": name, "metadata": batch, "done": True, "response": batch["output"]}

    def request_lines(self) -> bytes:
        return jsonl({"key": key, "request": request} for key, request in self.requests())

    def _input(self) -> Json:
        if not self.script.inline:
            return {"fileName": f"files/{self.input_file_id}"}
        return {
            "requests": {"requests": [{"request": body, "metadata": {"key": key}} for key, body in self.requests()]}
        }

    def _output(self) -> Json:
        if not self.script.inline:
            return {"responsesFile": f"files/batch-{self.id}"}
        items = [{"metadata": {"key": item.pop("key", None)}} | item for item in self.result_items]
        return {"inlinedResponses": {"inlinedResponses": items}}

    def _request_body(self, prompt: str) -> Json:
        return gemini_request(prompt)

    def _result_lines(self) -> Iterator[Json]:
        return ({"key": request.custom_id} | self._result(request, outcome) for request, outcome in self._outcomes())

    def _result(self, request: Request, outcome: Outcome) -> Json:
        if outcome in ("failed", "unrun"):
            return {"error": {"code": 3, "message": self.script.error_message}}
        if "content" in request.body:
            return {"response": {"embedding": {"values": [0.6, 0.0, -0.8]}, "tokenCount": 20}}
        return {"response": gemini_reply(request, outcome)}


def gemini_request(prompt: str) -> Json:
    return {"contents": [{"role": "user", "parts": [{"text": prompt}]}]}


def gemini_reply(request: Request, outcome: Outcome) -> Json:
    if outcome == "refused":
        return {"promptFeedback": {"blockReason": "SAFETY"}}
    candidate = {
        "content": {"role": "model", "parts": [{"text": request.echo(outcome)}]},
        "finishReason": "MAX_TOKENS" if outcome == "truncated" else "STOP",
    }
    return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 20, "candidatesTokenCount": 10}}


class GeminiAccount(Account):
    batch_type = GeminiBatch
    largest_page = 100

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        super().__init__(root_url, key, clock)
        self.uploads: dict[str, bytes] = {}
        self._sessions: dict[str, tuple[int, bytearray]] = {}  # Each with the size that was announced.

    def _routes(self) -> Routes:
        return {
            "GET /v1beta/batches": self._list,
            "GET /v1beta/batches/([^/]+)": self._retrieve,
            "GET /v1beta/files/[^/]+:download": self._redirect,
            "GET /download/v1beta/files/batch-([^/]+):download": self._download,
            "POST /upload/v1beta/files": self._upload,
            "DELETE /v1beta/files/([^/]+)": self._delete,
            "POST /v1beta/models/([^/]+):(batchGenerateContent|asyncBatchEmbedContent)": self._create,
            "POST /v1beta/batches/([^/]+):cancel": self._cancel,
        }

    def _upload(self, call: Call) -> Reply:
        command = call.headers.get("x-goog-upload-command", "")
        if command == "start" and call.headers.get("x-goog-upload-protocol") == "resumable":
            session = secrets.token_hex(12)
            self._sessions[session] = int(call.headers["x-goog-upload-header-content-length"]), bytearray()
            url = f"{call.root_url}{call.path}?upload_id={session}&upload_protocol=resumable"
            return Reply(headers={"x-goog-upload-url": url, "x-goog-upload-status": "active"})
        size, content = self._sessions.get(session := call.query.get("upload_id", ""), (None, bytearray()))
        if size is None or call.headers.get("x-goog-upload-offset") != str(len(content)):
            raise ApiError(400, "There is no such upload, or it is at another offset.")
        content += call.body
        if "finalize" not in command:
            return Reply(headers={"x-goog-upload-status": "active"})
        if len(content) != size:
            raise ApiError(400, "The upload has another size than was announced.")
        del self._sessions[session]
        self.uploads[session] = bytes(content)
        reply = Reply.json({"file": {"name": f"files/{session}", "sizeBytes": str(size), "state": "ACTIVE"}})
        return Reply(200, reply.body, reply.headers | {"x-goog-upload-status": "final"})

    def _delete(self, call: Call, file_id: str) -> Reply:
        self.uploads.pop(file_id, None)
        return Reply.json({})

    def _create(self, call: Call, model: str, method: str) -> Reply:
        wanted = msgspec.json.decode(call.body, type=Creation).batch
        file_id = (wanted.input_config.get("fileName") or wanted.input_config.get("file_name", "")).removeprefix(
            "files/"
        )
        if file_id not in self.uploads:
            raise ApiError(400, "The input file does not exist.", "INVALID_ARGUMENT")
        lines = msgspec.json.Decoder(Line).decode_lines(self.uploads[file_id])
        if any(("content" if "Embed" in method else "contents") not in line.request for line in lines):
            raise ApiError(400, f"A request does not suit {method}.", "INVALID_ARGUMENT")
        requests = [Request(line.key, line.request) for line in lines]
        batch = self._submit(requests, model=model, name=wanted.display_name, input_file_id=file_id)
        return Reply.json(self._show(call, batch, State("queued")))

    def _queue_is_full(self, limit: int) -> Script:
        message = "You exceeded your current quota, please check your plan and billing details."
        raise ApiError(429, message, "RESOURCE_EXHAUSTED")

    def _cancel(self, call: Call, batch_id: str) -> Reply:
        super()._cancel(call, batch_id)
        return Reply.json({})

    def _admit(self, call: Call) -> None:
        # An upload's session stands in for the key.
        if call.headers.get("x-goog-api-key") != self.key and call.query.get("upload_id") not in self._sessions:
            raise ApiError(400, "API key not valid. Please pass a valid API key.", "INVALID_ARGUMENT")

    def _error_body(self, error: ApiError) -> Json:
        return {"error": {"code": error.status, "message": error.message, "status": error.code or "UNKNOWN"}}

    def _list(self, call: Call) -> Reply:
        operations, token = self._by_token(call, "pageToken", self._limit(call, "pageSize"))
        return Reply.json(
            {name: value for name, value in (("operations", operations), ("nextPageToken", token)) if value}
        )

    def _redirect(self, call: Call) -> Reply:
        return Reply(302, headers={"location": f"{call.root_url}/download{call.target}"})

    def _download(self, call: Call, batch_id: str) -> Reply:
        if call.query.get("alt") != "media":
            raise ApiError(400, "A download needs alt=media.")
        return Reply.file(self._batch(batch_id).results)
