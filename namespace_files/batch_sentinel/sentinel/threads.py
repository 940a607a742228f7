"""Work side by side, under a time limit that holds whatever the work does."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


def side_by_side(work: Callable[[T], None], items: Iterable[T], seconds: float) -> None:
    """Work that is not done in time is left behind, so it must leave what it has found where the caller can see it.

    A socket's timeout cannot do this: it starts anew with each byte, and does not cover the name lookup.
    """

    def run(item: T, done: Future[None]) -> None:
        try:
            work(item)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    jobs = [(item, Future[None]()) for item in items]
    for job in jobs:
        # An executor's threads would hold up the process at its exit.
        threading.Thread(target=run, args=job, daemon=True).start()
    for done in wait([future for _, future in jobs], seconds).done:
        done.result()
