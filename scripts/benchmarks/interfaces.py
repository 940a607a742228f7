"""The same work through the command, the Python function and a flow's step, at a usual size and at ten times that."""

import base64
import json
import sys
from functools import partial
from pathlib import Path

from batch_sentinel.sandbox import Account, Sandbox, Script
from batch_sentinel.shipped import PACKAGE
from benchmarks.batches import CHAT, Lines
from benchmarks.contenders import lines_in, variables
from benchmarks.jobs import Work
from benchmarks.measuring import Bench, Run, duration, heading, measure, require, row, temporary_folder
from benchmarks.reading import fill, settings_for

_LAUNCHER = PACKAGE / "install" / "worker" / "launcher.py"


def compare(bench: Bench) -> None:
    heading("Work", "Command", "Python", "A flow's step")
    for name, usual, time in (
        ("`check` of {:,} batches", 100, _check),
        ("`verify` of {:,} answers", 1_000, _verify),
        ("`submit` of {:,} requests", 1_000, partial(_send, "submit", "SUBMITTED")),
        ("`run` of {:,} requests", 1_000, partial(_send, "run", "VERIFIED")),
    ):
        for size in (bench.scaled(usual), bench.scaled(10 * usual)) if bench.wants(name) else ():
            with temporary_folder() as folder:
                cells = [*map(duration, time(bench, folder, size)), ""]
            row(name.format(size), *cells[:3])


def _check(bench: Bench, folder: Path, size: int) -> list[Run]:
    with Sandbox() as sandbox:
        fill(account := sandbox.account("openai"), size)
        run = partial(_run, folder, account, "CRITICAL")
        return bench.medians(
            partial(run, ["batch-sentinel", "check", "--json"]),
            partial(run, _python("check().status")),
            partial(run, _step(folder, account, "sentinel.judge", {})),
            rounds=1,
        )


def _verify(bench: Bench, folder: Path, size: int) -> list[Run]:
    (lines := Lines(CHAT)).write_requests(folder / "requests.jsonl", size)
    with Sandbox() as sandbox:
        account = sandbox.account("openai")
        batch = account.add(Script(id="batch_1", requests=size))
        batch.results = b"".join(lines.result(f"request-{number}") for number in range(size))
        run, inputs = partial(_run, folder, account, "VERIFIED"), {"batch_id": batch.id, "contract": "usable"}
        runs = bench.medians(
            partial(run, ["batch-sentinel", "verify", batch.id, "--requests=requests.jsonl", "--out=one", "--json"]),
            partial(run, _python("verify('batch_1', requests='requests.jsonl', out='two').verdict")),
            partial(run, _step(folder, account, "verification.poll", inputs | {"requests": "kestra:///requests"})),
            rounds=1,
        )
    require("usable lines", [lines_in(path) for path in folder.rglob("usable.jsonl")], [size] * 3)
    return runs


def _send(name: str, wanted: str, bench: Bench, folder: Path, size: int) -> list[Run]:
    """`engine_load.sending` has the flows."""
    work, is_job = Work(folder, size), name == "run"

    def run(command: list[str | Path]) -> Run:
        with work.account() as account:
            return _run(work.folder, account, wanted, command)

    call = f"run(r'{work.requests}', out='out').verdict" if is_job else f"submit(r'{work.requests}').status"
    command: list[str | Path] = ["batch-sentinel", name, work.requests, "--json", *["--out=out"] * is_job]
    return bench.medians(partial(run, command), partial(run, _python(call)), rounds=1)


def _run(folder: Path, account: Account, wanted: str, command: list[str | Path]) -> Run:
    secrets = {"BATCH_SENTINEL_SECRETS": f"OPENAI_API_KEY={base64.b64encode(account.key.encode()).decode()}"}
    run, output = measure(folder, command, variables(account) | secrets, statuses=(0, 2))
    require(f"output, which should have {wanted}", output if f'"{wanted}"' not in output else None, None)
    return run


def _python(call: str) -> list[str | Path]:
    return [sys.executable, "-c", f"import batch_sentinel, json; print(json.dumps(batch_sentinel.{call}))"]


def _step(folder: Path, account: Account, name: str, inputs: dict[str, str]) -> list[str | Path]:
    values = {"settings": settings_for(account), "execution": "bench/flow/1", "triggered": True, "run": "one"}
    (folder / "job").write_bytes(base64.b64encode(json.dumps(values | {"attempts": 0, "inputs": inputs}).encode()))
    return [sys.executable, "-P", _LAUNCHER, name]
