"""What is remembered of a key: in KV or the state folder, and in the metadata of a batch that has any."""

from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec.structs import replace

from ..model.batch import DIGEST_METADATA, FILE_METADATA, KEY_METADATA, MODEL_METADATA, START_METADATA, Batch
from ..model.marks import Mark, mark_in
from ..model.names import stands_for
from ..times import DAY, HOUR, epoch_seconds

# As long as providers keep results. The TTL in batch-submit.yaml is no shorter.
REMEMBERED_FOR = 29 * DAY
_INTENTS_KEPT = 10
# Between the start of a submission and the creation of its batch.
_LONGEST_UPLOAD = 2 * HOUR


class Sent(msgspec.Struct, frozen=True):
    """The file behind an intent. Only the state folder has this."""

    address: str
    path: bytes
    count: int
    size: int
    endpoint: str | None


class Claim(msgspec.Struct, frozen=True):
    """Requests that a key has sent, so that a run under another key or none does not pay for them by mistake."""

    content: str
    # The batch has them all, or is one of their job's, or is of a job that had offered them in its retry.jsonl.
    kind: Literal["batch", "job", "rest"]
    key: str
    owner: str  # A digest of the key, since Kestra changes some texts.
    origin: str | None = None  # A digest of the batch or job whose retry file it is about, where that is known.
    job: str | None = None  # The same of its own job.
    at: float = 0
    batch_id: str | None = None


