"""The exception tree. Every message is safe to show: it names the cause and contains no key."""

import errno
from enum import StrEnum


class BatchSentinelError(Exception):
    """The root of the errors that this package raises on purpose."""


class UsageError(BatchSentinelError):
    """A wrong call, setting or file, which the user can fix."""


class TableError(UsageError):
    """A table, a template or a result folder has wrong data in it. Nothing was written."""


class StorageError(BatchSentinelError):
    """The disk is full or failing. The same call may work later."""


def is_disk_fault(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


def write_error(message: str, error: OSError) -> BatchSentinelError:
    """For a failed write. A wrong path or permission is the caller's to fix; a full disk is not."""
    return (StorageError if is_disk_fault(error) else UsageError)(f"{message}: {error.strerror or error}.")


class Failure(StrEnum):
    """Why a call to a provider failed."""

    KEY_MISSING = "key_missing"
    KEY_REJECTED = "key_rejected"
    NOT_FOUND = "not_found"
    REFUSED = "call_refused"  # Such as a 400 for a missing header, which no waiting fixes.
    UNAVAILABLE = "provider_unavailable"
    UNREADABLE = "unreadable_reply"


class ProviderError(BatchSentinelError):
    """A failed call. It says nothing about the batch's state."""

    def __init__(self, failure: Failure, message: str, *, retry_after: float = 0) -> None:
        super().__init__(message)
        self.failure = failure
        self.retry_after = retry_after
        # Set only if the account's own origin refused the call.
        self.http_status: int | None = None


class TransientError(ProviderError):
    """A failed call that may well succeed when repeated."""


class OutOfTimeError(TransientError):
    """The caller's deadline has passed. Only a later run can repeat the call."""


class UnreadableResults(BatchSentinelError):  # noqa: N818
    """A result file could not be read in full, so nothing is known about the requests."""


class NotCollected(ProviderError):  # noqa: N818
    """The problem is the batch and not the account, so this error has its own next step."""

    def __init__(self, cause: str, next_step: str, failure: Failure = Failure.UNREADABLE) -> None:
        super().__init__(failure, f"{cause}. {next_step.rstrip('.')}")
        self.cause, self.next_step = cause, next_step
