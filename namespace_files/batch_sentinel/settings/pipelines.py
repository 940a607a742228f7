"""A pipeline: which batches it has, and the limits by which they are judged."""

from collections.abc import Iterable, Iterator, Mapping
from math import inf, nextafter
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from .. import documents
from ..checks import Checks, program_problem, schema_problem
from ..documents import Problems
from ..providers import PROVIDERS
from ..text import choose_from, one_line
from .accounts import AccountSettings
from .destinations import PagerDuty
from .sections import MAX_HOURS, Hours, SecretName, Section

MAX_RETRIES = 20


class Thresholds(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    lookback_hours: float = 48
    expiry_warning_hours: float = 4
    warning_failed_request_pct: float = 2.0
    critical_failed_request_pct: float = 10.0
    # Lower warns sooner, and wakes people for providers that work in bursts. docs/on-call.md has the trade-off.
    stall_hours: float = 10

    def problems(self) -> Iterator[str]:
        for name in ("lookback_hours", "stall_hours"):
            if not 0 < getattr(self, name) <= MAX_HOURS:
                yield f"{name} is {getattr(self, name):g}. It must be above 0, and at most {MAX_HOURS}."
        if not 0 <= self.expiry_warning_hours <= MAX_HOURS:
            yield f"expiry_warning_hours is {self.expiry_warning_hours:g}. It must be from 0 to {MAX_HOURS}."
        for name in ("warning_failed_request_pct", "critical_failed_request_pct"):
            if not 0 < getattr(self, name) <= 100:
                yield (
                    f"{name} is {getattr(self, name):g}. It must be above 0, and at most 100. "
                    "To be alerted of any failure, use a small share such as 0.0001."
                )
        if self.warning_failed_request_pct > self.critical_failed_request_pct:
            yield (
                f"warning_failed_request_pct ({self.warning_failed_request_pct:g}) is above "
                f"critical_failed_request_pct ({self.critical_failed_request_pct:g}). "
                "Lower the warning threshold, or raise the critical one."
            )


class Match(Section, frozen=True):
    """Every member that is given must match. The model and the metadata's values are glob patterns."""

    account: str | None = None
    endpoint: str | None = None
    model: str | None = None
    min_requests: int | None = None
    max_requests: int | None = None
    metadata: dict[str, str] = {}


class Pipeline(Section, frozen=True):
    match: Match = Match()  # Without it, the pipeline has only the batches that were submitted in its name.
    ignore: bool = False
    expiry_warning_hours: float | None = None
    warning_failed_request_pct: float | None = None
    critical_failed_request_pct: float | None = None
    stall_hours: float | None = None
    max_severity: Literal["WARNING", "CRITICAL"] = "CRITICAL"
    expected_every_hours: Hours | None = None
    collect_within_hours: Annotated[float, msgspec.Meta(gt=0, le=30 * 24)] | None = None
    allow_twins: bool = False
    slack: SecretName | None = None
    teams: SecretName | None = None
    pagerduty: PagerDuty | None = None
    # For a command or a flow that names the pipeline.
    max_unusable_pct: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None
    accept: list[Literal["truncated", "refused", "empty", "off_schema"]] | None = None
    answer_schema: str | dict[str, Any] | None = None  # A file, relative to the settings, or the schema itself.
    checks: list[str] = []
    retries: Annotated[int, msgspec.Meta(ge=0, le=MAX_RETRIES)] | None = None
    budget_usd: Annotated[float, msgspec.Meta(gt=0, le=10**12)] | None = None  # For each job.

    def with_checks(
        self, answer_schema: str | Path | Mapping[str, Any] | None, checks: str | Iterable[str] | None
    ) -> Checks:
        """The caller's schema replaces the pipeline's, and the caller's checks are added to its own."""
        more = [checks] if isinstance(checks, str) else checks or ()
        own = Path(self.answer_schema) if isinstance(self.answer_schema, str) else self.answer_schema
        return Checks.read(own if answer_schema is None else answer_schema, [*self.checks, *more])

    @property
    def tolerance(self) -> dict[str, Any]:
        """As inputs of a contract."""
        return {name: value for name in ("max_unusable_pct", "accept") if (value := getattr(self, name)) is not None}

    def thresholds(self, general: Thresholds) -> Thresholds:
        own = {name: value for name in general.__struct_fields__ if (value := getattr(self, name, None)) is not None}
        if self.max_unusable_pct:  # A loss that the pipeline accepts is no alarm, unless its own thresholds say so.
            beyond = min(nextafter(self.max_unusable_pct, inf), own.get("critical_failed_request_pct", 100))
            for name in ("warning_failed_request_pct", "critical_failed_request_pct"):
                own.setdefault(name, max(getattr(general, name), beyond))
        return msgspec.structs.replace(general, **own)


def pipeline_problems(path: documents.KeyPath, pipeline: Pipeline, accounts: Mapping[str, AccountSettings]) -> Problems:
    for index, program in enumerate(pipeline.checks):
        if problem := program_problem(program):
            yield (*path, "checks", index), f"this check {problem}"
    if isinstance(pipeline.answer_schema, dict) and (problem := schema_problem(pipeline.answer_schema)):
        yield (*path, "answer_schema"), problem
    match = pipeline.match
    if match.account is not None and match.account not in accounts:
        unknown = f"there is no account '{one_line(match.account, 60)}'."
        yield (*path, "match", "account"), f"{unknown} {choose_from(match.account, accounts)}"
        return
    providers = [PROVIDERS.get(entry.provider) for name, entry in accounts.items() if match.account in (None, name)]
    for member in ("endpoint", "model", "metadata"):
        if getattr(match, member) and all(provider and member not in provider.shows for provider in providers):
            yield (*path, "match", member), f"the provider shows no {member} on a batch, so this could never match."
    if match.max_requests is not None and (match.min_requests or 1) > match.max_requests:
        yield (*path, "match", "max_requests"), "no batch has a size in this range."
    if pipeline.ignore and pipeline != Pipeline(match=match, ignore=True):
        yield (*path, "ignore"), "an ignored pipeline has no other settings. Remove them, or remove this."
    for problem in pipeline.thresholds(Thresholds()).problems():
        yield path, problem
