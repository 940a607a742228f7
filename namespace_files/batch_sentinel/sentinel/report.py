"""A sentinel run as users get it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, NamedTuple

import msgspec

from ..text import counted, percent

Scope = Literal["account", "listing", "batch", "job", "pool", "pipeline"]
# A report is also a Kestra output, which must stay small.
MAX_ACKNOWLEDGEMENTS = 50


class Status(StrEnum):
    """The worst first."""

    CRITICAL = "CRITICAL"
    UNREACHABLE = "UNREACHABLE"
    WARNING = "WARNING"
    HEALTHY = "HEALTHY"
    LOW_VOLUME = "LOW_VOLUME"

    @property
    def rank(self) -> int:
        return list(Status).index(self)

    @property
    def pages(self) -> bool:
        return self in (Status.CRITICAL, Status.UNREACHABLE)


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=lambda status: status.rank)


class Subject(NamedTuple):
    """What a finding is about. `name` is a batch's or a job's id, or the pipeline of a pool."""

    scope: Scope
    account: str | None
    name: str | None = None

    @property
    def id(self) -> str | None:
        """By which it can be acknowledged."""
        return self.name if self.scope in ("batch", "job") else None


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    batch_id: str | None = None
    job_id: str | None = None  # Only for a finding about a job as a whole.
    rule: str
    severity: Status
    message: str
    next_step: str
    command: str | None = None
    scope: Scope
    account: str | None
    pipeline: str | None = None
    whose: str
    # Whether anyone can still change the outcome. Only then is a reminder of use.
    open: bool

    @property
    def pages(self) -> bool:
        return self.severity.pages

    @property
    def subject(self) -> Subject:
        return Subject(self.scope, self.account, self.batch_id or self.job_id or self.pipeline)


class AccountReport(msgspec.Struct, frozen=True):
    account: str
    status: Status
    batches: int
    whole: bool  # False if part of the account could not be read.


class AcknowledgementReport(msgspec.Struct, frozen=True):
    batch_id: str
    reason: str
    until: str


class Report(msgspec.Struct, frozen=True, kw_only=True):
    status: Status
    judged_at: str
    lookback_hours: float
    batches: int  # Created or ended within the lookback, or unfinished.
    completed: int
    running: int
    # These three are over the completed batches that were created within the lookback.
    requests: int
    failed_requests: int
    failed_pct: float
    acknowledged: int
    # Those that mute something in this run, the first to expire first, and how many more there are.
    acknowledgements: list[AcknowledgementReport] = []
    acknowledgements_omitted: int = 0
    ignored: int
    accounts: list[AccountReport]
    findings: list[Finding]
    # With alert memory: how many findings are new, and due for a reminder, and how many problems have cleared.
    news: dict[str, int] = {}
    # Problems that do not affect the status, such as a message that was not delivered.
    notes: list[str] = []

    def __bool__(self) -> bool:
        """So that `if check()` is true only if all is well."""
        return self.status in (Status.HEALTHY, Status.LOW_VOLUME)

    @property
    def acknowledgement_lines(self) -> list[str]:
        lines = [
            f"{each.batch_id} is acknowledged until {each.until}. Reason: {each.reason}"
            for each in self.acknowledgements
        ]
        if omitted := self.acknowledgements_omitted:
            lines.append(f"{counted(omitted, 'more batch is', 'more batches are')} acknowledged.")
        return lines

    @property
    def headline(self) -> str:
        if not self.batches and all(account.status is Status.UNREACHABLE for account in self.accounts):
            return "No batch could be read, so their health is unknown."
        seen = f"{counted(self.batches, 'batch', 'batches')} in the last {self.lookback_hours:g} h"
        others = self.batches - self.completed - self.running
        stopped = f", {others:,} failed, expired or cancelled" if others else ""
        parts = [f"{seen}: {self.completed:,} completed, {self.running:,} running{stopped}."]
        muted = {"acknowledged or repaired": self.acknowledged, "ignored": self.ignored}
        if any(muted.values()):
            parts.append(f"Not judged: {', '.join(f'{count:,} {name}' for name, count in muted.items() if count)}.")
        if self.requests:
            failed = f"{self.failed_requests:,} of {counted(self.requests, 'request')}"
            parts.append(f"{failed} in completed batches failed ({percent(self.failed_pct)}).")
        if partial := [account.account for account in self.accounts if not account.whole]:
            parts.append(f"Not everything could be read in: {', '.join(partial)}.")
        return " ".join(parts)
