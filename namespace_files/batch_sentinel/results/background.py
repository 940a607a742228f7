"""A second thread for hashing and writing, which release the GIL and so run beside the decoding."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self, TypeVar

T = TypeVar("T")

_MAX_WAITING = 4  # each holds a block in memory


class Background:
    """Runs its jobs in order. Their errors are raised in the calling thread, at the latest on leaving."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._jobs: deque[Future[object]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._worker.shutdown()
        if kind is None:
            for job in self._jobs:
                job.result()

    def run(self, job: Callable[[T], object], argument: T) -> None:
        self._jobs.append(self._worker.submit(job, argument))
        if len(self._jobs) > _MAX_WAITING:
            self._jobs.popleft().result()
