"""`deploy` against the stand-in for the REST API, with Kestra's engine behind it. Each test has its own namespace."""

import itertools
from pathlib import Path

import pytest

from batch_sentinel.install import bundle
from batch_sentinel.install.server import Server
from batch_sentinel.sandbox import Script
from lab.rest import KestraApi

NAMESPACES = (f"team.n{number}" for number in itertools.count())
LOGIN = {"username": "admin@example.com", "password": "Passw0rd"}
OTHER_FLOW = "id: {}\nnamespace: {}\ntasks: [{{id: log, type: io.kestra.plugin.core.log.Log, message: hi}}]\n"


class Site:
    def __init__(self, api, command):
        self.api, self.engine, self.command, self.namespace = api, api.engine, command, next(NAMESPACES)

    def deploy(self, *arguments, status=0):
        self.api.calls.clear()
        done = self.command("deploy", "--namespace", self.namespace, "--json", *arguments)
        assert done.status == status, done.err
        return done.json

    def source(self, name):
        return next(f["source"] for f in self.engine.flows() if (f["namespace"], f["id"]) == (self.namespace, name))

    @property
    def code(self):
        return {path.split("/")[2] for path in self.engine.files(self.namespace) if path.endswith(".py")}

    def waiting_verification(self, batch):
        execution = self.engine.start(self.namespace, "batch-verify", batch_id=batch.id)
        self.engine.nap_of(execution)
        return execution

    def verdict(self, execution):
        self.engine.resume(self.engine.nap_of(execution))
        return self.engine.wait(execution).outputs["verdict"]


@pytest.fixture
def site(engine, command, live_world, monkeypatch):
    live_world.account("openai")
    with KestraApi(engine, **LOGIN, token="a-token") as api:
        for name, value in {"url": api.url, **LOGIN}.items():
            monkeypatch.setenv(f"KESTRA_{name.upper()}", value)
        yield Site(api, command)


@pytest.mark.both_engines
def test_an_install_checks_each_part_and_a_second_writes_nothing_and_keeps_an_edit(
    site, live_world, hooks, monkeypatch
):
    live_world.account("openai", "rejected", secret="WRONG_KEY")
    live_world.account("openai", "keyless", secret="MISSING")
    live_world.account("bedrock", secret="", identity=True)
    service, channel = live_world.pagerduty(), live_world.teams(hooks)
    channel.receiver.status = 404
    live_world.configure(heartbeat={"secret": "EMPTY"}, worker={"packages": "preinstalled"})
    site.engine.add_flow(other := OTHER_FLOW.format("etl", site.namespace))
    site.engine.add_file(site.namespace, "etl/job.py", b"theirs")
    assert site.deploy("--dry-run")["changes"]
    assert site.api.writes == []

    done = site.deploy("--check", status=1)
    failed = {check["subject"]: check["message"] for check in done["checks"] if not check["ok"]}
    assert list(failed) == [
        "secret MISSING",
        "secret EMPTY",
        "account rejected",
        "account keyless",
        "destination teams",
    ]
    assert failed["destination teams"].startswith("The URL in TEAMS_WEBHOOK answered HTTP 404")
    assert service.timeline == {"batch-sentinel/test": ["trigger", "resolve"]}
    assert failed["secret MISSING"].startswith("Cannot find secret for key 'MISSING'. (FAILED: ")
    assert failed["account rejected"].startswith("The key was rejected")
    assert {"worker", "secret WRONG_KEY", "account openai", "test message"} < {c["subject"] for c in done["checks"]}
    assert "account bedrock" in {check["subject"] for check in done["checks"]}
    assert any("pip install botocore==" in note for note in done["notes"])
    assert [message["text"][:5] for message in hooks.slack.messages] == ["TEST:"]
    assert done["sentinel"] == f"{site.api.url}/ui/main/flows/edit/{site.namespace}/batch-job-sentinel"
    assert (site.source("etl"), site.engine.file(site.namespace, "etl/job.py")) == (other, b"theirs")

    # As from another machine.
    Path("batch-sentinel.yaml").unlink()
    monkeypatch.setenv("KESTRA_API_TOKEN", "a-token")
    assert site.deploy()["secrets"] == done["secrets"]
    assert site.api.writes == []

    site.engine.add_flow(edited := site.source("batch-acknowledge").replace("PT72H", "PT24H"))
    assert "| -    defaults: PT24H" in site.deploy(status=64)["error"]
    assert site.api.writes == []
    site.deploy("--overwrite")
    (copy,) = (path for path in site.engine.files(site.namespace) if "/replaced/" in path)
    assert site.engine.file(site.namespace, copy).decode() == edited


