"""From views of the accounts to findings and a status. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from functools import cached_property, partial
from math import inf
from typing import Any

from msgspec.structs import asdict, replace

from .. import advice
from ..model.batch import Batch, State
from ..model.redaction import screened
from ..rules.health import HealthRule, HealthRules, fill
from ..settings.pipelines import Pipeline, Thresholds
from ..text import counted, one_line
from ..times import HOUR, iso
from .acknowledgements import Acknowledgement
from .facts import (
    UNCOLLECTED,
    UNCOLLECTED_REPEATS_FOR,
    Placer,
    batch_facts,
    batch_words,
    collection_due,
    find_twins,
    job_words,
    pipeline_facts,
    pool_facts,
    results_kept_until,
)
from .jobs import Job, jobs_in
from .records import NO_RECORDS, Records, collection_name
from .report import (
    MAX_ACKNOWLEDGEMENTS,
    AccountReport,
    AcknowledgementReport,
    Finding,
    Report,
    Scope,
    Status,
    Subject,
    worst,
)
from .survey import View

BATCH_RULES = ("unreadable_batch", "batch_vanished")


@dataclass(frozen=True, kw_only=True)
class Standards:
    """The rules and limits by which batches are judged."""

    rules: HealthRules
    thresholds: Thresholds
    pipelines: Mapping[str, Pipeline] = field(default_factory=dict)
    acknowledged: Mapping[str, Acknowledgement] = field(default_factory=dict)
    # By account. A batch that ended since then is in view even beyond the lookback: it has not been reported yet.
    bookmarks: Mapping[str, float] = field(default_factory=dict)
    # Subjects and rules that a run with other thresholds has already reported.
    notified: Collection[tuple[Subject, str]] = ()
    records: Records = NO_RECORDS
    # The batches whose results were reported as not collected. They are judged on that beyond the lookback.
    uncollected: Collection[Subject] = ()


def collection_rules(rules: HealthRules) -> set[str]:
    return {
        rule.id for rule in rules.file.rules if any(UNCOLLECTED in check.facts_read("batch") for check in rule.when)
    }


class Assessment:
    """`unmoved_since` has, by account and id, when a running batch was first seen at its present count.

    `now` is on our clock. Each account is judged on its provider's clock.
    """

    def __init__(
        self, views: Sequence[View], standards: Standards, unmoved_since: Mapping[tuple[str, str], float], now: float
    ) -> None:
        self._views, self._standards, self._unmoved_since, self._now = views, standards, unmoved_since, now
        self._clocks = {view.account.name: now + view.skew for view in views}
        self._accounts = {view.account.name: view.account for view in views}
        self._placer = Placer(standards.pipelines)
        self._lookback = standards.thresholds.lookback_hours * HOUR
        # By rule. The rules of a group are about one problem.
        self.groups = {rule.id: rule.group or rule.id for rule in standards.rules.file.rules}
        self.groups |= {rule: rule for rule in BATCH_RULES}
        self._inputs: dict[str | None, dict[str, Any]] = {None: asdict(standards.thresholds)}
        self._inputs |= {name: asdict(self.thresholds_of(name)) for name in standards.pipelines}
        self.findings: list[Finding] = []
        # What was seen to be healthy, with its batch or a sentence that says so.
        self.clear: dict[Subject, Batch | str] = {}
        # The batch behind each finding that wants its errors looked up, and the rule.
        self.to_diagnose: dict[Finding, tuple[Batch, HealthRule]] = {}
        # By account and id: the older twins of the newest batch in each group, and every batch that has a twin.
        self._twins: dict[tuple[str, str], list[Batch]] = {}
        self._twin_counts: dict[tuple[str, str], int] = {}
        # The pooled batches with failures: by account, and for each finding on a pool's failures.
        self.failing: dict[str, set[str]] = defaultdict(set)
        self.blamed: dict[Finding, set[str]] = {}
        self._in_view: dict[str, list[Batch]] = {}
        # Beyond the lookback, and judged only by the rules on collection, since they were due more recently.
        self._awaited: dict[Subject, Batch] = {}
        self._collection_rules = collection_rules(standards.rules)
        self._jobs: dict[Subject, Job] = {}  # Those that were judged.
        self._ignored_jobs: set[Subject] = set()
        self._job_of: dict[tuple[str, str], Job] = {}  # By a batch's account and id.
        self._pooled: list[Batch] = []
        # By account, on its provider's clock: a batch that ended before this is out of view.
        self.since: dict[str, float] = {}
        self.ignored: set[tuple[str, str]] = set()  # By account and id.
        self._acknowledged = 0  # Of the batches in view.
        # The ids of those, and of any other batch whose acknowledgement holds back a finding.
        self._muted: set[str] = set()
        for view in views:
            self._judge_account(view)
        self._judge_pipelines()
        self.findings.sort(key=lambda finding: finding.severity.rank)

    def is_hidden(self, subject: Subject) -> bool:
        """Whether this run could not see the subject, so that nothing is known of it either way."""
        return any(hides(view, subject) for view in self._views)

    def is_acknowledged(self, subject: Subject) -> bool:
        return subject.name in self._standards.acknowledged

    def is_in_view_and_wanted(self, subject: Subject) -> bool:
        """Whether the batch or job is in view, and nobody has cancelled it."""
        if job := self._jobs.get(subject):
            return not job.cancelled
        batch = self._by_subject.get(subject)
        return batch is not None and not batch.was_cancelled

    def is_ignored(self, subject: Subject) -> bool:
        return (subject.account, subject.id) in self.ignored or subject in self._ignored_jobs

    def lacks_records_for(self, subject: Subject, rule: str) -> bool:
        return bool(self._standards.records.problem) and (subject.scope == "job" or rule in self._collection_rules)

    def thresholds_of(self, pipeline: str | None, *, default_inputs: bool = False) -> Thresholds:
        own, general = self._standards.pipelines.get(pipeline or ""), self._standards.thresholds
        general = Thresholds(stall_hours=general.stall_hours) if default_inputs else general
        return own.thresholds(general) if own else general

    def fired_under(self, subject: Subject, others: Iterable[Thresholds]) -> set[str] | None:
        """The rules that fire for a batch or job by this run's thresholds or the others. None if it was not judged."""
        account, job = subject.account or "", self._jobs.get(subject)
        batch = job.newest if job else self._by_subject.get(subject)
        if batch is None or self._is_ignored(pipeline := self._pipeline_of(batch, account)):
            return None
        facts = self._facts(account, pipeline, batch) | {"twins": self._twin_counts.get((account, batch.id), 0)}
        inputs = (self._inputs[pipeline], *map(asdict, others))
        fired = partial(self._standards.rules.fired, "job" if job else "batch", job.facts if job else facts)
        return {rule.id for each in inputs for rule in fired(each)}

    def outcome(self, subject: Subject, batch: Batch) -> str:
        account = subject.account or ""
        sentences = [advice.outcome(safe_to_show(batch), self._clocks[account])]
        if batch.ended and batch.unanswered != 0 and self._is_in_job(account, batch):
            sentences.append("Its job is judged as a whole.")
        if self._due(account, self._pipeline_of(batch, account), batch):
            sentences += ["Its results have been collected."] * self._is_collected(account, batch)
        return " ".join(sentences)

    def reworded(self, finding: Finding, batch: Batch) -> Finding:
        """With the batch's errors as they are given here, which must have been screened."""
        rule = self.to_diagnose[finding][1]
        return self._batch_finding(rule, finding.account or "", finding.pipeline, batch)

    @cached_property
    def _by_subject(self) -> dict[Subject, Batch]:
        in_view = ((name, batch) for name, batches in self._in_view.items() for batch in batches)
        return {Subject("batch", name, batch.id): batch for name, batch in in_view} | self._awaited

    def report(self) -> Report:
        accounts = [
            AccountReport(name, self._status(name, batches), len(batches), not (view.problem or view.unswept))
            for view, (name, batches) in zip(self._views, self._in_view.items(), strict=True)
        ]
        batches, pool = [batch for each in self._in_view.values() for batch in each], pool_facts(self._pooled)
        acknowledged = self._standards.acknowledged
        muted = sorted(self._muted, key=lambda batch_id: (acknowledged[batch_id].until, batch_id))
        return Report(
            status=worst([*(account.status for account in accounts), *(finding.severity for finding in self.findings)]),
            judged_at=iso(self._now),
            lookback_hours=self._standards.thresholds.lookback_hours,
            batches=len(batches),
            completed=sum(batch.state is State.COMPLETED for batch in batches),
            running=sum(not batch.ended for batch in batches),
            requests=pool["total"],
            failed_requests=pool["lost"],
            failed_pct=pool["lost_pct"] or 0,
            acknowledged=self._acknowledged,
            acknowledgements=[
                AcknowledgementReport(each, one_line(acknowledged[each].reason), iso(acknowledged[each].until))
                for each in muted[:MAX_ACKNOWLEDGEMENTS]
            ],
            acknowledgements_omitted=len(muted[MAX_ACKNOWLEDGEMENTS:]),
            ignored=len(self.ignored),
            accounts=accounts,
            findings=self.findings,
        )

    def _status(self, account: str, batches: list[Batch]) -> Status:
        calm = Status.HEALTHY if batches else Status.LOW_VOLUME
        return worst([calm, *(finding.severity for finding in self.findings if finding.account == account)])

    def _judge_account(self, view: View) -> None:
        name, standards = view.account.name, self._standards
        for finding in blind_spots(view, standards.records):
            if finding.batch_id and finding.batch_id in standards.acknowledged:
                self._muted.add(finding.batch_id)
            else:
                self.findings.append(finding)
        self.clear |= seen_again(view)
        lookback_start = self._clocks[name] - self._lookback
        since = self.since[name] = min(lookback_start, standards.bookmarks.get(name, lookback_start))
        self._find_twins(view)
        self._judge_jobs(view)
        self._in_view[name] = [batch for batch in view.batches if not batch.ended or batch.latest_end >= since]
        pools: dict[str | None, list[Batch]] = defaultdict(list)
        reported: dict[str | None, list[HealthRule]] = defaultdict(list)
        placed = [(self._pipeline_of(batch, name), batch) for batch in self._in_view[name]]
        standards.rules.prepare("batch", ((self._facts(name, *each), self._inputs[each[0]]) for each in placed))
        for pipeline, batch in placed:
            if self._is_ignored(pipeline):
                self.ignored.add((name, batch.id))
            elif batch.id in standards.acknowledged:
                self._acknowledged += 1
                self._muted.add(batch.id)
            else:
                fired = self._judge_batch(name, pipeline, batch)
                if batch.state is State.COMPLETED and batch.created_at >= lookback_start:
                    self._pooled.append(batch)
                    if not self._is_in_job(name, batch):
                        pools[pipeline].append(batch)
                        reported[pipeline] += fired
        for pipeline, batches in pools.items():
            self._judge_pool(view, pipeline, batches, reported[pipeline])
        if any(each.collect_within_hours for each in standards.pipelines.values()):
            self._judge_awaited(name, (batch for batch in view.batches if batch.ended and batch.latest_end < since))

    def _judge_awaited(self, account: str, batches: Iterable[Batch]) -> None:
        for batch in batches:
            pipeline = self._pipeline_of(batch, account)
            due = self._due(account, pipeline, batch)
            if due is None or (due < self.since[account] and not self._is_still_awaited(account, batch, due)):
                continue
            if batch.id in self._standards.acknowledged:
                self._muted.add(batch.id)
            else:
                self._awaited[Subject("batch", account, batch.id)] = batch
                self._judge_batch(account, pipeline, batch)

    def _is_still_awaited(self, account: str, batch: Batch, due: float) -> bool:
        kept_until = results_kept_until(batch, self._accounts[account].provider.keeps_results_days) or inf
        reported = Subject("batch", account, batch.id) in self._standards.uncollected
        return reported and self._clocks[account] < min(kept_until, due + UNCOLLECTED_REPEATS_FOR)

    def _due(self, account: str, pipeline: str | None, batch: Batch) -> float | None:
        if not (pipeline and (hours := self._standards.pipelines[pipeline].collect_within_hours)):
            return None
        return collection_due(batch, hours, self._accounts[account].provider.keeps_results_days, self._clocks[account])

    def _is_collected(self, account: str, batch: Batch) -> bool:
        job = self._job_of.get((account, batch.id))
        named = collection_name(self._accounts[account], batch.id) in self._standards.records.collected
        return named or bool(job and job.has_collected(batch))

    def _is_in_job(self, account: str, batch: Batch) -> bool:
        job = self._job_of.get((account, batch.id))
        return job is not None and job.answers_for(batch)

    def _judge_jobs(self, view: View) -> None:
        account, standards = view.account.name, self._standards
        for found in jobs_in(view, standards.records.jobs, standards.acknowledged, self._now):
            pipeline = self._pipeline_of(found.newest, account)
            tolerance = standards.pipelines[pipeline].max_unusable_pct if pipeline else None
            job = changed(found, tolerance=tolerance or 0)
            self._job_of |= {(account, part.batch.id): job for part in job.parts}
            if self._is_ignored(pipeline):
                self._ignored_jobs.add(Subject("job", account, job.name))
                continue
            # A partial view may lack the very batch that redid another.
            if view.problem or not job.is_in_view(self.since[account]):
                continue
            if job.name in standards.acknowledged:
                self._muted.add(job.name)
            else:
                self._judge_job(account, pipeline, job)

    def _judge_job(self, account: str, pipeline: str | None, job: Job) -> None:
        subject, facts = Subject("job", account, job.name), job.facts
        if self._standards.records.problem:  # Its manifest may show that it waits, or has stopped on purpose.
            facts = facts | {"unfinished": None}
        self._jobs[subject] = job
        fired = list(self._standards.rules.fired("job", facts, self._inputs[pipeline]))
        if not fired and not job.cancelled:
            state = "It is under way" if facts["unfinished"] else "It has nothing left to send"
            self.clear[subject] = fill(state + ". {lost:count} of {total:count} requests are lost.", facts)
        for rule in fired:
            about_losses = any(check.facts_read("job") & {"lost", "lost_pct", "dead_batches"} for check in rule.when)
            losing = [part for part in job.losing if part.died] or job.losing
            batch = losing[0].batch if losing else job.newest
            words = facts | job_words(job, safe_to_show(batch), self._clocks[account])
            finding = replace(
                self._finding(rule, words, account, pipeline, batch=job.newest),
                batch_id=None,
                job_id=job.name,
                command=advice.command(account, batch) if losing and about_losses else None,
                open=not about_losses,
            )
            self.findings.append(finding)
            if rule.diagnose and losing and not batch.errors:
                self.to_diagnose[finding] = batch, rule

    def _pipeline_of(self, batch: Batch, account: str) -> str | None:
        return self._placer.place(batch, account).pipeline

    def _is_ignored(self, pipeline: str | None) -> bool:
        return pipeline is not None and self._standards.pipelines[pipeline].ignore

    def _find_twins(self, view: View) -> None:
        """The newest of a group has the finding. Acknowledging one of two settles both."""
        name, pipelines = view.account.name, self._standards.pipelines
        exempt = {each for each, pipeline in pipelines.items() if pipeline.ignore or pipeline.allow_twins}
        batches = (batch for batch in view.batches if not exempt or self._pipeline_of(batch, name) not in exempt)
        for group in find_twins(batches, {each for each, ending in view.endings.items() if ending.seen_at}):
            self._twin_counts |= {(name, batch.id): len(group) - 1 for batch in group}
            if any(not batch.ended or batch.latest_end >= self.since[name] for batch in group):
                self._muted.update(batch.id for batch in group if batch.id in self._standards.acknowledged)
            if unsettled := [batch for batch in group if batch.id not in self._standards.acknowledged]:
                self._twins[name, unsettled[-1].id] = unsettled[:-1]

    def _facts(self, account: str, pipeline: str | None, batch: Batch) -> dict[str, Any]:
        key, now = (account, batch.id), self._clocks[account]
        facts = batch_facts(batch, account, pipeline, self._unmoved_since.get(key), now, len(self._twins.get(key, ())))
        # Some providers call a batch running while it waits in their queue.
        counts_move = self._accounts[account].provider.counts_move
        if counts_move and batch.state is State.RUNNING and batch.succeeded == 0 and not batch.failed:
            facts["queued"] = True
        facts["in_job"] = self._is_in_job(account, batch)
        if (due := self._due(account, pipeline, batch)) and due <= now and not self._is_collected(account, batch):
            facts[UNCOLLECTED] = None if self._standards.records.problem else True
        return facts

    def _judge_batch(self, account: str, pipeline: str | None, batch: Batch) -> list[HealthRule]:
        facts, subject = self._facts(account, pipeline, batch), Subject("batch", account, batch.id)
        fired = list(self._standards.rules.fired("batch", facts, self._inputs[pipeline]))
        # Cancelling a batch is not a recovery.
        if not fired and not batch.was_cancelled:
            self.clear[subject] = batch
        for rule in fired:
            beyond_lookback = batch.ended and batch.latest_end < self._clocks[account] - self._lookback
            is_old = subject in self._awaited or (beyond_lookback and (subject, rule.id) in self._standards.notified)
            if rule.id in self._collection_rules or not is_old:
                shown = safe_to_show(batch)
                self.findings.append(finding := self._batch_finding(rule, account, pipeline, shown))
                if rule.diagnose or shown.errors != batch.errors:
                    self.to_diagnose[finding] = batch, rule
        return fired

    def _batch_finding(self, rule: HealthRule, account: str, pipeline: str | None, batch: Batch) -> Finding:
        twins = self._twins.get((account, batch.id), ())
        kept_until = results_kept_until(batch, self._accounts[account].provider.keeps_results_days)
        words = self._facts(account, pipeline, batch) | batch_words(batch, self._clocks[account], twins, kept_until)
        finding = self._finding(rule, words, account, pipeline, batch=batch, command=advice.command(account, batch))
        return replace(finding, open=True) if rule.id in self._collection_rules else finding

    def _judge_pool(self, view: View, pipeline: str | None, batches: list[Batch], reported: list[HealthRule]) -> None:
        facts, account = pool_facts(batches), view.account.name
        fired = list(self._standards.rules.fired("pool", facts, self._inputs[pipeline]))
        failing = {batch.id for batch in batches if batch.lost}
        self.failing[account] |= failing
        # Failures that merely left the lookback are not a recovery.
        if not fired and facts["lost"] and not view.problem:
            self.clear[Subject("pool", account, pipeline)] = fill(
                "{lost_pct:percent} of requests have failed now.", facts
            )
        for rule in fired:
            covered = (
                Status(each.severity).rank <= Status(rule.severity).rank
                for each in reported
                if each.group == rule.group
            )
            if rule.group is None or not any(covered):
                most_lost = max(batches, key=lambda batch: batch.lost or 0)
                finding = self._finding(rule, facts, account, pipeline, command=advice.command(account, most_lost))
                self.findings.append(finding)
                if failing and any(check.facts_read("pool") & {"lost", "lost_pct"} for check in rule.when):
                    self.blamed[finding] = failing

    def _judge_pipelines(self) -> None:
        latest = self._newest_batches()
        for name, pipeline in self._standards.pipelines.items():
            if pipeline.expected_every_hours is None:
                continue
            subject = Subject("pipeline", pipeline.match.account, name)
            newest, now = latest.get(name, (None, 0))
            facts = pipeline_facts(name, pipeline.expected_every_hours, newest, now)
            fired = list(self._standards.rules.fired("pipeline", facts, self._inputs[name]))
            if not fired:
                self.clear[subject] = f"It submits again: {facts['last_seen']}."
            elif not self.is_hidden(subject):
                self.findings += (self._finding(rule, facts, subject.account, name) for rule in fired)

    def _newest_batches(self) -> dict[str, tuple[Batch, float]]:
        """Of the pipelines with a schedule, each with the time on its provider's clock."""
        newest: dict[str, tuple[Batch, float]] = {}
        for view in self._views:
            now = self._clocks[account := view.account.name]
            for batch in view.batches:
                for name in self._placer.place(batch, account).expected_by:
                    if name not in newest or batch.created_at - now > newest[name][0].created_at - newest[name][1]:
                        newest[name] = batch, now
        return newest

    def _finding(
        self,
        rule: HealthRule,
        facts: Mapping[str, Any],
        account: str | None,
        pipeline: str | None,
        *,
        batch: Batch | None = None,
        command: str | None = None,
    ) -> Finding:
        words = {**self._inputs[pipeline], **facts}
        capped = pipeline is not None and self._standards.pipelines[pipeline].max_severity == "WARNING"
        return Finding(
            batch_id=batch.id if batch else None,
            rule=rule.id,
            severity=Status.WARNING if capped else Status(rule.severity),
            message=fill(rule.message, words),
            next_step=fill(rule.advice, words),
            command=command,
            scope=rule.scope,
            account=account,
            pipeline=pipeline,
            whose=advice.whose(account, batch, pipeline),
            open=not batch.ended if batch else rule.scope == "pipeline",
        )


