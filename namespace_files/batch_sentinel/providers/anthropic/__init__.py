"""Anthropic's Message Batches API."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from ...model.batch import ENDED, Batch, State
from ...text import one_line
from ...times import DAY, epoch_seconds
from ..base import COMMON_CHANNELS, Billing, Count, Page, Provider, Scope, Source
from ..replies import checked_id, creation_time, page_by_last_id, segment, shaped
from ..submission import on_demand
from .lines import FORMAT

if TYPE_CHECKING:
    from ...transport.connection import Bookmark, Connection

_BATCHES = "/v1/messages/batches"


class _Counts(msgspec.Struct):
    processing: Count
    succeeded: Count
    errored: Count
    canceled: Count
    expired: Count


class _Batch(msgspec.Struct):
    id: str
    processing_status: str
    request_counts: _Counts
    created_at: Any
    expires_at: Any = None
    ended_at: Any = None
    cancel_initiated_at: Any = None
    archived_at: Any = None
    results_url: str | None = None


class Anthropic(Provider):
    name = "anthropic"
    title = "Anthropic"
    form = "verify-anthropic-batch"
    base_url = "https://api.anthropic.com"
    id_prefixes = ("msgbatch_",)
    channels: ClassVar = {"message_batch_readback": Source.READBACK, **COMMON_CHANNELS}
    billing = Billing("anthropic")
    contracts: ClassVar = {
        "stopped": "anthropic.message_batch.ended",
        "succeeded": "anthropic.message_batch.all_succeeded",
        "usable": "anthropic.message_batch.results_usable",
    }
    line_format = FORMAT
    returns_input = False
    submission = on_demand(__name__, "AnthropicSubmission")
    readback_members = (
        "id type processing_status created_at expires_at ended_at cancel_initiated_at archived_at results_url "
        "request_counts.processing request_counts.succeeded request_counts.errored request_counts.canceled "
        "request_counts.expired"
    )
    keeps_results_days = 28  # 29 from its creation, and it can run for one.
    lists_newest_first = True
    key_header = "x-api-key"
    fixed_headers: ClassVar = {"anthropic-version": "2023-06-01"}
    scopes: ClassVar = {"workspace": Scope("anthropic-workspace-id")}
    token_variable = "ANTHROPIC_AUTH_TOKEN"
    headers_variable = "ANTHROPIC_CUSTOM_HEADERS"

    def page(self, connection: Connection, cursor: str | None) -> Page:
        return page_by_last_id(connection.get_json(_BATCHES, {"limit": 1000, "after_id": cursor}))

    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        return connection.get_json(f"{_BATCHES}/{segment(batch_id)}")

    def describe(self, readback: Any) -> Batch:
        wire = shaped(readback, _Batch, "The batch")
        counts, state, created_at = wire.request_counts, _state(wire), creation_time(wire.created_at)
        ended = state in ENDED
        # The results are read from the account's own origin, whatever host results_url names.
        results = wire.id if ended and (wire.results_url or wire.archived_at) else None
        since = {State.RUNNING: created_at, State.CANCELLING: wire.cancel_initiated_at}.get(state, wire.ended_at)
        return Batch(
            id=checked_id(wire.id),
            state=state,
            status=one_line(wire.processing_status, 40),
            created_at=created_at,
            phase_since=epoch_seconds(since),
            ended_at=epoch_seconds(wire.ended_at) if ended else None,
            deadline=epoch_seconds(wire.expires_at) or created_at + DAY,
            total=sum(msgspec.structs.astuple(counts)),
            # The counts are only updated at the end. Until then, zero means unknown.
            succeeded=counts.succeeded if ended else None,
            failed=counts.errored if ended else None,
            cancelled=counts.canceled if ended else None,
            output_file=results,
            error_file=results,
        )

    def read_file(self, connection: Connection, file: str, bookmark: Bookmark | None = None) -> Iterator[bytes]:
        return connection.stream(f"{_BATCHES}/{segment(file)}/results", bookmark)


def _state(wire: _Batch) -> State:
    if wire.processing_status != "ended":
        return {"in_progress": State.RUNNING, "canceling": State.CANCELLING}.get(wire.processing_status, State.UNKNOWN)
    # There is one status for every ending, so the counts tell which it was.
    if wire.request_counts.expired:
        return State.EXPIRED
    return State.CANCELLED if wire.request_counts.canceled else State.COMPLETED
