"""Which alerts are new, due for a reminder or recovered since earlier runs, and the message for them. Pure."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec.structs import replace

from .. import advice
from ..model.batch import Batch
from ..notify.message import Item, Message
from ..times import HOUR, MINUTE
from .assessment import Assessment
from .memory import (
    LISTING_LAG,
    Alert,
    AlertKey,
    Bookmark,
    Criteria,
    Memory,
    Sighting,
    account_of,
    forgotten_before,
    key_of,
)
from .report import Finding, Subject, worst
from .survey import View

# An hourly run can start a little early or late, and a reminder should not slip by an hour for that.
_SCHEDULE_SLACK = 2 * MINUTE
RECOVERED = "RECOVERED"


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
    # What to remember of each finding once it is delivered.
    alerts: dict[AlertKey, Alert] = field(default_factory=dict)
    # The findings that their pipeline's own channel has already.
    relayed: set[AlertKey] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.new or self.reminders or self.recoveries)

    def only(self, keep: Callable[[Finding | Recovery], bool]) -> "News":
        new, reminders = list(filter(keep, self.new)), list(filter(keep, self.reminders))
        return News(new, reminders, list(filter(keep, self.recoveries)), self.alerts, self.relayed)

    def of_pipelines(self, *names: str) -> "News":
        """What their own channels have yet to get."""
        own = self.only(lambda each: each.pipeline in names)
        return own.only(lambda each: isinstance(each, Recovery) or key_of(each) not in self.relayed)

    def without(self, other: "News") -> "News":
        others = {id(each) for each in (*other.new, *other.reminders, *other.recoveries)}
        return self.only(lambda each: id(each) not in others)


class _Fate(Enum):
    """What happens to an alert whose finding this run does not have."""

    KEPT = auto()  # This run did not judge it, or not by the criteria that found it.
    RECOVERED = auto()
    DROPPED = auto()  # It was acknowledged or cancelled, or was replaced by another finding.


class Comparison:
    """The `news`, and the `memory` for as long as none of it has been delivered. `bookmarks` are this run's."""

    def __init__(
        self,
        memory: Memory,
        assessment: Assessment,
        bookmarks: Mapping[str, Bookmark],
        policy: str,
        remind_after: float,
        now: float,
    ) -> None:
        self._assessment, self._bookmarks, self._policy, self._now = assessment, bookmarks, policy, now
        self._due = now - remind_after + _SCHEDULE_SLACK
        self.news = News()
        self._awaiting_a_reminder: set[str] = set()
        current = {key_of(finding) for finding in assessment.findings}
        oldest = forgotten_before(memory, now)
        standing: dict[Subject, list[Alert]] = defaultdict(list)
        recovered: dict[Subject, list[Alert]] = defaultdict(list)
        for stored in memory.alerts:
            alert = self._recalled(stored)
            if key_of(alert) in current:
                standing[alert.subject].append(self._sighted(alert))
            elif (fate := self._fate(alert)) is _Fate.RECOVERED:
                recovered[alert.subject].append(alert)
            elif fate is _Fate.KEPT and (alert.notified_at >= oldest or assessment.is_hidden(alert.subject)):
                standing[alert.subject].append(self._released(alert))
        for finding in assessment.findings:
            self._sort(finding, standing.get(finding.subject, []))
        self.news.recoveries.extend(map(self._recovery, recovered.values()))
        self.memory = replace(
            memory, alerts=[each for part in (*standing.values(), *recovered.values()) for each in part]
        )

    def next_bookmark(self, view: View) -> Bookmark:
        """Where the account will stand once the news is delivered."""
        before = self._bookmarks[view.account.name]
        failing = self._assessment.failing[view.account.name].union(before.failing if view.problem else ())
        weighed = sorted(failing - self._awaiting_a_reminder)
        if view.problem:
            return replace(before, failing=weighed)
        return Bookmark(self._now + view.skew - LISTING_LAG, weighed, before.criteria)

    def _recalled(self, alert: Alert) -> Alert:
        """An older memory does not say what found an alert, and our clock may have been set back since."""
        likely = Criteria(self._assessment.thresholds_of(alert.pipeline, default_inputs=True))
        at = min(alert.notified_at, self._now)
        return replace(alert, notified_at=at, sightings=alert.sightings or [Sighting(likely, at)])

    def _sort(self, finding: Finding, standing: list[Alert]) -> None:
        key, blamed = key_of(finding), self._assessment.blamed.get(finding, set())
        same = next((alert for alert in standing if key_of(alert) == key), None)
        # Stricter thresholds may have reported the same problem as a worse one.
        alerts = [alert for alert in standing if alert is same or self._outranks(alert, finding)]
        weighed = self._bookmarks[finding.account].failing if blamed and finding.account else ()
        unreported = blamed.difference(weighed, *(alert.batches for alert in alerts))
        due = all(alert.notified_at <= self._due for alert in alerts) and bool(finding.open or unreported)
        if same and same.owed:
            (self.news.new if same.owed == "new" else self.news.reminders).append(finding)
            self.news.relayed.update(() if due else [key])
        elif not alerts and (unreported or not blamed):
            # A pool's share also rises when a good batch leaves the lookback, and then nothing has happened.
            self.news.new.append(finding)
        elif alerts and due:
            self.news.reminders.append(finding)
        else:
            self._awaiting_a_reminder |= unreported
            return
        self.news.alerts[key] = self._sighted(
            Alert(
                **finding.subject._asdict(),
                pipeline=finding.pipeline,
                rule=finding.rule,
                severity=finding.severity,
                notified_at=self._now,
                sightings=same.sightings if same else [],
                batches=sorted(blamed),
            )
        )

    def _outranks(self, alert: Alert, finding: Finding) -> bool:
        groups = self._assessment.groups
        worse = alert.severity.rank < finding.severity.rank
        return worse and not alert.owed and groups.get(alert.rule, alert.rule) == groups.get(finding.rule)

    def _fate(self, alert: Alert) -> _Fate:
        assessment, subject = self._assessment, alert.subject
        settled = _Fate.RECOVERED if subject in assessment.clear else _Fate.DROPPED
        if subject.id:
            if assessment.is_acknowledged(subject):
                return _Fate.DROPPED
            if assessment.lacks_records_for(alert.subject, alert.rule):
                return _Fate.KEPT
            fired = assessment.fired_under(subject, [each.criteria.thresholds for each in alert.sightings])
            if fired is None or alert.rule in fired or alert.rule not in assessment.groups:
                return _Fate.KEPT
            return _Fate.DROPPED if fired else settled
        if subject.scope in ("account", "pipeline"):
            return _Fate.RECOVERED if subject in assessment.clear else _Fate.KEPT
        if not self._judged(alert) or self._released(alert).sightings:
            return _Fate.KEPT
        return _Fate.DROPPED if self._other_sightings(alert) == alert.sightings else settled

    def _judged(self, alert: Alert) -> bool:
        return alert.account in self._bookmarks and not self._assessment.is_hidden(alert.subject)

    def _criteria(self, alert: Alert) -> Criteria:
        return Criteria(self._assessment.thresholds_of(alert.pipeline), self._policy)

    def _other_sightings(self, alert: Alert) -> list[Sighting]:
        return [each for each in alert.sightings if not each.criteria.same_as(self._criteria(alert))]

    def _sighted(self, alert: Alert) -> Alert:
        return replace(alert, sightings=[*self._other_sightings(alert), Sighting(self._criteria(alert), self._now)])

    def _released(self, alert: Alert) -> Alert:
        """A pool differs with the lookback, so another run's sighting counts until its lookback has passed."""
        if alert.scope not in ("pool", "listing") or not self._judged(alert):
            return alert
        others = self._other_sightings(alert)
        held = [each for each in others if each.at + each.criteria.thresholds.lookback_hours * HOUR > self._now]
        return replace(alert, sightings=held)

    def _recovery(self, alerts: list[Alert]) -> Recovery:
        alert, seen = alerts[0], self._assessment.clear[alerts[0].subject]
        batch = seen if isinstance(seen, Batch) else None
        whose = advice.whose(alert.account, batch, alert.pipeline)
        message = self._assessment.outcome(alert.subject, batch) if batch else str(seen)
        return Recovery(alert.subject, alert.pipeline, list(dict.fromkeys(a.rule for a in alerts)), whose, message)


