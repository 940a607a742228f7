"""`check`, `verify`, `collect` and `run` as functions. The command line is these with options."""

import os
from collections.abc import Callable, Mapping
from collections.abc import Collection as Names
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from . import settings as settings_file
from .clock import Clock, SystemClock
from .errors import Failure, ProviderError, UsageError
from .inputs import checked, read_secrets, require_writable, with_tolerance
from .jobs import local_traces, state_folder
from .jobs.order import read_answer, read_key
from .jobs.policy import Policy
from .jobs.progress import JobProgress
from .model.batch import read_batch_id
from .providers.account import require_a_key
from .providers.base import Source
from .records import Collection, JobVerdict, Verdict
from .reports.history import Entry, remember
from .results.collector import Collector
from .results.folder import check_output_folder
from .results.jsonl import Progress, no_progress
from .results.summary import Summary
from .results.tolerance import Tolerance
from .rules.catalog import Catalog
from .sentinel.acknowledgements import Acknowledgement
from .sentinel.report import Report
from .settings.pipelines import Thresholds
from .times import MINUTE, parse_duration
from .verification.candidates import Candidate, candidates, possible_owners, where_events_arrive, with_checks
from .verification.polls import find
from .verification.receipt import read as read_receipt
from .verification.watch import watch

__all__ = ["Collection", "JobVerdict", "Report", "Verdict", "check", "collect", "run", "verify"]

StrPath = str | os.PathLike[str]
_DEFAULT = Thresholds()
_DOWNLOAD_RETRY_SECONDS = MINUTE


@checked
def check(
    *,
    account: str | None = None,
    lookback_hours: float = _DEFAULT.lookback_hours,
    expiry_warning_hours: float = _DEFAULT.expiry_warning_hours,
    warning_failed_request_pct: float = _DEFAULT.warning_failed_request_pct,
    critical_failed_request_pct: float = _DEFAULT.critical_failed_request_pct,
    state: StrPath | None = None,
    notify: bool = False,
    config: StrPath | None = None,
    secrets: Mapping[str, str] | None = None,
    clock: Clock | None = None,
) -> Report:
    """One sentinel run. An account that cannot be read is a status; a wrong call raises UsageError."""
    # Only the functions that use them wait for the sentinel and for jobs to load.
    from .sentinel.run import Sentinel
    from .sentinel.state_file import check_locally

    secrets, clock = read_secrets(secrets), clock or SystemClock()
    thresholds = Thresholds(
        lookback_hours=lookback_hours,
        expiry_warning_hours=expiry_warning_hours,
        warning_failed_request_pct=warning_failed_request_pct,
        critical_failed_request_pct=critical_failed_request_pct,
    )
    sentinel = Sentinel(settings_file.load(_path(config), secrets), secrets, _catalog(config), clock, _path(config))
    now = clock.now()
    repaired, redone = (
        {name: Acknowledgement(why, now, until) for name, (why, until) in found.items()}
        for found in (state_folder.repaired(now), state_folder.repaired(now, by_any_key=True))
    )
    records = local_traces.in_state_folder(sentinel.settings.open_accounts(secrets, account))
    sentinel = replace(sentinel, redone=redone, records=records)
    return check_locally(sentinel, thresholds, account, _path(state), notify=notify, repaired=repaired)


