"""Object storage: which buckets an account may reach, listing, reading, and writing that never overwrites."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import ClassVar, NamedTuple
from urllib.parse import quote

from ..errors import Failure, NotCollected, ProviderError
from ..model.batch import Batch
from ..text import one_line
from .connection import Bookmark, Connection, RefusalError

MAX_OBJECTS = 10_000
# A service may take minutes to answer once it has a gigabyte.
WRITE_TIMEOUT = (600,)
_MAX_PAGES = 1_000
# A bucket's name can become part of a host's name.
_URI = re.compile(r"(\w+)://([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(?:/([^\x00-\x1f]*))?")

# Gives the same bytes each time it is called.
Chunks = Callable[[], Iterable[bytes]]


class StoredObject(NamedTuple):
    uri: str
    size: int
    modified_at: float | None
    md5: str = ""  # In hex, if the listing has it.


class Content(NamedTuple):
    chunks: Chunks
    size: int
    sha256: bytes
    md5: bytes


class Storage(ABC):
    """It reaches the account's `bucket`, and those that the account's batches name. A subclass adds the calls."""

    scheme: ClassVar[str]
    # The permissions to name when access is denied.
    to_read: ClassVar[str]
    to_write: ClassVar[str]

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sizes: dict[str, int] = {}  # Of the objects that were listed.

    @abstractmethod
    def _page(self, bucket: str, prefix: str, token: str | None) -> tuple[list[StoredObject], str | None]:
        """One attempt at a page, and the token of the next."""

    @abstractmethod
    def _get(self, bucket: str, key: str, bookmark: Bookmark | None) -> Iterator[bytes]: ...

    @abstractmethod
    def _put(self, bucket: str, key: str, content: Content) -> None:
        """One attempt, which the service must refuse with 412 if the object exists."""

    def list(self, prefix: str, named_by: Batch | None = None) -> list[StoredObject]:
        """Every object whose URI starts with `prefix`, by name. `named_by` is the batch whose record has its bucket."""
        bucket, _ = self._split(prefix)
        named = (*named_by.input_files, *named_by.result_files) if named_by else ()
        if not any(f"{each}/".startswith(f"{self.scheme}://{bucket}/") for each in named):
            self._require_own(prefix)
        with self._reading(prefix):
            return [each for _, each in sorted(self._objects(prefix).items())]

    def _objects(self, prefix: str) -> dict[str, StoredObject]:
        found: dict[str, StoredObject] = {}
        token = None
        for _ in range(_MAX_PAGES):
            objects, token = self._connection.with_retries(partial(self._page, *self._split(prefix), token))
            found |= {each.uri: each for each in objects if each.uri.startswith(prefix)}
            if len(found) > MAX_OBJECTS:
                raise ProviderError(Failure.UNREADABLE, f"It has more than the limit of {MAX_OBJECTS:,} objects")
            if not token:
                self._sizes |= {uri: each.size for uri, each in found.items()}
                return found
        raise ProviderError(Failure.UNREADABLE, f"Its listing is longer than the limit of {_MAX_PAGES:,} pages")

    def size_of(self, uri: str) -> int | None:
        """As it was listed."""
        return self._sizes.get(uri)

    def read(self, uri: str, bookmark: Bookmark | None = None) -> Iterator[bytes]:
        """One attempt at an object that was listed or is in the account's bucket, from the bookmark on."""
        bucket, key = self._split(uri)
        if uri not in self._sizes:
            self._require_own(uri)
        with self._reading(uri):
            yield from self._get(bucket, key, bookmark)

    def own_uri(self, name: str) -> str:
        """Of an object or a folder under the account's `bucket`."""
        if not (bucket := self._connection.cloud.bucket):
            raise ProviderError(Failure.REFUSED, "The account has no `bucket` in the settings")
        return f"{bucket.rstrip('/')}/{name}"

    def write(self, name: str, chunks: Chunks) -> str:
        """Streams a new object into the account's `bucket`, and returns its URI. Repeating this call is safe.

        An object of that name is never replaced. It counts as written if it has the same bytes, and is an error if not.
        """
        uri, content = self.own_uri(name), _measured(chunks)
        with self._writing(uri):
            listed = self._objects(uri).get(uri)
            if listed.md5 == content.md5.hex() if listed else self._created(uri, content):
                return uri
            stored = self._connection.with_retries(lambda: _measured(partial(self._get, *self._split(uri), None)))
        if stored.sha256 != content.sha256:
            problem = f"{one_line(uri)} already exists with other content, and was not replaced"
            raise ProviderError(Failure.REFUSED, problem)
        return uri

    def _created(self, uri: str, content: Content) -> bool:
        """False if the object exists."""
        try:
            self._connection.with_retries(partial(self._put, *self._split(uri), content))
        except RefusalError as error:
            if error.http_status == 412:
                return False
            raise
        return True

    def _split(self, uri: str) -> tuple[str, str]:
        if not (parts := _URI.fullmatch(uri)) or parts[1] != self.scheme:
            raise ProviderError(Failure.UNREADABLE, f"'{one_line(uri)}' is not of the form {self.scheme}://BUCKET/NAME")
        return parts[2], parts[3] or ""

    def _require_own(self, uri: str) -> None:
        if not (self._connection.cloud.bucket and uri.startswith(self.own_uri(""))):
            raise ProviderError(Failure.REFUSED, f"Neither the settings nor the batch name {one_line(uri)}")

    @contextmanager
    def _reading(self, uri: str) -> Iterator[None]:
        """A bucket has permissions of its own, so a refusal says nothing about the account's credentials."""
        try:
            yield
        except ProviderError as error:
            if isinstance(error, RefusalError) and error.failure is Failure.KEY_REJECTED:
                raise NotCollected(_denied(uri, error), f"Give the account {self.to_read}, and try again.") from None
            error.args = (f"Cannot read {one_line(uri)}. {error}",)
            raise

    @contextmanager
    def _writing(self, uri: str) -> Iterator[None]:
        """A write begins with a listing, so it needs both kinds of permission."""
        try:
            yield
        except ProviderError as error:
            if isinstance(error, RefusalError) and error.failure is Failure.KEY_REJECTED:
                needs = f"Writing needs {self.to_write}. It also needs {self.to_read}"
                raise ProviderError(Failure.REFUSED, f"{_denied(uri, error)}. {needs}") from error
            if error.failure is Failure.NOT_FOUND:  # The bucket is at fault.
                error.failure = Failure.REFUSED
            error.args = (f"Cannot write {one_line(uri)}. {error}",)
            raise


def quoted_key(key: str) -> str:
    """For a URL's path. A client would resolve a segment of dots, and so reach another object."""
    return "/".join(quote(part, safe="") if part.strip(".") else part.replace(".", "%2E") for part in key.split("/"))


def _denied(uri: str, error: RefusalError) -> str:
    said = one_line(error.report.message or error.report.code or "").rstrip(".")
    return f"Access to {one_line(uri)} was denied with HTTP {error.http_status}{f': {said}' if said else ''}"


def _measured(chunks: Chunks) -> Content:
    size, sha256, md5 = 0, hashlib.sha256(), hashlib.md5(usedforsecurity=False)
    for chunk in chunks():
        size += len(chunk)
        sha256.update(chunk)
        md5.update(chunk)
    return Content(chunks, size, sha256.digest(), md5.digest())