def after_delivery(memory: Memory, delivered: News, owed: News, bookmarks: Mapping[str, Bookmark]) -> Memory:
    recovered = {(recovery.subject, rule) for recovery in delivered.recoveries for rule in recovery.rules}
    alerts = {key_of(alert): alert for alert in memory.alerts if (alert.subject, alert.rule) not in recovered}
    alerts |= {key: delivered.alerts[key] for key in map(key_of, (*delivered.new, *delivered.reminders))}
    behind = {finding.account for finding in (*owed.new, *owed.reminders)}
    moved = {
        name: replace(memory.bookmarks[name], owed=True) if account_of(name) in behind else bookmark
        for name, bookmark in bookmarks.items()
    }
    return replace(memory, alerts=list(alerts.values()), bookmarks=memory.bookmarks | moved)


def after_relaying(memory: Memory, pages: News) -> Memory:
    """A pipeline's own channel has these, and the main one has yet to get them."""
    alerts = {key_of(alert): alert for alert in memory.alerts}
    for owed, findings in (("new", pages.new), ("reminder", pages.reminders)):
        alerts |= {key: replace(pages.alerts[key], owed=owed) for key in map(key_of, findings)}
    return replace(memory, alerts=list(alerts.values()))


def announcement(news: News, link: str | None) -> Message:
    findings = sorted([*news.new, *news.reminders], key=lambda finding: finding.severity.rank)
    severity = worst(finding.severity for finding in findings) if findings else RECOVERED
    parts = {"new": len(news.new), "still open": len(news.reminders), "recovered": len(news.recoveries)}
    reminders = set(news.reminders)
    return Message(
        severity=severity,
        title=f"Batch Sentinel {severity}: " + ", ".join(f"{count:,} {name}" for name, count in parts.items() if count),
        items=[
            *(finding_item(finding, finding in reminders) for finding in findings),
            *map(_recovered, news.recoveries),
        ],
        dedup_key=_dedup_key(news, findings),
        link=link,
    )


