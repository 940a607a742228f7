"""A job through Python and through the flow's steps, with one form for what comes back."""

import json
from dataclasses import dataclass
from pathlib import Path

import msgspec

import batch_sentinel
from batch_sentinel.verification.job_receipt import job_discrepancies, read_any
from tests.jobs.steps import batch_run

FILES = ("usable.jsonl", "rejected.jsonl", "retry.jsonl")


@dataclass
class Ended:
    verdict: str
    reason: str
    message: str
    all_counts: dict | None
    batches: list
    out: Path
    outputs: dict

    @property
    def counts(self):
        return {name: count for name, count in (self.all_counts or {}).items() if count}

    @property
    def sizes(self):
        return [len(self.ids(name)) for name in FILES]

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def lines(self, name):
        return [json.loads(line) for line in (self.out / name).read_text().splitlines()]

    def ids(self, name):
        return sorted(line["custom_id"] for line in self.lines(name) if "custom_id" in line)

    def checked(self, file):
        """What holds for every job that has results."""
        if self.all_counts:
            wanted = sorted(json.loads(line)["custom_id"] for line in Path(file).read_text().splitlines())
            assert sorted(self.ids("usable.jsonl") + self.ids("rejected.jsonl")) == wanted
            assert set(self.ids("retry.jsonl")) <= set(self.ids("rejected.jsonl"))
            receipt = read_any(self.out / "receipt.json")
            assert (receipt.verdict, job_discrepancies(receipt)) == (self.verdict, [])
        return self


def in_python(world, _kv, file, out="out", **options):
    verdict = batch_sentinel.run(file, out=out, secrets=world.secrets, clock=world.clock, **options)
    message, batches = f"{verdict.message} {verdict.next_step or ''}", msgspec.to_builtins(verdict.batches)
    return Ended(verdict.verdict, verdict.reason, message, verdict.counts, batches, Path(out), {"verdict": verdict})


def in_flow(world, kv, file, **inputs):
    ending = batch_run(world, kv, file, **inputs)
    told = (ending[name] for name in ("verdict", "reason", "message", "counts"))
    return Ended(*told, json.loads(ending["batches"]), ending["out"], ending)
