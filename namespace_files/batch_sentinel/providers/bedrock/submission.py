"""Bedrock's input rules and create call. Its quotas differ by model, so the limits are the lowest usual ones."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ...model.batch import KEY_METADATA
from ...model.decoding import member
from ...model.failures import ErrorReport
from ...model.marks import mark_in
from ...text import one_line
from ...times import iso
from ..anthropic.hosted import CLAUDE, MODEL_IN_LINE, check_hosted
from ..base import Page
from ..cloud_submission import CloudSubmission, attempt_of, output_of
from ..submission import NO_CONTENT, Json, LineProblems, Traits, Upload, misplaced, objects_in, post_once
from . import jobs

if TYPE_CHECKING:
    from ...transport.connection import Connection

_INVOKE, _CONVERSE = "InvokeModel", "Converse"
# It includes the time in the queue.
_TIMEOUT_HOURS = 72
_LONGEST_NAME = 63
_BLOCKS = '{"role":"user","content":[{"text":…}]}'
_NOT_IN_CONVERSE = {
    "max_tokens": "Use inferenceConfig.maxTokens.",
    "temperature": "Move it into inferenceConfig.",
    "tools": "Use toolConfig.",
    **MODEL_IN_LINE,
}
_OF_NOVA = {"model", "messages", "system", "inferenceConfig", "toolConfig"}
# The start of a model's id, after any region or ARN. An opaque ARN has none.
_MAKER = re.compile(r"(?:^|[./])(amazon\.(?:nova|titan-embed|titan)(?=-)|(?:anthropic|meta|mistral|cohere)(?=\.))")
_TITAN_EMBED = "amazon.titan-embed"


def _check_converse(body: Json) -> LineProblems:
    if not (body["messages"] and isinstance(body["messages"], list)):
        yield "missing_messages", "The modelInput needs a list of messages."
        return
    for message in body["messages"]:
        role, blocks = member(message, "role"), member(message, "content")
        if not (isinstance(blocks, list) and all(isinstance(each, dict) and "type" not in each for each in blocks)):
            yield "invalid_message", f"Write each message as {_BLOCKS}."
        elif role not in ("user", "assistant"):
            yield "invalid_role", 'The role must be user or assistant. Put instructions in "system":[{"text":…}].'
        elif role == "user" and blocks in ([], [{"text": ""}]):
            yield NO_CONTENT
    if body.get("system") is not None and objects_in(body["system"]) != body["system"]:
        yield "invalid_message", 'Write system as [{"text":…}].'
    yield from misplaced(body, _NOT_IN_CONVERSE)


def _check_text(name: str) -> Callable[[Json], LineProblems]:
    def check(body: Json) -> LineProblems:
        if name in body and not (body[name] and isinstance(body[name], str)):
            yield "invalid_input", f"The {name} is empty, or is not text. Fill it in, or leave the request out."
        yield from misplaced(body, MODEL_IN_LINE)

    return check


class _Family(NamedTuple):
    check: Callable[[Json], LineProblems]
    token_limit: tuple[str, ...] | None
    title: str
    makers: tuple[str, ...] = ()  # Of the models that take it. Empty for every chat model.
    invocation: str = _INVOKE

    def suits(self, model: str) -> bool:
        if not (maker := _MAKER.search(model)):
            return True
        return maker[1] in self.makers if self.makers else maker[1] != _TITAN_EMBED


_CLAUDE = _Family(lambda body: check_hosted(body, "bedrock-2023-05-31"), ("max_tokens",), "Claude", ("anthropic",))
_ANY_MODEL = _Family(_check_converse, ("inferenceConfig", "maxTokens"), "a chat model", invocation=_CONVERSE)
_NOVA = _ANY_MODEL._replace(title="Nova", makers=("amazon.nova",), invocation=_INVOKE)
_OLDER_NOVA = _NOVA._replace(token_limit=("inferenceConfig", "max_new_tokens"))
_TITAN_TEXT = _Family(
    _check_text("inputText"), ("textGenerationConfig", "maxTokenCount"), "Titan text", ("amazon.titan",)
)
_TITAN_EMBEDDINGS = _TITAN_TEXT._replace(token_limit=None, title="Titan", makers=("amazon.titan", _TITAN_EMBED))
_LLAMA = _Family(_check_text("prompt"), ("max_gen_len",), "Llama", ("meta",))


def _family(body: Json) -> _Family | None:
    """None if its answers could not be checked. The model can be absent, or an ARN that says nothing."""
    model = str(body.get("model") or "")
    if "anthropic_version" in body or ("anthropic." in model and "max_tokens" in body):
        return _CLAUDE
    if "messages" in body:
        if member(body.get("inferenceConfig"), "max_new_tokens") is not None:
            return _OLDER_NOVA
        return _NOVA if "schemaVersion" in body or ("amazon.nova" in model and body.keys() <= _OF_NOVA) else _ANY_MODEL
    if "inputText" in body or "inputImage" in body:
        return _TITAN_TEXT if "textGenerationConfig" in body or "titan-text" in model else _TITAN_EMBEDDINGS
    may_be_llama = not model or "llama" in model or "application-inference-profile/" in model
    return _LLAMA if "prompt" in body and may_be_llama else None


def _job_name(metadata: dict[str, str], attempt: str) -> str:
    """Bedrock refuses a name that is in use, so two machines that race under one key cannot both create a job."""
    key, mark = metadata[KEY_METADATA], mark_in(metadata)
    end = f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:8]}-{attempt}"
    readable = re.sub("[^A-Za-z0-9]+", "-", mark.key if mark else key)[: _LONGEST_NAME - len(end) - 1]
    return f"{readable.rstrip('-')}-{end}".lstrip("-")


class BedrockSubmission(CloudSubmission):
    name = "bedrock"
    title = "Amazon Bedrock"
    line_shape = "recordId and modelInput"
    parameters_member = "modelInput"
    id_member = "recordId"
    min_requests = 100
    max_requests = 50_000
    needed_settings = ("role_arn", "bucket")
    shaping_members = frozenset({"toolChoice", "inputSchema", "name", "outputConfig", "embeddingConfig"})

    def check(self, request: Json, parameters: Json) -> LineProblems:
        family, model = _family(parameters), str(parameters.get("model") or "")
        if family and not family.suits(model):
            yield "wrong_family", f"The modelInput is for {family.title}, and the model is {one_line(model, 100)}."
        elif family:
            yield from family.check(request[self.parameters_member])
        else:
            instead = f'Use the Converse format, which any chat model takes: {{"messages":[{_BLOCKS}]}}.'
            yield "unknown_model_family", f"Batch Sentinel could not check the answers to this modelInput. {instead}"

    def traits(self, request: Json, parameters: Json) -> Traits:
        return Traits(endpoint=family.invocation if (family := _family(parameters)) else None)

    def token_limit_at(self, request: Json, parameters: Json) -> tuple[str, ...] | None:
        return family.token_limit if (family := _family(parameters)) else None

    def shapes_its_answer(self, parameters: Json) -> bool:
        return bool(
            parameters.get("toolConfig") or parameters.get("outputConfig") or CLAUDE.shapes_its_answer(parameters)
        )

    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        attempt = attempt_of(str(file_id))
        job = {
            "jobName": _job_name(metadata, attempt),
            "roleArn": connection.cloud.role_arn,
            "clientRequestToken": jobs.as_token(metadata, attempt.rpartition("-")[2]),
            "modelId": file.model,
            "inputDataConfig": {"s3InputDataConfig": {"s3Uri": file_id}},
            "outputDataConfig": {"s3OutputDataConfig": {"s3Uri": output_of(str(file_id))}},
            "timeoutDurationInHours": _TIMEOUT_HOURS,
            **({"modelInvocationType": _CONVERSE} if file.endpoint == _CONVERSE else {}),
        }
        # The reply has only the ARN. A second call for the rest could fail, and would then pass for a refusal.
        arn = member(post_once(connection, "/model-invocation-job", json=job), "jobArn")
        return job | {"jobArn": arn, "status": "Submitted", "submitTime": iso(connection.now())}

    def means_full_queue(self, status: int, report: ErrorReport) -> bool:
        return report.code == "ServiceQuotaExceededException"

    def cancel(self, connection: Connection, batch_id: str) -> None:
        connection.request("POST", f"{jobs.path_of(connection, batch_id)}/stop")

    def _page_of(self, connection: Connection, work: str, cursor: str | None) -> Page:
        return jobs.page(connection, cursor, name=work)

    def _input_of(self, job: Any) -> object:
        return member(job, "inputDataConfig", "s3InputDataConfig", "s3Uri")
