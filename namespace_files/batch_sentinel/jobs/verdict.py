"""How a job ends: its merged files, its receipt, and its verdict as users get it."""

from collections.abc import Iterator
from math import ceil, inf
from pathlib import Path
from typing import Any

import msgspec

from .. import advice
from ..errors import UsageError
from ..files import scratch_folder
from ..model.failures import CANCELLED, EXPIRED
from ..model.flaws import TRUNCATED
from ..notify.message import Item, Message
from ..prices.cost import describe_cost, dollars, usd_sum
from ..results import tolerance
from ..results.folder import publish, writing_to
from ..results.summary import RETRY_FILE, USABLE_FILE, Summary
from ..rules.judge import Intent, Result
from ..text import counted
from ..times import iso
from ..verification import receipt as receipts
from ..verification.decision import VerdictName
from ..verification.job_receipt import CANNOT_PASS, JOB_CONTRACT, JobBatch, JobReceipt, Stage, Stop
from .adoption import SAME_JOB_FOR
from .batch_budget import OVER_BUDGET
from .budget import abandoned_parts, forecast, likely_cost, requests_that_fit
from .manifest import Manifest, Part
from .merge import merge, names_to_merge
from .messages import RETRIED_ELSEWHERE
from .opening import Terms, already_finished
from .parts import QUESTIONS
from .planner import leaving_a_batch, lost_for_good
from .policy import Policy
from .preflight import Problem
from .progress import progress_of
from .rounds import LostRequestsError, Rounds
from .runner import Runner
from .workspace import RECEIPT_FILE, batch_file

DRY_RUN = "dry_run"


class BatchOfJob(msgspec.Struct, frozen=True, kw_only=True):
    batch_id: str | None  # None in a dry run.
    round: int
    requests: int
    estimated_tokens: int  # Of input.
    stage: str
    highest_usd: float | None = None  # In a dry run, and under a budget.


class JobVerdict(msgspec.Struct, frozen=True, kw_only=True):
    verdict: VerdictName
    reason: str
    message: str
    next_step: str | None = None
    key: str | None = None
    account: str | None = None
    requests: int | None = None
    counts: dict[str, int] | None = None
    batches: list[BatchOfJob] = []
    highest_usd: float | None = None  # Of the planned batches of a dry run, if it is known.
    bounced: list[str] = []  # Batches that a full queue refused. They ran no request.
    results: Summary | None = None
    conditions: list[Result] = []
    candidates: list[str] = []  # For `adopt`.
    problems: list[Problem] = []  # Of the request file.
    dedup_key: str

    @property
    def verified(self) -> bool:
        return self.verdict is VerdictName.VERIFIED

    def __bool__(self) -> bool:
        """So that `if run(...)` is true only for VERIFIED."""
        return self.verified

    @property
    def subject(self) -> str:
        named = [each.batch_id for each in self.batches if each.round == 1 and each.batch_id]
        return f"Batch {named[0]}" if len(named) == 1 == len(self.batches) else f"The job {self.key or ''}".strip()

    def as_message(self, link: str | None = None) -> Message:
        text = "\n".join(filter(None, (self.message, self.next_step and f"Next: {self.next_step}")))
        heading = ", ".join(filter(None, (advice.whose(self.account), self.key and f"key {self.key}")))
        return Message(
            severity=self.verdict,
            title=f"{self.subject} is {self.verdict} ({self.reason})",
            items=[Item(heading or "No account was chosen", text)],
            dedup_key=self.dedup_key,
            link=link,
        )


def refusal(stop: Stop, key: str | None, account: str | None, problems: list[Problem] | None = None) -> JobVerdict:
    """For a run that ends before it has a batch."""
    return JobVerdict(
        verdict=VerdictName.UNVERIFIABLE if stop.interrupted else VerdictName.FAILED,
        reason=str(stop.reason),
        message=stop.message,
        key=key,
        account=account,
        problems=problems or [],
        dedup_key=advice.dedup_key(account, f"submission/{key}" if key else "submission"),
    )


def pending(runner: Runner) -> JobVerdict:
    manifest, view = runner.manifest, runner.view
    troubles = [view.trouble, *(sight.trouble and f"{sight.trouble}." for sight in view.sights.values())]
    sentences = [str(progress_of(manifest, view, runner.clock.now())), next(filter(None, troubles), None)]
    running = bool(manifest.at_stage(Stage.SENT) or view.trouble)
    return JobVerdict(
        verdict=VerdictName.PENDING,
        reason="still_running" if running else "queue_full",
        message=" ".join(filter(None, [*sentences, None if running else "It waits for room in the provider's queue."])),
        **_about(manifest, runner.account.name),
    )


