"""OpenAI's Batch API, and servers that imitate it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from ...model.answer import Usage
from ...model.batch import ENDED, Batch, State, canonical_endpoint
from ...text import one_line
from ...times import duration_seconds, epoch_seconds
from ..base import MAX_ERRORS, NEUTRAL_CHANNELS, Billing, Count, Page, Provider, Scope, Source, levels_of
from ..replies import (
    batch_errors,
    checked_id,
    creation_time,
    page_by_last_id,
    segment,
    shaped,
    shown,
    shown_endpoint,
    shown_files,
    shown_metadata,
)
from ..submission import SubmissionApi, on_demand
from .lines import FORMAT

if TYPE_CHECKING:
    from ...transport.connection import Bookmark, Connection

# Each status with the field that records when it began.
_STATES = {
    "validating": (State.VALIDATING, "created_at"),
    "in_progress": (State.RUNNING, "in_progress_at"),
    "finalizing": (State.FINALIZING, "finalizing_at"),
    "cancelling": (State.CANCELLING, "cancelling_at"),
    "completed": (State.COMPLETED, "completed_at"),
    "failed": (State.FAILED, "failed_at"),
    "expired": (State.EXPIRED, "expired_at"),
    "cancelled": (State.CANCELLED, "cancelled_at"),
}


class _Counts(msgspec.Struct):
    total: Count | None = None
    completed: Count | None = None
    failed: Count | None = None


class _Batch(msgspec.Struct):
    id: str
    status: str
    created_at: Any
    request_counts: _Counts | None = None
    input_file_id: str | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None


class _InputDetails(msgspec.Struct):
    cached_tokens: Count = 0


class _Usage(msgspec.Struct):
    input_tokens: Count
    output_tokens: Count
    input_tokens_details: _InputDetails | None = None


class _File(msgspec.Struct):
    bytes: Count | None = None


class OpenAI(Provider):
    name = "openai"
    title = "OpenAI"
    counts_move = True
    form = "verify-openai-batch"
    base_url = "https://api.openai.com/v1"
    id_prefixes = ("batch_",)
    channels: ClassVar = {**NEUTRAL_CHANNELS, "batch_completed_events": Source.EVENTS}
    billing = Billing("openai")
    contracts: ClassVar = levels_of(name)
    line_format = FORMAT
    submission: ClassVar[SubmissionApi | None] = on_demand(__name__, "OpenAISubmission")
    readback_members = (
        "id object endpoint model status errors input_file_id output_file_id error_file_id completion_window "
        "created_at in_progress_at expires_at finalizing_at completed_at failed_at expired_at cancelling_at "
        "cancelled_at request_counts.total request_counts.completed request_counts.failed usage metadata"
    )
    shows = frozenset({"endpoint", "model", "metadata", "full_queue"})
    keeps_results_days: ClassVar[int | None] = 30
    lists_newest_first = True
    scopes: ClassVar[Mapping[str, Scope]] = {
        "project": Scope("OpenAI-Project", "OPENAI_PROJECT_ID"),
        "organization": Scope("OpenAI-Organization", "OPENAI_ORG_ID"),
    }
    headers_variable: ClassVar[str | None] = "OPENAI_CUSTOM_HEADERS"

    def page(self, connection: Connection, cursor: str | None) -> Page:
        return page_by_last_id(connection.get_json("/batches", {"limit": 100, "after": cursor}))

    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        readback = shaped(connection.get_json(f"/batches/{segment(batch_id)}"), dict[str, Any], "The batch")
        if (endpoint := readback.get("endpoint")) and isinstance(endpoint, str):
            readback["endpoint"] = canonical_endpoint(endpoint)
        errors = readback.get("errors")
        if isinstance(entries := errors.get("data") if isinstance(errors, dict) else errors, list):
            del entries[MAX_ERRORS:]
        return {member: None if value == "" else value for member, value in readback.items()}

    def describe(self, readback: Any) -> Batch:
        wire = shaped(readback, _Batch, "The batch")
        counts = wire.request_counts or _Counts()
        state, since = _STATES.get(wire.status, (State.UNKNOWN, ""))
        created_at, phase_since = creation_time(wire.created_at), epoch_seconds(readback.get(since))
        errors = batch_errors(readback.get("errors"))
        return Batch(
            id=checked_id(wire.id),
            state=state,
            status=one_line(wire.status, 40),
            created_at=created_at,
            phase_since=phase_since,
            ended_at=phase_since if state in ENDED else None,
            deadline=epoch_seconds(readback.get("expires_at")) or _end_of_window(readback, created_at),
            total=counts.total,
            succeeded=counts.completed,
            failed=counts.failed,
            endpoint=shown_endpoint(readback.get("endpoint")),
            model=shown(readback.get("model")),
            metadata=shown_metadata(readback.get("metadata")),
            errors=errors,
            input_files=shown_files(wire.input_file_id),
            output_file=shown(wire.output_file_id, 500),
            error_file=shown(wire.error_file_id, 500),
        )

    def usage_in(self, item: Any) -> Usage | None:
        if not (stated := item.get("usage")):
            return None
        try:
            usage = msgspec.convert(stated, _Usage)
        except msgspec.ValidationError:
            return None
        cached = usage.input_tokens_details.cached_tokens if usage.input_tokens_details else 0
        return Usage(usage.input_tokens, cached, 0, usage.output_tokens) if usage.input_tokens else None

    def read_file(self, connection: Connection, file: str, bookmark: Bookmark | None = None) -> Iterator[bytes]:
        return connection.stream(f"/files/{segment(file)}/content", bookmark)

    def file_size(self, connection: Connection, file: str) -> int | None:
        return shaped(connection.get_json(f"/files/{segment(file)}"), _File, "The file object").bytes


def _end_of_window(readback: Any, created_at: float) -> float | None:
    window = duration_seconds(str(readback.get("completion_window")))
    return created_at + window if window else None
