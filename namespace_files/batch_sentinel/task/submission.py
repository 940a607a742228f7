"""The steps of batch-submit. A script cannot reach the KV store, so the flow reads and writes the record between."""

import base64
from dataclasses import replace
from pathlib import Path

import msgspec

from .. import advice
from ..errors import UsageError
from ..jobs.batch_budget import budget_for
from ..jobs.messages import Wording
from ..jobs.order import Order, Status, Submission, read_answer, read_labels, read_order
from ..jobs.parts import Errand
from ..jobs.record import EMPTY, Owners, Record
from ..jobs.submitter import Submitter
from ..notify.message import Item, Message
from ..text import one_line
from . import forms
from .ending import notification, report, resolution
from .job import INVALID_CALL, Job
from .protocol import Outputs, as_json, counter

RECORD_PREFIX = "batch-sentinel.submission."
# KV cannot be searched by value, so one entry lists the key of each recent batch. It travels as a task's output.
_OWNERS_KEPT, _CLAIMS_KEPT = 500, 200
_REQUESTS = Path("requests.jsonl")


def check(job: Job) -> Outputs:
    try:
        read_answer(bool(job.input("again")), job.input("adopt"))
        for name in ("may_create", "notify"):
            job.switch(name)
        order = _read_order(job)
    except UsageError as error:
        order = Submission(status=Status.REFUSED, reason=INVALID_CALL, message=str(error))
    if isinstance(order, Submission):
        return _ending(job, msgspec.structs.replace(order, message=forms.with_model_field(order.message)))
    return {"record_key": RECORD_PREFIX + order.record_name}


def prepare(job: Job) -> Outputs:
    submitter, again = _submitter(job), bool(job.input("again"))
    if errand := _errand(job):
        outcome = submitter.prepare(again_for=errand.again_for, adopt=errand.adopt, create=errand.create)
    else:
        again_for, adopt = job.values["run"] if again else None, read_answer(again, job.input("adopt"))
        outcome = submitter.prepare(again_for=again_for, adopt=adopt, create=job.switch("may_create"))
    if outcome:
        return _ending(job, outcome, submitter.order) | _changes(job, submitter)
    ready = {"intent_at": str(submitter.record.intents[-1].at), "since": submitter.now()}
    return {"ready": ready} | _changes(job, submitter)


def create(job: Job) -> Outputs:
    """Kestra runs this again if its worker dies, and so does a restart, perhaps after other runs for the same key."""
    submitter = _submitter(job)
    intent, ready = submitter.record.open, job.values["ready"]
    if intent and str(intent.at) == ready["intent_at"] and intent.unclear_since is None:
        outcome = submitter.send_unless_sent(prepared_at=ready["since"], rerun=job.values["attempts"] > 0)
        return _ending(job, outcome, submitter.order) | _changes(job, submitter)
    moved_on = "The key's record has changed since this execution wrote it. Start a new execution to continue."
    return _ending(job, Submission(status=Status.UNKNOWN, reason="record_changed", message=moved_on))


def _read_order(job: Job) -> Order | Submission:
    accounts = job.settings.open_accounts(job.secrets, job.input("account"))
    if errand := _errand(job):
        order = read_order(_REQUESTS, accounts, errand.key, errand.labels, errand.model)
        return errand.placing(order) if isinstance(order, Order) else order
    job.settings.pipeline(job.input("pipeline"))
    labels = read_labels(job.input("pipeline"), job.mapping("metadata"))
    order = read_order(_REQUESTS, accounts, job.input("key"), labels, job.input("model"))
    return replace(order, budget=budget_for(job.settings, labels)) if isinstance(order, Order) else order


def _errand(job: Job) -> Errand | None:
    try:
        return msgspec.json.decode(base64.b64decode(part), type=Errand) if (part := job.input("part")) else None
    except ValueError:
        raise UsageError(f"The input part is for {forms.RUN}. Leave it empty.") from None


def _submitter(job: Job) -> Submitter:
    if isinstance(order := _read_order(job), Submission):
        raise UsageError(order.message)
    record, damage = job.stored("record", Record)
    where = f" of {job.form}"
    if order.mark and order.mark.round > 1:
        where = f" of {forms.RUN}, with retry in {forms.field('round')}"
    again, adopt = forms.field("again") + where, f"its id in {forms.field('adopt')}{where}"
    say = Wording(order, again, adopt, forms.field("key"))
    owners = _owners(job)
    taken = {batch_id for batch_id, name in owners.batches if name != order.record_name}
    return Submitter(order, job.clock, record or EMPTY, damage, lambda: taken, lambda: owners.claims, say)


def _owners(job: Job) -> Owners:
    return job.stored("owners", Owners)[0] or Owners(1)


def _changes(job: Job, submitter: Submitter) -> Outputs:
    record, name, before = submitter.record, submitter.order.record_name, _owners(job)
    changes = {"record": as_json(record)} if record.differs_from(job.stored("record", Record)[0] or EMPTY) else {}
    own = [(batch_id, name) for batch_id in record.batch_ids]
    if own and set(own) != {pair for pair in before.batches if pair[1] == name}:
        batches = [*(pair for pair in before.batches if pair[1] != name), *own]
        # However many batches a job has, it takes few places.
        claims = {
            (each.content, each.kind, each.owner): each for each in (*before.claims, *record.claims) if each.batch_id
        }
        latest = sorted(claims.values(), key=lambda claim: claim.at)
        changes["owners"] = as_json(Owners(1, batches[-_OWNERS_KEPT:], latest[-_CLAIMS_KEPT:]))
    return changes


def _ending(job: Job, outcome: Submission, order: Order | None = None) -> Outputs:
    counter(f"submission.{outcome.status.lower()}", 1)
    batch_id, account = outcome.batch_id, outcome.account
    job.audit(batch=batch_id or "none", status=outcome.status, reason=outcome.reason, account=account or "none")
    command = advice.command_line("verify", batch_id, account=account) if batch_id and outcome.verifiable else None
    key = one_line(outcome.key or job.input("key") or "not given", 200)
    message = Message(
        severity=outcome.status,
        title=f"{f'Batch {batch_id}' if batch_id else 'A submission'} is {outcome.status} ({outcome.reason})",
        items=[Item(", ".join(filter(None, (advice.whose(account), f"key {key}"))), outcome.message, command)],
        dedup_key=advice.dedup_key(outcome.account, f"submission/{key}"),
        link=job.link,
    )
    ending = msgspec.to_builtins(msgspec.structs.replace(outcome, problems=[], candidates=outcome.candidates[:100]))
    ending |= {
        "outcome": as_json(ending),
        "submitted": _submitted(order, outcome) if order else None,
        "dedup_key": message.dedup_key,
    }
    if outcome.status in (Status.SUBMITTED, Status.ADOPTED):
        ending |= resolution(job, dedup_keys=[message.dedup_key])
    elif job.notifies(outcome.reason):
        ending |= notification(message, page=outcome.status == Status.UNKNOWN, has_slack=job.settings.slack is not None)
    return {"ending": ending | report(message)}


def _submitted(order: Order, outcome: Submission) -> str | None:
    """What batch-verify and the sentinel can know of the batch without being given it."""
    file = order.file
    sent = {"request_count": file.count, "needs_requests": file.needs_requests, "replaces": outcome.replaces}
    whose = {"mark": order.mark, "labels": order.labels}
    return as_json({"version": 1, "digest": file.digest} | sent | whose) if outcome.batch_id else None
