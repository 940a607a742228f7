"""The step of batch-verify. Each run of it is one poll, and the last also reads the results and gives the verdict."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from .. import advice
from ..checks import Checks
from ..errors import Failure, UsageError
from ..notify.message import Item, Message
from ..providers.account import Account
from ..providers.base import Source
from ..results.collector import Collector
from ..results.summary import RETRY_FILE
from ..sentinel.facts import pipeline_of
from ..sentinel.records import COLLECTED_PREFIX, collection_name
from ..text import one_line
from ..times import DAY, MINUTE, duration_seconds
from ..verification.candidates import (
    REQUESTS_IN_FILE,
    Candidate,
    candidates,
    possible_owners,
    where_events_arrive,
    with_checks,
)
from ..verification.decision import VerdictName, Watch
from ..verification.events import EventLog
from ..verification.evidence import Observation, Problem
from ..verification.verdict import Verdict
from ..verification.watch import JudgedPoll, next_poll, require_reads_results, with_request_file
from . import forms, naps
from .ending import announce, report, resolution
from .job import INVALID_CALL, Job
from .protocol import Outputs, as_json, counter, log, timer

# No execution waits longer, whatever its contract allows.
LONGEST_TIMEOUT = 8 * DAY
# A longer outage is waited out between polls, which holds no worker.
_DOWNLOAD_RETRY_SECONDS = 5 * MINUTE
_REQUESTS = Path("requests.jsonl")
QUESTION = Item(
    "The flow is paused, and waits for your answer.",
    "Open the execution and resume it: stop, or go on anyway with a reason. With no answer in 24 hours it stops.",
)


class Submitted(msgspec.Struct, frozen=True, kw_only=True):
    """What batch-submit leaves in KV for the verification of a batch."""

    version: Literal[1]
    needs_requests: bool  # Some request has a schema or a tool that its answer must be checked against.
    account: str | None = None
    intent: dict[str, Any] = {}
    requests: str | None = None  # The file's URI in Kestra's storage.
    digest: str | None = None  # Of that file.
    replaces: str | None = None


class _FileState(msgspec.Struct, frozen=True):
    """Kept in KV beside the members of a Watch, so that most polls need not fetch the request file."""

    sizes: dict[str, int | None] | None = None  # The file's requests as each account's provider reads them.
    fetch: str = ""  # The file's URI, if the next poll needs it.


def poll(job: Job) -> Outputs:
    before, damage = job.stored("watch", Watch)
    if damage:
        log.warning("%s, so the wait starts again.", damage)
    file = job.stored("watch", _FileState)[0] or _FileState()
    first_with_file = job.input("requests") and job.values.get("watch") is None
    # A purge may have removed the file since. The task's last attempt then comes without it.
    at_hand = bool(first_with_file or (file.fetch and _REQUESTS.stat().st_size))
    collector = Collector(requests=_REQUESTS if at_hand else None, retry_seconds=_DOWNLOAD_RETRY_SECONDS)
    try:
        found, checks = _candidates(job)
        collector = replace(collector, prices=job.settings.prices, checks=checks)
        _require_requests_for_checks(job, found, collector)
        if at_hand and job.input("requests") and file.sizes is None:
            file = _FileState(_sizes(found, collector))
        found = [_with_known(job, each, (file.sizes or {}).get(each.account.name)) for each in found]
        current = next_poll(found, before, job.clock, _events(job))
        if (submitted := _submitted(job, current.candidate)) and submitted.digest:
            collector = replace(collector, digests={submitted.digest})
        lacks_file = current.decision.ruling.wants_results and not (at_hand or file.fetch)
        if lacks_file and (uri := job.input("requests") or (submitted and submitted.requests)):
            unchanged = before or Watch(version=1, first_poll_at=current.poll.at)
            return {"waiting": True, "watch": _saved(unchanged, _FileState(file.sizes, uri))}
        if job.switch("keep_files") and current.candidate.judge.needs(Source.RESULTS):
            collector = replace(collector, out=Path())
        current = current.with_results(collector, job.clock)
    except UsageError as error:
        return _refused(job, str(error))
    has_poller = bool(job.values.get("has_poller") and job.settings.kestra)
    if has_poller and naps.overslept(current):
        log.warning("The batch ended a while ago, and nothing woke this execution. See the runs of batch-poller.")
    if not current.keeps_waiting:
        return _concluded(job, current)
    if current.poll.at - current.decision.watch.first_poll_at >= LONGEST_TIMEOUT:
        out_of_time = replace(current.candidate, timeout=0, timeout_given=True)
        return _concluded(job, replace(current, candidate=out_of_time))
    log.info("PENDING (%s). %s", current.decision.ruling.reason, forms.in_form(current.verdict.message, job.form))
    nap = naps.after(current, has_poller=has_poller)
    return {"waiting": True, "watch": _saved(current.decision.watch, _FileState(file.sizes)), "nap": nap}


def read_timeout(job: Job) -> float | None:
    if (given := job.input("timeout")) is None:
        return None
    if (timeout := duration_seconds(str(given))) is None or timeout > LONGEST_TIMEOUT:
        raise UsageError(
            f"{forms.field('timeout')} is '{one_line(given, 60)}'. "
            f"Give a duration of up to {LONGEST_TIMEOUT // DAY} days, such as 90s, 30m, 26h, 2d or PT26H."
        )
    return timeout


def _saved(watch: Watch, file: _FileState) -> str:
    return as_json(msgspec.to_builtins(watch) | msgspec.to_builtins(file))


def _candidates(job: Job) -> tuple[list[Candidate], Checks]:
    for name in ("keep_files", "notify"):  # Refused before the wait.
        job.switch(name)
    if not job.switch("keep_files") and (job.input("table_format") or (job.input("rows") and "parquet")) not in (
        None,
        "none",
    ):
        raise UsageError(f"A table is made from the result files, so it needs true in {forms.field('keep_files')}.")
    intent = job.input("intent") or {}
    if not isinstance(intent, dict):
        raise UsageError(f'{forms.field("intent")} must be a JSON object, such as {{"request_count": 1000}}.')
    usual, own = job.settings.pipeline(job.input("pipeline")), job.own_checks
    # Only the usable level has these two, so a zero is a default, like the pipeline's values.
    tolerance = {name: value for name in ("max_unusable_pct", "accept") if (value := job.input(name))}
    zero = {"max_unusable_pct": 0} if job.input("max_unusable_pct") == 0 else {}
    found = candidates(
        job.require("batch_id"),
        _accounts(job),
        job.catalog,
        account_named=job.input("account") is not None,
        contract=job.input("contract"),
        started_at=job.input("started_at"),
        inputs={name: value for name, value in intent.items() if value is not None} | tolerance,
        timeout=read_timeout(job),
        defaults=usual.tolerance | zero,
    )
    given = own["answer_schema"] is not None or bool(own["checks"])
    return with_checks(where_events_arrive(found, receiving=True), usual.with_checks(**own), given=given)


def _require_requests_for_checks(job: Job, found: list[Candidate], collector: Collector) -> None:
    """Most polls are without the file, so its URI is enough."""
    if not (job.input("requests") or any(getattr(_submitted(job, each), "requests", None) for each in found)):
        collector.require_requests_for_checks(each.account.provider for each in found)


def _accounts(job: Job) -> list[Account]:
    """A provider's form takes only the batches of that provider, and of those that are compatible with it."""
    accounts = job.settings.open_accounts(job.secrets, job.input("account"))
    if job.form not in forms.FORMS:
        return accounts
    batch_id = job.require("batch_id").strip()
    owners = accounts if job.input("account") else possible_owners(batch_id, accounts)
    if fitting := [account for account in owners if account.provider.form == job.form]:
        return fitting
    other = owners[0].provider
    raise UsageError(
        f"{one_line(batch_id, 80)} would be a batch of {other.title}, which {job.form} does not verify. "
        f"Execute {other.form or forms.VERIFY} instead."
    )


