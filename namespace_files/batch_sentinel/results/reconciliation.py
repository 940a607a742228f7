"""From a request file and result files to outcomes, output files and a summary."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from ..checks import Checks
from ..errors import BatchSentinelError, UnreadableResults, UsageError
from ..files import scratch_folder
from ..model.answer import ACCEPTABLE, Flaw, Outcome
from ..model.decoding import ANY_JSON, UNDECODABLE, decode
from ..model.lines import LineFormat
from ..prices.rates import Pricing
from ..text import counted, one_line
from .folder import Output, check_output_folder, publish, writing_to
from .jsonl import BackgroundDigest, read_blocks, read_lines
from .ledger import Check, Ledger, WholeBatchFacts
from .requests import Requests, read_requests
from .summary import MAX_ERRORS, REJECTED_FILE, RETRY_FILE, UNKNOWN_ID, UNREADABLE, USABLE_FILE, FileSize, Summary

_LINES_TO_RECOGNISE = 20
_UNMATCHED = "A line or an error that matches no request may belong to them."
_UNCOUNTED = "The provider's counts do not prove that they did not run."
_NO_COUNTS = "They may be paid for. Use batch-sentinel collect, whose counts show which ones did not run."


def recognise(formats: Iterable[LineFormat], requests: Path | None, results: Sequence[Path]) -> LineFormat:
    """The first format that fits the opening lines of every file that any format fits."""
    formats = list(formats)
    owners = {path: _owners(formats, path, UnreadableResults) for path in results}
    if requests:
        owners[requests] = _owners(formats, requests, UsageError)
    owners = {path: fitting for path, fitting in owners.items() if fitting}
    if not owners:
        if requests:
            raise UsageError(f"The lines of {requests} match no provider's format. Choose one with --provider.")
        raise UsageError("The result lines match no provider's format. Choose one with --provider.")
    for line_format in formats:
        if all(line_format in fitting for fitting in owners.values()):
            return line_format
    shapes = ", ".join(f"{path} is in {fitting[0].name} format" for path, fitting in owners.items())
    raise UsageError(f"The files are not from one provider: {shapes}.")


def _owners(formats: list[LineFormat], path: Path, error_type: type[BatchSentinelError]) -> list[LineFormat]:
    for line in islice(read_lines(path, error_type), _LINES_TO_RECOGNISE):
        try:
            members = decode(ANY_JSON, line)
        except UNDECODABLE:
            continue
        if isinstance(members, dict) and (fitting := [each for each in formats if each.owns(members)]):
            return fitting
    return []


def reconcile(
    line_format: LineFormat,
    results: Sequence[Path],
    *,
    requests: Path | Requests | None,
    out: Path | None,
    progress: Callable[[int], None] | None = None,
    **options: Any,
) -> Summary:
    """Give each request one outcome, and replace the files in `out` as a set.

    `options` are the fields of `_Job`. `progress` is given the number of bytes read since its last call.
    """
    if others := set(options.get("accept", ())) - set(ACCEPTABLE):
        raise UsageError(f"Cannot accept {', '.join(sorted(others))}: only {', '.join(ACCEPTABLE)} have an answer.")
    if out:
        check_output_folder(out, options.get("batch_id"), filter(None, [getattr(requests, "path", requests), *results]))
    report = progress or _ignore
    if isinstance(requests, Path):
        requests = read_requests(line_format, requests, lambda block: report(len(block)))
    job = _Job(line_format, results, requests, **options)
    if out is None:
        return job.run(None, report)
    with writing_to(out), scratch_folder(out) as stage:
        summary = job.run(stage, report)
        publish(stage, out, summary)
    return summary


def _ignore(_size: int) -> None:
    pass


class _Pass(msgspec.Struct, frozen=True):
    """What one pass over the result files found."""

    ledger: Ledger
    files: dict[str, FileSize]
    digests: list[str]
    damage: str | None
    doubt: str | None  # why a request without a line may still have an answer


class _Job(msgspec.Struct, frozen=True):
    line_format: LineFormat
    results: Sequence[Path]
    requests: Requests | None
    batch_id: str | None = None
    source: str | None = None
    job: str | None = None
    total: int | None = None  # This and the next are the provider's counts, which the lines are checked against.
    succeeded: int | None = None
    accept: Collection[Outcome] = ()
    unrun: Outcome = Outcome.MISSING  # The outcome of a request that has no line.
    rejected_inputs: Mapping[int | None, Flaw] = {}  # By the provider. The key is the line number, if that is known.
    masked: Callable[[bytes], bytes] = bytes  # Removes the account's key from the summary.
    counts_expected: bool = False
    downloaded: bool = False  # The result files are ours, and are about to be removed.
    pricing: Pricing = Pricing()
    checks: Checks = Checks()
    vet: Callable[[Summary], None] | None = None  # It may raise, and then nothing is published.

    def run(self, folder: Path | None, progress: Callable[[int], None]) -> Summary:
        if not self.checks:
            return self._run(folder, progress, None)
        from .checker import checker_for  # It loads jq.

        with checker_for(self.checks, self.line_format, self.requests, folder) as check:
            return self._run(folder, progress, check)

    def _run(self, folder: Path | None, progress: Callable[[int], None], check: Check | None) -> Summary:
        known = WholeBatchFacts()
        found = self._sort_lines(folder, known, progress, check)
        if found.ledger.counts[UNKNOWN_ID] and (member := self._member_with_ids()):
            known = WholeBatchFacts(id_member=member)
            found = self._sort_lines(folder, known, _ignore, check)
        if found.ledger.matches_nothing:
            raise UnreadableResults(
                f"No line is a result for one of the requests, in {self.line_format.name} format. "
                "The requests may still have been answered, so do not send them again."
            )
        if (facts := found.ledger.for_next_pass()) != known:
            found = self._sort_lines(folder, facts, _ignore, check)
        whole = self.requests if self.requests and not self.requests.outline else None
        if folder and whole:
            with Output(folder, RETRY_FILE) as retry:
                for line in whole.lines_of(found.ledger.retry) if found.ledger.retry else ():
                    retry.write([line])
            found.files[RETRY_FILE] = retry.size
        summary = self._summarise(found, whole.lines() if whole else None, known.id_member)
        if self.vet:
            self.vet(summary)
        return msgspec.json.decode(self.masked(msgspec.json.encode(summary)), type=Summary)

    def _sort_lines(
        self, folder: Path | None, facts: WholeBatchFacts, progress: Callable[[int], None], check: Check | None
    ) -> _Pass:
        ledger = Ledger(self.line_format, self.requests, self.accept, facts, self.pricing, check)
        with Output(folder, USABLE_FILE) as usable, Output(folder, REJECTED_FILE) as rejected:
            read = [_sort_file(path, ledger, usable, rejected, progress, self.downloaded) for path in self.results]
            damage = next((sentence for _, sentence in read if sentence), None)
            doubt = damage or self._doubt_from_counts(ledger)
            for line in ledger.close(self.unrun, self.rejected_inputs, hold_back=doubt is not None):
                rejected.write([line])
        files = {USABLE_FILE: usable.size, REJECTED_FILE: rejected.size} if folder else {}
        doubt = doubt or (_UNMATCHED if ledger.in_doubt else None)
        return _Pass(ledger, files, [digest for digest, _ in read], damage, doubt)

    def _doubt_from_counts(self, ledger: Ledger) -> str | None:
        if self.succeeded is not None and self.succeeded > ledger.answers:
            return (
                f"The provider counts {counted(self.succeeded, 'paid answer')}, but its files contain only "
                f"{ledger.answers:,}. Collect the batch again later, or ask the provider for the rest."
            )
        if self.batch_id is None and self.succeeded is None and self.unrun is Outcome.MISSING:  # Local files.
            if not (ledger.answers or ledger.in_doubt):
                return f"{_NO_COUNTS} The files contain no answers, so the output file may have been left out."
            return None if ledger.in_doubt else _NO_COUNTS
        # A batch that expired or was cancelled is expected to leave requests without a line, unless its provider gives
        # each unrun request one. Any other needs a count as proof.
        lists_unrun = ledger.counts[Outcome.EXPIRED] or ledger.counts[Outcome.CANCELLED]
        needs_proof = self.unrun is Outcome.MISSING or lists_unrun or (self.counts_expected and self.succeeded is None)
        if needs_proof and self.succeeded != ledger.answers and not ledger.in_doubt:
            return _UNCOUNTED
        return None

    def _member_with_ids(self) -> str | None:
        """The metadata member that gives each line without an id its own request, unless another one disagrees."""
        if not (self.requests and (other_ids := self.line_format.other_ids)):
            return None
        values: defaultdict[str, list[str]] = defaultdict(list)
        lines = 0
        for members in filter(None, map(other_ids, chain.from_iterable(map(read_lines, self.results)))):
            lines += 1
            for name, value in members.items():
                if value in self.requests.line_numbers:
                    values[name].append(value)
        fitting = {name: tuple(ids) for name, ids in values.items() if len(set(ids)) == lines}
        return min(fitting) if len(set(fitting.values())) == 1 else None

    def _summarise(self, found: _Pass, request_lines: Iterable[bytes] | None, joined_by: str | None) -> Summary:
        ledger = found.ledger
        counts = {str(name): ledger.counts[name] for name in (*Outcome, UNKNOWN_ID, UNREADABLE)}
        named = sum(counts[outcome] for outcome in Outcome)
        # An answer to a request that the file lacks is counted once, as an unmatched line.
        unnamed = max((self.total or 0) - named - (counts[UNKNOWN_ID] if self.requests else 0), 0)
        counts[self.unrun] += unnamed
        if not self.requests and self.total is not None:
            counts[UNKNOWN_ID] += max(named - self.total, 0)  # some ids are foreign, though we cannot say which
        unchecked = sum(not each.checkable for each in self.requests.expectations.values()) if self.requests else 0
        unlisted = 0 if self.requests else unnamed
        held_back = ledger.held_back + (unlisted if found.doubt else 0)
        unread = held_back if self.succeeded is None else max(self.succeeded - ledger.answers, 0)
        return Summary(
            batch_id=self.batch_id,
            source=self.source,
            job=self.job and one_line(self.job, 200),
            requests=named + unnamed,
            absent_from_requests=unnamed if self.requests else 0,
            counts=counts,
            accepted=[str(outcome) for outcome in Outcome if outcome in self.accept],
            unusable=named + unnamed - sum(counts[outcome] for outcome in (Outcome.USABLE, *self.accept)),
            retry=len(ledger.retry) + (0 if found.doubt else unlisted),
            held_back=held_back,
            held_back_reason=found.doubt if held_back else None,
            damage=found.damage,
            joined_by=joined_by and one_line(joined_by, 60),
            ids_checked=self.requests is not None,
            from_outline=bool(self.requests and self.requests.outline),
            schemas_checked=self.requests is not None and not unchecked,
            unchecked_schemas=unchecked,
            checks=self.checks.names,
            succeeded_lines=ledger.succeeded_lines,
            errors=ledger.errors.most_common(MAX_ERRORS, request_lines),
            examples={
                name: [one_line(each, 100) for each in ids] for name in counts if (ids := ledger.examples.get(name))
            },
            tokens=ledger.meter.tokens,
            cost=ledger.meter.cost(self.accept, unread),
            files=found.files,
            digests=found.digests,
        )


def _sort_file(
    path: Path, ledger: Ledger, usable: Output, rejected: Output, progress: Callable[[int], None], downloaded: bool
) -> tuple[str, str | None]:
    """Send the file's lines to the two outputs. Returns its digest, and a sentence on any damage."""
    unreadable, read, number = ledger.counts[UNREADABLE], 0, 0
    broken_at, last = 0, b""
    stored, end = b"", 0
    with BackgroundDigest() as digest:

        def on_read(block: bytes) -> None:
            nonlocal stored, end
            stored, end = block, end + len(block)
            digest.update(block)
            progress(len(block))

        for lines in read_blocks(path, UnreadableResults, on_read):
            ledger.broken = None
            good, bad = ledger.sort(lines)
            # Reading only takes bytes away, unless it unpacks them or ends the last line.
            if downloaded and good == lines and sum(map(len, lines)) == len(stored) and stored.endswith(lines[-1]):
                usable.repeat(good, path, end - len(stored))
            else:
                usable.write(good)
            rejected.write(bad)
            if ledger.broken is not None:
                broken_at, last = number + lines.index(ledger.broken) + 1, ledger.broken
            read, number = read + len(good) + len(bad), number + len(lines)
    # Its requests would all seem to be missing.
    if 0 < read == ledger.counts[UNREADABLE] - unreadable:
        cut = " The file may be truncated in line 1." if read == 1 and last.startswith(b"{") else ""
        raise UnreadableResults(f"No line of {path} is a JSON object. Results are JSONL: one object on each line.{cut}")
    name = one_line(path.name, 100)
    if not broken_at:
        return digest.value(), None
    if broken_at == number and last.lstrip().startswith(b"{"):
        return digest.value(), f"{name} is truncated in line {broken_at:,} and may lack answers. Get a complete copy."
    return digest.value(), f"Line {broken_at:,} of {name} cannot be read, and may contain answers."
