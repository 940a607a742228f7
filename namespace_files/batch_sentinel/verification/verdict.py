"""A verdict as users get it: what happened, the numbers, what to do, and the command."""

import json
from collections.abc import Iterator

import msgspec

from .. import advice
from ..errors import Failure
from ..model.batch import Batch, State
from ..model.failures import CANCELLED, EXPIRED, RETRY_UNCHANGED
from ..notify.message import Item, Message
from ..prices.cost import describe_cost
from ..providers.base import Source
from ..results import tolerance
from ..results.summary import UNKNOWN_ID, ErrorTally, Summary
from ..rules.judge import Intent, Judge, Result, Truth
from ..text import number, one_line, percents
from ..times import DAY, HOUR, epoch_seconds, instant, iso, span
from .candidates import REQUESTS_IN_FILE, Candidate
from .decision import Decision, VerdictName, too_coarse
from .evidence import Poll

_WITHOUT_A_RULE = {
    "inside_stale_read_window": "It ended a moment ago, and the provider may still be catching up.",
    "not_enough_evidence": "The conditions that were checked do not reach the contract's evidence level.",
    "results_not_read": "Its results have not been read yet.",
}
_RELATIONS = {
    "eq": "",
    "ne": "anything but ",
    "gt": "more than ",
    "gte": "at least ",
    "lt": "less than ",
    "lte": "at most ",
    "in": "one of ",
    "not_in": "none of ",
    "time_before": "before ",
    "time_after": "no earlier than ",
}
_SEE_REJECTED = "The finished part is paid for. Save the results, and see rejected.jsonl for the rest."
_SAME_SUBMISSION = "Check that the batch id and the values that you gave come from the same submission"
_WAIT_LONGER = "To go on waiting, verify it again with a longer timeout."
# These are about one batch. Any other failure hits the whole account, whichever batch was being read.
_BATCH_FAILURES = (Failure.NOT_FOUND, Failure.UNREADABLE)


class ContractIdentity(msgspec.Struct, frozen=True):
    id: str
    version: str
    hash: str
    level: str


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    verdict: VerdictName
    reason: str  # A rule's id, or a reason code.
    message: str
    next_step: str | None
    command: str | None
    batch_id: str
    account: str
    contract: ContractIdentity
    judged_at: str
    conditions: list[Result]
    contradictions: list[Result]
    states: list[Result]
    correlation: list[Result]
    evidence: dict[str, str]  # The level of each channel behind a condition that holds.
    not_checked: list[str]
    batch: Batch | None
    counts: dict[str, int] | None
    results: Summary | None
    dedup_key: str

    @property
    def verified(self) -> bool:
        return self.verdict is VerdictName.VERIFIED

    def __bool__(self) -> bool:
        """So that `if verify(...)` is true only for VERIFIED."""
        return self.verified

    def as_message(self, link: str | None = None) -> Message:
        heading = f"{advice.whose(self.account, self.batch)}; contract {self.contract.id}"
        text = "\n".join(filter(None, (self.message, self.next_step and f"Next: {self.next_step}")))
        return Message(
            severity=self.verdict,
            title=f"Batch {self.batch_id} is {self.verdict} ({self.reason})",
            items=[Item(heading, text, self.command)],
            dedup_key=self.dedup_key,
            link=link,
        )


