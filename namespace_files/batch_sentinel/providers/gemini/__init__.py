"""The Gemini Developer API's batches, which come as long-running operations."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from ...model.batch import ENDED, Batch, State
from ...model.decoding import member
from ...model.names import in_name
from ...text import one_line
from ...times import HOUR, epoch_seconds
from ..base import Billing, Count, Page, Provider, levels_of
from ..replies import (
    as_lines,
    batch_errors,
    checked_id,
    creation_time,
    page_by_token,
    segment,
    shaped,
    shown,
    shown_files,
    shown_metadata,
)
from ..submission import on_demand

if TYPE_CHECKING:
    from ...transport.connection import Bookmark, Connection

_WINDOW = 48 * HOUR
_INLINE = "inline:"
_STATES = {
    "PENDING": State.RUNNING,  # Not VALIDATING: hours in the queue are normal, and must not alert.
    "QUEUED": State.RUNNING,
    "RUNNING": State.RUNNING,
    "SUCCEEDED": State.COMPLETED,
    "FAILED": State.FAILED,
    "EXPIRED": State.EXPIRED,
    "CANCELLED": State.CANCELLED,
}


class _Stats(msgspec.Struct, rename="camel", omit_defaults=True):
    """A count of zero is left out."""

    request_count: Count = 0
    successful_request_count: Count = 0
    failed_request_count: Count = 0
    pending_request_count: Count = 0


class _Input(msgspec.Struct, rename="camel", omit_defaults=True):
    file_name: str | None = None


class _Present(msgspec.Struct):
    """An object whose fields are discarded."""


class _Output(msgspec.Struct, rename="camel", omit_defaults=True):
    responses_file: str | None = None
    inlined_responses: _Present | None = None


class _Batch(msgspec.Struct, rename="camel", omit_defaults=True):
    state: str
    create_time: str
    update_time: str | None = None
    end_time: str | None = None
    model: str | None = None
    display_name: str | None = None
    batch_stats: _Stats | None = None
    input_config: _Input | None = None
    output: _Output | None = None


class _Error(msgspec.Struct, omit_defaults=True):
    code: int | None = None
    message: str | None = None


class _Operation(msgspec.Struct, omit_defaults=True):
    """The fields that we keep from a reply. They exclude the prompts and answers of an inline batch."""

    name: str
    metadata: _Batch
    done: bool = False
    response: _Output | None = None
    error: _Error | None = None


class Gemini(Provider):
    name = "gemini"
    title = "Gemini"
    base_url = "https://generativelanguage.googleapis.com"
    id_member = "name"
    resource_prefix = "batches/"
    billing = Billing("google")
    contracts: ClassVar = levels_of(name)
    submission = on_demand(__name__, "GeminiSubmission")
    readback_members = (
        "name done response error metadata.state metadata.createTime metadata.updateTime metadata.endTime "
        "metadata.model metadata.displayName metadata.inputConfig metadata.output "
        "metadata.batchStats.requestCount metadata.batchStats.successfulRequestCount "
        "metadata.batchStats.failedRequestCount metadata.batchStats.pendingRequestCount"
    )
    shows = frozenset({"model", "metadata"})
    keeps_results_days = 42
    may_omit_counts = True
    lists_in_brief = True
    returns_input = False
    key_header = "x-goog-api-key"

    @property
    def credential_variables(self) -> tuple[str | None, ...]:
        return "GOOGLE_API_KEY", self.key_variable

    @property
    def base_url_variables(self) -> tuple[str, ...]:
        return (*super().base_url_variables, "GOOGLE_GEMINI_BASE_URL")

    def api_url(self, given: str) -> str:
        return given.rstrip("/").removesuffix("/v1beta")

    def page(self, connection: Connection, cursor: str | None) -> Page:
        reply = connection.get_json("/v1beta/batches", {"pageSize": 100, "pageToken": cursor})
        return page_by_token(reply, "operations", "nextPageToken")

    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        return msgspec.to_builtins(_operation(connection.get_json(f"/v1beta/batches/{segment(batch_id)}")))

    def describe(self, readback: Any) -> Batch:
        operation = _operation(readback)
        wire, batch_id = operation.metadata, checked_id(operation.name.removeprefix("batches/"))
        status = wire.state.removeprefix("BATCH_STATE_").removeprefix("JOB_STATE_")
        state, created_at = _STATES.get(status, State.UNKNOWN), creation_time(wire.create_time)
        ended_at = epoch_seconds(wire.end_time or wire.update_time) if state in ENDED else None
        results = _results(wire.output, batch_id) or _results(operation.response, batch_id)
        stats = wire.batch_stats if wire.batch_stats and wire.batch_stats.request_count else None
        succeeded = stats.successful_request_count if stats else None
        # A cancelled batch carries an error too.
        errors = batch_errors([readback.get("error")]) if state is State.FAILED else ()
        return Batch(
            id=batch_id,
            state=state,
            status=one_line(status, 40),
            created_at=created_at,
            phase_since=created_at if state is State.RUNNING else ended_at,
            ended_at=ended_at,
            deadline=created_at + _WINDOW,
            total=stats.request_count if stats else None,
            # Expiry discards the answers that were counted.
            succeeded=0 if state is State.EXPIRED and not results else succeeded,
            failed=stats.failed_request_count if stats else None,
            model=shown((wire.model or "").removeprefix("models/")),
            metadata=shown_metadata(wire.display_name and {"display_name": wire.display_name})
            | in_name(wire.display_name),
            errors=errors,
            queued=status in ("PENDING", "QUEUED"),
            input_files=shown_files((wire.input_config or _Input()).file_name),
            output_file=results,
            error_file=results,
        )

    def read_file(self, connection: Connection, file: str, bookmark: Bookmark | None = None) -> Iterator[bytes]:
        if file.startswith(_INLINE):
            reply = connection.get_json(f"/v1beta/batches/{segment(file.removeprefix(_INLINE))}")
            return as_lines(_inline_results(reply))
        return connection.stream(
            f"/download/v1beta/files/{segment(file.removeprefix('files/'))}:download?alt=media", bookmark
        )


def _operation(reply: Any) -> _Operation:
    return shaped(reply, _Operation, "The batch", strict=False)


def _results(output: _Output | None, batch_id: str) -> str | None:
    if output is None:
        return None
    return shown(output.responses_file, 500) or (_INLINE + batch_id if output.inlined_responses else None)


def _inline_results(reply: Any) -> list[dict[str, Any]]:
    """In the shape of a result file's lines."""
    path = ("inlinedResponses", "inlinedResponses")
    found = member(reply, "metadata", "output", *path) or member(reply, "response", *path)
    items = shaped(found, list[dict[str, Any]], "The member `inlinedResponses`")
    return [{"key": _key(item, number), **item} for number, item in enumerate(items, start=1)]


def _key(item: dict[str, Any], number: int) -> str:
    """An inline request's key can be missing or not a string. Its answer can still be judged and counted."""
    key = member(item, "metadata", "key")
    return f"inline-{number}" if key in (None, "") else str(key)
