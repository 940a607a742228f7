"""What the clouds' dialects share: buckets, and batches whose files are objects in them."""

import base64
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import msgspec

from ..clock import Clock
from .account import Account
from .batch import Batch, Request
from .script import Script
from .wire import ApiError, Call, Json

BUCKET = "sandbox"


class Stored(NamedTuple):
    content: bytes
    written_at: float


class CloudBatch(Batch):
    scheme: ClassVar[str]

    def __init__(self, script: Script, clock: Clock, submitted: Sequence[Request] = ()) -> None:
        super().__init__(script, clock, submitted)
        self.input_file_id = script.input_file_id or f"{self.scheme}://{BUCKET}/input/{self.id}.jsonl"
        self.output_uri = f"{self.scheme}://{BUCKET}/output/"  # Shared by all jobs, as is usual.
        self.shards = 1  # How many objects the results are split into.
        self.creation: Json = {}  # The body of its create call.

    @property
    @abstractmethod
    def folder(self) -> str:
        """The URI under which it writes."""

    @abstractmethod
    def _written(self) -> dict[str, bytes]:
        """The objects in its folder now, by name."""

    def objects(self, prefix: str) -> Iterator[tuple[str, Stored]]:
        if self.input_file_id.startswith(prefix) and not self.creation:
            yield self.input_file_id, Stored(self.request_lines(), self.created_at)
        if self.folder.startswith(prefix) or prefix.startswith(self.folder):
            written_at = self.state().ended_at or self._clock.now()
            yield from ((self.folder + name, Stored(content, written_at)) for name, content in self._written().items())

    def _sharded(self) -> list[bytes]:
        lines = self.results.splitlines(keepends=True)
        return [b"".join(lines[number :: self.shards]) for number in range(self.shards)]


class CloudAccount(Account):
    """It serves its storage service too, at the same URL."""

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        super().__init__(root_url, key, clock)
        self.settings: Json = {}  # What an account in the settings needs, beside its secret and its URL.
        self.buckets = {BUCKET}
        self.denied: set[str] = set()  # Calls get a 403 for any URI that starts with one of these.
        self.objects_per_page = 1_000
        self._stored: dict[str, Stored | None] = {}  # None is an object that was deleted.

    def put(self, uri: str, content: bytes, *, age: float = 0) -> None:
        self._stored[uri] = Stored(content, self.clock.now() - age)

    def delete(self, prefix: str) -> None:
        self._stored |= dict.fromkeys(self.objects(prefix))

    def objects(self, prefix: str) -> dict[str, Stored]:
        """By URI, in order."""
        batches = (entry.item for entry in self._listing.oldest_first if isinstance(entry.item, CloudBatch))
        found = {uri: stored for batch in batches for uri, stored in batch.objects(prefix)} | self._stored
        return {uri: stored for uri in sorted(found) if uri.startswith(prefix) and (stored := found[uri])}

    def _reach(self, uri: str) -> str:
        if uri.split("/")[2] not in self.buckets:
            raise ApiError(404, "The specified bucket does not exist", "NoSuchBucket")
        if uri.startswith(tuple(self.denied)):
            raise ApiError(403, "Access Denied", "AccessDenied")
        return uri

    def _object(self, uri: str) -> Stored:
        if not (stored := self.objects(self._reach(uri)).get(uri)):
            raise ApiError(404, "The specified key does not exist.", "NoSuchKey")
        return stored

    def _object_page(self, prefix: str, token: str | None) -> tuple[dict[str, Stored], str | None]:
        """A token has characters that a client must encode."""
        after = base64.b64decode(token.removeprefix("+/")).decode() if token else ""
        rest = [(uri, stored) for uri, stored in self.objects(self._reach(prefix)).items() if uri > after]
        page = rest[: self.objects_per_page]
        return dict(page), "+/" + base64.b64encode(page[-1][0].encode()).decode() if len(rest) > len(page) else None

    def _upload(self, uri: str, content: bytes, *, only_if_new: bool) -> None:
        if self._reach(uri) in self.objects(uri) and only_if_new:
            raise ApiError(412, "At least one of the pre-conditions you specified did not hold", "PreconditionFailed")
        self.put(uri, content)

    def _rows_in(self, uris: Sequence[str]) -> list[Json] | None:
        """None if an object is missing, or is not JSONL."""
        try:
            contents = (self.objects(uri)[uri].content for uri in uris)
            return [row for content in contents for row in msgspec.json.Decoder(dict).decode_lines(content)]
        except (KeyError, msgspec.DecodeError):
            return None

    def _start(
        self, requests: Sequence[Request], creation: Json, output_uri: str, problem: str | None, **given: str
    ) -> Batch:
        """A job with a problem is accepted all the same, and fails when it would have ended."""
        failing = {"ending": "failed", "phase": "validating", "error_message": problem} if problem else {}
        batch = self._submit(requests, **given, **failing)
        assert isinstance(batch, CloudBatch)
        batch.creation, batch.output_uri = creation, output_uri
        return batch

    def _job_page(
        self,
        call: Call,
        token: str | None,
        limit: int,
        wanted: Callable[[Json], bool] | None,
        *,
        newest_first: bool = True,
    ) -> tuple[list[object], str | None]:
        entries = self._listing.oldest_first[:: -1 if newest_first else 1]
        if token:
            entries = entries[entries.index(self._listing.find(token[::-1])) + 1 :]
        page: list[object] = []
        for entry in entries:
            shown = self._show(call, entry.item)
            if wanted is None or (isinstance(shown, dict) and wanted(shown)):
                page.append(shown)
            if len(page) == limit and entry is not entries[-1]:
                return page, entry.id[::-1]
        return page, None

    def _stop(self, batch: Batch, code: str) -> None:
        if batch.state().ended_at is not None:
            raise ApiError(400, "The job has already ended.", code)
        batch.cancel()


def without_nulls(members: Json) -> Json:
    return {name: value for name, value in members.items() if value is not None}
