"""The members of a completion contract."""

from typing import Annotated, Any, Literal

import msgspec

from ..inputs import InputType
from .checks import Check, Member

Id = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}\Z")]
Milliseconds = Annotated[int, msgspec.Meta(ge=0, le=366 * 86_400_000)]
Interval = Annotated[int, msgspec.Meta(ge=100, le=86_400_000)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
# E1 is the reply to the action itself, E2 a later read from the provider, E3 an event that the provider sent.
Level = Literal["E1", "E2", "E3"]


class Subject(Member, frozen=True):
    type: str
    identity: dict[str, str]


class Action(Member, frozen=True):
    intent: str
    effect: str
    operation: str
    idempotency: str
    retry_safe: bool


class Input(Member, frozen=True):
    type: InputType
    description: str
    default: Any = None


class CorrelationKey(Member, frozen=True):
    name: str
    source: str = msgspec.field(name="from")
    matches: str

    @property
    def check(self) -> Check:
        return Check(path=self.matches, operator="eq", expected=self.source)


class Correlation(Member, frozen=True):
    id: Id
    assurance: Literal["strong", "weak"]
    required: bool
    keys: Annotated[list[CorrelationKey], msgspec.Meta(min_length=1)]


class Channel(Member, frozen=True):
    id: Id
    level: Level
    independence: Literal["provider readback", "provider event"]
    verifier: Literal["http", "webhook"]
    description: str


class Evidence(Member, frozen=True):
    minimum_level: Level
    independent_channel_required: bool
    minimum_channels: Positive
    channels: list[Channel]


class Rule(Check, frozen=True, kw_only=True):
    id: Id
    # Left unchecked when the caller does not give the intent that it reads. Otherwise that intent is required.
    optional: bool = False


class Condition(Rule, frozen=True, kw_only=True):
    meaning: str
    evidence: str


class Contradiction(Rule, frozen=True, kw_only=True):
    kind: Literal["wrong subject", "pre existing state", "duplicate side effect"] = msgspec.field(name="class")
    reason: str


class StateRule(Rule, frozen=True, kw_only=True):
    verdict: Literal["PENDING", "FAILED", "CONTRADICTED", "UNVERIFIABLE"]
    reason: str


class Backoff(Member, frozen=True):
    type: Literal["exponential"]
    factor: Annotated[float, msgspec.Meta(ge=1, le=100)]
    max_ms: Interval


class OnTimeout(Member, frozen=True):
    verdict: Literal["UNVERIFIABLE"]
    reason: Id
    escalate: Literal[True]


class Timing(Member, frozen=True, kw_only=True):
    initial_delay_ms: Milliseconds
    poll_interval_ms: Interval
    backoff: Backoff
    max_attempts: Positive
    timeout_ms: Milliseconds
    stale_read_window_ms: Milliseconds
    clock_skew_ms: Milliseconds = 5_000
    on_timeout: OnTimeout


class Reference(Member, frozen=True):
    id: str
    url: str | None = None
    retrieved: str | None = None


class Contract(Member, frozen=True, kw_only=True):
    format: Literal[1]
    id: Id
    version: Annotated[str, msgspec.Meta(pattern=r"^\d+\.\d+\.\d+\Z")]
    publisher: str | None = None
    certification: str | None = None
    provider: str
    api_versions: list[str] = []
    level: str
    proves: str
    subject: Subject
    action: Action
    inputs: dict[Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_]\w*\Z")], Input] = {}
    correlation: list[Correlation]
    evidence: Evidence
    conditions: list[Condition] = []
    contradictions: list[Contradiction] = []
    states: list[StateRule] = []
    timing: Timing
    sources: list[Reference] = []

    @property
    def rules(self) -> list[Rule]:
        return [*self.contradictions, *self.states, *self.conditions]
