"""PagerDuty and Teams, for all alerts or for one pipeline's."""

from typing import Literal, NamedTuple

from .sections import Section

Kind = Literal["pagerduty", "teams"]


class PagerDuty(Section, frozen=True):
    """One PagerDuty service. The secret holds its routing key."""

    secret: str
    url: str | None = None


class Destination(NamedTuple):
    kind: Kind
    secret: str
    url: str | None = None  # PagerDuty's, if it is not the default.

    @property
    def name(self) -> str:
        """What it is remembered by. Pipelines that name the same secret share one destination."""
        return f"{self.kind} {self.secret}"

    def __str__(self) -> str:
        return f"{'Teams' if self.kind == 'teams' else 'PagerDuty'} ({self.secret})"
