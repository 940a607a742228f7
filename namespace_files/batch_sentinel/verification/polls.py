"""One poll: finds the batch among the accounts that could own it, and reads what the contract needs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ..clock import Clock
from ..errors import Failure, NotCollected, ProviderError, TransientError
from ..model.batch import Batch
from ..model.redaction import names_a_message, parameter_path
from ..providers.account import Account
from ..providers.base import Source
from ..results.collector import Collector
from ..results.diagnosis import head_of, most_common_error, screened_messages
from ..results.jsonl import split_lines
from ..transport.connection import Connection
from .candidates import Candidate
from .evidence import Observation, Poll, Problem

# A batch nests a few levels deep, and what is kept of it is copied by recursion.
MAX_DEPTH = 64

# When no account shows the batch, the failure that is most likely to clear decides how long to wait.
_TEMPORARY_FIRST = (
    Failure.UNAVAILABLE,
    Failure.UNREADABLE,
    Failure.NOT_FOUND,
    Failure.REFUSED,
    Failure.KEY_REJECTED,
    Failure.KEY_MISSING,
)
_ERROR_MEMBERS = ("object", "data", "error", "code", "type", "status", "message", "param", "line", "count")
_NAMES_IN_AN_ERROR = ("object", "code", "type", "status", "param")


def find(
    batch_id: str, accounts: Sequence[Account], clock: Clock, requests: Path | None = None, seconds: float | None = None
) -> tuple[Account, Observation]:
    """The readback from the account that has the batch, or why none showed it. Each account gets `seconds`."""

    def readback(account: Account, connection: Connection) -> Any:
        found = account.provider.retrieve(connection, account.reference(batch_id))
        batch = account.provider.describe(found)
        _require_shallow(found)
        # A receipt keeps the readback, and an error in it can repeat the line that it is about.
        places = list(_error_texts(found))
        texts = [holder[key] for holder, key in places]
        shown = screened_messages(account.provider, connection, batch, texts, requests)
        for (holder, key), text in zip(places, shown, strict=True):
            holder[key] = text
        return found

    problems: list[tuple[Account, Problem]] = []
    for account in accounts:
        observation = _observe(account, clock, readback, seconds)
        if observation.problem is None:
            return account, observation
        problems.append((account, observation.problem))
    account, problem = min(problems, key=lambda pair: (pair[1].of_batch, _TEMPORARY_FIRST.index(pair[1].failure)))
    if len(problems) > 1:
        problem = replace(problem, message=". ".join(f"In {each.name}: {why.message}" for each, why in problems))
    return account, Observation(clock.now(), problem=problem)


def take_poll(
    candidates: Sequence[Candidate], clock: Clock, events: Observation | None = None, seconds: float | None = None
) -> tuple[Candidate, Poll]:
    """Everything but the results, which are large and read once, by `read_results`."""
    first, accounts = candidates[0], [each.account for each in candidates]
    account, readback = find(first.given_id, accounts, clock, first.requests, seconds)
    candidate = next(each for each in candidates if each.account is account)
    observations, needs = {Source.READBACK: readback}, candidate.judge.needs
    if events and needs(Source.EVENTS):
        observations[Source.EVENTS] = events
    batch = account.provider.describe(readback.value) if readback.value else None
    if needs(Source.ERROR_FILE) and batch and batch.ended:
        observations[Source.ERROR_FILE] = _observe(account, clock, partial(_error_file, batch), seconds)
    return candidate, Poll(account=account.name, at=readback.at, observations=observations).with_believed_events(batch)


def read_results(
    candidate: Candidate, poll: Poll, collector: Collector, clock: Clock, seconds: float | None, patience: float
) -> Poll:
    def summary(account: Account, connection: Connection) -> Any:
        batch = account.provider.describe(poll.value(Source.READBACK))
        found = collector.collect(account.provider, connection, batch, candidate.intent.inputs.get("accept", ()))
        if candidate.needs_requests and not found.ids_checked:
            raise NotCollected(
                "Its request file is gone, so the answers could not be checked against their requests",
                "Verify it again with the request file.",
            )
        return msgspec.to_builtins(found)

    results = _observe(candidate.account, clock, summary, seconds, patience)
    return replace(poll, observations=poll.observations | {Source.RESULTS: results})


def _require_shallow(readback: Any) -> None:
    level = [readback]
    for _ in range(MAX_DEPTH):
        lists = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [member for members in lists for member in members]
    if level:
        raise ProviderError(Failure.UNREADABLE, f"The reply nests deeper than the limit of {MAX_DEPTH} levels")


def _error_texts(holder: Any, *, in_error: bool = False) -> Iterator[tuple[Any, Any]]:
    """Where the errors have free text. Their unknown members are removed on the way."""
    for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        inside = in_error or names_a_message(str(key))
        if in_error and isinstance(key, str) and key not in _ERROR_MEMBERS:
            del holder[key]
        elif isinstance(value, dict | list) and key not in ("metadata", "labels"):
            yield from _error_texts(value, in_error=inside)
        elif inside and isinstance(value, str) and not (key in _NAMES_IN_AN_ERROR and parameter_path(value)):
            yield holder, key


def _error_file(batch: Batch, account: Account, connection: Connection) -> dict[str, Any]:
    """Its start is enough to tell whether it is empty. An id alone is not: some servers always give one."""
    if batch.results_elsewhere:
        raise ProviderError(Failure.UNREADABLE, "Its error file could not be read")
    head = head_of(account.provider, connection, batch, batch.error_file) if batch.error_file else b""
    return {
        "lines_seen": sum(not line.isspace() for line in split_lines(head)),
        "commonest_error": msgspec.to_builtins(most_common_error(account.provider, connection, batch, head)),
    }


def _observe(
    account: Account,
    clock: Clock,
    read: Callable[[Account, Connection], Any],
    seconds: float | None = None,
    patience: float = 0,
) -> Observation:
    try:
        with account.connect(clock, deadline=seconds and clock.now() + seconds, patience=patience) as connection:
            value = read(account, connection)
    except NotCollected as error:
        return Observation(clock.now(), problem=Problem(error.failure, error.cause, error.next_step, of_batch=True))
    except ProviderError as error:
        may_pass = isinstance(error, TransientError)
        problem = Problem(
            error.failure, str(error), account.fix_for(error, "read"), error.retry_after, may_pass=may_pass
        )
        return Observation(clock.now(), problem=problem)
    return Observation(clock.now(), value, skew=round(connection.skew, 3))
