"""From views of the accounts to findings and a status. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import asdict

from .. import advice
from ..providers.batch import Batch, State
from ..rules.health import HealthRule, HealthRules, fill
from ..settings import Pipeline
from ..thresholds import Thresholds
from ..times import HOUR, iso
from . import blind_spots
from .facts import batch_facts, batch_words, pipeline_facts, pool_facts
from .pipelines import counts_as, pipeline_of
from .report import AccountReport, Finding, Report, Status, Subject, worst
from .survey import View


@dataclass(frozen=True, kw_only=True)
class Standards:
    """What batches are held to."""

    rules: HealthRules
    thresholds: Thresholds
    pipelines: Mapping[str, Pipeline] = field(default_factory=dict)
    acknowledged: Collection[str] = ()
    # By account. A batch that ended since then is in view even beyond the lookback: nobody has heard of it yet.
    told_until: Mapping[str, float] = field(default_factory=dict)


class Assessment:
    """`unmoved_since` has, by account and id, when a running batch was first seen at its present count."""

    def __init__(
        self, views: Sequence[View], standards: Standards, unmoved_since: Mapping[tuple[str, str], float], now: float
    ) -> None:
        self._views, self._standards, self._unmoved_since, self._now = views, standards, unmoved_since, now
        self._since = now - standards.thresholds.lookback_hours * HOUR
        self._inputs: dict[str | None, dict[str, Any]] = {None: asdict(standards.thresholds)}
        for name, pipeline in standards.pipelines.items():
            self._inputs[name] = asdict(pipeline.thresholds(standards.thresholds))
        self.findings: list[Finding] = []
        # What was seen to be in order, with its batch or a sentence that says so.
        self.clear: dict[Subject, Batch | str] = {}
        # The batch behind each finding that wants its commonest error looked up.
        self.to_diagnose: dict[Finding, Batch] = {}
        # The pooled batches with failures: by account, and for each finding on a pool's failures.
        self.failing: dict[str, set[str]] = defaultdict(set)
        self.blamed: dict[Finding, set[str]] = {}
        self._in_view: dict[str, list[Batch]] = {}
        self._pooled: list[Batch] = []
        self._muted = {"acknowledged": 0, "ignored": 0}
        for view in views:
            self._judge_account(view)
        self._judge_pipelines()
        self.findings.sort(key=lambda finding: finding.severity.rank)

    def is_hidden(self, subject: Subject) -> bool:
        """Whether this run could not see the subject, so that nothing is known of it either way."""
        return any(blind_spots.hides(view, subject) for view in self._views)

    def report(self) -> Report:
        accounts = [
            AccountReport(name, self._status(name, batches), len(batches), view.problem is None)
            for view, (name, batches) in zip(self._views, self._in_view.items(), strict=True)
        ]
        batches, pool = [batch for each in self._in_view.values() for batch in each], pool_facts(self._pooled)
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
            acknowledged=self._muted["acknowledged"],
            ignored=self._muted["ignored"],
            accounts=accounts,
            findings=self.findings,
        )

    def _status(self, account: str, batches: list[Batch]) -> Status:
        calm = Status.HEALTHY if batches else Status.LOW_VOLUME
        return worst([calm, *(finding.severity for finding in self.findings if finding.account == account)])

    def _judge_account(self, view: View) -> None:
        name, standards = view.account.name, self._standards
        self.findings += (each for each in blind_spots.findings(view) if each.batch_id not in standards.acknowledged)
        self.clear |= blind_spots.clear(view)
        since = min(self._since, standards.told_until.get(name, self._since))
        self._in_view[name] = [batch for batch in view.batches if not batch.ended or batch.latest_end >= since]
        pools: dict[str | None, list[Batch]] = defaultdict(list)
        spoken: dict[str | None, list[HealthRule]] = defaultdict(list)
        for batch in self._in_view[name]:
            pipeline = pipeline_of(batch, name, standards.pipelines)
            if pipeline and standards.pipelines[pipeline].ignore:
                self._muted["ignored"] += 1
            elif batch.id in standards.acknowledged:
                self._muted["acknowledged"] += 1
            else:
                fired = self._judge_batch(name, pipeline, batch)
                if batch.state is State.COMPLETED and batch.created_at >= self._since:
                    pools[pipeline].append(batch)
                    spoken[pipeline] += fired
        for pipeline, batches in pools.items():
            self._pooled += batches
            self._judge_pool(view, pipeline, batches, spoken[pipeline])

    def _judge_batch(self, account: str, pipeline: str | None, batch: Batch) -> list[HealthRule]:
        facts = batch_facts(batch, account, pipeline, self._unmoved_since.get((account, batch.id)), self._now)
        fired = list(self._standards.rules.fired("batch", facts, self._inputs[pipeline]))
        # Giving up on a batch is no recovery.
        if not fired and batch.state not in (State.CANCELLING, State.CANCELLED):
            self.clear[Subject("batch", account, batch.id)] = batch
        for rule in fired:
            words = facts | batch_words(batch, self._now)
            finding = self._note(rule, words, account, pipeline, batch=batch, command=advice.command(account, batch))
            if rule.diagnose:
                self.to_diagnose[finding] = batch
        return fired

    def _judge_pool(self, view: View, pipeline: str | None, batches: list[Batch], spoken: list[HealthRule]) -> None:
        facts, account = pool_facts(batches), view.account.name
        fired = list(self._standards.rules.fired("pool", facts, self._inputs[pipeline]))
        failing = {batch.id for batch in batches if batch.lost}
        self.failing[account] |= failing
        # Failures that merely left the lookback are no recovery.
        if not fired and facts["lost"] and not view.problem:
            self.clear[Subject("pool", account, pipeline)] = fill(
                "{lost_pct:percent} of requests have failed now.", facts
            )
        for rule in fired:
            told = (
                Status(each.severity).rank <= Status(rule.severity).rank for each in spoken if each.group == rule.group
            )
            if rule.group is None or not any(told):
                most_lost = max(batches, key=lambda batch: batch.lost or 0)
                finding = self._note(rule, facts, account, pipeline, command=advice.command(account, most_lost))
                if failing and any(check.facts_read("pool") & {"lost", "lost_pct"} for check in rule.when):
                    self.blamed[finding] = failing

    def _judge_pipelines(self) -> None:
        for name, pipeline in self._standards.pipelines.items():
            if pipeline.expected_every_hours is None:
                continue
            subject = Subject("pipeline", pipeline.match.account, name)
            newest = max(self._batches_of(pipeline), key=lambda batch: batch.created_at, default=None)
            facts = pipeline_facts(name, pipeline.expected_every_hours, newest, self._now)
            fired = list(self._standards.rules.fired("pipeline", facts, self._inputs[name]))
            if not fired:
                self.clear[subject] = f"It submits again: {facts['last_seen']}."
            elif not self.is_hidden(subject):
                for rule in fired:
                    self._note(rule, facts, subject.account, name)

    def _batches_of(self, pipeline: Pipeline) -> Iterator[Batch]:
        for view in self._views:
            yield from (
                batch
                for batch in view.batches
                if counts_as(pipeline, batch, view.account.name, self._standards.pipelines)
            )

    def _note(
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
        finding = Finding(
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
        self.findings.append(finding)
        return finding
