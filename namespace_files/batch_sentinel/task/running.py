"""The steps of batch-run. `step` runs once for each turn of its loop, and says what the flow does next.

A task starts with an empty folder. So the state between turns, which is in KV, has the URI of each working file and
the names of those that the next turn needs. Files come in at the top of the folder, and go out through `new`.
"""

import base64
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from .. import advice
from ..errors import UsageError
from ..jobs import opening
from ..jobs.manifest import Manifest, Part
from ..jobs.opening import Call, Survey, Terms
from ..jobs.order import Status, Submission, read_answer, read_key, record_name
from ..jobs.parts import Errand
from ..jobs.planner import Collect, Finish, Wait
from ..jobs.policy import Policy
from ..jobs.progress import progress_of
from ..jobs.rounds import LostRequestsError
from ..jobs.runner import Runner
from ..jobs.sections import section_name
from ..jobs.verdict import JobVerdict, conclude, refusal
from ..jobs.view import View
from ..jobs.workspace import READ_FILES, RECEIPT_FILE, SOURCE_FILE, NotAtHandError, Workspace, batch_file
from ..providers.account import Account, require_a_key
from ..reports.history import Entry
from ..times import MINUTE
from ..verification import receipt as receipts
from ..verification.decision import VerdictName
from ..verification.job_receipt import Stage, Stop
from . import forms, naps
from .costs import count_cost, record
from .ending import announce, report, resolution
from .job import INVALID_CALL, Job
from .protocol import Outputs, as_json, counter, log
from .verification import QUESTION, read_timeout

MANIFEST_PREFIX = "batch-sentinel.job."
NEW, OUT = Path("new"), Path("out")
_STATE, _MANIFEST = Path("state.json"), Path("manifest.json")
_NOT_WORKING_FILES = (_STATE.name, _MANIFEST.name)
_TERMS = Terms(
    key=forms.field("key"),
    again=forms.field("again"),
    anew=forms.field("again"),
    retries=f"{{}} in {forms.field('retries')}",
    raise_limit=f"a value in {forms.field('raise_max_tokens')}",
    tolerance=forms.field("max_unusable_pct"),
    budget=forms.field("budget"),
    batch_size=forms.field("max_batch_requests"),
    rerun=f"execute {forms.RUN} again on the same file and key",
)
_BROKEN = "flow_failed"
_STOPPED = Submission(status=Status.UNKNOWN, reason="subflow_stopped", message="Its submission was stopped.")
# As many as the flow has. Starting one takes about as long as reading this many answers.
_LANES, _LANE_WORTHY = 4, 5_000
# A job of this size gets all its files in each turn, which saves the turns that only fetch.
_FEW_REQUESTS, _FEW_BYTES = 1_000, 5_000_000
# A shorter wait takes no nap: the loop's own interval is enough.
_SHORTEST_NAP, _QUICK_VALIDATION = 3, 10


class _Progress(msgspec.Struct, kw_only=True):
    manifest: Manifest
    view: View
    errand: Errand | None = None  # The submission that the last turn asked for.
    outcome: Submission | None = None  # What came of it, until that has been taken in.
    lanes: list[int] = []  # The parts that other workers were asked to read.
    tried: list[int] = []  # All such parts. If that failed, this step reads them itself.


class _State(msgspec.Struct, kw_only=True):
    version: Literal[1]
    progress: bytes  # As base64, since Kestra drops nulls and changes numbers on its way through KV.
    files: dict[str, str]
    fetch: list[str]
    starved: bool = False  # The last turn did not get its files.
    # The flow adds these.
    written: dict[str, str] = {}
    submitted: dict[str, Any] = {}
    lanes: list[dict[str, Any]] = []


def survey(job: Job) -> Outputs:
    """Checks the inputs and the requests, and splits them. Nothing is paid for before this has passed."""
    NEW.mkdir(exist_ok=True)
    try:
        if job.values.get("refusal"):  # Of the rows or the template.
            raise UsageError(job.values["refusal"])
        if not (job.input("requests") or job.input("rows")):
            raise UsageError(f"Give {forms.field('requests')}, or else {forms.field('rows')} and a template.")
        read_answer(bool(job.input("again")), job.input("adopt"))
        key, policy = read_key(job.input("key")), _policy(job)
        accounts = job.settings.open_accounts(job.secrets, job.input("account"))
        if isinstance(found := opening.survey(Path(SOURCE_FILE), accounts, job.input("model"), NEW), Submission):
            return {"survey": _packed(refusal(Stop(found.reason, forms.with_model_field(found.message)), key, None))}
        require_a_key([account := _account(job, found)])
        opening.fitted(policy, account, None)
    except UsageError as error:
        why = f"{forms.in_form(str(error), forms.RUN)} Nothing was sent."
        return {"survey": _packed(refusal(Stop(INVALID_CALL, why), None, None))}
    manifest_key = MANIFEST_PREFIX + record_name(account, key or found.digest)
    return {"survey": _packed(found), "account": account.name, "manifest_key": manifest_key}


