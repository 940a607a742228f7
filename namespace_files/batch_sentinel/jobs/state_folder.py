"""Submission on the command line: one record file for each key, and what later commands learn from the records."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise, product
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from ..clock import Clock
from ..errors import UsageError, write_error
from ..files import state_folder, write_atomically
from ..model.marks import PIPELINE_METADATA, job_name
from ..providers.account import Account
from ..results.digests import digest_of
from ..text import one_line
from ..times import DAY
from .messages import Wording
from .order import Order, Status, Submission, address_of, marks_of, record_name
from .record import EMPTY, REMEMBERED_FOR, Claim, Intent, Record, Sent
from .request_file import UnreadableFileError, write_outline
from .submitter import Submitter

_OUTLINE = ".outline.jsonl.gz"


class Known(NamedTuple):
    """What our own record says of a batch's requests."""

    file: Path | None  # The submitted file, if it is still there unchanged.
    outline: Path | None
    intent: dict[str, str | int]
    digests: set[str]  # More than one if several keys have adopted the batch.
    model: str | None  # Where its lines need not name it.


def record_path(order: Order) -> Path:
    return _folder() / f"{order.record_name}.json"


def record_of(account: Account, key: str) -> Record:
    return _read(_folder() / f"{record_name(account, key)}.json")[0].of(marks_of(account))


def submit(
    order: Order,
    clock: Clock,
    *,
    warn: Callable[[str], object],
    again: bool | str = False,
    adopt: str | None = None,
    create: bool = True,
    before_sending: Callable[[], object] = lambda: None,
) -> Submission:
    """As text, `again` names the request for a new batch, and counts once however often it is given."""
    again_for = os.urandom(8).hex() if again is True else again or None
    path, outcome = record_path(order), None
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _lock(path):
            stored, damage = _read(path)
            say = Wording(order, "--again", "--adopt BATCH_ID", "--key")
            submitter = Submitter(order, clock, stored, damage, partial(_taken_by_others, path), claims, say)
            outcome = submitter.prepare(again_for=again_for, adopt=adopt, create=create)
            if outcome is None:
                try:
                    _keep_outline(order, path)
                except UnreadableFileError as error:
                    return say.refused("create_refused", error)
                before_sending()
                submitter.record = _describing(submitter.record, order, None)
                _write(path, stored := submitter.record)
                outcome = submitter.send()
            if outcome.batch_id:
                submitter.record = _describing(submitter.record, order, outcome.batch_id)
            if submitter.record.differs_from(stored):
                _write(path, submitter.record)
            if outcome.batch_id:
                _keep_outline(order, path)
    except OSError as error:
        if outcome is None:
            problem = f"Nothing was submitted, because its record cannot be kept in {path.parent} (see XDG_STATE_HOME)"
            raise write_error(problem, error) from error
        warn(f"Cannot keep the record {path}: {error.strerror or error}.")  # The batch's id matters more.
    except UnreadableFileError as error:
        warn(f"Cannot keep an outline of the requests: {error}.")
    assert outcome
    if outcome.status is Status.SUBMITTED and submitter.batch and not order.since:
        _forget_old(min(submitter.batch.created_at, submitter.now()))  # No wrong clock of ours can make this late.
    return outcome


def known_requests(account: Account, batch_id: str) -> Known | None:
    """None unless the batch was submitted or adopted from this state folder."""
    if not (found := list(_intents_for(account, batch_id))):
        return None
    path, intent = max(found, key=lambda pair: pair[1].sent is not None)
    digests = {each.digest for _, each in found}
    outline, sent, file = _outline_path(path, intent.digest), intent.sent, None
    if sent is None:
        return Known(None, None, intent.as_inputs(None, None), digests, intent.model)
    with suppress(UsageError, OSError):
        given = Path(os.fsdecode(sent.path))
        file = given if digest_of(given) == intent.digest else None
    inputs = intent.as_inputs(sent.count, sent.endpoint)
    return Known(file, outline if outline.is_file() else None, inputs, digests, intent.model)


def note_verified(account: Account, batch_id: str, now: float) -> None:
    """For a batch that is VERIFIED with nothing left to send again. A failure costs only an alert, and is ignored."""
    for path, _ in _intents_for(account, batch_id):
        with suppress(OSError), _lock(path):
            record, damage = _read(path)
            if not damage:
                _write(path, record.changing(batch_id, partial(replace, verified_at=now)))


