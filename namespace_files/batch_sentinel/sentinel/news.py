"""What a run has to tell, given what earlier runs told. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from .. import advice
from ..providers.batch import Batch
from ..times import MINUTE
from .assessment import Assessment
from .memory import Alert, Bookmark, Memory
from .report import Finding, Status, Subject
from .survey import View

# An hourly run can start a little early or late, and a reminder should not slip by an hour for that.
_SCHEDULE_SLACK = 2 * MINUTE
# A batch can show as running a little after the time at which it ended.
_LISTING_LAG = 5 * MINUTE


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
        new, reminders = list(filter(keep, self.new)), list(filter(keep, self.reminders))
        return News(new, reminders, list(filter(keep, self.recoveries)))

    def of_pipelines(self, *names: str) -> "News":
        return self.only(lambda each: each.pipeline in names)

    def without(self, other: "News") -> "News":
        others = {id(each) for each in (*other.new, *other.reminders, *other.recoveries)}
        return self.only(lambda each: id(each) not in others)


def _key(alert: Alert | Finding) -> tuple[Subject, str, Status]:
    return alert.subject, alert.rule, alert.severity


def compare(memory: Memory, assessment: Assessment, remind_after: float, now: float) -> tuple[News, Memory]:
    """The news, and the memory for as long as none of it has been delivered."""
    told, current = {_key(alert): alert for alert in memory.alerts}, {_key(each) for each in assessment.findings}
    news, recovered, kept = News(), dict[Subject, list[Alert]](), []
    for finding in assessment.findings:
        untold_failures = _untold_failures(finding, assessment, memory)
        if (alert := told.get(_key(finding))) is None:
            # A pool's share also rises when a good batch leaves the lookback, and then nothing has happened.
            if untold_failures or finding not in assessment.blamed:
                news.new.append(finding)
        elif (finding.open or untold_failures) and alert.told_at <= now - remind_after + _SCHEDULE_SLACK:
            news.reminders.append(finding)
    for alert in memory.alerts:
        if _key(alert) not in current and alert.subject in assessment.clear:
            recovered.setdefault(alert.subject, []).append(alert)
        elif _key(alert) not in current and not assessment.is_hidden(alert.subject):
            continue  # It left the lookback, was acknowledged or cancelled, or gave way to another finding.
        kept.append(alert)
    news.recoveries.extend(_recovery(alerts, assessment.clear[subject], now) for subject, alerts in recovered.items())
    return news, replace(memory, alerts=kept)


def _untold_failures(finding: Finding, assessment: Assessment, memory: Memory) -> set[str]:
    if finding not in assessment.blamed:
        return set()
    return assessment.blamed[finding].difference(memory.bookmarks[finding.account or ""].failing)


def _recovery(alerts: list[Alert], seen: Batch | str, now: float) -> Recovery:
    alert, batch = alerts[0], seen if isinstance(seen, Batch) else None
    whose = advice.whose(alert.account, batch, alert.pipeline)
    message = advice.outcome(batch, now) if batch else str(seen)
    return Recovery(alert.subject, alert.pipeline, [each.rule for each in alerts], whose, message)


def next_bookmarks(
    memory: Memory, views: Sequence[View], assessment: Assessment, news: News, now: float
) -> dict[str, Bookmark]:
    """Where each account will stand once the news is told."""
    awaiting_a_reminder = {
        batch_id
        for finding in assessment.blamed.keys() - {*news.new, *news.reminders}
        for batch_id in _untold_failures(finding, assessment, memory)
    }
    bookmarks = {}
    for view in views:
        before = memory.bookmarks[view.account.name]
        failing = assessment.failing[view.account.name].union(before.failing if view.problem else ())
        at = before.at if view.problem else now - _LISTING_LAG
        bookmarks[view.account.name] = Bookmark(at, sorted(failing - awaiting_a_reminder))
    return bookmarks


def after_telling(memory: Memory, told: News, untold: News, bookmarks: Mapping[str, Bookmark], now: float) -> Memory:
    recovered = {recovery.subject for recovery in told.recoveries}
    alerts = {_key(alert): alert for alert in memory.alerts if alert.subject not in recovered}
    for finding in (*told.new, *told.reminders):
        alerts[_key(finding)] = Alert(
            **finding.subject._asdict(),
            pipeline=finding.pipeline,
            rule=finding.rule,
            severity=finding.severity,
            told_at=now,
        )
    behind = {finding.account for finding in (*untold.new, *untold.reminders)}
    moved = {account: bookmark for account, bookmark in bookmarks.items() if account not in behind}
    return replace(memory, alerts=list(alerts.values()), bookmarks=memory.bookmarks | moved)