def _sizes(found: list[Candidate], collector: Collector) -> dict[str, int | None]:
    require_reads_results(found)
    counted = with_request_file(found, collector)
    return {each.account.name: each.intent.inputs.get(REQUESTS_IN_FILE) for each in counted}


def _submitted(job: Job, candidate: Candidate) -> Submitted | None:
    submitted, damage = job.stored("submitted", Submitted)
    if damage:
        return Submitted(version=1, needs_requests=True)
    # Another server may have a batch with the same id. An account that was renamed cannot be distinguished from that.
    if submitted and submitted.account in job.settings.accounts:
        (sender,) = job.settings.open_accounts({}, submitted.account)
        return submitted if sender.base_url == candidate.account.base_url else None
    return submitted


def _with_known(job: Job, candidate: Candidate, size: int | None) -> Candidate:
    """The caller's inputs win over the record. A file that the caller gave is needed, even if it is purged later."""
    submitted = _submitted(job, candidate)
    known = (submitted.intent if submitted else {}) | {REQUESTS_IN_FILE: size}
    declared = candidate.judge.contract.inputs
    inputs = {name: value for name, value in known.items() if name in declared and value is not None}
    intent = msgspec.structs.replace(candidate.intent, inputs=inputs | candidate.intent.inputs)
    needed = bool(job.input("requests") or (submitted and submitted.needs_requests))
    return replace(candidate, intent=intent, needs_requests=needed)


def _events(job: Job) -> Observation:
    stored, damage = job.stored("events", EventLog)
    if damage:
        return Observation(
            job.clock.now(), problem=Problem(Failure.UNREADABLE, damage, "Delete it, and resend the event.")
        )
    return Observation(job.clock.now(), msgspec.to_builtins(stored.events if stored else []))


