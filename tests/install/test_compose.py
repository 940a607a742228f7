"""No container is started here."""

import base64
import json
import subprocess
from pathlib import Path

import pytest
import yaml

from batch_sentinel import check, shipped
from batch_sentinel.sandbox.scenarios import populate
from lab import toolchain


@pytest.fixture(scope="module")
def stack():
    call = [toolchain.compose(), "--file", shipped.ROOT / "compose.yaml", "config", "--format", "json"]
    done = subprocess.run(call, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_only_the_ui_is_published_and_only_on_loopback(stack):
    ports = [port for service in stack["services"].values() for port in service.get("ports", [])]
    assert [(port["host_ip"], port["target"]) for port in ports] == [("127.0.0.1", 8080)]


def test_the_deployment_has_kestras_login(stack):
    kestra, deploy = (stack["services"][name]["environment"] for name in ("kestra", "deploy"))
    login = yaml.safe_load(kestra["KESTRA_CONFIGURATION"])["kestra"]["server"]["basic-auth"]
    assert login == {"username": deploy["KESTRA_USERNAME"], "password": deploy["KESTRA_PASSWORD"]}


def test_the_settings_and_secrets_fit_the_sandbox(stack, world):
    def on_loopback(text):
        assert "http://sandbox:8000/" in text or "://" not in text
        return text.replace("http://sandbox:8000", world.sandbox.url)

    batches = populate(world.sandbox)
    settings = on_loopback(stack["configs"]["settings"]["content"])
    assert all(
        entry["base_url"].startswith(world.sandbox.url) for entry in yaml.safe_load(settings)["accounts"].values()
    )
    Path("batch-sentinel.yaml").write_text(settings)
    secrets = {
        name.removeprefix("SECRET_"): on_loopback(base64.b64decode(value).decode())
        for name, value in stack["services"]["kestra"]["environment"].items()
        if name.startswith("SECRET_")
    }
    report = check(secrets=secrets, clock=world.clock, notify=True)
    assert (report.status, report.batches, len(world.slack.messages)) == ("CRITICAL", len(batches), 1)
