"""Azure OpenAI's v1 API."""

from .account import Routes
from .batch import State
from .openai import Creation, File, OpenAIAccount, OpenAIBatch
from .script import Script
from .tokens import EntraIssuer
from .wire import ApiError, Call, Field, Json, Reply


class AzureBatch(OpenAIBatch):
    def render(self, state: State, base_url: str) -> Json:
        batch = super().render(state, base_url) | {"endpoint": "/chat/completions"}
        if state.status == "validating":
            return batch | {"output_file_id": "", "error_file_id": ""}
        return batch | {"in_progress_at": None} if state.status == "completed" else batch

    def has_file(self, role: str, state: State) -> bool:
        """Even a clean batch has an error file, which is empty."""
        return super().has_file(role, state) or (role == "error" and state.status == "completed")


class AzureAccount(OpenAIAccount):
    batch_type = AzureBatch
    base_path = "/openai/v1"
    issuer: EntraIssuer | None = None  # Set by `Sandbox.entra`.
    fails_when_full = False  # It depends on the region.
    processing_seconds: float = 0  # Until an upload can be used.

    def _routes(self) -> Routes:
        return super()._routes() | {f"DELETE {self.base_path}/files/([^/]+)": self._delete}

    def _upload(self, call: Call) -> Reply:
        if not call.form.get("file", Field()).content_type:
            raise ApiError(400, "The file needs a content type.")
        return super()._upload(call)

    def _delete(self, call: Call, file_id: str) -> Reply:
        return Reply.json({"id": file_id, "object": "file", "deleted": bool(self.uploads.pop(file_id, None))})

    def _is_pending(self, file: File) -> bool:
        return file.purpose == "batch" and self.clock.now() < file.created_at + self.processing_seconds

    def _file_object(self, file_id: str, file: File) -> Json:
        return super()._file_object(file_id, file) | ({"status": "pending"} if self._is_pending(file) else {})

    def _endpoint_of_lines(self, creation: Creation) -> None:
        if self._is_pending(self._file(creation.input_file_id)):
            raise ApiError(400, "The input file has not been processed yet.")

    def _queue_is_full(self, limit: int) -> Script:
        if self.fails_when_full:
            return super()._queue_is_full(limit)
        message = f"The number of enqueued tokens has surpassed the configured limit of {limit // 1000}K."
        raise ApiError(400, message, "token_limit_exceeded")

    def _admit(self, call: Call) -> None:
        has_token = self.issuer and self.issuer.accepts(call.bearer)
        if not (has_token or self.key in (call.headers.get("api-key"), call.bearer)):
            raise ApiError(401, "Access denied due to invalid subscription key or wrong API endpoint.", "401")
