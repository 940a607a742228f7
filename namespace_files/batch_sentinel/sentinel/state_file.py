"""Alert memory and acknowledgements in one file, for the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock

from ..errors import UsageError
from ..files import write_atomically
from ..text import one_line
from ..thresholds import Thresholds
from .acknowledgements import NONE, Acknowledgements
from .memory import Memory


class State(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    memories: dict[str, Memory] = {}  # One for each set of inputs.
    acknowledgements: Acknowledgements = NONE


def memory_name(thresholds: Thresholds, account: str | None) -> str:
    return (
        f"{account or '*'} {thresholds.lookback_hours:g} {thresholds.expiry_warning_hours:g} "
        f"{thresholds.warning_failed_request_pct:g} {thresholds.critical_failed_request_pct:g}"
    )


@contextmanager
def opened(path: Path) -> Iterator[tuple[State, str | None]]:
    """The state to change, and a note if the file was damaged. Runs that overlap take turns."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            state, damage = _read(path)
            note = f"{path} is not a state file of format 1 ({damage}). It is kept as {_aside(path)}."
            yield state, damage and f"{note} Alerts start afresh."
            if damage:
                path.replace(_aside(path))
            write_atomically(path, msgspec.json.format(msgspec.json.encode(state)) + b"\n")
    except OSError as error:
        raise UsageError(f"Cannot use the state file {path}: {error.strerror or error}.") from error


def _read(path: Path) -> tuple[State, str | None]:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig").strip() or '{"version": 1}', type=State), None
    except FileNotFoundError:
        return State(1), None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        return State(1), one_line(error, 120)


def _aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.damaged-{number}") for number in count(1))
    return next(name for name in names if not name.exists())
