"""What one look saw, as plain data that a receipt can keep."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from ..errors import Failure
from ..providers.base import Source
from ..providers.batch import Batch
from ..results import tolerance
from ..results.summary import Summary
from .events import Event, tally


class Problem(msgspec.Struct, frozen=True):
    """Why something was not seen."""

    failure: Failure
    message: str
    fix: str
    retry_after: float = 0
    of_batch: bool = False  # The account is in order, and `fix` is the whole next step.


class Observation(msgspec.Struct, frozen=True, omit_defaults=True):
    at: float
    value: Any = None
    problem: Problem | None = None


class Look(msgspec.Struct, frozen=True, kw_only=True):
    """The readback is always there, if only as a problem. Any other source is absent until it is tried."""

    account: str
    at: Annotated[float, msgspec.Meta(gt=0, lt=1e11)]
    observations: dict[Source, Observation]

    def value(self, source: Source) -> Any:
        return self.observations[source].value if source in self.observations else None

    def problem(self, source: Source) -> Problem | None:
        return self.observations[source].problem if source in self.observations else None

    @property
    def summary(self) -> Summary | None:
        return msgspec.convert(self.value(Source.RESULTS), Summary | None)

    @property
    def events(self) -> list[Event] | None:
        return msgspec.convert(self.value(Source.EVENTS), list[Event] | None)

    def observed(self, sources: Mapping[str, Source], batch: Batch | None) -> dict[str, Any]:
        """$observed, by channel."""
        summary, events = self.summary, self.events
        derived = {
            Source.NEUTRAL_BATCH: batch and batch.facts(),
            Source.RESULTS: summary and tolerance.evidence(summary),
            Source.EVENTS: None if events is None or batch is None else tally(events, batch.id),
        }
        return {channel: derived.get(source, self.value(source)) for channel, source in sources.items()}
