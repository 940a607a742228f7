"""Listing and reading Vertex AI's jobs. A batch's id is the number at the end of its resource name."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from ...errors import Failure, ProviderError
from ...model.batch import ENDED, Batch, State
from ...model.decoding import member
from ...model.names import in_name
from ...text import one_line
from ...times import DAY, epoch_seconds
from ..base import Page
from ..cloud import never_here, shown_uri
from ..replies import batch_errors, creation_time, page_by_token, shaped, shown, shown_metadata, unreadable
from . import JOB_NAME

if TYPE_CHECKING:
    from ...transport.connection import Connection

_STATES = {
    "PENDING": State.RUNNING,  # Not VALIDATING: hours in the queue are normal, and must not alert.
    "QUEUED": State.RUNNING,
    "RUNNING": State.RUNNING,
    "UPDATING": State.RUNNING,
    "PAUSED": State.RUNNING,
    "CANCELLING": State.CANCELLING,
    "SUCCEEDED": State.COMPLETED,
    "PARTIALLY_SUCCEEDED": State.COMPLETED,
    "FAILED": State.FAILED,
    "CANCELLED": State.CANCELLED,
    "EXPIRED": State.EXPIRED,
}
# A job of Gemini or Claude can queue for three days. After a day of running, the rest of it is cancelled.
_LONGEST_QUEUE, _LONGEST_RUN = 3 * DAY, DAY
_LIMITED_MODELS = re.compile(r"publishers/(google/models/gemini|anthropic/)")
_RESOURCE_EXHAUSTED = 8
_Count = Annotated[int, msgspec.Meta(ge=-1, le=10**12)]


class _Members(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class _Stats(_Members):
    """A count of zero is left out, and -1 means unknown."""

    successful_count: _Count = 0
    failed_count: _Count = 0
    incomplete_count: _Count = 0


class _Source(_Members):
    uris: list[str] = []


class _Input(_Members):
    gcs_source: _Source | None = None


class _Destination(_Members):
    output_uri_prefix: str | None = None
    output_uri: str | None = None


class _Output(_Members):
    gcs_destination: _Destination | None = None
    bigquery_destination: _Destination | None = None


class _Written(_Members):
    gcs_output_directory: str | None = None
    bigquery_output_dataset: str | None = None
    bigquery_output_table: str | None = None


class _Error(_Members):
    code: int | None = None
    message: str | None = None


class _Job(_Members):
    """The fields that we keep from a reply. They exclude the model's parameters, which can hold a prompt."""

    name: str
    state: str
    create_time: str
    start_time: str | None = None
    update_time: str | None = None
    end_time: str | None = None
    display_name: Any = None
    model: Any = None
    labels: Any = None
    error: _Error | None = None
    input_config: _Input | None = None
    output_config: _Output | None = None
    output_info: _Written | None = None
    completion_stats: _Stats | None = None


def page(connection: Connection, cursor: str | None, only: str | None = None) -> Page:
    reply = connection.get_json("/batchPredictionJobs", {"pageSize": 100, "pageToken": cursor, "filter": only})
    return page_by_token(reply, "batchPredictionJobs", "nextPageToken")


def path_of(connection: Connection, name: str) -> str:
    """Of a job in the account's project, by its resource name or its id."""
    if full := re.fullmatch(JOB_NAME, name):
        if full[2] != connection.cloud.region:
            raise never_here(f"The job is in {full[2]}, and this account is in {connection.cloud.region}")
        _require_project(connection, name, connection.cloud.project)
        name = full[3]
    if not re.fullmatch("[0-9]{1,30}", name):
        raise never_here(
            "That is neither the resource name of a Vertex AI job nor the number at its end", "Check the id."
        )
    return f"/batchPredictionJobs/{name}"


