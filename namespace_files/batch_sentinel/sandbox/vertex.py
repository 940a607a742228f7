"""Vertex AI's batch prediction jobs. A script's `model` picks the model family."""

import json
import re
import secrets
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import msgspec

from ..clock import Clock
from . import cloud_models as models
from .account import Routes
from .batch import Outcome, Request, State, jsonl
from .cloud import BUCKET, CloudBatch, without_nulls
from .cloud_storage import GoogleAccount
from .gemini import gemini_reply, gemini_request
from .script import Script
from .wire import ApiError, Call, Json, Reply, rfc_3339

REGION = "us-central1"
STATES = {
    "validating": "PENDING",
    "queued": "QUEUED",
    "cancelling": "CANCELLING",
    "completed": "SUCCEEDED",
    "failed": "FAILED",
    "expired": "EXPIRED",
    "cancelled": "CANCELLED",
}
ID_MEMBERS = ("key", "custom_id", "id")
FILTER = r'(?:labels\.([\w-]+)|display_?[nN]ame) ?= ?"?([^"]*)"?'
Uri = Annotated[str, msgspec.Meta(pattern="^gs://")]
LabelKey = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_-]{0,62}\Z")]
LabelValue = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9_-]{0,63}\Z")]


class Source(msgspec.Struct):
    uris: Annotated[list[Uri], msgspec.Meta(min_length=1)]


class Destination(msgspec.Struct, rename="camel"):
    output_uri_prefix: Uri


class Input(msgspec.Struct, rename="camel"):
    instances_format: Literal["jsonl"]
    gcs_source: Source


class Output(msgspec.Struct, rename="camel"):
    predictions_format: Literal["jsonl"]
    gcs_destination: Destination


class Creation(msgspec.Struct, rename="camel"):
    display_name: Annotated[str, msgspec.Meta(min_length=1, max_length=128)]
    model: Annotated[str, msgspec.Meta(pattern=r"(^|/)publishers/\w+/models/.")]
    input_config: Input
    output_config: Output
    labels: Annotated[dict[LabelKey, LabelValue], msgspec.Meta(max_length=64)] = {}


