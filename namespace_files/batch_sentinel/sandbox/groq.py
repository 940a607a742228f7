"""Groq's Batch API."""

from .batch import WINDOW_SECONDS, State
from .openai import Creation, OpenAIAccount, OpenAIBatch
from .wire import ApiError, Call, Json, Reply


class GroqBatch(OpenAIBatch):
    default_model = "llama-3.1-8b-instant"

    def render(self, state: State, base_url: str) -> Json:
        batch = super().render(state, base_url)
        del batch["model"]
        return batch | {"completion_window": "7d", "expires_at": batch["created_at"] + 7 * WINDOW_SECONDS}


class GroqAccount(OpenAIAccount):
    batch_type = GroqBatch
    base_path = "/openai/v1"
    upload_prefix = "file_"
    fails_when_full = False  # How it shows a full queue is not documented.

    def _endpoint_of_lines(self, creation: Creation) -> None:
        if creation.endpoint != "/v1/chat/completions":
            raise ApiError(400, "endpoint must be /v1/chat/completions.")

    def _list(self, call: Call) -> Reply:
        batches, cursor = self._by_token(call, "cursor", self.largest_page)
        return Reply.json({"object": "list", "data": batches} | ({"paging": {"next_cursor": cursor}} if cursor else {}))
