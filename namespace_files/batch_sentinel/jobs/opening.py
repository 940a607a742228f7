"""How a run begins: a new job, the job that its key has, or a refusal."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..errors import UsageError
from ..model.answer import Outcome
from ..model.marks import PIPELINE_METADATA
from ..providers.account import Account
from ..text import counted
from ..times import iso, span
from ..verification.job_receipt import Stage, Stop
from .adoption import ALREADY_FINISHED, SAME_JOB_FOR
from .manifest import Manifest, Part, Round
from .order import Submission, account_for, preflight_for, require_settings
from .policy import Policy
from .record import REMEMBERED_FOR
from .sections import Section, Splitter
from .view import View

OTHER_CONTENT, DAMAGED_MANIFEST = "key_has_other_content", "damaged_manifest"


class Survey(msgspec.Struct, frozen=True):
    """A request file that passed preflight."""

    account: str
    digest: str
    sections: list[Section]


class Call(NamedTuple):
    """Which job a run is about, and a person's answer to an earlier run's question."""

    key: str
    named: bool
    again_for: str | None = None  # Names the request to submit again, which counts once.
    adopt: str | None = None
    retry_round: bool = False  # The answer is about a retry.


class Terms(NamedTuple):
    """What a front end calls its options."""

    key: str
    again: str
    anew: str  # The same, for a whole job.
    retries: str  # With a place for the number.
    raise_limit: str
    tolerance: str
    budget: str
    batch_size: str
    rerun: str


def survey(path: Path, accounts: list[Account], model: str | None, folder: Path) -> Survey | Submission:
    """Checks the file and writes its sections to `folder`, in one pass."""
    splitter = Splitter(folder, 1)
    if isinstance(found := preflight_for(path, accounts, splitter.add, model), Submission):
        return found
    return Survey(account_for(found, accounts).name, found.digest, splitter.close())


def fitted(policy: Policy, account: Account, most_tokens: int | None) -> Policy:
    """With the limits of the account and of its provider."""
    require_settings(account)
    fewest = account.provider.submission.min_requests if account.provider.submission else 1
    for name in ("max_batch_requests", "trial"):
        if (getattr(policy, name) or fewest) < fewest:
            raise UsageError(f"The input {name} must be at least {fewest}: {account.provider.title} takes no fewer.")
    most_tokens = policy.max_enqueued_tokens or most_tokens
    return msgspec.structs.replace(policy, min_batch_requests=fewest, max_enqueued_tokens=most_tokens)


def damaged(problem: str, terms: Terms) -> Stop:
    return Stop(
        DAMAGED_MANIFEST,
        f"{problem}. Nothing was sent. Restore it, or else remove it and {terms.rerun}: the job's batches are then "
        "found through the records of their submissions.",
        interrupted=True,
    )


def begin(
    found: Survey, stored: Manifest | None, call: Call, policy: Policy, terms: Terms, now: float
) -> tuple[Manifest, View] | Stop:
    if stored and stored.finished and now - stored.last_sent_at > REMEMBERED_FOR:
        stored = None
    view = View(started_at=now, earlier_retries=policy.retries, named=call.named, adopt=call.adopt)
    view.again_for, view.for_retry = call.again_for, call.retry_round
    if not (stored and stored.parts):
        if policy.trial and 0 < (rest := found.sections[0].requests - policy.trial) < policy.min_batch_requests:
            fewest = f"the provider takes no batch of fewer than {policy.min_batch_requests:,}"
            left = counted(rest, "request")
            way = "Make the trial smaller, or leave it out."
            return Stop("too_few_requests", f"The trial would leave {left}, and {fewest}. {way} Nothing was sent.")
        manifest = _new(found, call, policy, view)
        if stored and stored.digest == found.digest:  # It waited for the queue.
            manifest.queues, manifest.throttled = stored.queues, stored.throttled
        return manifest, view
    if view.again_for in stored.agains:
        view.again_for = None
    if view.adopt in [part.batch_id for part in stored.parts] and not stored.open_part:
        view.adopt = None
    if _is_replaced(stored, found, view):
        return _new(found, call, policy, view, replacing=stored), view
    if refusal := _refusal(stored, found, policy, view, terms):
        return refusal
    _resume(stored, policy, view)
    return stored, view


def _new(found: Survey, call: Call, policy: Policy, view: View, replacing: Manifest | None = None) -> Manifest:
    again = view.again_for
    anew_for = None if call.retry_round else again
    view.again_for = None if anew_for else again
    origin = ascii((call.key, found.digest, anew_for, replacing and call.adopt))
    return Manifest(
        version=1,
        id=hashlib.sha256(origin.encode()).hexdigest()[:16],
        key=call.key,
        digest=found.digest,
        rounds=[Round(sections=found.sections)],
        agains=[*(replacing.agains[-10:] if replacing else []), *filter(None, [again])],
        anew_for=anew_for,
        retries=max(policy.retries, 1 if view.again_for else 0),
        budgeted_in=policy.budgeted_in,
    )


def _is_replaced(stored: Manifest, found: Survey, view: View) -> bool:
    """A person's answer first settles a batch that is stuck. Only without one is it about the whole job."""
    stuck = _stuck(stored) and stored.digest == found.digest
    whole = [part.requests for part in stored.parts if part.holds_requests] == [stored.requests]
    if view.for_retry or stuck:
        return False
    # One that stopped early is continued, not begun again.
    over = stored.finished and (stored.digest != found.digest or not any(stored.gaps()))
    return bool((view.again_for and (over or whole)) or (view.adopt and whole))


