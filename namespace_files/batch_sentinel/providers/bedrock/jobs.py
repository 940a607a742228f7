"""Listing and reading Bedrock's jobs. A batch's id is the end of its ARN, and a call needs the whole ARN."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import msgspec

from ...errors import Failure, ProviderError, TransientError
from ...model.batch import ENDED, Batch, State
from ...model.decoding import member
from ...model.names import as_name, in_name
from ...text import one_line
from ...times import DAY, HOUR, epoch_seconds
from ..base import Count, Page
from ..cloud import never_here, shown_uri
from ..replies import batch_errors, creation_time, page_by_token, segment, shaped, shown, shown_metadata, unreadable
from . import JOB_ARN, MANIFEST

if TYPE_CHECKING:
    from ...transport.connection import Connection

_STATES = {
    "Submitted": State.VALIDATING,
    "Validating": State.VALIDATING,
    "Scheduled": State.RUNNING,
    "InProgress": State.RUNNING,
    "Stopping": State.CANCELLING,
    "Stopped": State.CANCELLED,
    "Completed": State.COMPLETED,
    "PartiallyCompleted": State.EXPIRED,  # It ran out of time.
    "Expired": State.EXPIRED,  # It never started.
    "Failed": State.FAILED,
}
_MAX_MANIFEST_BYTES = 64_000
# What the ARNs of a connection's jobs start with. It holds the number of the AWS account, which no setting gives.
_ARN_PREFIXES: WeakKeyDictionary[Connection, str] = WeakKeyDictionary()


class _Place(msgspec.Struct):
    uri: str = msgspec.field(name="s3Uri")


class _Input(msgspec.Struct):
    place: _Place = msgspec.field(name="s3InputDataConfig")


class _Output(msgspec.Struct):
    place: _Place = msgspec.field(name="s3OutputDataConfig")


class _Counts(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True):
    total_record_count: Count | None = None
    processed_record_count: Count | None = None
    success_record_count: Count | None = None
    error_record_count: Count | None = None


class _Job(_Counts):
    job_arn: str
    submit_time: Any
    input_data_config: _Input
    output_data_config: _Output
    status: str = "not given"
    job_name: Any = None
    model_id: Any = None
    client_request_token: Any = None
    role_arn: Any = None
    message: str | None = None
    last_modified_time: Any = None
    end_time: Any = None
    job_expiration_time: Any = None
    timeout_duration_in_hours: Count | None = None
    model_invocation_type: Any = None
    manifest: _Counts | None = None  # We add it to a job that has ended without counts.


def page(connection: Connection, cursor: str | None, size: int = 1_000, name: str | None = None) -> Page:
    query: dict[str, Any] = {"maxResults": size, "nextToken": cursor, "nameContains": name}
    reply = connection.get_json("/model-invocation-jobs", query | {"sortBy": "CreationTime", "sortOrder": "Descending"})
    found = page_by_token(reply, "invocationJobSummaries", "nextToken")
    if arn := next(filter(None, (re.fullmatch(JOB_ARN, str(member(each, "jobArn"))) for each in found.items)), None):
        _ARN_PREFIXES[connection] = arn[1]
    return found


def path_of(connection: Connection, name: str) -> str:
    """Of a job, by its ARN or its id."""
    if arn := re.fullmatch(JOB_ARN, name):
        if arn[2] != connection.cloud.region:
            raise never_here(f"The job is in {arn[2]}, and this account is in {connection.cloud.region}")
        return f"/model-invocation-job/{segment(name)}"
    if not re.fullmatch("[a-z0-9]{12}", name):
        raise never_here("That is neither the ARN of a Bedrock job nor its last 12 characters", "Check the id.")
    if connection not in _ARN_PREFIXES:
        first = page(connection, None, 10)
        if first.next_cursor and connection not in _ARN_PREFIXES:
            page(connection, first.next_cursor)
    if connection not in _ARN_PREFIXES:
        raise ProviderError(Failure.NOT_FOUND, f"This account lists no job in {connection.cloud.region}")
    return f"/model-invocation-job/{segment(_ARN_PREFIXES[connection] + name)}"


def retrieve(connection: Connection, name: str) -> Any:
    job = shaped(connection.get_json(path_of(connection, name)), _Job, "The batch")
    batch = _described(job)
    if batch.ended and batch.total is None and batch.output_file and not batch.never_ran:
        job.manifest = _manifest(connection, batch, batch.output_file + MANIFEST)
    return msgspec.to_builtins(job)


def _manifest(connection: Connection, batch: Batch, uri: str) -> _Counts | None:
    """If it cannot be read, the counts stay unknown. An outage fails the poll, so that the next one tries again."""
    storage = connection.storage
    try:
        if not any(each.uri == uri and each.size <= _MAX_MANIFEST_BYTES for each in storage.list(uri, batch)):
            return None
        return msgspec.json.decode(connection.with_retries(lambda: b"".join(storage.read(uri))), type=_Counts)
    except TransientError:
        raise
    except (ProviderError, ValueError):
        return None


def as_token(metadata: Mapping[str, str], number: str) -> str:
    """Bedrock does not return a job's tags, but returns this. It also ignores a second call with the same one."""
    return f"{as_name(metadata).rpartition(' ')[2].encode().hex()}-{number}"


def _in_token(token: object) -> dict[str, str]:
    try:
        return in_name(bytes.fromhex(str(token).partition("-")[0]).decode())
    except ValueError:
        return {}


def describe(readback: Any) -> Batch:
    return _described(shaped(readback, _Job, "The batch"))


def _described(job: _Job) -> Batch:
    if not (arn := re.fullmatch(JOB_ARN, job.job_arn)):
        raise unreadable("The batch", "its `jobArn` is not the ARN of a model invocation job")
    state, created_at = _STATES.get(job.status, State.UNKNOWN), creation_time(job.submit_time)
    ended_at = epoch_seconds(job.end_time or job.last_modified_time) if state in ENDED else None
    hours, never_started = job.timeout_duration_in_hours, job.status == "Expired"
    # Jobs can share an output URI. Each writes to a folder of its own in it.
    folder = None if never_started else shown_uri(f"{job.output_data_config.place.uri.rstrip('/')}/{arn[3]}/")
    total, succeeded, failed = _counted(job.manifest or job, state)
    return Batch(
        id=arn[3],
        state=state,
        status=one_line(job.status, 40),
        created_at=created_at,
        phase_since=created_at if state in (State.VALIDATING, State.RUNNING) else ended_at,
        ended_at=ended_at,
        deadline=epoch_seconds(job.job_expiration_time) or (created_at + hours * HOUR if hours else None),
        longest_run=7 * DAY,
        total=total,
        succeeded=0 if never_started else succeeded,
        failed=failed,
        model=shown(re.sub(r"^arn:.*:(foundation-model|inference-profile)/", "", str(job.model_id or "")), 200),
        metadata=shown_metadata(job.job_name and {"job_name": job.job_name}) | _in_token(job.client_request_token),
        errors=batch_errors([{"message": job.message}]) if state is State.FAILED and job.message else (),
        queued=job.status == "Scheduled",
        input_files=(shown_uri(job.input_data_config.place.uri),),
        output_file=folder,
        error_file=folder,
    )


def _counted(counts: _Counts, state: State) -> tuple[int | None, int | None, int | None]:
    """A total of 0 means that the input has not been read, as when the job fails its validation."""
    if not counts.total_record_count and state is not State.FAILED:
        return None, None, None
    return counts.total_record_count or None, counts.success_record_count, counts.error_record_count
