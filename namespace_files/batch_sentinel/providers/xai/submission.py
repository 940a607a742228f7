"""xAI's input rules, upload and create call. One file may mix models and endpoints. The limits are from its guide."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...model.names import as_name
from ..openai.submission import CHAT, RESPONSES, OpenAISubmission, check_loosely
from ..replies import segment
from ..submission import Json, LineProblems, Traits, Upload, post_once
from ..uploads import id_of, post_form

if TYPE_CHECKING:
    from ...transport.connection import Connection

_IMAGES = ("/v1/images/generations", "/v1/images/edits")
_VIDEOS = ("/v1/videos", "/v1/videos/generations", "/v1/videos/edits", "/v1/videos/extensions")


class XAISubmission(OpenAISubmission):
    name = "xai"
    title = "xAI"
    endpoints = (CHAT, RESPONSES, *_IMAGES, *_VIDEOS)
    max_inputs = None
    max_line_bytes = 25_000_000

    def recognises(self, request: Json, parameters: Json) -> bool:
        return str(parameters.get("model")).startswith("grok-")

    def check_body(self, endpoint: str, body: Json) -> LineProblems:
        return check_loosely(endpoint, body)

    def traits(self, request: Json, parameters: Json) -> Traits:
        return Traits()

    def upload(self, connection: Connection, file: Upload) -> str:
        return id_of(post_form(connection, "/files", {}, file))

    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        return post_once(connection, "/batches", json={"name": as_name(metadata), "input_file_id": file_id})

    def cancel(self, connection: Connection, batch_id: str) -> None:
        connection.request_json("POST", f"/batches/{segment(batch_id)}:cancel")
