"""What the manual shows is run."""

import re
import shlex
from pathlib import Path

import pytest

from batch_sentinel import settings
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


@pytest.mark.parametrize("name", ["commands", "contracts", "on-call"])
def test_the_commands_of_a_page_succeed_with_the_files_that_it_shows(name, showcase, command):
    page = ROOT / "docs" / f"{name}.md"
    for block in blocks(page, "yaml"):
        if named := re.match(r"# (\S+\.yaml)\n", block):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block)
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("batch-sentinel ")]
    assert lines
    for line in [*lines, "batch-sentinel contract test"]:
        done = command(*shlex.split(line, comments=True)[1:])
        assert done.status == 0, (line, done)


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