def repaired(now: float, *, by_any_key: bool = False) -> dict[str, tuple[str, float]]:
    """The batches whose work a verified batch has done, each with the reason and the time until which that applies.

    `by_any_key` adds every earlier batch of the same file in the same account, whether or not it needed a repair.
    """
    parts = [part for _, record in _records() for part in record.parts]
    intents = [intent for part in parts for intent in part.intents]
    repairs: defaultdict[str | None, list[str]] = defaultdict(list)
    for intent in intents:
        repairs[intent.batch_id] += intent.repairs
        if intent.mark and intent.batch_id:  # What redoes a job redoes its batches.
            repairs[job_name(intent.mark.job)].append(intent.batch_id)
    for earlier, later in _of_the_same_file(parts) if by_any_key else ():
        repairs[later].append(earlier)
    found: dict[str, tuple[str, float]] = {}
    for intent in intents:
        # An old batch ended before its repair did, so it is out of any view of a month by then.
        if intent.verified_at and (until := intent.verified_at + REMEMBERED_FOR + 2 * DAY) > now:
            waiting = list(repairs.get(intent.batch_id, []))
            while waiting:  # A repair may have needed a repair itself.
                if (old := waiting.pop()) not in found:
                    found[old] = f"Submitted again as {intent.batch_id}, which was verified.", until
                    waiting += repairs.get(old, [])
    return found


def _of_the_same_file(parts: list[Record]) -> Iterator[tuple[str, str]]:
    """Each batch with the next that has the same file in the same account."""
    same_file: defaultdict[object, list[Intent]] = defaultdict(list)
    for part in parts:
        for intent, mark in product(part.intents, part.marks):
            same_file[intent.digest, intent.model, intent.sent and intent.sent.address, mark].append(intent)
    for same in same_file.values():
        batch_ids = [each.batch_id for each in sorted(same, key=attrgetter("at")) if each.batch_id]
        yield from (pair for pair in pairwise(batch_ids) if pair[0] != pair[1])


def pipelines() -> dict[str, str]:
    """By batch id: the pipeline that each was submitted in, which not every provider shows."""
    intents = (intent for _, record in _records() for part in record.parts for intent in part.intents)
    return {each.batch_id: name for each in intents if each.batch_id and (name := each.labels.get(PIPELINE_METADATA))}


def _folder() -> Path:
    return state_folder() / "submissions"


def _lock(path: Path, timeout: float = -1) -> FileLock:
    return FileLock(path.with_suffix(".lock"), timeout=timeout)


def _outline_path(record: Path, digest: str) -> Path:
    return record.with_name(f"{record.stem}.{digest[-16:]}{_OUTLINE}")


def _keep_outline(order: Order, record: Path) -> None:
    """A job keeps its own copy of the requests."""
    if not (order.mark or (path := _outline_path(record, order.file.digest)).is_file()):
        write_outline(order.file, order.submission, path)


def _describing(record: Record, order: Order, batch_id: str | None) -> Record:
    """With this run's file on the intent of that batch, or on the open one."""
    if order.mark:
        return record
    file = order.file
    sent = Sent(address_of(order.account), os.fsencode(file.path.resolve()), file.count, file.size, order.endpoint)
    return record.changing(batch_id, partial(replace, sent=sent), others=False)


def _records(pattern: str = "*") -> Iterator[tuple[Path, Record]]:
    """A record that cannot be read affects only its own key."""
    for path in sorted(_folder().glob(f"{pattern}.json")):
        with suppress(OSError):
            yield path, _read(path)[0]


def _intents_for(account: Account, batch_id: str) -> Iterator[tuple[Path, Intent]]:
    return ((path, intent) for path, intent in intents_of(account) if intent.batch_id == batch_id)


def intents_of(account: Account) -> Iterator[tuple[Path, Intent]]:
    """Servers can share an id, so the address or the API key must agree. Older records know only the marks."""
    key_mark, name_mark = marks_of(account)
    for path, record in _records(f"{account.provider.name}.*"):
        for part in record.parts:
            for intent in part.intents:
                same_place = intent.sent.address == address_of(account) if intent.sent else name_mark in part.marks
                if same_place or key_mark in part.marks:
                    yield path, intent


def _taken_by_others(own: Path) -> set[str]:
    return {batch_id for path, record in _records() if path != own for batch_id in record.batch_ids}


def claims() -> list[Claim]:
    return [claim for _, record in _records() for claim in record.claims]


def _forget_old(now: float) -> None:
    """Removes the records that have run out, and the outlines that no record needs."""
    outlines: dict[str, set[Path]] = {}
    for outline in _folder().glob(f"*{_OUTLINE}"):
        outlines.setdefault(outline.name.removesuffix(_OUTLINE).rpartition(".")[0], set()).add(outline)

    def unneeded(path: Path) -> list[Path]:
        record, damage = _read(path)
        needed = {_outline_path(path, each.digest) for part in record.current(now).parts for each in part.intents}
        return [] if damage else [*(outlines.get(path.stem, set()) - needed), *([] if needed else [path])]

    for path in _folder().glob("*.json"):
        with suppress(OSError):
            if unneeded(path):
                with _lock(path, timeout=0):  # A run that holds it may be about to need them.
                    for each in unneeded(path):
                        each.unlink()


def _read(path: Path) -> tuple[Record, str | None]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Record), None
    except FileNotFoundError:
        return EMPTY, None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        return EMPTY, f"The record {path} is damaged, or from a later release ({one_line(error, 120)})"


def _write(path: Path, record: Record) -> None:
    write_atomically(path, msgspec.json.encode(record) + b"\n")
