"""One sentinel run, up to the delivery of its message. That is Kestra's part in a flow."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from dataclasses import replace as changed
from pathlib import Path

from msgspec.structs import replace

from ..clock import Clock
from ..errors import UsageError
from ..model.batch import State
from ..model.marks import job_name, mark_in
from ..notify import hooks, slack
from ..notify.message import MAX_ITEMS, Message
from ..providers.account import Account
from ..results.diagnosis import screened_batch
from ..rules.catalog import Catalog
from ..settings import Settings
from ..settings.pipelines import Thresholds
from ..times import HOUR, MINUTE
from .acknowledgements import Acknowledgement, Acknowledgements
from .assessment import Assessment, Standards, collection_rules
from .facts import UNCOLLECTED_REPEATS_FOR, health_rules
from .memory import (
    EMPTY,
    LONGEST_CATCH_UP,
    Bookmark,
    Criteria,
    Memory,
    bookmark_for,
    bookmark_name,
    fingerprint,
    with_bookmarks,
    with_endings,
    with_open_batches,
)
from .news import Comparison, News, Recovery, after_delivery, after_relaying, announcement
from .outbox import Update
from .records import NO_RECORDS, Records
from .report import Finding, Report
from .survey import View, diagnose, in_parallel, survey
from .tally import Tally, take_tally
from .tracks import Track, follow, update_from, with_tracks

_DIAGNOSIS_SECONDS = MINUTE


def check_thresholds(thresholds: Thresholds) -> None:
    if problems := list(thresholds.problems()):
        raise UsageError("\n".join(problems))


def _with_their_batches(acknowledged: dict[str, Acknowledgement], views: list[View]) -> dict[str, Acknowledgement]:
    """To acknowledge a job is to acknowledge each of its batches."""
    marked = ((batch.id, mark_in(batch.metadata)) for view in views for batch in view.batches if acknowledged)
    jobs = {batch_id: job_name(mark.job) for batch_id, mark in marked if mark}
    return {batch_id: acknowledged[job] for batch_id, job in jobs.items() if job in acknowledged} | acknowledged


@dataclass(frozen=True)
class Run:
    report: Report
    news: News  # What has yet to be delivered.
    before: Memory  # With all of this run but the delivery of that news.
    bookmarks: Mapping[str, Bookmark]
    tally: Tally  # Every memory of this run records it as counted.
    started: float
    tracks: list[Track]
    acknowledged_at: Mapping[str, float]  # By id, with the batches that were redone.
    # The pipelines whose own Slack failed, if there is no main Slack to fall back on.
    unreached_pipelines: tuple[str, ...] = ()

    def message(self, link: str | None = None) -> Message:
        return announcement(self.news, link)

    def update(self, settings: Settings, link: str | None = None) -> Update:
        """For PagerDuty and Teams."""
        return update_from(self.tracks, self.report.findings, settings, link, self.started)

    def memory(self, *, delivered: bool, queued: bool = True) -> Memory:
        """What to keep, by whether the run's message got through, and its update into the outbox."""
        owed = self.news.of_pipelines(*self.unreached_pipelines) if delivered else self.news
        after = after_delivery(self.before, self.news.without(owed), owed, self.bookmarks)
        if queued:
            return with_tracks(after, self.tracks, self.started)
        # The tracks stay as they were, so the batches must stay in view until the next run.
        held = {
            name: replace(self.before.bookmarks[name], failing=after.bookmarks[name].failing, owed=True)
            for name in self.bookmarks
        }
        return replace(after, bookmarks=after.bookmarks | held)

    def memory_of_a_silent_run(self) -> Memory:
        """Nothing was sent. Unless an earlier message is owed, a batch leaves the view at the end of the lookback."""
        marks = self.before.bookmarks
        moved = {name: replace(mark, failing=marks[name].failing) for name, mark in self.bookmarks.items()}
        return replace(self.before, bookmarks=marks | {name: moved[name] for name in moved if not marks[name].owed})

    def noting(self, *notes: str | None) -> "Run":
        return changed(self, report=replace(self.report, notes=[*self.report.notes, *filter(None, notes)]))


