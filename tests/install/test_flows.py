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
from batch_sentinel.task import forms, naps
from batch_sentinel.times import parse_duration

FLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in sorted(shipped.FLOWS.glob("*.yaml"))}
PYTHON = "io.kestra.plugin.scripts.python."
PROCESS, DOCKER = "io.kestra.plugin.core.runner.Process", "io.kestra.plugin.scripts.runner.docker.Docker"


def parts(value):
    """Each input, output, trigger and task, at any depth."""
    if isinstance(value, dict) and {"id", "type"} <= value.keys():
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(inner)


def pins(name):
    return set(re.findall(r"[\w.-]+==[\w.]+", (shipped.ROOT / name).read_text()))


def usual_pins():
    """Those of every task but the two that read and write tables."""
    return {pin for pin in pins("Dockerfile") if not pin.startswith(("amazon.ion", "minijinja", "pyarrow"))}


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
    queue = [name for name in files if name.startswith("batch_sentinel.task.") and not name.endswith(".tables.py")]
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
    assert [
        part["id"] for part in (FLOWS[name], *parts(FLOWS[name] | {"outputs": []})) if not part.get("description")
    ] == []


@pytest.mark.parametrize("name", FLOWS)
def test_no_bool_is_on_by_default(name):
    """Kestra's form opens it switched off, and sends false."""
    assert [part["id"] for part in parts(FLOWS[name]) if part["type"] == "BOOL" and part.get("defaults")] == []


@pytest.mark.parametrize("name", FLOWS)
def test_numbers_have_bounds_and_examples_can_be_pasted(name):
    for field in FLOWS[name].get("inputs", []):
        assert field["type"] not in ("INT", "FLOAT") or "min" in field, field["id"]
        # Outside code, Markdown curls quotes.
        assert '"' not in re.sub("`.*?`", "", field["description"]), field["id"]


def test_advice_names_each_field_as_every_form_shows_it():
    shown = {(each["id"], each["displayName"]) for flow in FLOWS.values() for each in flow.get("inputs", [])}
    assert {pair for pair in shown if pair[0] in forms.FIELDS} == set(forms.FIELDS.items())


@pytest.mark.parametrize("name", [name for name, flow in FLOWS.items() if "brief" in str(flow.get("outputs"))])
def test_the_output_that_kestra_opens_is_the_brief(name):
    assert min((each["id"] for each in FLOWS[name]["outputs"]), key=lambda each: (len(each), each)) == "brief"


def test_every_output_is_documented():
    page = "".join((shipped.ROOT / f"docs/{name}.md").read_text() for name in ("flows", "submitting", "jobs"))
    assert {
        each["id"] for flow in FLOWS.values() for each in flow.get("outputs", []) if f"`{each['id']}`" not in page
    } == set()


def test_each_nap_is_as_long_as_the_poll_expects():
    pauses = {
        task["id"]: parse_duration(task["pauseDuration"], "")
        for (task,) in FLOWS[naps.FLOW]["tasks"][0]["cases"].values()
    }
    assert {name: seconds + 2 for name, seconds in pauses.items()} == naps.SECONDS


@pytest.mark.parametrize(("login", "off"), [("", True), ("kestra: {url: 'http://127.0.0.1:9', secret: LOGIN}", None)])
def test_the_poller_is_on_only_with_a_login(login, off):
    flows = built(f"{{}}\n{login}").flows
    (trigger,) = yaml.safe_load(flows["batch-poller"])["triggers"]
    assert (trigger.get("disabled"), '"has_poller": true' in flows["batch-verify"]) == (off, not off)


@pytest.mark.parametrize(
    ("setting", "trigger"), [("", ("0 8 * * 1", True)), ("report_schedule: '@daily'", ("@daily", None))]
)
def test_the_report_runs_by_itself_only_with_a_schedule(setting, trigger):
    (found,) = yaml.safe_load(built(f"{{}}\n{setting}").flows["batch-report"])["triggers"]
    assert (found["cron"], found.get("disabled")) == trigger


