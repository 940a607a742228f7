"""What earlier runs reported and saw running. One memory serves runs with any thresholds, settings or account."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ..model.batch import Batch
from ..settings.pipelines import Thresholds
from ..times import DAY, HOUR, MINUTE
from .report import Finding, Scope, Status, Subject
from .survey import REACH_BEYOND_LOOKBACK, Ending, Sweep, View

LONGEST_CATCH_UP = 30 * DAY
# A listing can show a batch, or its end, a little after the time that it gives for it.
LISTING_LAG = 5 * MINUTE
AlertKey = tuple[Subject, str, Status]


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


class Criteria(msgspec.Struct, frozen=True):
    """What a run judged by."""

    thresholds: Thresholds
    policy: str = ""  # The fingerprint of its pipelines and rules. Older memories have none.

    def same_as(self, other: "Criteria") -> bool:
        return self.thresholds == other.thresholds and self.policy in ("", other.policy)

    def cover(self, other: "Criteria") -> bool:
        """Whether these find every batch that the others would."""
        ours, theirs = self.thresholds, other.thresholds
        return (
            self.policy == other.policy
            and ours.lookback_hours >= theirs.lookback_hours
            and ours.warning_failed_request_pct <= theirs.warning_failed_request_pct
            and ours.critical_failed_request_pct <= theirs.critical_failed_request_pct
        )


class Sighting(msgspec.Struct, frozen=True):
    """The last run with these criteria that produced the finding."""

    criteria: Criteria
    at: float


class Alert(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A finding that was delivered. Its times are on our clock, since an account may not answer."""

    scope: Scope
    account: str | None = None
    name: str | None = None
    pipeline: str | None = None
    rule: str
    severity: Status
    notified_at: float = msgspec.field(name="told_at")
    sightings: list[Sighting] = []
    batches: list[str] = []  # Those whose failures a pool's alert was about.
    owed: Literal["new", "reminder"] | None = None  # So far only its pipeline's own channel has it.

    @property
    def subject(self) -> Subject:
        return Subject(self.scope, self.account, self.name)


def key_of(alert: Alert | Finding) -> AlertKey:
    return alert.subject, alert.rule, alert.severity


class OpenBatch(msgspec.Struct, frozen=True, omit_defaults=True):
    seen_at: float
    done: int = 0
    done_since: float | None = None


class Bookmark(msgspec.Struct, frozen=True):
    """How far an account has been judged by some criteria, with all alerts delivered. On the provider's clock."""

    at: float
    failing: list[str] = []  # The batches whose failures have been counted in a pool.
    criteria: Criteria | None = None
    owed: bool = False  # A message was not delivered, so only its delivery moves this.
    our_clock: bool = False  # The account had not answered yet.


class Period(NamedTuple):
    """Whole listings showed every batch that was created before `until` and had not ended before `since`."""

    since: float
    until: float


class Stage(IntEnum):
    """How much of a batch the metrics have."""

    NEW = 0
    SEEN = 1
    ENDED = 2  # It completed, and its counts are not known yet.
    DONE = 3


class Held(NamedTuple):
    stage: Stage
    created_at: float = 0
    ended_at: float | None = None


