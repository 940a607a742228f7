"""Azure OpenAI's v1 API, for reading."""

from .account import Routes
from .batch import State
from .openai import OpenAIAccount, OpenAIBatch
from .tokens import EntraIssuer
from .wire import ApiError, Call, Json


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

    def _routes(self) -> Routes:
        return self._reading_routes()

    def _admit(self, call: Call) -> None:
        has_token = self.issuer and self.issuer.accepts(call.bearer)
        if not (has_token or self.key in (call.headers.get("api-key"), call.bearer)):
            raise ApiError(401, "Access denied due to invalid subscription key or wrong API endpoint.", "401")
