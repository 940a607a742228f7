"""How a flow ends for people: its last log line, its report.md, and the notification that it sends."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from .. import advice
from ..notify import incidents, markdown, slack
from ..notify.message import Item, Message
from ..notify.notice import Notice
from .forms import instead_of
from .job import Job
from .protocol import Outputs, as_json, paragraph

_REPORT = Path("report.md")


def report(message: Message, notes: Sequence[str] = ()) -> Outputs:
    """Writes report.md. `brief` is its title and its first item."""
    items = [*map(with_kestra_step, message.shown), *message.items[len(message.shown) :]]  # The rest is only counted.
    _REPORT.write_text(markdown.page(replace(message, items=items), notes), encoding="utf-8")
    return {"brief": paragraph(f"{message.title}.", *(item.text for item in items[:1]))}


def with_kestra_step(item: Item) -> Item:
    return replace(item, text=f"{item.text}\n{instead_of(item.command)}") if item.command else item


def announce(
    job: Job, message: Message, *, page: bool, batch_ids: Sequence[str] = (), pipeline: str | None = None
) -> Outputs:
    """The input of batch-notify. A page's incident lasts until its batches are verified, acknowledged or redone."""
    settings = job.settings
    wanted = settings.teams or (page and _has_pager(job))
    notice = Notice(message=message.trimmed(), page=page, batch_ids=list(batch_ids), pipeline=pipeline)
    return for_slack(message, page=page, has_slack=settings.slack is not None, notice=notice if wanted else None)


def resolution(job: Job, *, batch_ids: Sequence[str] = (), dedup_keys: Sequence[str] = ()) -> Outputs:
    """The input of batch-notify after a success. It resolves the pages for these batches and keys."""
    events = [*map(incidents.verified, batch_ids), *map(incidents.succeeded, [*dedup_keys, broken_key(job)])]
    return {"notification": as_json({"notice": Notice(events=events)})} if _has_pager(job) else {}


def broken_key(job: Job) -> str:
    """As batch-broken writes it."""
    return advice.dedup_key("broken", job.execution.flow)


def notification(message: Message, *, page: bool, has_slack: bool) -> Outputs:
    """As `announce`, for a step that has only the message. batch-notify then finds out who wants it."""
    return for_slack(message, page=page, has_slack=has_slack, notice=Notice(message=message.trimmed(), page=page))


def for_slack(message: Message, *, page: bool, has_slack: bool, notice: Notice | None = None) -> Outputs:
    """And for batch-escalate. A message that is no page needs Slack: without it, the log is the delivery."""
    sent: Outputs = {"notice": notice} if notice else {}
    if page or has_slack:
        sent |= {
            "page": page,
            "severity": message.severity,
            "dedup_key": message.dedup_key,
            "text": message.as_text(),
            "slack": as_json(slack.payload(message)),
        }
    return {"notification": as_json(sent)} if sent else {}


def _has_pager(job: Job) -> bool:
    return any(each.kind == "pagerduty" for each in job.settings.destinations())
