"""HTTP to one account: bounded in time and size, with the key and the account's headers kept to its own origin."""

import copy
import json
import re
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import httpx
from msgspec.structs import replace

from ..clock import Clock
from ..errors import Failure, OutOfTimeError, ProviderError, TransientError
from ..model.decoding import ANY_JSON, UNDECODABLE
from ..model.failures import Cause, ErrorReport, cause_of, read_error
from ..text import one_line
from .client import NO_REPLY, Client, TimeLimit, origin, read_body
from .retries import RETRY_SECONDS, http_date, retry_after, with_retries

if TYPE_CHECKING:
    from .storage import Storage

MAX_REPLY_BYTES = 64_000_000
# For a whole reply. The limit restarts while an upload or a download makes progress.
MAX_REPLY_SECONDS = 60
_MAX_SILENT_SECONDS = 30
_MAX_ERROR_BYTES = 64_000
_MAX_REDIRECTS = 5
# A shorter key is a placeholder, such as "test", and could as well be part of an id.
_SHORTEST_REAL_KEY = 12
_TRANSIENT_CAUSES = (Cause.RATE_LIMIT, Cause.QUEUE_FULL, Cause.TRANSIENT)
_RANGE_REFUSALS = (400, 412, 416, 501)

T = TypeVar("T")
# Reads an error from the headers and the body of a reply. Raises ValueError for a body that it cannot parse.
ErrorReader = Callable[[Mapping[str, str], bytes], ErrorReport]


class Cloud(NamedTuple):
    """The settings of an account at a cloud."""

    project: str = ""
    region: str = ""
    role_arn: str = ""
    bucket: str = ""  # A URI, perhaps with a folder.
    storage_url: str = ""  # The configured endpoint of the storage service.


class RefusalError(ProviderError):
    """The account's own origin returned an error."""

    cause: Cause
    report: ErrorReport  # Its message is the provider's, and may quote the request.
    headers: Mapping[str, str]


class _TransientRefusalError(RefusalError, TransientError):
    pass


@dataclass
class Bookmark:
    """Where to resume a download, and the validator that shows whether the file has changed."""

    received: int = 0
    size: int | None = None
    validator: tuple[str, str] | None = None  # A header's name and value. Without one, it cannot be resumed.
    encoded: bool = False  # The body was compressed, so a range of it cannot be decoded.

    def request_headers(self) -> dict[str, str]:
        plain = {"Accept-Encoding": "identity"}
        if self.validator and self.received:
            return plain | {"Range": f"bytes={self.received}-", "If-Range": self.validator[1]}
        return plain if self.encoded else {}

    def restart(self, headers: httpx.Headers) -> None:
        """For a reply that contains the whole file."""
        self.received, self.size, self.validator = 0, None, None
        if _is_encoded(headers):
            self.encoded = True
        elif headers.get("accept-ranges") != "none":
            self.validator, length = _strong_validator(headers), headers.get("content-length", "")
            self.size = int(length) if length.isdecimal() else None

    def resume(self, status: int, headers: httpx.Headers) -> None:
        """Raises unless the reply continues the same file from the same byte. A server may ignore If-Range."""
        part = re.fullmatch(r"bytes ([0-9]{1,15})-[0-9]+/([0-9]{1,15})", headers.get("content-range", ""))
        name, value = self.validator or ("", "")
        same_file = part and self.size in (None, int(part[2])) and headers.get(name, value) == value
        if not (status == 206 and part and same_file and int(part[1]) == self.received) or _is_encoded(headers):
            self.validator = None
            raise TransientError(Failure.UNAVAILABLE, "The download was interrupted, and could not be resumed")
        self.size = int(part[2])


def _is_encoded(headers: httpx.Headers) -> bool:
    return headers.get("content-encoding", "").lower() not in ("", "identity")


def _strong_validator(headers: httpx.Headers) -> tuple[str, str] | None:
    """RFC 9110, section 13.1.5: no weak tag, and no date so recent that the file could change in that second."""
    if tag := headers.get("etag"):
        return ("etag", tag) if tag.isascii() and not tag.startswith("W/") else None
    modified = headers.get("last-modified", "")
    is_strong = modified.isascii() and (http_date(modified) or inf) < (http_date(headers.get("date")) or 0)
    return ("last-modified", modified) if is_strong else None


