"""How long a verification pauses between polls, and the labels by which the poller finds that pause."""

from ..times import HOUR, MINUTE
from ..verification.decision import Watch
from ..verification.watch import JudgedPoll
from .protocol import Outputs

FLOW = "batch-nap"
# The labels of its executions. An account's name cannot be NO_ACCOUNT.
BATCH_LABEL, ACCOUNT_LABEL, NO_ACCOUNT = "waits_for", "waits_in", "-"
# By the flow's input `length`.
SECONDS = {"short": 30, "medium": 5 * MINUTE, "long": 30 * MINUTE}
_POLLER_IS_LATE = 5 * MINUTE


def after(poll: JudgedPoll, *, has_poller: bool) -> Outputs:
    """Longer as the wait goes on, and longest from the start if the poller will end it when the batch ends."""
    decision, now = poll.decision, poll.poll.at
    watch, waited = decision.watch, now - decision.watch.first_poll_at
    watched = has_poller and _awaits_the_end(watch)
    usual = SECONDS["long" if watched or waited > 26 * HOUR else "medium" if waited > 20 * MINUTE else "short"]
    moments = (moment - now for moment in (decision.deadline, decision.ruling.changes_at) if moment)
    return {
        "length": length_within([usual, *moments]),
        "batch": poll.candidate.intent.batch_id,
        "account": watch.account if watched else NO_ACCOUNT,
    }


def length_within(limits: list[float]) -> str:
    return [name for name, seconds in SECONDS.items() if seconds <= max(min(limits), SECONDS["short"])][-1]


def overslept(poll: JudgedPoll) -> bool:
    """Whether a working poller would have ended the last nap much sooner."""
    batch, now = poll.decision.batch, poll.poll.at + poll.poll.skew
    ended_long_ago = batch and batch.ended_at and now - batch.ended_at > _POLLER_IS_LATE
    return bool(ended_long_ago and poll.before and _awaits_the_end(poll.before))


def _awaits_the_end(watch: Watch) -> bool:
    return watch.account is not None and watch.ended_seen_at is None
