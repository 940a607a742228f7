"""Downloads an ended batch's files, once, and reconciles them."""

import hashlib
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec

from .. import advice
from ..checks import Checks
from ..errors import Failure, NotCollected, ProviderError, TransientError, UnreadableResults, UsageError
from ..files import scratch_folder
from ..model.answer import Flaw, Outcome
from ..model.batch import Batch, State
from ..model.failures import failure
from ..model.lines import LineFormat
from ..model.marks import mark_in
from ..prices.rates import Price, Pricing
from ..providers.base import MAX_ERRORS, Parts, Provider
from ..times import iso
from ..transport.connection import Connection
from ..transport.downloads import Downloaded, EmptyDownload, OutageRetrier, confirmed, download
from .digests import digest_on, has_digest_among
from .folder import check_output_folder, writing_to
from .jsonl import Progress, no_progress, read_lines, while_reconciling
from .reconciliation import reconcile
from .requests import Requests, read_requests
from .summary import Summary

_UNRUN = {State.EXPIRED: Outcome.EXPIRED, State.CANCELLED: Outcome.CANCELLED}
_NEVER_RAN = "The batch failed as a whole, so no request ran"
_CHECK_LACKS_REQUESTS = "A check reads the request, but the requests of this batch are not known"
_WAIT = "Collect it once it has ended, or use `batch-sentinel verify` with --out, which waits for it."


# Downloads files by role. It also takes the expected number of lines, and the number of answers known to exist.
Fetch = Callable[[dict[str, str], int | None, int], list[Path]]


