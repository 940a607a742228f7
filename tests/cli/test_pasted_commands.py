"""One command leads to the next: by what it prints, and by what it remembers."""

import json
import shlex
from pathlib import Path

import pytest

from batch_sentinel.sandbox import Script
from tests.jobs.request_files import request_file
from tests.model.samples import PERSON

SCHEMA = {"output_config": {"format": {"type": "json_schema", "schema": PERSON}}}


def pasted(command, done):
    (line,) = (line for line in done.out.splitlines() if line.strip().startswith("batch-sentinel "))
    return command(*shlex.split(line)[1:])


@pytest.fixture
def prose_batch(live_world, command):
    """We submitted it with a schema, and every answer is prose."""
    account = live_world.anthropic
    assert command("submit", request_file("anthropic", **SCHEMA)).status == 0
    account.created[0].ends_at -= 60
    return account.created[0]


@pytest.mark.parametrize("change", [Path.touch, Path.unlink, lambda path: path.write_text("{}")])
def test_our_own_batch_is_held_against_its_requests_whatever_became_of_the_file(prose_batch, command, change):
    change(Path("requests.jsonl"))
    verdict = command("verify", prose_batch.id, "--json").json
    assert (verdict["verdict"], verdict["counts"]["off_schema"]) == ("FAILED", 3)
    assert "batch_request_count_matches" not in verdict["not_checked"]
    assert command("collect", prose_batch.id, "--out", "out").status == 2


def test_without_any_trace_of_the_requests_it_is_not_verified(prose_batch, command):
    for path in [Path("requests.jsonl"), *Path("state").rglob("*.gz")]:
        path.unlink()
    done = command("verify", prose_batch.id)
    assert (done.status, "with the request file" in done.out) == (3, True)


def test_a_suggested_command_keeps_the_request_file_and_the_settings(prose_batch, command, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another machine").absolute()))
    Path("requests.jsonl").rename("my requests.jsonl")
    Path("batch-sentinel.yaml").rename("my settings.yaml")
    done = command("verify", prose_batch.id, "--requests", "my requests.jsonl", "--config", "my settings.yaml")
    assert (done.status, pasted(command, done).status) == (2, 2)


@pytest.mark.parametrize(
    ("script", "options"),
    [
        (Script(failed=2, answers={"refused": 1}), "--accept refused --max-unusable-pct 15"),
        (Script(), "--input request_count=11"),
        (Script(ending="expired", unrun=1), "--max-unusable-pct 50 --started-at 2020-01-01T00:00:00Z"),
        (Script(failed=1), "--contract succeeded"),
    ],
)
def test_a_suggested_command_gives_the_same_verdict(live_world, command, script, options):
    done = command("verify", live_world.openai.add(script).id, *options.split())
    again = pasted(command, done)
    assert (done.status, again.status) == (2, 2)
    assert "15" not in options or "20% unusable (limit 15%)" in again.out


def test_a_findings_command_keeps_the_settings_and_makes_one_folder_of_any_id(live_world, command):
    live_world.openai.add(Script(id="batches/a:b", failed=10))
    Path("batch-sentinel.yaml").rename("other.yaml")
    assert pasted(command, command("check", "--config", "other.yaml")).status == 2
    assert json.loads(Path("results/batches_a_b/summary.json").read_text())["batch_id"] == "batches/a:b"


def test_our_own_metadata_is_in_no_message(live_world, command):
    live_world.openai.next_scripts.append(Script(duration=0, failed=3))
    done = pasted(command, command("submit", request_file("openai")))
    assert (done.status, "batch_sentinel_" in done.out + command("check").out) == (2, False)


def test_a_failure_stops_alerting_once_its_replacement_is_verified(live_world, command):
    live_world.openai.next_scripts.append(Script(duration=0, ending="failed", error_code="token_limit_exceeded"))
    file = request_file("openai")
    command("submit", file)
    again = command("submit", file, "--again")
    assert command("check", "--state", "state.json").status == 2
    assert pasted(command, again).status == 0
    assert [command("check", *options).status for options in (("--state", "state.json"), ())] == [0, 0]
    assert "Not judged: 1 acknowledged or repaired." in command("check").out


def test_collect_shows_its_conditions_only_when_asked(live_world, command):
    batch = live_world.openai.add(Script(requests=30, failed=1))
    assert "results_within_tolerance" not in command("collect", batch.id, "--out", "out").out
    shown = command("collect", batch.id, "--out", "out", "--max-unusable-pct", "2", "--explain").out
    assert [line.split()[:4] for line in shown.splitlines()[-2:]] == [
        ["false", "results_within_tolerance", "found", "3.33%,"],
        ["true", "results_have_no_strays", "found", "0%,"],
    ]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "groq"])
@pytest.mark.parametrize("words", ["verify", "verify --max-unusable-pct 50", "collect"])
def test_a_retry_file_comes_with_its_path_and_the_command_that_submits_it(live_world, command, provider, words):
    account = live_world.account(provider)
    batch = account.add(Script(failed=2, error_code="server_error"))
    Path("requests.jsonl").write_bytes(batch.request_lines())
    line = (*words.split(), batch.id, "--requests", "requests.jsonl", "--out", "my out")
    done = command(*line)
    assert "2 requests can be retried, from my out/retry.jsonl." in done.out
    assert command(*line, "--json").json.get("command") is None
    assert (pasted(command, done).status, len(account.created)) == (0, 1)


@pytest.mark.parametrize("words", ["verify --pipeline p", "verify --pipeline p --out out", "collect --out out"])
def test_a_suggested_retry_stays_under_the_pipelines_budget(live_world, command, words):
    account = live_world.openai
    account.next_scripts.append(Script(duration=0, failed=2, error_code="server_error"))
    live_world.configure(pipelines={"p": {}})
    command("submit", request_file("openai"), *(() if "--pipeline" in words else ("--pipeline", "p")))
    account.created[0].ends_at -= 60
    live_world.configure(pipelines={"p": {"budget_usd": 1e-9}})
    done = command(*words.split(), account.created[0].id)
    done = done if "--out" in words else pasted(command, done)
    assert ("(over_budget)" in pasted(command, done).out, len(account.created)) == (True, 1)


def test_a_suggested_command_keeps_a_tolerance_of_zero_against_the_pipelines(live_world, command):
    batch = live_world.openai.add(Script(failed=1))
    live_world.configure(pipelines={"p": {"max_unusable_pct": 50}})
    done = command("verify", batch.id, "--pipeline", "p", "--max-unusable-pct", 0)
    assert (done.status, pasted(command, done).status) == (2, 2)
