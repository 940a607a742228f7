"""A bare date cannot say whether something came before or after a moment of that day."""

from dataclasses import replace

import msgspec

from ..rules.judge import Judgement, Result, Truth
from ..times import instant


def without_guesses(judgement: Judgement) -> Judgement:
    """The rules that such a date cannot answer are not checked, where the operators would let them pass."""

    def settled(results: list[Result]) -> list[Result]:
        return [
            msgspec.structs.replace(each, result=Truth.NOT_CHECKED) if too_coarse(each) else each for each in results
        ]

    return replace(
        judgement, conditions=settled(judgement.conditions), contradictions=settled(judgement.contradictions)
    )


def too_coarse(found: Result) -> bool:
    if not (found.operator.startswith("time_") and isinstance(found.observed, str) and ":" not in found.observed):
        return False
    day, moment = instant(found.observed), instant(found.expected)
    before = found.result is (Truth.TRUE if found.operator == "time_before" else Truth.FALSE)
    return bool(day and moment and not before and not moment.is_before(day, 0))