@checked
def verify(
    batch_id: str,
    *,
    account: str | None = None,
    contract: str | Path | None = None,
    started_at: datetime | str | float | None = None,
    max_unusable_pct: float | str | None = None,
    accept: str | Names[str] | None = None,
    answer_schema: str | Path | Mapping[str, Any] | None = None,
    checks: str | Names[str] | None = None,
    pipeline: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    requests: StrPath | None = None,
    out: StrPath | None = None,
    receipt: StrPath | None = None,
    once: bool = False,
    timeout: timedelta | str | float | None = None,
    config: StrPath | None = None,
    secrets: Mapping[str, str] | None = None,
    clock: Clock | None = None,
    on_pending: Callable[[Verdict, float], None] | None = None,
    progress: Progress | None = None,
) -> Verdict:
    """Waits for the verdict, or with `once` polls once. A verdict is true only if it is VERIFIED."""
    secrets, clock = read_secrets(secrets), clock or SystemClock()
    settings = settings_file.load(_path(config), secrets)
    usual = settings.pipeline(pipeline)
    found = candidates(
        batch_id,
        settings.open_accounts(secrets, account),
        _catalog(config),
        account_named=account is not None,
        contract=None if contract is None else str(contract),
        started_at=None if started_at is None else str(started_at),
        inputs=with_tolerance(inputs, max_unusable_pct, accept),
        timeout=_seconds(timeout),
        config=_path(config),
        pipeline=pipeline,
        defaults=usual.tolerance,
    )
    found, own = with_checks(
        found, usual.with_checks(answer_schema, checks), given=answer_schema is not None or bool(checks)
    )
    collector = Collector(
        requests=_path(requests),
        out=_path(out),
        progress=progress or no_progress,
        retry_seconds=0 if once else _DOWNLOAD_RETRY_SECONDS,
        prices=settings.prices,
        checks=own,
    )
    found, collector = _with_what_was_submitted(where_events_arrive(found, receiving=False), collector)
    collector.require_requests_for_checks(each.account.provider for each in found)
    # Check the paths now, rather than after a day of waiting.
    given = [Path(each) for each in (collector.requests, config, contract, own.schema_file) if each]
    if out:
        require_writable(Path(out))
        check_output_folder(Path(out), found[0].intent.batch_id, [*given, *([Path(receipt)] if receipt else [])])
    if receipt:
        require_writable(Path(receipt).parent)
        _require_spare(Path(receipt), [*given, Path(settings_file.FILE_NAME)])
    tell = on_pending or (lambda _verdict, _pause: None)
    last = watch(found, collector, clock, once=once, on_pending=lambda so_far, nap: tell(Verdict.of(so_far, None), nap))
    if receipt:
        _require_spare(Path(receipt), [])  # The file may have appeared during the wait.
        last.receipt.write(Path(receipt))
    verdict = last.verdict
    if verdict.batch and verdict.results:
        owner = last.candidate.account
        remember(Entry.of(owner, verdict.batch, verdict.results, settings.pipelines, clock.now(), pipeline))
    if verdict.batch and (verdict or verdict.results):
        local_traces.note_collected(last.candidate.account, verdict.batch.id)
    if verdict and (_settles_its_work(verdict.results) if verdict.results else verdict.contract.level == "succeeded"):
        state_folder.note_verified(last.candidate.account, verdict.batch_id, clock.now())
    return Verdict.of(verdict, out if verdict.results else None)


@checked
def collect(
    batch_id: str,
    *,
    out: StrPath,
    account: str | None = None,
    requests: StrPath | None = None,
    max_unusable_pct: float | str | None = None,
    accept: str | Names[str] | None = None,
    answer_schema: str | Path | Mapping[str, Any] | None = None,
    checks: str | Names[str] | None = None,
    pipeline: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    secrets: Mapping[str, str] | None = None,
    clock: Clock | None = None,
    progress: Progress | None = None,
) -> Collection:
    """Downloads and reconciles a batch that has ended, in any way. Raises ProviderError if it cannot be read."""
    batch_id, secrets, clock = read_batch_id(batch_id), read_secrets(secrets), clock or SystemClock()
    settings = settings_file.load(_path(config), secrets)
    usual = settings.pipeline(pipeline)
    tolerance = Tolerance.from_inputs(usual.tolerance | with_tolerance(inputs, max_unusable_pct, accept))
    own = usual.with_checks(answer_schema, checks)
    accounts = settings.open_accounts(secrets, account)
    accounts = accounts if account else possible_owners(batch_id, accounts)
    require_a_key(accounts)
    owner, readback = find(batch_id, accounts, clock, _path(requests))
    if problem := readback.problem:
        raise ProviderError(problem.failure, f"{problem.message}. {problem.fix}")
    batch = owner.provider.describe(readback.value)
    if batch.id != owner.own_id(batch_id):
        raise ProviderError(Failure.UNREADABLE, "The provider answered with another batch")
    known = state_folder.known_requests(owner, batch.id)
    collector = Collector(
        requests=known.file if known and not requests else _path(requests),
        outline=known.outline if known and not requests else None,
        digests=known.digests if known else (),
        job=local_traces.job_with(batch.id),
        out=Path(out),
        progress=progress or no_progress,
        retry_seconds=_DOWNLOAD_RETRY_SECONDS,
        prices=settings.prices,
        checks=own,
    )
    collector.require_requests_for_checks([owner.provider])
    with owner.connect(clock) as connection:
        summary = collector.collect(owner.provider, connection, batch, tolerance.accept)
    remember(Entry.of(owner, batch, summary, settings.pipelines, clock.now(), pipeline))
    local_traces.note_collected(owner, batch.id)
    collection = tolerance.applied_to(summary, owner.name)
    if collection and _settles_its_work(summary):
        state_folder.note_verified(owner, batch.id, clock.now())
    return Collection.of(collection, out)


