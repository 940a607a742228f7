"""Credentials that a vendor's library keeps fresh, and the sign-in that uses them."""

import json
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Mapping
from typing import Any

import httpx

from ..errors import Failure, ProviderError, TransientError
from ..text import one_line
from .client import masked_text

# Each wait on a token service.
TOKEN_SECONDS = 20

Sign = Callable[[httpx.Request, Mapping[str, str]], None]


class Credentials(ABC):
    """One serves every connection of an account, so a token is fetched once for as long as it lasts."""

    def __init__(self, document: dict[str, Any] | None) -> None:
        """Without the document of a secret, the library's default chain is used."""
        self.secrets: list[str] = []  # It grows with each token, and connections mask all that is in it.
        self._document, self._lock = document, threading.Lock()
        self._source: Any = None

    @abstractmethod
    def _load(self, document: dict[str, Any] | None) -> Any:
        """The library's credential object, with nothing cached."""

    @abstractmethod
    def _read(self, source: Any) -> Mapping[str, str]:
        """What a request is signed with now. The library refreshes it where needed."""

    @abstractmethod
    def _is_outage(self, error: Exception) -> bool: ...

    def auth(self) -> httpx.Auth:
        """For the account's API."""
        return SigningAuth(self, lambda request, headers: request.headers.update(headers))

    def current(self, *, renew: bool = False) -> Mapping[str, str]:
        with self._lock:
            try:
                if renew or self._source is None:
                    self._source = self._load(self._document)
                found = self._read(self._source)
            except ProviderError:
                raise
            except Exception as error:  # The libraries also raise the errors of the parsers and clients under them.
                self._source = None
                raise self._translated(error) from None
        if not all(value.isascii() and value.isprintable() for value in found.values()):
            raise ProviderError(Failure.KEY_REJECTED, "The credentials have characters not allowed in a header")
        return found

    def _hide(self, *values: object) -> None:
        """Line by line, so that a private key is found however its line ends are escaped."""
        lines = (line for value in values if isinstance(value, str) for line in value.splitlines())
        self.secrets += [line for line in lines if line and line not in self.secrets]

    def _translated(self, error: Exception) -> ProviderError:
        said = next((each for each in error.args[:1] if isinstance(each, str)), str(error))
        cause = one_line(masked_text(said, self.secrets, "[key]"), 400).rstrip(".") or type(error).__name__
        if self._is_outage(error):
            return TransientError(Failure.UNAVAILABLE, f"The sign-in service gave no token ({cause})")
        return ProviderError(Failure.KEY_REJECTED, f"The sign-in failed: {cause}")


class SigningAuth(httpx.Auth):
    """After a refusal it loads the credentials again. If they have changed, it repeats the call once.

    A refused call had no effect, so this is safe for a create call too.
    """

    def __init__(self, credentials: Credentials, sign: Sign, refusals: Collection[int] = (401,)) -> None:
        self._credentials, self._sign, self._refusals = credentials, sign, refusals

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        self._sign(request, used := self._credentials.current())
        response = yield request
        if response.status_code in self._refusals:
            renewed = self._credentials.current(renew=True)
            if renewed != used and isinstance(request.stream, httpx.ByteStream):  # A streamed body is used up.
                self._sign(request, renewed)
                yield request


def read_document(secret: str, name: str) -> dict[str, Any]:
    """The error never quotes the secret."""
    try:
        document = json.loads(secret.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise ProviderError(Failure.KEY_REJECTED, f"{name} does not hold a JSON object")
    return document


def find_member(document: Mapping[str, Any], *names: str) -> str | None:
    """The first of these members. Tools spell them differently, so case and underscores do not count."""
    members = {_plain(name): value.strip() for name, value in document.items() if isinstance(value, str)}
    return next(filter(None, (members.get(_plain(name)) for name in names)), None)


def require_member(document: Mapping[str, Any], *names: str) -> str:
    if value := find_member(document, *names):
        return value
    raise ProviderError(Failure.KEY_REJECTED, f"The secret's JSON has no `{names[0]}`")


def _plain(name: str) -> str:
    return re.sub("[_-]", "", name.lower())


def no_identity() -> ProviderError:
    return ProviderError(Failure.KEY_MISSING, "The default credential chain found no identity on this machine")


def trusted_certificates() -> str | bool:
    """As the `verify` of requests, which the libraries use and which ignores these variables."""
    return os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or True
