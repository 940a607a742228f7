"""The measured processes. Each run is checked, so that a fast wrong answer cannot count."""

import json
import shutil
import sys
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from batch_sentinel.sandbox import Account
from benchmarks.batches import Batch
from benchmarks.measuring import Run, measure, require

_BASELINE = """
import json, sys
print(sum(1 for path in sys.argv[1:] for line in open(path, encoding="utf-8") if json.loads(line)))
"""
_SDK = """
import anthropic, sys
print(sum(1 for _ in anthropic.Anthropic().messages.batches.results(sys.argv[1])))
"""
_UNUSABLE_REQUESTS = 2  # the exit status for a batch that is outside the tolerance, as ours are


def variables(account: Account, provider: str = "openai") -> dict[str, str]:
    """They point Batch Sentinel, and any tool on the vendor's SDK, at the sandbox."""
    return {f"{provider.upper()}_API_KEY": account.key, f"{provider.upper()}_BASE_URL": account.base_url}


def lines_in(path: Path) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, 2**20), b""))


def baseline(*paths: Path) -> Run:
    """Parses each line as it comes, and keeps nothing."""
    run, output = measure(paths[0].parent, [sys.executable, "-c", _BASELINE, *paths], {})
    require("lines read", int(output), sum(map(lines_in, paths)))
    return run


def sdk(batch: Batch, batch_id: str, environment: Mapping[str, str]) -> Run:
    run, output = measure(batch.results.parent, [sys.executable, "-c", _SDK, batch_id], environment)
    require("lines read", int(output), batch.counts.total() - batch.counts["missing"])
    return run


def reconcile(batch: Batch) -> Run:
    return _ours(batch, ["reconcile", "--requests", batch.requests, "--results", batch.results], {})


def collect(batch: Batch, batch_id: str, environment: Mapping[str, str]) -> Run:
    return _ours(batch, ["collect", batch_id], environment)


def _ours(batch: Batch, arguments: list[str | Path], environment: Mapping[str, str]) -> Run:
    out = batch.results.with_name("out")
    command: list[str | Path] = ["batch-sentinel", *arguments, "--out", out, "--json"]
    run, output = measure(batch.results.parent, command, environment, statuses=(0, _UNUSABLE_REQUESTS))
    require("counts", +Counter(json.loads(output)["counts"]), batch.counts)
    require("usable lines", lines_in(out / "usable.jsonl"), batch.counts["usable"])
    shutil.rmtree(out)
    return run
