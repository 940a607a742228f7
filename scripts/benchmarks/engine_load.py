"""Verifications on Kestra's engine, which has 8 worker threads: many at once, and one for a long time."""

import contextlib
import io
import json
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from batch_sentinel.sandbox import Sandbox, Script
from batch_sentinel.sandbox.scenarios import write_settings
from benchmarks.measuring import Bench, heading, row
from lab.engine import VERSIONS, Engine
from lab.installation import install
from lab.processes import poll

NAMESPACE = "company.team"
# A look every 30 s for 20 minutes, and then every 5 minutes, up to 26 hours.
EARLY_LOOKS, LATE_LOOKS = 40, 308
_ENDINGS = {
    "VERIFIED": Script(duration=None),
    "FAILED": Script(duration=None, failed=1),
    "CONTRADICTED": Script(duration=None, ending="cancelled"),
}


def many_waiting(bench: Bench) -> None:
    """With the flow's real intervals."""
    heading("Kestra", "Waiting at once", "Right verdicts", "A sentinel run among them")
    count = bench.scaled(100)
    with _installation(VERSIONS[-1], {}) as (engine, sandbox):
        verdicts = [list(_ENDINGS)[number % len(_ENDINGS)] for number in range(count)]
        batches = [sandbox.account("openai").add(_ENDINGS[verdict]) for verdict in verdicts]
        executions = [engine.start(NAMESPACE, "batch-verify", batch_id=batch.id) for batch in batches]
        poll(lambda: len(engine.kv_keys(NAMESPACE)) == count, seconds=1800)
        began = time.monotonic()
        sentinel = engine.wait(engine.start(NAMESPACE, "batch-job-sentinel"), seconds=1800)
        seconds = time.monotonic() - began
        for batch in batches:
            batch.ends_at = time.time() - 120  # Past the stale read window.
        found = [engine.wait(execution, seconds=1800).outputs["verdict"] for execution in executions]
    right = sum(map(str.__eq__, found, verdicts))
    status = sentinel.outputs["status"]
    row(
        VERSIONS[-1],
        str(count),
        bench.judged(str(right), "all", right == count),
        bench.judged(f"{status} after {seconds:.0f} s", "ends", (sentinel.state, status) == ("SUCCESS", "HEALTHY")),
    )


def long_watch(bench: Bench) -> None:
    """As many looks as in 26 hours, without the pauses between them."""
    heading("Kestra", "Looks", "Execution record", "KV entries without a TTL, and left at the end")
    looks = bench.scaled(EARLY_LOOKS + LATE_LOOKS)
    edits = {
        "interval: PT30S, maxDuration: PT20M": f"interval: PT0.01S, maxIterations: {bench.scaled(EARLY_LOOKS)}",
        "interval: PT5M": "interval: PT0.01S",
    }
    with _installation(VERSIONS[-1], edits) as (engine, sandbox):
        account = sandbox.account("openai")
        batch = account.add(Script(duration=None))
        execution = engine.start(NAMESPACE, "batch-verify", batch_id=batch.id)
        poll(lambda: len(account.calls) >= looks, seconds=3600)
        immortal = sum(expiry is None for expiry in engine.kv_keys(NAMESPACE).values())
        batch.finish()
        run = engine.wait(execution)
        left = len(engine.kv_keys(NAMESPACE))
    size = len(json.dumps(run.execution, separators=(",", ":")))
    row(
        VERSIONS[-1],
        f"{looks}, then {run.outputs['verdict']}",
        bench.judged(f"{size / 1000:.0f} kB", "< 150", size < 150_000),
        bench.judged(f"{immortal} and {left}", "0", immortal == left == 0),
    )


@contextlib.contextmanager
def _installation(version: str, edits: Mapping[str, str]) -> Iterator[tuple[Engine, Sandbox]]:
    with Sandbox() as sandbox, TemporaryDirectory() as folder:
        settings = Path(folder, "batch-sentinel.yaml")
        with Engine(version, data=Path(folder, "kestra"), secrets=write_settings(sandbox, settings)) as engine:
            with contextlib.redirect_stdout(io.StringIO()):
                install(engine, settings, NAMESPACE, edits)
            yield engine, sandbox
