"""What the fault campaign and the simulation of pacing have found in jobs."""

from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel.clock import ShiftedClock
from batch_sentinel.jobs.order import Hindrance
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.times import DAY, HOUR
from benchmarks.pacing import TARGET, Case, simulate
from tests.jobs.request_files import create_calls, request_file


@pytest.fixture
def run(world):
    def run(provider, count, fast_by=0, **options):
        clock = ShiftedClock(world.clock, fast_by)
        return batch_sentinel.run(
            request_file(provider, count), out="out", secrets=world.secrets, clock=clock, **options
        )

    return run


@pytest.mark.parametrize(("before", "after"), [(3 * DAY, 0), (0, -HOUR), (0, HOUR), (-3 * DAY, 0)])
def test_a_clock_that_is_set_while_a_job_runs_changes_nothing(world, run, provider, before, after):
    (account := world.account(provider)).default_script = Script(duration=600)
    assert run(provider, 4, before, once=True, key="k").verdict == "PENDING"
    assert (run(provider, 4, after, key="k").verdict, len(account.created)) == ("VERIFIED", 1)
    assert len(account.calls) < 60


def test_a_backoff_from_a_fast_clock_is_not_waited_for(world, run):
    world.account("openai").fails_when_full, world.openai.queue_limit, started = False, 0, world.clock.now()
    world.openai.fail(
        Fault(status=400, body=b'{"error":{"code":"token_limit_exceeded"}}'), path="batches$", method="POST"
    )
    assert run("openai", 4, 3 * DAY, once=True).reason == "queue_full"
    world.openai.queue_limit = None
    assert (run("openai", 4).verdict, world.clock.now() - started < HOUR) == ("VERIFIED", True)


def test_the_retry_file_is_withdrawn_before_its_requests_are_sent(world, run):
    world.openai.next_scripts.extend([Script(duration=0, ending="expired", unrun=2), Script(duration=60)])
    assert (run("openai", 4).results.retry, Path("out/retry.jsonl").exists()) == (2, True)
    assert (run("openai", 4, retries=1, once=True).verdict, Path("out/retry.jsonl").exists()) == ("PENDING", False)
    assert (run("openai", 4, retries=1).verdict, Path("out/retry.jsonl").read_text()) == ("VERIFIED", "")


def test_the_wait_for_an_unclear_call_leaves_the_patience_for_the_next_failure(world, run):
    account = world.account("anthropic")
    for status in (500, 429):
        account.fail(Fault(status=status), method="POST", path="batches$")
    assert (run("anthropic", 4).verdict, len(account.created), len(create_calls(account))) == ("VERIFIED", 1, 3)


def test_a_batch_that_is_cancelled_before_it_is_validated_does_not_block_its_job(world, run):
    world.openai.next_scripts.append(Script(duration=60, phase="validating"))
    run("openai", 4, once=True)
    (batch := world.openai.created[0]).cancel()
    batch.patch |= {"request_counts": {"total": 0, "completed": 0, "failed": 0}, "error_file_id": None}
    verdict = run("openai", 4)
    assert (verdict.reason, "--retries 1" in verdict.next_step, len(world.openai.created)) == ("cancelled", True, 1)
    assert (run("openai", 4, retries=1).verdict, len(world.openai.created)) == ("VERIFIED", 2)


def test_the_advice_after_a_trial_without_an_answer_works(world, run):
    world.openai.next_scripts.append(Script(duration=0, answers={"empty": 2}))
    verdict = run("openai", 6, trial=2, retries=1)
    assert (verdict.reason, verdict.next_step.endswith("run the same command without a trial.")) == (
        "trial_failed",
        True,
    )
    assert run("openai", 6, retries=1).verdict == "VERIFIED"


def test_a_proxys_web_page_does_not_pass_for_a_stored_upload(world, run):
    account = world.account("together")
    account.fail(Fault(body=b"<html>Sign in</html>", headers={"Content-Type": "text/html"}), method="PUT")
    assert (run("together", 4, account="together").verdict, len(account.created)) == ("VERIFIED", 1)


@pytest.mark.parametrize("refusal", [None, Hindrance.QUEUE_FULL, Hindrance.RATE_LIMIT])
def test_a_job_that_barely_fits_three_fillings_of_the_queue_loses_little_time(refusal):
    assert 1 < simulate(Case(286, 97, 600, refusal)).ratio <= TARGET
