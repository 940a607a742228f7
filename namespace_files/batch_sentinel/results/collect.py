"""Downloads an ended batch's files, once, and reconciles them."""

import shutil
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from ..errors import Failure, ProviderError, UsageError
from ..lines.format import Outcome
from ..providers.base import Provider
from ..providers.batch import Batch, State
from ..providers.files import Downloaded, download
from ..providers.http import Connection
from ..providers.retries import TransientError, with_retries
from .errors import UnreadableResults
from .progress import Progress, no_progress, while_reconciling
from .reconcile import reconcile
from .requests import check_requests
from .summary import Summary

_UNRUN = {State.EXPIRED: Outcome.EXPIRED, State.CANCELLED: Outcome.CANCELLED}


@dataclass(frozen=True, kw_only=True)
class Collector:
    """Where the requests are, and where the results go."""

    requests: Path | None = None
    out: Path | None = None
    progress: Progress = no_progress

    def collect(self, provider: Provider, connection: Connection, batch: Batch, accept: Collection[str]) -> Summary:
        """Raises ProviderError unless every file was read in full, and then leaves `out` as it was."""
        if problem := _nothing_to_collect(batch):
            raise ProviderError(Failure.UNREADABLE, problem)
        try:
            # Beside the results, since the system's temporary folder is often memory.
            if self.out:
                self.out.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".download-", dir=self.out) as scratch:
                fetch = partial(self._fetch, provider, connection, Path(scratch))
                results = _whole_results(fetch, connection, batch)
                requests = self.requests or _providers_copy(fetch, provider, batch)
                summary = self._reconcile(provider, batch, results, requests, accept)
                return msgspec.json.decode(connection.masked(msgspec.json.encode(summary)), type=Summary)
        except OSError as error:
            raise UsageError(f"Cannot write to {self.out or 'the temporary folder'}: {error.strerror}.") from error

    def _fetch(
        self, provider: Provider, connection: Connection, folder: Path, role: str, file: str
    ) -> tuple[Path, Downloaded]:
        target = folder / f"{role}.jsonl"
        try:
            return target, download(provider, connection, file, target, partial(self.progress, f"Downloading {role}"))
        except ProviderError as error:
            raise ProviderError(error.failure, f"The {role} file could not be read in full. {error}") from error

    def _reconcile(
        self, provider: Provider, batch: Batch, results: list[Path], requests: Path | None, accept: Collection[str]
    ) -> Summary:
        if requests is None and not batch.total:
            raise ProviderError(
                Failure.UNREADABLE, "The provider gives neither the requests nor their number. Give the request file"
            )
        try:
            return reconcile(
                provider.line_format,
                results,
                requests=requests,
                out=self.out,
                batch_id=batch.id,
                total=batch.total,
                accept=[Outcome(name) for name in accept],
                unrun=_UNRUN.get(batch.state, Outcome.MISSING),
                progress=while_reconciling(self.progress, [*results, requests]),
            )
        except UnreadableResults as error:
            raise ProviderError(Failure.UNREADABLE, _without_folder(error, results[0])) from error


Fetch = Callable[[str, str], tuple[Path, Downloaded]]


def can_collect(batch: Batch) -> bool:
    return _nothing_to_collect(batch) is None


def _nothing_to_collect(batch: Batch) -> str | None:
    if not batch.ended:
        return f"The batch has not ended: it is {batch.status}"
    if batch.results_elsewhere:
        return f"The results are in {batch.results_elsewhere}. Download them, and use `batch-sentinel reconcile`"
    if batch.lacks_output:
        return "The provider counts answers, and names no file that holds them"
    if batch.state is State.FAILED and not batch.succeeded:
        return "The batch failed as a whole, so no request ran"
    if batch.total == 0:
        return "The batch has no requests"
    if batch.state is State.COMPLETED and not batch.result_files:
        return "The provider names no result file"
    return None


def _whole_results(fetch: Fetch, connection: Connection, batch: Batch) -> list[Path]:
    """A body can end early and still look whole. With no size to hold it against, short files must come twice alike."""
    files = {"output": batch.output_file, "error": batch.error_file if batch.error_file != batch.output_file else None}
    promised = (batch.succeeded or 0) + ((batch.failed or 0) if batch.state is State.COMPLETED else 0)
    earlier: list[list[Downloaded]] = []

    def attempt() -> list[Path]:
        fetched = [fetch(role, file) for role, file in files.items() if file]
        sizes = [size for _, size in fetched]
        lines = sum(size.lines for size in sizes)
        if lines < promised and not all(size.size_confirmed for size in sizes):
            repeated = lines > 0 and sizes in earlier
            earlier.append(sizes)
            if not repeated:
                raise TransientError(Failure.UNAVAILABLE, f"The download holds {lines:,} of {promised:,} lines")
        return [path for path, _ in fetched]

    return with_retries(attempt, connection.clock, patience=float("inf"))


def _providers_copy(fetch: Fetch, provider: Provider, batch: Batch) -> Path | None:
    if not (batch.input_files and provider.returns_input):
        return None
    try:
        path, _ = fetch("input", batch.input_files[0])
        for file in batch.input_files[1:]:
            _append(fetch("further input", file)[0], path)
    except ProviderError as error:
        if error.failure is Failure.NOT_FOUND:  # Deleted, or past its retention.
            return None
        raise ProviderError(error.failure, f"{error}. Giving the request file would spare this download") from error
    try:
        check_requests(provider.line_format, path)
    except UsageError as error:
        raise ProviderError(Failure.UNREADABLE, f"The provider's {_without_folder(error, path)}") from error
    return path


def _append(more: Path, path: Path) -> None:
    with more.open("rb") as source, path.open("ab") as sink:
        sink.write(b"\n")  # The file before may lack its last one.
        shutil.copyfileobj(source, sink)


def _without_folder(error: Exception, download: Path) -> str:
    return str(error).replace(f"{download.parent}/", "").rstrip(".")
