"""Flows on Kestra's engine, which has 8 worker threads: jobs, many verifications at once, and one for a long time."""

import contextlib
import io
import json
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from batch_sentinel.sandbox import Sandbox, Script
from batch_sentinel.sandbox.scenarios import write_settings
from batch_sentinel.task import naps
from benchmarks.batches import CHAT, Lines
from benchmarks.measuring import Bench, heading, require, row, temporary_folder
from lab.engine import VERSIONS, Engine, Json
from lab.installation import install
from lab.processes import poll
from lab.rest import KestraApi

NAMESPACE = "company.team"
# A poll every 30 s for 20 minutes, and then every 5 minutes, up to 26 hours.
POLLS_IN_A_DAY = 40 + 308
_ENDINGS = {
    "VERIFIED": Script(age=0, duration=None),
    "FAILED": Script(age=0, duration=None, failed=1),
    "CONTRADICTED": Script(age=0, duration=None, ending="cancelled"),
}
_STEP = 50
_QUIET_SECONDS = 120
_SECONDS_BETWEEN_ENDINGS = 2


def many_waiting(bench: Bench) -> None:
    """With the poller on, and the flows' real intervals."""
    with _installation({}, poller=True) as (engine, sandbox):
        measure_waiting(bench, engine, sandbox, bench.scaled(1000), bench.scaled(120))


