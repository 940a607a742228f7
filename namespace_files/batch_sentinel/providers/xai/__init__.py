"""xAI's Batch API over REST. A batch has counters and no status, and its results come in pages."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from ...errors import ProviderError
from ...model.batch import ENDED, Batch, BatchError, State
from ...model.names import in_name
from ...text import one_line
from ...times import DAY, epoch_seconds
from ..base import Billing, Count, Page, Provider, levels_of, with_path_of
from ..replies import (
    as_lines,
    checked_id,
    creation_time,
    segment,
    shaped,
    shown_files,
    shown_metadata,
    unreadable,
)
from ..submission import on_demand
from .lines import FORMAT

if TYPE_CHECKING:
    from ...transport.connection import Bookmark, Connection

_STATUS = {
    State.VALIDATING: "empty or loading",
    State.RUNNING: "running",
    State.COMPLETED: "finished",
    State.FAILED: "cancelled by xAI",
    State.CANCELLED: "cancelled",
}


class _Listing(msgspec.Struct):
    batches: list[Any]
    pagination_token: str | None = None


class _Results(msgspec.Struct):
    results: list[Any]
    pagination_token: str | None = None


class _Counters(msgspec.Struct):
    num_requests: Count = 0
    num_pending: Count | None = None
    num_success: Count = 0
    num_error: Count = 0
    num_cancelled: Count = 0

    def __post_init__(self) -> None:
        # If this were treated as an empty batch, its answers would not be fetched, and would be paid for again.
        if not self.num_requests and (self.num_success or self.num_error):
            raise ValueError("num_requests is missing, though some requests have run")


class _Batch(msgspec.Struct):
    batch_id: str
    create_time: Any
    name: Any = None
    expire_time: Any = None
    cancel_time: str | None = None
    cancel_by_xai_message: str | None = None
    input_file_id: str | None = None
    state: _Counters | None = None


class XAI(Provider):
    name = "xai"
    title = "xAI"
    base_url = "https://api.x.ai/v1"
    counts_move = True
    id_member = "batch_id"
    id_prefixes = ("batch_", "")
    billing = Billing("x-ai", discount_pct=20, discounted_models=r"^grok-4\.(20|3)\b")
    contracts: ClassVar = levels_of(name)
    line_format = FORMAT
    submission = on_demand(__name__, "XAISubmission")
    readback_members = (
        "batch_id name create_time expire_time create_api_key_id cancel_time cancel_by_xai_message input_file_id "
        "state.num_requests state.num_pending state.num_success state.num_error state.num_cancelled"
    )
    shows = frozenset({"metadata"})
    returns_input = False

    def api_url(self, given: str) -> str:
        return with_path_of(self.base_url, given)

    def page(self, connection: Connection, cursor: str | None) -> Page:
        reply = connection.get_json("/batches", {"limit": 100, "pagination_token": cursor})
        listing = shaped(reply, _Listing, "The list of batches")
        return Page(
            [self._with_counters(connection, item) for item in listing.batches], listing.pagination_token or None
        )

    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        return connection.get_json(f"/batches/{segment(batch_id)}")

    def describe(self, readback: Any) -> Batch:
        wire = shaped(readback, _Batch, "The batch", strict=False)
        state, batch_id = _state(wire), checked_id(wire.batch_id)
        created_at = creation_time(wire.create_time) + _rest_of_day(wire.create_time)
        counters = wire.state if wire.state and wire.state.num_requests else None
        results = batch_id if (counters or wire.state is None) and state in ENDED else None
        errors = (BatchError(None, one_line(wire.cancel_by_xai_message)),) if state is State.FAILED else ()
        return Batch(
            id=batch_id,
            state=state,
            status=_STATUS[state],
            created_at=created_at,
            created_on=wire.create_time if _rest_of_day(wire.create_time) else None,
            phase_since=created_at if state is State.VALIDATING else None,
            ended_at=_latest(wire.cancel_time),
            longest_run=7 * DAY,
            total=counters.num_requests if counters else None,
            succeeded=counters.num_success if counters else None,
            failed=counters.num_error if counters else None,
            cancelled=counters.num_cancelled if counters else None,
            metadata=shown_metadata(wire.name and {"name": wire.name}) | in_name(wire.name),
            errors=errors,
            sealed=bool(wire.input_file_id) or state in (State.FAILED, State.CANCELLED),
            results_until=_latest(wire.expire_time),
            input_files=shown_files(wire.input_file_id),
            output_file=results,
            error_file=results,
        )

    def read_file(self, connection: Connection, file: str, bookmark: Bookmark | None = None) -> Iterator[bytes]:
        tokens: set[str | None] = set()
        token = None
        while token not in tokens:
            tokens.add(token)
            reply = connection.get_json(f"/batches/{segment(file)}/results", {"limit": 100, "pagination_token": token})
            page = shaped(reply, _Results, "A page of results")
            yield from as_lines(page.results)
            if not (token := page.pagination_token):
                return
        raise unreadable("A page of results", "its `pagination_token` leads back to an earlier page")

    def _with_counters(self, connection: Connection, item: Any) -> Any:
        """The list may omit the counters, and a finished batch without them would look like one that is loading."""
        if not isinstance(item, dict) or item.get("state") or not (batch_id := self.id_in(item)):
            return item
        try:
            return self.retrieve(connection, batch_id)
        except ProviderError:
            return {self.id_member: batch_id}  # This is reported as one batch that could not be judged.


def _state(wire: _Batch) -> State:
    if wire.cancel_by_xai_message:
        return State.FAILED
    if wire.cancel_time:
        return State.CANCELLED
    if not (counters := wire.state) or not counters.num_requests:
        return State.VALIDATING
    uncounted = counters.num_requests - counters.num_success - counters.num_error - counters.num_cancelled
    pending = uncounted if counters.num_pending is None else counters.num_pending
    return State.RUNNING if pending > 0 else State.COMPLETED


def _latest(time: object) -> float | None:
    seconds = epoch_seconds(time)
    return seconds and seconds + _rest_of_day(time)


def _rest_of_day(time: object) -> int:
    """A bare date stands for its last second, so that a batch never looks older than it is."""
    return DAY - 1 if isinstance(time, str) and len(time) == len("2026-12-01") else 0