def explain(candidate: Candidate, poll: Poll, decision: Decision) -> Verdict:
    judge, intent = candidate.judge, candidate.intent
    contract, ruling, rules = judge.contract, decision.ruling, decision.rules
    summary, settled = poll.summary, ruling.verdict in (VerdictName.VERIFIED, VerdictName.PENDING)
    failure = ruling.problem.failure if ruling.problem else None
    nothing_to_run = settled or (summary and summary.files) or _is_another_batch(decision)
    waiting = f" {_WAIT_LONGER}" if _timed_out(judge, decision) else ""
    return Verdict(
        verdict=ruling.verdict,
        reason=str(ruling.reason),
        message=" ".join(filter(None, _sentences(judge, intent, poll, decision))),
        next_step=None if settled else _next_step(judge, poll, decision) + waiting,
        command=None if nothing_to_run else _command(candidate, poll, decision),
        batch_id=intent.batch_id,
        account=poll.account,
        contract=ContractIdentity(contract.id, contract.version, judge.hash, contract.level),
        judged_at=iso(poll.at),
        conditions=rules.conditions,
        contradictions=rules.contradictions,
        states=rules.states,
        correlation=rules.correlation,
        evidence=rules.channels,
        not_checked=list(_not_checked(decision, summary)),
        batch=decision.batch,
        counts=summary.counts if summary else None,
        results=summary,
        dedup_key=advice.dedup_key(
            poll.account, failure if failure and failure not in _BATCH_FAILURES else intent.batch_id
        ),
    )


def _command(candidate: Candidate, poll: Poll, decision: Decision) -> str | None:
    """It keeps every option that decides the outcome, so that it agrees with this verdict, or else waits longer.

    It has no --once, with which a verdict that took several polls would be PENDING.
    """
    batch, summary, intent = decision.batch, poll.summary, candidate.intent
    declared = candidate.judge.contract.inputs
    inputs = {name: value for name, value in intent.inputs.items() if value != declared[name].default}
    limits = {name: inputs.pop(name, None) for name in tolerance.Tolerance.__struct_fields__}
    options = {**candidate.options, **{name: value for name, value in limits.items() if value}}
    if _timed_out(candidate.judge, decision):  # One more day. A timeout counts from the start, if there is one.
        options["timeout"] = f"{max(poll.at - (epoch_seconds(intent.started_at) or poll.at), 0) // HOUR + 24:.0f}h"
    elif batch and batch.ended and not (batch.lacks_output or decision.ruling.problem):
        if summary:
            fails = not tolerance.shares(summary).within(limits["max_unusable_pct"] or 0)
        else:
            failures = batch.unanswered or (poll.value(Source.ERROR_FILE) or {}).get("lines_seen")
            fails = bool(failures and batch.result_files) and not any(limits.values())
        if fails:  # `collect` goes by the tolerance alone, so only then does it fail too.
            return advice.collect_command(poll.account, batch.id, **options | {"contract": None})
        if not summary:
            return None
        options["out"] = advice.results_folder(batch.id)
    pairs = tuple(f"{name}={advice.as_argument(value)}" for name, value in inputs.items() if name != REQUESTS_IN_FILE)
    options |= {"started_at": intent.started_at, "input": pairs}
    return advice.command_line("verify", intent.batch_id, account=poll.account, **options)


def _timed_out(judge: Judge, decision: Decision) -> bool:
    return decision.ruling.reason == judge.contract.timing.on_timeout.reason


def comparison(rule: Result, *, contradiction: bool = False) -> str:
    def shown(value: object) -> str:
        if rule.operator.startswith("time_") and (moment := instant(value)):
            return iso(moment.seconds) if moment.precision < DAY * 10**6 else str(value)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return number(value)
        return "nothing" if value is None else one_line(json.dumps(value, ensure_ascii=False), 120)

    relation = "given " if contradiction else f"expected {_RELATIONS.get(rule.operator, '')}"
    if rule.path.endswith("_pct") and all(type(each) in (int, float) for each in (rule.observed, rule.expected)):
        found, limit = percents(rule.observed, rule.expected)
        return f"found {found}, {relation}{limit}"
    return f"found {shown(rule.observed)}, {relation}{shown(rule.expected)}"


def _is_another_batch(decision: Decision) -> bool:
    return decision.ruling.rule in decision.rules.contradictions