def preview(rounds: Rounds, policy: Policy, account: str, now: float) -> JobVerdict:
    """What a run would send, unless the provider's queue calls for smaller batches."""
    manifest = rounds.manifest
    planned: list[BatchOfJob] = []
    for gap in manifest.gaps():
        section, left = manifest.section(gap), gap.stop - gap.start
        each = section.tokens / section.requests
        most = min(policy.max_batch_requests or left, (policy.max_enqueued_tokens or inf) / each)
        while left:
            trial = policy.trial if policy.trial and not (planned or manifest.parts) else left
            count = leaving_a_batch(int(min(most, trial)), left, policy.min_batch_requests)
            tokens, left = ceil(each * count), left - count
            planned.append(
                BatchOfJob(batch_id=None, round=gap.round, requests=count, estimated_tokens=tokens, stage="planned")
            )
    costs, about_cost = forecast(rounds, [each.requests for each in planned], policy, now)
    if costs is not None:
        planned = [msgspec.structs.replace(each, highest_usd=usd) for each, usd in zip(planned, costs, strict=True)]
    requests, tokens = sum(each.requests for each in planned), sum(each.estimated_tokens for each in planned)
    about = _about(manifest, account)
    earlier = f" It has {counted(len(about['batches']), 'batch', 'batches')} already." if about["batches"] else ""
    return JobVerdict(
        verdict=VerdictName.PENDING,
        reason=DRY_RUN,
        message=f"It would send {counted(requests, 'request')} in {counted(len(planned), 'batch', 'batches')}, "
        f"with about {tokens:,} input tokens. {about_cost}{earlier} Nothing was sent.",
        highest_usd=None if costs is None else usd_sum(costs),
        **about | {"batches": about["batches"] + planned},
    )


def conclude(runner: Runner, stop: Stop | None, terms: Terms, out: Path) -> JobVerdict:
    """Writes the result files and the receipt to `out`, if there is anything to write."""
    manifest, view, now = runner.manifest, runner.view, runner.clock.now()
    manifest.queues, manifest.throttled = {}, False  # What the queue takes may have changed by the next run.
    if not manifest.parts:
        assert stop, "a job without a batch ends only by a stop"
        refused = refusal(stop, manifest.key, runner.account.name)
        next_step = _within_budget(runner, terms) if stop.reason == OVER_BUDGET else None
        return msgspec.structs.replace(refused, candidates=view.candidates, next_step=next_step)
    if view.stale and not view.created and now - manifest.last_sent_at > SAME_JOB_FOR:
        manifest.finished = True
        return refusal(already_finished(manifest, terms, now), manifest.key, runner.account.name)
    runner.files.require([*names_to_merge(manifest), *(batch_file(part, RECEIPT_FILE) for part in manifest.parts)])
    batches = [_batch(runner, part) for part in manifest.parts]
    summary, stop = _merged(runner, stop, out) if manifest.at_stage(Stage.COLLECTED) else (None, stop)
    limits = runner.policy.tolerance
    inputs = {"max_unusable_pct": limits.max_unusable_pct, "accept": [str(each) for each in limits.accept]}
    receipt = JobReceipt.of(
        runner.catalog.judge(JOB_CONTRACT),
        Intent(batch_id=manifest.name, started_at=None, inputs=inputs),
        batches,
        key=manifest.key,
        judged_at=now,
        requests=manifest.requests,
        stop=stop,
        checks=runner.policy.checks.fingerprint,
        summary=summary,
    )
    if summary or not (out / RECEIPT_FILE).exists():  # That of an earlier run goes with its files.
        receipt.without_messages().write(out / RECEIPT_FILE)
    manifest.finished = not (manifest.at_stage(Stage.OPEN, Stage.SENT) or (stop and stop.interrupted))
    return explain(receipt, runner, terms)


def _merged(runner: Runner, stop: Stop | None, out: Path) -> tuple[Summary | None, Stop | None]:
    # No run can have gone past a question that is still open.
    unexplored = (
        runner.manifest.unexplored and stop and (stop.interrupted or runner.view.stop) and not runner.view.candidates
    )
    doubt = runner.view.doubt or ("An earlier run may have sent them again." if unexplored else None)
    with writing_to(out), scratch_folder(out) as stage:
        try:
            summary = merge(runner.rounds, runner.policy.tolerance.accept, doubt, stage)
        except LostRequestsError as error:
            return None, Stop("requests_lost", str(error), interrupted=True)
        if summary.retry:
            runner.rounds.note_offer(stage / RETRY_FILE)
        try:
            publish(stage, out, summary)
        except UsageError:
            if stop and runner.manifest.at_stage(Stage.SENT):  # The folder has answers that this run could not read.
                return None, stop
            raise
    return summary, stop


