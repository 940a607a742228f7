"""The Gemini Developer API's batches, for reading."""

from collections.abc import Iterator

from .account import Account, Routes
from .batch import Batch, Outcome, Request, State, jsonl
from .wire import ApiError, Call, Json, Reply, rfc_3339

STATES = {
    "validating": "PENDING",
    "queued": "PENDING",
    "completed": "SUCCEEDED",
    "failed": "FAILED",
    "expired": "EXPIRED",
    "cancelled": "CANCELLED",
}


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
            "displayName": "sandbox",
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

    def _routes(self) -> Routes:
        return {
            "GET /v1beta/batches": self._list,
            "GET /v1beta/batches/([^/]+)": self._retrieve,
            "GET /v1beta/files/[^/]+:download": self._redirect,
            "GET /download/v1beta/files/batch-([^/]+):download": self._download,
        }

    def _admit(self, call: Call) -> None:
        if call.headers.get("x-goog-api-key") != self.key:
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
