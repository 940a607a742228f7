"""The message for each outcome of a submission, with any prompt cut from the provider's errors."""

import re
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from msgspec.structs import replace

from .. import advice
from ..errors import Failure, ProviderError, TransientError, UsageError
from ..model.batch import Batch, State
from ..model.failures import Cause
from ..model.redaction import screened
from ..text import counted
from ..times import iso, span
from ..transport.connection import RefusalError
from .adoption import Adoption
from .order import Detail, Hindrance, Order, Status, Submission
from .record import Claim, Intent
from .request_file import RequestFile

NO_BATCH, UPLOAD_FAILED, RETRIED_ELSEWHERE = "no_batch", "upload_failed", "retried_elsewhere"
_CANDIDATES_NAMED = 10
# The provider's words follow ours.
_PROVIDERS_WORDS = re.compile(r"(.*?HTTP \d+[^:]*: )(.*)")


@dataclass(frozen=True)
class Wording:
    order: Order
    # The names of these options in the front end that shows the message.
    again: str
    adopt: str
    key: str

    def created(self, intent: Intent, skew: float, twin: Claim | None) -> Submission:
        also = f"The same requests were submitted {_under(twin)}. If that was not meant, cancel one." if twin else ""
        message = f"It has {counted(self.order.file.count, 'request')}. {also}".rstrip()
        outcome = self._with_batch(Status.SUBMITTED, "created", message, intent, skew, verifiable=True)
        return replace(outcome, detail=replace(outcome.detail, twin=also))

    def adopted(self, found: Adoption) -> Submission:
        batch, at, obstacle = found.batch, found.submitted_at, found.obstacle
        sentences = [
            f"The create call had no clear answer, but it made this batch at {iso(at)}. Nothing was billed twice."
            if found.own_call
            else f"This batch was submitted {span(found.now - at)} ago, at {iso(at)}. "
            "This run created none, and nothing was billed."
        ]
        if displaced := found.displaced:
            other = displaced.batch_id or "a create call with no known outcome"
            sentences.append(f"It replaces {other} ({iso(displaced.at)}), which has not been cancelled.")
        if isinstance(batch, Batch):
            batch = batch.with_error_messages(lambda messages: _without_prompts(messages, self.order.file))
            sentences += [advice.outcome(batch, found.now), self._next_step(batch, found) if obstacle else ""]
        else:
            fix = self.order.account.fix_for(batch, "read")
            sentences.append(f"Its state could not be read. {str(batch).rstrip('.')}. {fix} Then run again.")
        status = {None: Status.ADOPTED, "batch_unreadable": Status.UNKNOWN}.get(obstacle, Status.REFUSED)
        message, reason = " ".join(filter(None, sentences)), obstacle or "already_submitted"
        outcome = self._with_batch(status, reason, message, found.intent, found.skew, verifiable=found.verifiable)
        return replace(outcome, detail=replace(outcome.detail, own_call=found.own_call))

    def _next_step(self, batch: Batch, found: Adoption) -> str:
        new_job = (
            f"If this is a new job with the same content, give it its own {self.key}, such as one with the date. "
            f"To continue with that batch instead, use {self.key} {self.order.key}."
        )
        if found.intent.mark and not (self.order.mark or found.stale):
            return "It is the first batch of a job, which may have sent its requests again. Continue that job with run."
        if found.stale and batch.state is State.COMPLETED and batch.succeeded != 0:
            return f"Its answers may be an earlier job's. {new_job} To pay for the file again, use {self.again}."
        if batch.state is State.UNKNOWN:
            return advice.next_step(batch)
        if batch.never_ran:
            way = f"{advice.next_step(batch)} To submit under this key again, use {self.again}."
        elif batch.ended and batch.succeeded == 0:
            cause = "Collect it to see the errors, and fix their cause. " if batch.state is State.COMPLETED else ""
            way = f"{cause}No request was answered, so nothing is paid for twice if you send it with {self.again}."
        else:
            when = "Collect it" if batch.ended else "Once it has stopped, collect it"
            way = (
                f"Its answers are paid for. {when}, and submit only its retry.jsonl. "
                f"With {self.again}, the answered requests would be paid for twice."
            )
        return f"{way} {new_job}" if found.stale and not batch.never_ran else way

    def refused(self, reason: str, error: Exception) -> Submission:
        cause, next_step = self._text_of(error, in_upload=reason == UPLOAD_FAILED), _remedy(error, self.order)
        message = f"{cause}. No batch was created. {next_step} Then run again."
        return self._ending(Status.REFUSED, reason, message, detail=_detail(error, untried=True))

    def beyond_budget(self, reason: str, why: str) -> Submission:
        return self._ending(Status.REFUSED, reason, f"{why} Nothing was sent.")

    def no_batch(self) -> Submission:
        return self._ending(
            Status.REFUSED, NO_BATCH, "This key has no batch, and this run was not allowed to create one."
        )

    def key_taken(self, intent: Intent) -> Submission:
        at, batch = iso(intent.at), intent.batch_id or "outcome unknown"
        what = "the same lines with another model" if intent.digest == self.order.file.digest else "other content"
        message = (
            f"This key was used at {at} for {what} ({batch}). "
            f"Choose another key, or reuse it for this file with {self.again}."
        )
        if intent.mark and not self.order.mark:  # That batch may have only a part of this very file.
            message = (
                f"This key belongs to a job of {counted(intent.mark.requests, 'request')} that began at {at} "
                f"({batch}). If this is that job's file, use run: it continues the job or gives its results, and pays "
                f"for nothing twice. Only for another file, choose another {self.key}."
            )
        detail = Detail(digest=intent.digest, mark=intent.mark)
        return self._ending(Status.REFUSED, "key_has_other_content", message, detail=detail)

    def claimed(self, claim: Claim) -> Submission:
        if claim.kind == "rest":
            other = "To pay anyway" if self.order.origin else "If this file is another job's"
            message = (
                f"These requests are the retry file of a job that has gone on with them, {_under(claim)}. Nothing was "
                f"sent. Run that job again to get its results and what is still left. {other}, use {self.again}."
            )
        else:
            way, pay = "run it with" if claim.kind == "job" else "give", f"give a new {self.key}"
            keyless = "" if self.order.named else ", and this run has no key"
            message = (
                f"These requests were submitted {_under(claim)}{keyless}. "
                f"Nothing was sent. To go on with that {claim.kind}, {way} that key as {self.key}. "
                f"To pay for them again, {f'use {self.again}' if self.order.origin else pay}."
            )
        return self._ending(Status.REFUSED, "sent_under_another_key", message)

    def retried_elsewhere(self, claim: Claim, resent: list[str]) -> Submission:
        message = f"Nothing more was sent, because requests of its retry file were submitted {_under(claim)}."
        if not claim.origin:
            message += " If that was another job's file with the same requests, submit this job's under a new key."
        return self._ending(Status.REFUSED, RETRIED_ELSEWHERE, message, detail=Detail(resent=resent))

    def not_adoptable(self, batch_id: str, why: object) -> Submission:
        return self._ending(Status.REFUSED, "not_adoptable", f"{batch_id} cannot be adopted. {why}.")

    def listing_failed(self, error: ProviderError, *, untried: bool = False) -> Submission:
        return self._ending(
            Status.UNKNOWN,
            error.failure,
            f"The account's batches could not all be listed, so this run created none. {error}. "
            f"{self.order.account.fix_for(error)} Then run again.",
            detail=_detail(error, untried=untried),
        )

    def not_listed_yet(self, error: ProviderError | None, settled_at: float) -> Submission:
        cause = "An earlier run may have made one"
        if error:
            cause = f"The create call had no clear answer. {self._text_of(error, in_upload=False)}"
        return self._ending(
            Status.UNKNOWN,
            "not_listed_yet",
            f"No batch is listed for this key yet. {cause}. Running again is safe: it looks for the batch first, "
            f"and after {iso(settled_at + 1)} it submits if there is still none. "
            f"If the console confirms that there is none, {self.again} submits now.",
            detail=Detail(hindrance=Hindrance.OUTAGE),
        )

    def question(self, reason: str, cause: str, candidates: list[Batch]) -> Submission:
        named = ", ".join(f"{batch.id} ({iso(batch.created_at)})" for batch in candidates[:_CANDIDATES_NAMED])
        count = f"{counted(len(candidates), 'batch', 'batches')} could be from this file"
        return self._ending(
            Status.UNKNOWN,
            reason,
            f"{cause} {f'{count}: {named}. ' if candidates else ''}Look in {self.order.submission.title}'s console. "
            f"Then run again with {self.adopt} if the batch is there, or with {self.again} if it is not.",
            candidates=[batch.id for batch in candidates],
        )

    def _text_of(self, error: Exception, *, in_upload: bool) -> str:
        order = self.order
        may_quote = order.submission.may_quote_requests(order.account.base_url, in_upload=in_upload)
        if may_quote and isinstance(error, ProviderError) and (parts := _PROVIDERS_WORDS.fullmatch(str(error))):
            return (parts[1] + _without_prompts([parts[2]], order.file)[0]).rstrip(".")
        return str(error).rstrip(".")

    def _with_batch(
        self, status: Status, reason: str, message: str, intent: Intent, skew: float, *, verifiable: bool
    ) -> Submission:
        return self._ending(
            status,
            reason,
            message,
            batch_id=intent.batch_id,
            # On this machine's clock, since `verify` shifts it to the provider's.
            started_at=iso(intent.at - skew, "milliseconds") if intent.own_start and intent.provider_clock else None,
            intent=intent.as_inputs(self.order.file.count, self.order.endpoint),
            verifiable=verifiable,
            replaces=intent.replaces,
            detail=Detail(created_at=intent.at if intent.provider_clock else None),
        )

    def _ending(self, status: Status, reason: str, message: str, **members: Any) -> Submission:
        account, key = self.order.account.name, self.order.key
        return Submission(status=status, reason=reason, message=message, account=account, key=key, **members)