def test_the_flows_the_image_and_the_tests_pin_the_same_versions():
    running_python = {name: flow for name, flow in FLOWS.items() if PYTHON in str(flow)}
    pinned = {name: set(flow["variables"]["dependencies"]) for name, flow in running_python.items()}
    assert pinned == dict.fromkeys(running_python, usual_pins())
    for name in ("batch-run", "batch-verify"):
        assert set(FLOWS[name]["variables"]["table_dependencies"]) == pins("Dockerfile")
    assert pins("Dockerfile") <= pins("requirements-dev.txt")


@pytest.mark.parametrize(
    ("account", "added"),
    [
        ("provider: bedrock, region: us-east-1, identity: true", {"botocore"}),
        ("provider: vertex, region: us-east5, project: acme, secret: GCP_KEY", {"google-auth", "requests"}),
        ("provider: azure_openai, identity: true", {"azure-identity"}),
        ("provider: azure_openai, secret: AZURE_LOGIN", {"azure-identity"}),
        ("provider: azure_openai, secret: AZURE_KEY", set()),
    ],
)
def test_every_flow_gets_the_sign_in_libraries_that_the_accounts_need_in_the_tested_versions(account, added):
    chosen = settings.parse(f"version: 1\naccounts:\n  a: {{{account}, base_url: 'http://127.0.0.1:9'}}\n")
    flows = {name: yaml.safe_load(source) for name, source in bundle.build(chosen, "team", "2.0.0").flows.items()}
    tested = set(re.findall(r"\S+==\S+", re.sub(r"\[\w+]", "", (shipped.ROOT / "requirements-dev.txt").read_text())))
    for name in (name for name, flow in FLOWS.items() if PYTHON in str(flow)):
        extra = set(flows[name]["variables"]["dependencies"]) - set(FLOWS[name]["variables"]["dependencies"])
        assert ({pin.partition("==")[0] for pin in extra}, extra <= tested) == (added, True)


def test_the_pins_are_what_the_workers_code_imports():
    outside = set(imported_by_the_steps(built().code)) - sys.stdlib_module_names
    needed = {packages_distributions()[module][0].lower().replace("_", "-") for module in outside}
    assert needed == {pin.partition("==")[0].lower() for pin in usual_pins()}


@pytest.mark.parametrize(
    ("worker", "wanted"),
    [
        ("{}", (PROCESS, None, True, None, "3.12")),
        ("{python: '3.13'}", (PROCESS, None, True, None, "3.13")),
        ("{packages: preinstalled}", (PROCESS, None, False, "PIP", None)),
        ("{runner: docker}", (DOCKER, None, True, None, "3.13")),
        ("{runner: docker, image: 'python:3.11.9-slim'}", (DOCKER, "python:3.11.9-slim", True, None, "3.11")),
        ("{runner: docker, image: 'acme/worker:3', python: '3.12'}", (DOCKER, "acme/worker:3", True, None, "3.12")),
        ("{runner: docker, image: 'a/python:1', packages: preinstalled}", (DOCKER, "a/python:1", False, "PIP", None)),
    ],
)
def test_the_worker_settings_reach_every_python_task(worker, wanted):
    everything = [task for source in built(worker).flows.values() for task in parts(yaml.safe_load(source))]
    tasks = [task for task in everything if task["type"].startswith(PYTHON)]
    assert {
        (
            task["taskRunner"]["type"],
            task.get("containerImage"),
            "dependencies" in task,
            task.get("packageManager"),
            task.get("pythonVersion"),
        )
        for task in tasks
    } == {wanted}
    # Only Script runs the Python that Kestra downloads, and only Commands can name `python3` in an image.
    downloads_python = wanted[0] == PROCESS and wanted[2]
    kinds = {(task["type"].removeprefix(PYTHON), "script" in task, "commands" in task) for task in tasks}
    assert kinds == {("Script", True, False) if downloads_python else ("Commands", False, True)}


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
