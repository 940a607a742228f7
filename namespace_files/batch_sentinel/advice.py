"""The sentences that alerts and verdicts share: which batch it is, what happened to it, and what to do next."""

import re
import shlex

from .model.batch import OWN_METADATA, Batch, State
from .text import counted, one_line, percent
from .times import span

_SHOWN_METADATA = 4
_INPUT_NOT_FOUND = re.compile(r"(cannot|could not|unable to) (find|access) (the )?(input )?file", re.IGNORECASE)
ENDINGS = {State.COMPLETED: "It ended", State.EXPIRED: "It expired", State.CANCELLED: "It was cancelled"}
ASK_WHO_CANCELLED = "Ask whoever cancelled it before you submit anything again."
ADD_TO_LATER_JOB = "Add these requests to a later job, under ids that it does not have."
SUBMIT_AGAIN = "Fix the cause of the failure, then submit the file again."


def whose(account: str | None, batch: Batch | None = None, pipeline: str | None = None) -> str:
    parts = [pipeline and f"pipeline {pipeline}", account and f"account {account}"]
    if batch:
        theirs = [f"{key}={value}" for key, value in batch.metadata.items() if not key.startswith(OWN_METADATA)]
        labels = [one_line(label, 80) for label in theirs[:_SHOWN_METADATA]]
        parts += [batch.model, batch.endpoint, *labels]
    return ", ".join(filter(None, parts))


def progress(batch: Batch) -> str:
    if not batch.total:
        return "no request counts yet" if batch.state is State.VALIDATING or batch.total == 0 else "no request counts"
    if batch.succeeded is None:
        return f"{counted(batch.total, 'request')}, progress not reported"
    failed = f", {batch.failed:,} of them failed" if batch.failed else ""
    return f"{batch.succeeded + (batch.failed or 0):,} of {counted(batch.total, 'request')} done{failed}"


def time_left(batch: Batch, now: float) -> str:
    if batch.deadline is None:
        return "no known deadline"
    return f"{span(batch.deadline - now)} {'left' if batch.deadline > now else 'past its deadline'}"


def outcome(batch: Batch, now: float) -> str:
    """One sentence, and another on what the counts leave out."""
    if batch.uncounted:
        return f"It ended, and the provider reports no request counts. {batch.uncounted}."
    if batch.rejected_lines:
        more = ", among others" if len(batch.errors) > 1 else ""
        return f"{_by_counts(batch, now)} A line of its input was rejected: {batch.errors[0]}{more}."
    return _by_counts(batch, now)


def _by_counts(batch: Batch, now: float) -> str:
    if batch.state is State.UNKNOWN:
        return f"Its status is '{batch.status}', which Batch Sentinel does not know."
    if not batch.ended:
        return f"It is {batch.status}: {progress(batch)}, {time_left(batch, now)}."
    if batch.state is State.FAILED:
        more = ", among other errors" if len(batch.errors) > 1 else ""
        return f"It failed: {batch.errors[0]}{more}." if batch.errors else "It failed, and the provider gives no cause."
    ending = ENDINGS[batch.state]
    if batch.unanswered is None:
        return f"{ending}, and the provider reports no request counts."
    if not batch.total:
        return f"{ending} with no requests."
    requests = counted(batch.total, "request")
    if not batch.unanswered:
        return f"{ending}, and the provider counts {batch.total:,} of {requests} as answered."
    share = percent(batch.unanswered * 100 / batch.total)
    return f"{ending} with no answer to {batch.unanswered:,} of {requests} ({share})."


def next_step(batch: Batch) -> str:
    if batch.state is State.UNKNOWN:
        return (
            "Check the batch in the provider's console. Do not use its results until you know what that status means."
        )
    if not batch.ended:
        return "Warn whoever waits for the results. Do not resubmit while it runs: both batches would be billed."
    if batch.queue_full:
        return (
            "The queue was full; the input file is fine. Wait for other batches to finish, then resubmit it unchanged. "
            "Split it only if it is over the queue limit by itself."
        )
    if batch.never_ran and any(_INPUT_NOT_FOUND.search(error.message) for error in batch.errors):
        return (
            "Nothing in the file needs fixing. Check that the file exists in this project. If it does, the fault is "
            "the provider's: wait, resubmit it unchanged, and ask the provider's support if it happens again."
        )
    if batch.never_ran:
        return SUBMIT_AGAIN
    if batch.results_elsewhere:
        return f"Download its results from {batch.results_elsewhere}, and check them with batch-sentinel reconcile."
    if batch.state is State.EXPIRED and not batch.succeeded and not batch.result_files:
        return "It left no results. Submit the whole file again, in smaller batches if this keeps happening."
    if batch.lacks_output:
        return "The provider counts answers but has no file for them. Ask its support before you pay for them again."
    return _about_requests(batch)


def _about_requests(batch: Batch) -> str:
    if batch.total == 0:
        return "Find out why the job submitted no requests."
    if batch.state is State.FAILED:
        return "Any finished part is paid for. Collect it, fix the cause of the failure, and resubmit only the rest."
    if batch.state is State.COMPLETED and batch.unanswered is None and not batch.failed:
        return "Collect it, or verify it at the level 'usable', to count its results. Do not resubmit before that."
    if batch.state is State.COMPLETED and batch.rejected_lines and not batch.lost:
        return "Fix the rejected lines, and submit those alone."
    ask_first = f"{ASK_WHO_CANCELLED} " if batch.state is State.CANCELLED else ""
    if batch.succeeded == 0:
        return f"{ask_first}Collect the batch to see every error, fix the cause, then resubmit."
    if batch.state is State.COMPLETED:
        return "The answers are paid for. Collect the batch to see which requests can be retried, and which need a fix."
    return f"{ask_first}The finished part is paid for. Collect it, and resubmit only the rest."


def command(account: str, batch: Batch) -> str | None:
    if not batch.ended or batch.lacks_output:
        return verify_command(account, batch.id)
    return collect_command(account, batch.id) if batch.result_files else None


def collect_command(account: str, batch_id: str, **options: object) -> str:
    return command_line("collect", batch_id, account=account, **options, out=results_folder(batch_id))


def verify_command(account: str, batch_id: str) -> str:
    return command_line("verify", batch_id, account=account) + " --once"


def command_line(*words: str, **options: object) -> str:
    """A command to paste. An option without a value is left out, and one with a tuple of them is repeated."""
    for name, value in options.items():
        for each in filter(None, value if isinstance(value, tuple) else [value]):
            words += (f"--{name.replace('_', '-')}", as_argument(each))
    return shlex.join(("batch-sentinel", *words))


def as_argument(value: object) -> str:
    return ",".join(value) if isinstance(value, list) else str(value).removesuffix(".0" if type(value) is float else "")


def results_folder(batch_id: str) -> str:
    return "results/" + re.sub(r"[^\w.-]", "_", batch_id)[-200:]


def dedup_key(account: str | None, cause: str) -> str:
    """The sentinel and every verification give one cause the same key, so that a pager opens one incident."""
    return "/".join(part for part in ("batch-sentinel", account, cause) if part)
