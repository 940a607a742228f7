"""The HTTP client for every call. It uses the environment's proxy and certificates, and enforces time limits."""

import base64
import logging
import os
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from ipaddress import ip_address, ip_network
from math import inf
from typing import Any, Self
from urllib.request import getproxies

import httpx

from ..errors import UsageError
from ..text import one_line

NO_REPLY = (httpx.HTTPError, httpx.InvalidURL, UnicodeError)
# Transferring this much resets the time limit. Per minute, it is a tenth of a dial-up modem's speed.
MIN_PROGRESS_BYTES = 32_000
_CONNECT_SECONDS = 10
# Masking too much in an error message is harmless, so only very short placeholders are left alone.
_SHORTEST_MASKED = 4
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE")
_TLS_FIXES = {
    "WRONG_VERSION_NUMBER|record layer failure": "That port does not serve HTTPS. Try http://, or another port",
    "CERTIFICATE_VERIFY_FAILED": "If a private CA signed its certificate, set SSL_CERT_FILE to the CA's PEM file",
}

# httpx logs each URL at INFO, and a webhook's or a signed download's is a secret.
_in_our_call = ContextVar("in_our_call", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _in_our_call.get())

Origin = tuple[str, bytes, int | None]


def origin(url: httpx.URL | str) -> Origin:
    url = httpx.URL(url)
    return url.scheme, url.raw_host, url.port


def url_problem(url: str) -> str | None:
    """What is wrong with a base URL. The URL is not quoted, since it may hold a password."""
    try:
        parts = httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError):
        parts = httpx.URL()
    if parts.scheme not in ("http", "https") or not parts.raw_host or " " in url or (parts.port or 0) > 65_535:
        return "this is not an address that starts with https:// or http://."
    if parts.userinfo or parts.query or parts.fragment:
        return "the address must not contain a login, query or fragment."
    return None