def _concluded(job: Job, last: JudgedPoll) -> Outputs:
    verdict = _in_form(last.verdict, job.form, last.candidate.account)
    last.receipt.write(Path("receipt.json"))
    timer("time_to_verdict", round(job.clock.now() - last.decision.watch.first_poll_at, 3))
    for outcome, count in (verdict.counts or {}).items():
        if count:
            counter(f"requests.{outcome}", count)
    submitted = _submitted(job, last.candidate)
    nothing_left = verdict.verified and verdict.results and not verdict.results.retry
    ending = {
        "batch_id": verdict.batch_id,
        "verdict": verdict.verdict,
        "reason": verdict.reason,
        "message": " ".join(filter(None, (verdict.message, verdict.next_step))),
        "counts": verdict.counts,
        **_cost(job, verdict, last.candidate.account),
        "contract": f"{verdict.contract.id}@{verdict.contract.hash}",
        "redone": (submitted.replaces or "") if submitted and nothing_left else "",
    }
    if verdict.batch and (verdict.verified or verdict.results):
        ending["collected"] = COLLECTED_PREFIX + collection_name(last.candidate.account, verdict.batch.id)
    # As the sentinel has it: an account's failure belongs to no pipeline.
    about_batch = verdict.dedup_key == advice.dedup_key(verdict.account, verdict.batch_id)
    batch = verdict.batch if about_batch else None
    pipeline = (job.input("pipeline") or pipeline_of(batch, verdict.account, job.settings.pipelines)) if batch else None
    return _ending(job, ending, verdict.as_message(job.link), pipeline)


def _cost(job: Job, verdict: Verdict, account: Account) -> Outputs:
    if not (verdict.batch and verdict.results):
        return {}
    from ..reports.history import Entry  # Only the last poll needs these.
    from . import costs

    pipelines, named = job.settings.pipelines, job.input("pipeline")
    entry = Entry.of(account, verdict.batch, verdict.results, pipelines, job.clock.now(), named)
    costs.count_cost(verdict.results.cost)
    return {"cost": as_json(verdict.results.cost), **costs.record([entry])}


def _in_form(verdict: Verdict, form: str, account: Account) -> Verdict:
    steps = [forms.in_form(verdict.next_step, form)] if verdict.next_step else []
    if steps and (results := verdict.results) and results.files:
        steps.append("The result files are among the execution's outputs.")
        # A job retries its own batches.
        if results.retry and RETRY_FILE in results.files and account.provider.submission and form != forms.RUN:
            steps.append(f"To retry those requests, execute {forms.RUN} with the file `retry`.")
    message = forms.in_form(verdict.message, form)
    return msgspec.structs.replace(verdict, message=message, next_step=" ".join(steps) or None)


def _refused(job: Job, why: str) -> Outputs:
    """A wrong call does not break the flow. The caller gets outputs that say what to change."""
    batch, why = one_line(job.input("batch_id") or "without an id", 80), forms.in_form(why, job.form)
    message = Message(
        severity=VerdictName.UNVERIFIABLE,
        title=f"Batch {batch} is {VerdictName.UNVERIFIABLE} ({INVALID_CALL})",
        items=[Item("Nothing was verified, because the call or the settings are wrong.", why)],
        dedup_key=advice.dedup_key(INVALID_CALL, hashlib.sha256(why.encode(errors="replace")).hexdigest()[:16]),
        link=job.link,
    )
    ending = {"verdict": VerdictName.UNVERIFIABLE, "reason": INVALID_CALL, "message": why}
    return _ending(job, ending, message)


def _ending(job: Job, ending: Outputs, message: Message, pipeline: str | None = None) -> Outputs:
    verdict = ending["verdict"]
    counter(f"verdict.{verdict.lower()}", 1)
    audit = {"batch": ending.get("batch_id") or one_line(job.input("batch_id") or "none", 80), "verdict": verdict}
    job.audit(**audit, reason=ending["reason"], contract=ending.get("contract", "none"))
    ending |= {"waiting": False, "dedup_key": message.dedup_key, **report(message)}
    ask = bool(job.input("ask_person")) and not job.is_typo(ending["reason"])
    # A page from before the batch was read knows only the id that the caller gave.
    over = resolution(job, batch_ids=[audit["batch"], one_line(job.input("batch_id") or "none", 512)])
    if verdict == VerdictName.VERIFIED:
        return ending | over
    if not (ask or job.notifies(ending["reason"])):
        return ending
    if ask:
        message = msgspec.structs.replace(message, items=[*message.items, QUESTION])
        ending |= {"answered": over["notification"]} if over else {}
    page = ask or verdict != VerdictName.FAILED
    return ending | {"ask": ask} | announce(job, message, page=page, batch_ids=[audit["batch"]], pipeline=pipeline)
