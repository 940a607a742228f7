"""What the commands advise for the showcase's batches is safe to follow."""

import json
import shlex
from pathlib import Path

import pytest

from batch_sentinel import settings
from batch_sentinel.errors import UsageError
from batch_sentinel.sandbox import Script
from batch_sentinel.sandbox.scenarios import SHOWCASE
from tests.jobs.request_files import request_file
from tests.model.samples import answer, jsonl, request


@pytest.fixture
def run(live_world, command):
    """Runs a command on the showcase's batch that it names, and gives its output as one line."""

    def run(line):
        words = shlex.split(line)
        for provider, scripts in SHOWCASE.items():
            for script in scripts:
                if script.id in words and script.id not in run.batches:
                    run.batches[script.id] = live_world.account(provider).add(script)
        done = command(*words)
        return " ".join((done.out + done.err).split())

    run.batches = {}
    return run


@pytest.mark.parametrize("cut_inside_a_line", [False, True])
def test_reconcile_neither_retries_nor_tolerates_what_a_cut_file_lacks(run, cut_inside_a_line):
    Path("requests.jsonl").write_bytes(jsonl(*map(request, "abcde")))
    Path("output.jsonl").write_bytes(jsonl(*map(answer, "abcd")) + b'{"id":' * cut_inside_a_line)
    said = run("reconcile --requests requests.jsonl --results output.jsonl --out out")
    assert Path("out/retry.jsonl").read_bytes() == b""
    assert ("Held back from retry: 1 request" in said, "would pass" in said) == (True, False)
    assert cut_inside_a_line or "may be paid for. Use batch-sentinel collect" in said


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ("batch_expired", "It expired. 500 of 800 requests usable, 300 expired. Estimated cost: $0.0001."),
        ("batch_cancelled", "It was cancelled. 50 of 200 requests usable, 150 cancelled. Estimated cost: $0.00063."),
    ],
)
def test_a_batch_that_stopped_early_has_its_numbers_once_and_advice_about_the_rest(run, batch, message):
    assert json.loads(run(f"verify {batch} --json"))["message"] == message
    assert "Send it" not in run(f"verify {batch}")
    collected = run(f"collect {batch} --out out")
    assert ("Send only these requests again" in collected, "would pass" in collected) == (True, False)


@pytest.mark.parametrize(("failed", "offered"), [(5, True), (6, False)])
def test_no_tolerance_is_offered_if_most_requests_lack_an_answer(world, failed, offered):
    batch = world.openai.add(Script(failed=failed))
    assert ["would pass" in each for each in (world.collect(batch).message, world.verify(batch).next_step)] == [
        offered
    ] * 2


def test_a_retry_file_that_needs_the_requests_says_so(run):
    assert "To get retry.jsonl, run this with --requests FILE." in run("verify msgbatch_partly_failed")
    collect = "collect msgbatch_partly_failed --out out"
    assert "To get retry.jsonl, run this with --requests FILE." in run(collect)
    Path("requests.jsonl").write_bytes(run.batches["msgbatch_partly_failed"].request_lines())
    assert "retry.jsonl: 20 lines" in run(f"{collect} --requests requests.jsonl")


def test_the_record_of_a_submission_does_not_replace_the_request_file_for_a_retry(live_world, command):
    live_world.anthropic.next_scripts.append(Script(duration=0, failed=1, error_code="overloaded_error"))
    command("submit", request_file("anthropic"))
    Path("requests.jsonl").unlink()
    live_world.anthropic.created[0].ends_at -= 60
    assert "with --requests" in command("verify", live_world.anthropic.created[0].id, "--json").json["next_step"]


def test_advice_does_not_name_another_command_than_the_one_that_is_printed(run):
    said = run("verify batch_expired --max-unusable-pct 50")
    assert ("batch-sentinel verify" in said, "collect" in said.lower()) == (True, False)


@pytest.mark.parametrize(("days_ago", "timeout"), [(None, "24h"), (2, "72h")])
def test_after_a_timeout_the_command_goes_on_waiting(world, days_ago, timeout):
    started_at = days_ago and world.clock.now() - days_ago * 86400
    verdict = world.verify(world.openai.add(Script(duration=None)), timeout="3s", started_at=started_at)
    assert (verdict.verdict, "To go on waiting" in verdict.next_step) == ("UNVERIFIABLE", True)
    assert (f"--timeout {timeout}" in verdict.command, "--once" in verdict.command) == (True, False)


