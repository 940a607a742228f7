"""Batches that a person has taken in hand, for a while."""

import re
from typing import Literal

import msgspec

from ..errors import UsageError
from ..providers.batch import read_batch_id
from ..text import one_line
from ..times import DAY

MAX_SECONDS = 30 * DAY


class Acknowledgement(msgspec.Struct, frozen=True):
    reason: str
    at: float
    until: float


class Acknowledgements(msgspec.Struct, frozen=True):
    version: Literal[1]
    batches: dict[str, Acknowledgement] = {}

    def in_force(self, now: float) -> dict[str, Acknowledgement]:
        return {batch_id: entry for batch_id, entry in self.batches.items() if entry.until > now}

    def adding(self, batch_ids: list[str], reason: str, seconds: float, now: float) -> "Acknowledgements":
        """A later acknowledgement replaces an earlier one, so one of no length withdraws it."""
        if not one_line(reason):
            raise UsageError("An acknowledgement needs a reason, for whoever is on call next.")
        if seconds > MAX_SECONDS:
            raise UsageError(f"An acknowledgement lasts at most {MAX_SECONDS // DAY} days.")
        entry = Acknowledgement(one_line(reason), now, now + seconds)
        return Acknowledgements(1, Acknowledgements(1, self.batches | dict.fromkeys(batch_ids, entry)).in_force(now))


NONE = Acknowledgements(1)


def read_batch_ids(text: str) -> list[str]:
    """Ids as people paste them: with commas, spaces or line breaks between."""
    if not (words := re.findall(r"[^\s,;]+", text)):
        raise UsageError("Give at least one batch id.")
    return list(dict.fromkeys(map(read_batch_id, words)))
