"""The same scenarios on every provider, as far as each can show them."""

import json
import shutil
from pathlib import Path

import pytest

from batch_sentinel.examples import run_cases
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sandbox import Fault, Sandbox, Script
from batch_sentinel.sandbox.sandbox import DIALECTS
from batch_sentinel.sentinel import survey
from batch_sentinel.settings import CONTRACTS_FOLDER
from batch_sentinel.verification import receipt
from tests.providers import toy
from tests.providers.toy.sandbox import ToyAccount

HOUR, DAY = 3600, 86_400
LEVELS = ("stopped", "succeeded", "usable")
NAMES = [*PROVIDERS, "toy"]
STATUS_MEMBERS = {"anthropic": "processing_status", "vertex": "state"}


def all_but(*names):
    return pytest.mark.parametrize("provider", [name for name in NAMES if name not in names], indirect=True)


@pytest.fixture(params=NAMES)
def provider(request, monkeypatch):
    if request.param == "toy":
        monkeypatch.setitem(PROVIDERS, "toy", toy.Toy())
        monkeypatch.setitem(DIALECTS, "toy", ToyAccount)
        shutil.copytree(Path(toy.__file__).with_name("contracts"), CONTRACTS_FOLDER)
    return request.param


@pytest.fixture
def account(world, provider):
    return world.account(provider)


def verdicts(world, batch):
    """Anthropic's stopped level needs the caller's intent."""
    intent = {"started_at": batch.created_at - 1}
    count = {"inputs": {"request_count": batch.script.requests}} if batch.id.startswith("msgbatch_") else {}
    return [world.verify(batch, contract=level, once=True, **intent, **count).verdict for level in LEVELS]


def health(world):
    report = world.check()
    return report.status, [(finding.batch_id, finding.rule) for finding in report.findings]


def collected(world, batch):
    Path("requests.jsonl").write_bytes(batch.request_lines())
    return {name: count for name, count in world.collect(batch, requests="requests.jsonl").counts.items() if count}


@pytest.mark.parametrize("level", LEVELS)
def test_each_level_has_a_contract_with_cases_that_pass(provider, level):
    catalog, name = Catalog(Path(CONTRACTS_FOLDER)), PROVIDERS[provider].contracts[level]
    problems = [case.problem for case in run_cases(catalog, name)]
    assert len(problems) >= 3, f"Write at least 3 cases in contracts/cases/{name}.yaml."
    assert (catalog.judge(name).contract.level, any(problems)) == (level, False), problems


@all_but("anthropic")
def test_a_full_queue_is_no_fault_of_the_file(world, account):
    batch = account.add(Script(ending="failed", error_message="Enqueued request limit reached for m"))
    assert world.verify(batch).batch.queue_full


def test_an_empty_account(world, account):
    assert health(world) == ("LOW_VOLUME", [])


def test_clean(world, account):
    batch = account.add(Script(requests=250))
    assert health(world) == ("HEALTHY", [])
    assert verdicts(world, batch) == ["VERIFIED"] * 3
    assert collected(world, batch) == {"usable": 250}
    assert {call.method for call in account.calls} == {"GET"}


def test_running(world, account):
    batch = account.add(Script(duration=None, age=5 * HOUR))
    assert health(world) == ("HEALTHY", [])
    assert verdicts(world, batch) == ["PENDING"] * 3


def test_all_failed(world, account):
    account.add(Script(requests=1000))
    batch = account.add(Script(failed=10, error_message="No such model"))
    (finding,) = world.check().findings
    assert (finding.batch_id, finding.severity, "No such model" in finding.message) == (batch.id, "CRITICAL", True)
    assert verdicts(world, batch) == ["VERIFIED", "FAILED", "FAILED"]


def test_partly_failed(world, account):
    batch = account.add(Script(requests=100, failed=5))
    assert health(world) == ("WARNING", [(batch.id, "failed_requests_warning")])
    assert verdicts(world, batch) == ["VERIFIED", "FAILED", "FAILED"]
    assert world.verify(batch, inputs={"max_unusable_pct": 5})
    assert collected(world, batch) == {"usable": 95, "errored": 5}


def test_successes_that_are_unusable_and_the_retry_file(world, account):
    batch = account.add(Script(answers={"truncated": 1, "refused": 1, "empty": 1, "missing": 1}))
    assert collected(world, batch) == {"usable": 6, "truncated": 1, "refused": 1, "empty": 1, "missing": 1}
    # The missing line may be a paid answer, so only the empty one is sent again.
    assert Path("out/retry.jsonl").read_bytes().splitlines() == batch.request_lines().splitlines()[2:3]


@all_but("anthropic")
def test_failed_as_a_whole(world, account):
    batch = account.add(Script(ending="failed", error_message="Line 3 is not JSON"))
    assert health(world) == ("CRITICAL", [(batch.id, "batch_failed")])
    assert verdicts(world, batch) == ["FAILED"] * 3
    assert "Line 3 is not JSON" in world.verify(batch).message


@all_but("xai")
def test_expired(world, provider, account):
    batch = account.add(Script(ending="expired", unrun=4))
    assert health(world) == ("CRITICAL", [(batch.id, "batch_expired")])
    assert verdicts(world, batch)[1:] == ["FAILED"] * 2
    assert collected(world, batch) == ({"expired": 10} if provider == "gemini" else {"usable": 6, "expired": 4})


