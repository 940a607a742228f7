"""The sentinel and one poll, against the least that could read the same server."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from batch_sentinel.sandbox import Account, Sandbox, Script
from benchmarks.measuring import Bench, Run, duration, heading, measure, megabytes, require, row

PAGER = """
import httpx, os
count, after = 0, {}
with httpx.Client(headers={"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}) as client:
    while after is not None:
        page = client.get(os.environ["OPENAI_BASE_URL"] + "/batches", params={"limit": 100, **after}).json()
        count, after = count + len(page["data"]), {"after": page["last_id"]} if page["has_more"] else None
print('{"batches": %d}' % count)
"""
_SDK = """
import openai
print('{"reason": "%s"}' % openai.OpenAI().batches.retrieve("batch_1").status)
"""
Runner = Callable[[Sequence[str], str, object], Run]


def sentinel(bench: Bench) -> None:
    heading("Batches, all in view", "Paging with httpx", "`check`", "Ratio", "Peak memory")
    few = _against_paging(bench, bench.scaled(10_000))
    ratio = few[1].seconds / few[0].seconds
    row(
        f"{bench.scaled(10_000):,}",
        *map(duration, few),
        bench.judged(f"{ratio:.1f}", "≤ 2", ratio <= 2),
        megabytes(few[1].peak_bytes),
    )
    many = _against_paging(bench, bench.scaled(100_000))
    growth, peak = many[1].seconds / few[1].seconds, many[1].peak_bytes
    row(
        f"{bench.scaled(100_000):,}",
        *map(duration, many),
        bench.judged(f"{growth:.1f} times the row above", "≤ 12", growth <= 12),
        bench.judged(megabytes(peak), "≤ 200", peak <= 200e6),
    )


def poll(bench: Bench) -> None:
    heading("Work", "`openai` SDK", "`verify --once`", "Ratio")
    with _server() as (account, run):
        account.add(Script(id="batch_1", duration=None))
        sdk, ours = bench.medians(
            partial(run, [sys.executable, "-c", _SDK], "reason", "in_progress"),
            partial(run, ["batch-sentinel", "verify", "batch_1", "--once", "--json"], "reason", "still_running"),
        )
    ratio = ours.seconds / sdk.seconds
    row(
        "One poll of a running batch",
        duration(sdk),
        duration(ours),
        bench.judged(f"{ratio:.2f}", "≤ 0.6", ratio <= 0.6),
    )


def _against_paging(bench: Bench, size: int) -> list[Run]:
    with _server() as (account, run):
        for number in range(size):
            # One in a hundred is still running, and one in a thousand has failed.
            usual = Script(age=3600 + (size - number) * 36_000 / size, requests=1000, metadata={"pipeline": "nightly"})
            account.add(
                replace(
                    usual,
                    duration=None if number % 100 == 1 else 600,
                    ending="completed" if number % 1000 else "failed",
                )
            )
        return bench.medians(
            partial(run, [sys.executable, "-c", PAGER], "batches", size),
            partial(run, ["batch-sentinel", "check", "--json"], "batches", size),
        )


@contextmanager
def _server() -> Iterator[tuple[Account, Runner]]:
    """An account, and a way to time a command against it that must print this member with this value."""
    with Sandbox() as sandbox, TemporaryDirectory() as folder:
        account = sandbox.account("openai")
        environment = {"OPENAI_API_KEY": account.key, "OPENAI_BASE_URL": account.base_url}

        def run(command: Sequence[str], member: str, expected: object) -> Run:
            measured, output = measure(Path(folder), [*command], environment, statuses=(0, 1, 2))
            require(member, json.loads(output)[member], expected)
            return measured

        yield account, run
