"""The fields of a contract, and the lint checks that go beyond its schema."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from ..documents import Problems
from ..errors import UsageError
from ..inputs import InputType, read_input
from ..model.answer import Outcome
from ..model.batch import BLANK_BATCH
from ..prices.cost import Cost
from ..providers import PROVIDERS
from ..providers.base import Source
from ..results.summary import UNKNOWN_ID, UNREADABLE, ErrorTally, Summary, Tokens
from ..results.tolerance import Shares
from ..text import choose_from, near_miss, one_line
from .checks import Check, Member, Placed, check_problems, repeated_ids
from .jobs import ANY_PROVIDER, JOB_CHANNELS, JobFacts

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

    @property
    def channels_offered(self) -> Mapping[str, Source]:
        return JOB_CHANNELS if self.provider == ANY_PROVIDER else PROVIDERS[self.provider].channels


_SECTIONS = ("conditions", "contradictions", "states")
# What each kind of evidence holds, as dotted paths. Anything may lie below the end of one.
_MEMBERS = {
    Source.NEUTRAL_BATCH: list(BLANK_BATCH.facts()),
    Source.ERROR_FILE: ["lines_seen", *(f"commonest_error.{name}" for name in ErrorTally.__struct_fields__)],
    Source.RESULTS: [
        *Summary.__struct_fields__,
        *Shares.__struct_fields__,
        *(f"{member}.{name}" for member in ("counts", "examples") for name in (*Outcome, UNKNOWN_ID, UNREADABLE)),
        *(f"tokens.{name}" for name in Tokens.__struct_fields__),
        *(f"cost.{name}" for name in Cost.__struct_fields__),
    ],
    Source.JOB: list(JobFacts.__struct_fields__),
    Source.EVENTS: ["events", "count", "earliest", "latest", "types", "duplicates_dropped"],
}
_DOTTED = re.compile(r"\$observed\.(\w+)((?:(?:\s*\|\s*)?\.[A-Za-z_]\w*)+)")


def placed_checks(contract: Contract) -> list[Placed]:
    rules: list[Placed] = [
        ((section, index), rule) for section in _SECTIONS for index, rule in enumerate(getattr(contract, section))
    ]
    return rules + [
        (("correlation", index, "keys", number), key.check)
        for index, strategy in enumerate(contract.correlation)
        for number, key in enumerate(strategy.keys)
    ]


def contract_problems(contract: Contract) -> Problems:
    if contract.provider not in (*PROVIDERS, ANY_PROVIDER):
        hint = choose_from(contract.provider, PROVIDERS)
        yield ("provider",), f"'{one_line(contract.provider, 40)}' is not a provider. {hint}"
        return
    yield from _channel_problems(contract)
    yield from _condition_problems(contract)
    yield from _input_problems(contract)
    scope = {
        "observed": [channel.id for channel in contract.evidence.channels],
        "action": ["result"],
        "input": list(contract.inputs),
        "operation": ["created_at"],
    }
    for place, check in placed_checks(contract):
        yield from check_problems(place, check, scope)
    for section in _SECTIONS:
        yield from repeated_ids(section, [rule.id for rule in getattr(contract, section)])
    if not any(strategy.required for strategy in contract.correlation):
        yield ("correlation",), "one strategy must be required, or another batch's evidence could verify this one."


def member_problems(contract: Contract, *, thorough: bool = False) -> Problems:
    """Paths to fields that the evidence does not have.

    A provider can add fields to its batch, so only a likely typo is reported there, unless `thorough` is set.
    """
    provider = PROVIDERS.get(contract.provider)
    readback = provider.readback_members.split() if provider else []
    for place, check in placed_checks(contract):
        for channel, dotted in _DOTTED.findall(" ; ".join(check.paths.values())):
            source = contract.channels_offered.get(channel, Source.READBACK)
            known = [path.split(".") for path in _MEMBERS.get(source) or readback]
            for name in re.findall(r"\w+", dotted):
                names = list(dict.fromkeys(path[0] for path in known if path))
                if names and name not in names:
                    if source is not Source.READBACK:
                        yield place, f"{channel} has no '{name}'. {choose_from(name, names)}"
                    elif thorough or near_miss(name, names):
                        own = f'If your server does send it, write ["{name}"] in place of .{name}.'
                        yield place, f"{channel} has no '{name}'. {choose_from(name, names)} {own}"
                    break
                known = [path[1:] for path in known if path[:1] == [name]]


def _channel_problems(contract: Contract) -> Problems:
    offered = contract.channels_offered
    for index, channel in enumerate(contract.evidence.channels):
        place = ("evidence", "channels", index)
        if channel.id not in offered:
            yield (
                (*place, "id"),
                f"{contract.provider} has no channel '{channel.id}'. {choose_from(channel.id, offered)}",
            )
            continue
        event = offered[channel.id] is Source.EVENTS
        actual = ("E3", "provider event", "webhook") if event else ("E2", "provider readback", "http")
        if (channel.level, channel.independence, channel.verifier) != actual:
            yield place, "this channel has level {}, independence '{}' and verifier {}.".format(*actual)


def _condition_problems(contract: Contract) -> Problems:
    evidence = contract.evidence
    levels = {channel.id: channel.level for channel in evidence.channels}
    for index, condition in enumerate(contract.conditions):
        place = ("conditions", index, "evidence")
        if condition.evidence not in levels:
            hint = choose_from(condition.evidence, levels)
            yield place, f"'{one_line(condition.evidence, 40)}' is not a channel of this contract. {hint}"
        elif condition.evidence not in condition.reads("observed"):
            yield place, f"the condition does not read $observed.{condition.evidence}."
    used = {condition.evidence for condition in contract.conditions} & levels.keys()
    if not contract.conditions:
        yield ("conditions",), "a contract needs at least one condition, or it would verify anything."
    elif used and (
        len(used) < evidence.minimum_channels or max(levels[name] for name in used) < evidence.minimum_level
    ):
        yield ("evidence",), "the conditions can never reach this level and number of channels."


def _input_problems(contract: Contract) -> Problems:
    for name, declared in contract.inputs.items():
        try:
            if declared.default is not None:
                read_input(name, declared.type, declared.default)
        except UsageError as error:
            yield ("inputs", name, "default"), str(error)
