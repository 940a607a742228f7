"""xAI's Batch API over REST, for reading."""

from collections.abc import Iterator

from .account import Account, Routes
from .batch import WINDOW_SECONDS, State
from .openai import OpenAIBatch
from .openai_bodies import answer
from .wire import ApiError, Call, Json, Reply, rfc_3339


class XAIBatch(OpenAIBatch):
    default_model = "grok-4"

    def render(self, state: State, base_url: str) -> Json:
        script = self.script
        total = 0 if state.status == "validating" else script.requests
        rest = total - state.succeeded - state.failed
        return {
            "batch_id": self.id,
            "name": "sandbox",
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

    def _routes(self) -> Routes:
        return {
            "GET /v1/batches": self._list,
            "GET /v1/batches/([^/]+)": self._retrieve,
            "GET /v1/batches/([^/]+)/results": self._results,
        }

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
