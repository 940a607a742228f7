"""OpenAI's Batch and Files APIs."""

import secrets
import uuid
from collections.abc import Iterator
from typing import Any, ClassVar, Literal, NamedTuple, cast

import msgspec

from ..clock import Clock
from .account import Account, Routes
from .batch import WINDOW_SECONDS, Batch, Outcome, Request, State, jsonl
from .openai_bodies import answer
from .script import Script
from .wire import ApiError, Call, Field, Json, Reply

STATUS_OF_CODE = {"rate_limit_exceeded": 429, "insufficient_quota": 429, "server_error": 500, "model_not_found": 404}


class RequestLine(msgspec.Struct):
    custom_id: str
    method: Literal["POST"]
    url: str
    body: Json


class BareLine(msgspec.Struct):
    custom_id: str
    body: Json


class Creation(msgspec.Struct):
    input_file_id: str
    endpoint: str
    completion_window: Literal["24h"]
    metadata: dict[str, str] | None = None


class File(NamedTuple):
    content: bytes
    filename: str
    purpose: str
    created_at: float


class OpenAIBatch(Batch):
    id_prefix = "batch_"
    default_model = "gpt-5-mini"

    def render(self, state: State, base_url: str) -> Json:
        script, created_at = self.script, int(self.created_at)
        ended_at = None if state.ended_at is None else int(state.ended_at)
        accepted = state.status not in ("validating", "failed")
        cancelling_at = int(self.cancel_asked_at) if self.cancel_asked_at else ended_at
        finalizing_at = created_at if script.phase == "finalizing" else ended_at
        error = {"code": self._error_code, "message": script.error_message, "param": None, "line": script.error_line}
        return {
            "id": self.id,
            "object": "batch",
            "endpoint": script.endpoint,
            "model": self.model,
            "errors": {"object": "list", "data": [error]} if state.status == "failed" else None,
            "input_file_id": self.input_file_id,
            "completion_window": "24h",
            "status": state.status,
            "output_file_id": self.named_file("output", state),
            "error_file_id": self.named_file("error", state),
            "created_at": created_at,
            "in_progress_at": created_at if accepted else None,
            "expires_at": created_at + WINDOW_SECONDS,
            "finalizing_at": finalizing_at if state.status in ("finalizing", "completed") else None,
            "completed_at": ended_at if state.status == "completed" else None,
            "failed_at": ended_at if state.status == "failed" else None,
            "expired_at": ended_at if state.status == "expired" else None,
            "cancelling_at": cancelling_at if state.status in ("cancelling", "cancelled") else None,
            "cancelled_at": ended_at if state.status == "cancelled" else None,
            "request_counts": {
                "total": script.requests if accepted else 0,
                "completed": state.succeeded,
                "failed": state.failed,
            },
            "metadata": script.metadata,
        }

    def named_file(self, role: str, state: State) -> str | None:
        return self.file_id(role) if self.has_file(role, state) else None

    def has_file(self, role: str, state: State) -> bool:
        if state.ended_at is None:
            return False
        lines = state.succeeded if role == "output" else self.script.requests - state.succeeded
        return role in self._replaced_files or (lines > 0 and state.status != "failed")

    def request_lines(self) -> bytes:
        url = self.script.endpoint
        return jsonl({"custom_id": id_, "method": "POST", "url": url, "body": body} for id_, body in self.requests())

    @property
    def _error_code(self) -> str:
        return self.script.error_code or "invalid_request"

    def _request_body(self, prompt: str) -> Json:
        if self.script.endpoint.endswith(("/embeddings", "/responses")):
            return {"model": self.model, "input": prompt}
        return {"model": self.model, "messages": [{"role": "user", "content": prompt}]}

    def _result_lines(self) -> Iterator[Json]:
        yield from (self._line(*pair) for pair in self._outcomes() if pair[1] not in ("failed", "unrun"))

    def _error_lines(self) -> Iterator[Json]:
        yield from (self._line(*pair) for pair in self._outcomes() if pair[1] in ("failed", "unrun"))

    def _line(self, request: Request, outcome: Outcome) -> Json:
        line = {"id": f"batch_req_{request.custom_id}", "custom_id": request.custom_id}
        if outcome == "unrun":
            ending = "cancelled" if self.script.ending == "cancelled" else "expired"
            error = {"code": f"batch_{ending}", "message": f"This request was not run before the batch was {ending}."}
            return line | {"response": None, "error": error}
        if outcome == "failed":
            status = STATUS_OF_CODE.get(self._error_code, 400)
            body = _error_body(ApiError(status, self.script.error_message, self._error_code))
        else:
            status, body = 200, answer(self.script.endpoint, request, outcome, int(self.created_at))
        response = {"status_code": status, "request_id": f"req_{request.custom_id}", "body": body}
        return line | {"response": response, "error": None}


class Job(OpenAIBatch):
    """A Mistral or Together batch. Its id is a UUID, and its request lines have no URL."""

    def request_lines(self) -> bytes:
        return jsonl(request._asdict() for request in self.requests())

    def _new_id(self) -> str:
        return str(uuid.uuid4())


