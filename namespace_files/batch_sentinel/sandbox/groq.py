"""Groq's Batch API, for reading."""

from .account import Routes
from .batch import WINDOW_SECONDS, State
from .openai import OpenAIAccount, OpenAIBatch
from .wire import Call, Json, Reply


class GroqBatch(OpenAIBatch):
    default_model = "llama-3.1-8b-instant"

    def render(self, state: State, base_url: str) -> Json:
        batch = super().render(state, base_url)
        del batch["model"]
        return batch | {"completion_window": "7d", "expires_at": batch["created_at"] + 7 * WINDOW_SECONDS}


class GroqAccount(OpenAIAccount):
    batch_type = GroqBatch
    base_path = "/openai/v1"

    def _routes(self) -> Routes:
        return self._reading_routes()

    def _list(self, call: Call) -> Reply:
        batches, cursor = self._by_token(call, "cursor", self.largest_page)
        return Reply.json({"object": "list", "data": batches} | ({"paging": {"next_cursor": cursor}} if cursor else {}))
