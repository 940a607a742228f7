"""At most one batch for a key. The caller runs `prepare`, stores the record, runs `send`, and stores it again."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from ..clock import Clock
from ..errors import Failure, ProviderError
from ..providers.batch import Batch
from ..providers.listing import list_batches
from ..times import MINUTE, iso
from .adoption import adopting, objection
from .order import Order, marks_of
from .outcome import Submission
from .record import LOOKBACK, Intent, Record, intent_on
from .request_file import UnreadableFileError
from .wording import Wording

# How long a new batch may take to show. Until then, not seeing it proves nothing.
LISTING_LAG = 5 * MINUTE
_CLOCK_SKEW = 10 * MINUTE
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
    say: Wording

    def __post_init__(self) -> None:
        self.record = self.record.of(marks_of(self.order.account))

    def prepare(
        self, *, again_for: str | None = None, adopt: str | None = None, create: bool = True
    ) -> Submission | None:
        """All that costs nothing. None means that the record now holds an open intent, for `send`."""
        self.record = self.record.current(self.clock.now())
        if adopt:
            return self._adopt_named(adopt)
        try:
            batches = self._look(strict=not self._is_new_wish(again_for))
        except ProviderError as error:
            last = self.record.intents[-1] if self.record.intents else None
            return self._adopt(last) if last and last.batch_id and not again_for else self.say.blind(error)
        if not self._is_new_wish(again_for) and (outcome := self._settle(batches)):
            return outcome
        newest = self.record.newest(batches, self.order.key)
        if not self._is_new_wish(again_for):
            if newest:
                return self._adopt(newest)
            if self.damage:
                return self.say.question("damaged_record", f"{self.damage}.", self._lookalikes(batches, since=0))
        return self._intend(batches, newest, again_for) if create else self.say.no_batch()

    def send(self) -> Submission:
        """The create call, once."""
        intent, order = self._open_intent, self.order
        try:
            with order.account.connect(self.clock) as connection:
                reply = order.dialect.create(connection, order.file, intent.input_file_id, intent.metadata(order.key))
            batch = order.account.provider.describe(reply)
        except (ProviderError, UnreadableFileError) as error:
            if isinstance(error, ProviderError) and error.http_status not in _DEFINITE_REFUSALS:
                return self._after_unclear_reply(intent, error)
            self.record = self.record.without_open()
            return self.say.refused("create_refused", error)
        return self.say.created(self._close(intent.closed(batch.id)))

    def send_unless_sent(self, *, rerun: bool) -> Submission:
        """For a step that may be started twice with the same intent. In a rerun, the listing gets time to catch up."""
        for pause in (0, LISTING_LAG) if rerun else (0,):
            self.clock.sleep(pause)
            try:
                if outcome := self._trace(self._open_intent, self._look()):
                    return outcome
            except ProviderError as error:
                return self.say.blind(error)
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
                f"go on with {self.say.again}. {odd.problem}",
            )
        return [item for item in items if isinstance(item, Batch) and item.created_at >= back_to]

    def _lookalikes(self, batches: list[Batch], since: float) -> list[Batch]:
        """Batches that could be this order's. Without metadata, only the time and the count can tell."""
        order = self.order
        alike = [
            batch
            for batch in batches
            if batch.created_at >= since - _CLOCK_SKEW
            and (intent_on(batch, order.key) if order.dialect.has_metadata else batch.total == order.file.count)
        ]
        taken = self.taken() if alike else set()
        return [batch for batch in alike if batch.id not in taken]

    def _settle(self, batches: list[Batch]) -> Submission | None:
        """Deals with an earlier run's open intent. None means that there is none, or that it came to nothing."""
        if (intent := self.record.open) is None:
            return None
        if intent.digest != self.order.file.digest:
            return self.say.key_taken(intent)
        if outcome := self._trace(intent, batches):
            return outcome
        # A run that was killed left no time, and may have sent its call only a moment ago.
        since = intent.unclear_since or self.clock.now()
        self.record = self.record.without_open()
        if self.clock.now() >= since + LISTING_LAG:
            return None
        self.record = self.record.adding(replace(intent, unclear_since=since))
        return self.say.not_listed_yet(None, since + LISTING_LAG)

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
        return self.say.question("ambiguous", f"A create call of {iso(intent.at)} has no known outcome.", new)

    def _intend(self, batches: list[Batch], previous: Intent | None, again_for: str | None) -> Submission | None:
        order, at = self.order, round(float(self.clock.now()), 3)
        try:
            with order.account.connect(self.clock) as connection:
                file_id = order.dialect.upload(connection, order.file)
        except (ProviderError, UnreadableFileError) as error:
            return self.say.refused("upload_failed", error)
        intent = Intent(
            at=at,
            digest=order.file.digest,
            input_file_id=file_id,
            again_for=again_for,
            replaces=previous.batch_id if previous and previous.digest == order.file.digest else None,
            lookalikes=sorted({*self.record.batch_ids, *(batch.id for batch in self._lookalikes(batches, at))}),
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
        return self.say.not_listed_yet(error, since + LISTING_LAG)

    def _close(self, intent: Intent) -> Intent:
        self.record = self.record.without_open().adding(intent)
        return intent

    def _retrieve(self, batch_id: str) -> Batch:
        account = self.order.account
        with account.connect(self.clock) as connection:
            return account.provider.describe(account.provider.retrieve(connection, batch_id))

    def _adopt(self, intent: Intent) -> Submission:
        if intent.digest != self.order.file.digest:
            return self.say.key_taken(intent)
        if all(known.batch_id != intent.batch_id for known in self.record.intents):
            self._close(intent)
        batch = None
        try:
            batch = self._retrieve(str(intent.batch_id))
        except ProviderError as error:
            if error.failure is Failure.NOT_FOUND and self.clock.now() > intent.at + LISTING_LAG:
                lost = f"This key was submitted as {intent.batch_id}, which the account does not show."
                return self.say.question("batch_not_found", f"{lost} {self.order.account.fix_for(error.failure)}", [])
        return self.say.adopted(intent, batch, self.clock.now())

    def _adopt_named(self, batch_id: str) -> Submission:
        try:
            batch = self._retrieve(batch_id)
        except ProviderError as error:
            return self.say.not_adoptable(batch_id, error)
        if why := objection(batch, self.order, self.record, self.taken()):
            return self.say.not_adoptable(batch_id, why)
        before, now = self.record.intents, self.clock.now()
        self.record = adopting(batch, self.order, self.record, now)
        intent = self.record.intents[-1]
        displaced = [each for each in before[-1:] if each.batch_id != batch.id and each.at != intent.at]
        return self.say.adopted(intent, batch, now, *displaced)