class Counted(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the metrics have of one account. A large one has no entry for each batch.

    A batch is at the stage that `held` gives. Otherwise an open batch is SEEN, and one within `periods` is DONE.
    """

    periods: list[Period] = []  # On the provider's clock.
    held: dict[str, Held] = {}
    exact: bool = True  # `held` has every ended batch that was counted.
    unread: dict[str, list[Period]] = {}  # Batches that could not be read, each with the periods from before that.
    findings: dict[str, int] = {}  # By the fingerprint of a rule and a batch: when it was last found.


class Ongoing(NamedTuple):
    """A finding that is about no one batch, was counted, and has not been seen to be over."""

    subject: Subject
    rule: str


class Memory(msgspec.Struct, frozen=True):
    version: Literal[1]
    alerts: list[Alert] = []
    open: dict[str, dict[str, OpenBatch]] = {}  # By account, then id.
    endings: dict[str, dict[str, Ending]] = {}  # Likewise.
    bookmarks: dict[str, Bookmark] = {}  # By `bookmark_name`. In older memories, by account.
    sweeps: dict[str, Sweep] = {}  # By account.
    counted: dict[str, Counted] = {}  # Likewise.
    ongoing: list[Ongoing] = []
    # By destination, for PagerDuty and Teams. Each has only alerts and bookmarks.
    tracks: dict[str, "Memory"] = {}

    @property
    def unmoved_since(self) -> dict[tuple[str, str], float]:
        return {
            (account, batch_id): entry.done_since
            for account, batches in self.open.items()
            for batch_id, entry in batches.items()
            if entry.done_since
        }

    @property
    def batch_ids(self) -> set[str]:
        return {name for alert in self.alerts if (name := alert.subject.id)}.union(
            *self.open.values(), *self.endings.values(), *(mark.failing for mark in self.bookmarks.values())
        )

    @property
    def widest_lookback(self) -> float:
        criteria = filter(None, (mark.criteria for mark in self.bookmarks.values()))
        return max((each.thresholds.lookback_hours for each in criteria), default=0) * HOUR

    def of_accounts(self, names: Collection[str]) -> "Memory":
        """With the alerts that are about no one account."""
        return Memory(
            1,
            [alert for alert in self.alerts if alert.account in names or (names and alert.account is None)],
            {name: each for name, each in self.open.items() if name in names},
            {name: each for name, each in self.endings.items() if name in names},
            {name: each for name, each in self.bookmarks.items() if account_of(name) in names},
            {name: each for name, each in self.sweeps.items() if name in names},
            {name: each for name, each in self.counted.items() if name in names},
            [each for each in self.ongoing if each.subject.account in names or (names and not each.subject.account)],
            {name: track.of_accounts(names) for name, track in self.tracks.items()},
        )


EMPTY = Memory(1)


def merged(memories: Iterable[Memory]) -> Memory:
    """Of two entries about the same thing, the later counts."""
    whole, alerts = Memory(1), dict[AlertKey, Alert]()
    for memory in memories:
        for alert in memory.alerts:
            other = alerts.get(key_of(alert), alert)
            sightings = list(dict.fromkeys(other.sightings + alert.sightings))
            alerts[key_of(alert)] = replace(max(other, alert, key=lambda each: each.notified_at), sightings=sightings)
        for account, batches in memory.open.items():
            known = whole.open.setdefault(account, {})
            known |= {name: each for name, each in batches.items() if each.seen_at >= known.get(name, each).seen_at}
        for account, endings in memory.endings.items():
            whole.endings.setdefault(account, {}).update(endings)
        for name, mark in memory.bookmarks.items():
            whole.bookmarks[name] = max(mark, whole.bookmarks.get(name, mark), key=lambda each: each.at)
        whole.sweeps.update(memory.sweeps)
        whole.counted.update(memory.counted)
        whole.ongoing.extend(memory.ongoing)
        for name, track in memory.tracks.items():
            whole.tracks[name] = merged([whole.tracks.get(name, EMPTY), track])
    return replace(whole, alerts=list(alerts.values()), ongoing=list(dict.fromkeys(whole.ongoing)))


def forgotten_before(memory: Memory, now: float) -> float:
    """No run, whatever its lookback and however long its outage, still has in view what was found before this."""
    return now - memory.widest_lookback - LONGEST_CATCH_UP - REACH_BEYOND_LOOKBACK


def bookmark_name(account: str, criteria: Criteria) -> str:
    return f"{account} {fingerprint(*map(float, msgspec.structs.astuple(criteria.thresholds)), criteria.policy)}"


def account_of(bookmark: str) -> str:
    return bookmark.partition(" ")[0]


def _is_own(mark: Bookmark, criteria: Criteria) -> bool:
    return mark.criteria is None or mark.criteria.same_as(criteria)


def bookmark_for(memory: Memory, view: View, criteria: Criteria, now: float) -> Bookmark:
    """Where a run with these criteria resumes an account. One that was never judged starts at the lookback."""
    since = now + view.skew - criteria.thresholds.lookback_hours * HOUR
    unheard = view.problem is not None and not view.skew
    marks = [
        replace(mark, at=mark.at + view.skew, our_clock=unheard) if mark.our_clock else mark
        for name, mark in memory.bookmarks.items()
        if account_of(name) == view.account.name
    ]
    own = max((mark for mark in marks if _is_own(mark, criteria)), key=lambda mark: mark.at, default=None)
    if own and own.owed:
        return replace(own, criteria=criteria)
    covering = [mark for mark in marks if mark is own or (mark.criteria and mark.criteria.cover(criteria))]
    latest = max(covering or marks, key=lambda mark: mark.at, default=None)
    if latest is None or (not covering and latest.at > since):
        latest = Bookmark(since, our_clock=unheard)
    return Bookmark(latest.at, own.failing if own else [], criteria, our_clock=latest.our_clock)


def with_bookmarks(memory: Memory, views: Sequence[View], criteria: Criteria, now: float) -> Memory:
    """Bookmarks of criteria that are no longer in use are dropped."""
    marks = dict(memory.bookmarks)
    for view in views:
        oldest = now + view.skew - memory.widest_lookback - LONGEST_CATCH_UP
        for name, mark in memory.bookmarks.items():
            unused = not view.problem and mark.at < oldest
            if account_of(name) == view.account.name and (unused or _is_own(mark, criteria)):
                del marks[name]
        marks[bookmark_name(view.account.name, criteria)] = bookmark_for(memory, view, criteria, now)
    return replace(memory, bookmarks=marks)


def with_open_batches(memory: Memory, views: Sequence[View], forget_before: float, now: float) -> Memory:
    """A batch is followed until it is seen to have ended, or has been missing since `forget_before`."""
    by_account = dict(memory.open)
    for view in views:
        before, oldest = memory.open.get(view.account.name, {}), forget_before + view.skew
        entries = {name: entry for name, entry in before.items() if view.problem or entry.seen_at >= oldest}
        for batch in view.batches:
            if batch.ended:
                entries.pop(batch.id, None)
            else:
                entries[batch.id] = _progress(batch, before.get(batch.id), now + view.skew)
        by_account[view.account.name] = entries
    sweeps = {view.account.name: view.sweep for view in views if view.sweep}
    return replace(memory, open=by_account, sweeps=memory.sweeps | sweeps)


def with_endings(memory: Memory, views: Sequence[View], lookback: float) -> Memory:
    """Only a run with the widest lookback can tell which are no longer needed."""
    endings = dict(memory.endings)
    for view in views:
        kept = endings.get(view.account.name, {}) if lookback < memory.widest_lookback else {}
        endings[view.account.name] = kept | view.endings
    return replace(memory, endings={account: each for account, each in endings.items() if each})


def _progress(batch: Batch, before: OpenBatch | None, now: float) -> OpenBatch:
    done = (batch.succeeded or 0) + (batch.failed or 0)
    # Counts that have never moved may be counts that move only at the end.
    if not done:
        return OpenBatch(now)
    return OpenBatch(now, done, before.done_since if before and before.done == done else now)
