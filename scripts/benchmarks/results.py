"""Reconciliation, on generated files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from batch_sentinel.sandbox import Sandbox, Script
from benchmarks import contenders
from benchmarks.batches import CHAT, EMBEDDINGS, MESSAGES, Batch, Kind, generate
from benchmarks.measuring import Bench, Run, duration, heading, megabytes, row, temporary_folder
from benchmarks.shapes import SHAPES

MAX_PEAK_MB, MAX_SHAPE_RATIO = 100, 2
FILE_WORK = (
    ("embeddings of 1,536 floats", EMBEDDINGS, 20_000, 5),
    ("chat answers", CHAT, 50_000, 2.5),
    ("Anthropic answers", MESSAGES, 100_000, 2.5),
)
COLLECT_SIZE, COLLECT_TARGET = 100_000, 8
_COLUMNS = ("Ours", "Times less CPU", "Times as fast by the clock", "Peak memory")


def against_baseline(bench: Bench) -> None:
    heading("`reconcile`", "Results", "`json.loads` of the results", *_COLUMNS)
    for name, kind, size, target in FILE_WORK:
        if bench.wants(name):
            with _batch(bench, kind, size) as batch:
                rivals = partial(contenders.baseline, batch.results), partial(contenders.reconcile, batch)
                _compare(bench, name, batch, bench.medians(*rivals), target)


def other_shapes(bench: Bench) -> None:
    heading("`reconcile`", "Lines", "`json.loads` of requests and results", "Ours", "Ratio", "Peak memory")
    for name, (kind, size) in SHAPES.items():
        if bench.wants(name):
            with _batch(bench, kind, size) as batch:
                parsing, ours = bench.medians(
                    partial(contenders.baseline, batch.requests, batch.results),
                    partial(contenders.reconcile, batch),
                    rounds=1,
                )
            ratio = bench.at_most(ours.seconds / parsing.seconds, MAX_SHAPE_RATIO)
            row(name, f"{batch.counts.total():,}", duration(parsing), duration(ours), ratio, megabytes(ours.peak_bytes))


def against_sdk(bench: Bench) -> None:
    heading("`collect` over loopback", "Results", "The SDK's `results()`", *_COLUMNS)
    with _batch(bench, MESSAGES, COLLECT_SIZE) as batch, Sandbox() as sandbox:
        account = sandbox.account("anthropic")
        served = account.add(Script(requests=batch.counts.total(), failed=batch.counts["errored"]))
        served.results = batch.results.read_bytes()
        given = batch, served.id, contenders.variables(account, "anthropic")
        runs = bench.medians(partial(contenders.sdk, *given), partial(contenders.collect, *given))
        _compare(bench, "Anthropic answers", batch, runs, COLLECT_TARGET)


@contextmanager
def _batch(bench: Bench, kind: Kind, size: int) -> Iterator[Batch]:
    with temporary_folder() as folder:
        batch = generate(kind, bench.scaled(size), folder)
        os.sync()  # or writing it back would compete with the first runs
        yield batch


def _compare(bench: Bench, name: str, batch: Batch, runs: list[Run], target: float) -> None:
    rival, ours = runs
    row(
        f"{batch.counts.total():,} {name}",
        megabytes(batch.results.stat().st_size),
        duration(rival),
        duration(ours),
        bench.at_least(rival.seconds / ours.seconds, target),
        f"{rival.wall / ours.wall:.1f}",
        bench.peak(ours, MAX_PEAK_MB),
    )