def finding_item(finding: Finding, reminder: bool = False) -> Item:
    label = f"{finding.severity}{', still open' if reminder else ''}"
    heading = f"{label}: {_named(finding.subject, finding.whose)} [{finding.rule}]"
    return Item(heading, f"{finding.message}\nNext: {finding.next_step}", finding.command)


def _recovered(recovery: Recovery) -> Item:
    return Item(f"Cleared: {_named(recovery.subject, recovery.whose)} [{', '.join(recovery.rules)}]", recovery.message)


def _named(subject: Subject, whose: str) -> str:
    return f"{subject.id} ({whose})" if subject.id else whose


def _dedup_key(news: News, findings: list[Finding]) -> str:
    """Several causes get a key of their own, so that an open incident for one does not hide the others."""
    paging = [finding for finding in findings if finding.pages] or findings
    causes = sorted({cause_of(finding) for finding in [each for each in paging if each in news.new] or paging})
    if len(causes) == 1:
        return causes[0]
    return advice.dedup_key(None, hashlib.sha256(" ".join(causes).encode()).hexdigest()[:16])


def cause_of(alert: Alert | Finding) -> str:
    """Its dedup key. All the findings on a batch or a job are one cause."""
    return advice.dedup_key(alert.account, alert.subject.id or "/".join(filter(None, (alert.pipeline, alert.rule))))
