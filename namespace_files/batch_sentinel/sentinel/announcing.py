"""The news of a run as one message."""

import hashlib

from .. import advice
from ..notify.message import Item, Message
from .news import News, Recovery
from .report import Finding, Subject, worst

RECOVERED = "RECOVERED"


def message(news: News, link: str | None) -> Message:
    findings = sorted([*news.new, *news.reminders], key=lambda finding: finding.severity.rank)
    severity = worst(finding.severity for finding in findings) if findings else RECOVERED
    parts = {"new": len(news.new), "still open": len(news.reminders), "recovered": len(news.recoveries)}
    reminders = set(news.reminders)
    return Message(
        severity=severity,
        title=f"Batch Sentinel {severity}: " + ", ".join(f"{count:,} {name}" for name, count in parts.items() if count),
        items=[*(item(finding, finding in reminders) for finding in findings), *map(_recovered, news.recoveries)],
        dedup_key=_dedup_key(news, findings),
        link=link,
    )


def item(finding: Finding, reminder: bool = False) -> Item:
    label = f"{finding.severity}{', still open' if reminder else ''}"
    heading = f"{label}: {_named(finding.subject, finding.whose)} [{finding.rule}]"
    return Item(heading, f"{finding.message}\nNext: {finding.next_step}", finding.command)


def _recovered(recovery: Recovery) -> Item:
    return Item(f"Cleared: {_named(recovery.subject, recovery.whose)} [{', '.join(recovery.rules)}]", recovery.message)


def _named(subject: Subject, whose: str) -> str:
    return f"{subject.name} ({whose})" if subject.scope == "batch" else whose


def _dedup_key(news: News, findings: list[Finding]) -> str:
    """Of what pages. Several causes get a key of their own, lest an open incident for one swallow the others."""
    paging = [finding for finding in findings if finding.pages] or findings
    causes = sorted({_cause(finding) for finding in [each for each in paging if each in news.new] or paging})
    if len(causes) == 1:
        return causes[0]
    return advice.dedup_key(None, hashlib.sha256(" ".join(causes).encode()).hexdigest()[:16])


def _cause(finding: Finding) -> str:
    return advice.dedup_key(
        finding.account, finding.batch_id or "/".join(filter(None, (finding.pipeline, finding.rule)))
    )
