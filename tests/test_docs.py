"""What the manual shows is run."""

import re
import shlex
import tomllib
from pathlib import Path

import click
import pytest

from batch_sentinel import settings
from batch_sentinel.cli import cli
from batch_sentinel.sandbox.scenarios import populate

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture
def showcase(live_world):
    batches = populate(live_world.sandbox)
    live_world.account("openai")
    live_world.account("anthropic")
    return batches


def write_files(page):
    for block in blocks(page, "yaml"):
        if named := re.match(r"# (\S+\.yaml)\n", block):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block)


@pytest.mark.parametrize("name", ["commands", "contracts", "on-call"])
def test_the_commands_of_a_page_succeed_with_the_files_that_it_shows(name, showcase, command):
    page = ROOT / "docs" / f"{name}.md"
    write_files(page)
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("batch-sentinel ")]
    assert lines
    for line in [*lines, "batch-sentinel contract test"]:
        done = command(*shlex.split(line, comments=True)[1:])
        assert done.status == 0, (line, done)


@pytest.mark.parametrize("name", ["commands", "contracts", "verdicts"])
def test_the_commands_of_a_page_print_what_it_shows(name, showcase, command):
    def words(text):
        return re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", "TIME", text).split()

    page = ROOT / "docs" / f"{name}.md"
    write_files(page)
    _, *examples = re.split(r"^\$ batch-sentinel ", "".join(blocks(page, "console")), flags=re.MULTILINE)
    assert examples
    for example in examples:
        line, _, shown = example.partition("\n")
        assert words(command(*shlex.split(line)).out) == words(shown), line


def test_the_commands_page_has_every_command_and_option_and_no_other_option():
    def names(command):
        yield from (name for each in command.params for name in each.opts if name.startswith("--"))
        context = click.Context(command)
        for name in command.list_commands(context) if isinstance(command, click.Group) else ():
            yield name
            yield from names(command.get_command(context, name))

    code = " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs/commands.md").read_text()))
    shown, real = set(code.split()), {"--help", *names(cli)}
    assert real - shown == set()
    assert {word for word in shown if word.startswith("--")} - real == set()


def test_the_architecture_shows_the_layers_that_are_enforced():
    layers = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]["layers"]
    section = (ROOT / "docs/architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*?`) \|", section, re.MULTILINE)
    assert [row.replace("`", "").replace(",", " |") for row in rows] == layers


def test_the_python_example_runs(showcase, live_world, monkeypatch, capsys):
    for name, value in live_world.secrets.items():
        monkeypatch.setenv(name, value)
    (example,) = blocks(ROOT / "docs/commands.md", "python")
    exec(example, {})
    assert "'usable': 500" in capsys.readouterr().out


def test_the_settings_example_loads():
    (example,) = blocks(ROOT / "docs/settings.md", "yaml")
    assert list(settings.parse(example).pipelines) == ["trials", "embeddings"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_project_leads_somewhere(page):
    def leads_somewhere(path, anchor):
        target = page.parent / path if path else page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    links = re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(*link)] == []


def test_the_tutorial_prints_what_it_shows(showcase, command, capsys):
    def words(text):
        return re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", "TIME", text).split()

    page = ROOT / "docs/tutorial.md"
    for name, language in (("reviews.csv", "csv"), ("template.yaml", "yaml")):
        Path(name).write_text(*blocks(page, language), encoding="utf-8")
    for example in blocks(page, "console"):
        line, _, shown = example.removeprefix("$ batch-sentinel ").partition("\n")
        assert words(command(*shlex.split(line)).out) == words(shown), line
    exec(*blocks(page, "python"), {})
    assert [capsys.readouterr().out] == blocks(page, "text")


def test_each_message_on_the_troubleshooting_page_is_one_of_ours():
    files = [*ROOT.glob("namespace_files/batch_sentinel/**/*.p[ye]*"), *ROOT.glob("flows/*.yaml")]
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in files if path.suffix != ".pyc"))
    quoted = re.findall(r'^\| (?:… )?"(.*?)"', (ROOT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert (len(quoted) > 20, [each for each in quoted if each not in source]) == (True, [])
