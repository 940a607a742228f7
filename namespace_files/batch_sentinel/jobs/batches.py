"""Polls a job's batches, and collects each as it ends. Each is judged by its provider's usable contract."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf

from ..clock import Clock
from ..errors import UsageError
from ..files import scratch_folder
from ..model.answer import Outcome
from ..model.batch import Batch, State
from ..model.marks import PIPELINE_METADATA
from ..providers.account import Account
from ..providers.base import Source
from ..reports.history import Entry
from ..results.collector import Collector, can_collect
from ..results.summary import REJECTED_FILE, RETRY_FILE
from ..results.tolerance import describe
from ..rules.catalog import Catalog
from ..rules.judge import Judge
from ..text import counted
from ..times import MINUTE, epoch_seconds, iso, span
from ..verification import receipt as receipts
from ..verification.candidates import DEFAULT_LEVEL, REQUESTS_IN_FILE, Candidate, read_intent
from ..verification.decision import VerdictName
from ..verification.job_receipt import Stage, Stop, is_sound
from ..verification.polls import read_results
from ..verification.watch import JudgedPoll, next_poll, pause_after
from .manifest import Manifest, Part, Tally
from .pacing import Queue, after_acceptance, after_refusal
from .policy import Policy
from .rounds import LostRequestsError, Rounds
from .sections import section_name
from .view import Sight, View
from .workspace import READ_FILES, RECEIPT_FILE, RESULT_FILES, TRUNCATED_FILE, Workspace, batch_file

# Polls slow down to the usual pause, and then to a share of the batch's age, so noticing its end costs little time.
_USUAL_PAUSE, _SHARE_OF_AGE, _LONGEST_PAUSE, _POLLS_PER_SECOND = 30, 1 / 20, 5 * MINUTE, 4
_DOWNLOAD_RETRY_SECONDS = MINUTE
_CLOCK_NOISE = 2  # A reply's `Date` is in whole seconds.


@dataclass
class Batches:
    account: Account
    manifest: Manifest
    view: View
    policy: Policy
    rounds: Rounds
    catalog: Catalog
    clock: Clock
    note: Callable[[str], None]
    record: Callable[[Entry], None]  # For reports.

    @property
    def files(self) -> Workspace:
        return self.rounds.files

    @cached_property
    def _judge(self) -> Judge:
        return self.catalog.judge(self.account.provider.contracts[DEFAULT_LEVEL])

    def forget_missing(self) -> None:
        """A batch whose files are gone, or were written under other checks, is collected again.

        So is one that failed its contract, which a single faulty reply can cause.
        """
        for part in self.manifest.at_stage(Stage.COLLECTED):
            assert part.tally
            truncated = any(loss.outcome == Outcome.TRUNCATED for loss, _ in part.tally.losses)
            kinds = [*READ_FILES, *[TRUNCATED_FILE] * truncated]
            holds = part.tally.sound and part.tally.checks == self.policy.checks.fingerprint
            if not (holds and all(self.files.has(batch_file(part, kind)) for kind in kinds)):
                part.stage = Stage.SENT

    def poll_due(self) -> None:
        now = self.clock.now()
        for part in self.manifest.at_stage(Stage.SENT):
            if not ((sight := self._sight(part)).stop or sight.ready) and sight.due <= now:
                self._take(part, self._poll(part))

    def collect(self, part: Part) -> None:
        try:
            requests = self.rounds.file_of(part)
        except LostRequestsError as error:
            return self._lacks_requests(part, error)
        with scratch_folder(self.files.folder) as scratch:
            collector = Collector(
                requests=requests.path,
                out=(out := scratch / "results"),
                retry_seconds=min(_DOWNLOAD_RETRY_SECONDS, (self.policy.deadline or inf) - self.clock.now()),
                prices=self.policy.prices,
                checks=self.policy.checks,
            )
            poll = self._poll(part)
            try:
                poll = self._with_results(poll, collector)
            except UsageError as error:  # Its metadata names other requests.
                self._give_up(part, poll, Stop("batch_in_doubt", f"{part.batch_id} was not read. {error}", True))
            else:
                self._take(part, poll, read=True)
            if poll.poll.summary:
                for kind in RESULT_FILES:
                    (out / kind).replace(self.files.folder / batch_file(part, kind))
                (receipt := poll.receipt).write(self.files.folder / batch_file(part, RECEIPT_FILE))
                self._tally(part, receipt)
        return self.rounds.discard(part)

    def take_files(self, part: Part) -> bool:
        """For a batch that another worker has read. False if its files are not what this job needs."""
        if not all(self.files.has(batch_file(part, kind)) for kind in READ_FILES):
            return False
        self.files.require(batch_file(part, kind) for kind in (RECEIPT_FILE, REJECTED_FILE, RETRY_FILE))
        receipt = receipts.read(self.files.path(batch_file(part, RECEIPT_FILE)))
        if not (summary := receipt.poll.summary) or summary.accepted or not summary.ids_checked:
            return False
        if summary.checks != self.policy.checks.names:
            return False
        self._tally(part, receipt)
        return True

    def _sight(self, part: Part) -> Sight:
        return self.view.sights.setdefault(str(part.batch_id), Sight())

    def _poll(self, part: Part) -> JudgedPoll:
        """The part's times are on our clock, which may have been set since, or be another worker's."""
        poll = next_poll([self._candidate(part)], self._sight(part).watch, self.clock)
        started_at, answered = epoch_seconds(part.started_at), poll.poll.observations[Source.READBACK].problem is None
        if not (answered and started_at and part.created_at):
            return poll
        if abs(shift := part.created_at - poll.poll.skew - started_at) < _CLOCK_NOISE:
            return poll
        part.started_at, part.at = iso(started_at + shift, "milliseconds"), part.at + shift
        return JudgedPoll(self._candidate(part), poll.before, poll.poll)

    def _candidate(self, part: Part) -> Candidate:
        judge, timeout, batch_id = self._judge, self.policy.batch_timeout, str(part.batch_id)
        known = {
            **part.intent,
            REQUESTS_IN_FILE: part.requests,
            "max_unusable_pct": self.policy.tolerance.max_unusable_pct,
        }
        inputs = {name: value for name, value in known.items() if name in judge.contract.inputs}
        return Candidate(
            self.account,
            judge,
            read_intent(judge, self.account.own_id(batch_id), part.started_at, inputs),
            batch_id,
            judge.contract.timing.timeout_ms / 1000 if timeout is None else timeout,
            timeout_given=timeout is not None,
            requests=self.files.at_hand(section_name(part.round, part.section)),
        )

    def _with_results(self, poll: JudgedPoll, collector: Collector) -> JudgedPoll:
        if poll.decision.ruling.wants_results or not _is_readable(poll):
            return poll.with_results(collector, self.clock)
        # It is contradicted, and yet its answers are paid for.
        return JudgedPoll(
            poll.candidate, poll.before, read_results(poll.candidate, poll.poll, collector, self.clock, None, 0)
        )

    def _take(self, part: Part, poll: JudgedPoll, *, read: bool = False) -> None:
        sight, batch, now = self._sight(part), poll.decision.batch, self.clock.now()
        was_ended = sight.ended
        if batch and batch.never_ran and not part.tally:
            return self._never_ran(part, poll, batch)
        if batch:
            self._note_state(part, sight, batch)
        if batch and _cancelled_unread(batch) and not part.tally:
            part.stage = Stage.DROPPED
            return self.note(f"{part.batch_id} was cancelled before it took any request.")
        sight.ready = _is_readable(poll) and not read
        if (
            sight.ready or poll.poll.summary
        ):  # Its watch stays as it is, so that an outage of its files goes on counting.
            return None
        if not poll.keeps_waiting:
            verdict = poll.verdict
            message = " ".join(
                filter(None, (f"The batch {part.batch_id} was not read.", verdict.message, verdict.next_step))
            )
            return self._give_up(part, poll, Stop(verdict.reason, message, interrupted=True))
        problem = poll.decision.ruling.problem or poll.poll.outage
        if problem and not sight.trouble:
            self.note(f"{part.batch_id} could not be read, and will be tried again. {problem.message}.")
        if batch and batch.ended and poll.decision.ruling.changes_at and not (problem or was_ended):
            self.note(f"Waiting up to {span(poll.decision.ruling.changes_at - now)} for the files of {part.batch_id}.")
        sight.watch, sight.trouble = poll.decision.watch, problem.message if problem else None
        sight.due = now + (pause_after(poll, now) if problem else self._pause(part, poll, now))
        return None

    def _pause(self, part: Part, poll: JudgedPoll, now: float) -> float:
        running = len(self.manifest.at_stage(Stage.SENT))
        shortest = max(1, running / _POLLS_PER_SECOND, self.account.provider.shortest_poll)
        moments = [
            each - now for each in (poll.decision.deadline, poll.decision.ruling.changes_at) if each and each > now
        ]
        usual = min(max((age := abs(now - part.at)) * _SHARE_OF_AGE, min(age / 2, _USUAL_PAUSE)), _LONGEST_PAUSE)
        return min([max(usual, shortest), *moments])

    def _note_state(self, part: Part, sight: Sight, batch: Batch) -> None:
        if batch.status != sight.status and not (batch.ended and part.tally):
            self.note(f"{part.batch_id} is {batch.status}.")
        sight.status, sight.ended, sight.deadline = batch.status, batch.ended, batch.deadline
        sight.done = min((batch.succeeded or 0) + (batch.failed or 0), part.requests)
        if not part.accepted and batch.state is not State.VALIDATING:
            part.accepted, model = True, self.manifest.section(part).model or ""
            self.manifest.queues[model] = after_acceptance(self.manifest.queues.get(model, Queue()), part.load)
        if not part.cancelled and (batch.state in (State.CANCELLING, State.CANCELLED) or batch.cancelled):
            part.cancelled = True
            # A run that asks for more rounds than the one that was cancelled is meant to go on.
            earlier = part.batch_id not in self.view.created and sight.watch is None
            if not (earlier and self.manifest.retries > self.view.earlier_retries):
                self.manifest.cancelled_with = self.manifest.retries

    def _never_ran(self, part: Part, poll: JudgedPoll, batch: Batch) -> None:
        if not batch.queue_full:
            part.stage, part.failure = Stage.FAILED, poll.verdict.message
            poll.receipt.write(self.files.folder / batch_file(part, RECEIPT_FILE))
            return self.note(f"{part.batch_id} ran no request. {part.failure}")
        part.stage, part.bounced, model = Stage.DROPPED, True, self.manifest.section(part).model or ""
        queue = self.manifest.queues.get(model, Queue())
        self.manifest.queues[model] = after_refusal(queue, part.load, part.tokens, self.clock.now())
        for later in self.manifest.at_stage(Stage.SENT):  # They were sent as if this one were in the queue.
            if (
                later.number > part.number
                and not later.accepted
                and (self.manifest.section(later).model or "") == model
            ):
                later.load = max(later.load - part.tokens, later.tokens)
        return self.note(
            f"The queue had no room for {part.batch_id}. Its {counted(part.requests, 'request')} will wait."
        )

    def _give_up(self, part: Part, poll: JudgedPoll, stop: Stop) -> None:
        sight = self._sight(part)
        sight.stop, sight.ready, sight.dedup_key = stop, False, poll.verdict.dedup_key
        batch = poll.decision.batch
        part.unreadable = not part.tally and (
            batch.ended and not poll.poll.outage if batch else stop.reason == "batch_not_found"
        )
        poll.receipt.write(self.files.folder / batch_file(part, RECEIPT_FILE))
        self.note(stop.message)

    def _lacks_requests(self, part: Part, error: LostRequestsError) -> None:
        sight = self._sight(part)
        earlier = [self._sight(each) for each in self.manifest.at_stage(Stage.SENT) if each.round < part.round]
        sight.ready = False
        if earlier and not any(each.stop for each in earlier):
            sight.due = max(self.clock.now() + 1, *(each.due for each in earlier))
        else:
            sight.stop = Stop("requests_lost", f"The batch {part.batch_id} was not read. {error}", interrupted=True)

    def _tally(self, part: Part, receipt: receipts.Receipt) -> None:
        summary, outcomes = receipt.poll.summary, self.rounds.outcomes
        assert summary
        if summary.counts[Outcome.TRUNCATED]:
            outcomes.keep_truncated(part, self.rounds.section_path(part))
        part.tally = Tally(
            usable=summary.counts[Outcome.USABLE],
            losses=list(outcomes.losses(part).items()),
            answers=summary.succeeded_lines,
            input_tokens=summary.tokens.input,
            usd=summary.cost.known_usd if summary.cost and not summary.cost.unpriced else None,
            unmetered=summary.cost.unmetered if summary.cost else 0,
            sound=is_sound(receipt),
            checks=self.policy.checks.fingerprint,
            tolerance=self.policy.tolerance.max_unusable_pct,
        )
        batch = self.account.provider.describe(receipt.poll.value(Source.READBACK))
        pipeline, accept = self.policy.labels.get(PIPELINE_METADATA), self.policy.tolerance.accept
        self.record(Entry.of(self.account, batch, summary, {}, self.clock.now(), pipeline, accept))
        part.stage = Stage.COLLECTED
        self.view.sights[str(part.batch_id)] = Sight(status=self._sight(part).status, ended=True)
        self.note(f"Collected {part.batch_id}: {describe(summary)}")


def _cancelled_unread(batch: Batch) -> bool:
    """During validation, before the provider had counted its requests."""
    return batch.state is State.CANCELLED and batch.total == 0 and not (batch.succeeded or batch.result_files)


def _is_readable(poll: JudgedPoll) -> bool:
    ruling, batch = poll.decision.ruling, poll.decision.batch
    return ruling.wants_results or bool(ruling.verdict is VerdictName.CONTRADICTED and batch and can_collect(batch))
