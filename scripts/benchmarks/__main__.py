"""Measure reconciliation on generated files, and print Markdown. Exits 1 if a target is missed.

At full size it needs about 3 GB of temporary disk, and the baseline needs about 5 GB of memory.
"""

import argparse
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from batch_sentinel.sandbox import Sandbox, Script
from benchmarks import contenders
from benchmarks.batches import CHAT, EMBEDDINGS, MESSAGES, Batch, Kind, generate
from benchmarks.contenders import Run

MAX_PEAK_MB = 150
MAX_GROWTH = 12
FILE_WORK = (
    ("embeddings of 1,536 floats", EMBEDDINGS, 50_000, 6.0),
    ("chat answers", CHAT, 50_000, 1.5),
    ("Anthropic answers", MESSAGES, 100_000, 1.5),
)
COLLECT_SIZE, COLLECT_TARGET = 100_000, 5.0
GROWTH_SIZE = 50_000


class Bench:
    def __init__(self, scale: float, rounds: int) -> None:
        self.scale, self.rounds = scale, rounds
        self.all_met = True

    def against_baseline(self) -> None:
        _heading("Work", "Results", "Baseline", "Ours", "Ratio", "Peak memory", "Baseline keeping nothing", "File copy")
        for name, kind, size, target in FILE_WORK:
            with self._batch(kind, size) as batch:
                usual, ours, frugal, floor = self._medians(
                    partial(contenders.baseline, batch, keep=True),
                    partial(contenders.reconcile, batch),
                    partial(contenders.baseline, batch, keep=False),
                    partial(contenders.copy, batch),
                )
                _row(*self._comparison(name, batch, usual, ours, target), _time(frugal), _time(floor))

    def against_sdk(self) -> None:
        _heading("Work", "Results", "Official SDK", "Ours", "Ratio", "Peak memory")
        with self._batch(MESSAGES, COLLECT_SIZE) as batch, Sandbox() as sandbox:
            account = sandbox.account("anthropic")
            served = account.add(Script(requests=batch.counts.total(), failed=batch.counts["errored"]))
            served.results = batch.results.read_bytes()
            environment = {"ANTHROPIC_API_KEY": account.key, "ANTHROPIC_BASE_URL": account.base_url}
            sdk, ours = self._medians(
                partial(contenders.sdk, batch, served.id, environment),
                partial(contenders.collect, batch, served.id, environment),
            )
            _row(*self._comparison("Anthropic answers, collected over loopback", batch, sdk, ours, COLLECT_TARGET))

    def growth(self) -> None:
        _heading("Chat answers", "Time", "Ratio", "Peak memory", "Memory for each further request")
        with self._batch(CHAT, GROWTH_SIZE) as few, self._batch(CHAT, 10 * GROWTH_SIZE) as many:
            small, large = self._medians(partial(contenders.reconcile, few), partial(contenders.reconcile, many))
        ratio = large.seconds / small.seconds
        each = (large.peak_bytes - small.peak_bytes) / (many.counts.total() - few.counts.total())
        _row(
            f"{few.counts.total():,} → {many.counts.total():,}",
            f"{_time(small)} → {_time(large)}",
            self._judged(f"{ratio:.1f}", f"≤ {MAX_GROWTH}", ratio <= MAX_GROWTH),
            f"{_megabytes(small.peak_bytes)} → {_megabytes(large.peak_bytes)}",
            f"{each:.0f} bytes",
        )

    @contextmanager
    def _batch(self, kind: Kind, size: int) -> Iterator[Batch]:
        with TemporaryDirectory(prefix="batch-sentinel-bench-") as folder:
            batch = generate(kind, max(1, round(size * self.scale)), Path(folder))
            os.sync()  # or writing it back would compete with the first runs
            yield batch

    def _medians(self, *rivals: Callable[[], Run]) -> list[Run]:
        """The median time and the highest peak of each. They take turns, so that a busy spell slows them all."""
        rounds = [[rival() for rival in rivals] for _ in range(self.rounds)]
        return [
            Run(median(run.seconds for run in runs), max(run.peak_bytes for run in runs))
            for runs in zip(*rounds, strict=True)
        ]

    def _comparison(self, name: str, batch: Batch, rival: Run, ours: Run, target: float) -> list[str]:
        ratio = rival.seconds / ours.seconds
        return [
            f"{batch.counts.total():,} {name}",
            _megabytes(batch.results.stat().st_size),
            f"{_time(rival)}, {_megabytes(rival.peak_bytes)}",
            _time(ours),
            self._judged(f"{ratio:.1f}", f"≥ {target:g}", ratio >= target),
            self._judged(_megabytes(ours.peak_bytes), f"≤ {MAX_PEAK_MB}", ours.peak_bytes <= MAX_PEAK_MB * 1e6),
        ]

    def _judged(self, figure: str, target: str, met: bool) -> str:
        self.all_met &= met
        return f"{figure} ({'target' if met else 'MISSED'} {target})"


def _time(run: Run) -> str:
    return f"{run.seconds:.2f} s"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"


def _heading(*cells: str) -> None:
    print()
    _row(*cells)
    _row(*("---" for _ in cells))


def _row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> int:
    parts = {"files": Bench.against_baseline, "collect": Bench.against_sdk, "growth": Bench.growth}
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="measure this table; may be repeated")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each process (default 3)")
    parser.add_argument("--scale", type=float, default=1, help="share of the full size, which the targets are set for")
    options = parser.parse_args()
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"{machine}. Wall time of whole processes, median of {options.rounds}.")
    bench = Bench(options.scale, options.rounds)
    for name in options.only or parts:
        parts[name](bench)
    return 0 if bench.all_met else 1


if __name__ == "__main__":
    raise SystemExit(main())
