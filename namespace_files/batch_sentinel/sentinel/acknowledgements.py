"""Batches that a person is dealing with, and that raise no alert for a while."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from typing import Literal

import msgspec

from ..clock import Clock
from ..errors import Failure, ProviderError, UsageError
from ..model.batch import Batch, read_batch_id
from ..model.marks import job_name, mark_in
from ..providers.account import Account
from ..providers.listing import list_batches
from ..text import one_line
from ..times import DAY, iso
from .facts import some_of
from .memory import Memory

MAX_SECONDS = 30 * DAY
_SECONDS_TO_ASK = 30
_NAMED_IN_A_CONFIRMATION = 50
_LISTED_FOR_A_SUGGESTION = 1_000


class Acknowledgement(msgspec.Struct, frozen=True):
    reason: str
    at: float
    until: float


class Acknowledgements(msgspec.Struct, frozen=True):
    version: Literal[1]
    batches: dict[str, Acknowledgement] = {}

    def in_force(self, now: float) -> dict[str, Acknowledgement]:
        return {batch_id: entry for batch_id, entry in self.batches.items() if entry.until > now}

    def made_at(self, now: float) -> dict[str, float]:
        """When each that is in force was made."""
        return {batch_id: entry.at for batch_id, entry in self.in_force(now).items()}

    def adding(self, batch_ids: list[str], reason: str, seconds: float, now: float) -> "Acknowledgements":
        """A later acknowledgement replaces an earlier one, so a length of zero removes it."""
        if not one_line(reason):
            raise UsageError("An acknowledgement needs a reason, for whoever is on call next.")
        if seconds > MAX_SECONDS:
            raise UsageError(f"An acknowledgement lasts at most {MAX_SECONDS // DAY} days.")
        entry = Acknowledgement(one_line(reason), now, now + seconds)
        return Acknowledgements(1, Acknowledgements(1, self.batches | dict.fromkeys(batch_ids, entry)).in_force(now))


NONE = Acknowledgements(1)


def confirmation(before: Acknowledgements, batch_ids: Sequence[str], reason: str, seconds: float, now: float) -> str:
    """What `before.adding` does with the same arguments, for the person who asked for it."""

    def named(ids: Sequence[str]) -> str:
        return some_of(ids, _NAMED_IN_A_CONFIRMATION)

    if seconds > 0:
        return f"Acknowledged until {iso(now + seconds)}: {named(batch_ids)}. Reason: {one_line(reason)}"
    in_force, sentences = before.in_force(now), []
    if withdrawn := [each for each in batch_ids if each in in_force]:
        sentences.append(f"Acknowledgement withdrawn: {named(withdrawn)}.")
    if others := [each for each in batch_ids if each not in in_force]:
        sentences.append(f"There was no acknowledgement to withdraw for {named(others)}.")
    return " ".join(sentences)


def read_batch_ids(text: str) -> list[str]:
    """Ids as people paste them: with commas, spaces or line breaks between."""
    if not (words := re.findall(r"[^\s,;]+", text)):
        raise UsageError("Give at least one batch id.")
    return list(dict.fromkeys(map(read_batch_id, words)))


def require_known(
    batch_ids: Sequence[str],
    memory: Memory,
    acknowledgements: Acknowledgements,
    accounts: Sequence[Account],
    clock: Clock,
    jobs: Collection[str] = (),
) -> list[str]:
    """The ids as their providers know them. A mistyped one would silence nothing, so it raises UsageError."""
    known, found, unknown = {*memory.batch_ids, *acknowledgements.batches, *jobs}, [], []
    unreachable: dict[str, ProviderError] = {}
    for given in batch_ids:
        forms = [given, *(account.own_id(given) for account in accounts)]
        if own := next((each for each in forms if each in known), None) or _ask(given, accounts, clock, unreachable):
            found.append(own)
        else:
            unknown.append(given)
    if unknown:
        known.update(*(_recent_ids(account, clock) for account in accounts if account.name not in unreachable))
        found += (given for given in unknown if given in known)  # A job's id is only in its batches' marks.
    if not (unknown := [given for given in unknown if given not in known]):
        return list(dict.fromkeys(found))
    lines = [
        f"No batch '{given}' has been seen."
        + "".join(f" Did you mean '{near}'?" for near in get_close_matches(given, known, n=1, cutoff=0.7))
        for given in unknown
    ]
    lines += (f"The account {name} could not be read. {error}." for name, error in unreachable.items())
    raise UsageError("\n".join([*lines, "Nothing was acknowledged."]))


def _ask(given: str, accounts: Sequence[Account], clock: Clock, unreachable: dict[str, ProviderError]) -> str | None:
    for account in (each for each in accounts if each.name not in unreachable):
        own = account.own_id(given)
        try:
            with account.connect(clock, deadline=clock.now() + _SECONDS_TO_ASK) as connection:
                if account.provider.id_in(account.provider.retrieve(connection, own)) == own:
                    return own
        except ProviderError as error:
            # A provider may refuse an id that is not of its own form.
            if error.failure not in (Failure.NOT_FOUND, Failure.REFUSED):
                unreachable[account.name] = error
    return None


def _recent_ids(account: Account, clock: Clock) -> Collection[str]:
    ids = []
    with suppress(ProviderError), account.connect(clock, deadline=clock.now() + _SECONDS_TO_ASK) as connection:
        for item in islice(list_batches(account.provider, connection, 0), _LISTED_FOR_A_SUGGESTION):
            if isinstance(item, Batch):
                ids += [item.id, *(job_name(mark.job) for mark in [mark_in(item.metadata)] if mark)]
    return ids
