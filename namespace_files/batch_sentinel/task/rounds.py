"""The steps of batch-run: whether to retry, and the one verdict on the original requests."""

from pathlib import Path
from typing import Any

from .. import advice
from ..notify.message import Item, Message
from ..results.tolerance import Tolerance
from ..submission.outcome import Status
from ..submission.rounds import Round, merge
from ..text import counted
from ..verification.decision import Word
from .job import Job
from .protocol import Outputs, for_delivery
from .submission import RETRY_KEY_PREFIX

_BROKEN = "flow_failed"
_NO_OUTPUTS = {"reason": "subflow_stopped", "message": "Its execution was stopped before it had an outcome."}


def weigh(job: Job) -> Outputs:
    """The key comes from the first batch, so a later run that adopts that one adopts its retry too."""
    return {
        "retry": Round("first").worth_retrying,
        "key": RETRY_KEY_PREFIX + job.values["rounds"][0]["submit"]["batch_id"],
    }


def conclude(job: Job) -> Outputs:
    first, second = job.values["rounds"]
    ending, batch_id = _ending(first, "first"), first["submit"].get("batch_id")
    # A flow that broke has paged for itself.
    told, redone = ending["reason"] == _BROKEN, [first["submit"].get("replaces")]
    if job.values["retried"]:
        ending = _after_retry(job, ending, second)
        redone += [second["submit"].get("replaces"), batch_id] if ending.pop("nothing_left") else []
    subject = f"Batch {batch_id}" if batch_id else "A request file"
    account = first["submit"].get("account")
    message = Message(
        severity=ending["verdict"],
        title=f"{subject} is {ending['verdict']} ({ending['reason']})",
        items=[Item(advice.whose(account) or "No account was chosen", ending["message"])],
        dedup_key=ending.get("dedup_key") or advice.dedup_key(account, batch_id or "submission"),
        link=job.link,
    )
    return ending | {
        "news": "ALREADY_TOLD" if told else ending["verdict"],
        "redone": " ".join(filter(None, redone)) if ending["verdict"] == Word.VERIFIED else "",
        "has_slack": job.settings.slack is not None,
        **for_delivery(message),
    }


def _ending(outputs: dict[str, Any], name: str) -> Outputs:
    """Of one round alone."""
    submitted = outputs["submit"].get("status") in (Status.SUBMITTED, Status.ADOPTED)
    if submitted:
        ending = {"verdict": Word.UNVERIFIABLE, **_NO_OUTPUTS, **_known(outputs["verify"])}
        if ending["verdict"] == Word.FAILED and "counts" not in ending:  # No request ran.
            ending["message"] += (
                f" To submit under this key once more, use the input `again`, with `round` set to {name}."
            )
        return ending
    word = Word.FAILED if outputs["submit"].get("status") == Status.REFUSED else Word.UNVERIFIABLE
    return {"verdict": word, **_NO_OUTPUTS, **_known(outputs["submit"])}


def _known(outputs: dict[str, Any]) -> Outputs:
    return {
        name: value for name in ("verdict", "reason", "message", "counts", "dedup_key") if (value := outputs.get(name))
    }


def _after_retry(job: Job, first: Outputs, second: dict[str, Any]) -> Outputs:
    tolerance = Tolerance.read(job.input("max_unusable_pct") or 0, job.input("accept") or ())
    retry, batch_id = _ending(second, "retry"), second["submit"].get("batch_id")
    if (merged := merge(Round("first"), Round("second"), tolerance, Path())) is None:
        return retry | {
            # Whatever the retry round says of itself, the original requests are not proved.
            "verdict": Word.FAILED if retry["verdict"] == Word.VERIFIED else retry["verdict"],
            "message": f"{first['message']}\nThe retry ({batch_id or 'no batch'}) did not mend it. {retry['message']}",
            "counts": first["counts"],
            "nothing_left": False,
        }
    sentences = [f"After a retry in {batch_id}: {merged.message}"]
    if not merged and merged.retry:
        sentences.append(f"retry.jsonl holds {counted(merged.retry, 'request')} still worth sending again.")
    return {
        "verdict": Word.VERIFIED if merged else Word.FAILED,
        "reason": "usable_after_retry" if merged else "results_within_tolerance",
        "message": " ".join(sentences),
        "counts": merged.counts,
        "nothing_left": not merged.retry,
    }
