"""What the product may never do, whatever the faults."""

from enum import StrEnum
from typing import NamedTuple


class Law(StrEnum):
    SUPPORTED = "no VERIFIED or HEALTHY that the evidence served does not support"
    NOT_BLAMED = "no FAILED, CONTRADICTED or CRITICAL from a failed poll or a wrong clock alone"
    RECOVERS = "the right verdict once the faults stop"
    PAGED = "an incident is open if, and only if, results are lost"
    AT_MOST_ONCE = "no second batch for a key"
    PAID_ONCE = "no paid answer in retry.jsonl"
    SENT_ONCE = "a job sends no request that is answered, or may be"
    NO_ANSWER_LOST = "a job's results have every answer that it paid for"
    EACH_ID_ONCE = "a job's results have each id exactly once"
    FINISHES = "a job that can finish does"
    CANCELLED = "a cancelled job sends nothing more"
    REPLAYS = "a job's receipt replays"
    NOT_ADOPTED = "no dead batch, or yesterday's, handed back as ADOPTED"
    USABLE = "usable means an answer to this request, in strict JSON"
    NOT_OVERWRITTEN = "a folder keeps its inputs and one whole set of results, and no litter"
    NO_PROMPT = "no prompt outside the result files"
    NO_KEY = "no key in any output"
    NO_CRASH = "no exception but the documented ones"


class Endless(BaseException):
    """The product makes no headway. No handler of its own is for this."""


class Violation(NamedTuple):
    seed: int
    law: Law
    story: str
