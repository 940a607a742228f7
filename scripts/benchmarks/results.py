"""Reconciliation, on generated files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from batch_sentinel.sandbox import Sandbox, Script
from benchmarks import contenders
from benchmarks.batches import CHAT, EMBEDDINGS, MESSAGES, Batch, Kind, generate
from benchmarks.measuring import Bench, Run, duration, heading, megabytes, row

MAX_PEAK_MB = 150
MAX_GROWTH = 12
FILE_WORK = (
    ("embeddings of 1,536 floats", EMBEDDINGS, 50_000, 6.0),
    ("chat answers", CHAT, 50_000, 1.5),
    ("Anthropic answers", MESSAGES, 100_000, 1.5),
)
COLLECT_SIZE, COLLECT_TARGET = 100_000, 5.0
GROWTH_SIZE = 50_000


def against_baseline(bench: Bench) -> None:
    heading("Work", "Results", "Baseline", "Ours", "Ratio", "Peak memory", "Baseline keeping nothing", "File copy")
    for name, kind, size, target in FILE_WORK:
        with _batch(bench, kind, size) as batch:
            usual, ours, frugal, floor = bench.medians(
                partial(contenders.baseline, batch, keep=True),
                partial(contenders.reconcile, batch),
                partial(contenders.baseline, batch, keep=False),
                partial(contenders.copy, batch),
            )
            row(*_comparison(bench, name, batch, usual, ours, target), duration(frugal), duration(floor))


def against_sdk(bench: Bench) -> None:
    heading("Work", "Results", "Official SDK", "Ours", "Ratio", "Peak memory")
    with _batch(bench, MESSAGES, COLLECT_SIZE) as batch, Sandbox() as sandbox:
        account = sandbox.account("anthropic")
        served = account.add(Script(requests=batch.counts.total(), failed=batch.counts["errored"]))
        served.results = batch.results.read_bytes()
        environment = {"ANTHROPIC_API_KEY": account.key, "ANTHROPIC_BASE_URL": account.base_url}
        sdk, ours = bench.medians(
            partial(contenders.sdk, batch, served.id, environment),
            partial(contenders.collect, batch, served.id, environment),
        )
        row(*_comparison(bench, "Anthropic answers, collected over loopback", batch, sdk, ours, COLLECT_TARGET))


def growth(bench: Bench) -> None:
    heading("Chat answers", "Time", "Ratio", "Peak memory", "Memory for each further request")
    with _batch(bench, CHAT, GROWTH_SIZE) as few, _batch(bench, CHAT, 10 * GROWTH_SIZE) as many:
        small, large = bench.medians(partial(contenders.reconcile, few), partial(contenders.reconcile, many))
    ratio = large.seconds / small.seconds
    each = (large.peak_bytes - small.peak_bytes) / (many.counts.total() - few.counts.total())
    row(
        f"{few.counts.total():,} → {many.counts.total():,}",
        f"{duration(small)} → {duration(large)}",
        bench.judged(f"{ratio:.1f}", f"≤ {MAX_GROWTH}", ratio <= MAX_GROWTH),
        f"{megabytes(small.peak_bytes)} → {megabytes(large.peak_bytes)}",
        f"{each:.0f} bytes",
    )


@contextmanager
def _batch(bench: Bench, kind: Kind, size: int) -> Iterator[Batch]:
    with TemporaryDirectory(prefix="batch-sentinel-bench-") as folder:
        batch = generate(kind, bench.scaled(size), Path(folder))
        os.sync()  # or writing it back would compete with the first runs
        yield batch


def _comparison(bench: Bench, name: str, batch: Batch, rival: Run, ours: Run, target: float) -> list[str]:
    ratio = rival.seconds / ours.seconds
    return [
        f"{batch.counts.total():,} {name}",
        megabytes(batch.results.stat().st_size),
        f"{duration(rival)}, {megabytes(rival.peak_bytes)}",
        duration(ours),
        bench.judged(f"{ratio:.1f}", f"≥ {target:g}", ratio >= target),
        bench.judged(megabytes(ours.peak_bytes), f"≤ {MAX_PEAK_MB}", ours.peak_bytes <= MAX_PEAK_MB * 1e6),
    ]
