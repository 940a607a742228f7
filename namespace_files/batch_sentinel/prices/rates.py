"""The rates at which a model's requests are billed in a batch, and the price of one request."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from math import inf
from typing import Annotated, NamedTuple

import msgspec

from ..model.answer import Usage
from ..providers.base import Billing
from . import price_list
from .price_list import UNITS_PER_USD, Model, Tiers

PerMillion = Annotated[float, msgspec.Meta(ge=0, le=10**6)]
FROM_SETTINGS = "settings"
_DATE_AT_END = re.compile(r"[-@](20\d\d-?\d\d-?\d\d)$")
# These are some of the tokens of another kind, whose rate applies unless the model has one for them.
_PART_OF = {
    "cached": "input",
    "cache_write": "input",
    "cache_write_1h": "cache_write",
    **{f"{side}_{medium}": side for side in ("input", "output") for medium in ("audio", "image", "video")},
}
_INPUT_RATES, _OUTPUT_RATES = (
    [side, *(part for part in _PART_OF if _PART_OF[part] == side)] for side in ("input", "output")
)


class Price(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """USD for a million tokens, as billed in a batch."""

    input: PerMillion
    output: PerMillion
    cached: PerMillion | None = None
    cache_write: PerMillion | None = None


class Rates:
    def __init__(self, tiers: Tiers, basis: str, window: int | None = None) -> None:
        self.tiers = [(start, _completed(rates)) for start, rates in tiers]
        self.basis, self.window = basis, window
        # Up to this size, a prompt has the first tier's rates.
        self.short_prompt = tiers[1][0] if tiers[1:] else inf

    @property
    def is_free(self) -> bool:
        return not any(any(rates.values()) for _, rates in self.tiers)

    def for_prompt(self, tokens: int) -> dict[str, int]:
        if tokens <= self.short_prompt:
            return self.tiers[0][1]
        return next(rates for start, rates in reversed(self.tiers) if tokens > start)

    def price(self, usage: Usage, prompt: int | None = None) -> int:
        """Of one request. Summed tokens would reach a dearer tier, unless `prompt` gives the size that picks it."""
        rates = self.for_prompt(usage.input if prompt is None else prompt)
        units = (
            max(usage.input - usage.cached - usage.cache_write, 0) * rates["input"]
            + usage.cached * rates["cached"]
            + usage.cache_write * rates["cache_write"]
            + usage.output * rates["output"]
        )
        for name, count in (usage.extra or {}).items():
            units += count * (rates.get(name, 0) - rates.get(_PART_OF.get(name, ""), 0))
        return max(units, 0)

    def ceiling(self, sent: int, received: int, *, long_cache: bool) -> int:
        """The most that a request of up to this size can cost, whatever kinds of token it has."""
        rates = self.for_prompt(sent)
        dearest = max(map(rates.__getitem__, _INPUT_RATES))
        return sent * max(dearest, rates["cache_write_1h"] * long_cache) + received * max(
            map(rates.__getitem__, _OUTPUT_RATES)
        )


def _completed(stated: Mapping[str, int]) -> dict[str, int]:
    rates = {"input": 0, "output": 0, **stated}
    for part, whole in _PART_OF.items():
        rates.setdefault(part, rates[whole])
    return rates


class _Listed(NamedTuple):
    billing: Billing
    model: Model


@dataclass(frozen=True)
class Pricing:
    """All that decides the rates of one batch."""

    billings: Sequence[Billing] = ()  # Several for local files whose format some providers share, its owner first.
    at: float = 0
    model: str | None = None  # As the batch names it.
    prices: Mapping[str, Price] = field(default_factory=dict)

    def rates(self, answered_by: str | None = None) -> Rates | None:
        """None if the price is unknown."""
        names = [name.removeprefix("models/") for name in (answered_by, self.model) if name]
        if own := self._own([*names, *(_DATE_AT_END.sub("", name) for name in names)]):
            return own
        if any(billing.by_batch_model for billing in self.billings[:1]):
            names.reverse()
        listed = next(filter(None, map(self._listed, names)), None)
        own = self._own([listed.model.id] if listed else []) or self._own(names or [""], patterns=True)
        return own or (listed and self._discounted(*listed))

    def _own(self, names: list[str], *, patterns: bool = False) -> Rates | None:
        for name in map(str.lower, names):
            for key, price in self.prices.items():
                if fnmatchcase(name, key.lower()) if patterns else name == key.lower():
                    given = {rate: usd for rate, usd in msgspec.structs.asdict(price).items() if usd is not None}
                    rates = {rate: round(usd * (UNITS_PER_USD // 10**6)) for rate, usd in given.items()}
                    return Rates([(0, rates)], FROM_SETTINGS)
        return None

    def _listed(self, name: str) -> _Listed | None:
        found = []
        for billing in self.billings:
            if model := price_list.load().find(billing.seller, name):
                found.append(_Listed(billing, model))
                if billing is self.billings[0]:
                    break
        return found[0] if len(found) == 1 else None

    def _discounted(self, billing: Billing, model: Model) -> Rates | None:
        period, basis = model.period_at(self.at), f"{price_list.load().source}: {billing.seller}/{model.id}"
        if period.batch:
            return Rates(period.batch, f"{basis}, batch price", model.window)
        if not period.usual:
            return None
        off = billing.discount_pct if re.search(billing.discounted_models, model.id, re.IGNORECASE) else 0
        tiers = [
            (
                start,
                {
                    name: rate if name == "searches" else rate * (100 - off) // 100
                    for name, rate in rates.items()
                    if billing.discounts_cache or name != "cached"
                },
            )
            for start, rates in period.usual
        ]
        return Rates(tiers, f"{basis}, list price" + (f" less {off}%" if off else ""), model.window)