def step(job: Job) -> Outputs:
    NEW.mkdir(exist_ok=True)
    if "verdict" in (surveyed := msgspec.json.decode(base64.b64decode(job.values["survey"]))):
        return _ending(job, msgspec.convert(surveyed, JobVerdict))
    found = msgspec.convert(surveyed, Survey)
    account = _account(job, found)
    policy = opening.fitted(_policy(job), account, job.settings.accounts[account.name].max_enqueued_tokens)
    state, damage = job.stored("state", _State)
    if damage:
        log.warning("%s, so the job resumes from its manifest.", damage)
    if state:
        progress = msgspec.json.decode(state.progress, type=_Progress)
    elif isinstance(begun := _begin(job, found, policy), Stop):
        return _ending(job, refusal(begun, read_key(job.input("key")) or found.digest, account.name))
    else:
        state = _State(version=1, progress=b"", files={}, fetch=[], written=job.values["surveyed"])
        progress = _Progress(manifest=begun[0], view=begun[1])
    return _Turn(job, account, policy, state, progress).take()


def _packed(value: object) -> str:
    """Outside text in it reaches the next step as it is."""
    return base64.b64encode(msgspec.json.encode(value)).decode()


def _account(job: Job, found: Survey) -> Account:
    return job.settings.open_accounts(job.secrets, found.account)[0]


def _policy(job: Job) -> Policy:
    names = ("pipeline", "retries", "raise_max_tokens", "trial", "max_batch_requests", "max_unusable_pct", "budget")
    given = {name: job.input(name) for name in names} | job.own_checks
    policy = Policy.read(job.settings, **given, accept=job.input("accept") or None, metadata=job.mapping("metadata"))
    retries = max(policy.retries, 1 if job.input("retry_once") else 0)
    return replace(policy, retries=retries, batch_timeout=read_timeout(job))


def _begin(job: Job, found: Survey, policy: Policy) -> tuple[Manifest, View] | Stop:
    stored, damage = job.stored("manifest", Manifest)
    if damage:
        return opening.damaged(damage, _TERMS)
    key, again = read_key(job.input("key")), bool(job.input("again"))
    adopt, retry_round = read_answer(again, job.input("adopt")), job.input("round") == "retry"
    call = Call(key or found.digest, key is not None, job.values["run"] if again else None, adopt, retry_round)
    return opening.begin(found, stored, call, policy, _TERMS, job.clock.now())


