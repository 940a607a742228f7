"""An installation that the first release made, upgraded while it works. It needs the repository's history."""

import json
import os
import subprocess
import sys

import pytest

from batch_sentinel import shipped
from batch_sentinel.sandbox import Script
from lab.cache import cached
from lab.engine import VERSIONS, Engine
from lab.processes import poll, run_quietly
from lab.rest import KestraApi
from tests.jobs.request_files import request_file

FIRST_RELEASE, NAMESPACE = "4a211f9", "company.team"
LOGIN = {"username": "admin@example.com", "password": "Passw0rd"}


@pytest.fixture(scope="module")
def old_programs():
    def install(venv):
        run_quietly(sys.executable, "-m", "venv", venv)
        run_quietly(venv / "bin/python", "-m", "pip", "install", f"git+{shipped.ROOT.as_uri()}@{FIRST_RELEASE}")

    return cached(f"release-{FIRST_RELEASE}", install) / "bin"


@pytest.mark.parametrize("version", VERSIONS)
def test_no_alert_submission_or_verdict_is_lost(version, old_programs, live_world, command, monkeypatch, tmp_path):
    account, texts = live_world.anthropic, live_world.slack.messages
    worker = {"PATH": os.pathsep.join([str(old_programs), os.defpath])}  # The old flows import a package of Kestra's.
    with (
        Engine(version, data=tmp_path / "kestra", secrets=live_world.secrets, env=worker) as engine,
        KestraApi(engine, **LOGIN) as api,
    ):
        login = {f"KESTRA_{name.upper()}": value for name, value in {"url": api.url, **LOGIN}.items()}
        subprocess.run([old_programs / "batch-sentinel", "deploy"], env=login, check=True, capture_output=True)
        dead = account.add(Script(failed=10))
        assert engine.run(NAMESPACE, "batch-job-sentinel").outputs["status"] == "CRITICAL"
        account.next_scripts.append(Script(duration=0, ending="expired", unrun=2))
        job = {"requests": request_file("anthropic", 5), "key": "nightly"}
        old_job = engine.run(NAMESPACE, "batch-run", retry_once=True, **job)
        assert (old_job.outputs["reason"], len(account.created)) == ("usable_after_retry", 2)
        running = account.add(Script(age=0, duration=None))
        waiting = engine.start(NAMESPACE, "batch-verify", batch_id=running.id)
        poll(lambda: f"batch-sentinel.watch.{waiting}" in engine.kv_keys(NAMESPACE), seconds=120)

        for name, value in login.items():
            monkeypatch.setenv(name, value)
        assert command("deploy").status == 0

        running.finish()
        assert engine.wait(waiting).outputs["verdict"] == "VERIFIED"
        assert engine.run(NAMESPACE, "batch-job-sentinel").outputs["status"] == "CRITICAL"
        assert sum(dead.id in json.dumps(message) for message in texts) == 1
        new_job = engine.run(NAMESPACE, "batch-run", **job)
        assert (new_job.outputs["reason"], len(account.created)) == ("usable_after_retry", 2)
        assert [new_job.outputs[name] == old_job.outputs[name] for name in ("batch_id", "retry_batch_id")] == [True] * 2
        (tmp_path / "receipt.json").write_bytes(engine.download(old_job.outputs["receipt"]))
        assert command("receipt", "check", "receipt.json").status == 0