def retrieve(connection: Connection, name: str) -> Any:
    path = path_of(connection, name)
    try:
        job = _job(connection.get_json(path))
    except ProviderError as error:
        if error.failure is Failure.NOT_FOUND and _project_in(name) not in ("", connection.cloud.project):
            _require_project(connection, name, _listed_project(connection))
        raise
    _require_project(connection, name, _project_in(job.name))
    return msgspec.to_builtins(job)


def _project_in(name: object) -> str:
    return full[1] if (full := re.fullmatch(JOB_NAME, str(name))) else ""


def _listed_project(connection: Connection) -> str:
    try:
        return next((_project_in(member(each, "name")) for each in page(connection, None).items), "")
    except ProviderError:
        return ""


def _require_project(connection: Connection, name: str, own: str) -> None:
    """The settings have the project's id or its number, and replies have its number. Only two alike can be compared."""
    named = _project_in(name)
    if named and own and named not in (own, connection.cloud.project) and named.isdecimal() == own.isdecimal():
        raise never_here(f"The job is in the project {named}, and this account is in {connection.cloud.project}")


def _job(reply: Any) -> _Job:
    return shaped(reply, _Job, "The batch", strict=False)


def describe(readback: Any) -> Batch:
    job = _job(readback)
    if not (full := re.fullmatch(JOB_NAME, job.name)):
        raise unreadable("The batch", "its `name` is not that of a batch prediction job")
    status, model = job.state.removeprefix("JOB_STATE_"), str(job.model or "")
    state, queued = _STATES.get(status, State.UNKNOWN), status in ("PENDING", "QUEUED")
    created_at, started_at = creation_time(job.create_time), None if queued else epoch_seconds(job.start_time)
    ended_at = epoch_seconds(job.end_time or job.update_time) if state in ENDED else None
    deadline = started_at + _LONGEST_RUN if started_at and _LIMITED_MODELS.search(model) else None
    if state is State.CANCELLED and deadline and ended_at and ended_at >= deadline:  # By the limit, not by a person.
        state = State.EXPIRED
    written, source = job.output_info or _Written(), (job.input_config or _Input()).gcs_source
    folder = shown_uri(written.gcs_output_directory.rstrip("/") + "/") if written.gcs_output_directory else None
    in_tables = written.bigquery_output_dataset or (job.output_config or _Output()).bigquery_destination
    total, succeeded, failed = _counted(job.completion_stats)
    named = shown_metadata(job.display_name and {"display_name": job.display_name})
    over_quota = state is State.FAILED and (job.error or _Error()).code == _RESOURCE_EXHAUSTED
    return Batch(
        id=full[3],
        state=state,
        status=one_line(status, 40),
        created_at=created_at,
        phase_since=started_at or created_at if state is State.RUNNING else ended_at,
        ended_at=ended_at,
        deadline=deadline,
        expires=False,  # No field states the deadline, so a job that outlives it is only a warning.
        longest_run=_LONGEST_QUEUE + _LONGEST_RUN,
        total=total,
        succeeded=succeeded,
        failed=failed,
        model=shown(re.sub(r"^(.*/)?publishers/[^/]+/models/", "", model), 200),
        metadata=named | shown_metadata(job.labels) | in_name(job.display_name),
        errors=batch_errors([msgspec.to_builtins(job.error)]) if state is State.FAILED else (),
        queued=queued,
        queue_full=over_quota and not (succeeded or failed or folder),
        results_elsewhere="BigQuery" if in_tables and not folder else None,
        input_files=tuple(map(shown_uri, source.uris)) if source else (),
        output_file=folder,
        error_file=folder,
    )


def _counted(stats: _Stats | None) -> tuple[int | None, int | None, int | None]:
    """There is no total but their sum."""
    if stats is None or not any(counts := (stats.successful_count, stats.failed_count, stats.incomplete_count)):
        return None, None, None
    succeeded, failed = (None if count < 0 else count for count in counts[:2])
    return None if min(counts) < 0 else sum(counts), succeeded, failed
