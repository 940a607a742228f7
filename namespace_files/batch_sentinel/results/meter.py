"""Adds up the tokens of a batch's answers, and the price of each."""

from collections import Counter
from collections.abc import Collection, Iterable
from operator import add

from msgspec.structs import astuple

from ..model.answer import BILLED, BILLED_PER_USD, Answer, Usage
from ..prices.cost import UNNAMED, Cost, ModelCost, usd_sum
from ..prices.price_list import UNITS_PER_USD
from ..prices.rates import Pricing, Rates
from ..text import one_line
from .summary import Tokens

# A summary stays small. Any more models are unpriced, under one name.
_MAX_MODELS = 50
_OTHERS = "(other models)"
_AS_BILLED = "the provider's own figure"


class _Tab:
    """What the answers of one model have come to."""

    def __init__(self, name: str, rates: Rates | None, basis: str | None = None) -> None:
        self.name, self.rates, self.basis = name, rates, rates.basis if rates else basis
        self.answers = 0
        self.units: Counter[str] = Counter()


class Meter:
    def __init__(self, pricing: Pricing) -> None:
        self.tokens = Tokens(0, 0)
        self._pricing = pricing
        self._tabs: dict[str | None, _Tab] = {}
        self._billed: dict[str, _Tab] = {}
        self._unmetered = 0

    def add(self, outcome: str, answers: Iterable[Answer]) -> None:
        sent = received = cached = cache_write = reasoning = 0
        # A run of plain requests to one model, all in its first tier, costs as much as their summed tokens.
        model, tab, limit, run, run_in, run_out = None, None, 0.0, 0, 0, 0
        for answer in answers:
            usage = answer.usage
            if usage is None or not (usage.input or usage.output or usage.extra):
                self._unmetered += answer.succeeded and not self._is_free(answer.model)
                continue
            if tab is None or answer.model != model:
                self._add_run(tab, outcome, run, run_in, run_out)
                sent, received, run, run_in, run_out = sent + run_in, received + run_out, 0, 0, 0
                tab = self._tab(model := answer.model)
                limit = tab.rates.short_prompt if tab.rates else 0
            reasoning += usage.reasoning
            if usage.input <= limit and not (usage.cached or usage.cache_write or usage.extra):
                run += 1
                run_in += usage.input
                run_out += usage.output
            else:
                sent, received = sent + usage.input, received + usage.output
                cached, cache_write = cached + usage.cached, cache_write + usage.cache_write
                self._add_one(tab, outcome, usage)
        self._add_run(tab, outcome, run, run_in, run_out)
        counted = (sent + run_in, received + run_out, cached, cache_write, reasoning)
        self.tokens = Tokens(*map(add, astuple(self.tokens), counted))

    def cost(self, accepted: Collection[str], unread: int) -> Cost:
        """`unread` is the number of answers that may be paid for, and that the files lack."""
        models = [
            ModelCost(
                model=tab.name,
                answers=tab.answers,
                basis=tab.basis,
                usd_by_outcome={str(name): usd_sum([tab.units[name] / UNITS_PER_USD]) for name in sorted(tab.units)},
            )
            for tab in (*self._tabs.values(), *self._billed.values())
            if tab.answers
        ]
        return Cost.of(models, self._unmetered + unread, accepted)

    def _tab(self, model: object) -> _Tab:
        name = model if isinstance(model, str) and model else None
        if name not in self._tabs:
            if len(self._tabs) >= _MAX_MODELS:
                return self._tabs.setdefault(_OTHERS, _Tab(_OTHERS, None))
            shown = one_line(name or self._pricing.model or UNNAMED, 100)
            self._tabs[name] = _Tab(shown, self._pricing.rates(name and name[:300]))
        return self._tabs[name]

    def _is_free(self, model: object) -> bool:
        rates = self._tab(model).rates
        return rates is not None and rates.is_free

    def _add_run(self, tab: _Tab | None, outcome: str, answers: int, sent: int, received: int) -> None:
        if tab and answers:
            tab.answers += answers
            if tab.rates:
                rates = tab.rates.for_prompt(0)
                tab.units[outcome] += sent * rates["input"] + received * rates["output"]

    def _add_one(self, tab: _Tab, outcome: str, usage: Usage) -> None:
        if usage.extra and BILLED in usage.extra:
            tab = self._billed.get(tab.name) or self._billed.setdefault(tab.name, _Tab(tab.name, None, _AS_BILLED))
            tab.units[outcome] += usage.extra[BILLED] * (UNITS_PER_USD // BILLED_PER_USD)
        elif tab.rates:
            tab.units[outcome] += tab.rates.price(usage)
        tab.answers += 1
