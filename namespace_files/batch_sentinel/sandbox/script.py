"""A provider-neutral script for one batch, and the faults that can be injected into a call."""

import re
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from .wire import Call, Reply

Phase = Literal["validating", "queued", "in_progress", "finalizing", "cancelling"]
Ending = Literal["completed", "failed", "expired", "cancelled"]
Flaw = Literal["truncated", "refused", "empty", "missing", "duplicate"]


class Script(msgspec.Struct, frozen=True, kw_only=True):
    """By default a clean, finished batch of ten, an hour old."""

    requests: int = 10
    failed: int = 0
    unrun: int = 0  # left over when it expires or is cancelled
    answers: dict[Flaw, int] = {}  # counted as successes, yet unusable
    ending: Ending = "completed"
    age: float = 3600  # seconds since its creation
    duration: float | None = 600  # seconds from its creation to its end; None never ends
    phase: Phase = "in_progress"  # shown from its creation to its end; without a queue, "queued" is in progress at 0
    progress: tuple[int, int] | None = None  # (succeeded, failed) while running, in place of a linear rise
    error_code: str | None = None  # of the failed requests, or of the batch when it ends "failed"
    error_message: str = "The sandbox was scripted to fail here."
    error_line: int | None = None
    endpoint: str = "/v1/chat/completions"
    model: str | None = None
    metadata: dict[str, str] | None = None
    name: str = "sandbox"  # where a batch has a name in place of metadata
    inline: bool = False  # its requests came in calls, not in a file (Gemini, Mistral, xAI)
    id: str | None = None
    input_file_id: str | None = None  # which several batches may share
    patch: dict[str, Any] = {}  # merged into the batch object, to test malformed replies


class Fault(msgspec.Struct, frozen=True, kw_only=True):
    """Without a status, a body or a drop, the real reply is sent, changed by the other members."""

    status: int | None = None
    body: bytes | None = None  # by default the provider's own error body for that status
    headers: dict[str, str] = {}  # an empty value leaves the header out
    handled: bool = False  # the call takes effect although its reply is replaced
    drop: Literal["before", "after"] | None = None  # hang up before or after the call takes effect
    cut: int | None = None  # hang up after this many bytes of the body
    delay: float = 0  # real seconds, since a client's timeout ignores the virtual clock
    drip: float = 0  # real seconds between header lines that never end
    trickle: tuple[int, float] | None = None  # send the body slowly: (bytes per chunk, real seconds between chunks)

    @property
    def lets_call_through(self) -> bool:
        if self.drop:
            return self.drop == "after"
        return self.handled or (self.status is None and self.body is None)

    def apply(self, reply: Reply) -> Reply:
        if self.body is not None:
            reply = Reply(self.status or 200, self.body)
        headers = reply.headers | {name.lower(): value for name, value in self.headers.items()}
        reply = replace(reply, headers=headers, cut=self.cut, drop=bool(self.drop))
        return replace(reply, delay=self.delay, drip=self.drip, trickle=self.trickle)


class PlannedFault(msgspec.Struct):
    fault: Fault
    path: str
    method: str | None
    times: int | None
    after: int
    matches: int = 0

    def applies_to(self, call: Call) -> bool:
        """Count the call if it matches, and return whether the fault applies to it."""
        if self.method not in (None, call.method) or not re.search(self.path, call.target):
            return False
        self.matches += 1
        return self.after < self.matches and (self.times is None or self.matches <= self.after + self.times)
