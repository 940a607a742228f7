"""A job on the command line or in Python. Its manifest is in the state folder, and its working files in `out`."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from ..clock import Clock
from ..errors import UsageError, write_error
from ..files import scratch_folder, state_folder, write_atomically
from ..model.answer import Outcome
from ..providers.account import Account, require_a_key
from ..reports.history import remember
from ..results.folder import check_output_folder, writing_to
from ..results.summary import RETRY_FILE, SUMMARY_FILE, Summary
from ..results.tolerance import shares
from ..rules.catalog import Catalog
from ..settings import Settings
from ..text import one_line
from ..times import iso
from ..verification.decision import VerdictName
from ..verification.job_receipt import JobReceipt, Stage, Stop, read_any
from . import state_folder as records
from .adoption import ALREADY_FINISHED
from .claims import content_of
from .manifest import Manifest
from .merge import read_summary
from .opening import Call, Survey, Terms, begin, damaged, fitted, survey
from .order import Order, Submission, origin_of, record_name
from .parts import Errand
from .planner import Finish, Wait
from .policy import Policy
from .preflight import submission_of
from .progress import JobProgress, progress_of
from .record import REMEMBERED_FOR
from .rounds import LostRequestsError, Rounds
from .runner import Runner
from .verdict import JobVerdict, conclude, explain, pending, preview, refusal
from .view import View
from .workspace import RECEIPT_FILE, SOURCE_FILE, Workspace

TERMS = Terms(
    key="--key",
    again="--again",
    anew="--again with another --out",
    retries="--retries {}",
    raise_limit="--raise-max-tokens N",
    tolerance="--max-unusable-pct",
    budget="--budget",
    batch_size="--max-batch-requests",
    rerun="run the same command",
)
WORK_FOLDER, _OWNER_FILE, _MANIFEST_COPY = ".job", "job.json", "manifest.json"
_LOCK_PAUSE = 5
_RECORDS_LOST = Stop(
    "ambiguous",
    "A create call has no known outcome, and its record is gone from the state folder. Look in the provider's console. "
    "Then run again with --adopt BATCH_ID if the batch is there, or with --again if it is not.",
    interrupted=True,
)


class _Owner(msgspec.Struct, frozen=True):
    """Whose the working files are. With it, a rerun need not read an unchanged request file."""

    manifest: str
    job: str
    stamp: str
    survey: Survey


@dataclass(frozen=True)
class ManifestFile:
    name: str

    @classmethod
    def of(cls, account: Account, key: str) -> "ManifestFile":
        return cls(record_name(account, key))

    @property
    def path(self) -> Path:
        return state_folder() / "jobs" / f"{self.name}.json"

    @property
    def cancellation(self) -> Path:
        """`cancel` leaves this file for the run, which alone writes the manifest."""
        return self.path.with_suffix(".cancelled")

    def lock(self, purpose: str) -> FileLock:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(self.path.with_suffix(f".{purpose}.lock"))

    def read(self) -> Manifest | str | None:
        return _read_manifest(self.path)


def _read_manifest(path: Path) -> Manifest | str | None:
    """Text says what is wrong with it."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=Manifest)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        return f"The manifest {path} is damaged, or from a later release ({one_line(error, 120)})"


