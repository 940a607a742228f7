"""What a flow other than the sentinel has to say to PagerDuty and Teams."""

import msgspec

from ..errors import Failure
from . import incidents
from .incidents import Hold, Page
from .message import Message

BROKEN = "BROKEN"


class Notice(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """batch-broken writes one in Pebble, and batch-deliver reads `message` and `page` there when Python fails."""

    message: Message | None = None
    page: bool = False
    batch_ids: list[str] = []  # The batches that a page is about.
    pipeline: str | None = None
    events: list[str] = []  # From `incidents`: what is over now.

    def as_page(self, at: float) -> Page | None:
        """It lasts until each of its batches is dealt with, or the work that failed has succeeded."""
        if not (self.page and self.message):
            return None
        message = self.message.trimmed()
        key, cause = message.dedup_key, message.dedup_key.split("/", 2)[-1]
        # That a flow works for other batches does not verify the batch on which it broke.
        over = [] if self.batch_ids and message.severity == BROKEN else [incidents.succeeded(key)]
        # The sentinel knows when an account is back. Its counts say nothing of a batch's verdict.
        over += [incidents.cleared(key)] if cause in list(Failure) else []
        holds = [
            Hold(at, [incidents.verified(batch_id), incidents.acknowledged(batch_id), *over])
            for batch_id in self.batch_ids or [cause]
        ]
        return Page(message, holds, self.pipeline)
