"""The outcome, flaw and token usage of one result line."""

from enum import StrEnum
from typing import Any, TypeAlias

from msgspec import Struct

from .decoding import MAX_COUNT, as_count


class Outcome(StrEnum):
    USABLE = "usable"
    TRUNCATED = "truncated"
    REFUSED = "refused"
    EMPTY = "empty"
    OFF_SCHEMA = "off_schema"
    ERRORED = "errored"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    MISSING = "missing"
    DUPLICATE = "duplicate"


ACCEPTABLE = (Outcome.TRUNCATED, Outcome.REFUSED, Outcome.EMPTY, Outcome.OFF_SCHEMA)


class Flaw(Struct, frozen=True, gc=False):
    """Why a line is not a usable answer. Its texts are safe to show."""

    outcome: Outcome
    code: str
    message: str
    retryable: bool
    advice: str


# A flaw for a bad answer. For a good one: None if it is not structured, otherwise whether all its values are blank.
Judged: TypeAlias = Flaw | bool | None


# Among a usage's extra counts: the provider's own figure for the request's price.
BILLED, BILLED_PER_USD = "billed", 10**10


class Usage(Struct, gc=False):
    """Tokens. `input` includes both cache counts, and `output` includes `reasoning`."""

    input: int = 0
    cached: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0
    # Counts that may have a rate of their own, by its name: `cache_write_1h`, `searches`, `input_audio` and the like.
    extra: dict[str, int] | None = None

    def note(self, name: str, count: Any) -> None:
        if count and (count := as_count(count)):
            self.extra = (extra := self.extra or {}) | {name: extra.get(name, 0) + count}


def usage_of(input_tokens: Any, output_tokens: Any) -> Usage:
    """Accepts counts of any JSON type."""
    if type(input_tokens) is type(output_tokens) is int and 0 <= input_tokens | output_tokens < MAX_COUNT:
        return Usage(input_tokens, 0, 0, output_tokens)
    return Usage(as_count(input_tokens), output=as_count(output_tokens))


class Answer(Struct, gc=False):
    """One judged result line."""

    id: str | None
    flaw: Flaw | None
    succeeded: bool = False  # as the provider counts
    usage: Usage | None = None
    all_blank: bool | None = None  # set for a good structured answer: whether all its values are blank
    model_dimension: tuple[str, int] | None = None  # set for vectors whose request gave no dimension
    repaired: bytes | None = None  # to be written in place of a line that is not valid JSON
    damaged: bool = False  # the line is not a JSON object, so it can only be kept as text
    model: Any = None  # as the line names it


def answered(request_id: str | None, judged: Judged, usage: Usage | None) -> Answer:
    """The Answer for a line that the provider counts as a success."""
    if isinstance(judged, Flaw):
        return Answer(request_id, judged, True, usage)
    return Answer(request_id, None, True, usage, judged)
