"""Mistral's batch jobs, which do not show their deadline."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from ...model.batch import ENDED, Batch, State
from ...text import one_line
from ...times import DAY, epoch_seconds
from ..base import MAX_ERRORS, Billing, Count, Page, Provider, levels_of
from ..openai.lines import FORMAT
from ..replies import (
    as_lines,
    batch_errors,
    checked_id,
    creation_time,
    segment,
    shaped,
    shown,
    shown_endpoint,
    shown_files,
    shown_metadata,
    unreadable,
)
from ..submission import on_demand

if TYPE_CHECKING:
    from ...transport.connection import Bookmark, Connection

_JOBS = "/v1/batch/jobs"
_INLINE = "inline:"
_STATES = {
    "QUEUED": State.RUNNING,  # Not VALIDATING: hours in the queue are normal, and must not alert.
    "RUNNING": State.RUNNING,
    "CANCELLATION_REQUESTED": State.CANCELLING,
    "SUCCESS": State.COMPLETED,
    "FAILED": State.FAILED,
    "TIMEOUT_EXCEEDED": State.EXPIRED,
    "CANCELLED": State.CANCELLED,
}


class _Listing(msgspec.Struct):
    total: Count
    data: list[Any] | None = None


class _Job(msgspec.Struct):
    id: str
    status: str
    created_at: Any
    total_requests: Count | None = None
    succeeded_requests: Count | None = None  # completed_requests includes the failures.
    failed_requests: Count | None = None
    input_files: list[str] | None = None
    output_file: str | None = None
    error_file: str | None = None


class _InlineResults(msgspec.Struct):
    outputs: list[Any]


class Mistral(Provider):
    name = "mistral"
    title = "Mistral"
    base_url = "https://api.mistral.ai"
    counts_move = True
    billing = Billing("mistral")
    contracts: ClassVar = levels_of(name)
    line_format = msgspec.structs.replace(FORMAT, name=name)
    submission = on_demand(__name__, "MistralSubmission")
    readback_members = (
        "id object endpoint model agent_id status errors metadata input_files output_file error_file created_at "
        "started_at completed_at total_requests completed_requests succeeded_requests failed_requests"
    )
    shows = frozenset({"endpoint", "model", "metadata"})
    keeps_results_days = 1
    lists_newest_first = True
    token_file_variable = "MISTRAL_SA_TOKEN_PATH"

    def api_url(self, given: str) -> str:
        return given.rstrip("/").removesuffix("/v1")

    def page(self, connection: Connection, cursor: str | None) -> Page:
        # The cursor also counts the jobs so far, since the server may return a shorter page than requested.
        number, before = map(int, (cursor or "0 0").split())
        reply = connection.get_json(_JOBS, {"page": number, "page_size": 100, "order_by": "-created"})
        listing = shaped(reply, _Listing, "The list of batches", strict=False)
        jobs = listing.data or []
        if before + len(jobs) >= listing.total:
            return Page(jobs, None)
        if not jobs:
            raise unreadable("The list of batches", f"`data` ends after {before:,} of a `total` of {listing.total:,}")
        return Page(jobs, f"{number + 1} {before + len(jobs)}")

    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        readback = shaped(connection.get_json(f"{_JOBS}/{segment(batch_id)}"), dict[str, Any], "The batch")
        readback.pop("outputs", None)  # Answers, which must not reach a receipt.
        if isinstance(errors := readback.get("errors"), list):
            del errors[MAX_ERRORS:]
        return readback

    def describe(self, readback: Any) -> Batch:
        job = shaped(readback, _Job, "The batch", strict=False)
        state = _STATES.get(job.status, State.UNKNOWN)
        ended_at = epoch_seconds(readback.get("completed_at")) if state in ENDED else None
        inline = state in ENDED and job.input_files == [] and (job.succeeded_requests != 0 or job.failed_requests)
        errors = batch_errors(readback.get("errors"))
        return Batch(
            id=checked_id(job.id),
            state=state,
            status=one_line(job.status, 40),
            created_at=creation_time(job.created_at),
            phase_since=epoch_seconds(readback.get("started_at")) if state is State.RUNNING else ended_at,
            ended_at=ended_at,
            longest_run=7 * DAY,
            total=job.total_requests,
            succeeded=job.succeeded_requests,
            failed=job.failed_requests,
            endpoint=shown_endpoint(readback.get("endpoint")),
            model=shown(readback.get("model")),
            metadata=shown_metadata(readback.get("metadata")),
            errors=errors,
            queued=job.status == "QUEUED",
            input_files=shown_files(*job.input_files or ()),
            output_file=shown(job.output_file, 500) or (_INLINE + job.id if inline else None),
            error_file=shown(job.error_file, 500),
        )

    def read_file(self, connection: Connection, file: str, bookmark: Bookmark | None = None) -> Iterator[bytes]:
        if not file.startswith(_INLINE):
            return connection.stream(f"/v1/files/{segment(file)}/content", bookmark)
        reply = connection.get_json(f"{_JOBS}/{segment(file.removeprefix(_INLINE))}", {"inline": "true"})
        return as_lines(shaped(reply, _InlineResults, "The batch").outputs)
