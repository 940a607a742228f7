"""The steps of batch-verify: a look for each round of its loops, and the conclusion after them."""

import base64
import hashlib
import json
from dataclasses import replace
from pathlib import Path

import msgspec

from .. import advice
from ..errors import Failure, UsageError
from ..notify.message import Item, Message
from ..providers.base import Source
from ..results.collect import Collector
from ..text import one_line
from ..times import DAY, parse_duration
from ..verification.decision import Watch, Word
from ..verification.events import EventLog
from ..verification.evidence import Look, Observation, Problem
from ..verification.request import Candidate, candidates, where_events_arrive
from ..verification.watching import Round, next_round, require_reads_results
from .job import Job
from .protocol import Outputs, as_json, counter, for_delivery, log, timer

# The flow's loops end a little after this.
LONGEST_TIMEOUT = 8 * DAY
INVALID_CALL = "invalid_call"
_QUESTION = Item(
    "The flow is paused, and waits for your answer.",
    "Open the execution and resume it: stop, or go on anyway with a reason. With no answer in 24 hours it stops.",
)


def look(job: Job) -> Outputs:
    before, damage = job.stored("watch", Watch)
    if damage:
        log.warning("%s, so the watch starts afresh.", damage)
    try:
        found = _candidates(job)
    except UsageError as error:
        return {"waiting": False, "refusal": str(error)}
    current = next_round(found, before, job.clock, _events(job))
    if current.keeps_waiting:
        log.info("PENDING (%s). %s", current.decision.ruling.reason, current.verdict.message)
    return {
        "waiting": current.keeps_waiting,
        "watch": as_json(current.decision.watch),
        # As base64, so that the evidence reaches the receipt exactly as it was seen.
        "round": base64.b64encode(as_json([current.before, current.look]).encode()).decode(),
    }


def conclude(job: Job) -> Outputs:
    try:
        last = _last_round(job)
    except UsageError as error:
        return _refused(job, str(error))
    verdict = last.verdict
    last.receipt.write(Path("receipt.json"))
    for found in verdict.conditions:
        log.info(
            "%s is %s: observed %s, %s %s",
            found.id,
            found.result,
            as_json(found.observed),
            found.operator,
            as_json(found.expected),
        )
    counter(f"verdict.{verdict.verdict.lower()}", 1)
    timer("time_to_verdict", round(job.clock.now() - last.decision.watch.first_look_at, 3))
    for outcome, count in (verdict.counts or {}).items():
        if count:
            counter(f"requests.{outcome}", count)
    return {
        "verdict": verdict.verdict,
        "reason": verdict.reason,
        "message": " ".join(filter(None, (verdict.message, verdict.next_step))),
        "counts": verdict.counts,
        "account": verdict.account,
        "contract": f"{verdict.contract.id}@{verdict.contract.hash}",
        "has_slack": job.settings.slack is not None,
        **_for_people(job, verdict.as_message(job.link)),
    }


def read_timeout(job: Job) -> float | None:
    timeout = None if job.input("timeout") is None else parse_duration(str(job.input("timeout")), "timeout")
    if timeout and timeout > LONGEST_TIMEOUT:
        raise UsageError(f"The timeout is longer than the {LONGEST_TIMEOUT // DAY} days that this flow can wait.")
    return timeout


def _for_people(job: Job, message: Message) -> Outputs:
    asking = job.input("ask_person") and message.severity != Word.VERIFIED
    return for_delivery(msgspec.structs.replace(message, items=[*message.items, _QUESTION]) if asking else message)


def _candidates(job: Job) -> list[Candidate]:
    intent = job.input("intent") or {}
    if not isinstance(intent, dict):
        raise UsageError('The intent must be a JSON object, such as {"request_count": 1000}.')
    # At their defaults these two are left out, since only the usable level has them.
    tolerance = {name: value for name in ("max_unusable_pct", "accept") if (value := job.input(name))}
    found = candidates(
        job.require("batch_id"),
        job.settings.open_accounts(job.secrets, job.input("account")),
        job.catalog,
        account_named=job.input("account") is not None,
        contract=job.input("contract"),
        started_at=job.input("started_at"),
        inputs={name: value for name, value in intent.items() if value is not None} | tolerance,
        timeout=read_timeout(job),
    )
    if job.input("requests"):
        require_reads_results(found)
    return where_events_arrive(found, receiving=True)


def _events(job: Job) -> Observation:
    stored, damage = job.stored("events", EventLog)
    if damage:
        return Observation(
            job.clock.now(), problem=Problem(Failure.UNREADABLE, damage, "Delete it, and resend the event.")
        )
    return Observation(job.clock.now(), msgspec.to_builtins(stored.events if stored else []))


def _last_round(job: Job) -> Round:
    outputs = job.values["last_look"]
    if refusal := outputs.get("refusal"):
        raise UsageError(refusal)
    before, seen = msgspec.convert(json.loads(base64.b64decode(outputs["round"])), tuple[Watch | None, Look])
    candidate = next(each for each in _candidates(job) if each.account.name == seen.account)
    if outputs["waiting"]:  # The loops ran out first.
        candidate = replace(candidate, timeout=0)
    keeps_files = job.input("keep_files") is not False and candidate.judge.needs(Source.RESULTS)
    collector = Collector(
        requests=Path("requests.jsonl") if job.input("requests") else None, out=Path() if keeps_files else None
    )
    return Round(candidate, before, seen).with_results(collector, job.clock)


def _refused(job: Job, why: str) -> Outputs:
    """A wrong call is no broken flow: the caller gets outputs, and one page says what to change."""
    message = Message(
        severity=Word.UNVERIFIABLE,
        title=f"Batch {one_line(job.input('batch_id') or 'without an id', 80)} is {Word.UNVERIFIABLE} ({INVALID_CALL})",
        items=[Item("Nothing was verified, because the call or the settings are wrong.", why)],
        dedup_key=advice.dedup_key(INVALID_CALL, hashlib.sha256(why.encode(errors="replace")).hexdigest()[:16]),
        link=job.link,
    )
    return {"verdict": Word.UNVERIFIABLE, "reason": INVALID_CALL, "message": why, **_for_people(job, message)}