@dataclass(kw_only=True)
class LocalJob:
    file: Path
    out: Path
    settings: Settings
    accounts: list[Account]
    key: str | None
    model: str | None
    again: bool
    adopt: str | None
    policy: Policy
    catalog: Catalog
    clock: Clock
    report: Callable[[JobProgress], None]

    def preview(self) -> JobVerdict:
        with writing_to(None), scratch_folder(None) as scratch:
            found = survey(self.file, self.accounts, self.model, scratch)
            if isinstance(found, Submission):
                return self._refused(found)
            account, place = self._account(found), ManifestFile.of(self._account(found), self.key or found.digest)
            if isinstance(begun := self._begin(found, place), Stop):
                return refusal(begun, self.key or found.digest, account.name)
            retries = {path.name: path for path in (self.out / WORK_FOLDER).glob("requests-*.jsonl")}
            self._check_folder(*begun)
            rounds = Rounds(begun[0], account.provider, Workspace(scratch, given=retries))
            verdict = preview(rounds, self.policy_in(account), account.name, self.clock.now())
        content, new = content_of(account, found.digest), not (self.key or self.again or begun[0].parts)
        if new and (key := next((each.key for each in records.claims() if each.content == content), None)):
            step = f"These requests were submitted under the key {key}, so a run without a key may be refused."
            return msgspec.structs.replace(verdict, next_step=step if key != found.digest else None)
        return verdict

    def run(self, *, once: bool) -> JobVerdict:
        with writing_to(self.out), ExitStack() as stack:
            stack.callback(_remove_if_empty, self.out if not self.out.exists() else None)
            scratch, stamp, owner = stack.enter_context(scratch_folder(self.out)), self._stamp(), self._owner()
            found = (
                owner.survey
                if owner and owner.stamp == stamp
                else survey(self.file, self.accounts, self.model, scratch)
            )
            if isinstance(found, Submission):
                return self._refused(found)
            account, key = self._account(found), self.key or found.digest
            require_a_key([account])
            place = ManifestFile.of(account, key)
            if not stack.enter_context(self._turn(place, once=once)):
                busy = refusal(Stop("job_busy", "Another run of this job is under way.", True), key, account.name)
                return msgspec.structs.replace(busy, verdict=VerdictName.PENDING) if once else busy
            if isinstance(begun := self._begin(found, place), Stop):
                return refusal(begun, key, account.name)
            manifest, view = begun
            self._check_folder(manifest, view)
            work = stack.enter_context(self._work_folder(_Owner(place.name, manifest.id, stamp, found), scratch))
            return _Run(self, account, place, manifest, view, work).to_its_end(once=once)

    def _account(self, found: Survey) -> Account:
        return next(account for account in self.accounts if account.name == found.account)

    def policy_in(self, account: Account) -> Policy:
        return fitted(self.policy, account, self.settings.accounts[account.name].max_enqueued_tokens)

    def _refused(self, outcome: Submission) -> JobVerdict:
        return refusal(Stop(outcome.reason, outcome.message), self.key, None, outcome.problems)

    def _begin(self, found: Survey, place: ManifestFile) -> tuple[Manifest, View] | Stop:
        account, owner, stored = self._account(found), self._owner(), place.read()
        # A container may keep `out` and lose the state folder.
        if from_copy := stored is None and owner is not None and owner.manifest == place.name:
            stored = _read_manifest(self.out / WORK_FOLDER / _MANIFEST_COPY)
        if isinstance(stored, str):
            return damaged(stored, TERMS)
        if stored and stored.cancelled_with is None and place.cancellation.exists():
            stored.cancelled_with = stored.retries
        call = Call(
            self.key or found.digest, self.key is not None, os.urandom(8).hex() if self.again else None, self.adopt
        )
        begun = begin(found, stored, call, self.policy_in(account), TERMS, self.clock.now())
        if from_copy and not (isinstance(begun, Stop) or self.again) and (part := begun[0].open_part):
            untraceable = not submission_of(account.provider.name).has_metadata
            if untraceable and not any(records.record_of(account, key).intents for key in (call.key, part.key)):
                begun[1].only_adopt = _RECORDS_LOST
        return begun

    def _stamp(self) -> str:
        if not self.file.is_file():
            raise UsageError(f"{self.file} is not a file.")
        status, accounts = self.file.stat(), [(each.name, each.provider.name) for each in self.accounts]
        return ascii((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, accounts, self.model))

    def _owner(self) -> _Owner | None:
        try:
            return msgspec.json.decode((self.out / WORK_FOLDER / _OWNER_FILE).read_bytes(), type=_Owner)
        except (OSError, ValueError):
            return None

    @contextmanager
    def _turn(self, place: ManifestFile, *, once: bool) -> Iterator[bool]:
        """Runs of one job take turns. False if this one cannot wait."""
        try:
            lock = place.lock("run")
            while not (taken := _take(lock)) and not once and self.clock.now() < (self.policy.deadline or float("inf")):
                self.clock.sleep(_LOCK_PAUSE)
        except OSError as error:
            problem = f"Nothing was sent, because no manifest can be kept in {place.path.parent} (see XDG_STATE_HOME)"
            raise write_error(problem, error) from error
        try:
            yield taken
        finally:
            lock.release()

    def _check_folder(self, manifest: Manifest, view: View) -> None:
        """Now, rather than after the job is paid for."""
        path, receipt = self.out / RECEIPT_FILE, None
        with suppress(UsageError):
            receipt = read_any(path) if path.exists() else None
        if isinstance(receipt, JobReceipt) and receipt.summary and receipt.intent.batch_id != manifest.name:
            other = f"{'an earlier' if receipt.key == manifest.key else 'the'} job with the key {receipt.key}"
            raise UsageError(f"{self.out} contains the results of {other}. Use a separate folder for each job.")
        check_output_folder(self.out, manifest.name, [self.file])
        if path.exists() and not isinstance(receipt, JobReceipt):
            raise UsageError(
                f"{path} is not a job's receipt, and would be overwritten. Move it, or use another folder."
            )
        if isinstance(receipt, JobReceipt) and receipt.summary and not manifest.parts:
            view.only_adopt = Stop(
                ALREADY_FINISHED,
                f"{self.out} has this job's results of {iso(receipt.judged_at)}, and the record of its batches has "
                "expired, is gone or is another account's. Nothing was sent. Use those results, or give another --out "
                "to pay again.",
            )

    @contextmanager
    def _work_folder(self, owner: _Owner, sections: Path) -> Iterator[Path]:
        work = self.out / WORK_FOLDER
        work.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(work / "lock")
        if not _take(lock):
            raise UsageError(f"Another job is running in {self.out}. Use a separate folder for each job.")
        try:
            if (before := self._owner()) and (before.job, before.manifest) != (owner.job, owner.manifest):
                other = ManifestFile(before.manifest).read() or _read_manifest(work / _MANIFEST_COPY)
                if isinstance(other, Manifest) and other.id == before.job:
                    self._require_free(other, work, before, owner)
                for path in [*work.glob("*.jsonl"), *work.glob(_MANIFEST_COPY)]:
                    path.unlink()
            for path in sections.iterdir():
                path.replace(work / path.name)
            if before != owner:
                write_atomically(work / _OWNER_FILE, msgspec.json.encode(owner))
            yield work
        finally:
            lock.release()

    def _require_free(self, other: Manifest, work: Path, before: _Owner, owner: _Owner) -> None:
        job, way = f"the job {other.key}", f"give that key as {TERMS.key}"
        otherwise = "Use a separate folder for each job."
        if other.key == other.digest:
            job, way = "a job without a key", f"leave out {TERMS.key}"
        if before.manifest != owner.manifest and other.key == (self.key or owner.survey.digest):
            job = f"this job in the account {before.survey.account}, and this run has another account or base URL"
            way, otherwise = "use the earlier ones", "In another folder, it would be paid for again."
        ways = f"To continue it, {way}. {otherwise}"
        if any(work.glob("batch-*-usable.jsonl")):
            raise UsageError(f"{self.out} has the results of {job}. {ways}")
        if other.at_stage(Stage.OPEN, Stage.SENT) and before.manifest != owner.manifest:
            raise UsageError(f"{self.out} is waiting for the results of {job}. {ways}")