def measure_waiting(bench: Bench, engine: Engine, sandbox: Sandbox, count: int, ending: int) -> None:
    """`count` verifications wait. Then the batches of `ending` of them end, one after another."""
    account, verdicts = sandbox.account("openai"), list(islice(cycle(_ENDINGS), count))
    batches = [account.add(_ENDINGS[verdict]) for verdict in verdicts]
    alone = _sentinel_seconds(engine)

    executions: list[str] = []
    before = engine.cpu_seconds()
    for start in range(0, count, _STEP):
        executions += (engine.start(NAMESPACE, "batch-verify", batch_id=each.id) for each in batches[start:][:_STEP])
        _await_first_polls(engine, len(executions))
    poll(lambda: len(engine.search(flowId=naps.FLOW, state="PAUSED")) == count, seconds=600, every=2)
    # Each waiter still polls once in a long nap. A first poll costs more than those, so this is an upper bound.
    own_polls = (engine.cpu_seconds() - before) / naps.SECONDS["long"]

    before, calls = engine.cpu_seconds(), len(account.calls)
    time.sleep(_QUIET_SECONDS)
    quiet, calls = (engine.cpu_seconds() - before) / _QUIET_SECONDS, len(account.calls) - calls
    among = _sentinel_seconds(engine)

    chosen, ended_at = range(0, count, count // ending)[:ending], {}
    for index in chosen:
        batches[index].finish()
        ended_at[index] = time.time()
        time.sleep(_SECONDS_BETWEEN_ENDINGS)
    runs = {index: engine.wait(executions[index], seconds=600) for index in chosen}
    require("verdicts", [run.outputs["verdict"] for run in runs.values()], [verdicts[index] for index in chosen])
    delays = [_time(run.execution, "endDate") - ended_at[index] for index, run in runs.items()]

    cores, slowest = quiet + own_polls, max(delays)
    heading("Kestra", "Waiting", "Cores", "Provider calls a minute", "From batch end to verdict", "A sentinel run")
    row(
        engine.version,
        f"{count:,}",
        bench.judged(f"{quiet:.2f}, and {own_polls:.2f} for their own polls", "< 1", cores < 1),
        f"{calls * 60 / _QUIET_SECONDS:.0f}, and {count * 60 / naps.SECONDS['long']:.0f} of their own",
        bench.judged(f"{ending} batches: median {median(delays):.0f} s, at most {slowest:.0f} s", "60", slowest <= 60),
        bench.judged(f"{among:.1f} s against {alone:.1f} s alone", "2 times", among <= 2 * alone),
    )


def long_watch(bench: Bench) -> None:
    """As many polls as in 26 hours without the poller, and no pauses between them."""
    polls = bench.scaled(POLLS_IN_A_DAY)
    edits = dict.fromkeys(("pauseDuration: PT28S", "pauseDuration: PT4M58S"), "pauseDuration: PT0.01S")
    with _installation(edits | {"interval: PT1S": "interval: PT0.01S"}, poller=False) as (engine, sandbox):
        account = sandbox.account("openai")
        batch = account.add(Script(duration=None))
        execution = engine.start(NAMESPACE, "batch-verify", batch_id=batch.id)
        poll(lambda: len(account.calls) >= polls, seconds=3600)
        immortal = sum(expiry is None for expiry in engine.kv_keys(NAMESPACE).values())
        batch.finish()
        run = engine.wait(execution)
        time.sleep(5)  # Its last task runs after its end.
        left = len(engine.kv_keys(NAMESPACE))
    size = len(json.dumps(run.execution, separators=(",", ":")))
    heading("Kestra", "Polls", "Execution record", "KV entries without a TTL, and left at the end")
    row(
        engine.version,
        f"{polls}, then {run.outputs['verdict']}",
        bench.judged(f"{size / 1000:.0f} kB", "< 150", size < 150_000),
        bench.judged(f"{immortal} and {left}", "0", immortal == left == 0),
    )


def sending(bench: Bench) -> None:
    """A flow does these in several steps, which only an engine can join."""
    heading("Flow", "Requests", "CPU of its Python tasks", "CPU of Kestra", "By the clock")
    with _installation({}, poller=False) as (engine, sandbox), temporary_folder() as folder:
        sandbox.account("openai").on_created = (lines := Lines(CHAT)).answer
        for flow, sizes in (("batch-submit", (1_000, 10_000, 50_000)), ("batch-run", (1_000, 10_000, 100_000))):
            for number, size in enumerate((10, *map(bench.scaled, sizes))):  # The first warms the JVM up.
                lines.write_requests(file := folder / "requests.jsonl", size)
                requests = engine.upload(file.name, file.read_bytes())
                tasks, both = engine.cpu_seconds(tasks_only=True), engine.cpu_seconds()
                run = engine.run(NAMESPACE, flow, requests=requests, account="openai", key=f"{flow}-{number}")
                require("state", run.state, "SUCCESS")
                tasks, both = engine.cpu_seconds(tasks_only=True) - tasks, engine.cpu_seconds() - both
                wall = _time(run.execution, "endDate") - _time(run.execution, "startDate")
                if number:
                    row(f"`{flow}`", f"{size:,}", *(f"{each:.1f} s" for each in (tasks, both - tasks, wall)))


def _await_first_polls(engine: Engine, count: int) -> None:
    poll(lambda: sum(".watch." in key for key in engine.kv_keys(NAMESPACE)) >= count, seconds=600, every=2)


def _sentinel_seconds(engine: Engine) -> float:
    """The median of five runs."""
    runs = [engine.run(NAMESPACE, "batch-job-sentinel") for _ in range(5)]
    require("statuses", {run.outputs["status"] for run in runs}, {"HEALTHY"})
    return median(_time(run.execution, "endDate") - _time(run.execution, "startDate") for run in runs)


def _time(execution: Json, name: str) -> float:
    return datetime.fromisoformat(execution["state"][name]).timestamp()


@contextlib.contextmanager
def _installation(edits: Mapping[str, str], *, poller: bool) -> Iterator[tuple[Engine, Sandbox]]:
    with Sandbox() as sandbox, TemporaryDirectory() as folder:
        settings = Path(folder, "batch-sentinel.yaml")
        secrets = write_settings(sandbox, settings) | {"KESTRA_LOGIN": "bench:bench"}
        with (
            Engine(VERSIONS[-1], data=Path(folder, "kestra"), secrets=secrets) as engine,
            KestraApi(engine, username="bench", password="bench") as api,
        ):
            if poller:
                settings.write_text(f"{settings.read_text()}\nkestra: {{url: '{api.url}', secret: KESTRA_LOGIN}}\n")
            with contextlib.redirect_stdout(io.StringIO()):
                install(engine, settings, NAMESPACE, edits)
            yield engine, sandbox
