"""What a release brings to an installation: its code, and its flows in the form that the settings ask for."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from importlib import metadata

import msgspec

from .. import documents, shipped
from ..errors import UsageError
from ..prices import price_list
from ..providers import PROVIDERS
from ..settings import Settings
from ..settings.worker import Worker
from ..text import one_line
from .stamps import CODE_FOLDER, digest

RELEASE = metadata.version("batch-sentinel")
DEFAULT_NAMESPACE = "company.team"
DEFAULT_KESTRA = "2.0.0"
SENTINEL, ESCALATE, PROBE, POLLER = "batch-job-sentinel", "batch-escalate", "batch-probe", "batch-poller"

# A worker runs none of these.
_NOT_FOR_WORKERS = ("cli", "install", "sandbox", "shipped", "api.py", "reporting.py", "examples.py")
_WORKER_FILES = shipped.PACKAGE / "install/worker"
_CALLED = re.compile(r"^ +flowId: ([\w-]+)$", re.MULTILINE)
# What a worker needs for each extra that signs in.
EXTRA_PINS = {
    "aws": ("botocore==1.45.11",),
    "azure": ("azure-identity==1.27.1",),
    "gcp": ("google-auth==2.63.7", "requests==2.34.2"),
}
_PINS = re.compile(r"^(  dependencies: \[.*)\]$", re.MULTILINE)
_DEFAULT_PYTHON = "3.12"
_DOWNLOADS = re.compile(r"pythonVersion: .*\n +dependencies: .*")
_SCRIPT = re.compile(r'script: import runpy.*\["([\w.]+)"\].*')
_PROCESS_RUNNER = "taskRunner: {type: io.kestra.plugin.core.runner.Process}"
_DOCKER_RUNNER = "taskRunner: {type: io.kestra.plugin.scripts.runner.docker.Docker}"


@dataclass(frozen=True)
class Bundle:
    flows: dict[str, str]  # By id, each after the flows that it calls.
    code_folder: str  # Named for its content, so that a waiting execution keeps its own.
    code: dict[str, bytes]
    secrets: dict[str, str]  # The name of each that Kestra needs, by its place in the settings.
    notes: list[str]


def build(settings: Settings, namespace: str, kestra_version: str) -> Bundle:
    code = dict(sorted(_code()))
    folder = f"{CODE_FOLDER}/{digest(repr(code))}"
    edits = {
        f"namespace: {DEFAULT_NAMESPACE}\n": f"namespace: {json.dumps(namespace)}\n",
        f"{CODE_FOLDER}/unexported": folder,
    }
    if settings.schedule:
        edits['cron: "10 * * * *"\n    disabled: true\n'] = f"cron: {json.dumps(settings.schedule)}\n"
    if settings.report_schedule:
        edits['cron: "0 8 * * 1"\n    disabled: true\n'] = f"cron: {json.dumps(settings.report_schedule)}\n"
    if settings.kestra:
        edits['cron: "*/30 * * * * *"\n    disabled: true\n'] = 'cron: "*/30 * * * * *"\n'
        edits['"has_poller": false'] = '"has_poller": true'
    signatures = _major(kestra_version) > 1  # 1.3 has no raw webhook body.
    if not signatures:
        edits |= {"    fetchType: STORE\n": "", "  secrets: webhooks\n": "  secrets: none\n"}
    sources = {flow.stem: documents.read_text(flow) for flow in sorted(shipped.FLOWS.glob("*.yaml"))}
    if pins := _extra_pins(settings):
        sources = {flow: _PINS.sub(rf"\1, {', '.join(pins)}]", source) for flow, source in sources.items()}
    calls = {flow: sorted(set(_CALLED.findall(source)) - {flow}) for flow, source in sources.items()}
    return Bundle(
        flows={
            flow: _for_worker(_edited(sources[flow], edits), settings.worker)
            for flow in TopologicalSorter(calls).static_order()
        },
        code_folder=folder,
        code={f"{folder}/{name}": content for name, content in code.items()},
        secrets=dict(_secrets(settings, signatures)),
        notes=[_how_to_preinstall(pins)] if pins and settings.worker.packages == "preinstalled" else [],
    )


def _extra_pins(settings: Settings) -> list[str]:
    extras = {
        provider.sign_in.extra
        for account in settings.accounts.values()
        if (provider := PROVIDERS[account.provider]).sign_in and provider.may_use_library(account.secret)
    }
    return [pin for extra in sorted(extras) for pin in EXTRA_PINS[extra]]


def _how_to_preinstall(pins: list[str]) -> str:
    packages = " ".join(pins)
    return (
        f"To sign in to your cloud accounts, the workers also need: pip install {packages}\n"
        f'With our Dockerfile, build the image with: --build-arg EXTRA_PACKAGES="{packages}"'
    )


def checked_namespace(namespace: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,149}", namespace):
        raise UsageError(
            f"'{one_line(namespace, 60)}' is not a namespace. Use lower-case letters, digits, '.', '_' and '-'."
        )
    return namespace


def checked_version(version: str) -> str:
    _major(version)
    return version


def _major(version: str) -> int:
    match = re.fullmatch(r"v?(\d+)\.(\d+)(\.\d+[\w.+-]*)?", version)
    if not match or not (match[1] == "2" or (match[1], match[2]) == ("1", "3")):
        raise UsageError(f"Kestra '{one_line(version, 40)}' is not supported. Batch Sentinel runs on 1.3.x and 2.x.")
    return int(match[1])


def _code() -> Iterator[tuple[str, bytes]]:
    yield "__main__.py", (_WORKER_FILES / "launcher.py").read_bytes()
    for path in _WORKER_FILES.glob("*.pebble"):
        yield path.name, path.read_bytes()
    for path in shipped.PACKAGE.rglob("*.py"):
        if (relative := path.relative_to(shipped.PACKAGE)).parts[0] not in _NOT_FOR_WORKERS:
            yield f"batch_sentinel/{relative.as_posix()}", path.read_bytes()
    prices = price_list.load().of_sellers(provider.billing.seller for provider in PROVIDERS.values())
    yield f"batch_sentinel/{price_list.SHIPPED.relative_to(shipped.PACKAGE).as_posix()}", msgspec.json.encode(prices)
    for path in (*shipped.CONTRACTS.glob("*.yaml"), *shipped.CONTRACTS.glob("parts/*.yaml")):
        yield f"batch_sentinel/shipped/contracts/{path.relative_to(shipped.CONTRACTS).as_posix()}", path.read_bytes()


def _secrets(settings: Settings, signatures: bool) -> Iterator[tuple[str, str]]:
    for path, name in settings.secret_names():
        if signatures or path[2:] != ("webhook",):
            yield ".".join(map(str, path)), name
    if any(account.webhook for account in settings.accounts.values()):
        yield "webhook", "BATCH_SENTINEL_WEBHOOK_KEY"


def _edited(source: str, edits: dict[str, str]) -> str:
    """As text, so that comments and layout reach Kestra's editor."""
    for old, new in edits.items():
        source = source.replace(old, new)
    return source


def _for_worker(source: str, worker: Worker) -> str:
    """Only `Script` runs the Python that Kestra downloads. A worker's or an image's own Python runs `Commands`."""
    python = worker.python or worker.image_python or _DEFAULT_PYTHON
    source = source.replace(f'pythonVersion: "{_DEFAULT_PYTHON}"', f'pythonVersion: "{python}"')
    if worker.runner == "docker":
        image = rf"\n\1containerImage: {json.dumps(worker.image)}" if worker.image else ""
        source = re.sub(f"( +){re.escape(_PROCESS_RUNNER)}", rf"\1{_DOCKER_RUNNER}{image}", source)
    if worker.packages == "preinstalled":
        # With the default, uv, the plugin downloads uv even when there is nothing to install.
        source = _DOWNLOADS.sub("packageManager: PIP", source)
    if worker.runner == "docker" or worker.packages == "preinstalled":
        source = _SCRIPT.sub(r'commands: ["python3 {{ vars.code }} \1"]', source)
        source = source.replace("scripts.python.Script", "scripts.python.Commands")
    return source
