"""What the providers share that are part of a cloud, and keep a batch's files in the user's own buckets."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import urlsplit

from ..errors import Failure, NotCollected, ProviderError, TransientError
from ..model.batch import Batch, State
from ..text import one_line
from ..times import MINUTE
from .base import Parts, Provider

if TYPE_CHECKING:
    from ..transport.connection import Bookmark, Cloud, Connection
    from ..transport.storage import StoredObject

# Between the times of two services, of which one counts in whole seconds.
_CLOCK_SLACK = 2
_RESULTS_LAG = 10 * MINUTE


class CloudProvider(Provider):
    """Its folder also has `storage.py`, whose `STORAGE` is a Storage that takes a connection and its credentials."""

    base_url = ""
    shows = frozenset({"model", "metadata"})
    may_omit_counts = True
    shard_lag = 30
    # The domains of the cloud's own hosts.
    domains: ClassVar[tuple[str, ...]]
    # The SDKs' variables for the address of the storage service. The first one that is set is used.
    storage_url_variables: ClassVar[tuple[str, ...]]
    # The account settings that it takes, each with its pattern and an example.
    settings: ClassVar[Mapping[str, tuple[str, str]]]
    required_settings: ClassVar[tuple[str, ...]]

    @property
    def credential_variables(self) -> tuple[str | None, ...]:
        """A cloud's variables are set for many other programs, so they do not make an account."""
        return ()

    def uses_library(self, secret: str) -> bool:
        return True

    def may_use_library(self, secret_name: str) -> bool:
        return True

    def is_own_host(self, url: str) -> bool:
        return (urlsplit(url).hostname or "").endswith(self.domains)

    def storage_url(self, variable: str) -> str:
        """Converts the value of one of `storage_url_variables`."""
        return variable

    @abstractmethod
    def url_of(self, cloud: Cloud, given: str | None) -> str:
        """The API's base URL, at the configured address if there is one."""

    def owner_of(self, cloud: Cloud) -> str:
        """What tells apart two accounts with the same base URL."""
        return ""

    @abstractmethod
    def _inputs(self, connection: Connection, batch: Batch, file: str) -> list[StoredObject]: ...

    @abstractmethod
    def _results(self, objects: list[StoredObject], folder: str) -> Parts:
        """Picks the result files among the objects in a batch's folder."""

    def parts_of(self, connection: Connection, batch: Batch, file: str) -> Parts:
        if file not in batch.result_files:
            objects = self._inputs(connection, batch, file)
            # Many jobs write each day's requests to the same name.
            if not objects or any((each.modified_at or 0) > batch.created_at + _CLOCK_SLACK for each in objects):
                raise ProviderError(Failure.NOT_FOUND, f"{one_line(file)} was deleted or changed after the submission")
            return Parts([each.uri for each in objects])
        parts = self._results([each for each in connection.storage.list(file, batch) if each.size], file)
        # An empty folder must not pass for a batch without answers, whose requests would be sent again.
        if parts.files or (batch.state is not State.COMPLETED and batch.succeeded == 0) or _may_not_have_run(batch):
            return parts
        problem = f"{one_line(file)} has no result file"
        if batch.ended_at and connection.now() < batch.ended_at + _RESULTS_LAG:
            raise TransientError(Failure.UNAVAILABLE, f"{problem} yet")
        next_step = (
            "Find out whether its objects were moved, or deleted by a lifecycle rule. Use `reconcile` on a copy."
        )
        raise NotCollected(problem, next_step, Failure.NOT_FOUND)

    def read_file(self, connection: Connection, file: str, bookmark: Bookmark | None = None) -> Iterator[bytes]:
        return connection.storage.read(file, bookmark)

    def file_size(self, connection: Connection, file: str) -> int | None:
        return connection.storage.size_of(file)


def _may_not_have_run(batch: Batch) -> bool:
    return batch.state is State.FAILED and not batch.succeeded


def shown_uri(uri: str) -> str:
    """With room for the longest name of an object."""
    return one_line(uri, 1_300)


def never_here(why: str, next_step: str = "Name an account that is there, or add one to the settings.") -> NotCollected:
    """For a name that this account cannot have, however long one waits."""
    return NotCollected(why, next_step, Failure.NOT_FOUND)
