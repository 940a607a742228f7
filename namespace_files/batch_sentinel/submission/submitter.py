"""At most one batch for a key. The caller runs `prepare`, stores the record, runs `send`, and stores it again."""

import re
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from .. import advice
from ..clock import Clock
from ..errors import Failure, ProviderError
from ..lines.redaction import without_quotations
from ..providers.batch import Batch, State
from ..providers.listing import list_batches
from ..text import counted
from ..times import DAY, MINUTE, iso
from .order import Order
from .outcome import Status, Submission
from .record import Intent, Record, intent_on
from .request_file import UnreadableFileError

# How far back the listing is searched for a key. Each run pages through all of it.
LOOKBACK = 7 * DAY
# How long a new batch may take to show. Until then, not seeing it proves nothing.
LISTING_LAG = 5 * MINUTE
_CLOCK_SKEW = 10 * MINUTE
_PAUSES_AFTER_UNCLEAR_REPLY = (0, 1, 3)
_CANDIDATES_NAMED = 10
# A timeout, a conflict and a proxy's 499 leave open whether the call took effect.
_DEFINITE_REFUSAL = re.compile(r"(The provider answered|The key was rejected with) HTTP 4(?!08|09|99)\d\d")


@dataclass
class Submitter:
    order: Order
    clock: Clock
    record: Record
    damage: str | None  # What is wrong with the stored record, which `record` then lacks.
    again_option: str  # How the person who reads the messages spells their two answers.
    adopt_option: str

    def prepare(self, *, again_for: str | None = None, adopt: str | None = None) -> Submission | None:
        """All that costs nothing. None means that the record now holds an open intent, for `send`."""
        self.record = self.record.current(self.clock.now())
        if adopt:
            return self._adopt_named(adopt)
        try:
            batches = self._look(strict=not self._is_new_wish(again_for))
        except ProviderError as error:
            last = self.record.intents[-1] if self.record.intents else None
            return self._adopt(last) if last and last.batch_id and not again_for else self._blind(error)
        if not self._is_new_wish(again_for) and (outcome := self._settle(batches)):
            return outcome
        newest = self._newest(batches)
        if not self._is_new_wish(again_for):
            if newest:
                return self._adopt(newest)
            if self.damage:
                return self._ask("damaged_record", f"{self.damage}.", self._lookalikes(batches, since=0))
        return self._intend(batches, newest, again_for)

    def send(self) -> Submission:
        """The create call, once."""
        intent, order = self._open_intent, self.order
        try:
            with order.account.connect(self.clock) as connection:
                reply = order.dialect.create(connection, order.file, intent.input_file_id, intent.metadata(order.key))
            batch = order.account.provider.describe(reply)
        except (ProviderError, UnreadableFileError) as error:
            if isinstance(error, ProviderError) and not _DEFINITE_REFUSAL.match(str(error)):
                return self._after_unclear_reply(intent, error)
            self.record = self.record.without_open()
            return self._refused("create_refused", error)
        created = f"It holds {counted(order.file.count, 'request')}."
        return self._with_batch(Status.SUBMITTED, "created", created, self._close(intent.closed(batch.id)))

    def send_unless_sent(self, *, rerun: bool) -> Submission:
        """For a step that may be started twice with the same intent. In a rerun, the listing gets time to catch up."""
        for pause in (0, LISTING_LAG) if rerun else (0,):
            self.clock.sleep(pause)
            try:
                if outcome := self._trace(self._open_intent, self._look()):
                    return outcome
            except ProviderError as error:
                return self._blind(error)
        return self.send()

    @property
    def _open_intent(self) -> Intent:
        assert self.record.open, "`prepare` comes first"
        return self.record.open

    def _is_new_wish(self, again_for: str | None) -> bool:
        return again_for is not None and all(intent.again_for != again_for for intent in self.record.intents)

    def _look(self, *, strict: bool = True) -> list[Batch]:
        """Raises ProviderError unless the whole stretch was seen."""
        account, now = self.order.account, self.clock.now()
        back_to = now - (LOOKBACK if self.order.dialect.has_metadata or self.damage else _CLOCK_SKEW)
        if self.record.open:
            back_to = min(back_to, self.record.open.at - _CLOCK_SKEW)
        with account.connect(self.clock) as connection:
            items = list(list_batches(account.provider, connection, back_to))
        if strict and (odd := next((item for item in items if not isinstance(item, Batch)), None)):
            raise ProviderError(
                Failure.UNREADABLE,
                f"The entry {odd.batch_id or 'without an id'} cannot be read. If it is not this batch, "
                f"go on with {self.again_option}. {odd.problem}",
            )
        return [item for item in items if isinstance(item, Batch) and item.created_at >= back_to]

    def _lookalikes(self, batches: list[Batch], since: float) -> list[Batch]:
        """Batches that could be this order's. Without metadata, only the time and the count can tell."""
        order = self.order
        return [
            batch
            for batch in batches
            if batch.created_at >= since - _CLOCK_SKEW
            and (intent_on(batch, order.key) if order.dialect.has_metadata else batch.total == order.file.count)
        ]

    def _newest(self, batches: list[Batch]) -> Intent | None:
        recorded = [intent for intent in reversed(self.record.intents) if intent.batch_id]
        listed = [intent for batch in batches if (intent := intent_on(batch, self.order.key))]
        return max([*recorded, *listed], key=lambda intent: intent.at, default=None)

    def _settle(self, batches: list[Batch]) -> Submission | None:
        """Deals with an earlier run's open intent. None means that there is none, or that it came to nothing."""
        if (intent := self.record.open) is None:
            return None
        if intent.digest != self.order.file.digest:
            return self._key_taken(intent)
        if outcome := self._trace(intent, batches):
            return outcome
        # A run that was killed left no time, and may have sent its call only a moment ago.
        since = intent.unclear_since or self.clock.now()
        self.record = self.record.without_open()
        if self.clock.now() >= since + LISTING_LAG:
            return None
        self.record = self.record.adding(replace(intent, unclear_since=since))
        return self._not_listed_yet("An earlier run may have created the batch", since)

    def _trace(self, intent: Intent, batches: list[Batch]) -> Submission | None:
        """The batch that an open intent may have made."""
        for batch in batches:
            if intent.input_file_id and batch.input_file == intent.input_file_id:
                return self._adopt(self._close(intent.closed(batch.id)))
        new = [batch for batch in self._lookalikes(batches, intent.at) if batch.id not in intent.lookalikes]
        if not new:
            return None
        if elsewhere := intent_on(new[0], self.order.key):  # Another machine's, under the same key.
            return self._adopt(elsewhere)
        return self._ask("ambiguous", f"A create call of {iso(intent.at)} has no known outcome.", new)

    def _intend(self, batches: list[Batch], previous: Intent | None, again_for: str | None) -> Submission | None:
        order, at = self.order, round(self.clock.now(), 3)
        try:
            with order.account.connect(self.clock) as connection:
                file_id = order.dialect.upload(connection, order.file)
        except (ProviderError, UnreadableFileError) as error:
            return self._refused("upload_failed", error)
        known = [intent.batch_id for intent in self.record.intents if intent.batch_id]
        intent = Intent(
            at=at,
            digest=order.file.digest,
            input_file_id=file_id,
            again_for=again_for,
            replaces=previous.batch_id if previous and previous.digest == order.file.digest else None,
            lookalikes=sorted({*known, *(batch.id for batch in self._lookalikes(batches, at))}),
        )
        self.record = self.record.adding(intent)
        return None

    def _after_unclear_reply(self, intent: Intent, error: ProviderError) -> Submission:
        since = self.clock.now()
        self.record = self.record.without_open().adding(replace(intent, unclear_since=since))
        for pause in _PAUSES_AFTER_UNCLEAR_REPLY:
            self.clock.sleep(pause)
            try:
                if outcome := self._trace(intent, self._look()):
                    return outcome
            except ProviderError:
                break
        return self._not_listed_yet(f"The create call had no clear answer. {_said(error)}", since)

    def _close(self, intent: Intent) -> Intent:
        self.record = self.record.without_open().adding(intent)
        return intent

    def _retrieve(self, batch_id: str) -> Batch:
        account = self.order.account
        with account.connect(self.clock) as connection:
            return account.provider.describe(account.provider.retrieve(connection, batch_id))

    def _adopt(self, intent: Intent) -> Submission:
        if intent.digest != self.order.file.digest:
            return self._key_taken(intent)
        if all(known.batch_id != intent.batch_id for known in self.record.intents):
            self._close(intent)
        message = "This key has its batch already, so no other was created."
        try:
            batch = self._retrieve(str(intent.batch_id))
        except ProviderError as error:
            if error.failure is Failure.NOT_FOUND and self.clock.now() > intent.at + LISTING_LAG:
                lost = f"This key was submitted as {intent.batch_id}, which the account does not show."
                return self._ask("batch_not_found", f"{lost} {self.order.account.fix_for(error.failure)}", [])
            return self._with_batch(Status.ADOPTED, "already_submitted", message, intent)
        message = f"{message} {advice.outcome(batch, self.clock.now())}"
        if batch.state is not State.FAILED:
            return self._with_batch(Status.ADOPTED, "already_submitted", message, intent)
        way_on = f"{advice.next_step(batch)} To submit under this key once more, use {self.again_option}."
        reason = "queue_full" if batch.queue_full else "batch_failed"
        return self._with_batch(Status.REFUSED, reason, f"{message} {way_on}", intent)

    def _adopt_named(self, batch_id: str) -> Submission:
        file = self.order.file
        try:
            batch = self._retrieve(batch_id)
        except ProviderError as error:
            return self._outcome(Status.REFUSED, error.failure, f"{batch_id} cannot be adopted. {_said(error)}.")
        if batch.total and batch.total != file.count:
            counts = f"{batch_id} holds {counted(batch.total, 'request')}, and the file {file.count:,}."
            return self._outcome(Status.REFUSED, "another_batch", f"{counts} It is not this file's batch.")
        intent = intent_on(batch, self.order.key) or self.record.open
        if intent is None or (intent.batch_id is None and intent.digest != file.digest):
            intent = Intent(at=self.clock.now(), digest=file.digest, own_start=False)
        if intent.digest == file.digest:
            # The person's word outranks whatever else is on record.
            self.record = Record(1, [intent.closed(batch_id)])
        return self._adopt(intent.closed(batch_id))

    def _key_taken(self, intent: Intent) -> Submission:
        return self._outcome(
            Status.REFUSED,
            "key_has_other_content",
            f"This key was used on {iso(intent.at)} for other content ({intent.batch_id or 'outcome unknown'}). "
            f"Choose another key, or give it to this file with {self.again_option}.",
        )

    def _refused(self, reason: str, error: Exception) -> Submission:
        full = "token_limit_exceeded" in str(error) or re.search("enqueued|queue", str(error), re.IGNORECASE)
        remedy = "The queue is full: wait for other batches to end, or split the file" if full else "Mend the cause"
        return self._outcome(Status.REFUSED, reason, f"{_said(error)}. No batch was created. {remedy}, then run again.")

    def _blind(self, error: ProviderError) -> Submission:
        return self._outcome(
            Status.UNKNOWN,
            error.failure,
            f"The account's batches could not all be listed, so this run created none. {error}. "
            f"{self.order.account.fix_for(error.failure)} Then run again.",
        )

    def _not_listed_yet(self, cause: str, since: float) -> Submission:
        return self._outcome(
            Status.UNKNOWN,
            "not_listed_yet",
            f"{cause}. No batch shows for it so far. Running again is safe: that looks for the batch first, "
            f"and from {iso(since + LISTING_LAG + 1)} on it submits if there is still none.",
        )

    def _ask(self, reason: str, cause: str, candidates: list[Batch]) -> Submission:
        named = ", ".join(f"{batch.id} ({iso(batch.created_at)})" for batch in candidates[:_CANDIDATES_NAMED])
        count = f"{counted(len(candidates), 'batch', 'batches')} of the same size could be this file's"
        return self._outcome(
            Status.UNKNOWN,
            reason,
            f"{cause} {f'{count}: {named}. ' if candidates else ''}Look in {self.order.dialect.title}'s console. "
            f"Then run again with {self.adopt_option} if the batch is there, or with {self.again_option} if it is not.",
            candidates=[batch.id for batch in candidates],
        )

    def _with_batch(self, status: Status, reason: str, message: str, intent: Intent) -> Submission:
        file = self.order.file
        sent = {"request_count": file.count, "endpoint": file.endpoint, "input_file_id": intent.input_file_id}
        return self._outcome(
            status,
            reason,
            message,
            batch_id=intent.batch_id,
            started_at=iso(intent.at, "milliseconds") if intent.own_start else None,
            intent={name: value for name, value in sent.items() if value},
            replaces=intent.replaces,
        )

    def _outcome(self, status: Status, reason: str, message: str, **members: Any) -> Submission:
        return Submission(
            status=status,
            reason=reason,
            message=message,
            account=self.order.account.name,
            key=self.order.key,
            **members,
        )


def _said(error: Exception) -> str:
    """A provider that refuses a request may quote it."""
    return without_quotations(str(error)).rstrip(".")
