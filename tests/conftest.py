import functools
import gc
import json
import os
import re
import socket
from contextlib import ExitStack
from dataclasses import dataclass
from unittest import mock

import pytest
import yaml

import batch_sentinel
from batch_sentinel import cli
from batch_sentinel.clock import VirtualClock
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Sandbox
from batch_sentinel.sandbox.pagerduty import ROUTING_KEY, PagerDuty
from batch_sentinel.sandbox.sandbox import DIALECTS
from batch_sentinel.sandbox.teams import Teams
from lab.engine import VERSIONS, Engine

NOON = 1_772_366_400  # 2026-03-01T12:00:00Z

# No cloud library may ask a metadata service or find the developer's own login. Each address here is a closed port.
NO_CLOUD_IDENTITY = {
    "AWS_EC2_METADATA_DISABLED": "true",
    **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG"), os.devnull),
    "NO_GCE_CHECK": "true",
    **dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), "127.0.0.1:9"),
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "AZURE_POD_IDENTITY_AUTHORITY_HOST": "http://127.0.0.1:9",
    "AZURE_AUTHORITY_HOST": "https://127.0.0.1:9",
}
CLOUD_VARIABLES = ("AWS_", "AZURE_", "MSAL_", "MSI_", "IDENTITY_", "GOOGLE_", "GCE_", "STORAGE_EMULATOR_")
CLOUD_HOSTS = re.compile(r"^169\.254\.|^fd00:ec2|(amazonaws|googleapis|microsoftonline|azure)\.com$|\.internal$")
# Before any test module is imported, since google-auth reads its variables then.
for variable in [name for name in os.environ if name.startswith(CLOUD_VARIABLES)]:
    del os.environ[variable]
os.environ.update(NO_CLOUD_IDENTITY)

# A test that uses `engine` runs on the newest Kestra, unless one of these marks it.
ENGINE_MARKERS = {"both_engines": VERSIONS, "old_engine": VERSIONS[:1]}
# Slow without a JVM, by a fixture that they use or a part of their id. `scripts/test --quick` leaves them out.
SLOW_FIXTURES = {"wheel", "sdk_python", "moto", "ogx", "capped"}
SLOW_IDS = (
    "tests/campaign/",
    "tests/test_fuzz.py",
    "tests/install/test_compose.py",
    "tests/install/test_export.py",
    "tests/verification/test_slow_downloads.py",
    "_of_ogx_",
    "test_a_killed_process",
    "test_simultaneous_processes",
    "test_the_request_limit",
    "test_until_the_poller_is_installed",
)
# The users of a costly fixture go to one worker. One engine test needs the wheel too.
GROUPS = {"ogx": "ogx", "wheel": VERSIONS[-1]}
RUNNING_ENGINE = ExitStack()


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes seconds or installs something, but needs no JVM")
    for name, versions in ENGINE_MARKERS.items():
        config.addinivalue_line("markers", f"{name}: runs on Kestra {' and '.join(versions)}")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The SDKs and the tests are a great many objects that stay, so the garbage collector is kept off them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_generate_tests(metafunc):
    if "kestra_version" in metafunc.fixturenames:
        marked = (versions for name, versions in ENGINE_MARKERS.items() if metafunc.definition.get_closest_marker(name))
        metafunc.parametrize("kestra_version", next(marked, VERSIONS[-1:]))


