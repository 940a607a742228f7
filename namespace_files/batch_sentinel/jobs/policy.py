"""What the caller of a job asks for."""

from typing import Any, Self

import msgspec

from ..checks import Checks
from ..errors import UsageError
from ..inputs import read_input
from ..model.answer import Outcome
from ..model.marks import PIPELINE_METADATA
from ..prices.rates import Price
from ..results.tolerance import Tolerance, is_within
from ..settings import Settings
from ..settings.pipelines import MAX_RETRIES
from .batch_budget import budget_for
from .manifest import Loss
from .order import read_labels

_COUNTS = ("retries", "raise_max_tokens", "trial", "max_batch_requests", "max_enqueued_tokens")


class Policy(msgspec.Struct, frozen=True, kw_only=True):
    tolerance: Tolerance
    retries: int = 0
    raise_max_tokens: int | None = None
    trial: int | None = None
    max_batch_requests: int | None = None
    max_enqueued_tokens: int | None = None
    budget_usd: float | None = None
    min_batch_requests: int = 1  # The provider's.
    checks: Checks = Checks()
    labels: dict[str, str] = {}  # The metadata of each batch, with the pipeline.
    prices: dict[str, Price] = {}  # From the settings.
    deadline: float | None = None  # Of this run.
    batch_timeout: float | None = None

    @classmethod
    def read(cls, settings: Settings, **given: Any) -> Self:
        """What the caller leaves out, or gives as None, comes from the pipeline."""
        pipeline = settings.pipeline(given.get("pipeline"))

        def value(name: str) -> Any:
            return getattr(pipeline, name, None) if given.get(name) is None else given[name]

        counts = {name: read_input(name, "integer", value(name)) for name in _COUNTS if value(name) is not None}
        if zero := next((name for name, count in counts.items() if not count and name != "retries"), None):
            raise UsageError(f"The input {zero} must be at least 1.")
        if counts.get("retries", 0) > MAX_RETRIES:
            raise UsageError(f"The input retries must be at most {MAX_RETRIES}.")
        if "raise_max_tokens" in counts and not counts.setdefault("retries", 1):
            raise UsageError("The input raise_max_tokens needs a retry round, and the retries are set to 0.")
        labels = read_labels(given.get("pipeline"), given.get("metadata") or {})
        budget = budget_for(settings, labels)
        return cls(
            tolerance=Tolerance.read(value("max_unusable_pct") or 0, value("accept") or ()),
            checks=pipeline.with_checks(given.get("answer_schema"), given.get("checks")),
            labels=labels,
            prices=settings.prices,
            budget_usd=(budget.usd if budget else None)
            if given.get("budget") is None
            else _read_budget(given["budget"]),
            **counts,
        )

    @property
    def budgeted_in(self) -> str | None:
        return self.labels.get(PIPELINE_METADATA) if self.budget_usd else None

    def accepts(self, loss: Loss) -> bool:
        return loss.outcome in self.tolerance.accept

    def redoes(self, loss: Loss) -> bool:
        """Whether a retry round sends such a request again."""
        return is_redone(loss, self.tolerance.accept, self.raise_max_tokens)

    def allows(self, unusable: int, requests: int) -> bool:
        return is_within(unusable, requests, self.tolerance.max_unusable_pct)


def _read_budget(given: object) -> float:
    usd: float = read_input("budget", "number", given.strip().removeprefix("$") if isinstance(given, str) else given)
    if usd <= 0:
        raise UsageError("The input budget must be above 0. Leave it out to have no budget.")
    return usd


def is_redone(loss: Loss, accept: list[str] | list[Outcome], max_tokens: int | None) -> bool:
    raised = loss.token_limit is not None and loss.token_limit < (max_tokens or 0)
    return loss.outcome not in accept and (loss.retryable or raised)
