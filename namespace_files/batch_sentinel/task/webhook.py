"""The steps of batch-webhook."""

import hashlib
import json
import re
from pathlib import Path

import msgspec

from ..times import epoch_seconds
from ..verification.events import MAX_BODY_BYTES, Event, EventLog, RefusedDeliveryError, read_delivery, with_event
from .ending import resolution
from .job import Job
from .protocol import Outputs, as_json, counter, log

_FAILURE_EVENTS = ("batch.failed", "batch.expired")


def receive(job: Job) -> Outputs:
    signed = job.values["signatures"]
    names = [account.webhook.secret for account in job.settings.accounts.values() if account.webhook]
    headers = {name: " ".join(values) for name, values in job.values.get("headers", {}).items()}
    try:
        if not names:
            raise RefusedDeliveryError("No account has a `webhook` in the settings.")
        with Path("body").open("rb") as stored:
            body = stored.read(MAX_BODY_BYTES + 1) if signed else json.dumps(job.values.get("body")).encode()
        secrets = [job.secrets.get(name, "").strip() for name in names] if signed else None
        # By when it came, since this step may have waited in the flow's queue.
        event = read_delivery(body, headers, epoch_seconds(job.values["received_at"]) or 0, secrets)
    except RefusedDeliveryError as error:
        counter("deliveries.refused", 1)
        return {"delivery": "REFUSED", "why": str(error)}
    if event is None:
        return {"delivery": "IGNORED"}
    return {"delivery": "ACCEPTED", "batch_id": event.batch_id, "key": _key(event.batch_id), "event": as_json(event)}


def _key(batch_id: str) -> str:
    """An id that a KV key cannot hold is replaced by its digest. batch-verify names the entry in the same way."""
    if re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", batch_id):
        return f"batch-sentinel.events.{batch_id}"
    return f"batch-sentinel.events._{hashlib.md5(batch_id.encode(), usedforsecurity=False).hexdigest()}"


def record(job: Job) -> Outputs:
    stored, damage = job.stored("events", EventLog)
    if damage:
        log.warning("%s. It is replaced.", damage)
    event = msgspec.json.decode(job.values["event"], type=Event)
    events, is_new = with_event(stored.events if stored else [], event)
    log.info("%s for %s: %s.", event.type, event.batch_id, "kept" if is_new else "a duplicate, dropped")
    counter("deliveries.kept" if is_new else "deliveries.duplicate", 1)
    return {
        "events": as_json(EventLog(1, events)),
        "wake": is_new and job.settings.kestra is not None,
        "run_sentinel": is_new and event.type in _FAILURE_EVENTS,
        **resolution(job),
    }
