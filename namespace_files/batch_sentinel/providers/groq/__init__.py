"""Groq's Batch API: OpenAI's, with its own paging, where an invalid line does not always fail the batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
from msgspec.structs import replace

from ...model.batch import Batch, State
from ..base import NEUTRAL_CHANNELS, Billing, Page, levels_of, with_path_of
from ..openai import OpenAI
from ..replies import shaped
from ..submission import on_demand

if TYPE_CHECKING:
    from ...transport.connection import Connection


class _Paging(msgspec.Struct):
    next_cursor: str | None = None


class _Listing(msgspec.Struct):
    data: list[Any]
    paging: _Paging | None = None


class Groq(OpenAI):
    name = "groq"
    title = "Groq"
    base_url = "https://api.groq.com/openai/v1"
    channels: ClassVar = NEUTRAL_CHANNELS
    billing = Billing("groq", discounts_cache=False)
    contracts: ClassVar = levels_of(name)
    line_format = replace(OpenAI.line_format, name=name)
    submission = on_demand(__name__, "GroqSubmission")
    shows = frozenset({"endpoint", "metadata"})
    lists_newest_first = False
    scopes: ClassVar = {}
    headers_variable = "GROQ_CUSTOM_HEADERS"

    def api_url(self, given: str) -> str:
        return with_path_of(self.base_url, given)

    def page(self, connection: Connection, cursor: str | None) -> Page:
        listing = shaped(connection.get_json("/batches", {"cursor": cursor}), _Listing, "The list of batches")
        return Page(listing.data, (listing.paging or _Paging()).next_cursor or None)

    def describe(self, readback: Any) -> Batch:
        batch = super().describe(readback)
        return replace(batch, rejected_lines=batch.state is not State.FAILED and bool(batch.errors))
