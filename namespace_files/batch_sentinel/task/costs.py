"""A verified batch's cost, as Kestra's metrics."""

from ..prices.cost import Cost
from .protocol import counter


def count_cost(cost: Cost | None) -> None:
    """An unknown cost adds nothing to the sums, and is counted apart."""
    if cost and cost.usd is not None:
        counter("cost.usd", cost.usd)
        counter("cost.unusable_usd", cost.unusable_usd or 0)
    elif cost:
        counter("cost.unknown", 1)
