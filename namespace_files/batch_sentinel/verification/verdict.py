"""A verdict as users get it."""

import msgspec

from .. import advice
from ..notify.message import Item, Message
from ..providers.batch import Batch
from ..results.summary import Summary
from ..rules.judge import Result
from .decision import Word


class ContractIdentity(msgspec.Struct, frozen=True):
    id: str
    version: str
    hash: str
    level: str


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    verdict: Word
    reason: str  # A rule's id, or a reason code.
    message: str
    next_step: str | None
    command: str | None
    batch_id: str
    account: str
    contract: ContractIdentity
    judged_at: str
    conditions: list[Result]
    contradictions: list[Result]
    states: list[Result]
    correlation: list[Result]
    evidence: dict[str, str]  # The level of each channel behind a condition that holds.
    not_checked: list[str]
    batch: Batch | None
    counts: dict[str, int] | None
    results: Summary | None
    dedup_key: str

    @property
    def verified(self) -> bool:
        return self.verdict is Word.VERIFIED

    def __bool__(self) -> bool:
        """So that `if verify(...)` gates as it reads."""
        return self.verified

    def as_message(self, link: str | None = None) -> Message:
        heading = f"{advice.whose(self.account, self.batch)}; contract {self.contract.id}"
        text = "\n".join(filter(None, (self.message, self.next_step and f"Next: {self.next_step}")))
        return Message(
            severity=self.verdict,
            title=f"Batch {self.batch_id} is {self.verdict} ({self.reason})",
            items=[Item(heading, text, self.command)],
            dedup_key=self.dedup_key,
            link=link,
        )
