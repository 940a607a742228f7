"""One HTTP exchange, as plain values."""

from datetime import UTC, datetime
from typing import Any, Self

import msgspec

Json = dict[str, Any]


class Call(msgspec.Struct, frozen=True):
    method: str
    path: str  # without the account's prefix, so as the real provider would see it
    query: dict[str, str]
    headers: dict[str, str]  # names in lower case
    body: bytes
    target: str  # the path and the raw query
    root_url: str  # the account's prefix, on the host by which the caller knows us

    @property
    def bearer(self) -> str | None:
        scheme, _, key = self.headers.get("authorization", "").partition(" ")
        return key if scheme == "Bearer" else None


class Reply(msgspec.Struct, frozen=True):
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = {}
    cut: int | None = None  # hang up after so many bytes of the body
    drop: bool = False  # hang up without a word
    delay: float = 0
    drip: float = 0

    @classmethod
    def json(cls, document: object, status: int = 200) -> Self:
        return cls(status, msgspec.json.encode(document), {"content-type": "application/json"})

    @classmethod
    def file(cls, content: bytes) -> Self:
        return cls(200, content, {"content-type": "application/octet-stream"})


def rfc_3339(seconds: float | None) -> str | None:
    return None if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


class ApiError(Exception):
    """A refusal, which each dialect words in its own error body."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.message, self.code = status, message, code
