"""What earlier runs told people and saw running, and so what is news now. Pure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec.structs import replace

from .. import advice
from ..providers.batch import Batch
from .assessment import Assessment
from .endings import Ending
from .report import Finding, Scope, Status, Subject
from .survey import View

# An hourly run can start a little early or late, and a reminder should not slip by an hour for that.
_SCHEDULE_SLACK_SECONDS = 120


class Alert(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A finding that was delivered."""

    scope: Scope
    account: str | None = None
    name: str | None = None
    pipeline: str | None = None
    rule: str
    severity: Status
    told_at: float

    @property
    def subject(self) -> Subject:
        return Subject(self.scope, self.account, self.name)


class OpenBatch(msgspec.Struct, frozen=True, omit_defaults=True):
    seen_at: float
    done: int = 0
    done_since: float | None = None


class Memory(msgspec.Struct, frozen=True):
    version: Literal[1]
    alerts: list[Alert] = []
    open: dict[str, dict[str, OpenBatch]] = {}  # By account, then id.
    endings: dict[str, dict[str, Ending]] = {}  # Likewise.

    @property
    def unmoved_since(self) -> dict[tuple[str, str], float]:
        return {
            (account, batch_id): entry.done_since
            for account, batches in self.open.items()
            for batch_id, entry in batches.items()
            if entry.done_since
        }


EMPTY = Memory(1)


@dataclass(frozen=True)
class Recovery:
    subject: Subject
    pipeline: str | None
    rules: list[str]
    whose: str
    message: str


@dataclass(frozen=True)
class News:
    new: list[Finding] = field(default_factory=list)
    reminders: list[Finding] = field(default_factory=list)
    recoveries: list[Recovery] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.new or self.reminders or self.recoveries)

    def only(self, keep: Callable[[Finding | Recovery], bool]) -> "News":
        return News(
            list(filter(keep, self.new)), list(filter(keep, self.reminders)), list(filter(keep, self.recoveries))
        )

    def of_pipeline(self, name: str) -> "News":
        return self.only(lambda each: each.pipeline == name)

    def without(self, other: "News") -> "News":
        return self.only(lambda each: each not in (*other.new, *other.reminders, *other.recoveries))


def _key(alert: Alert | Finding) -> tuple[Subject, str, Status]:
    return alert.subject, alert.rule, alert.severity


def with_open_batches(memory: Memory, views: Sequence[View], forget_before: float, now: float) -> Memory:
    """A batch is followed until it is seen to have ended, or has been missing since `forget_before`."""
    by_account = {}
    for view in views:
        before = memory.open.get(view.account.name, {})
        entries = {name: entry for name, entry in before.items() if view.problem or entry.seen_at >= forget_before}
        for batch in view.batches:
            if batch.ended:
                entries.pop(batch.id, None)
            else:
                entries[batch.id] = _progress(batch, before.get(batch.id), now)
        by_account[view.account.name] = entries
    return replace(memory, open=by_account, endings={view.account.name: view.endings for view in views if view.endings})


def _progress(batch: Batch, before: OpenBatch | None, now: float) -> OpenBatch:
    done = (batch.succeeded or 0) + (batch.failed or 0)
    # Counts that have never moved may be counts that move only at the end.
    if not done:
        return OpenBatch(now)
    return OpenBatch(now, done, before.done_since if before and before.done == done else now)


def compare(memory: Memory, assessment: Assessment, remind_after: float, now: float) -> tuple[News, Memory]:
    """The news, and the memory for as long as none of it has been delivered."""
    told, findings = {_key(alert): alert for alert in memory.alerts}, assessment.findings
    current = {_key(finding) for finding in findings}
    due = now - remind_after + _SCHEDULE_SLACK_SECONDS
    recovered: dict[Subject, list[Alert]] = {}
    kept = []
    for alert in memory.alerts:
        if _key(alert) not in current and alert.subject in assessment.clear:
            recovered.setdefault(alert.subject, []).append(alert)
        elif _key(alert) not in current and not assessment.is_hidden(alert.subject):
            continue  # It left the lookback, was acknowledged, or gave way to another finding.
        kept.append(alert)
    news = News(
        [finding for finding in findings if _key(finding) not in told],
        [
            finding
            for finding in findings
            if finding.open and _key(finding) in told and told[_key(finding)].told_at <= due
        ],
        [_recovery(alerts, assessment.clear[subject], now) for subject, alerts in recovered.items()],
    )
    return news, replace(memory, alerts=kept)


def _recovery(alerts: list[Alert], seen: Batch | str, now: float) -> Recovery:
    alert, batch = alerts[0], seen if isinstance(seen, Batch) else None
    whose = advice.whose(alert.account, batch, alert.pipeline)
    message = advice.outcome(batch, now) if batch else str(seen)
    return Recovery(alert.subject, alert.pipeline, [each.rule for each in alerts], whose, message)


def after_telling(memory: Memory, news: News, now: float) -> Memory:
    recovered = {recovery.subject for recovery in news.recoveries}
    alerts = {_key(alert): alert for alert in memory.alerts if alert.subject not in recovered}
    for finding in (*news.new, *news.reminders):
        alerts[_key(finding)] = Alert(
            **finding.subject._asdict(),
            pipeline=finding.pipeline,
            rule=finding.rule,
            severity=finding.severity,
            told_at=now,
        )
    return replace(memory, alerts=list(alerts.values()))
