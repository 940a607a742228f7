"""What a batch or a job cost, how costs add up, and how they are worded. Every figure is an estimate."""

from collections import Counter
from collections.abc import Collection, Iterable
from math import fsum
from typing import Self

from msgspec import Struct

from ..model.answer import Outcome
from ..text import counted

UNNAMED = "(unnamed)"
_DIGITS = 12
_NAMED = 3


class ModelCost(Struct, frozen=True, kw_only=True):
    model: str  # As the answers name it.
    answers: int
    basis: str | None  # Where the rates are from. None if there are none.
    usd_by_outcome: dict[str, float]

    @property
    def usd(self) -> float | None:
        return usd_sum(self.usd_by_outcome.values()) if self.basis else None

    def unusable_usd(self, accepted: Collection[str]) -> float:
        fine = (Outcome.USABLE, *accepted)
        return usd_sum(usd for outcome, usd in self.usd_by_outcome.items() if outcome not in fine)


class Cost(Struct, frozen=True, kw_only=True):
    usd: float | None  # None if a model has no price, or an answer does not say what it used.
    unusable_usd: float | None
    known_usd: float = 0  # This and the next are of the answers that could be priced.
    known_unusable_usd: float = 0
    unpriced: list[str]  # The models without a price.
    unmetered: int = 0  # Answers that are left out, since they report no usage or the files lack them.
    models: list[ModelCost] = []

    @classmethod
    def of(cls, models: list[ModelCost], unmetered: int, accepted: Collection[str]) -> Self:
        unpriced = sorted({each.model for each in models if each.usd is None})
        usd, wasted = usd_sum(each.usd or 0 for each in models), usd_sum(each.unusable_usd(accepted) for each in models)
        whole = not (unpriced or unmetered)
        return cls(
            usd=usd if whole else None,
            unusable_usd=wasted if whole else None,
            known_usd=usd,
            known_unusable_usd=wasted,
            unpriced=unpriced,
            unmetered=unmetered,
            models=sorted(models, key=lambda each: (-each.answers, each.model, each.basis or "")),
        )


def add_costs(costs: Iterable[Cost | None], accepted: Collection[str] = ()) -> Cost | None:
    """Every attempt counts, and is wasted unless it is usable or `accepted`. None if any batch has no cost."""
    answers, unmetered = Counter[tuple[str, str | None]](), 0
    amounts: dict[tuple[str, str | None], dict[str, float]] = {}
    for cost in costs:
        if cost is None:
            return None
        unmetered += cost.unmetered
        for each in cost.models:
            answers[each.model, each.basis] += each.answers
            so_far = amounts.setdefault((each.model, each.basis), {})
            so_far |= {name: usd_sum((so_far.get(name, 0), usd)) for name, usd in each.usd_by_outcome.items()}
    models = [
        ModelCost(model=model, answers=count, basis=basis, usd_by_outcome=amounts[model, basis])
        for (model, basis), count in answers.items()
    ]
    return Cost.of(models, unmetered, accepted)


def usd_sum(amounts: Iterable[float]) -> float:
    return round(fsum(amounts), _DIGITS)


def dollars(usd: float) -> str:
    """In cents, or with two digits of an amount below ten of them, so that only nothing shows as $0.00."""
    decimals = next((count for count in range(2, _DIGITS) if not 0 < usd < 10 ** (1 - count)), _DIGITS)
    whole, _, fraction = f"{usd:,.{decimals}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def dollars_beside(usd: float, limit: float) -> tuple[str, str]:
    """With enough digits that an amount above the limit does not look equal to it."""
    amounts = dollars(usd), dollars(limit)
    precise = (f"${each:,.{_DIGITS}f}".rstrip("0").rstrip(".") for each in (usd, limit))
    return (next(precise), next(precise)) if amounts[0] == amounts[1] else amounts


def describe_cost(cost: Cost | None) -> str:
    """One sentence, or none for results that were summarised without a cost."""
    if cost is None:
        return ""
    if cost.unpriced:
        names = ", ".join(cost.unpriced[:_NAMED]) + (" and others" if cost.unpriced[_NAMED:] else "")
        if cost.unpriced == [UNNAMED]:
            return "The cost is unknown, because the answers do not name their model."
        return f"The cost is unknown, because `prices` in the settings has none for {names}."
    if cost.unmetered and not cost.models:
        return "The cost is unknown, because no answer reports its tokens."
    waste = cost.known_unusable_usd
    wasted = f", of which {dollars(waste)} bought unusable answers" if waste else ""
    left_out = f", not counting {counted(cost.unmetered, 'request')} of unknown cost" if cost.unmetered else ""
    return f"Estimated cost: {dollars(cost.known_usd)}{wasted}{left_out}."
