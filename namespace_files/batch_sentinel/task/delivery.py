"""The step of batch-deliver, which is the only flow that writes the outbox."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..errors import UsageError
from ..notify.notice import Notice
from ..sentinel.acknowledgements import NONE, Acknowledgements
from ..sentinel.delivery import Courier
from ..sentinel.outbox import EMPTY, Outbox, Update, update_for, updated
from ..settings import Settings
from ..text import one_line
from ..times import MINUTE
from .job import Job, secret_variable
from .protocol import Outputs, as_json, log, paragraph

_UPDATE = Path("update.json")
_REDELIVER = "batch-redeliver"
# That flow pauses for 5 minutes. One that has not called back in this time was killed.
_REDELIVERY_LOST_AFTER = 15 * MINUTE


class _Missed(msgspec.Struct, frozen=True):
    """A notice that arrived while this step could not run. The flow tried to send it without Python."""

    notice: Notice
    at: float
    paged: bool = False
    posted: bool = False


class _Backlog(msgspec.Struct, frozen=True):
    """Kept in KV beside the members of an Outbox."""

    missed: list[_Missed] = []
    redelivery_at: float = 0  # When the batch-redeliver that is paused now was started.


def deliver(job: Job) -> Outputs:
    settings, now = job.settings, job.clock.now()
    stored, damage = job.stored("outbox", Outbox)
    backlog, lost = job.stored("outbox", _Backlog)
    if damage or lost:
        log.warning("%s. Incidents that are open now may have to be resolved by hand.", damage or lost)
    acknowledged = (job.stored("acknowledgements", Acknowledgements)[0] or NONE).made_at(now)
    outbox, backlog = stored or EMPTY, backlog or _Backlog()
    for missed in backlog.missed:
        outbox = _catching_up(outbox, missed, settings)
    for update in _updates(job):
        outbox = updated(outbox, update, acknowledged, settings, now)
    outbox, notes = Courier(job.secrets, job.clock, secret_variable).deliver(outbox, settings.destinations())
    now, paused_since = job.clock.now(), 0 if job.values.get("caller") == _REDELIVER else backlog.redelivery_at
    try_later = bool(notes) and not paused_since <= now < paused_since + _REDELIVERY_LOST_AFTER
    beside = {
        "redelivery_at": now if try_later else paused_since,
        # Where the flow sends a notice if the settings break later.
        "fallback": {"pagerduty": settings.pagerduty, "teams": settings.teams},
    }
    Path("outbox.json").write_text(as_json(msgspec.to_builtins(outbox) | beside))
    brief = paragraph(*notes or ["Nothing is owed to PagerDuty or Teams."])
    return {"owed": bool(notes), "try_later": try_later, "brief": brief}


def _updates(job: Job) -> list[Update]:
    try:
        notice = msgspec.convert(job.input("notice") or {}, Notice)
        from_sentinel = msgspec.json.decode(_UPDATE.read_bytes() or b"{}", type=Update)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"Leave the inputs empty: only the other flows write them ({one_line(error)}).") from error
    return [from_sentinel, update_for(notice, job.settings, job.values.get("created_at") or job.clock.now())]


def _catching_up(outbox: Outbox, missed: _Missed, settings: Settings) -> Outbox:
    """What the flow got through is recorded, and not sent again."""
    update = update_for(missed.notice, settings, missed.at)
    outbox = updated(outbox, replace(update, messages={}) if missed.posted else update, {}, settings, missed.at)
    if not (missed.paged and (pager := settings.destination("pagerduty"))):
        return outbox
    keys, queue = {page.message.dedup_key for page in update.pages}, outbox.queue(pager.name)
    known = [
        replace(each, triggered_at=missed.at, repeat=False) if each.key in keys and each.holds else each
        for each in queue.incidents
    ]
    return outbox.having({pager.name: replace(queue, incidents=known)})