@dataclass(frozen=True)
class Sentinel:
    settings: Settings
    secrets: Mapping[str, str] = field(repr=False)
    catalog: Catalog
    clock: Clock
    config: Path | None = None  # The settings file, if the caller named one.
    # Batches whose file was verified later, under any key. Only those that ended badly count as acknowledged.
    redone: Mapping[str, Acknowledgement] = field(default_factory=dict)
    records: Records = NO_RECORDS

    def run(
        self,
        thresholds: Thresholds,
        account: str | None,
        memory: Memory,
        acknowledgements: Acknowledgements,
        *,
        tallied: bool = True,
    ) -> Run:
        """A run whose memory is thrown away has no use for a tally."""
        settings, thresholds = self.settings, replace(thresholds, stall_hours=self.settings.stall_hours)
        check_thresholds(thresholds)
        accounts = settings.open_accounts(self.secrets, account)
        # A run that sees one account cannot miss a batch that may be in another.
        alone = account is not None and len(settings.accounts) > 1
        pipelines = {
            name: replace(pipeline, expected_every_hours=None)
            if alone and pipeline.match.account != account
            else pipeline
            for name, pipeline in settings.pipelines.items()
        }
        rules, started = health_rules(self.catalog.health_document()), self.clock.now()
        lookback = thresholds.lookback_hours * HOUR
        criteria = Criteria(thresholds, fingerprint(settings.pipelines, rules.file))

        def since(view: View) -> float:
            start = started + view.skew - lookback
            return max(min(start, bookmark_for(memory, view, criteria, started).at), start - LONGEST_CATCH_UP)

        expected = max((each.expected_every_hours or 0 for each in pipelines.values()), default=0) * HOUR
        awaited = max((each.collect_within_hours or 0 for each in pipelines.values()), default=0) * HOUR
        memories = [memory, *(memory.tracks.get(each.name, EMPTY) for each in settings.destinations())]
        on_collection = collection_rules(rules)
        uncollected = {alert.subject for each in memories for alert in each.alerts if alert.rule in on_collection}
        views = survey(
            accounts,
            self.clock,
            since=since,
            expected=max(expected, awaited and awaited + max(lookback, UNCOLLECTED_REPEATS_FOR * bool(uncollected))),
            follow=memory.open,
            endings=memory.endings,
            sweeps=memory.sweeps,
        )
        starts = {view.account.name: since(view) for view in views}
        for view in views:  # A batch that is followed for a run with a longer lookback may be out of this view.
            name = view.account.name
            view.batches = [self.records.added_to(name, batch) for batch in view.batches]
            view.vanished = [each for each in view.vanished if memory.open[name][each].seen_at >= starts[name]]
        # Judged as of the start: a batch read then must not be found overdue by a clock read minutes later.
        seen = with_endings(with_bookmarks(memory, views, criteria, started), views, lookback)
        seen = with_open_batches(seen, views, started - seen.widest_lookback, started)
        repaired = {
            batch.id: self.redone[batch.id]
            for view in views
            for batch in view.batches
            if batch.id in self.redone and batch.ended and (batch.state is not State.COMPLETED or batch.lost)
        }
        standards = Standards(
            rules=rules,
            thresholds=thresholds,
            pipelines=pipelines,
            acknowledged={**repaired, **_with_their_batches(acknowledgements.in_force(started), views)},
            records=self.records,
            bookmarks=starts,
            uncollected=uncollected,
            notified=set.intersection(
                *({(alert.subject, alert.rule) for alert in each.alerts if not alert.owed} for each in memories)
            ),
        )
        assessment = Assessment(views, standards, seen.unmoved_since, started)
        tally, seen = take_tally(memory, seen, views, assessment, started) if tallied else (Tally(), seen)
        marks = {name: seen.bookmarks[bookmark_name(name, criteria)] for name in starts}

        def compare(earlier: Memory, marks: Mapping[str, Bookmark]) -> Comparison:
            return Comparison(earlier, assessment, marks, criteria.policy, settings.remind_every_hours * HOUR, started)

        comparison = compare(seen, marks)
        tracks = [follow(each, seen, views, criteria, assessment, compare) for each in settings.destinations()]
        fuller = self._diagnosed(assessment, comparison.news, accounts)
        option = f" --config {shlex.quote(str(self.config))}" if self.config else ""

        def final(findings: list[Finding]) -> list[Finding]:
            diagnosed = (fuller.get(each, each) for each in findings)
            return [replace(each, command=each.command and each.command + option) for each in diagnosed]

        def worded(news: News) -> News:
            return changed(news, new=final(news.new), reminders=final(news.reminders))

        news, tracks = worded(comparison.news), [changed(track, news=worded(track.news)) for track in tracks]
        report = replace(
            assessment.report(),
            findings=final(assessment.findings),
            news={"new": len(news.new), "reminders": len(news.reminders), "recovered": len(news.recoveries)},
        )
        bookmarks = {bookmark_name(view.account.name, criteria): comparison.next_bookmark(view) for view in views}
        # A batch that was redone may have an open incident long after it has left the listing.
        listed = {batch.id for view in views for batch in view.batches} if self.redone else ()
        settled = {name: each for name, each in self.redone.items() if name not in listed} | dict(
            standards.acknowledged
        )
        acknowledged_at = {name: each.at for name, each in settled.items()}
        return Run(report, news, comparison.memory, bookmarks, tally, started, tracks, acknowledged_at)

    def notify_pipelines(self, run: Run, link: str | None = None) -> Run:
        """Posts to the pipelines that have a Slack of their own. Pages and failed posts stay in the news."""
        for name, pipeline in self.settings.pipelines.items():
            if not (pipeline.slack and (own := run.news.of_pipelines(name))):
                continue
            if problem := self.post(pipeline.slack.secret, announcement(own, link)):
                unreached = run.unreached_pipelines if self.settings.slack else (*run.unreached_pipelines, name)
                run = changed(run, unreached_pipelines=unreached)
                run = run.noting(f"The message for the pipeline {name} was not delivered. {problem}")
            else:
                done = own.only(lambda each: isinstance(each, Recovery) or not each.pages)
                before = after_relaying(after_delivery(run.before, done, News(), {}), own.without(done))
                run = changed(run, news=run.news.without(done), before=before)
        return run

    def post(self, secret_name: str, message: Message) -> str | None:
        return hooks.call(secret_name, self.secrets, self.clock, slack.payload(message))

    def beat(self, run: Run) -> Run:
        problem = self.settings.heartbeat and hooks.call(self.settings.heartbeat.secret, self.secrets, self.clock)
        return run.noting(f"The heartbeat failed. {problem}" if problem else None)

    def _diagnosed(self, assessment: Assessment, news: News, accounts: list[Account]) -> dict[Finding, Finding]:
        """Reads the errors of as many findings as one message shows, new ones first. The rest stay cut short."""
        deadline = self.clock.now() + _DIAGNOSIS_SECONDS
        wanted = [each for each in dict.fromkeys([*news.new, *assessment.findings]) if each in assessment.to_diagnose]
        fuller, announced = {}, {*news.new, *news.reminders}

        def read(account: Account) -> None:
            for finding in (each for each in wanted[:MAX_ITEMS] if each.account == account.name):
                batch, rule = assessment.to_diagnose[finding]
                shown = finding
                if finding not in announced:  # Its input may be large, and is not worth a download on every run.
                    batch = replace(batch, input_files=())
                if batch.errors:
                    with account.connect(self.clock, deadline=deadline) as connection:
                        shown = assessment.reworded(finding, screened_batch(account.provider, connection, batch))
                cause = diagnose(account, batch, self.clock, deadline) if rule.diagnose else ""
                fuller[finding] = replace(shown, message=f"{shown.message} {cause}".strip())

        in_parallel(read, accounts, _DIAGNOSIS_SECONDS)
        return fuller.copy()