def test_a_verdict_that_took_several_polls_suggests_no_single_poll(world):
    world.account("openai")
    verdict = world.verify("batch_unknown")
    assert (verdict.reason, verdict.command) == (
        "batch_not_found",
        "batch-sentinel verify batch_unknown --account openai",
    )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "verify batch_clean --contract stopped --max-unusable-pct 1",
            "--max-unusable-pct 1, or verify at the level 'us",
        ),
        ("verify batch_clean --contract succeeded --accept empty", "--accept empty, or verify at the level 'usable'"),
        ("verify batch_clean --started-at noon", "Error: --started-at is not"),
        ("collect batch_clean --out out --max-unusable-pct x", "Error: --max-unusable-pct must be"),
        ("collect batch_running --out out", "Collect it once it has ended, or use `batch-sentinel verify`"),
        ("verify batch_clean --explain", "true batch_output_present If the provider counts"),
        ("verify batch_clean --contract usabel", "Did you mean 'usable'?"),
        ("contract show nothing", "Give a level (stopped, succeeded, usable)"),
        ("contract test usable", "ok openai.batch.results_usable"),
        ("contract list", "anthropic.message_batch.ended stopped"),
        ("verify batch_partly_failed --max-unusable-pct 7.9999", "8% unusable (limit 7.9999%)"),
        ("collect batch_partly_failed --out o --max-unusable-pct 7.9999 --explain", "8%, expected at most 7.9999%"),
        ("verify batch_partly_failed --max-unusable-pct 8%", "VERIFIED"),
        ("verify batch_expired --max-unusable-pct 50", "no tolerance for a batch that expired"),
        ("verify batch_clean --input request_count=999", 'fails the check "It has as many requests as you submitted"'),
        ("verify msgbatch_clean --contract stopped", "--input request_count=N"),
        ("verify msgbatch_clean", "ids and schemas were not checked"),
        ("check --warning-failed-request-pct 20", "is above --critical-failed-request-pct (10)"),
        ("ack batch_clean --for 3", "--for needs a unit, such as 3h or 3d"),
        ("submit --help", "if every request in it failed"),
    ],
)
def test_a_message_says_what_the_user_needs(run, line, words):
    assert words in run(line)


def test_the_demo_accounts_for_every_batch_and_names_no_file_that_is_gone(command):
    folder, shown = Path.cwd(), command("demo").out
    assert "5 completed, 2 running, 3 failed, expired or cancelled." in shown
    assert ("--config" in shown, " \n" in shown, "Its status is" in shown, Path.cwd()) == (False, False, False, folder)
    assert shown.count("resubmit only the rest") == 1  # Of the expired batch.


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("}}\nschedul: x", "Did you mean 'schedule'?"),
        (", base_ur: x}}", "Did you mean 'base_url'?"),
        ("}}\nslack: {secrt: S}", "Did you mean 'secret'?"),
        (", schedul: x}}", "Correct or remove it."),
    ],
)
def test_an_unknown_key_is_compared_with_the_keys_of_its_section(text, hint):
    with pytest.raises(UsageError) as caught:
        settings.parse("version: 1\naccounts: {a: {provider: openai, secret: KEY" + text)
    assert f"this key is unknown. {hint}" in str(caught.value)


def test_a_verdict_is_a_few_short_lines(live_world, command):
    batch = live_world.anthropic.add(
        next(each for each in SHOWCASE["anthropic"] if each.id == "msgbatch_partly_failed")
    )
    assert command("verify", batch.id).out.splitlines()[1:-1] == [
        "  230 of 250 requests usable, 20 errored: 8% unusable (limit 0%).",
        "  All 20: overloaded_error: Overloaded.",
        "  Estimated cost: $0.008.",
        "  Next: 20 requests can be retried.",
        "  To get retry.jsonl, run this with --requests FILE.",
        "  It would pass with --max-unusable-pct 8.",
    ]
    assert max(map(len, command("collect", batch.id, "--out", "out").out.splitlines())) < 100


def test_the_first_404_says_to_check_the_id(world):
    world.account("openai")
    assert "Check the batch id" in world.verify("batch_nope", once=True).message


def test_the_numbers_agree_with_the_files_and_with_each_other(world):
    batch = world.openai.add(Script(requests=300, answers={"truncated": 3, "empty": 1}))
    assert world.collect(batch).message.endswith("or with max_unusable_pct=1.34.")
    accepting = world.collect(batch, accept="truncated")
    assert accepting.message.startswith("299 of 300 requests usable including 3 accepted (3 truncated), 1 empty:")
    assert accepting.files["usable.jsonl"].lines == 299


def test_a_receipt_explains_its_conditions(run):
    run("verify batch_partly_failed --receipt r.json")
    assert "false results_within_tolerance found 8%, expected at most 0%" in run("receipt check r.json --explain")
