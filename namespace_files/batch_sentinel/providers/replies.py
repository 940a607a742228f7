"""Helpers that read the fields of a reply, for any provider."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from ..errors import Failure, ProviderError
from ..model.batch import BATCH_ID, BatchError, canonical_endpoint
from ..text import one_line
from ..times import epoch_seconds
from .base import MAX_ERRORS, Page

T = TypeVar("T")


def shaped(value: Any, kind: type[T], what: str, *, strict: bool = True) -> T:
    """Unless `strict`, a number may come as text."""
    try:
        return msgspec.convert(value, kind, strict=strict)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise unreadable(what, str(error)) from error


def unreadable(what: str, why: str) -> ProviderError:
    return ProviderError(Failure.UNREADABLE, f"{what} has an unexpected format: {one_line(why)}")


def checked_id(value: str) -> str:
    if not BATCH_ID.fullmatch(value):
        raise unreadable("The batch", "its id contains invalid characters")
    return value


def segment(name: str) -> str:
    """An id as one segment of a URL's path. A client would resolve a segment of dots."""
    return quote(name, safe="", errors="replace") if name.strip(".") else name.replace(".", "%2E")


def creation_time(value: object) -> float:
    if (seconds := epoch_seconds(value)) is None:
        raise unreadable("The batch", f"its creation time is '{one_line(value, 40)}'")
    return seconds


@lru_cache(maxsize=1024)
def _shared(text: str) -> str:
    """Most batches have the same model and labels, which a long listing then keeps only once."""
    return text


def shown(value: object, limit: int = 100) -> str | None:
    """For a display-only field. It accepts any type, so that a malformed value does not hide the batch."""
    return _shared(one_line(value, limit)) if value else None


def shown_endpoint(value: object) -> str | None:
    endpoint = shown(value)
    return endpoint and canonical_endpoint(endpoint)


def shown_files(*files: str | None) -> tuple[str, ...]:
    return tuple([one_line(file, 500) for file in files if file])


def shown_metadata(metadata: object) -> dict[str, str]:
    pairs = metadata.items() if isinstance(metadata, dict) else ()
    return {_shared(one_line(key, 64)): _shared(one_line(value, 512)) for key, value in pairs}


def batch_errors(errors: Any) -> tuple[BatchError, ...]:
    """Reads a list of errors, which may be nested under `data`."""
    if not errors:
        return ()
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


def page_by_token(reply: Any, items: str, token: str) -> Page:
    """An envelope that leaves out an empty list, so that only other fields show that it is of another API."""
    listing = shaped(reply, dict[str, Any], "The list of batches")
    if items not in listing and listing.keys() - {token}:
        raise unreadable("The list of batches", f"it has other fields, and is missing required field `{items}`")
    return Page(
        shaped(listing.get(items, []), list[Any], f"The list `{items}`"),
        shaped(listing.get(token) or "", str, f"The token `{token}`") or None,
    )


class _Listing(msgspec.Struct):
    data: list[Any]
    has_more: bool | None = None


def page_by_last_id(reply: Any) -> Page:
    """A `data` and `has_more` envelope that continues after its last item."""
    listing = shaped(reply, _Listing, "The list of batches")
    if listing.has_more is False or (listing.has_more is None and not listing.data):
        return Page(listing.data, None)
    ids = [item["id"] for item in listing.data if isinstance(item, dict) and isinstance(item.get("id"), str)]
    # With no id to continue from, the empty cursor reads the first page again, which the pager reports.
    return Page(listing.data, next((found for found in reversed(ids) if BATCH_ID.fullmatch(found)), ""))
