"""One sentinel run, up to the delivery of its message. That is Kestra's part in a flow."""

from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import replace as changed

from msgspec.structs import replace

from ..clock import Clock
from ..errors import UsageError
from ..notify import hooks, slack
from ..notify.message import MAX_ITEMS, Message
from ..providers.account import Account, require_a_key
from ..rules.catalog import Catalog
from ..settings import Settings
from ..thresholds import Thresholds
from ..times import HOUR, MINUTE
from . import announcing
from .acknowledgements import Acknowledgements
from .assessment import Assessment, Standards
from .facts import health_rules
from .memory import Bookmark, Memory, with_bookmarks, with_open_batches
from .news import News, Recovery, after_telling, compare, next_bookmarks
from .report import Finding, Report
from .survey import REACH_BEYOND_LOOKBACK, diagnose, survey
from .threads import side_by_side

_DIAGNOSIS_SECONDS = MINUTE


@dataclass(frozen=True)
class Run:
    report: Report
    news: News  # What has yet to be told.
    at: float
    before: Memory  # With all of this run but the telling of that news.
    bookmarks: Mapping[str, Bookmark]
    # Those whose own Slack did not take their news, where there is no other to stand in.
    unreached_pipelines: tuple[str, ...] = ()

    def message(self, link: str | None = None) -> Message:
        return announcing.message(self.news, link)

    def memory(self, *, delivered: bool) -> Memory:
        """What to keep, by whether the run's message got through."""
        untold = self.news.of_pipelines(*self.unreached_pipelines) if delivered else self.news
        return after_telling(self.before, self.news.without(untold), untold, self.bookmarks, self.at)

    def memory_of_a_silent_run(self) -> Memory:
        """Nothing was sent, and nothing is owed either: a batch leaves the view at the end of the lookback."""
        moved = {name: replace(mark, at=self.bookmarks[name].at) for name, mark in self.before.bookmarks.items()}
        return replace(self.before, bookmarks=moved)

    def noting(self, *notes: str | None) -> "Run":
        return changed(self, report=replace(self.report, notes=[*self.report.notes, *filter(None, notes)]))


@dataclass(frozen=True)
class Sentinel:
    settings: Settings
    secrets: Mapping[str, str]
    catalog: Catalog
    clock: Clock

    def run(
        self, thresholds: Thresholds, account: str | None, memory: Memory, acknowledgements: Acknowledgements
    ) -> Run:
        settings, thresholds = self.settings, replace(thresholds, stall_hours=self.settings.stall_hours)
        if problems := list(thresholds.problems()):
            raise UsageError("\n".join(problems))
        accounts = settings.open_accounts(self.secrets, account)
        require_a_key(accounts)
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
        expected = max((each.expected_every_hours or 0 for each in pipelines.values()), default=0) * HOUR
        memory = with_bookmarks(memory, (each.name for each in accounts), started - lookback)
        told_until = {name: bookmark.at for name, bookmark in memory.bookmarks.items()}
        since = min(started - lookback, *told_until.values())
        views = survey(
            accounts,
            self.clock,
            since=since,
            back_to=min(since, started - expected) - REACH_BEYOND_LOOKBACK,
            follow=memory.open,
            endings=memory.endings,
        )
        # Judged as of the start: a batch read then must not be found overdue by a clock read minutes later.
        memory = with_open_batches(memory, views, started - lookback, started)
        standards = Standards(
            rules=rules,
            thresholds=thresholds,
            pipelines=pipelines,
            acknowledged=acknowledgements.in_force(started),
            told_until=told_until,
        )
        assessment = Assessment(views, standards, memory.unmoved_since, started)
        news, memory = compare(memory, assessment, settings.remind_every_hours * HOUR, started)
        bookmarks = next_bookmarks(memory, views, assessment, news, started)
        fuller = self._diagnosed(assessment, news, accounts)
        new, reminders = ([fuller.get(each, each) for each in part] for part in (news.new, news.reminders))
        news = News(new, reminders, news.recoveries)
        report = replace(
            assessment.report(),
            findings=[fuller.get(finding, finding) for finding in assessment.findings],
            news={"new": len(news.new), "reminders": len(news.reminders), "recovered": len(news.recoveries)},
        )
        return Run(report, news, started, memory, bookmarks)

    def tell_pipelines(self, run: Run, link: str | None = None) -> Run:
        """Posts to the pipelines that have a Slack of their own. What pages, or did not get through, stays news."""
        for name, pipeline in self.settings.pipelines.items():
            if not (pipeline.slack and (own := run.news.of_pipelines(name))):
                continue
            if problem := self.post(pipeline.slack.secret, announcing.message(own, link)):
                unreached = run.unreached_pipelines if self.settings.slack else (*run.unreached_pipelines, name)
                run = changed(run, unreached_pipelines=unreached)
                run = run.noting(f"The message for the pipeline {name} was not delivered. {problem}")
            else:
                done = own.only(lambda each: isinstance(each, Recovery) or not each.pages)
                run = changed(
                    run, news=run.news.without(done), before=after_telling(run.before, done, News(), {}, run.at)
                )
        return run

    def post(self, secret_name: str, message: Message) -> str | None:
        return hooks.call(secret_name, self.secrets, self.clock, slack.payload(message))

    def beat(self, run: Run) -> Run:
        problem = self.settings.heartbeat and hooks.call(self.settings.heartbeat.secret, self.secrets, self.clock)
        return run.noting(f"The heartbeat failed. {problem}" if problem else None)

    def _diagnosed(self, assessment: Assessment, news: News, accounts: list[Account]) -> dict[Finding, Finding]:
        """As many as one message shows, and what is about to be told first."""
        deadline = self.clock.now() + _DIAGNOSIS_SECONDS
        wanted = [each for each in dict.fromkeys([*news.new, *assessment.findings]) if each in assessment.to_diagnose]
        fuller = {}

        def read(account: Account) -> None:
            for finding in (each for each in wanted[:MAX_ITEMS] if each.account == account.name):
                cause = diagnose(account, assessment.to_diagnose[finding], self.clock, deadline)
                fuller[finding] = replace(finding, message=f"{finding.message} {cause}".strip())

        side_by_side(read, accounts, _DIAGNOSIS_SECONDS)
        return fuller.copy()
