"""The ways in which an answer that the provider counts as a success can be of no use."""

from collections.abc import Iterable

from ..text import one_line
from .format import Flaw, Outcome

TRUNCATED = Flaw(
    Outcome.TRUNCATED,
    "token_limit",
    "The answer stopped at the token limit.",
    retryable=False,
    advice="Raise the request's token limit or shorten its prompt, or accept truncated answers.",
)
UNFINISHED = Flaw(
    Outcome.TRUNCATED,
    "unfinished",
    "The model stopped before the end of its turn.",
    retryable=False,
    advice="Continue the turn in a new request, or accept truncated answers.",
)
REFUSED = Flaw(
    Outcome.REFUSED,
    "refusal",
    "The model or a content filter declined to answer.",
    retryable=False,
    advice="Reword the request, or accept refused answers.",
)
EMPTY = Flaw(
    Outcome.EMPTY,
    "empty_answer",
    "The answer has no content.",
    retryable=True,
    advice="Send it again; if it stays empty, change the prompt.",
)

_WORST_FIRST = (Outcome.ERRORED, Outcome.REFUSED, Outcome.TRUNCATED, Outcome.EMPTY, Outcome.OFF_SCHEMA)


def off_schema(code: str, message: str) -> Flaw:
    advice = "Send it again; if it stays wrong, tighten the request, for example with a strict schema."
    return Flaw(Outcome.OFF_SCHEMA, code, one_line(message), retryable=True, advice=advice)


def unknown_ending(reason: object) -> Flaw:
    return Flaw(
        Outcome.ERRORED,
        "unknown_finish_reason",
        f"The answer ended for a reason that is not known to be good: {one_line(reason or 'none given', 40)}.",
        retryable=False,
        advice="Look at the answer in rejected.jsonl before paying for it again.",
    )


def worst(flaws: Iterable[Flaw | None]) -> Flaw | None:
    return min(filter(None, flaws), key=lambda flaw: _WORST_FIRST.index(flaw.outcome), default=None)
