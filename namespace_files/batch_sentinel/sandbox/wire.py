"""One HTTP exchange, as plain values."""

import email
import hashlib
import re
from datetime import UTC, datetime
from email.utils import formatdate
from typing import Any, NamedTuple, Self

import msgspec

Json = dict[str, Any]


class Field(NamedTuple):
    content: bytes = b""
    filename: str = ""
    content_type: str | None = None


class Call(msgspec.Struct, frozen=True):
    method: str
    path: str  # without the account's prefix, so as the real provider would see it
    query: dict[str, str]
    headers: dict[str, str]  # names in lower case
    body: bytes
    target: str  # the path and the raw query
    root_url: str  # the account's prefix, on the host name that the caller used

    @property
    def bearer(self) -> str | None:
        scheme, _, key = self.headers.get("authorization", "").partition(" ")
        return key if scheme == "Bearer" else None

    @property
    def form(self) -> dict[str, Field]:
        """The fields of a multipart body, in their order."""
        # The email package reads only the headers, since it takes seconds for a large body.
        boundary = email.message_from_string(f"Content-Type: {self.headers.get('content-type')}").get_boundary()
        fields = {}
        for part in (b"\r\n" + self.body).split(f"\r\n--{boundary}".encode())[1:-1] if boundary else ():
            head, _, content = part.partition(b"\r\n\r\n")
            headers = email.message_from_bytes(head.lstrip())
            if name := headers.get_param("name", header="content-disposition"):
                fields[str(name)] = Field(content, headers.get_filename(""), headers["content-type"])
        return fields


class Reply(msgspec.Struct, frozen=True):
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = {}
    cut: int | None = None  # hang up after this many bytes of the body
    drop: bool = False  # hang up without a reply
    delay: float = 0
    drip: float = 0
    trickle: tuple[int, float] | None = None

    @classmethod
    def json(cls, document: object, status: int = 200) -> Self:
        return cls(status, msgspec.json.encode(document), {"content-type": "application/json"})

    @classmethod
    def file(cls, content: bytes) -> Self:
        return cls(200, content, {"content-type": "application/octet-stream"})

    def ranged(self, call: Call) -> "Reply":
        """A file as a server that supports ranges sends it."""
        etag, size = f'"{hashlib.sha256(self.body).hexdigest()[:16]}"', len(self.body)
        headers = self.headers | {"accept-ranges": "bytes", "etag": etag}
        asked = re.fullmatch(r"bytes=([0-9]+)-", call.headers.get("range", ""))
        if not asked or call.headers.get("if-range", etag) != etag:
            return Reply(200, self.body, headers)
        if (start := int(asked[1])) >= size:
            return Reply(416, b"", {"content-range": f"bytes */{size}"})
        return Reply(206, self.body[start:], headers | {"content-range": f"bytes {start}-{size - 1}/{size}"})


def http_date(seconds: float) -> str:
    return formatdate(seconds, usegmt=True)


def rfc_3339(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


class ApiError(Exception):
    """An HTTP error, which each dialect formats in its own error body."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.message, self.code = status, message, code
