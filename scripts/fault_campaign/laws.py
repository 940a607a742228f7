"""What the product may never do, whatever the faults."""

from enum import StrEnum
from typing import NamedTuple


class Law(StrEnum):
    SUPPORTED = "no VERIFIED or HEALTHY that the evidence served does not support"
    NOT_BLAMED = "no FAILED from a failed look alone"
    RECOVERS = "the right verdict once the faults stop"
    AT_MOST_ONCE = "no second batch for a key"
    NO_KEY = "no key in any output"
    NO_CRASH = "no exception but the documented ones"


class Violation(NamedTuple):
    seed: int
    law: Law
    story: str