@checked
def run(
    file: StrPath,
    *,
    out: StrPath,
    key: str | None = None,
    account: str | None = None,
    model: str | None = None,
    pipeline: str | None = None,
    metadata: Mapping[str, str] | None = None,
    max_unusable_pct: float | str | None = None,
    accept: str | Names[str] | None = None,
    answer_schema: str | Path | Mapping[str, Any] | None = None,
    checks: str | Names[str] | None = None,
    retries: int | None = None,
    raise_max_tokens: int | None = None,
    trial: int | None = None,
    max_batch_requests: int | None = None,
    max_enqueued_tokens: int | None = None,
    budget: float | str | None = None,
    timeout: timedelta | str | float | None = None,
    again: bool = False,
    adopt: str | None = None,
    once: bool = False,
    dry_run: bool = False,
    config: StrPath | None = None,
    secrets: Mapping[str, str] | None = None,
    clock: Clock | None = None,
    on_progress: Callable[[JobProgress], None] | None = None,
) -> JobVerdict:
    """Takes a request file of any size to one verdict, which is true only if it is VERIFIED. The same call resumes."""
    from .jobs.local import LocalJob

    secrets, clock = read_secrets(secrets), clock or SystemClock()
    settings, seconds = settings_file.load(_path(config), secrets), _seconds(timeout)
    policy = Policy.read(
        settings,
        pipeline=pipeline,
        metadata=metadata,
        max_unusable_pct=max_unusable_pct,
        accept=accept,
        answer_schema=answer_schema,
        checks=checks,
        retries=retries,
        raise_max_tokens=raise_max_tokens,
        trial=trial,
        max_batch_requests=max_batch_requests,
        max_enqueued_tokens=max_enqueued_tokens,
        budget=budget,
    )
    job = LocalJob(
        file=Path(file),
        out=Path(out),
        settings=settings,
        accounts=settings.open_accounts(secrets, account),
        key=read_key(key),
        model=model,
        again=again,
        adopt=read_answer(again, adopt),
        policy=msgspec.structs.replace(policy, deadline=None if seconds is None else clock.now() + seconds),
        catalog=_catalog(config),
        clock=clock,
        report=on_progress or (lambda _progress: None),
    )
    require_writable(Path(out))
    verdict = job.preview() if dry_run else job.run(once=once)
    return JobVerdict.of(verdict, out if verdict.results else None)


def _seconds(timeout: timedelta | str | float | None) -> float | None:
    given = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    return None if given is None else parse_duration(str(given), "timeout")


def _settles_its_work(summary: Summary) -> bool:
    """Nothing is left to retry, and it is no part of a job, which vouches for its batches itself."""
    return not (summary.retry or summary.job)


def _with_what_was_submitted(found: list[Candidate], collector: Collector) -> tuple[list[Candidate], Collector]:
    """If we submitted the batch, our record supplies what the caller left out."""
    for each in found:
        if known := state_folder.known_requests(each.account, each.intent.batch_id):
            recorded = {name: value for name, value in known.intent.items() if name in each.judge.contract.inputs}
            intent = msgspec.structs.replace(each.intent, inputs=recorded | each.intent.inputs)
            if each.judge.needs(Source.RESULTS) and not collector.requests:
                collector = replace(collector, requests=known.file, outline=known.outline)
            lost = "request_count" in known.intent and not (known.file or known.outline)
            collector = replace(collector, digests=known.digests, job=local_traces.job_with(intent.batch_id))
            return [replace(each, intent=intent, needs_requests=lost)], collector
    return found, collector


def _require_spare(receipt: Path, inputs: list[Path]) -> None:
    if receipt.is_dir() or receipt.resolve() in map(Path.resolve, inputs) or receipt.suffix == ".jsonl":
        raise UsageError(f"Cannot write the receipt to {receipt}: that is a folder, an input or a JSONL file.")
    if os.path.exists(receipt) and not _is_empty_or_a_receipt(receipt):  # noqa: PTH110
        raise UsageError(
            f"{receipt} is not an earlier receipt, and would be overwritten. Move it, or name another file."
        )


def _is_empty_or_a_receipt(path: Path) -> bool:
    try:
        return path.is_file() and (not path.stat().st_size or bool(read_receipt(path)))
    except UsageError:
        return False


def _path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(given)


def _catalog(config: StrPath | None) -> Catalog:
    return Catalog(settings_file.contracts_folder(_path(config)))
