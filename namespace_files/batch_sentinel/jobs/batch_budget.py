"""A pipeline's budget for a batch that is submitted on its own, and so is a job of one part."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..model.marks import PIPELINE_METADATA
from ..prices.ceilings import NoCeilingError, highest_usd
from ..prices.cost import dollars_beside
from ..prices.rates import Price, Pricing
from ..providers.base import Provider
from ..settings import Settings
from .request_file import RequestFile

OVER_BUDGET = "over_budget"


@dataclass(frozen=True)
class PipelineBudget:
    pipeline: str
    usd: float
    prices: Mapping[str, Price]

    def objection(self, provider: Provider, file: RequestFile, now: float) -> tuple[str, str] | None:
        """A reason and a message, unless the batch fits."""
        assert provider.submission
        whose = f"of the pipeline {self.pipeline}"
        pricing = Pricing([provider.billing], now, file.model, self.prices)
        try:
            highest = highest_usd(provider.submission, pricing, file.lines())
        except NoCeilingError as error:
            return error.reason, f"The budget {whose} cannot be kept, because {error}. {error.fix}."
        if highest <= self.usd:
            return None
        advice = "Raise `budget_usd`, or run the file as a job in smaller batches."
        cost, limit = dollars_beside(highest, self.usd)
        return OVER_BUDGET, f"The batch could cost {cost}, which is over the budget of {limit} {whose}. {advice}"


def budget_for(settings: Settings, labels: Mapping[str, str]) -> PipelineBudget | None:
    """Metadata can name the pipeline too, and must not be a way around its budget."""
    pipeline = settings.pipelines.get(name := labels.get(PIPELINE_METADATA, ""))
    return PipelineBudget(name, pipeline.budget_usd, settings.prices) if pipeline and pipeline.budget_usd else None
