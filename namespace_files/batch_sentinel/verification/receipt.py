"""A verdict with all that led to it, so that it can be replayed offline."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import msgspec
from msgspec.structs import replace

from .. import documents
from ..errors import ProviderError, UsageError, write_error
from ..files import write_atomically
from ..model.redaction import names_a_message
from ..rules.judge import Intent, Judge, Result, RuleResults, Truth, content_hash
from ..text import one_line
from .candidates import Candidate
from .decision import Decision, VerdictName, Watch, decide
from .evidence import Poll

_SECTIONS = ("correlation", "contradictions", "states", "conditions")
S = TypeVar("S", bound="Statement")


class Statement(msgspec.Struct, frozen=True, kw_only=True):
    """What the receipts of a batch and of a job share."""

    version: Literal[1]
    verdict: VerdictName
    reason: str
    contract_id: str
    contract_version: str
    contract_hash: str
    intent: Intent
    results: dict[str, list[Result]]
    contract: dict[str, Any]

    @staticmethod
    def members(judge: Judge, intent: Intent, rules: RuleResults) -> dict[str, Any]:
        """All but the verdict and its reason."""
        return {
            "version": 1,
            "contract_id": judge.contract.id,
            "contract_version": judge.contract.version,
            "contract_hash": judge.hash,
            "intent": intent,
            "results": {section: getattr(rules, section) for section in _SECTIONS},
            "contract": judge.whole,
        }

    def write(self, path: Path) -> None:
        members = msgspec.to_builtins(self)
        last = {name: members.pop(name) for name in ("results", "contract")}
        try:
            write_atomically(path, msgspec.json.format(json.dumps(members | last)).encode() + b"\n")
        except OSError as error:
            raise write_error(f"Cannot write the receipt to {path}", error) from error


class Receipt(Statement, frozen=True, kw_only=True):
    timeout: float
    timeout_given: bool = False
    watch: Watch | None  # As it was before the poll.
    poll: Poll = msgspec.field(name="look")

    @classmethod
    def of(cls, candidate: Candidate, before: Watch | None, poll: Poll, decision: Decision) -> Self:
        judge, seen = candidate.judge, poll.observations.items()
        quiet = replace(
            poll, observations={name: replace(each, value=without_messages(each.value)) for name, each in seen}
        )
        # A contract of the user's may read a message.
        same = (
            quiet == poll or decide(judge, candidate.intent, candidate.timeout, before, quiet).rules == decision.rules
        )
        return cls(
            **Statement.members(judge, candidate.intent, decision.rules),
            verdict=decision.ruling.verdict,
            reason=str(decision.ruling.reason),
            timeout=candidate.timeout,
            timeout_given=candidate.timeout_given,
            watch=before,
            poll=quiet if same else poll,
        )


def without_messages(value: Any, key: str = "") -> Any:
    """A prompt made of words that errors use too passes the screening, and a receipt is kept for a long time."""
    if isinstance(value, dict) and key != "metadata":
        return {name: without_messages(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [without_messages(each, key) for each in value]
    return "…" if value and isinstance(value, str) and names_a_message(key) else value


def read(path: Path) -> Receipt:
    return read_as(path, lambda _: Receipt)


def read_as(path: Path, kind: Callable[[Any], type[S]]) -> S:
    """`kind` picks the type by the file's content."""
    text = documents.read_text(path)
    try:
        return msgspec.convert(members := json.loads(text), kind(members))
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is not a complete receipt of format 1: {one_line(error)}.") from error


def judge_in(receipt: Statement) -> Judge:
    return Judge(documents.unplaced(receipt.contract, "The receipt's contract"))


def discrepancies(receipt: Receipt, judges: dict[str, Judge] | None = None) -> list[str]:
    """How the receipt differs from a replay of its own contract on its own evidence. `judges` is a cache."""

    def replay() -> tuple[Judge, VerdictName, str, RuleResults]:
        known, name = {} if judges is None else judges, content_hash(receipt.contract)
        judge = known[name] = known.get(name) or judge_in(receipt)
        decision = decide(
            judge, receipt.intent, receipt.timeout, receipt.watch, receipt.poll, timeout_given=receipt.timeout_given
        )
        return judge, decision.ruling.verdict, decision.ruling.reason, decision.rules

    return differences(receipt, replay)


def differences(receipt: Statement, replay: Callable[[], tuple[Judge, VerdictName, str, RuleResults]]) -> list[str]:
    try:
        judge, verdict, reason, rules = replay()
    except (UsageError, ProviderError, msgspec.ValidationError, KeyError, UnicodeError) as error:
        return [f"It cannot be replayed: {one_line(error)}"]
    pairs: list[tuple[str, object, object]] = [
        ("The verdict", receipt.verdict, verdict),
        ("The reason", receipt.reason, reason),
        ("The contract's id", receipt.contract_id, judge.contract.id),
        ("The contract's version", receipt.contract_version, judge.contract.version),
        ("The contract's hash", receipt.contract_hash, content_hash(receipt.contract)),
    ]
    for section in _SECTIONS:
        stated = _outcomes(receipt.results.get(section, []))
        replayed = _outcomes(getattr(rules, section))
        pairs += [(f"The rule {name}", stated.get(name), replayed.get(name)) for name in {**replayed, **stated}]
    return [
        one_line(f"{what} is given as {given}, and replays as {found}.", 400)
        for what, given, found in pairs
        if given != found
    ]


def _outcomes(results: list[Result]) -> dict[str, str]:
    return {
        found.id: f"{Truth(found.result)} ({json.dumps(found.observed)} {found.operator} {json.dumps(found.expected)})"
        for found in results
    }
