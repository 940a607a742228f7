"""Puts each ending of a submission into words, with the way on."""

from dataclasses import dataclass
from typing import Any

from .. import advice
from ..errors import ProviderError
from ..lines.redaction import without_quotations
from ..providers.batch import Batch, State
from ..text import counted
from ..times import iso
from .order import Order
from .outcome import Status, Submission
from .record import Intent
from .refusals import remedy, without_prompts

NO_BATCH = "no_batch"
_CANDIDATES_NAMED = 10


@dataclass(frozen=True)
class Wording:
    order: Order
    # How the person who reads this gives each of their two answers.
    again: str
    adopt: str

    def created(self, intent: Intent) -> Submission:
        message = f"It holds {counted(self.order.file.count, 'request')}."
        return self._with_batch(Status.SUBMITTED, "created", message, intent)

    def adopted(self, intent: Intent, batch: Batch | None, now: float, displaced: Intent | None = None) -> Submission:
        sentences = ["This key has its batch, so no other was created."]
        if displaced:
            other = displaced.batch_id or "a create call with no known outcome"
            sentences.append(f"It takes the place of {other} ({iso(displaced.at)}), which is not cancelled.")
        if batch and batch.state is State.FAILED:
            sentences += [without_prompts(advice.outcome(batch, now), self.order.file), advice.next_step(batch)]
            sentences.append(f"To submit under this key once more, use {self.again}.")
            reason = "queue_full" if batch.queue_full else "batch_failed"
            return self._with_batch(Status.REFUSED, reason, " ".join(sentences), intent)
        if batch:
            sentences.append(advice.outcome(batch, now))
            if batch.state in (State.CANCELLED, State.EXPIRED):
                sentences.append(f"To send the whole file once more, answered requests too, use {self.again}.")
        return self._with_batch(Status.ADOPTED, "already_submitted", " ".join(sentences), intent)

    def refused(self, reason: str, error: Exception) -> Submission:
        said = self._said(error)
        way_on = remedy(error, said, self.order.account)
        return self._ending(Status.REFUSED, reason, f"{said}. No batch was created. {way_on} Then run again.")

    def no_batch(self) -> Submission:
        return self._ending(Status.REFUSED, NO_BATCH, "This key has no batch, and this run was not to create one.")

    def key_taken(self, intent: Intent) -> Submission:
        return self._ending(
            Status.REFUSED,
            "key_has_other_content",
            f"This key was used at {iso(intent.at)} for other content ({intent.batch_id or 'outcome unknown'}). "
            f"Choose another key, or give it to this file with {self.again}.",
        )

    def not_adoptable(self, batch_id: str, why: object) -> Submission:
        return self._ending(Status.REFUSED, "not_adoptable", f"{batch_id} cannot be adopted. {why}.")

    def blind(self, error: ProviderError) -> Submission:
        return self._ending(
            Status.UNKNOWN,
            error.failure,
            f"The account's batches could not all be listed, so this run created none. {error}. "
            f"{self.order.account.fix_for(error.failure)} Then run again.",
        )

    def not_listed_yet(self, error: ProviderError | None, settled_at: float) -> Submission:
        cause = "An earlier run may have made one"
        if error:
            cause = f"The create call had no clear answer. {self._said(error)}"
        return self._ending(
            Status.UNKNOWN,
            "not_listed_yet",
            f"No batch shows for this key so far. {cause}. Running again is safe: that looks for the batch first, "
            f"and after {iso(settled_at + 1)} it submits if there is still none.",
        )

    def question(self, reason: str, cause: str, candidates: list[Batch]) -> Submission:
        named = ", ".join(f"{batch.id} ({iso(batch.created_at)})" for batch in candidates[:_CANDIDATES_NAMED])
        count = f"{counted(len(candidates), 'batch', 'batches')} of the same size could be this file's"
        return self._ending(
            Status.UNKNOWN,
            reason,
            f"{cause} {f'{count}: {named}. ' if candidates else ''}Look in {self.order.dialect.title}'s console. "
            f"Then run again with {self.adopt} if the batch is there, or with {self.again} if it is not.",
            candidates=[batch.id for batch in candidates],
        )

    def _with_batch(self, status: Status, reason: str, message: str, intent: Intent) -> Submission:
        file = self.order.file
        sent = {"request_count": file.count, "endpoint": file.endpoint, "input_file_id": intent.input_file_id}
        return self._ending(
            status,
            reason,
            message,
            batch_id=intent.batch_id,
            started_at=iso(intent.at, "milliseconds") if intent.own_start else None,
            intent={name: value for name, value in sent.items() if value},
            replaces=intent.replaces,
        )

    def _ending(self, status: Status, reason: str, message: str, **members: Any) -> Submission:
        account, key = self.order.account.name, self.order.key
        return Submission(status=status, reason=reason, message=message, account=account, key=key, **members)

    def _said(self, error: Exception) -> str:
        if not isinstance(error, ProviderError):
            return str(error).rstrip(".")
        return without_prompts(without_quotations(str(error)), self.order.file).rstrip(".")
