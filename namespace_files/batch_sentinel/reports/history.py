"""What the results of a batch showed, kept for reports, since no listing has it. It holds no prompt or message."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from ..files import locked, state_folder
from ..model.answer import Outcome
from ..model.batch import Batch, State
from ..model.failures import CANCELLED, EXPIRED
from ..model.marks import PIPELINE_METADATA
from ..prices.cost import UNNAMED, Cost, usd_sum
from ..providers.account import Account
from ..results.summary import Summary
from ..sentinel.facts import pipeline_of
from ..settings.pipelines import Pipeline
from ..text import one_line
from ..times import iso

Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
Usd = Annotated[float, msgspec.Meta(ge=0, le=10**12)]
Time = Annotated[float, msgspec.Meta(ge=0, le=10**11)]
Key = tuple[str, str, float]  # A batch's provider, id and creation time. Two servers can give the same id.
OTHER_ERRORS = "other"
# A request with one of these outcomes may have no line, and so no error.
_WITHOUT_A_LINE = {
    Outcome.EXPIRED: EXPIRED.code,
    Outcome.CANCELLED: CANCELLED.code,
    Outcome.MISSING: Outcome.MISSING.value,
    Outcome.DUPLICATE: Outcome.DUPLICATE.value,
}


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    version: Literal[1]
    provider: str
    owner: str
    batch_id: str
    read_at: Time
    created_at: Time
    ended_at: Time | None = None
    state: State
    pipeline: str | None = None
    model: str | None = None
    requests: Count
    unusable: Count
    errors: dict[str, Count] = {}  # By code. They add up to `unusable`.
    usd: Usd  # This and the next are of the answers that could be priced.
    unusable_usd: Usd
    priced: bool  # All could.

    @classmethod
    def of(
        cls,
        account: Account,
        batch: Batch,
        summary: Summary,
        pipelines: Mapping[str, Pipeline],
        now: float,
        pipeline: str | None = None,
        accept: Collection[str] = (),
    ) -> Self:
        """`pipeline` is the one that the caller named. `accept` is for a job, which accepts outcomes only later."""
        accepted = {*summary.accepted, *accept}
        unusable = {
            str(name): summary.counts.get(name, 0) for name in Outcome if name not in (Outcome.USABLE, *accepted)
        }
        cost = summary.cost or Cost(usd=None, unusable_usd=None, unpriced=[])
        models = sorted({each.model for each in cost.models} - {UNNAMED})
        return cls(
            version=1,
            provider=account.provider.name,
            owner=owner_of(account),
            batch_id=batch.id,
            read_at=now,
            created_at=batch.created_at,
            ended_at=None if batch.created_on else batch.ended_at,
            state=batch.state,
            pipeline=pipeline or pipeline_for(batch, account.name, pipelines),
            model=batch.model or one_line(" + ".join(models), 200) or None,
            requests=summary.requests,
            unusable=sum(unusable.values()),
            # The summary's errors do not say which of them were accepted since.
            errors=_errors(summary) if sum(unusable.values()) == summary.unusable else dict(+Counter(unusable)),
            usd=cost.known_usd,
            unusable_usd=usd_sum(each.unusable_usd(accepted) for each in cost.models),
            priced=cost.usd is not None,
        )


def _errors(summary: Summary) -> dict[str, int]:
    errors = Counter[str]()
    for error in summary.errors:
        errors[error.code] += error.count
    for outcome, code in _WITHOUT_A_LINE.items():
        errors[code] = summary.counts.get(outcome, 0)
    errors[OTHER_ERRORS] += summary.unusable - errors.total()
    return dict(+errors)


def pipeline_for(batch: Batch, account: str, pipelines: Mapping[str, Pipeline]) -> str | None:
    """A batch's own label counts too, so that a report is of use without settings."""
    return (pipeline_of(batch, account, pipelines) if pipelines else None) or batch.metadata.get(PIPELINE_METADATA)


def owner_of(account: Account) -> str:
    """Two settings files can share a state folder, and give one name to different accounts."""
    identity = ascii(("batch-sentinel", account.name, account.base_url, account.key))
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def remember(entry: Entry) -> None:
    """In the state folder. A failure leaves the batch unknown to reports, and must not spoil its verdict."""
    path = _file_for(entry.created_at)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(path.parent), path.open("ab") as file:
            # The line break comes first, so that a line which a full disk cut short does not take this one with it.
            file.write(b"\n" + msgspec.json.encode(entry))


def recall(since: float) -> Iterator[bytes]:
    """The entries of the state folder, from the month of `since` on. Raises OSError."""
    first = _file_for(since)
    for path in sorted(first.parent.iterdir()) if first.parent.exists() else ():
        if path.suffix == first.suffix and path.name >= first.name:
            with path.open("rb") as file:
                yield from (line for line in file if not line.isspace())


def _file_for(created_at: float) -> Path:
    return state_folder() / "history" / f"{iso(created_at)[:7]}.jsonl"


class History:
    """The latest entry of each batch, and the pipelines that batches were submitted in, by id."""

    def __init__(self, encoded: Iterable[bytes] = (), submitted_in: Mapping[str, str] | None = None) -> None:
        self.submitted_in = submitted_in or {}
        self.entries: dict[Key, Entry] = {}
        self.damaged = 0
        decode = msgspec.json.Decoder(Entry).decode
        for text in encoded:
            try:
                entry = decode(text)
            except (msgspec.DecodeError, ValueError, RecursionError):
                self.damaged += 1
                continue
            key = (entry.provider, entry.batch_id, entry.created_at)
            if entry.read_at >= self.entries.setdefault(key, entry).read_at:
                self.entries[key] = entry