def _under(claim: Claim) -> str:
    batch = f"{'' if claim.kind == 'batch' else 'in a job with '}{claim.batch_id or 'an unknown outcome'}"
    return f"at {iso(claim.at)} under the key {claim.key} ({batch})"


def _detail(error: Exception, *, untried: bool) -> Detail:
    cause = error.cause if isinstance(error, RefusalError) else None
    hindrance = {Cause.QUEUE_FULL: Hindrance.QUEUE_FULL, Cause.RATE_LIMIT: Hindrance.RATE_LIMIT, None: None}.get(cause)
    return Detail(
        hindrance=hindrance or (Hindrance.OUTAGE if isinstance(error, TransientError) else None),
        retry_after=error.retry_after if isinstance(error, ProviderError) else 0,
        untried=untried,
    )


def _without_prompts(messages: list[str], file: RequestFile) -> list[str]:
    try:
        return screened(messages, file.lines())
    except UsageError:  # The file has changed, so the requests are no longer known.
        return screened(messages, None)


def _remedy(error: Exception, order: Order) -> str:
    account = order.account
    if not isinstance(error, ProviderError):
        return "Wait until the file is completely written."
    if error.failure is Failure.KEY_REJECTED and account.sign_in:
        return f"Check that the account's identity is valid, and has {account.sign_in.access_to_submit}."
    if error.failure is Failure.KEY_REJECTED:
        return f"Put a valid {account.provider.title} key that may create batches into {account.secret_name}."
    if error.failure is Failure.NOT_FOUND and order.model:
        return f"Check that the account can use the model {order.model}. {account.fix_for(error)}"
    if error.failure not in (Failure.UNAVAILABLE, Failure.REFUSED):
        return account.fix_for(error)
    return _remedy_by_cause(error, order)


def _remedy_by_cause(error: ProviderError, order: Order) -> str:
    if error.http_status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        return "The file is too large for the provider, or for a proxy on the way: split it."
    cause = error.cause if isinstance(error, RefusalError) else None
    if cause is Cause.QUEUE_FULL and order.submission.limits_batches:
        return "The account has reached a quota: wait for other batches to end, or ask for a higher quota."
    if cause is Cause.QUEUE_FULL:
        return "The queue is full: wait for other batches to end, or split the file."
    if cause is Cause.OUT_OF_CREDIT:
        return "Check the account's credit and its spending limit."
    if isinstance(error, TransientError) or cause in (Cause.RATE_LIMIT, Cause.TRANSIENT):
        return "The provider is busy or unreachable: wait a few minutes."
    return "Fix the cause of that error."
