"""Times whole processes, and prints the figures as Markdown tables."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    peak_bytes: int


class Bench:
    def __init__(self, scale: float, rounds: int) -> None:
        self.scale, self.rounds = scale, rounds
        self.all_met = True

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def medians(self, *rivals: Callable[[], Run]) -> list[Run]:
        """The median time and the highest peak of each. They take turns, so that a busy spell slows them all."""
        rounds = [[rival() for rival in rivals] for _ in range(self.rounds)]
        return [
            Run(median(run.seconds for run in runs), max(run.peak_bytes for run in runs))
            for runs in zip(*rounds, strict=True)
        ]

    def judged(self, figure: str, target: str, met: bool) -> str:
        self.all_met &= met
        return f"{figure} ({'target' if met else 'MISSED'} {target})"


def measure(
    folder: Path, command: list[str | Path], environment: Mapping[str, str], statuses: tuple[int, ...] = (0,)
) -> tuple[Run, str]:
    # No real key or settings file is in reach, so nothing can be asked of a real provider.
    finished = subprocess.run(
        [sys.executable, Path(__file__).with_name("stopwatch.py"), *command],
        env={"PATH": os.environ["PATH"], **environment},
        cwd=folder,
        capture_output=True,
        text=True,
    )
    output, _, figures = finished.stdout.rstrip().rpartition("\n")
    if finished.returncode or int(figures.split()[-1]) not in statuses:
        raise SystemExit(f"{command[0]} failed:\n{finished.stderr}{output}")
    seconds, peak_bytes, _ = figures.split()
    return Run(float(seconds), int(peak_bytes)), output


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
