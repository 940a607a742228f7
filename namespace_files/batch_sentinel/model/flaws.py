"""The ways in which a line that the provider counts as a success can be unusable."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from ..text import one_line
from .answer import Flaw, Judged, Outcome

CHECK_FIRST = "Check the line in rejected.jsonl before you pay for the request again."
NOT_FINITE = Flaw(
    Outcome.OFF_SCHEMA,
    "not_json",
    "The answer contains NaN or an infinite number, which JSON does not allow.",
    retryable=False,
    advice=CHECK_FIRST,
)
DAMAGED = Flaw(
    Outcome.ERRORED, "damaged_line", "The result line is not valid JSON.", retryable=False, advice=CHECK_FIRST
)
UNKNOWN_SHAPE = Flaw(
    Outcome.ERRORED,
    "unknown_shape",
    "The line is not in this provider's result format.",
    retryable=False,
    advice="Check the line in rejected.jsonl, and that you chose the right provider.",
)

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
    advice="Reword these requests, or accept refused answers.",
)
EMPTY = Flaw(
    Outcome.EMPTY,
    "empty_answer",
    "The answer has no content.",
    retryable=True,
    advice="Send these requests again. If the answers stay empty, change the prompt.",
)

NO_FINAL_ANSWER = Flaw(
    Outcome.EMPTY,
    "no_final_answer",
    "The reply has reasoning, steps or commentary, but no final answer.",
    retryable=False,
    advice=CHECK_FIRST,
)
NO_MEDIA = replace(
    NO_FINAL_ANSWER, code="no_media", message="The request asked for an image or audio, but the answer has none."
)

_WORST_FIRST = (Outcome.ERRORED, Outcome.REFUSED, Outcome.TRUNCATED, Outcome.EMPTY, Outcome.OFF_SCHEMA)


def off_schema(code: str, message: str) -> Flaw:
    advice = "Send these requests again. If the answers stay wrong, constrain them, for example with a strict schema."
    return Flaw(Outcome.OFF_SCHEMA, code, one_line(message), retryable=True, advice=advice)


def not_as_asked(code: str, message: str) -> Flaw:
    """Not retried, because the reply is paid for and may be useful, or because the same would happen again."""
    return Flaw(Outcome.OFF_SCHEMA, code, message, retryable=False, advice=CHECK_FIRST)


def bad_ending(code: str, message: str, advice: str = CHECK_FIRST) -> Flaw:
    return Flaw(Outcome.ERRORED, code, message, retryable=False, advice=advice)


WRONG_ENDPOINT = not_as_asked("wrong_endpoint", "The reply is from a different endpoint than the request named.")
WRONG_NUMBER = not_as_asked("answer_count", "The reply has a different number of answers than was requested.")
WRONG_TOOL = not_as_asked("wrong_tool", "The model called a tool that the request does not declare or allow.")
MALFORMED_CALL = not_as_asked("malformed_tool_call", "A tool call has no name, or its arguments are not a JSON object.")
LOST_CALL = not_as_asked("missing_tool_call", "The model stopped to call a tool, but the reply has no call.")
BAD_MEDIA = not_as_asked("invalid_media", "An image or other file in the reply is neither base64 data nor a URL.")


def unknown_ending(reason: object) -> Flaw:
    shown = one_line(reason or "none given", 40)
    return bad_ending("unknown_finish_reason", f"The answer has an unknown finish reason: {shown}.")


def partly_usable(flaw: Flaw) -> Flaw:
    """Not retried, because that would pay for the good part twice."""
    advice = f"Part of the reply may be usable. {CHECK_FIRST}"
    return replace(flaw, retryable=False, advice=advice) if flaw.retryable else flaw


def overall(parts: Sequence[Judged], asked: int | None = None) -> Judged:
    """Judges a reply with several choices, images or calls by the worst of them."""
    if len(parts) == 1 and asked is None and not isinstance(parts[0], Flaw):  # nearly every reply
        return parts[0]
    if flaws := [part for part in parts if isinstance(part, Flaw)]:
        flaw = min(flaws, key=lambda each: (_WORST_FIRST.index(each.outcome), each.retryable))
        return flaw if sum(each.retryable for each in flaws) == len(parts) else partly_usable(flaw)
    if not parts:
        return EMPTY
    if asked not in (None, len(parts)):
        return WRONG_NUMBER
    return all(parts) if any(part is not None for part in parts) else None


def blank_or_unknown(reply: Any, bookkeeping: Iterable[str]) -> Flaw:
    """Judges a reply with no content that we recognise. An unknown field may be a paid answer."""
    members = reply if isinstance(reply, dict) else {"": reply}
    return UNKNOWN_SHAPE if any(members[name] for name in members.keys() - bookkeeping) else EMPTY