def version_of(item):
    return item.callspec.params.get("kestra_version") if hasattr(item, "callspec") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tests of one Kestra version run together, so that its engine starts once. The longest go first."""
    for item in items:
        if version_of(item):
            item.add_marker(pytest.mark.engine)
        elif SLOW_FIXTURES.intersection(item.fixturenames) or any(part in item.nodeid for part in SLOW_IDS):
            item.add_marker(pytest.mark.slow)
        if group := version_of(item) or next((GROUPS[name] for name in item.fixturenames if name in GROUPS), None):
            item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: (version_of(item) or "", bool(item.get_closest_marker("slow"))), reverse=True)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """Even an idle engine takes a tenth of a core."""
    if version_of(item) != version_of(nextitem):
        RUNNING_ENGINE.close()


@pytest.fixture(scope="session")
def hooks():
    """Receivers that outlive a test, since Kestra reads its secrets once."""
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def start_engine(tmp_path_factory, hooks):
    secrets = {
        **{f"{provider.upper()}_API_KEY": f"sk-sandbox-{provider}-key" for provider in DIALECTS},
        # Their keys are JSON. A token from this sandbox is valid in those of the tests.
        **{f"{provider.upper()}_API_KEY": hooks.account(provider).key for provider in ("bedrock", "vertex")},
        "OPENAI_WEBHOOK_SECRET": "flow-test-signing-key",
        "BATCH_SENTINEL_WEBHOOK_KEY": "a-long-random-text",
        "SLACK_WEBHOOK": hooks.slack.url,
        "TEAM_SLACK": hooks.receiver("team").url,
        "TEAMS_WEBHOOK": hooks.receiver("teams").url,
        "PAGERDUTY_KEY": ROUTING_KEY,
        "HEARTBEAT": hooks.receiver("heartbeat").url,
        "WRONG_KEY": "sk-wrong-key",
        "KESTRA_LOGIN": "admin@example.com:Passw0rd",
        "EMPTY": "",
    }

    aws_keys = json.loads(secrets["BEDROCK_API_KEY"])
    identity = {"AWS_ACCESS_KEY_ID": aws_keys["AccessKeyId"], "AWS_SECRET_ACCESS_KEY": aws_keys["SecretAccessKey"]}

    @functools.cache
    def start(version):
        RUNNING_ENGINE.callback(start.cache_clear)
        with mock.patch.dict(os.environ, SECRET_OF_THE_USER="cHJpdmF0ZQ=="):  # No task may see it.
            return RUNNING_ENGINE.enter_context(
                Engine(
                    version, data=tmp_path_factory.mktemp("kestra"), secrets=secrets, env=NO_CLOUD_IDENTITY | identity
                )
            )

    with RUNNING_ENGINE:
        yield start


@pytest.fixture
def engine(kestra_version, start_engine, hooks):
    """Shared by all tests, which keep apart by namespace."""
    for receiver in map(hooks.receiver, ("slack", "team", "teams", "heartbeat")):
        receiver.status, receiver.messages, receiver.calls = 200, [], []
    return start_engine(kestra_version)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test may find the developer's own keys or settings."""
    for name in os.environ:
        if name.endswith(("_API_KEY", "_BASE_URL", "_ENDPOINT")) or name.startswith(
            ("SLACK_", "KESTRA_U", "KESTRA_P", "KESTRA_API", "OPENAI_", "ANTHROPIC_", "GOOGLE_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def no_real_cloud():
    """A test that would reach a cloud or a metadata service fails before the name is looked up."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if CLOUD_HOSTS.search(str(host)):
            pytest.fail(f"The test would connect to {host}.")
        return resolve(host, *arguments, **options)

    with mock.patch.object(socket, "getaddrinfo", guarded):
        yield


class World:
    """A sandbox, with settings in the current folder that point at it."""

    def __init__(self, sandbox, folder):
        self.sandbox, self.clock, self.folder, self.slack = sandbox, sandbox.clock, folder, sandbox.slack
        self.secrets = {"SLACK_WEBHOOK": sandbox.slack.url}
        self.settings = {"version": 1, "accounts": {}, "slack": {"secret": "SLACK_WEBHOOK"}}

    def account(self, provider="openai", name=None, **more):
        name = name or provider
        account, secret = self.sandbox.account(provider, name), f"{name.upper()}_API_KEY"
        self.secrets.setdefault(secret, account.key)
        entry = {
            "provider": provider,
            "secret": secret,
            "base_url": account.base_url,
            **getattr(account, "settings", {}),
        }
        self.configure(accounts=self.settings["accounts"] | {name: self.settings["accounts"].get(name, entry) | more})
        return account

    @property
    def openai(self):
        return self.account("openai")

    @property
    def anthropic(self):
        return self.account("anthropic")

    def pagerduty(self):
        service = PagerDuty(self.sandbox.receiver("pagerduty"), self.clock)
        self.secrets["PAGERDUTY_KEY"] = service.routing_key
        self.configure(pagerduty={"secret": "PAGERDUTY_KEY", "url": service.url})
        return service

    def teams(self, sandbox=None):
        channel = Teams((sandbox or self.sandbox).receiver("teams"), self.clock)
        self.secrets["TEAMS_WEBHOOK"] = channel.url
        self.configure(teams={"secret": "TEAMS_WEBHOOK"})
        return channel

    def configure(self, **members):
        self.settings = {name: value for name, value in (self.settings | members).items() if value is not None}
        (self.folder / "batch-sentinel.yaml").write_text(yaml.safe_dump(self.settings, sort_keys=False))

    def check(self, **options):
        return batch_sentinel.check(secrets=self.secrets, clock=self.clock, **options)

    def verify(self, batch, **options):
        return batch_sentinel.verify(getattr(batch, "id", batch), secrets=self.secrets, clock=self.clock, **options)

    def collect(self, batch, **options):
        return batch_sentinel.collect(batch.id, secrets=self.secrets, clock=self.clock, **({"out": "out"} | options))


@pytest.fixture
def world(tmp_path):
    """On a virtual clock."""
    with Sandbox(clock=VirtualClock(NOON)) as sandbox:
        yield World(sandbox, tmp_path)


@pytest.fixture
def live_world(tmp_path):
    """On the real clock, for the command line and the flows."""
    with Sandbox() as sandbox:
        yield World(sandbox, tmp_path)


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return PROVIDERS[request.param].name


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(live_world, capsys, monkeypatch):
    """Runs the command line with the secrets of `live_world` in its environment."""

    def run(*arguments):
        with monkeypatch.context() as patch:
            for name, value in (live_world.secrets | {"COLUMNS": "200"}).items():
                patch.setenv(name, value)
            capsys.readouterr()
            return Finished(cli.run([str(argument) for argument in arguments]), *capsys.readouterr())

    return run