def _batch(runner: Runner, part: Part) -> JobBatch:
    name = batch_file(part, RECEIPT_FILE)
    # A batch that has to be read again may have the receipt of an earlier reading.
    current = part.stage in (Stage.COLLECTED, Stage.FAILED) or runner.view.of(part).dedup_key
    receipt = receipts.read(runner.files.path(name)) if current and runner.files.has(name) else None
    return JobBatch(batch_id=part.batch_id, round=part.round, requests=part.requests, stage=part.stage, receipt=receipt)


def explain(receipt: JobReceipt, runner: Runner, terms: Terms) -> JobVerdict:
    manifest, view, summary = runner.manifest, runner.view, receipt.summary
    about = _about(manifest, runner.account.name)
    if cause := next(filter(None, (sight.dedup_key for sight in view.sights.values())), None):
        about["dedup_key"] = cause
    verified = receipt.verdict is VerdictName.VERIFIED
    return JobVerdict(
        verdict=receipt.verdict,
        reason=receipt.reason,
        message=" ".join(filter(None, _sentences(receipt, runner))),
        next_step=None if verified else " ".join(filter(None, _steps(receipt, runner, terms))) or None,
        counts=summary.counts if summary else None,
        results=summary,
        conditions=receipt.conditions,
        candidates=view.candidates,
        **about,
    )


def _about(manifest: Manifest, account: str) -> dict[str, Any]:
    batches = [
        BatchOfJob(
            batch_id=part.batch_id,
            round=part.round,
            requests=part.requests,
            estimated_tokens=part.tokens,
            highest_usd=part.highest_usd,
            stage=str(Stage.FAILED if part.stage is Stage.DROPPED else part.stage),
        )
        for part in manifest.parts
        if part.batch_id and not part.bounced
    ]
    return {
        "key": manifest.key,
        "account": account,
        "requests": manifest.requests,
        "batches": batches,
        "bounced": [part.batch_id for part in manifest.parts if part.bounced],
        "dedup_key": advice.dedup_key(account, batches[0].batch_id or "" if batches else f"submission/{manifest.key}"),
    }


def _sentences(receipt: JobReceipt, runner: Runner) -> Iterator[str | None]:
    manifest, view, summary = runner.manifest, runner.view, receipt.summary
    held = [part for part in manifest.parts if part.batch_id and part.holds_requests]
    if held and (earlier := [part for part in held if part.batch_id not in view.created]):
        billed = "nothing more was billed" if len(earlier) == len(held) else "its earlier batches were not billed again"
        yield f"The job was resumed: it began at {iso(earlier[0].at)}, and {billed}."
    withheld = any(manifest.gaps()) or (manifest.retries >= len(manifest.rounds) and summary and summary.retry)
    yield receipt.stop.message if receipt.stop and (withheld or receipt.stop.reason != CANNOT_PASS) else None
    if summary:
        yield tolerance.describe(summary, runner.policy.tolerance.max_unusable_pct)
        if unsent := sum(gap.stop - gap.start for gap in manifest.gaps(1)):
            fate = "run" if manifest.at_stage(Stage.FAILED) else "sent"
            yield f"{counted(unsent, 'request was', 'requests were')} not {fate}."
    yield describe_cost(summary.cost) if summary else None
    if abandoned := [str(part.batch_id) for part in abandoned_parts(manifest)]:
        yield f"Not in its cost, but perhaps billed: {', '.join(abandoned)}, given up unread."
    if len(held) > 1:
        rounds = max(part.round for part in held)
        yield f"It took {len(held):,} batches{f' in {rounds} rounds' if rounds > 1 else ''}."
    if summary and summary.unusable and receipt.verdict is not VerdictName.VERIFIED:
        errors = (each for each in summary.errors if each.code not in (EXPIRED.code, CANCELLED.code))
        yield next((f"Most common error ({error.count:,}): {error}." for error in errors), None)
    yield f"{view.adopt} was not adopted, because no submission was waiting for a batch." if view.adopt else None


