"""The sentinel's news for PagerDuty and Teams. Pure.

Each destination has a track in the memory: the alerts that were put into the outbox for it. So its news does not
depend on what Slack has received, and a new destination starts with all that is wrong now.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from ..notify import incidents
from ..notify.incidents import Hold, Page
from ..notify.message import Message
from ..settings import Settings
from ..settings.destinations import Destination
from .assessment import Assessment
from .memory import EMPTY, Alert, Bookmark, Criteria, Memory, bookmark_name, forgotten_before
from .news import Comparison, News, Recovery, after_delivery, announcement, cause_of, finding_item
from .outbox import Update
from .report import Finding
from .survey import View

Compare = Callable[[Memory, Mapping[str, Bookmark]], Comparison]


@dataclass(frozen=True)
class Track:
    destination: Destination
    news: News
    memory: Memory  # Once the news is in the outbox.
    paging: set[str]  # The causes that have an alert which pages.
    cleared: set[str]  # Those that had one until this run, and are over.


def follow(
    destination: Destination,
    seen: Memory,
    views: Iterable[View],
    criteria: Criteria,
    assessment: Assessment,
    compare: Compare,
) -> Track:
    """The track shares the run's bookmarks, except for which failures it has been alerted of."""
    before = seen.tracks.get(destination.name, EMPTY)
    marks = {
        name: replace(mark, failing=before.bookmarks[name].failing if name in before.bookmarks else [])
        for name, mark in seen.bookmarks.items()
    }
    named = {bookmark_name(view.account.name, criteria): view for view in views}
    comparison = compare(
        Memory(1, before.alerts, bookmarks=marks), {view.account.name: marks[name] for name, view in named.items()}
    )
    moved = {name: comparison.next_bookmark(view) for name, view in named.items()}
    after = after_delivery(comparison.memory, comparison.news, News(), moved)
    pages = (alert for alert in after.alerts if alert.severity.pages)
    paging = {cause_of(alert) for alert in pages if not assessment.is_ignored(alert.subject)}
    ended = {cause_of(alert) for alert in before.alerts if alert.severity.pages and _is_over(alert, assessment)}
    return Track(destination, comparison.news, after, paging, ended - paging)


def _is_over(alert: Alert, assessment: Assessment) -> bool:
    """For an alert that is gone or ignored. A batch that was cancelled or has left the view has not recovered."""
    subject = alert.subject
    return not subject.id or assessment.is_in_view_and_wanted(subject) or assessment.is_ignored(subject)


def with_tracks(memory: Memory, tracks: Iterable[Track], now: float) -> Memory:
    """Other settings may share the memory, so the track of an unknown destination is kept until it is stale."""
    oldest = forgotten_before(memory, now)
    fresh = {
        name: track
        for name, track in memory.tracks.items()
        if any(each.at >= oldest for each in track.bookmarks.values())
    }
    return replace(memory, tracks=fresh | {track.destination.name: track.memory for track in tracks})


def update_from(
    tracks: Iterable[Track], findings: Iterable[Finding], settings: Settings, link: str | None, at: float
) -> Update:
    messages, paging, cleared = {}, set[str](), set[str]()
    for track in tracks:
        if track.destination.kind == "pagerduty":
            paging |= track.paging
            cleared |= track.cleared
        elif news := _for_channel(track, settings):
            messages[track.destination.name] = announcement(news, link).trimmed()
    by_cause = defaultdict(list)
    for finding in findings:
        if finding.pages and (cause := cause_of(finding)) in paging:
            by_cause[cause].append(finding)
    return Update(
        messages=messages,
        pages=[_page(cause, found, link, at) for cause, found in by_cause.items()],
        events=sorted(map(incidents.cleared, cleared)),
    )


def _for_channel(track: Track, settings: Settings) -> News:
    """As with Slack: a pipeline's own channel gets its news, and the main one gets its pages too."""
    is_main = track.destination == settings.destination("teams")

    def belongs(each: Finding | Recovery) -> bool:
        is_page = isinstance(each, Finding) and each.pages
        return (is_main and is_page) or settings.destination("teams", each.pipeline) == track.destination

    return track.news.only(belongs)


def _page(cause: str, findings: list[Finding], link: str | None, at: float) -> Page:
    worst, items = findings[0], list(map(finding_item, findings))
    title = f"{items[0].heading} {worst.message}"
    message = Message(severity=worst.severity, title=title, items=items, dedup_key=cause, link=link)
    until = [incidents.cleared(cause), *([incidents.acknowledged(worst.subject.id)] if worst.subject.id else [])]
    return Page(message.trimmed(), [Hold(at, until)], worst.pipeline, recurs=True)
