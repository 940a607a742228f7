"""One set of result files over a job's original requests, in which each id appears exactly once."""

import hashlib
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.json import encode
from msgspec.structs import astuple, replace

from ..model.answer import Outcome
from ..prices.cost import add_costs
from ..providers.cloud_lines import members_of
from ..results.summary import (
    MAX_ERRORS,
    MAX_EXAMPLES,
    REJECTED_FILE,
    RETRY_FILE,
    SUMMARY_FILE,
    UNKNOWN_ID,
    UNREADABLE,
    USABLE_FILE,
    ErrorTally,
    FileSize,
    Summary,
    Tokens,
)
from ..text import one_line
from ..verification.job_receipt import Stage
from .manifest import Gap, Manifest, Part
from .outcomes import Rejection
from .preflight import submission_of
from .rounds import LostRequestsError, Rounds
from .sections import section_name
from .workspace import RESULT_FILES, batch_file

_FILES = (USABLE_FILE, REJECTED_FILE, RETRY_FILE)
_UNREAD = "A batch that was not read may have their answers."
_RESENT = "They were submitted apart from the job."


def merge(rounds: Rounds, accept: Collection[str], doubt: str | None, folder: Path) -> Summary:
    """With a `doubt`, nothing is offered for a retry."""
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / name).open("wb")) for name in _FILES}
        merger = _Merger(rounds, accept, doubt, files)
        merger.write()
        sizes = {name: FileSize(merger.lines[name], file.tell()) for name, file in files.items()}
    counts, manifest = merger.counts, rounds.manifest
    if (found := sum(counts[outcome] for outcome in Outcome)) != manifest.requests:
        raise LostRequestsError(f"Its batches have outcomes for {found:,} requests, and it has {manifest.requests:,}.")
    parts = [read_summary(rounds.files.path(batch_file(p, SUMMARY_FILE))) for p in manifest.at_stage(Stage.COLLECTED)]
    resent = _RESENT if any(part.resent for part in manifest.parts) else None
    reasons = [_UNREAD if merger.unread else None, doubt, resent, *(each.held_back_reason for each in parts)]
    held_back = merger.held_back + sum(each.held_back for each in parts)
    first_batch = next(str(part.batch_id) for part in manifest.parts if part.batch_id)
    return Summary(
        batch_id=manifest.name,
        source=hashlib.sha256(first_batch.encode()).hexdigest()[:16],
        requests=manifest.requests,
        counts={str(name): counts[name] for name in (*Outcome, UNKNOWN_ID, UNREADABLE)},
        accepted=[str(outcome) for outcome in Outcome if outcome in accept],
        unusable=manifest.requests - merger.lines[USABLE_FILE],
        retry=merger.lines[RETRY_FILE],
        held_back=held_back,
        held_back_reason=next(filter(None, reasons), None) if held_back else None,
        damage=next(filter(None, (each.damage for each in parts)), None),
        joined_by=next(filter(None, (each.joined_by for each in parts)), None),
        ids_checked=True,
        schemas_checked=all(each.schemas_checked for each in parts),
        unchecked_schemas=sum(each.unchecked_schemas for each in parts),
        checks=parts[0].checks if parts else [],
        succeeded_lines=sum(each.succeeded_lines for each in parts),
        errors=_errors(parts),
        examples={name: [one_line(each, 100) for each in ids] for name, ids in merger.examples.items()},
        tokens=Tokens(*map(sum, zip(*(astuple(each.tokens) for each in parts), strict=True))),
        cost=add_costs((each.cost for each in parts), accept),
        files=sizes,
        digests=[hashlib.sha256(encode(each.digests)).hexdigest()[:16] for each in parts],
    )


def read_summary(path: Path) -> Summary:
    return msgspec.json.decode(path.read_bytes(), type=Summary)


def names_to_merge(manifest: Manifest) -> Iterator[str]:
    """The working files that `merge` reads."""
    for part in manifest.parts:
        if part.stage is Stage.COLLECTED:
            yield from (batch_file(part, kind) for kind in RESULT_FILES)
        if part.round > 1 or part.stage in (Stage.OPEN, Stage.SENT):
            yield section_name(part.round, part.section)
    yield from (section_name(gap.round, gap.section) for gap in manifest.gaps(1))


def _errors(summaries: list[Summary]) -> list[ErrorTally]:
    """Of every attempt, also where a later round has answered the request."""
    totals: dict[object, ErrorTally] = {}
    for error in (each for summary in summaries for each in summary.errors):
        earlier = totals.get(error.kind)
        totals[error.kind] = replace(earlier, count=earlier.count + error.count) if earlier else error
    return sorted(totals.values(), key=lambda error: -error.count)[:MAX_ERRORS]


