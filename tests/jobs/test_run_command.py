"""`run` and `cancel` on the command line."""

import os
import pty
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from batch_sentinel.sandbox import Fault, Script
from tests.jobs.request_files import request_file

RUN = ("run", "requests.jsonl", "--out", "out", "--key", "k", "--max-batch-requests", 2)
HALF_DONE = Script(duration=None, progress=(1, 0))


def cancels(account):
    return [call for call in account.calls if call.path.endswith("cancel")]


def test_the_exit_status_and_the_json_follow_the_verdict(live_world, command):
    account = live_world.openai
    account.next_scripts.extend([Script(duration=0), Script(duration=None, ending="expired", unrun=1)])
    request_file("openai", 4)
    dry = command(*RUN, "--dry-run")
    assert (dry.status, "4 requests in 2 batches" in dry.out, account.calls) == (0, True, [])
    waiting = command(*RUN, "--once", "--json")
    assert (waiting.status, waiting.json["verdict"], len(waiting.err.splitlines())) == (1, "PENDING", 5)
    account.created[1].finish()
    failed = command(*RUN)
    assert (failed.status, "run the same command with --retries 1" in failed.out) == (2, True)
    done = command(*RUN, "--retries", 1, "--json")
    assert (done.status, done.json["reason"], done.json["counts"]["usable"]) == (0, "usable_after_retry", 4)
    assert [(each["batch_id"], each["round"], each["requests"]) for each in done.json["batches"]] == [
        (batch.id, *rest) for batch, rest in zip(account.created, [(1, 2), (1, 2), (2, 1)], strict=True)
    ]
    assert "job_every_request_sent" in command(*RUN, "--explain").out
    assert cancels(account) == []


@pytest.mark.parametrize(
    "options",
    [
        ("--retries", 99),
        ("--trial", 0),
        ("--metadata", "a"),
        ("--input", "x=1"),
        ("--raise-max-tokens", 9, "--retries", 0),
    ],
)
def test_a_wrong_option_sends_nothing(live_world, command, options):
    account = live_world.openai
    request_file("openai")
    finished = command(*RUN, *options)
    assert (finished.status, str(options[0]) in finished.err or "x" in finished.err, account.calls) == (64, True, [])


def test_a_cancelled_job_keeps_what_was_finished_and_goes_on_only_when_asked(live_world, command, provider):
    account = live_world.account(provider)
    account.next_scripts.append(HALF_DONE)
    request_file(provider, 4)
    options = (*RUN, "--trial", 2, "--retries", 1, "--json")
    command(*options, "--once")
    assert (command("cancel", "--key", "k").status, cancels(account)) == (64, [])
    cancelled = command("cancel", "--key", "k", "--yes", "--json")
    assert (cancelled.status, [each["cancelled"] for each in cancelled.json["batches"]]) == (0, [True])
    for _ in range(2):
        ended = command(*options)
        assert (ended.status, ended.json["reason"], ended.json["counts"]["cancelled"]) == (2, "cancelled", 3)
    assert ("--retries 2" in ended.json["next_step"], len(account.created)) == (True, 1)
    assert command(*RUN, "--retries", 2).status == 0
    assert [len(batch.requests()) for batch in account.created] == [2, 2, 1]


def test_a_job_of_another_machine_is_cancelled_by_its_metadata(live_world, command, monkeypatch, tmp_path):
    account = live_world.openai
    account.default_script, other = HALF_DONE, account.add(Script(duration=None))
    request_file("openai", 4)
    command(*RUN, "--once")
    with monkeypatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
        assert command("cancel", "--key", "unknown", "--yes").status == 64
        assert command("cancel", "--key", "k", "--yes").out.count("CANCELLED") == 2
    assert (command(*RUN, "--json").json["reason"], other.cancel_asked_at) == ("cancelled", None)


def test_batches_are_cancelled_by_id_and_a_failure_is_not_passed_off_as_done(live_world, command, provider):
    account = live_world.account(provider)
    ended, stuck, lost = account.add(), account.add(HALF_DONE), account.add(HALF_DONE)
    assert (command("cancel", stuck.id, ended.id[:-1] + "x", "--yes").status, cancels(account)) == (3, [])
    account.fail(Fault(status=403), path=f"{stuck.id}/cancel")
    account.fail(Fault(status=400, handled=True), path=f"{lost.id}/cancel")
    finished = command("cancel", ended.id, stuck.id, lost.id, "--yes", "--json")
    results = [(each["cancelled"], bool(each["problem"])) for each in finished.json["batches"]]
    assert (finished.status, results) == (3, [(False, False), (False, True), (True, False)])