def _steps(receipt: JobReceipt, runner: Runner, terms: Terms) -> Iterator[str | None]:
    manifest, summary, stop = runner.manifest, receipt.summary, receipt.stop
    more_rounds = terms.retries.format(max(manifest.retries + 1, *(part.round for part in manifest.parts)))
    fixed = {
        "batch_in_doubt": f"Do not use these results. The conditions that the batch fails are in {RECEIPT_FILE}.",
        OVER_BUDGET: _within_budget(runner, terms),
        "queue_full": f"Check the queue's limit and what else uses it, then {terms.rerun}.",
    }
    if stop and stop.reason == RETRIED_ELSEWHERE:
        yield from _after_another_submission(manifest, summary)
    elif runner.view.stop or (stop and stop.interrupted):
        yield from _after_interruption(runner, terms)
    elif manifest.at_stage(Stage.FAILED) and manifest.cancelled_with is None:
        yield f"Fix the cause, then {terms.rerun} with {terms.again}, which sends only what has not run."
        if summary:
            yield f"If the requests have to change, correct those in {RETRY_FILE}, and run that under a new key."
        else:
            yield f"That also takes a corrected request file, under the same {terms.key}."
    elif stop and stop.reason in fixed:
        yield fixed[stop.reason]
    elif summary and 0 < summary.retry < (fewest := runner.policy.min_batch_requests):
        yield f"The provider takes no batch of fewer than {fewest:,} requests. {advice.ADD_TO_LATER_JOB}"
    elif manifest.cancelled_with is not None:
        yield f"{advice.ASK_WHO_CANCELLED} To send what is left, {terms.rerun} with {more_rounds}."
    elif stop and stop.reason == "trial_failed" and summary:
        yield next((error.advice for error in summary.errors if not error.retryable), None)
        yield f"If the requests have to change, give them a new {terms.key}."
        can_pass = runner.policy.allows(lost_for_good(manifest, runner.policy), manifest.requests)
        higher = "" if can_pass else f", and with a higher {terms.tolerance}"
        yield f"To send the rest as they are, {terms.rerun} without a trial{higher}."
    elif summary:
        yield from _about_answers(runner, summary, terms, more_rounds)


def _after_another_submission(manifest: Manifest, summary: Summary | None) -> Iterator[str]:
    yield f"Save the results of that submission. `batch-sentinel reconcile` joins its {USABLE_FILE} to this one."
    if not any(part.resent for part in manifest.parts):
        yield f"If it was of this {RETRY_FILE}, do not send that again."
    elif summary and summary.retry:
        yield f"{RETRY_FILE} now has only the other requests. Submit it under a key of its own."


def _after_interruption(runner: Runner, terms: Terms) -> Iterator[str]:
    if runner.view.stop and runner.view.stop.reason in QUESTIONS:  # The message has the ways to answer.
        return
    plain = f", without {terms.again}" if abandoned_parts(runner.manifest) else ""
    yield f"To continue the job, {terms.rerun}{plain}. That pays for nothing twice."
    if unreadable := sum(part.requests for part in runner.manifest.at_stage(Stage.SENT) if part.unreadable):
        again = f"{terms.again} sends {counted(unreadable, 'request')} again"
        yield f"If the provider cannot deliver the results, {again}, and pays twice for those that were answered."


def _within_budget(runner: Runner, terms: Terms) -> str:
    need, fewest = runner.view.need, runner.policy.min_batch_requests
    higher = f"To go on, {terms.rerun} with a higher {terms.budget}"
    if (usd := likely_cost(runner.manifest)) > (runner.policy.budget_usd or inf):
        return f"At the rate so far, the whole job costs about {dollars(usd)}. {higher}."
    fitting = requests_that_fit(runner.manifest, need, runner.policy)
    if not need or (fitting := min(fitting, need.requests - fewest)) < fewest:  # Both halves must make a batch.
        return f"{higher}."
    return (
        f"{higher} or a lower {terms.batch_size}: about {fitting:,} would fit now. "
        "Smaller batches help, because one that has ended counts only at what it really cost."
    )


def _about_answers(runner: Runner, summary: Summary, terms: Terms, more_rounds: str) -> Iterator[str | None]:
    manifest, policy = runner.manifest, runner.policy
    unusable = {loss: count for loss, count in manifest.outstanding().items() if not policy.accepts(loss)}
    lasting = (error for error in summary.errors if not error.retryable and error.code != TRUNCATED.code)
    yield next((error.advice for error in lasting), None)
    limits = [loss.token_limit for loss in unusable if loss.token_limit is not None]
    if limits and sum(unusable.values()) < policy.min_batch_requests:
        yield f"They are too few for a batch of {policy.min_batch_requests:,}. {advice.ADD_TO_LATER_JOB}"
    elif limits:
        higher = f"a higher limit than {max(limits):,}" if max(limits) else "a higher limit"
        rounds = f" and {more_rounds}" if len(manifest.rounds) > 1 else ""
        yield f"To redo the truncated answers with {higher}, {terms.rerun} with {terms.raise_limit}{rounds}."
    if redone := sum(count for loss, count in unusable.items() if policy.redoes(loss)):
        needed = [more_rounds] if manifest.retries < len(manifest.rounds) else []
        if not policy.allows(others := sum(unusable.values()) - redone, manifest.requests):
            needed.append(f"a {terms.tolerance} that covers the other {others:,}")
        options = " and ".join(needed or [more_rounds])
        yield f"{counted(redone, 'request')} can be retried: {terms.rerun} with {options}."
    if any(manifest.gaps(1)):
        yield f"To send the rest all the same, {terms.rerun} with a higher {terms.tolerance}."
    else:
        yield tolerance.way_to_pass(summary)
