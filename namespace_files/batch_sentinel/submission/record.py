"""What is remembered of a key: in KV or the state folder, and in the metadata of a batch that has any."""

from typing import Literal

import msgspec

from ..providers.batch import Batch
from ..times import DAY, epoch_seconds

# As long as both providers keep results. The TTL in batch-submit.yaml is no shorter.
REMEMBERED_FOR = 29 * DAY
_INTENTS_KEPT = 10

_KEY, _DIGEST, _STARTED_AT, _FILE = (f"batch_sentinel_{name}" for name in ("key", "digest", "started_at", "file"))


class Intent(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One create call. It is written down before the call, and is open until it has its batch."""

    at: float
    digest: str
    batch_id: str | None = None
    input_file_id: str | None = None
    own_start: bool = True  # Not so if a person named a batch of which there was no record.
    again_for: str | None = None  # The run that asked to submit again, so that its restart does not ask once more.
    replaces: str | None = None
    lookalikes: list[str] = []  # Batches that were there before the call, and so are not its doing.
    unclear_since: float | None = None

    def closed(self, batch_id: str) -> "Intent":
        return msgspec.structs.replace(self, batch_id=batch_id, lookalikes=[], unclear_since=None)

    def metadata(self, key: str) -> dict[str, str]:
        return {_KEY: key, _DIGEST: self.digest, _STARTED_AT: str(self.at), _FILE: self.input_file_id or ""}


def intent_on(batch: Batch, key: str) -> Intent | None:
    """What its submitter wrote into the metadata, if that was under this key."""
    if batch.metadata.get(_KEY) != key:
        return None
    written = batch.metadata.get(_STARTED_AT, "")
    at = epoch_seconds(float(written)) if written.replace(".", "", 1).isdecimal() else None
    return Intent(
        at=at or batch.created_at,
        own_start=at is not None,
        digest=batch.metadata.get(_DIGEST, ""),
        batch_id=batch.id,
        input_file_id=batch.metadata.get(_FILE) or None,
    )


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The earlier intents stay, so that when a call comes to nothing the one before it counts again."""

    version: Literal[1]
    intents: list[Intent]

    @property
    def open(self) -> Intent | None:
        return self.intents[-1] if self.intents and self.intents[-1].batch_id is None else None

    def current(self, now: float) -> "Record":
        return Record(1, [intent for intent in self.intents if intent.at > now - REMEMBERED_FOR])

    def adding(self, intent: Intent) -> "Record":
        return Record(1, [*self.intents, intent][-_INTENTS_KEPT:])

    def without_open(self) -> "Record":
        return Record(1, self.intents[:-1]) if self.open else self


EMPTY = Record(1, [])
