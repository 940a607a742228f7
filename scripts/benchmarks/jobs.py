"""Whole jobs against the sandbox, which answers with the providers' full lines. Only the client's CPU is counted."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from batch_sentinel.sandbox import Account, Fault, Sandbox, Script
from benchmarks.batches import CHAT, EMBEDDINGS, MESSAGES, Kind, Lines
from benchmarks.contenders import baseline, lines_in, variables
from benchmarks.measuring import Bench, Run, duration, heading, measure, require, row, temporary_folder
from benchmarks.shapes import JSON_ANSWERS
from lab.cache import cached
from lab.processes import run_quietly

MAX_RATIO, MAX_PEAK_MB, MAX_GROWTH = 1.5, 300, 11
RIVALS_SIZE, RIVALS_TARGET = 50_000, 8
_RIVALS = ("batchwizard==0.5.0", "steadybatch==0.2.1")
_PER_BATCH = 50_000
# At its fastest: it writes no result file, and no checkpoint, which it would sync to disk for each answer.
_STEADYBATCH = """
import json, sys
from steadybatch import Request, Runner
from steadybatch.providers.openai_batch import OpenAIBatch
requests = (Request(line["custom_id"], line["body"]["messages"]) for line in map(json.loads, open(sys.argv[1])))
print(Runner(OpenAIBatch(), "gpt-4.1-mini", poll_every=1).run(requests).ok)
"""
_REFUSAL = (
    "Your organization has reached the ceiling that its administrator configured for asynchronous workloads during "
    "this period, so nothing was scheduled. Contact whoever manages the subscription, or wait until Tuesday morning."
)


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    kind: Kind = CHAT
    provider: str = "openai"
    paced: bool = False
    retried: bool = False
    rounds: int = 3


_USUAL, _LARGE = Case("plain chat", 100_000), Case("chat, ten times as many", 1_000_000, rounds=1)
_CASES = (
    _USUAL,
    _LARGE,
    Case("chat, paced by tokens", 100_000, paced=True, rounds=1),
    Case("chat, all retried", 50_000, retried=True, rounds=1),
    Case("Anthropic", 100_000, MESSAGES, "anthropic", rounds=1),
    Case("embeddings", 20_000, EMBEDDINGS, rounds=1),
)


class Work:
    """A request file, and runs on it that each have a new account and a new folder."""

    def __init__(self, folder: Path, size: int, kind: Kind = CHAT, provider: str = "openai") -> None:
        self.size, self.requests, self._provider = size, folder / "requests.jsonl", provider
        self._lines, self._served, self.folder = Lines(kind), folder / "served.jsonl", folder / "run"
        self._lines.write_requests(self.requests, size)

    @contextmanager
    def account(self) -> Iterator[Account]:
        self.folder.mkdir()
        with Sandbox() as sandbox:
            account = sandbox.account(self._provider)
            account.on_created = self._lines.answer
            yield account
            with self._served.open("wb") as file:
                file.writelines(batch.errors if batch.script.failed else batch.results for batch in account.created)
        shutil.rmtree(self.folder)

    def run(self, options: Sequence[str] = (), first: Sequence[Script] = ()) -> Run:
        with self.account() as account:
            account.next_scripts += first
            command: list[str | Path] = ["batch-sentinel", "run", self.requests, "--out", "out", "--json", *options]
            run, output = measure(self.folder, command, variables(account, self._provider))
            require("verdict", json.loads(output)["verdict"], "VERIFIED")
            require("usable lines", lines_in(self.folder / "out/usable.jsonl"), self.size)
        return run

    def parse(self, times_sent: int) -> Run:
        """Each line that the last run sent or received."""
        return baseline(*[self.requests] * times_sent, self._served)


def against_parsing(bench: Bench) -> None:
    heading("`run`", "Requests", "`json.loads` of requests and results", "Ours", "Ratio", "Peak memory")
    runs = {case.name: _measure(bench, case) for case in _CASES if bench.wants(case.name)}
    if _USUAL.name in runs and _LARGE.name in runs:
        growth = runs[_LARGE.name].seconds / runs[_USUAL.name].seconds
        row("Ten times the requests, against the first row", "", "", "", bench.at_most(growth, MAX_GROWTH), "")


def _measure(bench: Bench, case: Case) -> Run:
    with temporary_folder() as folder:
        work, options, first = Work(folder, bench.scaled(case.size), case.kind, case.provider), [], []
        if case.paced:  # A twentieth of the job's tokens.
            options = ["--max-enqueued-tokens", str(work.requests.stat().st_size // 80)]
        if case.retried:
            options, first = ["--retries", "1"], [Script(duration=0, failed=_PER_BATCH, error_code="server_error")]
        ours, parsing = bench.medians(
            partial(work.run, options, first), partial(work.parse, 1 + case.retried), rounds=case.rounds
        )
    ratio = bench.at_most(ours.seconds / parsing.seconds, MAX_RATIO)
    row(case.name, f"{work.size:,}", duration(parsing), duration(ours), ratio, bench.peak(ours, MAX_PEAK_MB))
    return ours


def against_rivals(bench: Bench) -> None:
    tools = cached("-".join(_RIVALS), _install) / "bin"
    with temporary_folder() as folder:
        work = Work(folder, bench.scaled(RIVALS_SIZE), JSON_ANSWERS)  # steadybatch takes no other answers.

        def rival(*command: str | Path) -> Run:
            with work.account() as account:
                own = {"HOME": str(work.folder), "PYTHONPATH": ""}
                run, output = measure(work.folder, [*command], variables(account) | own)
                files = list(work.folder.glob("results/*.jsonl"))
                require("answers", sum(map(lines_in, files)) if files else int(output), work.size)
            return run

        ours, wizard = bench.medians(work.run, partial(rival, tools / "batchwizard", "process", work.requests))
        steady = rival(tools / "python", "-c", _STEADYBATCH, work.requests)  # Once: it is slow.
    heading(f"A job of {work.size:,} chat requests", "CPU", "Times ours", "Peak memory")
    row("`run`", duration(ours), "", bench.peak(ours, MAX_PEAK_MB))
    for name, run in zip(_RIVALS, (wizard, steady), strict=True):
        ratio = bench.at_least(run.seconds / ours.seconds, RIVALS_TARGET)
        row(name.replace("==", " "), duration(run), ratio, f"{run.peak_bytes / 1e6:,.0f} MB")


def refused_submission(bench: Bench) -> None:
    """A refusal is searched for in the prompts, since it may quote one."""
    heading("Work", "Accepted", "Refused", "Ratio")
    with temporary_folder() as folder:
        work = Work(folder, bench.scaled(RIVALS_SIZE))

        def submit(status: str) -> Run:
            with work.account() as account:
                if status == "REFUSED":
                    body = json.dumps({"error": {"message": _REFUSAL, "type": "invalid_request_error"}}).encode()
                    account.fail(Fault(status=400, body=body), path="/batches", method="POST")
                command: list[str | Path] = ["batch-sentinel", "submit", work.requests, "--json"]
                run, output = measure(work.folder, command, variables(account), statuses=(0, 2))
            require("status", json.loads(output)["status"], status)
            return run

        accepted, refused = bench.medians(partial(submit, "SUBMITTED"), partial(submit, "REFUSED"))
    ratio = bench.at_most(refused.seconds / accepted.seconds, 1.1)
    row(f"`submit` of {work.size:,} requests", duration(accepted), duration(refused), ratio)


def _install(venv: Path) -> None:
    run_quietly(sys.executable, "-m", "venv", venv)
    run_quietly(venv / "bin/python", "-m", "pip", "install", *_RIVALS)