class TimeLimit:
    """Uses real time, as sockets do. Progress resets `seconds`. `at_most` gives the time left of an outer limit."""

    def __init__(self, seconds: float, at_most: Callable[[], float] = lambda: inf) -> None:
        self.seconds, self._moved = seconds, 0
        self._until, self._at_most = time.monotonic() + seconds, at_most

    def left(self) -> float:
        return min(self._until - time.monotonic(), self._at_most())

    def note_progress(self, count: int = MIN_PROGRESS_BYTES) -> None:
        self._moved += count
        if self._moved >= MIN_PROGRESS_BYTES:
            self._until, self._moved = time.monotonic() + self.seconds, 0

    def renewed_by(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.note_progress(len(chunk))
            yield chunk


class Client:
    """Follows no redirect and repeats no call. Raises UsageError for a proxy or certificate variable that is wrong."""

    def __init__(self, url: str, secrets: Iterable[str] = (), mask: str = "[hidden]", minted: Iterable[str] = ()):
        """`minted` is read again for each message, since it grows."""
        self._secrets, self._mask, self._minted = set(secrets), mask, minted
        self._routes: dict[tuple[int, Origin], tuple[httpx.Client, list[socket.socket]]] = {}
        self._route(httpx.URL(url))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for client, _ in self._routes.values():
            client.close()

    @contextmanager
    def call(
        self,
        method: str,
        url: httpx.URL | str,
        limit: TimeLimit,
        *,
        silence: float = inf,
        auth: httpx.Auth | None = None,
        **options: Any,
    ) -> Iterator[httpx.Response]:
        """The limit covers all that is sent and read within the block. Raises one of NO_REPLY."""
        client, sockets = self._route(url := httpx.URL(url))
        left = max(limit.left(), 0.001)
        timeout = httpx.Timeout(min(silence, limit.seconds), connect=min(_CONNECT_SECONDS, left))
        with _Watchdog(limit, sockets) as watchdog:
            request = client.build_request(method, url, timeout=timeout, extensions={"trace": watchdog.note}, **options)
            quiet = _in_our_call.set(True)
            try:
                response = client.send(request, auth=auth, stream=True)
            finally:
                _in_our_call.reset(quiet)
            try:
                yield response
            finally:
                response.close()

    def without_secrets(self, text: str) -> str:
        """A gateway or a proxy may quote the request."""
        return masked_text(text, [*self._secrets, *self._minted], self._mask)

    def explain(self, error: Exception) -> str:
        """Describes a NO_REPLY error, for the end of a sentence."""
        cause = one_line(self.without_secrets(f"{type(error).__name__}: {error}"), 200).rstrip(".: ")
        return f"({cause})" + next((f". {fix}" for sign, fix in _TLS_FIXES.items() if re.search(sign, cause)), "")

    def _route(self, url: httpx.URL) -> tuple[httpx.Client, list[socket.socket]]:
        """Each origin has its own proxy and cookies. Each thread has its own sockets, so a timeout affects only it."""
        if (key := (threading.get_ident(), origin(url))) not in self._routes:
            self._routes[key] = self._open(url), []
        return self._routes[key]

    def _open(self, url: httpx.URL) -> httpx.Client:
        variable, address = _proxy_for(url)
        values = [os.environ.get(name) for name in _CERTIFICATE_VARIABLES]
        # Direct plain HTTP gets a context that trusts nobody. A redirect to HTTPS is another origin, with its own.
        plain = url.scheme == "http" and not address and not any(values)
        authorities = _no_authorities() if plain else _trusted_authorities(*values)
        try:
            proxy = _read_proxy(address, authorities) if address else None
            if proxy and proxy.raw_auth:
                self._secrets |= {proxy.raw_auth[1].decode(), base64.b64encode(b":".join(proxy.raw_auth)).decode()}
            headers = {"User-Agent": "batch-sentinel"}
            return httpx.Client(headers=headers, verify=authorities, proxy=proxy, trust_env=False)
        except (httpx.InvalidURL, ValueError):
            problem = "is not a valid proxy URL. Write it as http://USER:PASSWORD@HOST:PORT, with the login URL-encoded"
        except ImportError:
            problem = "names a SOCKS proxy. Install httpx[socks], use an HTTP proxy, or add the host to NO_PROXY"
        # Raised out here, since the library's error quotes the value.
        raise UsageError(f"{variable} {problem}.")


def masked_text(text: str, secrets: Iterable[str], mask: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, mask) if len(secret) >= _SHORTEST_MASKED else text
    return text


def read_body(response: httpx.Response, limit: int, progress: TimeLimit | None = None) -> bytes:
    """The body, or a little more than `limit` bytes of it."""
    body = bytearray()
    for chunk in progress.renewed_by(response.iter_bytes()) if progress else response.iter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


class _Watchdog:
    """Closes the sockets at the time limit. httpx's timeouts restart on each byte, so a slow reply never hits them."""

    def __init__(self, limit: TimeLimit, sockets: list[socket.socket]) -> None:
        self._limit, self._sockets = limit, sockets
        self._thread: threading.Thread | None = None
        self._done, self._has_cut = threading.Event(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._done.set()
        if self._thread:
            self._thread.join()
        # Also without an error: a body with no Content-Length looks complete when its socket is closed.
        if self._has_cut and (error is None or isinstance(error, NO_REPLY)):
            raise httpx.ReadTimeout(f"it was too slow for the limit of {self._limit.seconds:g} s") from None

    def note(self, event: str, details: dict[str, Any]) -> None:
        """httpx's trace extension, which is the only way to get the socket before the headers arrive."""
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            still_open = [each for each in self._sockets if each.fileno() >= 0]
            self._sockets[:] = [*still_open, details["return_value"].get_extra_info("socket")]
        if self._thread is None:
            self._thread = threading.Thread(target=self._watch, name="time limit", daemon=True)
            self._thread.start()

    def _watch(self) -> None:
        # Keep closing sockets, since a connection may still be opening.
        while not self._done.wait(max(self._limit.left(), 0.02)):
            if self._limit.left() <= 0:
                self._has_cut = True
                for each in list(self._sockets):
                    with suppress(OSError):
                        # A TLS socket's own method would drop its state under the thread that reads.
                        socket.socket.shutdown(each, socket.SHUT_RDWR)


@cache
def _no_authorities() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def _trusted_authorities(*values: str | None) -> ssl.SSLContext:
    """Cached, because loading them takes longer than most calls."""
    try:
        return httpx.create_ssl_context()
    except (OSError, ValueError) as error:
        named = " and ".join(name for name, value in zip(_CERTIFICATE_VARIABLES, values, strict=True) if value)
        raise UsageError(
            f"Cannot load the certificates ({one_line(error)}). Check {named or 'the certifi package'}."
        ) from error


def _proxy_for(url: httpx.URL) -> tuple[str, str]:
    """The variable that applies, and its value. httpx's own reading fails on an entry that concerns another host."""
    proxies = getproxies()
    kind = url.scheme if proxies.get(url.scheme) else "all"
    exempt = any(_covers(entry, url) for entry in proxies.get("no", "").lower().replace(",", " ").split())
    variable = f"{kind}_proxy"  # The lower case wins.
    return variable if os.environ.get(variable) else variable.upper(), "" if exempt else proxies.get(kind, "").strip()


def _covers(entry: str, url: httpx.URL) -> bool:
    """An entry of NO_PROXY is `*`, an address, a network or a domain, perhaps with a scheme or a port."""
    scheme, _, entry = entry.rpartition("://")
    if scheme not in ("", "all", url.scheme):
        return False
    entry = entry.replace("[", "").replace("]", "").rstrip("/")
    with suppress(ValueError):
        if ip_address(url.host) in ip_network(entry, strict=False):
            return True
    with_port = f"{url.host}:{url.port or (443 if url.scheme == 'https' else 80)}"
    return entry == "*" or any(f".{host}".endswith(f".{entry.lstrip('*.')}") for host in (url.host, with_port))


def _read_proxy(address: str, authorities: ssl.SSLContext) -> httpx.Proxy:
    url = httpx.URL(address if "://" in address else f"http://{address}")
    # After a bare /, ? or # in a password, the user name would be parsed as the host.
    if not url.raw_host or url.raw_path != b"/" or url.fragment or (url.port or 0) > 65_535:
        raise ValueError
    return httpx.Proxy(url, ssl_context=authorities if url.scheme == "https" else None)
