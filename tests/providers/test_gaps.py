"""Data that a provider omits is not treated as healthy, and raises no false alarm."""

import json
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.times import DAY, HOUR, iso
from tests.model.samples import answer, http_failure, jsonl, request

NO_COUNTS = {"together": {}, "azure_openai": {"request_counts": None}}


def rules(report):
    return [finding.rule for finding in report.findings]


@pytest.mark.parametrize("status", [403, 404])
@pytest.mark.parametrize("provider", NO_COUNTS)
def test_without_the_input_the_counts_are_missing_and_not_remembered(world, provider, status):
    account = world.account(provider)
    account.add(Script(answers={"missing": 7}, patch=NO_COUNTS[provider]))
    account.fail(Fault(status=status), path="input.*content")
    (finding,) = world.check(state="state").findings
    assert (finding.rule, f"HTTP {status}" in finding.message) == ("counts_missing", True)
    assert world.check(state="state").failed_requests == 7


def test_an_unnamed_input_and_an_unread_output_are_named_as_causes(world):
    account = world.account("together")
    account.add(Script(patch={"input_file_id": None}))
    assert "does not return the input file" in world.check().findings[0].message
    account.fail(Fault(status=404), path="content")
    assert "Its results could not be read. The provider answered HTTP 404" in world.check().findings[0].message


def test_ids_are_counted_and_not_lines(world):
    account = world.account("together")
    batch = account.add()
    first = json.loads(batch.request_lines().splitlines()[0])["custom_id"]
    account.fail(Fault(body=jsonl(*[answer(first)] * 9, answer("foreign"))), path="output", times=None)
    assert world.check().failed_requests == 9


def test_a_bare_date_proves_nothing_within_its_day(world):
    now = world.clock.now()
    batch = world.account("xai").add(Script(patch={"create_time": iso(now)[:10]}))
    verdict = world.verify(batch, contract="stopped", started_at=iso(now - 60))
    assert (verdict.verdict, "batch_created_in_window" in verdict.not_checked) == ("VERIFIED", True)
    assert f"only a date, {iso(now)[:10]}" in verdict.message
    assert "batch_created_in_window" not in world.verify(batch, started_at=iso(now - DAY)).not_checked


@pytest.mark.parametrize(
    ("provider", "script"),
    [
        ("together", Script(age=73 * HOUR, ending="expired", unrun=1, patch={"completed_at": None})),
        ("xai", Script(age=80 * HOUR, failed=10)),
    ],
)
def test_a_batch_without_an_end_time_may_have_run_for_as_long_as_any(world, provider, script):
    world.account(provider).add(script)
    assert world.check().status == "CRITICAL"
    world.clock.sleep(7 * DAY)
    assert world.check().status == "LOW_VOLUME"


def test_an_error_about_the_batch_does_not_quote_a_request(world):
    errors = [{"message": "Not a list, input_value='SECRET'", "input": "SECRET"}, "Bad 'SECRET words'"]
    batch = world.account("mistral").add(Script(ending="failed", patch={"errors": errors}))
    shown = repr([world.verify(batch, receipt="receipt.json"), world.check()]) + Path("receipt.json").read_text()
    assert ("Not a list" in shown, "SECRET" in shown) == (True, False)


@pytest.mark.parametrize("provider", ["together", "mistral"])
def test_the_finished_part_of_a_failed_batch_is_collected(world, provider):
    batch = world.account(provider).add(Script(answers={"missing": 4}, patch={"status": "FAILED"}))
    assert "resubmit only the rest" in world.check().findings[0].next_step
    collection = world.collect(batch)
    assert (collection.counts["usable"], collection.retry, collection.held_back) == (6, 0, 4)


def test_a_mistral_inline_job_of_failures_alone_is_collected(world):
    account = world.account("mistral")
    batch = account.add(Script(requests=1, failed=1, inline=True, patch={"error_file": None}))
    account.fail(Fault(body=json.dumps({"outputs": [http_failure("a", 400)]}).encode()), path="inline=true")
    assert world.collect(batch).counts["errored"] == 1


