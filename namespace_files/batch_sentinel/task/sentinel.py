"""The steps of batch-job-sentinel and batch-acknowledge."""

import logging
from pathlib import Path

import msgspec

from ..notify import incidents
from ..notify.message import MAX_ITEMS, Message
from ..sentinel.acknowledgements import NONE, Acknowledgements, confirmation, read_batch_ids, require_known
from ..sentinel.memory import EMPTY, Memory, merged
from ..sentinel.news import RECOVERED, finding_item
from ..sentinel.report import Report, Status
from ..sentinel.run import Run, Sentinel, check_thresholds
from ..settings.pipelines import Thresholds
from ..times import iso, parse_duration
from . import ending
from .job import Job
from .protocol import Outputs, as_json, counter, log, paragraph
from .records import read_records

# An output must stay far under the 1 MiB of a Kestra message, and a log should stay readable.
_FINDINGS_IN_SUMMARY = 50
_FINDINGS_IN_LOG = 1_000
_LEVELS = {Status.CRITICAL: "ERROR", Status.UNREACHABLE: "ERROR", Status.WARNING: "WARN"}


def judge(job: Job) -> Outputs:
    given = {name: value for name in Thresholds.__struct_fields__ if (value := job.input(name)) is not None}
    thresholds = Thresholds(**given)
    settings = job.settings  # A mistake in these is no typo in the form.
    with job.reading_inputs(pages=not job.by_hand):
        check_thresholds(thresholds)
        settings.open_accounts({}, job.input("account"))
    memory, lost_memory = job.stored("memory", Memory)
    # Earlier releases kept a memory for each set of inputs. The flow deletes them once the shared one is saved.
    earlier = [found for name in ("memory_of_inputs", "memory_of_defaults") if (found := job.stored(name, Memory)[0])]
    if earlier:
        memory = merged([memory or EMPTY, *earlier])
    acknowledgements, lost_acknowledgements = job.stored("acknowledgements", Acknowledgements)
    sentinel = Sentinel(settings, job.secrets, job.catalog, job.clock, records=read_records(job))
    run = sentinel.run(thresholds, job.input("account"), memory or EMPTY, acknowledgements or NONE)
    run = run.noting(*(f"{lost}, so old alerts may repeat." for lost in (lost_memory, lost_acknowledgements) if lost))
    run = sentinel.beat(sentinel.notify_pipelines(run, job.link))
    report, message = run.report, run.message(job.link)
    _log(report)
    for name, count in {**run.tally._asdict(), f"status.{report.status.lower()}": 1}.items():
        counter(name, count)
    summary = msgspec.structs.replace(report, findings=report.findings[:_FINDINGS_IN_SUMMARY])
    as_text = as_json(msgspec.to_builtins(summary) | {"finding_count": len(report.findings)})
    job.audit(status=report.status, lookback_hours=f"{report.lookback_hours:g}", summary=report.headline)
    # Files, since the memory grows with the open batches.
    Path("memory.json").write_text(as_json(run.memory(delivered=False)))
    Path("memory-delivered.json").write_text(as_json(run.memory(delivered=True)))
    outputs = {
        "status": report.status,
        "summary": as_text,
        "took_over": bool(earlier),
        **_ending(report, bool(run.news or any(track.news for track in run.tracks))),
    }
    if run.news:
        page = message.severity not in (Status.WARNING, RECOVERED)
        outputs |= ending.for_slack(message, page=page, has_slack=settings.slack is not None)
    return outputs | (_queue(job, run) if run.tracks else {})


def _queue(job: Job, run: Run) -> Outputs:
    """The input of batch-deliver, and the memories to keep if that flow cannot take it."""
    update = run.update(job.settings, job.link)
    events = [*update.events, incidents.succeeded(ending.broken_key(job))]
    Path("update.json").write_text(as_json(msgspec.structs.replace(update, events=events)))
    Path("memory-unqueued.json").write_text(as_json(run.memory(delivered=False, queued=False)))
    Path("memory-delivered-unqueued.json").write_text(as_json(run.memory(delivered=True, queued=False)))
    return {"has_update": True}


def _log(report: Report) -> None:
    for finding in report.findings[:_FINDINGS_IN_LOG]:
        level = logging.ERROR if finding.pages else logging.WARNING
        log.log(level, ending.with_kestra_step(finding_item(finding)).as_text())
    for line in report.acknowledgement_lines:
        log.info(line)
    for note in report.notes:
        log.warning(note)


def _ending(report: Report, has_news: bool) -> Outputs:
    """The status with the worst finding, whether or not anything is sent."""
    title, items = f"{report.status}: {report.headline.rstrip('.')}", list(map(finding_item, report.findings))
    notes = [*report.acknowledgement_lines[:MAX_ITEMS], *report.notes]
    ending.report(Message(severity=report.status, title=title, items=items, dedup_key=""), notes)
    sentences = [f"{title}."]
    if items:
        worst = ending.with_kestra_step(items[0])
        sentences += [f"{'The worst finding' if items[1:] else 'The finding'} is {worst.heading}.", worst.text]
        sentences += [f"report.md and this log have the other {len(items) - 1:,}."] * bool(items[1:])
        sentences += [] if has_news else ["Nothing is new, so nobody is notified again."]
    return {"brief": paragraph(*sentences), "level": _LEVELS.get(report.status, "INFO")}


def acknowledge(job: Job) -> Outputs:
    stored, damage = job.stored("acknowledgements", Acknowledgements)
    if damage:
        log.warning("%s. It is replaced, and earlier acknowledgements no longer apply.", damage)
    before, now = stored or NONE, job.clock.now()
    accounts = None if job.input("allow_unknown") else job.settings.open_accounts(job.secrets)
    with job.reading_inputs(pages=False):
        batch_ids, reason = read_batch_ids(job.require("batch_ids")), job.require("reason")
        seconds = parse_duration(str(job.require("expires_after")), "expires_after")
        if accounts:
            batch_ids = require_known(batch_ids, job.stored("memory", Memory)[0] or EMPTY, before, accounts, job.clock)
        updated = before.adding(batch_ids, reason, seconds, now)
    Path("acknowledgements.json").write_text(as_json(updated))
    status = "ACKNOWLEDGED" if seconds else "WITHDRAWN"
    counter(f"batches.{status.lower()}", len(batch_ids))
    brief = paragraph(confirmation(before, batch_ids, reason, seconds, now))
    outputs: Outputs = {"until": iso(now + seconds), "status": status, "batch_id": batch_ids[0], "brief": brief}
    return outputs | ({"resolves": True} if seconds and job.values.get("outbox") else {})
