"""Amazon Bedrock's model invocation jobs. A script's `model` picks the model family."""

import json
import secrets
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

import msgspec

from ..clock import Clock
from . import cloud_models as models
from .account import Routes
from .batch import Outcome, Request, State, jsonl
from .cloud import BUCKET, CloudBatch, without_nulls
from .s3 import REGION, S3Account
from .script import Script
from .wire import ApiError, Call, Json, Reply, rfc_3339

AWS_ACCOUNT = "123456789012"
STATES = {
    "validating": "Validating",
    "queued": "Scheduled",
    "cancelling": "Stopping",
    "completed": "Completed",
    "failed": "Failed",
    "expired": "PartiallyCompleted",
    "cancelled": "Stopped",
}
ERROR_TYPES = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
}
S3_URI = r"^s3://[a-z0-9][-.a-z0-9]{1,61}[a-z0-9](/[-!_*'().a-zA-Z0-9]+)*/?\Z"


class Place(msgspec.Struct):
    uri: Annotated[str, msgspec.Meta(pattern=S3_URI, max_length=1024)] = msgspec.field(name="s3Uri")


class Creation(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    job_name: Annotated[str, msgspec.Meta(pattern=r"^[a-zA-Z0-9][a-zA-Z0-9+.-]{0,62}\Z")]
    role_arn: Annotated[str, msgspec.Meta(pattern=r"^arn:aws:iam::[0-9]{12}:role/.+")]
    model_id: Annotated[str, msgspec.Meta(min_length=1)]
    input_data_config: Annotated[dict[Literal["s3InputDataConfig"], Place], msgspec.Meta(min_length=1)]
    output_data_config: Annotated[dict[Literal["s3OutputDataConfig"], Place], msgspec.Meta(min_length=1)]
    client_request_token: Annotated[str, msgspec.Meta(pattern=r"^[a-zA-Z0-9](-*[a-zA-Z0-9]){0,255}\Z")] | None = None
    timeout_duration_in_hours: Annotated[int, msgspec.Meta(ge=24, le=168)] = 72
    model_invocation_type: Literal["InvokeModel", "Converse"] = "InvokeModel"
    tags: list[dict[Literal["key", "value"], str]] = []
    vpc_config: Json = {}


class Record(Request):
    @property
    def prompt(self) -> str:
        return str(self.body.get("inputText") or super().prompt)


class BedrockBatch(CloudBatch):
    scheme = "s3"
    default_model = "anthropic.claude-haiku-4-5-20251001-v1:0"
    shows_queue = True
    has_counts = True  # Older jobs have them in their manifest only.

    def _new_id(self) -> str:
        return secrets.token_hex(6)

    @property
    def folder(self) -> str:
        return f"{self.output_uri.rstrip('/')}/{self.id}/"

    def render(self, state: State, base_url: str) -> Json:
        hours = self.creation.get("timeoutDurationInHours", 72)
        never_started = state.status == "expired" and not state.succeeded + state.failed
        job = {
            "jobName": self.creation.get("jobName", f"sandbox-{self.id}"),
            "modelId": f"arn:aws:bedrock:{REGION}::foundation-model/{self.model}",
            "clientRequestToken": self.creation.get("clientRequestToken"),
            "roleArn": self.creation.get("roleArn", f"arn:aws:iam::{AWS_ACCOUNT}:role/batch"),
            "status": "Expired" if never_started else STATES.get(state.status, "InProgress"),
            "message": self.script.error_message if state.status == "failed" else None,
            "submitTime": rfc_3339(self.created_at),
            "lastModifiedTime": rfc_3339(state.ended_at or self.created_at),
            "endTime": rfc_3339(state.ended_at),
            "inputDataConfig": {"s3InputDataConfig": {"s3Uri": self.input_file_id}},
            "outputDataConfig": {"s3OutputDataConfig": {"s3Uri": self.output_uri}},
            "timeoutDurationInHours": hours,
            "jobExpirationTime": rfc_3339(self.created_at + hours * 3600),
            "modelInvocationType": self.creation.get("modelInvocationType", "InvokeModel"),
        }
        return without_nulls(job) | (self._counts(state) if self.has_counts else {})

    def request_lines(self) -> bytes:
        return jsonl({"recordId": record_id, "modelInput": body} for record_id, body in self.requests())

    def _counts(self, state: State) -> Json:
        return {
            "totalRecordCount": 0 if state.status in ("validating", "failed") else self.script.requests,
            "processedRecordCount": state.succeeded + state.failed,
            "successRecordCount": state.succeeded,
            "errorRecordCount": state.failed,
        }

    def _written(self) -> dict[str, bytes]:
        state, name = self.state(), self.input_file_id.rstrip("/").rpartition("/")[2].removesuffix(".jsonl")
        if not state.succeeded + state.failed:
            return {}
        shards = self._sharded() if state.ended_at is not None else []
        files = {f"{name}{f'-{number}' if number else ''}.jsonl.out": shard for number, shard in enumerate(shards)}
        return files | {"manifest.json.out": json.dumps(self._counts(state)).encode()}

    def _request_body(self, prompt: str) -> Json:
        if "anthropic" in self.model:
            return models.claude_request(prompt, "bedrock-2023-05-31")
        if "titan" in self.model:
            return {"inputText": prompt}
        return (
            {"messages": [{"role": "user", "content": [{"text": prompt}]}]}
            if "nova" in self.model
            else {"prompt": prompt}
        )

    def _result_lines(self) -> Iterator[Json]:
        for request, outcome in self._outcomes():
            line = {"modelInput": request.body, "recordId": request.custom_id}
            if outcome == "failed":
                yield line | {"error": {"errorCode": 400, "errorMessage": self.script.error_message}}
            elif outcome != "unrun":
                yield line | {"modelOutput": self._output(Record(*request), outcome)}

    def _output(self, request: Request, outcome: Outcome) -> Json:
        if "nova" in self.model or self.creation.get("modelInvocationType") == "Converse":
            return models.converse_reply(request, outcome)
        if "anthropic" in self.model:
            return models.claude_reply(request, outcome, self.model)
        if "titan-embed" in self.model:
            vector = models.vector(outcome, request.body.get("dimensions"))
            return {"embedding": vector, "embeddingsByType": {"float": vector}, "inputTextTokenCount": 20}
        if "titan" in self.model:
            return models.titan_text_reply(request, outcome)
        if "llama" in self.model:
            return models.llama_reply(request, outcome)
        return {"outputs": [{"text": request.echo(outcome), "stop_reason": "stop"}]}


class BedrockAccount(S3Account):
    batch_type = BedrockBatch
    largest_page = 1_000

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        super().__init__(root_url, key, clock)
        self.aws_account = AWS_ACCOUNT
        self.min_records = 100
        self.max_unfinished: int | None = None  # Its quota of jobs.
        role = f"arn:aws:iam::{AWS_ACCOUNT}:role/batch"
        self.settings = {"region": REGION, "role_arn": role, "bucket": f"s3://{BUCKET}/batches"}

    def arn_of(self, batch_id: str) -> str:
        return f"arn:aws:bedrock:{REGION}:{self.aws_account}:model-invocation-job/{batch_id}"

    def _routes(self) -> Routes:
        return {
            "GET /model-invocation-jobs": self._list,
            "POST /model-invocation-job": self._create,
            "GET /model-invocation-job/([^/]+)": lambda call, arn: self._retrieve(call, self._id_in(arn)),
            "POST /model-invocation-job/([^/]+)/stop": self._stop_job,
            **super()._routes(),
        }

    def _service(self, call: Call) -> str:
        return "bedrock" if call.path.startswith("/model-invocation-job") else "s3"

    def _error_body(self, error: ApiError) -> Json:
        return {"Message" if error.status == 403 else "message": error.message}

    def _refuse(self, error: ApiError) -> Reply:
        reply, kind = super()._refuse(error), error.code or ERROR_TYPES.get(error.status, "InternalServerException")
        return msgspec.structs.replace(reply, headers=reply.headers | {"x-amzn-errortype": f"{kind}:http://internal/"})

    def _show(self, call: Call, item: object, state: State | None = None) -> object:
        shown = super()._show(call, item, state)
        return (
            {"jobArn": self.arn_of(item.id), **shown}
            if isinstance(item, CloudBatch) and isinstance(shown, dict)
            else shown
        )

    def _id_in(self, arn: str) -> str:
        if not arn.startswith("arn:"):
            raise ApiError(400, "The provided ARN is invalid.")
        if arn != self.arn_of(batch_id := arn.rpartition("/")[2]):
            raise ApiError(403, "You don't have access to the specified resource.")
        return batch_id

    def _list(self, call: Call) -> Reply:
        query = call.query

        def wanted(job: Json) -> bool:
            after = datetime.fromisoformat(query.get("submitTimeAfter", "2000-01-01T00:00:00Z"))
            is_named = query.get("nameContains", "") in job["jobName"]
            has_status = query.get("statusEquals") in (None, job["status"])
            return is_named and has_status and datetime.fromisoformat(job["submitTime"]) > after

        jobs, token = self._job_page(
            call,
            query.get("nextToken"),
            self._limit(call, "maxResults"),
            wanted if query.keys() & {"nameContains", "statusEquals", "submitTimeAfter"} else None,
            newest_first=query.get("sortOrder") == "Descending",
        )
        return Reply.json(without_nulls({"invocationJobSummaries": jobs, "nextToken": token}))

    def _create(self, call: Call) -> Reply:
        asked = msgspec.json.decode(call.body, type=Creation)
        earlier = [each for each in self.created if isinstance(each, CloudBatch)]
        for each in earlier:
            if asked.client_request_token and each.creation.get("clientRequestToken") == asked.client_request_token:
                return Reply.json({"jobArn": self.arn_of(each.id)})
        if any(each.creation["jobName"] == asked.job_name for each in earlier):
            raise ApiError(400, "The provided job name is currently in use.", "ConflictException")
        if self.max_unfinished is not None and sum(not each.has_ended for each in earlier) >= self.max_unfinished:
            self._queue_is_full(self.max_unfinished)
        source, target = asked.input_data_config["s3InputDataConfig"], asked.output_data_config["s3OutputDataConfig"]
        in_folder = [uri for uri in self.objects(source.uri.rstrip("/") + "/") if uri.endswith(".jsonl")]
        rows = self._rows_in(in_folder or [source.uri])
        problem = None
        if rows is None or not all(isinstance(row.get("modelInput"), dict) for row in rows):
            rows, problem = [], "The input could not be read as JSONL records."
        elif len(rows) < self.min_records:
            problem = f"The job contains fewer records ({len(rows)}) than the required minimum of {self.min_records}."
        requests = [Record(row.get("recordId") or secrets.token_hex(6)[:11].upper(), row["modelInput"]) for row in rows]
        given = {"input_file_id": source.uri, "model": asked.model_id}
        batch = self._start(requests, json.loads(call.body), target.uri, problem, **given)
        return Reply.json({"jobArn": self.arn_of(batch.id)})

    def _queue_is_full(self, limit: int) -> Script:
        raise ApiError(400, "You have reached the quota of jobs for this model.", "ServiceQuotaExceededException")

    def _stop_job(self, call: Call, arn: str) -> Reply:
        self._stop(self._batch(self._id_in(arn)), "ConflictException")
        return Reply.json({})