def test_gemini_inline_keys_may_be_numbers_or_absent(world):
    batch = world.account("gemini").add(Script(inline=True))
    items = [{"response": item["response"], "key": number} for number, item in enumerate(batch.result_items)]
    del items[-1]["key"]
    batch.results = jsonl(*items)
    assert world.verify(batch).verdict == "VERIFIED"


def test_a_gemini_batch_that_is_listed_without_results_is_retrieved(world):
    account = world.account("gemini")
    batch = account.add(Script(inline=True))
    listed = batch.render(batch.state(), "")
    del listed["response"], listed["metadata"]["output"]
    account.fail(Fault(body=json.dumps({"operations": [listed]}).encode()))
    assert world.check().status == "HEALTHY"


def test_an_unsealed_xai_batch_waits_for_the_request_file(world):
    batch = world.account("xai").add(Script(inline=True))
    Path("requests.jsonl").write_bytes(batch.request_lines() + jsonl(request("later")))
    verdict = world.verify(batch, once=True, requests="requests.jsonl")
    assert (verdict.verdict, "10 of your 11" in verdict.message) == ("PENDING", True)


def test_a_line_that_groq_rejected_is_named(world):
    batch = world.account("groq").add(Script(patch={"errors": [{"message": "Use POST", "line": 4}]}))
    verdict = world.verify(batch, contract="succeeded")
    assert ("Use POST (line 4)" in verdict.message, verdict.next_step[:14]) == (True, "Fix the reject")


@pytest.mark.parametrize("provider", ["openai", "azure_openai"])
def test_without_counts_only_the_lines_prove_anything(world, provider):
    batch = world.account(provider).add(Script(patch={"request_counts": None}))
    by_counts = world.verify(batch, contract="succeeded")
    assert (by_counts.verdict, "Do not resubmit" in by_counts.next_step) == ("UNVERIFIABLE", True)
    assert world.verify(batch).verdict == "VERIFIED"


@pytest.mark.parametrize("fault", [Fault(status=404), Fault(body=b'{"body": {}}\n')])
def test_an_input_that_is_gone_or_broken_requires_the_request_file(world, fault):
    account = world.account("together")
    account.fail(fault, path="input", times=None)
    verdict = world.verify(account.add())
    assert "--requests" in verdict.next_step
    assert "base URL" not in verdict.next_step
    assert "openai" not in verdict.message


def test_xai_results_past_their_time_are_reported_as_deleted(world):
    account = world.account("xai")
    batch = account.add(Script(patch={"expire_time": iso(world.clock.now() - 60)}))
    account.fail(Fault(body=b'{"results": []}'), path="results", times=None)
    verdict = world.verify(batch)
    assert (verdict.verdict, "kept the results until" in verdict.message) == ("UNVERIFIABLE", True)


def test_a_404_shows_the_base_url(world):
    account = world.account("mistral")
    account.fail(Fault(status=404))
    assert account.base_url in world.check().findings[0].next_step


def test_a_key_without_its_endpoint_hides_no_other_account(world):
    account = world.sandbox.account("gemini", "gemini")
    account.add()
    secrets = {"GEMINI_API_KEY": account.key, "GEMINI_BASE_URL": account.base_url, "AZURE_OPENAI_API_KEY": "key"}
    report = batch_sentinel.check(secrets=secrets, clock=world.clock)
    assert (report.batches, [finding.account for finding in report.findings]) == (1, ["azure_openai"])
    assert "AZURE_OPENAI_ENDPOINT" in report.findings[0].next_step


def test_xais_counts_may_come_as_text(world):
    counts = {"num_requests": "10", "num_pending": "0", "num_success": "10", "num_error": "0", "num_cancelled": "0"}
    assert world.verify(world.account("xai").add(Script(patch={"state": counts})), receipt="receipt.json")
