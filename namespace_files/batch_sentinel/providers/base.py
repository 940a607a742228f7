"""What every provider supplies."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, TypeVar

import msgspec

from ..errors import Failure, ProviderError
from ..lines.format import LineFormat
from ..text import one_line
from ..times import epoch_seconds
from .batch import BATCH_ID, Batch

if TYPE_CHECKING:  # Reconciling files at hand needs the providers, and should not wait for httpx to load.
    from .http import Connection

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]


class Source(StrEnum):
    """What an evidence channel reads."""

    READBACK = "readback"
    NEUTRAL_BATCH = "neutral_batch"
    ERROR_FILE = "error_file"
    RESULTS = "results"
    EVENTS = "events"


COMMON_CHANNELS = {"batch": Source.NEUTRAL_BATCH, "error_file": Source.ERROR_FILE, "results": Source.RESULTS}


class Page(NamedTuple):
    items: list[Any]
    next_cursor: str | None


class Provider(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    base_url: ClassVar[str]
    # What its ids look like. This only narrows the search for a batch's account.
    id_pattern: ClassVar[re.Pattern[str]]
    channels: ClassVar[Mapping[str, Source]]
    contracts: ClassVar[Mapping[str, str]]
    line_format: ClassVar[LineFormat]
    # Which of endpoint, model and metadata its batches show.
    shows: ClassVar[frozenset[str]] = frozenset()

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def base_url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    @abstractmethod
    def page(self, connection: Connection, cursor: str | None) -> Page: ...

    @abstractmethod
    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        """The batch in the provider's own shape, which is what contracts read."""

    @abstractmethod
    def describe(self, readback: Any) -> Batch:
        """Raises ProviderError for a shape that cannot be trusted."""

    @abstractmethod
    def read_file(self, connection: Connection, file: str) -> Iterator[bytes]:
        """One attempt at a file that a Batch names."""

    def file_size(self, connection: Connection, file: str) -> int | None:
        return None


def shaped(value: Any, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise unreadable(what, str(error)) from error


def unreadable(what: str, why: str) -> ProviderError:
    return ProviderError(Failure.UNREADABLE, f"{what} has another shape than expected: {one_line(why)}")


def checked_id(value: str) -> str:
    if not BATCH_ID.fullmatch(value):
        raise unreadable("The batch", "its id holds characters that no batch id has")
    return value


def creation_time(value: object) -> float:
    if (seconds := epoch_seconds(value)) is None:
        raise unreadable("The batch", f"its creation time is '{one_line(value, 40)}'")
    return seconds


def shown(value: object, limit: int = 100) -> str | None:
    """A member that is only ever shown, so that an odd one need not hide the batch."""
    return one_line(value, limit) if value else None


class _Listing(msgspec.Struct):
    data: list[Any]
    has_more: bool | None = None


def page_by_last_id(reply: Any) -> Page:
    """A `data` and `has_more` envelope that continues after its last item."""
    listing = shaped(reply, _Listing, "The list of batches")
    if listing.has_more is False or (listing.has_more is None and not listing.data):
        return Page(listing.data, None)
    ids = [item["id"] for item in listing.data if isinstance(item, dict) and isinstance(item.get("id"), str)]
    # With no id to go on from, the empty cursor reads the first page again, which the pager reports.
    return Page(listing.data, next((found for found in reversed(ids) if BATCH_ID.fullmatch(found)), ""))