def test_a_job_whose_batch_was_not_cancelled_says_that_it_may_run_on(live_world, command):
    account = live_world.openai
    account.default_script = HALF_DONE
    request_file("openai", 2)
    command(*RUN, "--once")
    account.fail(Fault(status=403), path="/cancel")
    failed = command("cancel", "--key", "k", "--yes")
    assert (failed.status, "a batch may still be running" in failed.out) == (3, True)
    assert command("cancel", "--key", "k", "--yes").out.startswith("CANCELLED")


def test_a_killed_process_is_resumed_and_a_terminal_shows_its_progress(live_world, command):
    account = live_world.openai
    account.default_script = HALF_DONE
    request_file("openai", 4)
    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-c", "from batch_sentinel.cli import main; main()", *map(str, RUN)]
    environment = os.environ | live_world.secrets | {"TERM": "xterm", "COLUMNS": "150"}
    with subprocess.Popen(arguments, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown, wanted = b"", b"2 of 4 requests done, 4 sent, 2 batches so far, 0 collected, about"
        deadline = time.monotonic() + 60
        with suppress(OSError):
            while wanted not in shown and time.monotonic() < deadline:
                shown += os.read(ours, 4096)
        process.kill()
    os.close(ours)
    assert wanted in shown
    for batch in account.created:
        batch.finish()
    assert (command(*RUN).status, len(account.created), cancels(account)) == (0, 2, [])


def test_a_job_that_stopped_at_its_budget_can_be_cancelled(live_world, command):
    account = live_world.openai
    live_world.configure(prices={"gpt-5-mini": {"input": 0, "output": 10_000}})
    request_file("openai", 4)
    assert (command(*RUN, "--budget", 1.1, "--json").json["reason"], len(account.created)) == ("over_budget", 1)
    assert command("cancel", "--key", "k", "--yes", "--json").json["job_stopped"]
    assert (command(*RUN, "--budget", 9, "--json").json["reason"], len(account.created)) == ("cancelled", 1)
    assert not command("cancel", "--key", "k", "--yes", "--json").json["job_stopped"]
    assert command(*RUN, "--retries", 1).status == 0


def test_cancelling_a_verified_job_changes_nothing(live_world, command):
    live_world.openai.next_scripts.append(Script(duration=0, failed=1, error_code="server_error"))
    request_file("openai", 4)
    options = (*RUN, "--max-unusable-pct", 25, "--retries", 1)
    assert command(*options).status == 0
    command("cancel", "--key", "k", "--yes")
    assert (command(*options).status, len(live_world.openai.created)) == (0, 2)


def test_submit_sends_the_owner_of_a_job_to_run_and_never_advises_paying_again(live_world, command, provider):
    account, file = live_world.account(provider), request_file(provider, 4)
    assert command(*RUN).status == 0
    refused = command("submit", file, "--key", "k")
    assert (refused.status, len(account.created)) == (2, 2)
    assert ("a job of 4 requests" in refused.out, "--again" in refused.out) == (True, False)


@pytest.mark.parametrize("words", ["collect", "verify"])
@pytest.mark.parametrize("origin", ["run", "submit", "another machine"])
def test_a_jobs_batch_is_not_offered_for_a_retry_of_its_own(live_world, command, monkeypatch, words, origin):
    account, file = live_world.openai, request_file("openai", 2)
    account.next_scripts.append(Script(duration=0, ending="expired", unrun=1))
    if origin == "submit":
        command("submit", file, "--key", "k")
    assert command(*RUN, "--retries", 1).status == 0
    if origin == "another machine":
        monkeypatch.setenv("XDG_STATE_HOME", str(Path("elsewhere").absolute()))
    shown = " ".join(command(words, account.created[0].id, "--out", "own").out.split())
    assert ("part of the job k" in shown, "batch-sentinel submit" in shown) == (True, False)


@pytest.mark.parametrize("folder", ["own", "out"])
def test_a_job_sends_no_retry_that_was_submitted_on_its_own(live_world, command, provider, folder):
    account, file = live_world.account(provider), request_file(provider, 2)
    account.next_scripts.append(Script(duration=0, ending="expired", unrun=1))
    command("submit", file, "--key", "k")
    command(*(RUN if folder == "out" else ("collect", account.created[0].id, "--out", folder)))
    assert command("submit", f"{folder}/retry.jsonl").status == 0
    ended = command(*RUN, "--retries", 1, "--json").json
    assert (ended["verdict"], ended["reason"], len(account.created)) == ("FAILED", "retried_elsewhere", 2)
    assert (account.created[1].id in ended["message"], ended["results"]["retry"]) == (True, folder == "out")
