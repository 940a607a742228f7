"""A report on a large account, against only paging through it."""

import json
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from batch_sentinel.model.batch import State
from batch_sentinel.reports.history import Entry
from batch_sentinel.sandbox import Account, Sandbox, Script
from batch_sentinel.times import DAY, iso
from benchmarks.measuring import Bench, Run, duration, heading, measure, require, row
from benchmarks.reading import PAGER

SIZE, MAX_RATIO, MAX_PEAK_MB = 100_000, 2, 300
_USD = 0.25


def against_paging(bench: Bench) -> None:
    heading(
        "Batches, each with a recorded cost",
        "Paging with httpx",
        "`report --out`",
        "Ratio of wall time",
        "Of CPU",
        "Peak memory",
    )
    size = bench.scaled(SIZE)
    with Sandbox() as sandbox, TemporaryDirectory() as name:
        account, folder = sandbox.account("openai"), Path(name)
        _fill(account, size, folder / "batch-sentinel" / "history")
        environment = {"OPENAI_API_KEY": account.key, "OPENAI_BASE_URL": account.base_url, "XDG_STATE_HOME": name}

        def page() -> Run:
            run, output = measure(folder, [sys.executable, "-c", PAGER], environment)
            require("batches", json.loads(output)["batches"], size)
            return run

        def report(out: str) -> Run:
            run, output = measure(folder, ["batch-sentinel", "report", "--out", out, "--json"], environment)
            totals = json.loads(output)["totals"]
            require("batches and cost", (totals["batches"], totals["usd"]), (size, size * _USD))
            return run

        paging, ours = bench.medians(page, partial(report, "report.html"))
    row(
        f"{size:,}",
        *(f"{run.wall:.2f} s, CPU {duration(run)}" for run in (paging, ours)),
        bench.at_most(ours.wall / paging.wall, MAX_RATIO),  # Paging is mostly waiting for the server.
        f"{ours.seconds / paging.seconds:.2f}",
        bench.peak(ours, MAX_PEAK_MB),
    )


def _fill(account: Account, size: int, history: Path) -> None:
    """Twenty pipelines over 29 days."""
    entries = []
    for number in range(size):
        age, pipeline = 7200 + (size - number) * 29 * DAY / size, f"pipeline-{number % 20}"
        script = Script(age=age, duration=600 + number % 3000, requests=1000, failed=number % 7)
        batch = account.add(msgspec.structs.replace(script, metadata={"pipeline": pipeline}))
        entry = Entry(
            version=1,
            provider="openai",
            owner="",
            batch_id=batch.id,
            read_at=account.clock.now(),
            created_at=int(batch.created_at),
            ended_at=batch.ends_at,
            state=State.COMPLETED,
            pipeline=pipeline,
            model=batch.model,
            requests=script.requests,
            unusable=script.failed,
            errors={"server_error": script.failed} if script.failed else {},
            usd=_USD,
            unusable_usd=0,
            priced=True,
        )
        entries.append(entry)
    history.mkdir(parents=True)
    (history / f"{iso(account.clock.now())[:7]}.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(entries))