@dataclass(frozen=True, kw_only=True)
class Collector:
    """Where the requests are, and where the results go."""

    requests: Path | None = None
    # The request lines without their prompts, for when there is neither a request file nor a provider's copy.
    outline: Path | None = None
    digests: Collection[str] = ()  # Of the file that was submitted, by our records.
    job: str | None = None  # The key of the job that has the batch, by our records.
    out: Path | None = None
    retry_seconds: float = 0  # How long to retry a download after a transient failure.
    progress: Progress = no_progress
    prices: Mapping[str, Price] = field(default_factory=dict)  # From the settings.
    checks: Checks = field(default_factory=Checks)
    _parsed: dict[tuple[object, Path], Requests] = field(default_factory=dict, repr=False, compare=False)

    def count_requests(self, provider: Provider) -> int | None:
        """Parses and caches the request file. Raises UsageError if it is not valid for this provider."""
        return len(self._read(provider.line_format, self.requests).line_numbers) if self.requests else None

    def require_requests_for_checks(self, providers: Iterable[Provider]) -> None:
        """Raises UsageError now, rather than after a day of waiting."""
        if self.checks.reads_requests and not (self.requests or any(each.returns_input for each in providers)):
            raise UsageError(f"{_CHECK_LACKS_REQUESTS}. Pass the request file with --requests.")

    def has_other_requests(self, batch: Batch | None = None) -> bool:
        """Whether the file is known not to be the submitted one. That raises UsageError, unless there is an outline."""
        known = {*self.digests, batch and digest_on(batch)} - {None, ""}
        differs = bool(self.requests and known and not has_digest_among(self.requests, known))
        if differs and not self.outline:
            raise UsageError(
                f"{self.requests} is not the file that this batch was submitted with: its content differs. "
                "Give the original file, or leave it out to use what is known of the submission."
            )
        return differs

    def collect(self, provider: Provider, connection: Connection, batch: Batch, accept: Collection[str]) -> Summary:
        """Raises ProviderError unless every file was read in full, and then leaves `out` as it was.

        It is a TransientError if the same call may work later.
        """
        if self.has_other_requests(batch):  # The recorded file was rewritten during the wait.
            return replace(self, requests=None).collect(provider, connection, batch, accept)
        self.count_requests(provider)
        if problem := _nothing_to_collect(batch):
            runs = not batch.ended and batch.state is not State.UNKNOWN
            raise NotCollected(problem, _WAIT if runs else advice.next_step(batch))
        if self.out:
            check_output_folder(self.out, batch.id, filter(None, (self.requests, self.outline)))
        # Beside the results, since the system's temporary folder is often memory.
        with writing_to(self.out), scratch_folder(self.out) as scratch:
            retrier = OutageRetrier(connection.clock, min(self.retry_seconds, connection.seconds_left()))
            fetch = partial(self._fetch, provider, connection, batch, retrier, scratch)
            results = _results(fetch, connection, batch, batch.total)
            requests = self._requests(fetch, provider, batch)
            if self.checks.reads_requests and (requests is None or requests.outline):
                raise NotCollected(_CHECK_LACKS_REQUESTS, "Pass the request file with --requests.")
            against = partial(
                reconcile,
                provider.line_format,
                results,
                out=self.out,
                batch_id=batch.id,
                source=_source(connection, batch),
                job=self.job or (mark.key if (mark := mark_in(batch.metadata)) else None),
                total=batch.total,
                succeeded=batch.succeeded,
                accept=[Outcome(name) for name in accept],
                unrun=_UNRUN.get(batch.state, Outcome.MISSING),
                rejected_inputs=_rejected_inputs(batch),
                progress=while_reconciling(self.progress, results),
                masked=connection.masked,
                downloaded=True,
                counts_expected=not provider.may_omit_counts,
                pricing=Pricing([provider.billing], batch.created_at, batch.model, self.prices),
                checks=self.checks,
            )
            try:
                # If no result repeats a request that is known to be the batch's, they can only be counted.
                if (
                    requests
                    and requests.path.parent == scratch
                    and requests.lacks_ids
                    and batch.total
                    and not self.checks.reads_requests
                ):
                    with suppress(UnreadableResults):
                        return against(requests=requests)
                    requests = None
                with suppress(_PaddedError):
                    return against(requests=requests, vet=_require_no_padding)
                _results(fetch, connection, batch, None)
                return against(requests=requests)
            except UnreadableResults as error:
                next_step = "Check the batch's results, and that any request file has this batch's ids."
                raise NotCollected(_without_folder(error, scratch), next_step) from error

    def _read(self, line_format: LineFormat, path: Path) -> Requests:
        key = (line_format.read_request, path)
        if key not in self._parsed or self._parsed[key].changed:
            self._parsed[key] = read_requests(line_format, path)
        return self._parsed[key]

    def _requests(self, fetch: Fetch, provider: Provider, batch: Batch) -> Requests | None:
        line_format = provider.line_format
        if self.requests:
            return self._read(line_format, self.requests)
        if batch.input_files and provider.returns_input and (copy := _providers_copy(fetch, line_format, batch)):
            return copy
        if self.outline:
            return msgspec.structs.replace(self._read(line_format, self.outline), outline=True)
        if not batch.total:
            raise NotCollected(
                "The provider returns neither the requests nor their number", "Pass the request file with --requests."
            )
        return None

    def _fetch(
        self,
        provider: Provider,
        connection: Connection,
        batch: Batch,
        retrier: OutageRetrier,
        folder: Path,
        files: dict[str, str],
        total: int | None,
        counted: int,
    ) -> list[Path]:
        def one(role: str) -> Downloaded:
            report = partial(self.progress, f"Downloading {role}")
            try:
                parts = retrier.run(partial(provider.parts_of, connection, batch, files[role]))
                return _download_parts(provider, connection, retrier, parts, folder / f"{role}.jsonl", report)
            except ProviderError as error:
                error.args = (f"The {role} file could not be read in full. {error}",)
                raise

        def attempt() -> tuple[list[Downloaded] | None, bool]:
            sizes, due = list(map(one, files)), (batch.succeeded or 0) + (batch.failed or 0)
            if provider.shard_lag and "output" in files and sum(size.lines for size in sizes) < due:
                connection.clock.sleep(max(min(provider.shard_lag, connection.seconds_left() / 2), 0))
                sizes = list(map(one, files))
            lines = sum(size.lines for size in sizes)
            whole = bool(total and lines >= total) or all(size.size_confirmed for size in sizes)
            return sizes if whole or lines or not counted else None, whole

        retrier.run(partial(confirmed, attempt, connection.clock))
        return [folder / f"{role}.jsonl" for role in files]


class _PaddedError(Exception):
    """Repeated lines may have made up for lines that were cut off, so their number proves nothing."""


def _require_no_padding(summary: Summary) -> None:
    if summary.counts[Outcome.DUPLICATE] and summary.held_back:
        raise _PaddedError


def _download_parts(
    provider: Provider,
    connection: Connection,
    retrier: OutageRetrier,
    parts: Parts,
    target: Path,
    report: Callable[[int, int | None], None],
) -> Downloaded:
    """Joins them into one file. An outage repeats only the part that it interrupted."""
    if len(parts.files) == 1 and not parts.overlap:
        return retrier.run(partial(download, provider, connection, parts.files[0], target, report))
    size = sum(provider.file_size(connection, part) or 0 for part in parts.files) or None
    whole, copy = Downloaded(0, 0, size_confirmed=True), target.with_suffix(".part")

    def report_part(done: int, _size: int | None) -> None:
        report(whole.bytes + done, size)

    target.write_bytes(b"")
    for part in parts.files:
        one = retrier.run(partial(download, provider, connection, part, copy, report_part))
        whole = Downloaded(whole.bytes + one.bytes, whole.lines + one.lines, whole.size_confirmed & one.size_confirmed)
        _append(copy, target)
        copy.unlink()
    return whole._replace(lines=_drop_repeated_lines(target)) if parts.overlap else whole