@pytest.mark.old_engine
def test_a_verification_outlasts_an_interrupted_upgrade(site, live_world, release, monkeypatch):
    live_world.configure(kestra={"url": site.api.url, "secret": "KESTRA_LOGIN"})  # So its naps are long.
    edited = bundle._edited
    monkeypatch.setattr(
        bundle, "_edited", lambda source, edits: edited(source, edits | {"*/30 * * * * *": "0 0 0 1 1 *"})
    )
    site.deploy()
    (old,) = site.code
    first, second = (live_world.openai.add(Script(age=0, duration=None)) for _ in range(2))
    waiting = site.waiting_verification(first)

    release("next")
    site.api.failure, site.api.fail_at_write = "drop", 5
    assert "Could not create the file" in site.deploy(status=64)["error"]
    files_left = len(list(bundle._code())) - 4
    for site.api.failure, site.api.fail_at_write in (("lose_reply", files_left + 2), ("error", 2)):
        assert "Could not update the flow" in site.deploy(status=64)["error"]
    assert site.engine.run(site.namespace, "batch-job-sentinel").state == "SUCCESS"
    site.deploy()
    site.deploy()
    assert site.api.writes == []

    monkeypatch.setattr(Server, "old_code_seconds", 0)
    later = site.waiting_verification(second)
    assert old in site.deploy()["notes"][0]
    assert site.api.writes == []
    first.finish()
    assert site.verdict(waiting) == "VERIFIED"

    listed = site.engine.files(site.namespace)
    assert site.deploy()["changes"] == [{"action": "delete", "kind": "code", "name": f"batch-sentinel/{old}"}]
    assert site.engine.files(site.namespace) == [path for path in listed if old not in path]
    second.finish()
    assert site.verdict(later) == "VERIFIED"


@pytest.mark.both_engines
def test_a_taken_name_or_a_refused_flow_stops_it_before_any_change_and_docker_is_accepted(
    site, live_world, monkeypatch
):
    site.engine.add_flow(OTHER_FLOW.format("batch-verify", site.namespace))
    assert "batch-verify is taken" in site.deploy("--overwrite", status=64)["error"]
    assert site.api.writes == []
    site.engine.delete_flow(site.namespace, "batch-verify")

    with monkeypatch.context() as patch:
        patch.setattr(bundle, "_for_worker", lambda source, _: source.replace("  limit: 1", "  nope: 1\n  limit: 1"))
        assert 'Unrecognized field "nope"' in site.deploy(status=64)["error"]
    assert site.api.writes == []

    live_world.configure(worker={"runner": "docker", "image": "acme/worker:3", "python": "3.12"}, schedule="10 * * * *")
    assert site.deploy("--dry-run")["schedule"] == "10 * * * *"


def test_flows_exported_by_the_wheel_run(site, wheel, live_world):
    batch = live_world.openai.add()
    wheel("export", "out", "--namespace", site.namespace, "--kestra-version", site.engine.version)
    site.engine.install(Path("out"))
    verification = site.engine.start(site.namespace, "batch-verify", batch_id=batch.id)
    assert site.engine.run(site.namespace, "batch-job-sentinel").outputs["status"] == "HEALTHY"
    assert site.engine.wait(verification).outputs["verdict"] == "VERIFIED"