def safe_to_show(batch: Batch) -> Batch:
    """With its errors cut so that they cannot repeat any request."""
    return batch.with_error_messages(lambda messages: screened(messages, None))


def blind_spots(view: View, records: Records) -> Iterator[Finding]:
    name = view.account.name

    def finding(scope: Scope, rule: str, message: str, next_step: str, batch_id: str | None = None) -> Finding:
        return Finding(
            batch_id=batch_id,
            rule=rule,
            severity=Status.UNREACHABLE if scope == "account" else Status.WARNING,
            message=message,
            next_step=next_step,
            command=advice.verify_command(name, batch_id) if batch_id else f"batch-sentinel check --account {name}",
            scope=scope,
            account=name,
            whose=advice.whose(name),
            open=scope == "account",
        )

    if view.problem:
        read = f"Only {counted(len(view.batches), 'batch', 'batches')} could be read; the rest are unknown."
        extent = read if view.batches else "Its batches could not be read, so their health is unknown."
        failure = view.problem.failure
        yield finding("account", str(failure), f"{extent} {view.problem}.", view.account.fix_for(view.problem))
    elif view.unswept:
        yield finding(
            "listing",
            "old_batches_unread",
            f"Its recent batches were judged, but an older one may be unfinished. {view.unswept}.",
            "Let the sentinel run again. In Kestra, or with --state or --notify, it continues where it stopped.",
        )
    if records.problem:
        unjudged = f"Abandoned jobs and uncollected results could not be detected. {records.problem}."
        yield finding("listing", "records_unread", unjudged, "Fix that, and let the sentinel run again.")
    check_it = "Check it in the provider's console."
    for item in view.odd_items:
        if item.batch_id:
            yield finding(
                "batch", "unreadable_batch", f"It could not be judged. {item.problem}.", check_it, item.batch_id
            )
    if nameless := [item for item in view.odd_items if not item.batch_id]:
        entries = counted(len(nameless), "entry", "entries")
        yield finding(
            "listing",
            "unreadable_batch",
            f"{entries} in the list could not be judged. {nameless[0].problem}.",
            check_it,
        )
    for batch_id in view.vanished:
        gone = "It had not ended when last seen, and the provider no longer shows it."
        yield finding(
            "batch", "batch_vanished", gone, "Find out whether it was deleted, or the key's project changed.", batch_id
        )


def seen_again(view: View) -> dict[Subject, str]:
    return {} if view.problem else {Subject("account", view.account.name): "The account can be read again."}


def hides(view: View, subject: Subject) -> bool:
    if subject.account not in (None, view.account.name):
        return False
    if view.problem:
        return True
    return subject.scope == "batch" and subject.name in [*view.vanished, *(item.batch_id for item in view.odd_items)]
