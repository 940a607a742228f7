"""At most one batch for a key. The caller runs `prepare`, stores the record, runs `send`, and stores it again.

Every time here is on the provider's clock.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from ..clock import Clock
from ..errors import Failure, ProviderError
from ..model.batch import Batch
from ..model.failures import Cause
from ..providers.listing import Listing
from ..times import HOUR, MINUTE, iso
from ..transport.connection import Connection, RefusalError
from . import claims
from .adoption import SAME_JOB_FOR, Adoption, adopting, objection
from .messages import UPLOAD_FAILED, Wording
from .order import Order, Submission, marks_of
from .record import REMEMBERED_FOR, Claim, Intent, Record, intent_on
from .request_file import UnreadableFileError

# How long a new batch may take to show. Until then, not seeing it proves nothing.
LISTING_LAG = 5 * MINUTE
# The same for a listing that shows nothing newer than the call, and so may be stuck.
QUIET_LISTING_LAG = HOUR
# Between the provider's servers, or between ours and one that sends no Date.
_CLOCK_SKEW = 10 * MINUTE
# A step that starts later than this after `prepare` counts as a rerun, whatever its count of attempts says.
_PROMPT_START = MINUTE
_PAUSES_AFTER_UNCLEAR_REPLY = (0, 1, 3)
# A timeout, a conflict and a proxy's 499 leave open whether the call took effect.
_DEFINITE_REFUSALS = set(range(400, 500)) - {408, 409, 499}


@dataclass
class Submitter:
    order: Order
    clock: Clock
    record: Record
    damage: str | None  # What is wrong with the stored record, which `record` then lacks.
    taken: Callable[[], set[str]]  # The batches on record for other keys.
    claims: Callable[[], list[Claim]]  # Of all keys.
    say: Wording
    batch: Batch | None = field(init=False, default=None)  # The one that `send` created.
    _skew: float = field(init=False, default=0)
    _newest_listed: float = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.record = self.record.of(marks_of(self.order.account))

    def now(self) -> float:
        """The provider's time, once a call has been answered."""
        return self.clock.now() + self._skew

    def prepare(
        self, *, again_for: str | None = None, adopt: str | None = None, create: bool = True
    ) -> Submission | None:
        """All that costs nothing. None means that the record now holds an open intent, for `send`."""
        self._find_own_part()
        self._date_last_batch()
        if adopt:
            return self._adopt_named(self.order.account.own_id(adopt))
        again = self._is_new_request(again_for)
        try:
            batches = self._list(self._search_from, strict=not again)
        except ProviderError as error:
            last = self.record.last
            if last and not (again or self.record.open):
                return self._adopt(last)
            return self.say.listing_failed(error, untried=not self.record.open)
        self._date_open_intent()
        self.record = self.record.current(self.now())
        if not again and (outcome := self._settle(batches)):
            return outcome
        recent = [batch for batch in batches if batch.created_at > self.now() - REMEMBERED_FOR]
        newest = self.record.newest(recent, self.order.key)
        if not again:
            if newest and not self._is_retry_of(newest):
                return self._adopt(newest, batches)
            if self.damage:
                return self.say.question("damaged_record", f"{self.damage}.", self._similar_batches(batches, since=0))
        if not create:
            return self.say.no_batch()
        return (
            (None if again else self._left_to_another())
            or self._kept_from_spending()
            or self._intend(batches, newest, again_for)
        )

    def send(self) -> Submission:
        """The create call, once."""
        intent, order = self._open_intent, self.order
        try:
            with self._connect() as connection:
                reply = order.submission.create(
                    connection, order.file, intent.input_file_id, intent.metadata(order.key)
                )
            self.batch = batch = order.account.provider.describe(reply)
        except (ProviderError, UnreadableFileError) as error:
            if isinstance(error, ProviderError) and error.http_status not in _DEFINITE_REFUSALS:
                return self._after_unclear_reply(intent, error)
            return self._after_refusal(intent, error)
        return self.say.created(self._close(intent.closed(batch.id)), self._skew, self._twin(intent))

    def send_unless_sent(self, *, prepared_at: float, rerun: bool) -> Submission:
        """For a step that may be started twice with the same intent. In a rerun, the listing gets time to catch up."""
        try:
            if outcome := self._trace_again():
                return outcome
            if rerun or self.now() > prepared_at + _PROMPT_START:
                self.clock.sleep(LISTING_LAG)
                if outcome := self._trace_again():
                    return outcome
        except ProviderError as error:
            return self.say.listing_failed(error)
        return self.send()

    def _left_to_another(self) -> Submission | None:
        order = self.order
        known = self.claims() if order.offered or not order.since else []
        if sent := list(filter(self._may_have_answers, claims.sent_in_its_place(order, known))):
            return self.say.retried_elsewhere(sent[0], claims.resent_batches(order, sent))
        claim = next(filter(self._may_have_answers, claims.sent_already(order, known, self.now())), None)
        return self.say.claimed(claim) if claim else None

    def _twin(self, intent: Intent) -> Claim | None:
        known = [] if self.order.since or intent.again_for else self.claims()
        return next(filter(self._may_have_answers, claims.recent_twins(self.order, known, self.now())), None)

    def _may_have_answers(self, claim: Claim) -> bool:
        try:
            batch = self._retrieve(claim.batch_id) if claim.batch_id else None
        except ProviderError as error:
            return error.failure is not Failure.NOT_FOUND  # Another account's.
        return claim.kind == "job" or not (batch and (batch.never_ran or (batch.ended and batch.succeeded == 0)))

    def _kept_from_spending(self) -> Submission | None:
        order = self.order
        try:
            found = order.budget and order.budget.objection(order.account.provider, order.file, self.now())
        except UnreadableFileError as error:
            return self.say.refused(UPLOAD_FAILED, error)
        return self.say.beyond_budget(*found) if found else None

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        with self.order.account.connect(self.clock) as connection:
            try:
                yield connection
            finally:
                self._note_skew(connection)

    def _note_skew(self, connection: Connection) -> None:
        self._skew = connection.skew or self._skew  # A call without a reply measures nothing.

    @property
    def _open_intent(self) -> Intent:
        assert self.record.open, "`prepare` comes first"
        return self.record.open

    def _is_new_request(self, again_for: str | None) -> bool:
        return again_for is not None and all(intent.again_for != again_for for intent in self.record.intents)

    def _is_retry_of(self, intent: Intent) -> bool:
        """Where no request got a usable answer, a batch's retry.jsonl is the batch's own file, and so has its key."""
        origin = self.order.origin
        return origin is not None and origin.batch_id == intent.batch_id and self.order.matches(intent)

    def _find_own_part(self) -> None:
        """An account whose name and API key have both changed is still the one that can read the recorded batch."""
        for part in self.record.others if not self.record.intents else []:
            with suppress(ProviderError):
                if part.last and self._retrieve(str(part.last.batch_id)):
                    self.record = self.record.of([*part.marks, *self.record.marks])
                    return

    def _date_last_batch(self) -> None:
        """An earlier release's record is on the clock of its machine, which may have been corrected since."""
        if (last := self.record.last) and not last.provider_clock:
            with suppress(ProviderError):
                dated = last.dated_by(self._retrieve(str(last.batch_id)), self._skew)
                chosen_at = last.chosen_at and min(last.chosen_at + self._skew, self.now())
                self.record = self.record.changing(last.batch_id, lambda _: replace(dated, chosen_at=chosen_at))

    def _date_open_intent(self) -> None:
        """The same without a batch to go by. The call may be of any age, so the wait for the listing restarts."""
        if (intent := self.record.open) and not intent.provider_clock:
            since = self._earliest(intent)
            dated = replace(intent, at=self.now(), own_start=False, since=since, unclear_since=None)
            self.record = self.record.without_open().adding(replace(dated, provider_clock=True))

    def _earliest(self, intent: Intent) -> float:
        return self.now() - REMEMBERED_FOR if intent.since is None else intent.since

    def _search_from(self) -> float:
        """Metadata can show the key's batch, or one that is newer than the record's."""
        start, last = self.now() - _CLOCK_SKEW, self.record.last
        if self.order.submission.has_metadata or self.damage:
            known = last.at - _CLOCK_SKEW if last and last.provider_clock else 0
            start = min(start, max(known, self.order.since - _CLOCK_SKEW, self.now() - REMEMBERED_FOR))
        return min(start, self._earliest(self.record.open)) if self.record.open else start

    def _list(self, start: Callable[[], float], *, strict: bool = True) -> list[Batch]:
        """Raises ProviderError unless the whole period was listed."""
        with self._connect() as connection:

            def back_to() -> float:
                self._note_skew(connection)  # The period is known only once a reply has shown the provider's time.
                return start()

            items = list(Listing(self.order.account.provider).read(connection, back_to))
        if strict and (odd := next((item for item in items if not isinstance(item, Batch)), None)):
            raise ProviderError(
                Failure.UNREADABLE,
                f"The entry {odd.batch_id or 'without an id'} cannot be read. If it is not this batch, "
                f"continue with {self.say.again}. {odd.problem}",
            )
        batches = [item for item in items if isinstance(item, Batch)]
        self._newest_listed = max((batch.earliest_creation for batch in batches), default=0)
        return batches

    def _similar_batches(self, batches: list[Batch], since: float) -> list[Batch]:
        """Batches that could be this order's. Without metadata, only the time and the count identify them."""
        order = self.order

        def may_be(batch: Batch) -> bool:
            if order.submission.has_metadata:
                return intent_on(batch, order.key) is not None
            return batch.total == order.file.count or (batch.total is None and not batch.input_files)

        alike = [batch for batch in batches if batch.created_at >= since and may_be(batch)]
        taken = self.taken() if alike else set()
        return [batch for batch in alike if batch.id not in taken]

    def _settle(self, batches: list[Batch]) -> Submission | None:
        """Deals with an earlier run's open intent. None means that there is none, or that it created nothing."""
        if (intent := self.record.open) is None:
            return None
        if not self.order.matches(intent):
            return self.say.key_taken(intent)
        if outcome := self._trace(intent, batches):
            return outcome
        # A run that was killed left no time, and may have sent its call only a moment ago.
        since = min(intent.unclear_since or self.now(), self.now())
        self.record = self.record.without_open()
        if self.now() >= self._settled_at(since):
            return None
        self.record = self.record.adding(replace(intent, unclear_since=since))
        return self.say.not_listed_yet(None, self._settled_at(since))

    def _settled_at(self, unclear_since: float) -> float:
        return unclear_since + (LISTING_LAG if self._newest_listed > unclear_since else QUIET_LISTING_LAG)

    def _trace(self, intent: Intent, batches: list[Batch], *, own_call: bool = False) -> Submission | None:
        """The batch that an open intent may have made."""
        known = {*intent.lookalikes, *self.record.batch_ids}
        if batch := self._made_by(intent, [each for each in batches if each.id not in known]):
            return self._adopt(self._close(intent.closed(batch.id), batch), batches, own_call=own_call)
        if not (
            new := [each for each in self._similar_batches(batches, self._earliest(intent)) if each.id not in known]
        ):
            return None
        if elsewhere := intent_on(new[0], self.order.key):  # Another machine's, under the same key.
            return self._adopt(elsewhere, batches)
        when = f" of {iso(intent.at)}" if intent.own_start else ""
        return self.say.question("ambiguous", f"A create call{when} has no known outcome.", new)

    def _made_by(self, intent: Intent, batches: list[Batch]) -> Batch | None:
        """It has the intent's file, or does not show its file and has the intent's start in its metadata."""

        def is_its(batch: Batch) -> bool:
            if batch.input_files:
                return intent.input_file_id is not None and batch.input_file == intent.input_file_id
            written = intent_on(batch, self.order.key)
            return written is not None and self.order.matches(written) and int(written.at) == int(intent.at)

        found = list(filter(is_its, batches))
        taken = self.taken() if found and self.order.submission.reuses_files else set()
        return next((batch for batch in found if batch.id not in taken), None)

    def _trace_again(self, *, own_call: bool = False) -> Submission | None:
        intent = self._open_intent
        return self._trace(intent, self._list(lambda: self._earliest(intent)), own_call=own_call)

    def _intend(self, batches: list[Batch], previous: Intent | None, again_for: str | None) -> Submission | None:
        order, at = self.order, round(float(self.now()), 3)
        # A new batch is no older than the newest listed one, whatever any clock says.
        since = min(at - _CLOCK_SKEW, self._newest_listed)
        known = {*self.record.batch_ids, *(batch.id for batch in self._similar_batches(batches, since))}
        try:
            with self._connect() as connection:
                file_id = order.submission.upload(connection, order.file)
        except (ProviderError, UnreadableFileError) as error:
            return self.say.refused(UPLOAD_FAILED, error)
        same_file = [batch for batch in batches if file_id in batch.input_files]
        if not again_for and (strangers := self._unaccounted(same_file)):
            cause = "This key has no record of a recent batch that has the same file."
            return self.say.question("ambiguous", cause, strangers)
        known |= {batch.id for batch in same_file}
        if (
            file_id
            and order.submission.has_metadata
            and not again_for
            and (rival := self._made_meanwhile(since, known))
        ):
            return rival
        origin = order.origin
        intent = Intent(
            at=at,
            provider_clock=True,
            since=since,
            digest=order.file.digest,
            model=order.model,
            input_file_id=file_id,
            again_for=again_for,
            replaces=previous.batch_id if previous and self._redoes(previous, batches) else None,
            retry_of=origin.batch_id if origin and origin.retry >= origin.unusable else None,
            lookalikes=sorted(known),
            mark=order.mark,
            labels=order.labels,
            claims=claims.claims_of(order),
        )
        self.record = self.record.adding(intent)
        return None

    def _redoes(self, previous: Intent, batches: list[Batch]) -> bool:
        """Also with another model, or with a corrected file where nothing ran."""
        failed = any(batch.id == previous.batch_id and batch.never_ran for batch in batches)
        return failed or previous.digest == self.order.file.digest

    def _unaccounted(self, batches: list[Batch]) -> list[Batch]:
        """Those that a run without this record may have made for the same job."""
        recent = [each for each in batches if each.created_at > self.now() - SAME_JOB_FOR and not each.never_ran]
        recorded = {*self.record.batch_ids, *self.taken()} if recent else set()
        return [batch for batch in recent if batch.id not in recorded]

    def _made_meanwhile(self, since: float, known: set[str]) -> Submission | None:
        """An upload takes long enough for a run on another machine to submit under the same key."""
        try:
            batches = self._list(lambda: since)
        except ProviderError as error:
            return self.say.listing_failed(error, untried=True)
        found = (
            intent_on(batch, self.order.key) for batch in self._similar_batches(batches, since) if batch.id not in known
        )
        return next((self._adopt(intent, batches) for intent in found if intent), None)

    def _after_refusal(self, intent: Intent, error: Exception) -> Submission:
        submission, self.record = self.order.submission, self.record.without_open()
        if isinstance(error, RefusalError) and submission.means_full_queue(error.http_status or 0, error.report):
            error.cause = Cause.QUEUE_FULL
        if intent.input_file_id:
            with suppress(ProviderError), self._connect() as connection:
                submission.discard(connection, intent.input_file_id)
        return self.say.refused("create_refused", error)

    def _after_unclear_reply(self, intent: Intent, error: ProviderError) -> Submission:
        since = self.now()
        self.record = self.record.without_open().adding(replace(intent, unclear_since=since))
        with suppress(ProviderError):
            for pause in _PAUSES_AFTER_UNCLEAR_REPLY:
                self.clock.sleep(pause)
                if outcome := self._trace_again(own_call=True):
                    return outcome
        return self.say.not_listed_yet(error, self._settled_at(since))

    def _close(self, intent: Intent, batch: Batch | None = None) -> Intent:
        intent = replace(intent, at=batch.created_at) if batch and not intent.own_start else intent
        self.record = self.record.without_open().adding(intent)
        return intent

    def _retrieve(self, batch_id: str) -> Batch:
        provider = self.order.account.provider
        with self._connect() as connection:
            return provider.describe(provider.retrieve(connection, batch_id))

    def _adopt(self, intent: Intent, listed: Sequence[Batch] = (), *, own_call: bool = False) -> Submission:
        if not self.order.matches(intent):
            return self.say.key_taken(intent)
        if all(known.batch_id != intent.batch_id for known in self.record.intents):
            self._close(replace(intent, model=self.order.model))
        batch: Batch | ProviderError
        try:
            batch = self._retrieve(str(intent.batch_id))
        except ProviderError as error:
            if error.failure is Failure.NOT_FOUND and self.now() > intent.at + LISTING_LAG:
                lost = f"This key was submitted as {intent.batch_id}, which the account does not show."
                return self.say.question("batch_not_found", f"{lost} {self.order.account.fix_for(error, 'read')}", [])
            batch = next((each for each in listed if each.id == intent.batch_id), error)
        return self.say.adopted(Adoption(intent, batch, self.now(), self._skew, self.order.named, own_call))

    def _adopt_named(self, batch_id: str) -> Submission:
        try:
            batch = self._retrieve(batch_id)
        except ProviderError as error:
            return self.say.not_adoptable(batch_id, error)
        self._date_open_intent()
        self.record = self.record.current(self.now())
        if why := objection(batch, self.order, self.record, self.taken()):
            return self.say.not_adoptable(batch_id, why)
        before = self.record.intents
        self.record = adopting(batch, self.order, self.record, self.now())
        intent = self.record.intents[-1]
        displaced = next((each for each in before[-1:] if each.batch_id != batch.id and each.at != intent.at), None)
        return self.say.adopted(Adoption(intent, batch, self.now(), self._skew, asked=True, displaced=displaced))
