"""The sentinel and one poll, against the least that could read the same server."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import yaml

from batch_sentinel.sandbox import Account, Sandbox, Script
from batch_sentinel.settings import CONTRACTS_FOLDER
from benchmarks.contenders import variables
from benchmarks.measuring import Bench, Run, duration, heading, measure, require, row, temporary_folder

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
_PIPELINES = 200
_JQ_RULE = {
    "id": "few_answers",
    "severity": "WARNING",
    "when": [{"path": "$observed.batch.total - $observed.batch.failed", "operator": "lt", "expected": 10}],
    "message": "It has few answers.",
    "advice": "Look at it.",
}


def sentinel(bench: Bench) -> None:
    heading("`check`", "Paging with httpx", "Ours", "Ratio", "Ratio by the clock", "Peak memory")
    for name, size, configure, target, rounds in (
        ("batches", 10_000, None, 1.5, 3),
        (f"batches in {_PIPELINES} pipelines", 10_000, _with_pipelines, 3, 3),
        ("batches, with a jq rule", 10_000, _with_jq_rule, 3, 3),
        ("batches, ten times as many", 100_000, None, 1.5, 1),
    ):
        if bench.wants(name):
            with _server() as server:
                fill(server.account, size := bench.scaled(size))
                if configure:
                    configure(server)
                paging, ours = bench.medians(
                    partial(server.run, [sys.executable, "-c", PAGER], "batches", size),
                    partial(server.run, ["batch-sentinel", "check", "--json"], "batches", size),
                    rounds=rounds,
                )
            ratios = bench.at_most(ours.seconds / paging.seconds, target), f"{ours.wall / paging.wall:.2f}"
            row(f"{size:,} {name}", duration(paging), duration(ours), *ratios, bench.peak(ours, 200))


def poll(bench: Bench) -> None:
    heading("Work", "`openai` SDK", "`verify --once`", "Ratio")
    with _server() as server:
        server.account.add(Script(id="batch_1", duration=None))
        sdk, ours = bench.medians(
            partial(server.run, [sys.executable, "-c", _SDK], "reason", "in_progress"),
            partial(server.run, ["batch-sentinel", "verify", "batch_1", "--once", "--json"], "reason", "still_running"),
        )
    row("One poll of a running batch", duration(sdk), duration(ours), bench.at_most(ours.seconds / sdk.seconds, 0.6))


def fill(account: Account, size: int) -> None:
    """All are in view. One in a hundred is still running, and one in a thousand has failed."""
    for number in range(size):
        script = Script(
            age=3600 + (size - number) * 36_000 / size,
            requests=1000 + number if number % 1000 else 1000,
            metadata={"team": f"team-{number % _PIPELINES}"},
            duration=None if number % 100 == 1 else 600,
            ending="completed" if number % 1000 else "failed",
        )
        account.add(script)


def settings_for(account: Account, **more: object) -> str:
    entry = {"provider": "openai", "secret": "OPENAI_API_KEY", "base_url": account.base_url}
    return yaml.safe_dump({"version": 1, "accounts": {"openai": entry}, **more})


class _Server(NamedTuple):
    account: Account
    folder: Path

    def run(self, command: Sequence[str], member: str, expected: object) -> Run:
        """The command must print this member with this value."""
        measured, output = measure(self.folder, [*command], variables(self.account), statuses=(0, 1, 2))
        require(member, json.loads(output)[member], expected)
        return measured


@contextmanager
def _server() -> Iterator[_Server]:
    with Sandbox() as sandbox, temporary_folder() as folder:
        yield _Server(sandbox.account("openai"), folder)


def _with_pipelines(server: _Server) -> None:
    pipelines = {
        f"pipeline-{number}": {"match": {"metadata": {"team": f"team-{number}"}}, "expected_every_hours": 24}
        for number in range(_PIPELINES)
    }
    (server.folder / "batch-sentinel.yaml").write_text(settings_for(server.account, pipelines=pipelines))


def _with_jq_rule(server: _Server) -> None:
    (folder := server.folder / CONTRACTS_FOLDER).mkdir()
    rules = {"format": 1, "id": "own.health", "version": "1.0.0", "rules": [_JQ_RULE]}
    (folder / "own.health.yaml").write_text(yaml.safe_dump(rules))
    _, output = measure(server.folder, ["batch-sentinel", "check", "--json"], variables(server.account), (2,))
    require("use of the rule", _JQ_RULE["id"] in {each["rule"] for each in json.loads(output)["findings"]}, True)
