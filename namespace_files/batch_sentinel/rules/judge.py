"""Evaluates one contract against one set of observations. It knows nothing about time or earlier polls."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import msgspec

from .. import documents
from ..errors import UsageError
from ..providers import PROVIDERS
from ..providers.base import Provider, Source
from .checks import Check, compile_checks
from .contract import Contract, Rule, contract_problems, placed_checks

STARTED_AT = "started_at"


class Intent(msgspec.Struct, frozen=True, kw_only=True):
    """What the caller meant to do. None of it is ever taken from the provider's reply."""

    batch_id: str
    started_at: str | None = None
    inputs: dict[str, Any] = {}

    def lacks(self, check: Check) -> list[str]:
        """What a check reads and the caller did not give."""
        absent = sorted(name for name in check.reads("input") if self.inputs.get(name) is None)
        return [*absent, STARTED_AT] if check.reads("operation") and self.started_at is None else absent


class Truth(StrEnum):
    TRUE = "true"
    FALSE = "false"
    UNKNOWN = "unknown"
    NOT_CHECKED = "not_checked"


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """One rule's result, with the values that explain it."""

    id: str
    result: Truth
    meaning: str
    path: str
    operator: str
    expected: Any
    observed: Any


@dataclass(frozen=True)
class RuleResults:
    """Each list is in the same order as in the contract."""

    correlation: list[Result]
    contradictions: list[Result]
    states: list[Result]
    conditions: list[Result]
    # Whether the evidence is known to be about this batch.
    correlated: bool
    # The channels behind the conditions that hold, with their levels.
    channels: dict[str, str]
    enough_evidence: bool


def content_hash(contract: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(contract, sort_keys=True).encode()).hexdigest()[:16]


class Judge:
    """A contract that passed every check on load, with its paths compiled."""

    def __init__(self, document: documents.Members) -> None:
        self.contract = documents.convert(document, Contract)
        documents.refuse(document, contract_problems(self.contract))
        self._paths = compile_checks(document, placed_checks(self.contract))
        # The hash covers the parsed contract: comments, layout and the use of `extends` do not change it.
        self.whole: dict[str, Any] = msgspec.to_builtins(self.contract)
        self.hash = content_hash(self.whole)

    @property
    def provider(self) -> Provider:
        if self.contract.provider not in PROVIDERS:
            raise UsageError(f"The contract {self.contract.id} is about a job, and cannot judge one batch.")
        return PROVIDERS[self.contract.provider]

    @property
    def sources(self) -> dict[str, Source]:
        return {channel.id: self.contract.channels_offered[channel.id] for channel in self.contract.evidence.channels}

    def needs(self, source: Source) -> bool:
        return source in self.sources.values()

    def sources_of(self, rule: Rule) -> set[Source]:
        return {self.sources[channel] for channel in rule.reads("observed")}

    def judge(self, intent: Intent, observed: Mapping[str, Any]) -> RuleResults:
        contract = self.contract
        values = self._paths.read(
            {
                "observed": observed,
                "action": {"result": {"id": intent.batch_id}},
                "input": intent.inputs,
                "operation": {"created_at": intent.started_at},
            }
        )

        def result(name: str, meaning: str, check: Check, optional: bool) -> Result:
            seen, expected = check.operands(values)
            if intent.lacks(check):
                truth = Truth.NOT_CHECKED if optional else Truth.UNKNOWN
            elif any(observed.get(channel) is None for channel in check.reads("observed")):
                # jq would turn missing evidence into a value: the length of null is 0.
                truth, seen = Truth.UNKNOWN, None
            else:
                holds = check.holds(values, contract.timing.clock_skew_ms / 1000)
                truth = {True: Truth.TRUE, False: Truth.FALSE, None: Truth.UNKNOWN}[holds]
            return Result(
                id=name,
                result=truth,
                meaning=meaning,
                path=check.path,
                operator=check.operator,
                expected=expected,
                observed=seen,
            )

        keys = [
            (
                strategy,
                result(f"{strategy.id}.{key.name}", f"A {strategy.assurance} key.", key.check, not strategy.required),
            )
            for strategy in contract.correlation
            for key in strategy.keys
        ]
        conditions = [result(rule.id, rule.meaning, rule, rule.optional) for rule in contract.conditions]
        proven = {
            rule.evidence
            for rule, found in zip(contract.conditions, conditions, strict=True)
            if found.result is Truth.TRUE
        }
        channels: dict[str, str] = {each.id: each.level for each in contract.evidence.channels if each.id in proven}
        return RuleResults(
            correlation=[found for _, found in keys],
            contradictions=[result(rule.id, rule.reason, rule, rule.optional) for rule in contract.contradictions],
            states=[result(rule.id, rule.reason, rule, rule.optional) for rule in contract.states],
            conditions=conditions,
            correlated=all(found.result is Truth.TRUE for strategy, found in keys if strategy.required),
            channels=channels,
            enough_evidence=len(channels) >= contract.evidence.minimum_channels
            and max(channels.values()) >= contract.evidence.minimum_level,
        )
