"""The verdict on a job, with the receipt of each of its batches, so that all of it can be replayed offline."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import astuple, replace

from ..model.answer import Outcome
from ..model.decoding import member
from ..prices.cost import add_costs
from ..results import tolerance
from ..results.summary import Summary
from ..rules.jobs import JobFacts
from ..rules.judge import Intent, Judge, Result, RuleResults, Truth
from .decision import Ruling, VerdictName
from .receipt import Receipt, Statement, differences, discrepancies, judge_in, read_as, without_messages

JOB_CONTRACT = "job.results_usable"
CANNOT_PASS = "cannot_pass"
WITHIN_TOLERANCE = "results_within_tolerance"
# The conditions that fail because answers are lacking. Any other puts the batch itself in doubt, which no retry fixes.
_ABOUT_ANSWERS = {WITHIN_TOLERANCE, "results_have_no_strays", "batch_status_completed", "batch_result_file_present"}
# The stops that say no more than the batch's own verdict does.
_OF_A_BATCH = {None, CANNOT_PASS, "cancelled", "batch_failed", "batch_in_doubt", "no_usable_answer"}


class Stage(StrEnum):
    OPEN = "open"  # Its create call is about to be made, or has no known outcome.
    SENT = "sent"
    COLLECTED = "collected"
    FAILED = "failed"  # As a whole, so it ran no request.
    DROPPED = "dropped"  # It ran no request either, and they are free to be sent again.


class Stop(msgspec.Struct, frozen=True):
    """Why a job left requests unsent or unread."""

    reason: str
    message: str
    interrupted: bool = False  # Nothing is known to be wrong with the job, and a later run may finish it.


class JobBatch(msgspec.Struct, frozen=True, kw_only=True):
    batch_id: str | None
    round: int
    requests: int
    stage: Stage
    receipt: Receipt | None = None  # With an empty contract, where that is the job receipt's `batch_contract`.


def is_sound(receipt: Receipt) -> bool:
    """Every line was read, and nothing is wrong with the batch but that it may lack answers."""
    unmet = {each.id for each in receipt.results["conditions"] if each.result in (Truth.FALSE, Truth.UNKNOWN)}
    return receipt.poll.summary is not None and unmet <= _ABOUT_ANSWERS and not _is_contradicted(receipt)


def _is_contradicted(receipt: Receipt) -> bool:
    return any(each.result is Truth.TRUE for each in receipt.results["contradictions"])


def facts_of(job_id: str, requests: int, batches: list[JobBatch], stop: Stop | None) -> JobFacts:
    held = [each for each in batches if each.stage not in (Stage.FAILED, Stage.DROPPED)]
    read = [each.receipt for each in held if each.receipt and each.receipt.poll.summary]
    return JobFacts(
        id=job_id,
        requests=requests,
        rounds=max((each.round for each in held), default=1),
        batches=len(held),
        unsent=requests - sum(each.requests for each in held if each.round == 1),
        unread=len(held) - len(read),
        in_doubt=sum(not is_sound(each) for each in read),
        contradicted=sum(_is_contradicted(each.receipt) for each in held if each.receipt),
        stopped=stop.reason if stop else None,
        interrupted=bool(stop and stop.interrupted),
    )


def decide_job(judge: Judge, intent: Intent, facts: JobFacts, summary: Summary | None) -> tuple[Ruling, RuleResults]:
    rules = judge.judge(intent, {"job": msgspec.to_builtins(facts), "results": summary and tolerance.evidence(summary)})
    return _ruling(judge, rules, facts), rules


def _ruling(judge: Judge, rules: RuleResults, facts: JobFacts) -> Ruling:
    if not rules.correlated:
        return Ruling(VerdictName.UNVERIFIABLE, "another_job")
    if found := next((each for each in rules.contradictions if each.result is Truth.TRUE), None):
        return Ruling(VerdictName.CONTRADICTED, found.id, found)
    for rule, found in zip(judge.contract.states, rules.states, strict=True):
        if found.result is Truth.TRUE:
            return Ruling(VerdictName(rule.verdict), facts.stopped or rule.id, found)
    if found := next((each for each in rules.conditions if each.result is Truth.FALSE), None):
        reason = WITHIN_TOLERANCE if facts.stopped == CANNOT_PASS else facts.stopped or found.id
        return Ruling(VerdictName.FAILED, reason, found)
    if found := next((each for each in rules.conditions if each.result is Truth.UNKNOWN), None):
        return Ruling(VerdictName.UNVERIFIABLE, found.id, found)
    return Ruling(VerdictName.VERIFIED, "usable_after_retry" if facts.rounds > 1 else "all_conditions_hold")


class JobReceipt(Statement, frozen=True, kw_only=True):
    kind: Literal["job"]
    key: str
    judged_at: float
    requests: int
    stop: Stop | None
    checks: str = ""  # The fingerprint of the user's checks.
    summary: Summary | None
    batches: list[JobBatch]
    batch_contract: dict[str, Any]

    @classmethod
    def of(cls, judge: Judge, intent: Intent, batches: list[JobBatch], **members: Any) -> Self:
        """`members` are the fields that do not follow from the others."""
        facts = facts_of(intent.batch_id, members["requests"], batches, members["stop"])
        ruling, rules = decide_job(judge, intent, facts, members["summary"])
        verdict, reason = _with_only_batch(ruling, batches, facts)
        shared = next((each.receipt.contract for each in batches if each.receipt), {})
        return cls(
            **Statement.members(judge, intent, rules),
            verdict=verdict,
            reason=reason,
            kind="job",
            batches=[_with_contract(each, shared, {}) for each in batches],
            batch_contract=shared,
            **members,
        )

    def without_messages(self) -> Self:
        """As a batch's receipt is. The stop's message can quote the provider too."""
        summary = msgspec.convert(without_messages(msgspec.to_builtins(self.summary)), Summary | None)
        return replace(self, summary=summary, stop=self.stop and replace(self.stop, message="…"))

    @property
    def whole_batches(self) -> list[JobBatch]:
        return [_with_contract(each, {}, self.batch_contract) for each in self.batches]

    @property
    def conditions(self) -> list[Result]:
        return self.results.get("conditions", [])


def read_any(path: Path) -> Receipt | JobReceipt:
    found = read_as(path, lambda members: JobReceipt if member(members, "kind") == "job" else Receipt)
    assert isinstance(found, Receipt | JobReceipt)
    return found


def _with_contract(batch: JobBatch, old: dict[str, Any], new: dict[str, Any]) -> JobBatch:
    fits = batch.receipt and batch.receipt.contract == old
    return replace(batch, receipt=replace(batch.receipt, contract=new)) if batch.receipt and fits else batch


def _with_only_batch(ruling: Ruling, batches: list[JobBatch], facts: JobFacts) -> tuple[VerdictName, str]:
    """A job that fails in its only batch fails as that batch does, so `run` and `verify` say the same."""
    own = [each for each in batches if each.stage is not Stage.DROPPED]
    receipt = own[0].receipt if len(own) == 1 and own[0].requests == facts.requests else None
    failing = receipt and VerdictName.VERIFIED not in (ruling.verdict, receipt.verdict)
    if receipt and failing and facts.stopped in {*_OF_A_BATCH, receipt.reason}:
        return receipt.verdict, receipt.reason
    return ruling.verdict, str(ruling.reason)


def job_discrepancies(receipt: JobReceipt) -> list[str]:
    """How the receipt differs from a replay of each batch, and then of the job."""
    batches, judges = receipt.whole_batches, dict[str, Judge]()
    problems = [
        f"In {each.batch_id}: {problem}"
        for each in batches
        if each.receipt
        for problem in discrepancies(each.receipt, judges)
    ]

    def replay() -> tuple[Judge, VerdictName, str, RuleResults]:
        judge, facts = judge_in(receipt), facts_of(receipt.intent.batch_id, receipt.requests, batches, receipt.stop)
        ruling, rules = decide_job(judge, receipt.intent, facts, receipt.summary)
        return judge, *_with_only_batch(ruling, batches, facts), rules

    return problems or [*_wrong_sums(receipt), *differences(receipt, replay)]


def _wrong_sums(receipt: JobReceipt) -> Iterator[str]:
    summaries = []
    for batch in receipt.batches:
        if batch.receipt and batch.receipt.intent.batch_id != batch.batch_id:
            yield f"The receipt of {batch.batch_id} is that of another batch."
        if batch.receipt and (summary := batch.receipt.poll.summary):
            summaries.append(summary)
            if is_sound(batch.receipt) and summary.requests != batch.requests:
                yield f"{batch.batch_id} is given {batch.requests:,} requests, and has {summary.requests:,}."
    if receipt.summary:
        yield from _wrong_merge(receipt, receipt.summary, summaries)


def _wrong_merge(receipt: JobReceipt, merged: Summary, summaries: list[Summary]) -> Iterator[str]:
    if sum(merged.counts.get(outcome, 0) for outcome in Outcome) != receipt.requests:
        yield f"The outcomes do not add up to the job's {receipt.requests:,} requests."
    if set(merged.accepted) != set(receipt.intent.inputs.get("accept", ())):
        yield "The results accept other outcomes than the caller did."
    for outcome in (Outcome.USABLE, *merged.accepted):
        if merged.counts.get(outcome, 0) > sum(each.counts.get(outcome, 0) for each in summaries):
            yield f"The job has more answers that are {outcome} than its batches have."
    if list(astuple(merged.tokens)) != [
        sum(each) for each in zip(*(astuple(s.tokens) for s in summaries), strict=True)
    ]:
        yield "The tokens are not the sum of those of the batches."
    if merged.cost != add_costs((each.cost for each in summaries), merged.accepted):
        yield "The cost is not the sum of those of the batches."