class _Merger:
    def __init__(
        self, rounds: Rounds, accept: Collection[str], doubt: str | None, files: Mapping[str, BinaryIO]
    ) -> None:
        self._rounds, self._accept, self._doubt, self._files = rounds, accept, doubt, files
        self._manifest, self._outcomes = rounds.manifest, rounds.outcomes
        self.counts: Counter[str] = Counter()
        self.lines: Counter[str] = Counter()
        self.examples: defaultdict[str, list[str]] = defaultdict(list)
        self.held_back = 0
        self.unread = self._manifest.at_stage(Stage.SENT, Stage.OPEN)

    def write(self) -> None:
        rounds, manifest = self._rounds, self._manifest
        read = sorted(manifest.at_stage(Stage.COLLECTED), key=lambda part: (part.round, part.section, part.start))
        absent: list[Part | Gap] = [*(part for part in self.unread if part.round == 1), *manifest.gaps(1)]
        deciding = self._outcomes.deciding_rounds(rounds.retried(read), read, self._accept)
        # Without the results of an earlier round, a later round's requests may not be known.
        known = [part for part in self.unread if rounds.files.has(section_name(part.round, part.section))]
        self._doubt = self._doubt or (_UNREAD if any(p.round > 1 and p not in known for p in self.unread) else None)
        held = rounds.retried(known)
        for part in read:
            self._write_part(part, deciding, held)
        for place in absent:
            self._write_absent(place, deciding)

    def _put(self, name: str, line: bytes) -> None:
        self._files[name].write(line)
        self.lines[name] += 1

    def _count(self, outcome: str, request_id: str | None) -> None:
        self.counts[outcome] += 1
        if request_id is not None and len(ids := self.examples[outcome]) < MAX_EXAMPLES:
            ids.append(request_id)

    def _write_part(self, part: Part, deciding: dict[str, int], held: dict[str, int]) -> None:
        assert part.tally
        with self._rounds.files.path(batch_file(part, USABLE_FILE)).open("rb") as usable:
            shutil.copyfileobj(usable, self._files[USABLE_FILE], 2**20)
        self.lines[USABLE_FILE] += part.tally.usable
        self.counts[Outcome.USABLE] += part.tally.usable
        unusable = set()
        for request_id, outcome, _, line in map(astuple, self._folded(part)):
            if request_id is None:
                self._count(outcome, None)
                self._put(REJECTED_FILE, self._wrapped(part, outcome, line))
            elif deciding.get(request_id, 1) == part.round:
                self._count(outcome, request_id)
                if outcome in self._accept:
                    self._put(USABLE_FILE, line.rpartition(b',"outcome":')[0] + b"}\n")
                else:
                    self._put(REJECTED_FILE, line)
                    unusable.add(request_id)
        for line in self._outcomes.lines(part, RETRY_FILE) if unusable else ():
            if (request_id := self._outcomes.id_of(line)) in unusable:
                self._offer(line, held=part.resent or request_id in held)

    def _offer(self, request: bytes, *, held: bool) -> None:
        if held or self._doubt:
            self.held_back += 1
        else:
            self._put(RETRY_FILE, request)

    def _folded(self, part: Part) -> Iterator[Rejection]:
        """A request that has several lines gets the first, with the others under `duplicates`."""
        repeated: defaultdict[str | None, list[bytes]] = defaultdict(list)
        for each in self._outcomes.rejections(part):
            if each.outcome == Outcome.DUPLICATE:
                repeated[each.id].append(each.line.rstrip())
            else:
                yield each
        for request_id, (first, *others) in repeated.items():
            yield Rejection(
                request_id, Outcome.DUPLICATE, None, first[:-1] + b',"duplicates":[' + b",".join(others) + b"]}\n"
            )

    def _wrapped(self, part: Part, outcome: str, line: bytes) -> bytes:
        """The id of an unmatched line may be that of a request in another batch."""
        if outcome == UNREADABLE or len(self._manifest.parts) == 1:
            return line
        return encode({"outcome": outcome, "batch_id": part.batch_id, "result": msgspec.Raw(line.rstrip())}) + b"\n"

    def _write_absent(self, place: Part | Gap, deciding: dict[str, int]) -> None:
        submission, unread = submission_of(self._rounds.provider.name), isinstance(place, Part)
        cancelled = self._manifest.cancelled_with is not None and not unread
        remarks = {
            "outcome": Outcome.CANCELLED if cancelled else Outcome.MISSING,
            "reason": "batch_not_read" if unread else "not_sent",
        }
        for line in self._rounds.lines(place):
            if (request_id := self._outcomes.id_of(line)) not in deciding:
                self._count(remarks["outcome"], request_id)
                id_member = submission.for_line(members_of(line)).id_member
                self._put(REJECTED_FILE, encode({id_member: request_id, **remarks}) + b"\n")
                self._offer(line + b"\n", held=unread)
