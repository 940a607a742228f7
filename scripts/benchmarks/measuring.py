"""Times whole processes, and prints the figures as Markdown tables."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float  # Of CPU: user and system, in all its threads and children.
    wall: float
    peak_bytes: int


class Bench:
    def __init__(self, scale: float, rounds: int | None, cases: Sequence[str] = ()) -> None:
        self.scale, self.rounds, self._cases = scale, rounds, cases
        self.all_met = True

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def wants(self, case: str) -> bool:
        return not self._cases or any(words.lower() in case.lower() for words in self._cases)

    def medians(self, *rivals: Callable[[], Run], rounds: int = 3) -> list[Run]:
        """The median times and the highest peak of each. They take turns, so that a busy spell slows them all."""
        turns = [[rival() for rival in rivals] for _ in range(self.rounds or rounds)]
        figures = (zip(*runs, strict=True) for runs in zip(*turns, strict=True))
        return [Run(median(seconds), median(walls), max(peaks)) for seconds, walls, peaks in figures]

    def at_least(self, ratio: float, target: float) -> str:
        return self.judged(f"{ratio:.1f}", f"≥ {target:g}", ratio >= target)

    def at_most(self, ratio: float, target: float) -> str:
        return self.judged(f"{ratio:.2f}", f"≤ {target:g}", ratio <= target)

    def peak(self, run: Run, most_megabytes: int) -> str:
        return self.judged(megabytes(run.peak_bytes), f"≤ {most_megabytes}", run.peak_bytes <= most_megabytes * 1e6)

    def judged(self, figure: str, target: str, met: bool) -> str:
        self.all_met &= met
        return f"{figure} ({'target' if met else 'MISSED'} {target})"


def measure(
    folder: Path, command: list[str | Path], environment: Mapping[str, str], statuses: tuple[int, ...] = (0,)
) -> tuple[Run, str]:
    # No real key or settings file is in reach, so nothing can be asked of a real provider.
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "XDG_CACHE_HOME") if name in os.environ}
    finished = subprocess.run(
        [sys.executable, Path(__file__).with_name("stopwatch.py"), *command],
        env={**inherited, "XDG_STATE_HOME": str(folder / "state"), **environment},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    output, _, figures = finished.stdout.rstrip().rpartition("\n")
    if finished.returncode or int(figures.split()[-1]) not in statuses:
        raise SystemExit(f"{command[0]} failed:\n{finished.stderr}{output}")
    seconds, wall, peak_bytes, _ = figures.split()
    return Run(float(seconds), float(wall), int(peak_bytes)), output


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="batch-sentinel-bench-") as name:
        yield Path(name)


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"Wrong {what}: {found}, not {expected}.")


def duration(run: Run) -> str:
    return f"{run.seconds:.2f} s"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*("---" for _ in cells))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