def _sentences(judge: Judge, intent: Intent, poll: Poll, decision: Decision) -> Iterator[str | None]:
    ruling, batch, summary = decision.ruling, decision.batch, poll.summary
    if _timed_out(judge, decision):
        yield f"The timeout passed at {iso(decision.deadline)}."
    if ruling.rule and _is_another_batch(decision):
        yield f"{ruling.rule.meaning.rstrip('.')} ({comparison(ruling.rule, contradiction=True)})."
    # The lines that were read say more than the provider's counts do.
    if batch and summary and batch.state in advice.ENDINGS and not batch.rejected_lines:
        yield None if batch.state is State.COMPLETED else f"{advice.ENDINGS[batch.state]}."
    elif batch:
        yield advice.outcome(batch, poll.at + poll.skew)
    yield from _caveats(intent, decision)
    yield _WITHOUT_A_RULE.get(ruling.reason)
    if ruling.problem:
        yield f"{ruling.problem.message}."
        yield _how_long_unseen(decision, poll.at)
    elif ruling.rule and ruling.rule in decision.rules.conditions and not _is_about_tolerance(judge, ruling.reason):
        state = "It fails the check" if ruling.rule.result is Truth.FALSE else "There is no evidence for the check"
        values = "" if isinstance(ruling.rule.observed, bool) else f": {comparison(ruling.rule)}"
        yield f'{state} "{one_line(ruling.rule.meaning).rstrip(".")}"{values}.'
    elif ruling.rule in decision.rules.states and ruling.rule and batch and batch.state is State.COMPLETED:
        yield None if ruling.verdict is VerdictName.PENDING else ruling.rule.meaning
    yield from _about_results(intent, poll, decision)
    if any(event.origin == "secret_url" for event in poll.events or ()):
        yield "The event came by the secret URL, unsigned. It counts only because the provider's own record agrees."


def _is_about_tolerance(judge: Judge, rule_id: str) -> bool:
    return any(rule.id == rule_id and "max_unusable_pct" in rule.reads("input") for rule in judge.contract.conditions)


def _caveats(intent: Intent, decision: Decision) -> Iterator[str]:
    batch = decision.batch
    if batch and batch.ended and not batch.sealed:
        if not (wanted := intent.inputs.get("request_count") or intent.inputs.get(REQUESTS_IN_FILE)):
            yield "Requests can still be added to it. Give request_count to prove that all of yours are in."
        elif wanted > (batch.total or 0):
            yield f"Requests can still be added to it, and it has {batch.total or 0:,} of your {wanted:,}."
    if coarse := next(filter(too_coarse, decision.rules.conditions), None):
        yield f"The provider gives only a date, {coarse.observed}, so {coarse.id} was not checked."


def _how_long_unseen(decision: Decision, now: float) -> str | None:
    watch = decision.watch
    if watch.missing_since and decision.ruling.reason == "batch_not_found" and now > watch.missing_since:
        return f"It has not been found for {span(now - watch.missing_since)}."
    if decision.ruling.verdict is VerdictName.PENDING and watch.missing_since == now and not watch.account:
        return "Check the batch id and the account. If both are right, a new batch can take a few minutes to appear."
    return f"{watch.failed_polls} polls in a row have failed." if watch.failed_polls > 1 else None


def _about_results(intent: Intent, poll: Poll, decision: Decision) -> Iterator[str]:
    if (error_file := poll.value(Source.ERROR_FILE)) and (found := error_file["commonest_error"]):
        yield f"Most common error: {msgspec.convert(found, ErrorTally)}."
    if (problem := poll.problem(Source.RESULTS)) and problem != decision.ruling.problem:
        yield f"{problem.message}."
    if not (summary := poll.summary):
        return
    limit, ruling = intent.inputs.get("max_unusable_pct", 0), decision.ruling
    by_ending = ruling.rule in decision.rules.states
    yield tolerance.describe(summary, None if by_ending else limit)
    if limit and by_ending:
        yield "This contract allows no tolerance for a batch that expired, failed or was cancelled."
    if ruling.verdict is VerdictName.VERIFIED:
        yield tolerance.unchecked(summary)
    elif error := _main_error(summary):
        every = f"All {error.count:,}" if error.count > 1 else "Error"
        yield f"{every if error.count == summary.unusable else f'Most common error ({error.count:,})'}: {error}."
    yield describe_cost(summary.cost)