class _Turn:
    def __init__(self, job: Job, account: Account, policy: Policy, state: _State, progress: _Progress) -> None:
        self._job, self._state, self._progress = job, state, progress
        self._before = msgspec.json.encode(progress.manifest) if state.progress else b""
        self._uris = state.files | {name.removeprefix(f"{NEW}/"): uri for name, uri in state.written.items()}
        self._uris = {name: uri for name, uri in self._uris.items() if name not in _NOT_WORKING_FILES}
        self._take_in_subflows()
        given = {name: Path(name) for name in self._uris if Path(name).is_file()}
        self._files = Workspace(NEW, self._uris, given)
        self._entries: list[Entry] = []
        self._runner = Runner(
            account,
            progress.manifest,
            progress.view,
            policy,
            self._files,
            job.catalog,
            job.clock,
            self._log,
            self._entries.append,
        )

    def take(self) -> Outputs:
        starved, manifest = self._forget_purged(), self._progress.manifest
        unread = [part for part in manifest.parts if not part.tally]
        self._runner.batches.forget_missing()
        try:
            outputs, fetch = self._act(), []
        except NotAtHandError:
            outputs, fetch = {}, sorted(self._files.wanted)
        for part in unread:  # A lane counts what it has read itself.
            if part.tally and (receipt := NEW / batch_file(part, RECEIPT_FILE)).exists():
                count_cost(summary.cost if (summary := receipts.read(receipt).poll.summary) else None)
        if manifest.requests <= _FEW_REQUESTS and sum(each.size for each in manifest.rounds[0].sections) <= _FEW_BYTES:
            fetch = sorted({*self._uris, *(path.name for path in NEW.iterdir())})
        state = _State(
            version=1, progress=msgspec.json.encode(self._progress), files=self._uris, fetch=fetch, starved=starved
        )
        _STATE.write_bytes(msgspec.json.encode(state))
        if (content := msgspec.json.encode(manifest)) != self._before:
            _MANIFEST.write_bytes(content)
        now = progress_of(manifest, self._progress.view, self._job.clock.now())
        first = next((part.batch_id for part in manifest.parts if part.batch_id and not part.bounced), "none")
        return outputs | {
            **record(self._entries),
            "labels": {"batch": first, "progress": f"round-{now.round}-{now.done * 100 // now.requests}pct"},
        }

    def _log(self, event: str) -> None:
        now = progress_of(self._progress.manifest, self._progress.view, self._job.clock.now())
        log.info("%s [%s]", forms.in_form(event, forms.RUN), str(now).rstrip("."))

    def _take_in_subflows(self) -> None:
        progress, state = self._progress, self._state
        if progress.errand and not progress.outcome:
            progress.outcome = _outcome_in(state.submitted)
        for number, outputs in zip(progress.lanes, state.lanes, strict=False):
            part = self._part(number)
            self._uris |= {batch_file(part, kind): uri for kind in READ_FILES if (uri := outputs.get(Path(kind).stem))}

    def _part(self, number: int) -> Part:
        return self._progress.manifest.parts[number - 1]

    def _forget_purged(self) -> bool:
        """The task's last attempt comes without files. Only those of other executions can have been purged."""
        if not any(name in self._uris and not self._files.at_hand(name) for name in self._state.fetch):
            return False
        if self._state.starved:
            raise UsageError("The job's files cannot be read from Kestra's storage. Execute the flow again to go on.")
        for name in [batch_file(self._part(number), kind) for number in self._progress.tried for kind in READ_FILES]:
            self._uris.pop(name, None)
        return True

    def _act(self) -> Outputs:
        progress, runner = self._progress, self._runner
        if progress.errand and progress.outcome:
            runner.parts.submitted(progress.errand, progress.outcome)
            progress.errand = progress.outcome = None
        parts = [self._part(number) for number in progress.lanes]
        self._files.wanted.update(batch_file(part, kind) for part in parts for kind in READ_FILES[1:])
        for part in (each for each in parts if each.stage is Stage.SENT):
            runner.batches.take_files(part)
        progress.lanes = []
        while True:
            action = runner.advance(lambda parts: len(self._for_lanes(parts)) > 1)
            if isinstance(action, Wait):
                return self._wait(action)
            if isinstance(action, Finish):
                return _ending(self._job, conclude(runner, action.stop, _TERMS, OUT), runner)
            try:
                return self._delegate(action) if isinstance(action, Collect) else self._submit(action)
            except LostRequestsError as error:
                progress.view.stop = Stop("requests_lost", str(error), interrupted=True)

    def _for_lanes(self, parts: list[Part]) -> list[Part]:
        return [part for part in parts if part.requests >= _LANE_WORTHY and part.number not in self._progress.tried]

    def _submit(self, errand: Errand) -> Outputs:
        """The flow finds the part's requests among this task's files, or else at their URI."""
        part, rounds = self._progress.manifest.open_part, self._runner.rounds
        assert part
        name = section_name(part.round, part.section)
        if part.requests < self._progress.manifest.section(part).requests:
            name = rounds.file_of(part).path.name
        elif name not in self._uris:
            rounds.section_path(part)
        self._progress.errand = errand
        return {"submit": {"file": f"{NEW}/{name}", "uri": self._uris.get(name, ""), "part": _packed(errand)}}

    def _delegate(self, action: Collect) -> Outputs:
        """batch-verify knows each batch's requests from batch-submit."""
        parts, progress = self._for_lanes(action.parts)[:_LANES], self._progress
        progress.lanes = [part.number for part in parts]
        progress.tried += progress.lanes
        lanes = {f"lane_{n}": {"batch_id": p.batch_id, "started_at": p.started_at} for n, p in enumerate(parts, 1)}
        policy = self._runner.policy
        own = {"answer_schema": policy.checks.schema or "", "checks": as_json(policy.checks.programs)}
        return lanes | own | {"tolerance": policy.tolerance.max_unusable_pct}

    def _wait(self, action: Wait) -> Outputs:
        view, now, timeout = self._progress.view, self._job.clock.now(), self._runner.policy.batch_timeout
        running = [part for part in self._progress.manifest.at_stage(Stage.SENT) if not view.of(part).stop]
        validating = any(now - part.at < _QUICK_VALIDATION and not part.accepted for part in running)
        if action.until - now <= _SHORTEST_NAP and (validating or not running):
            return {}
        for sight in (view.of(part) for part in running if not view.of(part).trouble):
            sight.due = 0  # Whoever ends the nap early wants a poll.
        awaited = [part.batch_id for part in running if not view.of(part).ended]
        watched = bool(awaited and self._job.values.get("has_poller") and self._job.settings.kestra)
        usual = "long" if watched and len(running) == 1 else "medium" if action.until - now >= MINUTE else "short"
        length = naps.length_within([naps.SECONDS[usual], *(part.at + timeout - now for part in running if timeout)])
        account = self._runner.account.name if watched else naps.NO_ACCOUNT
        return {"nap": {"length": length, "batch": next(iter(awaited), "none"), "account": account}}