class OpenAIAccount(Account):
    batch_type: ClassVar[type[Batch]] = OpenAIBatch
    base_path = "/v1"
    largest_page = 100
    line_type: ClassVar[type[RequestLine | BareLine]] = RequestLine
    fails_when_full = True  # or else it refuses the create call
    upload_prefix: ClassVar[str] = "file-"

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        super().__init__(root_url, key, clock)
        self.uploads: dict[str, File] = {}

    def _routes(self) -> Routes:
        return {
            f"POST {self.base_path}/batches": self._create,
            f"POST {self.base_path}/batches/([^/]+)/cancel": self._cancel,
            f"POST {self.base_path}/files": self._upload,
            f"GET {self.base_path}/batches": self._list,
            f"GET {self.base_path}/batches/([^/]+)": self._retrieve,
            f"GET {self.base_path}/files/([^/]+)": self._describe_file,
            f"GET {self.base_path}/files/([^/]+)/content": self._download,
        }

    def _download(self, call: Call, file_id: str) -> Reply:
        return Reply.file(self._file(file_id).content)

    def _admit(self, call: Call) -> None:
        sent = call.headers.get("authorization", "")
        if sent != f"Bearer {self.key}":
            raise ApiError(401, f"Incorrect API key provided: {sent.removeprefix('Bearer ')}.", "invalid_api_key")

    def _error_body(self, error: ApiError) -> Json:
        return _error_body(error)

    def _list(self, call: Call) -> Reply:
        page = self._listing.older(call.query.get("after"), self._limit(call))
        return Reply.json({"object": "list"} | self._page(call, *page))

    def _create(self, call: Call) -> Reply:
        creation = msgspec.json.decode(call.body, type=Creation)
        batch = self._start(creation.input_file_id, self._endpoint_of_lines(creation), metadata=creation.metadata)
        return Reply.json(self._show(call, batch, State("validating")))

    def _endpoint_of_lines(self, creation: Creation) -> str | None:
        """None where the lines choose."""
        return creation.endpoint

    def _start(self, file_id: str, endpoint: str | None, **given: Any) -> Batch:
        requests, found = read_input(self._file(file_id).content, self.line_type, endpoint)
        return self._submit(requests, input_file_id=file_id, **found | given)

    def _queue_is_full(self, limit: int) -> Script:
        if not self.fails_when_full:
            return super()._queue_is_full(limit)
        message = f"Enqueued token limit reached. Limit: {limit:,} enqueued tokens. Please try again later."
        return Script(
            ending="failed", phase="validating", duration=2, error_code="token_limit_exceeded", error_message=message
        )

    def _upload(self, call: Call) -> Reply:
        form = call.form
        if "file" not in form or form.get("purpose", Field()).content != b"batch":
            raise ApiError(400, "Send a multipart form with 'file' and 'purpose' set to 'batch'.")
        file_id = self.upload_prefix + secrets.token_hex(11)
        self.uploads[file_id] = File(form["file"].content, form["file"].filename, "batch", self.clock.now())
        return self._describe_file(call, file_id)

    def _describe_file(self, call: Call, file_id: str) -> Reply:
        return Reply.json(self._file_object(file_id, self._file(file_id)))

    def _file_object(self, file_id: str, file: File) -> Json:
        return {
            "id": file_id,
            "object": "file",
            "bytes": len(file.content),
            "created_at": int(file.created_at),
            "expires_at": int(file.created_at) + 30 * 24 * 3600,
            "filename": file.filename,
            "purpose": file.purpose,
            "status": "processed",
        }

    def _file(self, file_id: str) -> File:
        if file_id in self.uploads:
            return self.uploads[file_id]
        if batch := self._by_input.get(file_id):
            return File(batch.request_lines(), "requests.jsonl", "batch", batch.created_at)
        match file_id.split("-", 2):
            case ["file", "output" | "error" as role, batch_id]:
                batch = cast(OpenAIBatch, self._batch(batch_id))
                if batch.has_file(role, batch.state()):
                    content = batch.results if role == "output" else batch.errors
                    return File(content, f"{batch_id}_{role}.jsonl", "batch_output", batch.ends_at or 0)
        raise ApiError(404, f"No such File object: {file_id}")


def _error_body(error: ApiError) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    code = error.code or ("rate_limit_exceeded" if error.status == 429 else None)
    return {"error": {"message": error.message, "type": kind, "param": None, "code": code}}


def read_input(
    content: bytes, line_type: type[RequestLine | BareLine], endpoint: str | None
) -> tuple[list[Request], dict[str, Any]]:
    """The requests of an input file, and the members of a script that runs them or fails the batch."""
    found: dict[str, Any] = {"endpoint": endpoint} if endpoint else {}

    def failure(code: str, message: str, line: int | None) -> tuple[list[Request], dict[str, Any]]:
        error = {"error_code": code, "error_message": message, "error_line": line}
        return [], {"ending": "failed", "phase": "validating", **found, **error}

    if not content:
        return failure("empty_file", "The input file is empty.", None)
    requests: dict[str, Request] = {}
    for number, raw in enumerate(content.removesuffix(b"\n").split(b"\n"), 1):
        try:
            line: RequestLine | BareLine = msgspec.json.decode(raw, type=line_type)
        except msgspec.ValidationError as error:
            return failure("invalid_request", str(error), number)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return failure("invalid_json_line", "This line is not parseable as valid JSON.", number)
        if line.custom_id in requests:
            return failure("duplicate_custom_id", "The custom_id for this request is a duplicate.", number)
        if isinstance(line, RequestLine) and line.url != (endpoint or line.url):
            return failure("url_mismatch", "The URL of this request does not match the batch's endpoint.", number)
        requests[line.custom_id] = Request(line.custom_id, line.body)
        if number == 1:
            found = {"endpoint": getattr(line, "url", endpoint), "model": line.body.get("model")}
    return list(requests.values()), found
