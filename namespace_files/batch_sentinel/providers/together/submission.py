"""Together's input rules, upload and create call. The limits are from its batch guide, with MB read as 10^6."""

from __future__ import annotations

from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin, urlsplit

from ...errors import Failure, ProviderError, TransientError
from ...model.decoding import member
from ..openai.submission import AUDIO, CHAT, OpenAISubmission, check_loosely
from ..replies import segment, unreadable
from ..submission import WRITE_TIMEOUT, Json, LineProblems, Upload, post_once
from ..uploads import FILE_NAME

if TYPE_CHECKING:
    from ...transport.connection import Connection, RefusalError

_PURPOSE = "batch-api"


class TogetherSubmission(OpenAISubmission):
    name = "together"
    title = "Together"
    line_shape = "custom_id and body"
    endpoints = (CHAT, *AUDIO)
    id_rule = r"[\s\S]{1,64}", "at most 64 characters"
    chat_limit = "max_tokens"
    max_bytes = 100_000_000
    max_inputs = None
    max_line_bytes = 10_000_000
    has_metadata = False
    reuses_files = True

    def recognises(self, request: Json, parameters: Json) -> bool:
        return request.get("method") == "FILE" or ("url" not in request and "/" in str(parameters.get("model")))

    def endpoint_of(self, request: Json, parameters: Json) -> str | None:
        """Only a url can tell a translation from a transcription."""
        if "url" in request:
            return super().endpoint_of(request, parameters)
        return AUDIO[0] if "file" in parameters else CHAT

    def check_method(self, method: object, endpoint: str | None) -> LineProblems:
        if endpoint in AUDIO and method != "FILE":
            yield "invalid_method", 'A line for audio needs "method":"FILE".'
        elif endpoint == CHAT and method not in (None, "POST"):
            yield "invalid_method", "A line for chat needs no method. Remove it."

    def check_body(self, endpoint: str, body: Json) -> LineProblems:
        return check_loosely(endpoint, body)

    def upload(self, connection: Connection, file: Upload) -> str:
        """As its SDK does. The API answers with a redirect to its storage, or with a file that has this checksum."""
        answer = _announce(connection, {"checksum": file.digest})
        if answer.http_status == HTTPStatus.CONFLICT and (held := answer.report.param):
            if _is_whole(connection, held, file):
                return held
            answer = _announce(connection, {})  # An upload that broke off must not block these lines for good.
        location, file_id = answer.headers.get("location"), answer.headers.get("x-together-file-id")
        if answer.http_status != HTTPStatus.FOUND or not (location and file_id):
            raise answer
        _put(connection, location, file)
        post_once(connection, f"/files/{segment(file_id)}/preprocess")
        return file_id

    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        reply = post_once(connection, "/batches", json={"input_file_id": file_id, "endpoint": file.endpoint})
        return member(reply, "job")


def _announce(connection: Connection, more: dict[str, str]) -> RefusalError:
    """Each answer that the SDK expects is an HTTP error to the connection."""
    from ...transport.connection import RefusalError

    fields = {"purpose": _PURPOSE, "file_name": FILE_NAME, "file_type": "jsonl", **more}
    try:
        post_once(connection, "/files", files={name: (None, value) for name, value in fields.items()})
    except RefusalError as answer:
        return answer
    raise unreadable("The reply to the upload", "it does not say where to put the file")


def _is_whole(connection: Connection, file_id: str, file: Upload) -> bool:
    with suppress(ProviderError):
        held = connection.get_json(f"/files/{segment(file_id)}")
        return (member(held, "bytes"), member(held, "purpose")) == (file.size, _PURPOSE)
    return False


def _put(connection: Connection, location: str, file: Upload) -> None:
    """The address is signed, so it needs no key and must not be shown."""
    import httpx

    from ...transport.client import url_problem

    try:
        url = urlsplit(urljoin(connection.base_url, location))
    except ValueError:
        url = urlsplit("")
    host = f"{url.scheme}://{url.netloc}"
    if url_problem(host) or (connection.base_url.startswith("https:") and url.scheme != "https"):
        raise unreadable("The reply to the upload", "its address for the file is invalid, or is plain http")
    path, headers = url.path + (url.query and f"?{url.query}"), {"Content-Length": str(file.size)}
    try:
        storage = connection.at(host, httpx.Auth())
        storage.request("PUT", path, content=file.blocks(), headers=headers, timeout=WRITE_TIMEOUT)
    except ProviderError as error:
        why = f"HTTP {error.http_status}" if error.http_status else str(error)  # A 403 from there is not about the key.
        raise TransientError(
            Failure.UNAVAILABLE, f"The storage at {url.hostname} did not take the file. {why}"
        ) from None
