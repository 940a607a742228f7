"""What holds for every shipped flow, however many there are."""

import ast
import re
import sys
from importlib.metadata import packages_distributions
from importlib.util import resolve_name

import pytest
import yaml

from batch_sentinel import settings, shipped
from batch_sentinel.errors import UsageError
from batch_sentinel.install import bundle

FLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in sorted(shipped.FLOWS.glob("*.yaml"))}
PYTHON = "io.kestra.plugin.scripts.python.Commands"
PROCESS, DOCKER = "io.kestra.plugin.core.runner.Process", "io.kestra.plugin.scripts.runner.docker.Docker"


def parts(value):
    """Each input, output, trigger and task, at any depth."""
    if isinstance(value, dict) and {"id", "type"} <= value.keys():
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(inner)


def pins(name):
    return set(re.findall(r"[\w.-]+==[\w.]+", (shipped.ROOT / name).read_text()))


def built(worker="{}"):
    chosen = settings.parse(f"{shipped.SETTINGS.read_text()}\nworker: {worker}\n")
    return bundle.build(chosen, "company.team", "2.0.0")


def imports(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def imported_by_the_steps(code):
    """The outside packages that the task modules import, directly or not."""
    files = {path.split("/", 2)[2].replace("/", "."): source for path, source in code.items()}
    queue = [name for name in files if name.startswith("batch_sentinel.task.")]
    for file in queue:
        for name in imports(files[file], file.rsplit(".", 2)[0]):
            if not name.startswith("batch_sentinel."):
                yield name.partition(".")[0]
                continue
            owners = (name, name.rpartition(".")[0])
            candidates = (owner + ending for owner in owners for ending in (".py", ".__init__.py"))
            found = next((each for each in candidates if each in files), None)
            assert found not in (None, "batch_sentinel.__init__.py"), f"{file} imports {name}, which workers lack"
            queue += {found} - set(queue)


@pytest.mark.parametrize("name", FLOWS)
def test_the_flow_and_each_of_its_parts_has_a_description(name):
    assert FLOWS[name]["id"] == name
    assert [part["id"] for part in (FLOWS[name], *parts(FLOWS[name])) if not part.get("description")] == []


def test_the_flows_the_image_and_the_tests_pin_the_same_versions():
    running_python = {name: flow for name, flow in FLOWS.items() if PYTHON in str(flow)}
    pinned = {name: set(flow["variables"]["dependencies"]) for name, flow in running_python.items()}
    assert pinned == dict.fromkeys(running_python, pins("Dockerfile"))
    assert pins("Dockerfile") <= pins("requirements-dev.txt")


def test_the_pins_are_what_the_workers_code_imports():
    outside = set(imported_by_the_steps(built().code)) - sys.stdlib_module_names
    needed = {packages_distributions()[module][0].lower().replace("_", "-") for module in outside}
    assert needed == {pin.partition("==")[0].lower() for pin in pins("Dockerfile")}


@pytest.mark.parametrize(
    ("worker", "wanted"),
    [
        ("{}", (PROCESS, None, True, None, None)),
        ("{python: '3.12'}", (PROCESS, None, True, None, "3.12")),
        ("{packages: preinstalled}", (PROCESS, None, False, "PIP", None)),
        ("{runner: docker}", (DOCKER, None, True, None, "3.13")),
        ("{runner: docker, image: 'python:3.11.9-slim'}", (DOCKER, "python:3.11.9-slim", True, None, "3.11")),
        ("{runner: docker, image: 'acme/worker:3', python: '3.12'}", (DOCKER, "acme/worker:3", True, None, "3.12")),
        ("{runner: docker, image: 'a/python:1', packages: preinstalled}", (DOCKER, "a/python:1", False, "PIP", None)),
    ],
)
def test_the_worker_settings_reach_every_python_task(worker, wanted):
    tasks = [task for source in built(worker).flows.values() for task in parts(yaml.safe_load(source))]
    assert {
        (
            task["taskRunner"]["type"],
            task.get("containerImage"),
            "dependencies" in task,
            task.get("packageManager"),
            task.get("pythonVersion"),
        )
        for task in tasks
        if task["type"] == PYTHON
    } == {wanted}


@pytest.mark.parametrize(
    ("worker", "complaint"),
    [
        ("{runner: docker, image: 'acme/worker:3'}", "add its Python's version"),
        ("{runner: docker, image: 'python:3-slim'}", "add its Python's version"),
        ("{runner: docker, image: 'python:3.9'}", "needs 3.11"),
        ("{runner: docker, image: 'library/python:3.10-slim', packages: preinstalled}", "needs 3.11"),
        ("{python: '3.10'}", "needs 3.11"),
        ("{runner: docker, python: '3.12'}", "the image has Python 3.13"),
        ("{python: '3.12', packages: preinstalled}", "Remove it"),
    ],
)
def test_a_worker_that_could_not_run_the_code_is_refused(worker, complaint):
    with pytest.raises(UsageError, match=complaint):
        built(worker)