def _drop_repeated_lines(path: Path) -> int:
    """Returns how many are left."""
    seen, copy = set[bytes](), path.with_suffix(".part")
    try:
        with copy.open("wb") as sink:
            for line in read_lines(path, UnreadableResults):
                if (digest := hashlib.sha256(line).digest()) not in seen:
                    seen.add(digest)
                    sink.write(line)
    except UnreadableResults as error:
        raise ProviderError(Failure.UNREADABLE, _without_folder(error, path.parent)) from error
    copy.replace(path)
    return len(seen)


def _source(connection: Connection, batch: Batch) -> str:
    return hashlib.sha256(ascii((connection.base_url, batch.created_at, batch.input_files)).encode()).hexdigest()[:16]


def can_collect(batch: Batch) -> bool:
    return _nothing_to_collect(batch) is None


def _nothing_to_collect(batch: Batch) -> str | None:
    if not batch.ended:
        return f"The batch has not ended: it is {batch.status}"
    if batch.results_elsewhere:
        return f"The results are in {batch.results_elsewhere}. Download them, and use `batch-sentinel reconcile`"
    if batch.lacks_output:
        return "The provider counts answers, but names no output file"
    if batch.never_ran:
        return _NEVER_RAN
    if batch.total == 0:
        return "The batch has no requests"
    if batch.state is State.COMPLETED and not batch.result_files:
        return "The provider names no result file"
    return None


def _rejected_inputs(batch: Batch) -> dict[int | None, Flaw]:
    errors = batch.errors if batch.rejected_lines else ()
    flaws = {error.line: failure(error.code or "line_rejected", error.message, 400) for error in errors}
    if len(errors) >= MAX_ERRORS:
        flaws.setdefault(None, failure("line_rejected", "More lines may have been rejected than are shown.", 400))
    return flaws


def _results(fetch: Fetch, connection: Connection, batch: Batch, enough: int | None) -> list[Path]:
    """Files with `enough` lines count as complete."""
    files = {"output": batch.output_file, "error": batch.error_file if batch.error_file != batch.output_file else None}
    counted = (batch.succeeded or 0) + ((batch.failed or 0) if batch.state is State.COMPLETED else 0)
    try:
        results = fetch({role: file for role, file in files.items() if file}, enough, counted)
    except ProviderError as error:
        outage = isinstance(error, TransientError) and not isinstance(error, EmptyDownload)
        if outage or error.failure is Failure.KEY_REJECTED or connection.now() < (batch.results_until or float("inf")):
            raise
        raise NotCollected(
            f"The provider kept the results until {iso(batch.results_until or 0)}. {error}",
            "Use a copy that was collected earlier. Without one, the requests have to be submitted again.",
            Failure.NOT_FOUND,
        ) from error
    # Some servers name the files of every batch, empty or not.
    if batch.state is State.FAILED and not any(path.stat().st_size for path in results):
        raise NotCollected(_NEVER_RAN, advice.SUBMIT_AGAIN)
    return results


def _providers_copy(fetch: Fetch, line_format: LineFormat, batch: Batch) -> Requests | None:
    files = {f"input {number}" if number > 1 else "input": file for number, file in enumerate(batch.input_files, 1)}
    try:
        path, *others = fetch(files, batch.total, 1)
    except ProviderError as error:
        if error.failure is Failure.NOT_FOUND:  # Deleted, or past its retention.
            return None
        if isinstance(error, NotCollected):
            raise NotCollected(
                error.cause, f"{error.next_step} With the request file, the input is not read."
            ) from None
        error.args = (f"{error}. With the request file, this download is not needed",)
        raise
    for other in others:
        _append(other, path)
    try:
        return read_requests(line_format, path)
    except UsageError as error:
        next_step = "Pass the request file with --requests. Each line must be complete and have its id."
        raise NotCollected(f"The provider's {_without_folder(error, path.parent)}", next_step) from error


def _append(more: Path, path: Path) -> None:
    with more.open("rb") as source, path.open("ab") as sink:
        sink.write(b"\n" if sink.tell() else b"")  # The previous file may not end in a newline.
        shutil.copyfileobj(source, sink)


def _without_folder(error: Exception, folder: Path) -> str:
    return str(error).replace(f"{folder}/", "").rstrip(".")
