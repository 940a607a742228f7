"""Azure's input rules, upload and create call. The limits are from its batch guide, with MB read as 10^6."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...errors import Failure, ProviderError
from ...model.decoding import member
from ...times import DAY
from ..openai.submission import CHAT, EMBEDDINGS, RESPONSES, OpenAISubmission
from ..replies import segment
from ..submission import Json, Upload
from ..uploads import id_of, once_processed, post_form

if TYPE_CHECKING:
    from ...transport.connection import Connection

# A resource holds 500 input files without an expiry, and 10,000 with one. This is the longest that it allows.
_FIELDS = {"purpose": "batch", "expires_after[anchor]": "created_at", "expires_after[seconds]": str(int(30 * DAY))}


def _status(uploaded: Any) -> str:
    return str(member(uploaded, "status")).lower()


class AzureSubmission(OpenAISubmission):
    name = "azure_openai"
    title = "Azure OpenAI"
    endpoints = (CHAT, RESPONSES, EMBEDDINGS)
    max_requests = 100_000
    max_inputs = None
    validates_later_at = (".openai.azure.com",)

    def recognises(self, request: Json, parameters: Json) -> bool:
        """A url without /v1 is more often a mistake in a file for OpenAI."""
        return False

    def endpoint_of(self, request: Json, parameters: Json) -> str | None:
        """Its guide writes the url both with and without /v1."""
        return next((each for each in self.endpoints if request.get("url") in (each, each.removeprefix("/v1"))), None)

    def upload(self, connection: Connection, file: Upload) -> str:
        file_id = id_of(uploaded := post_form(connection, "/files", _FIELDS, file, "application/json"))
        path, waiting = f"/files/{segment(file_id)}", ("uploaded", "pending", "running")
        if _status(once_processed(connection, path, uploaded, lambda each: _status(each) in waiting)) == "error":
            raise ProviderError(
                Failure.REFUSED, f"The uploaded file {segment(file_id)} was rejected. The portal says why"
            )
        return file_id

    def batch_endpoint(self, file: Upload) -> str | None:
        """As in its guide, where the lines choose between chat and Responses."""
        return file.endpoint if file.endpoint == EMBEDDINGS else "/chat/completions"

    def discard(self, connection: Connection, file_id: str) -> None:
        connection.request("DELETE", f"/files/{segment(file_id)}")