def _outcome_in(outputs: dict[str, Any]) -> Submission:
    if outputs.get("outcome"):
        return msgspec.convert(outputs["outcome"], Submission)
    return replace(_STOPPED, **{name: outputs[name] for name in ("reason", "message") if outputs.get(name)})


def _ending(job: Job, verdict: JobVerdict, runner: Runner | None = None) -> Outputs:
    steps = [forms.in_form(verdict.next_step, forms.RUN)] if verdict.next_step else []
    verdict = replace(verdict, message=forms.in_form(verdict.message, forms.RUN), next_step=" ".join(steps) or None)
    first, retry = (next((b.batch_id for b in verdict.batches if b.round == number), None) for number in (1, 2))
    cost, message = verdict.results.cost if verdict.results else None, verdict.as_message(job.link)
    counter(f"job.{verdict.verdict.lower()}", 1)
    job.audit(batch=first or "none", retry_batch=retry or "none", verdict=verdict.verdict, reason=verdict.reason)
    ask = bool(job.input("ask_person") and not verdict and not job.is_typo(verdict.reason))
    ending = {
        "verdict": verdict.verdict,
        "reason": verdict.reason,
        "message": " ".join((verdict.message, *steps)),
        "counts": verdict.counts,
        "cost": as_json(cost or {}),
        "batches": as_json(verdict.batches),
        "batch_id": first,
        "retry_batch_id": retry,
        "dedup_key": verdict.dedup_key,
        "redone": " ".join(_redone(verdict, runner)),
        "ask": ask,
        **report(message),
    }
    batch_ids = [each.batch_id for each in verdict.batches if each.batch_id]
    keys = {verdict.dedup_key, advice.dedup_key(verdict.account, f"submission/{verdict.key}")}
    over = resolution(job, batch_ids=batch_ids, dedup_keys=sorted(keys))
    if verdict:
        ending |= over
    elif ask or not (verdict.reason == _BROKEN or job.is_typo(verdict.reason)):  # A broken flow has paged for itself.
        message = replace(message, items=[*message.items, *[QUESTION] * ask])
        pipeline = job.input("pipeline") if job.input("pipeline") in job.settings.pipelines else None
        page = ask or verdict.verdict is not VerdictName.FAILED
        ending |= announce(job, message, page=page, batch_ids=batch_ids[:1], pipeline=pipeline)
        ending |= {"answered": over["notification"]} if ask and over else {}
    for part in runner.manifest.parts if runner and retry else ():
        if runner and part.batch_id == retry and (receipt := runner.files.at_hand(batch_file(part, RECEIPT_FILE))):
            (OUT / "retry-receipt.json").write_bytes(receipt.read_bytes())
    return {"ending": ending}


def _redone(verdict: JobVerdict, runner: Runner | None) -> list[str]:
    """The batches that the sentinel need not alert on any more."""
    if not (runner and verdict and verdict.results) or verdict.results.retry or verdict.results.held_back:
        return []
    parts, last = runner.manifest.parts, max(each.round for each in verdict.batches)
    lacking = (
        part
        for part in parts
        if part.stage is Stage.DROPPED or (part.round < last and part.tally and part.tally.losses)
    )
    return [name for name in (*(part.batch_id for part in lacking), *(part.replaces for part in parts)) if name]