def _main_error(summary: Summary) -> ErrorTally | None:
    """That requests never ran is in the counts already."""
    return next((error for error in summary.errors if error.code not in (EXPIRED.code, CANCELLED.code)), None)


def _next_step(judge: Judge, poll: Poll, decision: Decision) -> str:
    ruling, batch, summary = decision.ruling, decision.batch, poll.summary
    if batch and batch.results_elsewhere and batch.ended and not _is_another_batch(decision):
        return advice.next_step(batch)
    if ruling.problem and ruling.problem.of_batch:
        return ruling.problem.fix
    if ruling.problem and batch and ruling.problem.failure is Failure.NOT_FOUND:
        return "The provider may have deleted the file, as it does after about 30 days."
    if ruling.problem or batch is None:
        fix = ruling.problem.fix if ruling.problem else ""
        return f"{fix} Then verify again. Do not resubmit: the batch may be fine."
    if _is_another_batch(decision):
        return f"Do not use these results. {_SAME_SUBMISSION}."
    conditions = {rule.id: rule for rule in judge.contract.conditions}
    sources = judge.sources_of(conditions[ruling.reason]) if ruling.reason in conditions else set()
    if ruling.reason in conditions and conditions[ruling.reason].reads("input") - {"max_unusable_pct"}:
        return f"{_SAME_SUBMISSION}, and that all of it was submitted."
    if summary and (Source.RESULTS in sources or batch.state is not State.COMPLETED):
        return " ".join(filter(None, _about_retry(judge, decision, summary))) or _SEE_REJECTED
    return _by_counts(judge, poll, batch, sources)


def _by_counts(judge: Judge, poll: Poll, batch: Batch, sources: set[Source]) -> str:
    if (unread := poll.problem(Source.RESULTS)) and unread.of_batch:
        return unread.fix
    all_counted = batch.state is State.COMPLETED and batch.total and batch.lost == 0
    if all_counted and not (batch.lacks_output or batch.rejected_lines):
        if Source.ERROR_FILE in sources:
            return "The counts hide failures. Collect the batch to find out which requests they are."
        return f"Read the contract with: batch-sentinel contract show {judge.contract.id}"
    return advice.next_step(batch)


def _about_retry(judge: Judge, decision: Decision, summary: Summary) -> Iterator[str]:
    if decision.batch and decision.batch.state is State.CANCELLED:
        yield advice.ASK_WHO_CANCELLED
    if wrong_file := summary.absent_from_requests or (summary.counts[UNKNOWN_ID] and summary.ids_checked):
        yield "The request file does not cover the batch. Check that the request file belongs to this batch."
    elif (error := _main_error(summary)) and error.advice != RETRY_UNCHANGED:
        yield error.advice
    yield tolerance.way_to_retry(summary)
    if summary.retry and summary.counts[EXPIRED.outcome] and not summary.job:
        yield "Submit only those, in a smaller batch if this keeps happening."
    others_hold = all(
        found.result in (Truth.TRUE, Truth.NOT_CHECKED) or _is_about_tolerance(judge, found.id)
        for found in decision.rules.conditions
    )
    if others_hold and not wrong_file and decision.ruling.rule in decision.rules.conditions:
        yield tolerance.way_to_pass(summary)


def _not_checked(decision: Decision, summary: Summary | None) -> Iterator[str]:
    rules = decision.rules
    yield from (found.id for found in rules.conditions if found.result is Truth.NOT_CHECKED)
    yield from (found.id for found in rules.contradictions if found.result in (Truth.NOT_CHECKED, Truth.UNKNOWN))
    if summary and not summary.ids_checked:
        yield "request_ids"
    if summary and not summary.schemas_checked:
        yield "request_schemas"