class _Run:
    def __init__(
        self, job: LocalJob, account: Account, place: ManifestFile, manifest: Manifest, view: View, work: Path
    ) -> None:
        self._job, self._account, self._place, self._manifest, self._view = job, account, place, manifest, view
        self._work, self._saved, self._clock = work, b"", job.clock

    def to_its_end(self, *, once: bool) -> JobVerdict:
        job, manifest = self._job, self._manifest
        files, policy = Workspace(self._work, given={SOURCE_FILE: job.file}), job.policy_in(self._account)
        runner = Runner(
            self._account, manifest, self._view, policy, files, job.catalog, self._clock, self._note, remember
        )
        if receipt := self._finished_receipt():
            for part in manifest.at_stage(Stage.SENT):  # A run with other checks may have failed to read it again.
                part.stage = Stage.COLLECTED
            manifest.finished = True
            self._save()
            shutil.rmtree(self._work)
            return explain(receipt, runner, TERMS)
        runner.batches.forget_missing()
        self._save()
        self._place.cancellation.unlink(missing_ok=True)
        if self._view.resumed:
            self._note(f"Resuming the job {manifest.key}.")
        while not isinstance(action := runner.advance(), Finish):
            if isinstance(action, Errand):
                self._submit(runner, action)
                continue
            assert isinstance(action, Wait)
            self._save()
            if once:
                return pending(runner)
            self._note(None)
            self._clock.sleep(max(action.until - self._clock.now(), 0))
            self._heed_cancellation()
        self._save()
        verdict = conclude(runner, action.stop, TERMS, job.out)
        self._save(copy=True)
        self._clean_up(verdict)
        return verdict

    def _note(self, event: str | None) -> None:
        if event:
            self._save()
        self._job.report(progress_of(self._manifest, self._view, self._clock.now(), event))

    def _save(self, *, copy: bool = False) -> None:
        if (content := msgspec.json.encode(self._manifest) + b"\n") != self._saved:
            try:
                write_atomically(self._place.path, content)
            except OSError as error:
                raise write_error(f"Cannot keep the manifest {self._place.path}", error) from error
            self._saved = content
        if copy:
            write_atomically(self._work / _MANIFEST_COPY, content)

    def _heed_cancellation(self) -> bool:
        if found := self._place.cancellation.exists():
            self._manifest.cancelled_with = self._manifest.retries
            self._note("The job was cancelled. What its batches have finished is still collected.")
            self._place.cancellation.unlink()
        return found

    def _submit(self, runner: Runner, errand: Errand) -> None:
        part = self._manifest.open_part
        assert part
        with self._place.lock("submit"):  # `cancel` takes it too, and so sees every batch.
            if self._heed_cancellation():
                return
            self._save(copy=True)
            try:
                file = runner.rounds.file_of(part)
            except LostRequestsError as error:
                self._view.stop = Stop("requests_lost", str(error), interrupted=True)
                return
            origin = origin_of(self._job.file, self._manifest.requests)
            order = errand.placing(Order(self._account, file, errand.key, errand.named, origin, errand.labels))
            # Only on a file system is it known which batch a retry file came from.
            collected = [str(each.batch_id) for each in self._manifest.parts if each.tally and each.round < part.round]
            outcome = records.submit(
                replace(order, collected=collected),
                self._clock,
                warn=self._note,
                again=errand.again_for or False,
                adopt=errand.adopt,
                create=errand.create,
                # An earlier run may have offered these requests, and this one may not reach its end.
                before_sending=lambda: (self._job.out / RETRY_FILE).unlink(missing_ok=True),
            )
            runner.parts.submitted(errand, outcome)
            self._save(copy=True)

    def _finished_receipt(self) -> JobReceipt | None:
        """If `out` has a usable answer to every request. The working files are then gone, and are not needed."""
        job, manifest, path = self._job, self._manifest, self._job.out / RECEIPT_FILE
        if not (path.exists() and manifest.parts) or self._view.stale:
            return None
        receipt = read_any(path)
        if not (isinstance(receipt, JobReceipt) and receipt.verdict is VerdictName.VERIFIED and receipt.summary):
            return None
        summary, parts = receipt.summary, manifest.parts
        same = [each.batch_id for each in receipt.batches] == [part.batch_id for part in parts]
        read = all(part.tally for part in parts if part.holds_requests)
        passes = summary.counts[Outcome.USABLE] == summary.requests and shares(summary).within(
            job.policy.tolerance.max_unusable_pct
        )
        if not (
            same and read and passes and receipt.checks == job.policy.checks.fingerprint and _is_whole(job.out, summary)
        ):
            return None
        return msgspec.structs.replace(receipt, summary=read_summary(job.out / SUMMARY_FILE), stop=None)

    def _clean_up(self, verdict: JobVerdict) -> None:
        manifest, now = self._manifest, self._clock.now()
        if verdict and verdict.results and not verdict.results.retry:
            first = manifest.at_stage(Stage.COLLECTED)[0]  # It stands for the job, which may be another's retry.
            for part in (each for each in manifest.parts if each.replaces or each is first):
                records.note_verified(self._account, str(part.batch_id), now)
            _forget_old(now)
        # Otherwise a later run may go on, after the provider has deleted the results.
        if not manifest.parts or (verdict and not manifest.outstanding()):
            shutil.rmtree(self._work)


def _take(lock: FileLock) -> bool:
    try:
        return bool(lock.acquire(timeout=0))
    except Timeout:
        return False


def _is_whole(out: Path, summary: Summary) -> bool:
    return (out / SUMMARY_FILE).is_file() and all(
        (out / name).is_file() and (out / name).stat().st_size == size.bytes for name, size in summary.files.items()
    )


def _remove_if_empty(folder: Path | None) -> None:
    with suppress(OSError):
        if folder:
            folder.rmdir()


def _forget_old(now: float) -> None:
    for path in (state_folder() / "jobs").glob("*.json"):
        with suppress(OSError):
            old = ManifestFile(path.stem).read() if now - path.stat().st_mtime > REMEMBERED_FOR else None
            if (
                isinstance(old, Manifest)
                and (old.finished or not old.parts)
                and now - old.last_sent_at > REMEMBERED_FOR
            ):
                for each in path.parent.glob(f"{path.stem}.*"):
                    each.unlink()