def test_cancelled(world, provider, account):
    batch = account.add(Script(ending="cancelled", unrun=4))
    assert health(world) == ("HEALTHY", [])
    assert verdicts(world, batch)[1:] == ["FAILED" if provider == "anthropic" else "CONTRADICTED"] * 2


@all_but("xai")
def test_an_unknown_state(world, provider, account):
    batch = account.add()
    if provider == "gemini":
        batch.patch["metadata"] = batch.render(batch.state(), "")["metadata"] | {"state": "BATCH_STATE_PAUSED"}
    else:
        batch.patch[STATUS_MEMBERS.get(provider, "status")] = "paused"
    assert health(world) == ("WARNING", [(batch.id, "status_unknown")])
    assert verdicts(world, batch) == ["PENDING"] * 3


@all_but("together")
def test_a_failed_batch_on_the_second_page_and_a_second_page_that_fails(world, account):
    for _ in range(account.largest_page):
        account.add()
    batch = account.add(Script(failed=10, age=2 * HOUR))
    assert health(world) == ("CRITICAL", [(batch.id, "failed_requests_critical")])
    account.fail(Fault(status=500), after=1, times=None)
    report = world.check()
    assert (report.status, report.batches) == ("UNREACHABLE", account.largest_page)


@all_but("openai", "anthropic", "mistral")
def test_old_batches_do_not_end_a_listing_whose_order_is_not_promised(world, account):
    for days in range(20, 140):
        account.add(Script(age=days * DAY))
    account.add(Script(age=200 * DAY, duration=None))
    assert world.check().running == 1


def test_a_rejected_key(world, account):
    batch, account.key = account.add(), "another"
    assert health(world) == ("UNREACHABLE", [(None, "key_rejected")])
    verdict = world.verify(batch)
    assert (verdict.verdict, verdict.reason) == ("UNVERIFIABLE", "key_rejected")


def test_a_reply_of_another_shape_names_what_did_not_fit(world, account):
    batch = account.add()
    account.fail(Fault(body=b'{"items": []}'), times=None)
    (finding,) = world.check().findings
    assert (finding.severity, "`" in finding.message) == ("UNREACHABLE", True)
    verdict = world.verify(batch, timeout=1)
    assert (verdict.verdict, "missing required field `" in verdict.message) == ("UNVERIFIABLE", True)


@pytest.mark.parametrize("item", [7, {"state": 1, "status": []}])
def test_one_malformed_item_does_not_hide_the_rest(world, account, item):
    batch = account.add(Script(failed=10))
    account.add_raw(item)
    assert health(world) == ("CRITICAL", [(batch.id, "failed_requests_critical"), (None, "unreadable_batch")])


def test_the_key_stays_on_its_origin(world, account):
    with Sandbox() as elsewhere:
        stranger = elsewhere.receiver("stranger")
        account.fail(Fault(status=307, headers={"Location": stranger.url}), times=None)
        assert world.check().status == "UNREACHABLE"
    sent = [value for name, value in account.calls[0].headers.items() if name.endswith(("authorization", "key"))]
    assert sent
    assert stranger.calls
    assert [value for value in (*sent, account.key) if value in repr(stranger.calls)] == []


def test_the_batch_is_found_among_all_accounts_and_its_receipt_replays(world, account):
    for name in PROVIDERS:
        world.account(name)
    assert world.verify(account.add(Script(inline=True)), receipt="receipt.json")
    assert receipt.discrepancies(receipt.read(Path("receipt.json"))) == []
    assert "Question" not in Path("receipt.json").read_text()


def test_the_timeout_covers_the_longest_window(world, provider, account):
    hours = {"openai": 24, "anthropic": 24, "gemini": 48, "together": 72, "vertex": 96}.get(provider, 168)
    assert world.verify(account.add(Script(age=hours * HOUR, duration=None)), once=True).verdict == "PENDING"
    assert world.verify(account.add(Script(age=9 * DAY, duration=None)), once=True).verdict == "UNVERIFIABLE"


def test_reconcile_detects_the_provider_by_the_lines(live_world, provider, command):
    batch = live_world.account(provider).add(Script(failed=2))
    Path("requests").write_bytes(batch.request_lines())
    Path("results").write_bytes(batch.results + batch.errors)
    done = command("reconcile", "--requests", "requests", "--results", "results", "--out", "out", "--json")
    assert (done.status, done.json["counts"]["usable"], done.json["counts"]["errored"]) == (2, 8, 2)
    assert len(list(map(json.loads, Path("out/rejected.jsonl").read_text().splitlines()))) == 2


def test_accounts_that_hang_or_drip_are_left_behind_and_hide_nothing(world, monkeypatch):
    monkeypatch.setattr(survey, "TIME_LIMIT", 3)
    world.account("groq").fail(Fault(delay=3600), times=None)
    world.account("mistral").fail(Fault(drip=0.1), times=None)
    world.account("together").add()
    world.account("together").fail(Fault(drip=0.1), path="content", times=None)
    world.account("gemini").add(Script(ending="failed"))
    assert {finding.account: finding.rule for finding in world.check().findings} == {
        "gemini": "batch_failed",
        "groq": "provider_unavailable",
        "mistral": "provider_unavailable",
        "together": "counts_missing",
    }