class VertexBatch(CloudBatch):
    scheme = "gs"
    default_model = "gemini-2.5-flash"
    shows_queue = True
    repeats_ids = True  # Google does not promise that for Gemini.

    def __init__(self, script: Script, clock: Clock, submitted: Sequence[Request] = ()) -> None:
        super().__init__(script, clock, submitted)
        self._embeds_rows = self.model.startswith("text-")  # The older embedding models, whose row is the request.
        # The member of a row that has its id, if there is one.
        self.id_member = None if self._embeds_rows else "custom_id" if "claude" in self.model else "key"

    def _new_id(self) -> str:
        return str(10**18 + secrets.randbelow(10**18))

    @property
    def folder(self) -> str:
        return f"{self.output_uri.rstrip('/')}/prediction-model-{rfc_3339(self.created_at)}-{self.id[-6:]}/"

    def render(self, state: State, base_url: str) -> Json:
        has_started = state.status not in ("validating", "queued", "failed")
        left = self.script.requests - state.succeeded - state.failed
        counts = {"successfulCount": state.succeeded, "failedCount": state.failed, "incompleteCount": left}
        errors = {
            "failed": {"code": 3, "message": self.script.error_message},
            "cancelled": {"code": 1, "message": "CANCELED"},
        }
        return without_nulls(
            {
                "displayName": self.creation.get("displayName", "sandbox"),
                "model": f"publishers/{'anthropic' if 'claude' in self.model else 'google'}/models/{self.model}",
                "inputConfig": {"instancesFormat": "jsonl", "gcsSource": {"uris": [self.input_file_id]}},
                "outputConfig": {"predictionsFormat": "jsonl", "gcsDestination": {"outputUriPrefix": self.output_uri}},
                "outputInfo": {"gcsOutputDirectory": self.folder.rstrip("/")} if has_started else None,
                "state": f"JOB_STATE_{STATES.get(state.status, 'RUNNING')}",
                "error": errors.get(state.status),
                "completionStats": {name: str(n) for name, n in counts.items() if n} if has_started else None,
                "createTime": rfc_3339(self.created_at),
                "startTime": rfc_3339(self.created_at) if has_started else None,
                "updateTime": rfc_3339(state.ended_at or self.created_at),
                "endTime": rfc_3339(state.ended_at),
                "labels": self.creation.get("labels") or self.script.metadata,
            }
        )

    def request_lines(self) -> bytes:
        return jsonl(
            self._id(each) | (each.body if self._embeds_rows else {"request": each.body}) for each in self.requests()
        )

    def _id(self, request: Request) -> Json:
        return {self.id_member: request.custom_id} if self.id_member and request.custom_id else {}

    def _written(self) -> dict[str, bytes]:
        """The chunks overlap each other and the final files, which only a job that reaches its end writes."""
        state, lines = self.state(), self.results.splitlines(keepends=True)
        if state.ended_at is None or not lines:
            return {}
        chunks = [lines[: len(lines) // 2 + 1], [], lines[len(lines) // 2 :]]
        files = {f"incremental_predictions/predictions-chunked-{n}.jsonl": b"".join(c) for n, c in enumerate(chunks)}
        if state.status != "completed":
            return files
        names = ["predictions"] if self.shards == 1 else [f"predictions_{n + 1:04}" for n in range(self.shards)]
        return files | {f"{name}.jsonl": shard for name, shard in zip(names, self._sharded(), strict=True)}

    def _request_body(self, prompt: str) -> Json:
        if "claude" in self.model:
            return models.claude_request(prompt, "vertex-2023-10-16")
        if "embedding" in self.model:
            return {"content": prompt if self._embeds_rows else {"parts": [{"text": prompt}]}}
        return gemini_request(prompt)

    def _result_lines(self) -> Iterator[Json]:
        error = json.dumps({"error": {"code": 400, "message": self.script.error_message, "status": "INVALID_ARGUMENT"}})
        for number, (request, outcome) in enumerate(self._outcomes()):
            if outcome == "unrun":
                continue
            status = f"Bad Request: {error}" if outcome == "failed" else ""
            named = self._id(request) if self.repeats_ids else {}
            if self._embeds_rows:
                statistics = {"token_count": 20, "truncated": outcome == "truncated"}
                predictions = (
                    [] if status else [{"embeddings": {"statistics": statistics, "values": models.vector(outcome)}}]
                )
                yield {"instance": named | request.body, "predictions": predictions, "status": status}
            else:
                row = named | {"status": status, "processed_time": rfc_3339(self.created_at + number / 1000)}
                echo = {} if "claude" in self.model else {"request": _as_echoed(request.body)}
                yield row | echo | {"response": {} if status else self._response(request, outcome)}

    def _response(self, request: Request, outcome: Outcome) -> Json:
        if "claude" in self.model:
            return models.claude_reply(request, outcome, self.model)
        if "embedding" not in self.model:
            return gemini_reply(request, outcome)
        response = {"embedding": {"values": models.vector(outcome)}, "usageMetadata": {"promptTokenCount": 20}}
        return response | {"truncated": True} if outcome == "truncated" else response


def _as_echoed(value: object) -> object:
    """With its members sorted, and with a null for a member that other rows may have."""
    if isinstance(value, dict):
        members = ({"fileData": None} if "text" in value else {}) | value
        return {name: _as_echoed(members[name]) for name in sorted(members)}
    return list(map(_as_echoed, value)) if isinstance(value, list) else value


class VertexAccount(GoogleAccount):
    batch_type = VertexBatch
    largest_page = 100

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        super().__init__(root_url, key, clock)
        self.project_number = "123456789012"  # Replies name the project by it.
        self.settings = {"project": "sandbox", "region": REGION, "bucket": f"gs://{BUCKET}/batches"}

    def name_of(self, batch_id: str) -> str:
        return f"projects/{self.project_number}/locations/{REGION}/batchPredictionJobs/{batch_id}"

    def _routes(self) -> Routes:
        jobs = (
            f"/v1/projects/(?:{self.settings['project']}|{self.project_number})/locations/{REGION}/batchPredictionJobs"
        )
        return {
            f"GET {jobs}": self._list,
            f"POST {jobs}": self._create,
            f"GET {jobs}/([^/]+)": self._retrieve,
            f"POST {jobs}/([^/]+):cancel": self._cancel,
            **super()._routes(),
        }

    def _show(self, call: Call, item: object, state: State | None = None) -> object:
        shown = super()._show(call, item, state)
        return (
            {"name": self.name_of(item.id), **shown}
            if isinstance(item, CloudBatch) and isinstance(shown, dict)
            else shown
        )

    def _list(self, call: Call) -> Reply:
        terms = [re.fullmatch(FILTER, term) for term in call.query.get("filter", "").split(" AND ") if term]
        if not all(terms):
            raise ApiError(400, "The sandbox filters only by labels and by display_name.")

        def wanted(job: Json) -> bool:
            pairs = (term.groups() for term in terms if term)
            return all((job.get("labels", {}).get(key) if key else job["displayName"]) == value for key, value in pairs)

        limit = self._limit(call, "pageSize")
        jobs, token = self._job_page(call, call.query.get("pageToken"), limit, wanted if terms else None)
        return Reply.json(without_nulls({"batchPredictionJobs": jobs or None, "nextPageToken": token}))

    def _create(self, call: Call) -> Reply:
        asked = msgspec.json.decode(call.body, type=Creation)
        uris, model = asked.input_config.gcs_source.uris, asked.model.rpartition("/")[2]
        rows = self._rows_in(uris) or []
        id_member = next((name for name in ID_MEMBERS if any(name in row for row in rows)), None)
        requests = [Request(row.pop(id_member or "", ""), row.get("request", row)) for row in rows]
        problem = None if rows else "The input could not be read as JSONL rows."
        target = asked.output_config.gcs_destination.output_uri_prefix
        batch = self._start(requests, json.loads(call.body), target, problem, input_file_id=uris[0], model=model)
        assert isinstance(batch, VertexBatch)
        batch.id_member = id_member
        return Reply.json(self._show(call, batch, State("validating")))

    def _queue_is_full(self, limit: int) -> Script:
        raise ApiError(429, "Quota exceeded for the number of concurrent batch prediction jobs.")

    def _cancel(self, call: Call, batch_id: str) -> Reply:
        self._stop(self._batch(batch_id), "FAILED_PRECONDITION")
        return Reply.json({})
