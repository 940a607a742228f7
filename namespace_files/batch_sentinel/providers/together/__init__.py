"""Together's Batch API, which counts no requests."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
from msgspec.structs import replace

from ...model.batch import ENDED, Batch, BatchError, State
from ...model.decoding import member
from ...model.failures import ErrorReport
from ...text import one_line
from ...times import DAY, epoch_seconds
from ..base import Billing, Page, Provider, levels_of, with_path_of
from ..openai.lines import FORMAT
from ..replies import checked_id, creation_time, segment, shaped, shown, shown_endpoint, shown_files
from ..submission import on_demand

if TYPE_CHECKING:
    from ...transport.connection import Bookmark, Connection

_STATES = {
    "VALIDATING": State.VALIDATING,
    "IN_PROGRESS": State.RUNNING,
    "CANCELING": State.CANCELLING,
    "COMPLETED": State.COMPLETED,
    "FAILED": State.FAILED,
    "EXPIRED": State.EXPIRED,
    "CANCELLED": State.CANCELLED,
}


class _Job(msgspec.Struct):
    id: str
    status: str
    created_at: Any
    completed_at: Any = None
    job_deadline: Any = None
    endpoint: Any = None
    model_id: Any = None
    error: Any = None
    input_file_id: str | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None


class Together(Provider):
    name = "together"
    title = "Together"
    base_url = "https://api.together.ai/v1"
    billing = Billing("together", discounted_models=r"Llama-3\.3-70B-Instruct-Turbo$")
    contracts: ClassVar = levels_of(name)
    line_format = msgspec.structs.replace(FORMAT, name=name)
    submission = on_demand(__name__, "TogetherSubmission")
    readback_members = (
        "id user_id status endpoint model_id progress error input_file_id file_size_bytes output_file_id "
        "error_file_id created_at job_deadline completed_at"
    )
    shows = frozenset({"endpoint", "model"})
    keeps_results_days = 7
    may_omit_counts = True
    shortest_poll = 30
    headers_variable = "TOGETHER_CUSTOM_HEADERS"

    def api_url(self, given: str) -> str:
        return with_path_of(self.base_url, given)

    def read_refusal(self, headers: Mapping[str, str], body: bytes) -> ErrorReport:
        """The refusal of an upload names the file that already has its content."""
        report, held = super().read_refusal(headers, body), member(json.loads(body), "file_id")
        return replace(report, param=shown(held)) if held else report

    def page(self, connection: Connection, cursor: str | None) -> Page:
        jobs = connection.get_json("/batches")
        return Page([] if jobs is None else shaped(jobs, list[Any], "The list of batches"), None)

    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        return connection.get_json(f"/batches/{segment(batch_id)}")

    def describe(self, readback: Any) -> Batch:
        job = shaped(readback, _Job, "The batch")
        state, created_at = _STATES.get(job.status, State.UNKNOWN), creation_time(job.created_at)
        ended_at = epoch_seconds(job.completed_at) if state in ENDED else None
        errors = (BatchError(None, one_line(job.error)),) if job.error else ()
        return Batch(
            id=checked_id(job.id),
            state=state,
            status=one_line(job.status, 40),
            created_at=created_at,
            phase_since=created_at if state is State.VALIDATING else ended_at,
            ended_at=ended_at,
            deadline=epoch_seconds(job.job_deadline),
            expires=False,  # A large job can run on for days.
            longest_run=3 * DAY,
            endpoint=shown_endpoint(job.endpoint),
            model=shown(job.model_id),
            errors=errors,
            input_files=shown_files(job.input_file_id),
            output_file=shown(job.output_file_id, 500),
            error_file=shown(job.error_file_id, 500),
        )

    def read_file(self, connection: Connection, file: str, bookmark: Bookmark | None = None) -> Iterator[bytes]:
        return connection.stream(f"/files/{segment(file)}/content", bookmark)