class Intent(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One create call. It is written down before the call, and is open until it has its batch."""

    at: float
    digest: str
    model: str | None = None  # Where the create call names it. From a batch's name, it is a hash.
    batch_id: str | None = None
    input_file_id: str | None = None
    own_start: bool = True  # False if a person adopted a batch that had no record.
    again_for: str | None = None  # The run that asked to submit again, so that its restart does not ask once more.
    replaces: str | None = None
    lookalikes: list[str] = []  # Batches that were there before the call, so it did not create them.
    unclear_since: float | None = None
    chosen_at: float | None = None  # When a person adopted its batch, which outranks the batches made until then.
    unproved: bool = False  # Nothing but that adoption links the batch to the key.
    provider_clock: bool = False  # Its times are the provider's. Earlier releases wrote those of their own machine.
    since: float | None = None  # Its batch cannot have been created earlier.
    retry_of: str | None = None  # The batch whose missing answers it retries in full.
    sent: Sent | None = None
    verified_at: float | None = None
    mark: Mark | None = None  # Its place in a job.
    labels: dict[str, str] = {}  # The caller's metadata, which not every provider keeps.
    claims: list[Claim] = []  # Without its time and its batch.

    @property
    def counts_from(self) -> float:
        return self.chosen_at or self.at

    @property
    def repairs(self) -> list[str]:
        return [each for each in (self.replaces, self.retry_of) if each]

    def as_inputs(self, count: int | None, endpoint: str | None) -> dict[str, str | int]:
        """What `verify` takes as intent."""
        sent = {"request_count": count, "endpoint": endpoint, "input_file_id": self.input_file_id}
        return {name: value for name, value in sent.items() if value}

    def dated_by(self, batch: Batch, skew: float = 0) -> "Intent":
        """For a time from an unknown clock. If the batch's own does not confirm it, the start is not known."""
        at = self.at + skew
        fits = batch.earliest_creation - _LONGEST_UPLOAD <= at < batch.created_at + 1
        return replace(
            self, at=at if fits else batch.created_at, own_start=self.own_start and fits, provider_clock=True
        )

    def closed(self, batch_id: str) -> "Intent":
        return replace(self, batch_id=batch_id, lookalikes=[], unclear_since=None, since=None)

    def metadata(self, key: str) -> dict[str, str]:
        return {
            **self.labels,
            **(self.mark.metadata() if self.mark else {}),
            **({MODEL_METADATA: self.model} if self.model else {}),
            KEY_METADATA: key,
            DIGEST_METADATA: self.digest,
            START_METADATA: str(self.at),
            FILE_METADATA: self.input_file_id or "",
        }


def key_on(batch: Batch) -> str | None:
    return batch.metadata.get(KEY_METADATA)


def intent_on(batch: Batch, key: str) -> Intent | None:
    """What its submitter wrote into the metadata, if that was under this key."""
    if not stands_for(key_on(batch), key):
        return None
    written = batch.metadata.get(START_METADATA, "")
    at = epoch_seconds(float(written)) if written.replace(".", "", 1).isdecimal() else None
    return Intent(
        at=at or batch.created_at,
        own_start=at is not None,
        digest=batch.metadata.get(DIGEST_METADATA, ""),
        model=batch.metadata.get(MODEL_METADATA),
        batch_id=batch.id,
        input_file_id=batch.metadata.get(FILE_METADATA) or None,
        mark=mark_in(batch.metadata),
    ).dated_by(batch)


class Owners(msgspec.Struct, frozen=True):
    """For KV, where one task cannot read the records of other keys."""

    version: Literal[1]
    batches: list[tuple[str, str]] = []  # Each with the name of its record, oldest first.
    claims: list[Claim] = []


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The earlier intents stay, so that when a call creates nothing the one before it counts again."""

    version: Literal[1]
    intents: list[Intent]
    marks: list[str] = []  # What its account has been known by.
    others: list["Record"] = []  # The same key in other accounts at the same address.

    def of(self, marks: list[str]) -> "Record":
        """Moves the part that has one of these marks to the front. Earlier marks win."""
        parts = [part for part in self.parts if part.intents]
        own = next((part for mark in marks for part in parts if mark in part.marks), EMPTY)
        return replace(own, marks=sorted({*own.marks, *marks}), others=[part for part in parts if part is not own])

    def differs_from(self, stored: "Record") -> bool:
        """A damaged record is read as empty, and stays until there is something true to replace it."""
        return self != stored and bool(self.intents or stored.intents)

    @property
    def parts(self) -> list["Record"]:
        return [replace(self, others=[]), *self.others]

    @property
    def batch_ids(self) -> list[str]:
        return [intent.batch_id for part in self.parts for intent in part.intents if intent.batch_id]

    @property
    def claims(self) -> list[Claim]:
        intents = (intent for part in self.parts for intent in part.intents)
        return [replace(each, at=intent.at, batch_id=intent.batch_id) for intent in intents for each in intent.claims]

    @property
    def open(self) -> Intent | None:
        return self.intents[-1] if self.intents and self.intents[-1].batch_id is None else None

    @property
    def last(self) -> Intent | None:
        """The latest that has a batch."""
        return next((intent for intent in reversed(self.intents) if intent.batch_id), None)

    def newest(self, listed: list[Batch], key: str) -> Intent | None:
        """The key's batch, from the record or from a batch's metadata."""
        recorded = set(self.batch_ids)
        found = [intent for batch in listed if batch.id not in recorded and (intent := intent_on(batch, key))]
        return max(filter(None, [self.last, *found]), key=lambda intent: intent.counts_from, default=None)

    def current(self, now: float) -> "Record":
        """A time from an unknown clock is kept twice as long, in case that clock was wrong."""
        intents = [
            each for each in self.intents if each.counts_from > now - REMEMBERED_FOR * (1 if each.provider_clock else 2)
        ]
        return replace(self, intents=intents, others=[part.current(now) for part in self.others])

    def changing(self, batch_id: str | None, change: Callable[[Intent], Intent], *, others: bool = True) -> "Record":
        """With the intent of that batch changed, or the open one."""
        intents = [change(intent) if intent.batch_id == batch_id else intent for intent in self.intents]
        parts = [part.changing(batch_id, change) for part in self.others] if others else self.others
        return replace(self, intents=intents, others=parts)

    def adding(self, intent: Intent) -> "Record":
        return replace(self, intents=[*self.intents, intent][-_INTENTS_KEPT:])

    def without_open(self) -> "Record":
        return replace(self, intents=self.intents[:-1]) if self.open else self


EMPTY = Record(1, [])
