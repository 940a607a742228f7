"""A batch in the same form for every provider. A value that the provider does not report is None."""

import re
from collections.abc import Callable
from enum import StrEnum
from functools import lru_cache
from typing import Any, Self

import msgspec

from ..errors import UsageError
from ..text import one_line
from ..times import DAY
from .failures import Cause, ErrorReport, cause_of
from .redaction import without_lines

# Compatible servers give resource names, ARNs and base64 as ids. No shell or template finds anything special in these
# characters, and an id is neither a URL nor a path with a dot segment. It still needs quoting in a URL or file name.
BATCH_ID = re.compile(r"(?!.*(?:://|/\.\.?(?:/|$)))[A-Za-z0-9][A-Za-z0-9_.:/=+-]{0,511}")

# The prefix of the metadata keys that we write.
OWN_METADATA = "batch_sentinel_"
DIGEST_METADATA, FILE_METADATA = f"{OWN_METADATA}digest", f"{OWN_METADATA}file"
KEY_METADATA, START_METADATA = f"{OWN_METADATA}key", f"{OWN_METADATA}started_at"
MODEL_METADATA = f"{OWN_METADATA}model"


class State(StrEnum):
    VALIDATING = "validating"
    RUNNING = "running"
    FINALIZING = "finalizing"
    CANCELLING = "cancelling"
    COMPLETED = "completed"
    FAILED = "failed"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"


ENDED = frozenset({State.COMPLETED, State.FAILED, State.EXPIRED, State.CANCELLED})
# The sentinel asks these of every batch, and an enum's member is slow to look up.
_COMPLETED, _CANCELLED = State.COMPLETED, frozenset({State.CANCELLING, State.CANCELLED})
_RAN = frozenset({State.RUNNING, State.FINALIZING, State.COMPLETED})


@lru_cache(maxsize=64)
def canonical_endpoint(endpoint: str) -> str:
    """Some servers leave out the /v1."""
    return "/v1/" + endpoint.strip("/").removeprefix("v1/")


def read_batch_id(text: str) -> str:
    """Validates an id from the user. `Account.own_id` turns it into the provider's form."""
    batch_id = (text or "").strip()
    if not BATCH_ID.fullmatch(batch_id):
        raise UsageError(
            f"'{one_line(text, 80)}' is not a batch id. Use the id that the provider returned, such as batch_abc123. "
            "An id contains only letters, digits and the characters _ - . : / = +"
        )
    return batch_id


class BatchError(msgspec.Struct, frozen=True):
    """Why a batch failed as a whole."""

    code: str | None
    message: str
    line: int | None = None

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "message", without_lines(self.message))

    def __str__(self) -> str:
        where = ", ".join(part for part in (self.code, self.line and f"line {self.line}") if part)
        return f"{self.message.rstrip('.')} ({where})" if where else self.message.rstrip(".")


class Batch(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    state: State
    status: str  # The provider's own name for the state.
    created_at: float
    created_on: str | None = None  # The date, if the provider gives no more. `created_at` is then its last second.
    phase_since: float | None = None
    ended_at: float | None = None
    deadline: float | None = None
    expires: bool = True  # Whether the provider ends the batch at its deadline.
    longest_run: float = DAY  # Applies when no deadline ends the batch.
    total: int | None = None
    succeeded: int | None = None
    failed: int | None = None
    cancelled: int | None = None
    uncounted: str | None = None  # Why its files gave no total either. The counts then cover only the result lines.
    endpoint: str | None = None
    model: str | None = None
    metadata: dict[str, str] = {}
    errors: tuple[BatchError, ...] = ()
    queued: bool = False  # It waits in the provider's queue, and has not started.
    queue_full: bool = False  # It failed because the queue was full, so its input may be fine. Set from `errors`.
    rejected_lines: bool = False  # It ran without some lines of its input, which the counts may leave out.
    sealed: bool = True  # No request can be added to it.
    results_elsewhere: str | None = None  # The storage that holds its results, if the key cannot read it.
    results_until: float | None = None  # When the provider deletes them.
    input_files: tuple[str, ...] = ()
    output_file: str | None = None
    error_file: str | None = None  # The same as the output file where one file holds every outcome.

    def __post_init__(self) -> None:
        if not (self.errors and self.state is State.FAILED):
            return
        if Cause.QUEUE_FULL in (cause_of(ErrorReport(error.code, message=error.message)) for error in self.errors):
            msgspec.structs.force_setattr(self, "queue_full", True)

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    @property
    def earliest_creation(self) -> float:
        return self.created_at - (DAY - 1 if self.created_on else 0)

    @property
    def latest_end(self) -> float:
        """With no end time, it may have ended as late as the provider lets a batch run."""
        overrun = 0 if self.deadline and self.expires else self.longest_run
        return max(self.created_at, self.ended_at or max(self.deadline or 0, self.created_at + overrun))

    @property
    def input_file(self) -> str | None:
        return self.input_files[0] if len(self.input_files) == 1 else None

    @property
    def result_files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.output_file, self.error_file))))

    @property
    def unanswered(self) -> int | None:
        """Based on the successes, because a provider may not count requests that never ran as failed."""
        return None if self.total is None or self.succeeded is None else max(self.total - self.succeeded, 0)

    @property
    def lost(self) -> int | None:
        """Requests that failed, and in a completed batch also those that no count explains."""
        if self.state is not _COMPLETED:
            return self.failed
        if (unanswered := self.unanswered) is None:
            return self.failed or None
        return max(self.failed or 0, unanswered - (self.cancelled or 0))

    @property
    def was_cancelled(self) -> bool:
        return self.state in _CANCELLED

    @property
    def failures_are_real(self) -> bool:
        """Requests that a cancellation stopped may be among the failed, unless the provider counts them apart."""
        return self.state in _RAN or (self.state is State.CANCELLED and self.cancelled is not None)

    @property
    def lacks_output(self) -> bool:
        """The provider counts answers, but names no output file."""
        return self.ended and bool(self.succeeded) and not (self.output_file or self.results_elsewhere)

    @property
    def never_ran(self) -> bool:
        """It failed before any request had a result. Unknown counts alone do not prove this."""
        none_counted = self.succeeded == 0 and not self.failed
        return self.state is State.FAILED and not self.succeeded and (none_counted or not self.result_files)

    @property
    def files_settled(self) -> bool:
        """The counts add up, and the provider names each file that they imply."""
        counted = (self.succeeded or 0) + (self.failed or 0) + (self.cancelled or 0)
        return counted == self.total != 0 and not self.lacks_output and not (self.failed and self.error_file is None)

    def with_error_messages(self, rewrite: Callable[[list[str]], list[str]]) -> Self:
        pairs = zip(self.errors, rewrite([error.message for error in self.errors]), strict=True)
        return msgspec.structs.replace(self, errors=tuple(BatchError(old.code, new, old.line) for old, new in pairs))

    def facts(self) -> dict[str, Any]:
        """What rules read as $observed.batch."""
        facts: dict[str, Any] = msgspec.to_builtins(self)
        facts.update(ended=self.ended, unanswered=self.unanswered, lost=self.lost, lacks_output=self.lacks_output)
        facts["input_file"] = self.input_file
        return facts


# For the names of the facts, which rules are linted against.
BLANK_BATCH = Batch(id="", state=State.UNKNOWN, status="", created_at=0)