class Connection:
    """`keys` are masked in every reply. `hidden` may be secrets or everyday words, so are masked only in errors.

    `minted` are keys too, and grow as tokens are refreshed.
    """

    # Only an account at a cloud has these.
    cloud: Cloud
    storage: "Storage"

    def __init__(
        self,
        base_url: str,
        auth: httpx.Auth,
        clock: Clock,
        *,
        headers: Mapping[str, str],
        keys: Collection[str],
        hidden: Collection[str] = (),
        minted: Sequence[str] = (),
        error_reader: ErrorReader = lambda _, body: read_error(json.loads(body)),
        deadline: float | None = None,
        patience: float = 0,
    ) -> None:
        self.clock = clock
        # Interrupted downloads, by file and target, so that a later call can resume them.
        self.bookmarks: dict[tuple[str, str], Bookmark] = {}
        self.base_url, self._origin = base_url.rstrip("/"), origin(base_url)
        self._auth, self._headers, self._error_reader = auth, headers, error_reader
        self._keys, self._minted = keys, minted
        self._deadline = inf if deadline is None else deadline
        self._real_deadline = time.monotonic() + self._deadline - clock.now()  # A virtual clock stops during a call.
        self._overtime = TimeLimit(patience)  # Outlasts the deadline, for as long as replies make real progress.
        self._skew_bounds = (-inf, inf)
        self._client = Client(base_url, [*keys, *hidden], "[key]", minted)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def at(self, base_url: str, auth: httpx.Auth, error_reader: ErrorReader | None = None) -> Self:
        """To another service of the same account. It shares this one's time limits, and closes with it."""
        other = copy.copy(self)
        other.base_url, other._origin = base_url.rstrip("/"), origin(base_url)
        other._auth, other._error_reader = auth, error_reader or self._error_reader
        other._headers = self._headers if other._origin == self._origin else {}
        return other

    @property
    def skew(self) -> float:
        """A lower bound on the provider's clock minus ours. It is 0 until a reply shows that they differ."""
        least, most = self._skew_bounds
        return 0 if least <= 0 <= most else least

    def now(self) -> float:
        """The time on the provider's clock."""
        return self.clock.now() + self.skew

    def seconds_left(self) -> float:
        left = min(self._deadline - self.clock.now(), self._real_deadline - time.monotonic())
        return max(left, self._overtime.left())

    def with_retries(self, attempt: Callable[[], T], retry_seconds: float = RETRY_SECONDS) -> T:
        return with_retries(attempt, self.clock, min(retry_seconds, self.seconds_left()))

    def get_json(self, path: str, query: Mapping[str, str | int | None] | None = None) -> Any:
        params = {name: value for name, value in (query or {}).items() if value not in (None, "")}
        return self.with_retries(lambda: self.request_json("GET", path, params=params))

    def request_json(self, method: str, path: str, **options: Any) -> Any:
        """As `request`, for a reply in JSON."""
        headers, body = self.request(method, path, **options)
        with suppress(*UNDECODABLE):  # Twice as fast, which a long listing shows. It refuses NaN and a BOM.
            return ANY_JSON.decode(body)
        try:
            return json.loads(body, parse_constant=lambda _: None)
        except (ValueError, RecursionError) as error:
            kind = one_line(headers.get("content-type", "no content type"), 60)
            raise TransientError(Failure.UNREADABLE, f"The reply is not JSON (HTTP 200, {kind})") from error

    def request(
        self,
        method: str,
        path: str,
        *,
        timeout: tuple[float, ...] | None = None,
        follow_redirects: bool = True,
        **options: Any,
    ) -> tuple[httpx.Headers, bytes]:
        """One attempt, never repeated. The largest value in `timeout` replaces the usual limits."""
        limit = TimeLimit(max(timeout or [MAX_REPLY_SECONDS]), self.seconds_left)
        if isinstance(options.get("content"), Iterator):
            options["content"] = limit.renewed_by(options["content"])
        silence, redirects = inf if timeout else _MAX_SILENT_SECONDS, follow_redirects and method == "GET"
        with self._send(method, path, limit, silence=silence, follow_redirects=redirects, **options) as response:
            self._require_success(response)
            body = read_body(response, MAX_REPLY_BYTES, self._overtime)
        self._overtime.note_progress()
        if len(body) > MAX_REPLY_BYTES:
            raise ProviderError(Failure.UNREADABLE, f"The reply is larger than the limit of {MAX_REPLY_BYTES:,} bytes")
        if method == "PUT" and body.strip() and "html" in response.headers.get("content-type", ""):
            raise TransientError(Failure.UNREADABLE, "The reply is a web page, so the upload may not have arrived")
        return response.headers, self.masked(body)

    def stream(self, path: str, bookmark: Bookmark | None = None) -> Generator[bytes, None, None]:
        """One attempt at a file, from the bookmark on. The bookmark is reset if the server sends the whole file."""
        bookmark, limit = bookmark or Bookmark(), TimeLimit(MAX_REPLY_SECONDS, self.seconds_left)
        headers = bookmark.request_headers()
        with self._send("GET", path, limit, silence=_MAX_SILENT_SECONDS, headers=headers) as response:
            if "Range" in headers and response.status_code in (206, *_RANGE_REFUSALS):
                bookmark.resume(response.status_code, response.headers)
            else:
                self._require_success(response)
                if "html" in response.headers.get("content-type", ""):
                    raise TransientError(Failure.UNREADABLE, "The reply is a web page, not a file of results")
                bookmark.restart(response.headers)
            for chunk in limit.renewed_by(self._overtime.renewed_by(response.iter_bytes())):
                self._require_time()
                yield chunk
        self._overtime.note_progress()

    def masked(self, body: bytes) -> bytes:
        """A gateway may quote the key in a message, which would then travel on to logs and Slack."""
        for key in sorted((*self._keys, *self._minted), key=len, reverse=True):
            if len(key) >= _SHORTEST_REAL_KEY:
                body = body.replace(key.encode(errors="replace"), b"[key]")
        return body

    def _is_own(self, url: httpx.URL) -> bool:
        return origin(url) == self._origin

    @contextmanager
    def _send(
        self,
        method: str,
        path: str,
        limit: TimeLimit,
        *,
        follow_redirects: bool = True,
        headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Iterator[httpx.Response]:
        """Each hop is a new request. On a redirect, httpx would remove Authorization but keep other secrets."""
        try:
            url = httpx.URL(self.base_url + path)
            for _ in range(_MAX_REDIRECTS + 1):
                self._require_time()
                auth, own_headers = (self._auth, self._headers) if self._is_own(url) else (None, {})
                sent, sent_at = {**own_headers, **(headers or {})}, self.clock.now()
                with self._client.call(method, url, limit, auth=auth, headers=sent, **options) as response:
                    self._note_date(response, sent_at)
                    if not (follow_redirects and response.next_request):
                        yield response
                        return
                url = response.next_request.url
                options.pop("params", None)
                if self._origin[0] == "https" != url.scheme:
                    raise ProviderError(Failure.UNREADABLE, "The reply redirects from https to plain http")
            raise httpx.TooManyRedirects(f"more than {_MAX_REDIRECTS} in a row")
        except NO_REPLY as error:
            self._require_time()
            if isinstance(error, httpx.ProxyError) and str(error).startswith("407"):
                raise _proxy_refusal() from None
            raise TransientError(
                Failure.UNAVAILABLE, f"No complete reply arrived {self._client.explain(error)}"
            ) from None

    def _note_date(self, response: httpx.Response, sent_at: float) -> None:
        """`Date` was written, in whole seconds, between the call and its reply. A cache's reply has an old one."""
        date = http_date(response.headers.get("date"))
        if date is None or not self._is_own(response.url) or response.headers.get("age", "0") != "0":
            return
        bounds = date - self.clock.now(), date + 1 - sent_at
        least, most = max(bounds[0], self._skew_bounds[0]), min(bounds[1], self._skew_bounds[1])
        # If the replies disagree, a clock was adjusted between them.
        self._skew_bounds = (least, most) if least < most else bounds

    def _require_time(self) -> None:
        if self.seconds_left() <= 0:
            raise OutOfTimeError(Failure.UNAVAILABLE, "The time limit for reading this account ran out") from None

    def _require_success(self, response: httpx.Response) -> None:
        # A 206 that was not asked for is part of a file, and would be mistaken for all of it.
        if response.status_code not in (200, 201):
            raise self._refusal(response)

    def _refusal(self, response: httpx.Response) -> ProviderError:
        status, report = response.status_code, self._report(response)
        detail = one_line(report.message or "").rstrip(".") + (f" ({report.param})" if report.param else "")
        message = f"HTTP {status}: {detail.strip()}" if detail else f"HTTP {status}"
        # A server error is transient, whatever its message says.
        cause = Cause.TRANSIENT if status in (425, 499) or status >= 500 else cause_of(report, status)
        wait = max(retry_after(response.headers, self.now()), report.retry_after)
        if status == 407:
            return _proxy_refusal()
        if not self._is_own(response.url):
            host = one_line(response.url.host, 80)
            moved = f"The call was redirected to {host}, without the key, and got {message}"
            error_type = TransientError if cause in _TRANSIENT_CAUSES else ProviderError
            return error_type(Failure.UNREADABLE, moved, retry_after=wait)
        failure, transient = _failure(status, cause, response.headers.get("x-should-retry"))
        lead = "The key was rejected with" if failure is Failure.KEY_REJECTED else "The provider answered"
        kind = _TransientRefusalError if transient else RefusalError
        refusal = kind(failure, f"{lead} {message}", retry_after=wait)
        refusal.http_status, refusal.cause, refusal.report = status, cause, report
        refusal.headers = response.headers
        return refusal

    def _report(self, response: httpx.Response) -> ErrorReport:
        """A web page has nothing worth showing."""
        try:
            report = self._error_reader(response.headers, self.masked(read_body(response, _MAX_ERROR_BYTES)))
        except (ValueError, RecursionError):
            return ErrorReport()
        return replace(report, message=report.message and self._client.without_secrets(report.message))


def _failure(status: int, cause: Cause, should_retry: str | None) -> tuple[Failure, bool]:
    """The kind of a refusal, and whether it is transient."""
    if status in (404, 410):
        return Failure.NOT_FOUND, False
    if status == 401 or cause is Cause.ACCESS:
        return Failure.KEY_REJECTED, False
    transient = (status >= 400 and cause in _TRANSIENT_CAUSES) or should_retry == "true"
    failure = Failure.UNAVAILABLE if transient or status < 400 else Failure.REFUSED
    return failure, transient and should_retry != "false"


def _proxy_refusal() -> ProviderError:
    return ProviderError(Failure.REFUSED, "The proxy needs a valid login in HTTPS_PROXY or HTTP_PROXY (HTTP 407)")
