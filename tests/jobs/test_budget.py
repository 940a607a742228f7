"""A job under a budget. Only output is priced: a request may cost 50 cents, and the sandbox's answer costs 10."""

import json
from pathlib import Path
from unittest import mock

import pytest

import batch_sentinel
from batch_sentinel.jobs.parts import Parts
from batch_sentinel.sandbox import Fault, Script
from tests.jobs.request_files import create_calls, request, request_file, write

PRICES = {"gpt-5-mini": {"input": 0, "output": 10_000}}


@pytest.fixture(autouse=True)
def priced(world):
    world.configure(prices=PRICES)


def sizes(account):
    return [len(batch.requests()) for batch in account.created]


def test_a_batch_that_could_pass_the_budget_is_not_sent(world, job, provider):
    ended = job(provider, budget=4.99)
    assert (ended.verdict, ended.reason) == ("FAILED", "over_budget")
    assert "A batch of 10 requests could cost $5.00, which is over the budget of $4.99." in ended.message
    assert [call for call in world.account(provider).calls if call.method == "POST"] == []
    assert "could cost $5, which is over the budget of $4.999." in job(provider, budget=4.999).message
    assert "over the budget of $0.50." in job(provider, budget=".5").message
    assert job(provider, budget=5).summary["cost"]["usd"] == 1


def test_a_running_batch_counts_at_its_highest_cost_and_an_ended_one_at_its_real_cost(world, job):
    ended = job("openai", *[{"duration": 600}] * 4, count=20, max_batch_requests=5, budget=5.5)
    first, second, third, fourth = world.openai.created
    assert (ended.verdict, ended.summary["cost"]["usd"]) == ("VERIFIED", 2)
    assert second.created_at < first.ends_at <= third.created_at
    assert fourth.created_at >= third.ends_at  # $1.00 and twice $2.50 would be too much.


def test_a_job_stops_at_its_budget_keeps_its_answers_and_goes_on_with_a_higher_one(world, job):
    stopped = job("openai", count=20, max_batch_requests=5, budget=3.2)
    assert (stopped.verdict, stopped.reason, stopped.sizes) == ("FAILED", "over_budget", [10, 10, 10])
    assert "could cost $2.50, and $1.00 of the budget of $3.20 is used" in stopped.message
    assert job("openai", count=20, max_batch_requests=5, budget=3.2).reason == "over_budget"
    assert job("openai", count=20, max_batch_requests=5, budget=4).verdict == "VERIFIED"
    assert sizes(world.openai) == [5] * 4


def test_a_lost_manifest_does_not_renew_the_budget(world, job, lose_manifest):
    job("openai", count=20, max_batch_requests=5, budget=3.2)
    lose_manifest()
    assert job("openai", count=20, max_batch_requests=5, budget=3.2).reason == "over_budget"
    assert sizes(world.openai) == [5, 5]


def test_a_retry_counts_with_its_higher_limit(world, job):
    options = {"raise_max_tokens": 300, "key": "job"}
    stopped = job("openai", {"answers": {"truncated": 2}}, budget=6.9, **options)
    assert (stopped.reason, stopped.sizes[0], sizes(world.openai)) == ("over_budget", 8, [10])
    redone = job("openai", budget=7, **options)
    assert (redone.verdict, redone.summary["cost"]["usd"], redone.summary["cost"]["unusable_usd"]) == (
        "VERIFIED",
        1.2,
        0.2,
    )


@pytest.mark.parametrize(
    ("last", "reason", "cause"),
    [({"model": "acme"}, "price_unknown", "acme has no price"), ({"max_tokens": None}, "cost_unbounded", "z sets no")],
)
def test_one_request_without_a_highest_cost_refuses_the_whole_job(world, job, last, reason, cause):
    file = write(*(request("openai", f"r{number}") for number in range(6)), request("openai", "z", **last))
    ended = job("openai", file=file, max_batch_requests=2, budget=1000)
    assert (ended.verdict, ended.reason, create_calls(world.openai)) == ("FAILED", reason, [])
    assert cause in ended.message


def test_the_pipelines_budget_applies_unless_the_caller_gives_one(world, job):
    world.configure(pipelines={"reviews": {"budget_usd": 1}})
    assert job("openai", pipeline="reviews").reason == "over_budget"
    assert job("openai", pipeline="reviews", budget=5).verdict == "VERIFIED"


def run(world, file, **options):
    return batch_sentinel.run(file, out="out", secrets=world.secrets, clock=world.clock, **options)


def test_batches_from_a_run_without_a_budget_count_too(world):
    world.openai.default_script, file = Script(duration=600), request_file("openai", 10)
    run(world, file, trial=5, once=True)
    assert (run(world, file, budget=4, once=True).verdict, sizes(world.openai)) == ("PENDING", [5])
    assert run(world, file, budget=4)


def test_answers_that_report_no_tokens_stay_at_their_highest_cost(world):
    world.openai.default_script, file = Script(duration=600), request_file("openai", 10)
    run(world, file, max_batch_requests=5, budget=4, once=True)
    (batch,) = world.openai.created
    batch.finish()
    batch.results = batch.results.replace(b'"usage"', b'"other"', 4)
    assert "$2.10 of the budget" in run(world, file, max_batch_requests=5, budget=4).message


