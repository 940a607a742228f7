"""What users stored opens whole in every later release. The samples are never edited: a new version gets a folder."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from batch_sentinel import settings
from batch_sentinel.install import record as installation
from batch_sentinel.jobs.manifest import Manifest
from batch_sentinel.jobs.record import Owners, Record
from batch_sentinel.reports.history import Entry
from batch_sentinel.results.summary import Summary
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sandbox import Script
from batch_sentinel.sentinel.acknowledgements import NONE, Acknowledgements
from batch_sentinel.sentinel.memory import Memory
from batch_sentinel.sentinel.outbox import Outbox
from batch_sentinel.sentinel.run import Sentinel
from batch_sentinel.sentinel.state_file import State
from batch_sentinel.settings.pipelines import Thresholds
from batch_sentinel.task.verification import Submitted
from batch_sentinel.verification.decision import Watch
from batch_sentinel.verification.events import EventLog
from batch_sentinel.verification.job_receipt import JobReceipt
from batch_sentinel.verification.receipt import Receipt

VERSION_1 = Path(__file__).with_name("1")
KINDS = {
    "acknowledgements": Acknowledgements,
    "events": EventLog,
    "history": Entry,
    "installed": installation.Record,
    "job-receipt": JobReceipt,
    "manifest": Manifest,
    "memory": Memory,
    "outbox": Outbox,
    "owners": Owners,
    "receipt": Receipt,
    "state": State,
    "state-with-outbox": State,
    "submission": Record,
    "submitted": Submitted,
    "summary": Summary,
    "unsigned-receipt": Receipt,
    "watch": Watch,
}


def is_within(part, whole):
    if isinstance(part, dict):
        return all(name in whole and is_within(value, whole[name]) for name, value in part.items())
    if isinstance(part, list):
        return len(part) == len(whole) and all(map(is_within, part, whole))
    return part == whole


@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.json")), ids=lambda path: path.stem)
def test_a_sample_opens_and_loses_nothing(path):
    opened = msgspec.json.decode(path.read_bytes(), type=KINDS[path.stem])
    assert is_within(json.loads(path.read_text()), msgspec.to_builtins(opened))


def test_the_state_file_still_quiets_what_was_told_and_acknowledged(world):
    shutil.copy(VERSION_1 / "state.json", "state.json")
    for name in ("batch_dead", "batch_taken"):
        world.openai.add(Script(id=name, ending="failed"))
    world.openai.add(Script(id="batch_open", duration=None, progress=(3, 0)))
    world.clock.sleep(10 * 3600)
    report = world.check(state="state.json")
    assert ([finding.rule for finding in report.findings], report.news["new"]) == (["batch_failed", "stalled"], 1)


@pytest.mark.parametrize("name", ["receipt", "unsigned-receipt", "job-receipt"])
def test_a_receipt_still_replays(command, name):
    """The second was VERIFIED on two unsigned events, when each of those still counted."""
    assert command("receipt", "check", VERSION_1 / f"{name}.json").status == 0


def test_the_memory_is_still_used_and_its_first_run_starts_the_tally(world):
    world.openai.add(Script(id="batch_open", duration=None))
    memory = msgspec.json.decode((VERSION_1 / "memory.json").read_bytes(), type=Memory)
    sentinel = Sentinel(settings.load(None, world.secrets), world.secrets, Catalog(), world.clock)
    first = sentinel.run(Thresholds(), None, memory, NONE)
    second = sentinel.run(Thresholds(), None, first.memory(delivered=True), NONE)
    assert (first.tally.running, any(second.tally)) == (1, False)


def test_the_settings_and_a_users_contracts_still_load(command):
    config = VERSION_1 / "batch-sentinel.yaml"
    assert len(settings.load(config, {}).accounts) == 3
    done = command("contract", "test", "acme.triage", "acme.health", "--config", config, "--json")
    assert (done.status, done.json["contracts"][0]["cases"]) == (0, 2)
