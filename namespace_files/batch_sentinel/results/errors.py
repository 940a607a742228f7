"""The ways in which results cannot be had."""

from ..errors import BatchSentinelError, Failure, ProviderError


class UnreadableResults(BatchSentinelError):  # noqa: N818
    """A result file could not be read in full, so nothing is known about the requests."""


class NotCollected(ProviderError):  # noqa: N818
    """The account can be read and the batch is what stands in the way, so this brings its own next step."""

    def __init__(self, cause: str, next_step: str, failure: Failure = Failure.UNREADABLE) -> None:
        super().__init__(failure, f"{cause}. {next_step.rstrip('.')}")
        self.cause, self.next_step = cause, next_step