def test_a_batch_that_a_killed_run_created_is_adopted_whatever_the_budget(world):
    account, file = world.openai, request_file("openai", 10)
    with pytest.raises(KeyboardInterrupt), mock.patch.object(Parts, "submitted", side_effect=KeyboardInterrupt):
        run(world, file)
    assert (run(world, file, budget=0.01).verdict, sizes(account)) == ("VERIFIED", [10])


def test_a_dry_run_shows_the_highest_cost(live_world, command):
    account, file = live_world.openai, request_file("openai", 10)
    live_world.configure(prices=PRICES)
    arguments = ("run", file, "--out", "out", "--dry-run", "--max-batch-requests", 6)
    shown = command(*arguments, "--json").json
    assert (shown["highest_usd"], [each["highest_usd"] for each in shown["batches"]]) == (5, [3, 2])
    said = command(*arguments, "--budget", "$2").out
    assert all(text in said for text in ("Estimated highest cost: $5.00.", "would not be sent", "at most $3.00"))
    request_file("openai", 10, max_tokens=None)
    assert command(*arguments, "--json").json["highest_usd"] is None
    assert command("run", file, "--out", "out", "--budget", 5).status == 2
    assert [command(*arguments, "--budget", usd).status for usd in ("0", "-1", "nan", "5,50")] == [64] * 4
    assert account.calls == []


def test_a_jobs_batches_are_reported_under_its_pipeline_and_with_what_it_accepts(world):
    world.anthropic.next_scripts.append(Script(duration=0, answers={"truncated": 2, "refused": 1}))
    world.configure(pipelines={"reviews": {"accept": ["truncated"], "max_unusable_pct": 10}})
    run(world, request_file("anthropic", 10), pipeline="reviews", max_batch_requests=5)
    (reviews,) = batch_sentinel.report(secrets=world.secrets, clock=world.clock).pipelines
    assert (reviews.name, reviews.batches, reviews.usd, reviews.unusable_usd) == ("reviews", 2, 1, 0.1)
    assert [(each.code, each.requests) for each in reviews.errors] == [("refused", 1)]


def test_a_running_batch_is_listed_under_its_pipeline_although_its_provider_keeps_no_label(world):
    world.anthropic.default_script = Script(duration=600)
    world.configure(pipelines={"reviews": {"retries": 1}})
    run(world, request_file("anthropic"), pipeline="reviews", once=True)
    (batch,) = batch_sentinel.list_batches(running=True, secrets=world.secrets, clock=world.clock).batches
    assert batch.pipeline == "reviews"


def test_a_receipt_whose_cost_was_lowered_does_not_replay(world, command):
    world.account("openai")
    run(world, request_file("openai", 4), max_batch_requests=2)
    receipt = json.loads(Path("out/receipt.json").read_text())
    receipt["summary"]["cost"]["usd"] = 0.01
    Path("out/receipt.json").write_text(json.dumps(receipt))
    assert "The cost is not the sum" in command("receipt", "check", "out/receipt.json").out


def test_the_advice_names_a_batch_size_only_if_one_fits(job):
    assert "about 6 would fit" in job("openai", budget=3).message
    assert "would fit" not in job("openai", budget=0.4).message


@pytest.mark.parametrize("naming", [{"pipeline": "nightly"}, {"metadata": {"pipeline": "nightly"}}])
def test_no_way_to_name_a_pipeline_gets_around_its_budget(world, job, naming):
    def submit(usd):
        world.configure(pipelines={"nightly": {"budget_usd": usd}})
        file = request_file("openai", 10)
        return batch_sentinel.submit(file, key="alone", secrets=world.secrets, clock=world.clock, **naming)

    account = world.openai
    assert (submit(4.99).reason, job("openai", **naming).reason, account.created) == ("over_budget", "over_budget", [])
    assert [submit(usd).status for usd in (5, 1)] == ["SUBMITTED", "ADOPTED"]


def test_a_batch_that_was_given_up_unread_still_counts_at_its_highest_cost(world, job):
    world.openai.fail(Fault(status=404), path="content", times=1000)
    assert job("openai", budget=9).verdict == "UNVERIFIABLE"
    assert (job("openai", budget=9, again=True).reason, sizes(world.openai)) == ("over_budget", [10])
    ended = job("openai", budget=10)
    assert (world.openai.created[0].id in ended.message, sizes(world.openai)) == (True, [10, 10])


def test_a_job_does_not_go_on_without_its_pipelines_budget(world, job):
    world.account("openai")
    world.configure(pipelines={"p": {"budget_usd": 3.2}})
    assert job("openai", count=20, max_batch_requests=5, pipeline="p").reason == "over_budget"
    assert (job("openai", count=20).reason, sizes(world.openai)) == ("budget_dropped", [5, 5])
    assert job("openai", count=20, budget=9).verdict == "VERIFIED"
    assert job("openai", count=20).verdict == "VERIFIED"


def test_smaller_batches_are_not_advised_for_a_job_that_will_not_fit_anyway(world):
    world.account("openai")
    options = {"max_batch_requests": 5, "budget": 3.2, "secrets": world.secrets, "clock": world.clock}
    ended = batch_sentinel.run(request_file("openai", 100), out="out", **options)
    assert ("costs about $10.00" in ended.next_step, "Smaller" in ended.next_step) == (True, False)
