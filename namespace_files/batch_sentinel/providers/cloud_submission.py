"""What submission shares at the clouds: each attempt has a folder in the account's bucket, for its input and output."""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar

from ..errors import Failure, ProviderError
from ..times import iso
from .base import Page
from .submission import SubmissionApi, Upload

if TYPE_CHECKING:
    from ..transport.connection import Connection

_INPUT, _OUTPUT = "requests.jsonl", "results/"
_MAX_PAGES = 100


class CloudSubmission(SubmissionApi):
    """The folder is DATE/WORK-N, where WORK is a hash of the date, lines and model, and N counts its batches.

    So an attempt that was refused uploads nothing again, and two machines that race choose the same folder.
    """

    has_metadata = True
    model_on_batch = True
    reuses_files = True
    max_bytes = 1_000_000_000
    needed_settings: ClassVar[tuple[str, ...]] = ("bucket",)
    limits_batches = True

    @abstractmethod
    def _page_of(self, connection: Connection, work: str, cursor: str | None) -> Page:
        """Of the jobs that `create` has marked with this work."""

    @abstractmethod
    def _input_of(self, job: Any) -> object: ...

    def may_quote_requests(self, base_url: str, *, in_upload: bool) -> bool:
        """A job reads its input only after it was created. An upload carries it, past any proxy that inspects it."""
        return in_upload

    def upload(self, connection: Connection, file: Upload) -> str:
        date = iso(connection.now())[:10]
        work = hashlib.sha256(f"{date} {file.digest} {file.model}".encode()).hexdigest()[:16]
        # By the end of the URI, since another machine's account may have another bucket.
        used = {attempt_of(str(self._input_of(job))) for job in self._jobs_of(connection, work)}
        attempt = next(name for number in count(1) if (name := f"{work}-{number}") not in used)
        return connection.storage.write(f"{date}/{attempt}/{_INPUT}", file.blocks)

    def _jobs_of(self, connection: Connection, work: str) -> Iterator[Any]:
        cursor = None
        for _ in range(_MAX_PAGES):
            jobs, cursor = self._page_of(connection, work, cursor)
            yield from jobs
            if not cursor:
                return
        raise ProviderError(Failure.UNREADABLE, f"The listing is longer than the limit of {_MAX_PAGES} pages")


def attempt_of(input_uri: str) -> str:
    return input_uri.removesuffix(f"/{_INPUT}").rpartition("/")[2]


def output_of(input_uri: str) -> str:
    return input_uri.removesuffix(_INPUT) + _OUTPUT
