"""Runs the example cases of a contract or of health rules: observations, a time, and the expected outcome."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec

from . import documents
from .errors import Failure, ProviderError, UsageError
from .model.answer import Outcome
from .providers import PROVIDERS
from .providers.account import Account
from .providers.base import Source
from .results.summary import UNKNOWN_ID, UNREADABLE, Summary, Tokens
from .rules.catalog import Catalog, is_health, merged
from .rules.checks import Member
from .rules.health import HealthRules
from .rules.jobs import ANY_PROVIDER, JobFacts
from .rules.judge import Judge
from .sentinel.assessment import Assessment, Standards
from .sentinel.facts import health_rules
from .sentinel.survey import View
from .settings.pipelines import Thresholds
from .text import choose_from
from .times import epoch_seconds, parse_time
from .verification.candidates import read_intent
from .verification.decision import Ruling, decide
from .verification.events import Event
from .verification.evidence import Observation, Poll, Problem
from .verification.job_receipt import decide_job

T = TypeVar("T")
_COUNTS = [*Outcome, UNKNOWN_ID, UNREADABLE]


class _File(Member, frozen=True):
    format: Literal[1]
    cases: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    given: dict[str, Any] = {}  # Defaults for each case.
    extends: str | None = None  # The id of another file in this folder, whose `given` this one builds on.


class _ExpectedVerdict(Member, frozen=True):
    verdict: str
    reason: str | None = None


class ContractCase(Member, frozen=True, kw_only=True):
    name: str
    now: str
    batch_id: str
    started_at: str | None = None
    inputs: dict[str, Any] = {}
    readback: dict[str, Any]
    error_file: dict[str, Any] = msgspec.field(default_factory=lambda: {"lines_seen": 0})
    results: dict[str, int] | None = None  # Counts by outcome.
    events: list[Event] | None = None
    unreadable: list[Source] = []
    expect: _ExpectedVerdict


class JobCase(Member, frozen=True, kw_only=True):
    name: str
    job: JobFacts
    inputs: dict[str, Any] = {}
    results: dict[str, int] | None = None
    expect: _ExpectedVerdict


class _ExpectedHealth(Member, frozen=True):
    status: str
    rules: list[str] = []


class HealthCase(Member, frozen=True, kw_only=True):
    name: str
    now: str
    provider: str = "openai"
    inputs: Thresholds = Thresholds()
    batch: dict[str, Any] = {}  # Defaults for each of the batches.
    batches: list[dict[str, Any]]
    unmoved_since: str | None = None
    expect: _ExpectedHealth


class CaseResult(NamedTuple):
    name: str
    problem: str | None


def run_cases(catalog: Catalog, name: str) -> Iterator[CaseResult]:
    """Raises UsageError if the rules or their cases do not load. The cases are in `cases/`, under the same name."""
    path = catalog.path_of(name)
    cases = path.parent / "cases" / path.name
    if is_health(path.stem):
        # The shipped cases are about the shipped rules, which a user's file is free to change.
        rules = health_rules((Catalog() if path in Catalog().files.values() else catalog).health_document(path))
        yield from (CaseResult(case.name, _try(_health_problem, rules, case)) for case in _read(cases, HealthCase))
    elif (judge := catalog.judge(name, thorough=True)).contract.provider == ANY_PROVIDER:
        yield from (CaseResult(case.name, _try(_job_problem, judge, case)) for case in _read(cases, JobCase))
    else:
        yield from (CaseResult(case.name, _try(_verdict_problem, judge, case)) for case in _read(cases, ContractCase))


def _read(path: Path, kind: type[T]) -> list[T]:
    if not path.exists():
        return []
    document = documents.load(path)
    given = document.get("given")
    if parent := documents.convert(document, _File).extends:
        inherited = documents.load(path.with_name(parent + path.suffix)).get("given")
        given = merged(inherited, given) if given else inherited
    return [documents.convert(merged(given, case), kind) for case in document["cases"]]


def _try(
    run: Callable[[Any, Any], str | None], rules: Judge | HealthRules, case: ContractCase | JobCase | HealthCase
) -> str | None:
    try:
        return run(rules, case)
    except (UsageError, ProviderError) as error:
        return str(error)


def _seconds(text: str, name: str) -> float:
    return epoch_seconds(parse_time(text, name)) or 0


def _verdict_problem(judge: Judge, case: ContractCase) -> str | None:
    now, started_at = _seconds(case.now, "now"), case.started_at and parse_time(case.started_at, "started_at")
    intent = read_intent(judge, case.batch_id, started_at, case.inputs)
    values: dict[Source, Any] = {
        Source.READBACK: case.readback,
        Source.ERROR_FILE: case.error_file,
        Source.EVENTS: case.events or [],
    }
    if case.results is not None:
        values[Source.RESULTS] = _summary(case.results, intent.inputs.get("accept", []))
    observations = {source: Observation(now, msgspec.to_builtins(value)) for source, value in values.items()}
    observations |= dict.fromkeys(case.unreadable, Observation(now, problem=Problem(Failure.UNAVAILABLE, "", "")))
    poll = Poll(account="example", at=now, observations=observations)
    if Source.READBACK not in case.unreadable:
        poll = poll.with_believed_events(judge.provider.describe(case.readback))
    return _difference(decide(judge, intent, judge.contract.timing.timeout_ms / 1000, None, poll).ruling, case)


def _job_problem(judge: Judge, case: JobCase) -> str | None:
    intent = read_intent(judge, case.job.id, None, case.inputs)
    summary = None if case.results is None else _summary(case.results, intent.inputs.get("accept", []))
    return _difference(decide_job(judge, intent, case.job, summary)[0], case)


def _difference(ruling: Ruling, case: ContractCase | JobCase) -> str | None:
    if ruling.verdict == case.expect.verdict and case.expect.reason in (None, ruling.reason):
        return None
    return (
        f"expected {case.expect.verdict} ({case.expect.reason or 'any reason'}), got {ruling.verdict} ({ruling.reason})"
    )


def _summary(counts: dict[str, int], accepted: list[str]) -> Summary:
    if unknown := sorted(counts.keys() - set(_COUNTS)):
        raise UsageError(f"'{unknown[0]}' is not an outcome. {choose_from(unknown[0], _COUNTS)}")
    requests = sum(counts.get(outcome, 0) for outcome in Outcome)
    return Summary(
        requests=requests,
        counts={str(name): counts.get(name, 0) for name in _COUNTS},
        accepted=accepted,
        unusable=requests - sum(counts.get(outcome, 0) for outcome in (Outcome.USABLE, *accepted)),
        retry=0,
        ids_checked=True,
        schemas_checked=True,
        unchecked_schemas=0,
        succeeded_lines=requests,
        errors=[],
        examples={},
        tokens=Tokens(0, 0),
        files={},
        digests=[],
    )


def _health_problem(rules: HealthRules, case: HealthCase) -> str | None:
    if case.provider not in PROVIDERS:
        raise UsageError(f"'{case.provider}' is not a provider. {choose_from(case.provider, PROVIDERS)}")
    account = Account(name="example", provider=PROVIDERS[case.provider], base_url="", secret_name="", key="")
    batches = [account.provider.describe(case.batch | batch) for batch in case.batches]
    since = case.unmoved_since and _seconds(case.unmoved_since, "unmoved_since")
    unmoved = {(account.name, batch.id): since for batch in batches if since}
    standards = Standards(rules=rules, thresholds=case.inputs)
    report = Assessment([View(account, batches)], standards, unmoved, _seconds(case.now, "now")).report()
    fired = sorted(finding.rule for finding in report.findings)
    if (report.status, fired) == (case.expect.status, sorted(case.expect.rules)):
        return None
    return f"expected {case.expect.status} {sorted(case.expect.rules)}, got {report.status} {fired}"
