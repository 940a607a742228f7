"""The measured processes. Each run is checked, so that a fast wrong answer cannot count."""

import json
import shutil
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from benchmarks.batches import Batch
from benchmarks.measuring import Run, measure, require

_BASELINE = """
import json, pathlib, sys
results = [json.loads(line) for line in pathlib.Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()]
print(len(results))
"""
_BASELINE_KEEPING_NOTHING = """
import json, pathlib, sys
print(sum(1 for line in pathlib.Path(sys.argv[1]).read_text(encoding="utf-8").splitlines() if json.loads(line)))
"""
_SDK = """
import anthropic, sys
print(sum(1 for _ in anthropic.Anthropic().messages.batches.results(sys.argv[1])))
"""
_UNUSABLE_REQUESTS = 2  # the exit status for a batch that is outside the tolerance, as ours are


def baseline(batch: Batch, *, keep: bool) -> Run:
    return _read_every_line(batch, _BASELINE if keep else _BASELINE_KEEPING_NOTHING, batch.results, {})


def sdk(batch: Batch, batch_id: str, environment: Mapping[str, str]) -> Run:
    return _read_every_line(batch, _SDK, batch_id, environment)


def copy(batch: Batch) -> Run:
    target = batch.results.with_name("copy.jsonl")
    run, _ = measure(batch.results.parent, ["cp", batch.results, target], {})
    target.unlink()
    return run


def reconcile(batch: Batch) -> Run:
    return _ours(batch, ["reconcile", "--requests", batch.requests, "--results", batch.results], {})


def collect(batch: Batch, batch_id: str, environment: Mapping[str, str]) -> Run:
    return _ours(batch, ["collect", batch_id], environment)


def _read_every_line(batch: Batch, program: str, argument: str | Path, environment: Mapping[str, str]) -> Run:
    run, output = measure(batch.results.parent, [sys.executable, "-c", program, argument], environment)
    require("lines read", int(output), batch.counts.total() - batch.counts["missing"])
    return run


def _ours(batch: Batch, arguments: list[str | Path], environment: Mapping[str, str]) -> Run:
    out = batch.results.with_name("out")
    command: list[str | Path] = ["batch-sentinel", *arguments, "--out", out, "--json"]
    run, output = measure(batch.results.parent, command, environment, statuses=(0, _UNUSABLE_REQUESTS))
    require("counts", +Counter(json.loads(output)["counts"]), batch.counts)
    with (out / "usable.jsonl").open("rb") as usable:
        require("usable lines", sum(1 for _ in usable), batch.counts["usable"])
    shutil.rmtree(out)
    return run