def _stuck(manifest: Manifest) -> list[Part]:
    """What `again` is about. Sending an unreadable batch again may pay twice, so that is never a side effect."""
    unreadable = [part for part in manifest.at_stage(Stage.SENT) if part.unreadable and not part.tally]
    return manifest.at_stage(Stage.OPEN, Stage.FAILED) or unreadable


def _refusal(stored: Manifest, found: Survey, policy: Policy, view: View, terms: Terms) -> Stop | None:
    since = iso(stored.parts[0].at)
    if stored.digest != found.digest:
        way = f"To reuse the key for this file, use {terms.anew}" if stored.finished else "That job has not finished"
        ours, what, original = stored.rounds[0].sections, "another request file", "the original file"
        if [each.digest for each in ours] == [each.digest for each in found.sections]:
            what, original = f"these lines with the model {ours[0].model}", "that model"
        return Stop(
            OTHER_CONTENT,
            f"This key has been the job of {what} since {since}. Nothing was sent. "
            f"Give {original} to continue that job, or give this one its own {terms.key}. {way}.",
        )
    if view.again_for and not (view.for_retry or _stuck(stored)):
        return Stop(
            "job_running",
            f"This key's job began at {since} and has requests left, so {terms.again} would pay for its batches twice. "
            "Nothing was sent. Leave that out to continue the job.",
        )
    begun = stored.rounds[1 : max(part.round for part in stored.parts)]
    if any(each.takes(Outcome.OFF_SCHEMA) and each.checks != policy.checks.fingerprint for each in begun):
        return Stop(
            "checks_changed",
            "This job has retried answers by other checks, so it cannot be judged by these. Nothing was sent. "
            "Give the earlier checks. To judge its answers by others, use `reconcile` on its result files.",
        )
    view.stale = stored.finished and not view.named and view.started_at - stored.last_sent_at > SAME_JOB_FOR
    may_go_on = view.again_for or view.adopt or policy.retries >= len(stored.rounds) or any(stored.gaps())
    unfinished = stored.outstanding() or any(stored.gaps())
    unguarded = policy.budget_usd is None and stored.budgeted_in not in (None, policy.labels.get(PIPELINE_METADATA))
    if unguarded and may_go_on and (unfinished or not stored.finished):
        return Stop(
            "budget_dropped",
            f"This job has run under a budget in the pipeline {stored.budgeted_in}, and this run has none. "
            f"Nothing was sent. Name that pipeline again, or give {terms.budget}.",
        )
    return already_finished(stored, terms, view.started_at) if view.stale and not (may_go_on and unfinished) else None


def already_finished(manifest: Manifest, terms: Terms, now: float) -> Stop:
    return Stop(
        ALREADY_FINISHED,
        f"A job with this content was submitted {span(now - manifest.last_sent_at)} ago, and has finished. Its answers "
        f"may be an earlier job's. Nothing was sent. If this is a new job, give it its own {terms.key}, such as one "
        f"with the date. To continue with the old job, use {terms.key} {manifest.key}. "
        f"To pay for the file again, use {terms.anew}.",
    )


def _resume(manifest: Manifest, policy: Policy, view: View) -> None:
    view.resumed, view.earlier_retries, manifest.retries = True, manifest.retries, policy.retries
    manifest.budgeted_in = policy.budgeted_in or manifest.budgeted_in
    manifest.drop_unused_round()
    if view.again_for:
        manifest.agains = [*manifest.agains[-10:], view.again_for]
        for part in (failed := [each for each in _stuck(manifest) if each.stage is not Stage.OPEN]):
            part.stage, manifest.cancelled_with = Stage.DROPPED, None if part.cancelled else manifest.cancelled_with
        if view.for_retry:
            more = not (failed or manifest.open_part or any(manifest.gaps()))
            manifest.retries, manifest.cancelled_with = max(policy.retries, len(manifest.rounds) - 1 + more), None
    if manifest.cancelled_with is not None and manifest.retries > manifest.cancelled_with:
        manifest.cancelled_with = None
    # Another run may have gone further, with a copy of the manifest that was not kept.
    manifest.unexplored = True
