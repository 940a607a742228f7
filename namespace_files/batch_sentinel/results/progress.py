"""How a long read tells of its progress."""

from collections.abc import Callable, Iterable
from pathlib import Path

# Told the step, the bytes done, and the bytes in all if that is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(_step: str, _done: int, _total: int | None) -> None:
    pass


def while_reconciling(progress: Progress, files: Iterable[Path | None]) -> Callable[[int], None]:
    """Adds up the blocks as they are read."""
    done, size = 0, sum(path.stat().st_size for path in files if path)

    def advance(more: int) -> None:
        nonlocal done
        done += more
        progress("Reconciling", done, size)

    return advance
