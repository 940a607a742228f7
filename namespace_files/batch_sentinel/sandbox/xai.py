"""xAI's Batch API over REST."""

import secrets
from collections.abc import Iterator

import msgspec

from ..clock import Clock
from .account import Account, Routes
from .batch import WINDOW_SECONDS, State
from .openai import OpenAIBatch, RequestLine, read_input
from .openai_bodies import answer
from .wire import ApiError, Call, Json, Reply, rfc_3339


class Creation(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    input_file_id: str


class XAIBatch(OpenAIBatch):
    default_model = "grok-4"

    def render(self, state: State, base_url: str) -> Json:
        script = self.script
        total = 0 if state.status == "validating" else script.requests
        rest = total - state.succeeded - state.failed
        return {
            "batch_id": self.id,
            "name": script.name,
            "create_time": _date(self.created_at),
            "expire_time": _date(self.created_at + 30 * WINDOW_SECONDS),
            "cancel_time": _date(state.ended_at) if state.status in ("cancelled", "failed") else None,
            "cancel_by_xai_message": script.error_message if state.status == "failed" else None,
            "input_file_id": None if script.inline else self.input_file_id,
            "state": {
                "num_requests": total,
                "num_pending": 0 if state.ended_at else rest,
                "num_success": state.succeeded,
                "num_error": state.failed,
                "num_cancelled": rest if state.ended_at else 0,
            },
        }

    def _result_lines(self) -> Iterator[Json]:
        for request, outcome in self._outcomes():
            body = answer("/chat/completions", request, outcome, int(self.created_at))
            result = (
                {"error": self.script.error_message}
                if outcome == "failed"
                else {"response": {"chat_get_completion": body}}
            )
            if outcome != "unrun":
                yield {"batch_request_id": request.custom_id, "batch_result": result}

    def _error_lines(self) -> Iterator[Json]:
        return iter(())


class XAIAccount(Account):
    batch_type = XAIBatch
    base_path = "/v1"
    largest_page = 100

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        super().__init__(root_url, key, clock)
        self.uploads: dict[str, bytes] = {}

    def _routes(self) -> Routes:
        return {
            "GET /v1/batches": self._list,
            "GET /v1/batches/([^/]+)": self._retrieve,
            "GET /v1/batches/([^/]+)/results": self._results,
            "POST /v1/files": self._upload,
            "POST /v1/batches": self._create,
            "POST /v1/batches/([^/]+):cancel": self._cancel,
        }

    def _upload(self, call: Call) -> Reply:
        if list(form := call.form)[-1:] != ["file"]:
            raise ApiError(400, "Send a multipart form whose last field is 'file'.")
        file_id, file = f"file_{secrets.token_hex(11)}", form["file"]
        self.uploads[file_id] = file.content
        return Reply.json({"id": file_id, "object": "file", "bytes": len(file.content), "filename": file.filename})

    def _create(self, call: Call) -> Reply:
        creation = msgspec.json.decode(call.body, type=Creation)
        if creation.input_file_id not in self.uploads:
            raise ApiError(404, f"No file found with id '{creation.input_file_id}'.")
        requests, found = read_input(self.uploads[creation.input_file_id], RequestLine, None)
        batch = self._submit(requests, input_file_id=creation.input_file_id, name=creation.name, **found)
        return Reply.json(self._show(call, batch, State("validating")))

    def _admit(self, call: Call) -> None:
        if call.bearer != self.key:
            raise ApiError(400, "Incorrect API key provided.")

    def _error_body(self, error: ApiError) -> Json:
        return {"code": "Client specified an invalid argument", "error": error.message}

    def _list(self, call: Call) -> Reply:
        batches, token = self._by_token(call, "pagination_token", self._limit(call))
        return Reply.json({"batches": batches, "pagination_token": token})

    def _results(self, call: Call, batch_id: str) -> Reply:
        results, start = self._batch(batch_id).result_items, int(call.query.get("pagination_token", 0))
        stop = start + self._limit(call)
        return Reply.json(
            {"results": results[start:stop], "pagination_token": str(stop) if stop < len(results) else None}
        )


def _date(seconds: float | None) -> str:
    return str(rfc_3339(seconds)).partition("T")[0]
