"""What every provider supplies."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, TypeVar
from urllib.parse import urlsplit

import msgspec

from ..errors import Failure, ProviderError
from ..lines.format import LineFormat
from ..text import one_line
from ..times import epoch_seconds
from .batch import BATCH_ID, Batch, BatchError, canonical_endpoint

if TYPE_CHECKING:  # Reconciling files at hand needs the providers, and should not wait for httpx to load.
    from .http import Connection

T = TypeVar("T")
Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
# There can be one for each line of the input, which would outgrow a receipt and a Kestra message.
MAX_ERRORS = 20


class Source(StrEnum):
    """What an evidence channel reads."""

    READBACK = "readback"
    NEUTRAL_BATCH = "neutral_batch"
    ERROR_FILE = "error_file"
    RESULTS = "results"
    EVENTS = "events"


COMMON_CHANNELS = {"batch": Source.NEUTRAL_BATCH, "error_file": Source.ERROR_FILE, "results": Source.RESULTS}
NEUTRAL_CHANNELS = {"batch_readback": Source.READBACK, **COMMON_CHANNELS}


class Page(NamedTuple):
    items: list[Any]
    next_cursor: str | None


class Provider(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    base_url: ClassVar[str]  # Empty where each account has its own.
    id_member: ClassVar[str] = "id"
    # How its ids start, with "" for ids of no known form. This only narrows the search for a batch's account.
    id_prefixes: ClassVar[tuple[str, ...]] = ("",)
    channels: ClassVar[Mapping[str, Source]] = NEUTRAL_CHANNELS
    contracts: ClassVar[Mapping[str, str]]
    line_format: ClassVar[LineFormat]
    # Which of endpoint, model and metadata its batches show.
    shows: ClassVar[frozenset[str]] = frozenset()
    lists_newest_first: ClassVar[bool] = False
    # Whether a completed batch without counts is usual, so that the sentinel should count its lines.
    may_omit_counts: ClassVar[bool] = False
    # Whether its list can leave out the results that a batch holds inline.
    lists_in_brief: ClassVar[bool] = False
    # Whether a batch's input files can be downloaded.
    returns_input: ClassVar[bool] = True

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def base_url_variables(self) -> tuple[str, ...]:
        """The first that is set counts."""
        return (f"{self.name.upper()}_BASE_URL",)

    def api_url(self, given: str) -> str:
        """The base URL that an account's own address stands for."""
        return given

    def id_in(self, item: Any) -> str | None:
        """The id of a listed item, however odd the rest of it is."""
        named = item.get(self.id_member) if isinstance(item, dict) else None
        found = named.removeprefix("batches/") if isinstance(named, str) else ""
        return found if BATCH_ID.fullmatch(found) else None

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    @abstractmethod
    def page(self, connection: Connection, cursor: str | None) -> Page: ...

    @abstractmethod
    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        """The batch in the provider's own shape, which contracts read and receipts keep: no prompt, no answer."""

    @abstractmethod
    def describe(self, readback: Any) -> Batch:
        """Raises ProviderError for a shape that cannot be trusted."""

    @abstractmethod
    def read_file(self, connection: Connection, file: str) -> Iterator[bytes]:
        """One attempt at a file that a Batch names."""

    def file_size(self, connection: Connection, file: str) -> int | None:
        return None


def levels_of(provider: str) -> dict[str, str]:
    """The usual ids of a provider's contracts."""
    endings = {"stopped": "results_ready", "succeeded": "all_requests_succeeded", "usable": "results_usable"}
    return {level: f"{provider}.batch.{ending}" for level, ending in endings.items()}


def with_path_of(usual: str, given: str) -> str:
    """For a vendor whose SDK reads the same variable as we do, and takes the host alone."""
    return given if urlsplit(given).path.strip("/") else given.rstrip("/") + urlsplit(usual).path


def shaped(value: Any, kind: type[T], what: str, *, strict: bool = True) -> T:
    """Unless `strict`, a number may come as text."""
    try:
        return msgspec.convert(value, kind, strict=strict)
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


def shown_endpoint(value: object) -> str | None:
    endpoint = shown(value)
    return endpoint and canonical_endpoint(endpoint)


def shown_files(*files: str | None) -> tuple[str, ...]:
    return tuple(one_line(file, 500) for file in files if file)


def shown_metadata(metadata: object) -> dict[str, str]:
    pairs = metadata.items() if isinstance(metadata, dict) else ()
    return {one_line(key, 64): one_line(value, 512) for key, value in pairs}


def batch_errors(errors: Any) -> tuple[BatchError, ...]:
    """From a list of them, bare or under `data`."""
    entries = errors.get("data") if isinstance(errors, dict) else errors
    return tuple(
        BatchError(
            code=shown(entry.get("code"), 60),
            message=shown(entry.get("message"), 300) or "no message",
            line=entry["line"] if isinstance(entry.get("line"), int) else None,
        )
        for entry in (entries[:MAX_ERRORS] if isinstance(entries, list) else [])
        if isinstance(entry, dict)
    )


def as_lines(results: Iterable[Any]) -> Iterator[bytes]:
    """Results that came inside a reply, as the lines of a file."""
    return (json.dumps(result, separators=(",", ":")).encode() + b"\n" for result in results)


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
