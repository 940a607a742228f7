"""Retry rounds, and the one result that they are merged into."""

import shutil

import pytest

from batch_sentinel.jobs.submitter import QUIET_LISTING_LAG
from batch_sentinel.sandbox import Fault
from batch_sentinel.sandbox.anthropic import AnthropicBatch
from batch_sentinel.times import DAY
from tests.jobs.request_files import request, write

EXPIRED, EMPTY, ACCEPT = {"ending": "expired", "unrun": 4}, {"answers": {"empty": 1}}, {"accept": ["empty"]}


def sent(batch):
    return [each.custom_id for each in batch.requests()]


@pytest.mark.parametrize(
    ("scripts", "options", "verdict", "counts", "sizes"),
    [
        ([EXPIRED, {}], {}, "VERIFIED", {"usable": 10}, [10, 0, 0]),
        ([{"ending": "expired", "unrun": 10}, {}], {}, "VERIFIED", {"usable": 10}, [10, 0, 0]),
        ([{"answers": {"empty": 2}}, {}], {}, "VERIFIED", {"usable": 10}, [10, 0, 0]),
        ([EXPIRED, {"failed": 1}], {"max_unusable_pct": 10}, "VERIFIED", {"usable": 9, "errored": 1}, [9, 1, 0]),
        ([EXPIRED, {"failed": 2}], {"max_unusable_pct": 10}, "FAILED", {"usable": 8, "errored": 2}, [8, 2, 0]),
        (
            [EXPIRED, EXPIRED | {"unrun": 3}],
            {"max_unusable_pct": 30},
            "VERIFIED",
            {"usable": 7, "expired": 3},
            [7, 3, 3],
        ),
        ([EXPIRED, EXPIRED | {"unrun": 1}], {}, "FAILED", {"usable": 9, "expired": 1}, [9, 1, 1]),
        (
            [EXPIRED, {"answers": {"truncated": 1}}],
            {"accept": ["truncated"]},
            "VERIFIED",
            {"usable": 9, "truncated": 1},
            [10, 0, 0],
        ),
    ],
)
def test_the_verdict_is_on_the_original_requests(world, job, provider, scripts, options, verdict, counts, sizes):
    ended = job(provider, *scripts, retries=1, **options)
    assert (ended.verdict, ended.counts, ended.sizes) == (verdict, counts, sizes)
    assert [(each["batch_id"], each["round"]) for each in ended.batches] == [
        (batch.id, number) for number, batch in enumerate(world.account(provider).created, 1)
    ]
    assert all("outcome" not in line for line in ended.lines("usable.jsonl"))


def test_each_round_takes_only_what_is_left_and_tokens_and_errors_add_up(world, job):
    busy = {"error_code": "server_error", "error_message": "Busy."}
    ended = job("openai", busy | {"failed": 4}, busy | {"failed": 2, "answers": {"empty": 1}}, {}, retries=5)
    assert [sent(batch) for batch in world.openai.created[1:]] == [["r0", "r1", "r2", "r3"], ["r0", "r1", "r2"]]
    assert (ended.reason, ended.summary["tokens"]["input"]) == ("usable_after_retry", 11 * 20)
    assert next((each["message"], each["count"]) for each in ended.summary["errors"]) == ("Busy.", 6)
    assert "Busy." not in (ended.out / "receipt.json").read_text()
    assert 0 < ended.summary["cost"]["unusable_usd"] < ended.summary["cost"]["usd"]


def test_nothing_is_retried_unasked_and_a_higher_number_continues_the_job(world, job, provider):
    first = job(provider, EXPIRED, EXPIRED | {"unrun": 1}, key="k")
    assert (first.verdict, first.sizes, "4 requests can be retried" in first.message) == ("FAILED", [6, 4, 4], True)
    assert [job(provider, key="k", retries=retries).sizes for retries in (1, 1, 0, 2)] == [[9, 1, 1]] * 3 + [[10, 0, 0]]
    assert [len(sent(batch)) for batch in world.account(provider).created] == [10, 4, 1]


@pytest.mark.parametrize(
    ("provider", "script", "options", "verdict"),
    [
        ("openai", {"ending": "cancelled", "unrun": 4}, {}, "CONTRADICTED"),
        ("anthropic", {"ending": "cancelled", "unrun": 4}, {}, "FAILED"),
        ("openai", {"failed": 1}, {}, "FAILED"),
        ("openai", EXPIRED | {"failed": 1}, {}, "FAILED"),
        ("openai", EXPIRED, {"max_unusable_pct": 40}, "VERIFIED"),
        ("openai", {"ending": "failed", "error_code": "invalid_model"}, {}, "FAILED"),
        ("openai", EXPIRED | {"patch": {"input_file_id": "file-other"}}, {}, "CONTRADICTED"),
        ("openai", EXPIRED | {"patch": {"request_counts": {"total": 11, "completed": 6, "failed": 0}}}, {}, "FAILED"),
        ("openai", {"patch": {"output_file_id": "file-gone"}}, {}, "UNVERIFIABLE"),
        ("openai", {"answers": {"missing": 2}}, {}, "FAILED"),
        ("anthropic", {"answers": {"missing": 1, "duplicate": 1}}, {}, "FAILED"),
    ],
)
def test_no_retry_is_paid_for_that_cannot_change_the_verdict(world, job, provider, script, options, verdict):
    ended = job(provider, script, retries=1, **options)
    assert (ended.verdict, len(world.account(provider).created)) == (verdict, 1)


@pytest.mark.parametrize("script", [{"patch": {"output_file_id": "file-gone"}}, {"patch": {"status": "in_progress"}}])
def test_a_retry_that_was_not_read_proves_nothing_and_is_not_bought_again(world, job, script):
    for ended in (
        job("openai", EXPIRED, script, key="k", retries=1, timeout="PT1H"),
        job("openai", key="k", retries=2, max_unusable_pct=100, timeout="PT1H"),
    ):
        assert (ended.verdict, ended.counts, ended.sizes) == ("UNVERIFIABLE", {"usable": 6, "expired": 4}, [6, 4, 0])
    assert len(world.openai.created) == 2


def test_a_retry_that_is_refused_leaves_its_requests_to_be_retried(world, job, provider):
    world.account(provider).fail(Fault(status=400), method="POST", path="batches", after=1)
    ended = job(provider, EXPIRED, retries=1)
    assert (ended.verdict, ended.reason, ended.sizes) == ("FAILED", "create_refused", [6, 4, 4])
    assert job(provider, retries=1).verdict == "VERIFIED"


def test_a_retry_that_may_exist_keeps_its_requests_out_of_the_retry_file_until_a_person_answers(world, job):
    world.anthropic.fail(Fault(status=500, handled=True), method="POST", after=1)
    ended = job("anthropic", EXPIRED, retries=1)
    assert (ended.verdict, ended.reason, ended.sizes) == ("UNVERIFIABLE", "ambiguous", [6, 4, 0])
    assert job("anthropic", adopt=world.anthropic.created[1].id).sizes == [10, 0, 0]
    assert len(world.anthropic.created) == 2


def test_a_create_call_that_made_nothing_is_repeated_once_the_listing_has_had_its_time(world, job, provider):
    world.account(provider).fail(Fault(status=500), method="POST", path="batches", after=1)
    started = world.clock.now()
    assert job(provider, EXPIRED, retries=1).verdict == "VERIFIED"
    assert world.account(provider).created[1].created_at - started >= QUIET_LISTING_LAG


@pytest.mark.parametrize("ending", ["cancelled", "expired"])
def test_the_paid_answers_of_a_retry_that_stopped_early_are_merged(world, job, provider, ending):
    assert job(provider, EXPIRED, {"ending": ending, "unrun": 1}, retries=1).verdict == "FAILED"
    ended = job(provider, retries=1, max_unusable_pct=10)
    assert (ended.verdict, ended.counts, ended.sizes) == ("VERIFIED", {"usable": 9, ending: 1}, [9, 1, 1])
    assert len(world.account(provider).created) == 2


@pytest.mark.parametrize(
    ("patch", "verdict"),
    [
        ({"input_file_id": "file-other"}, "CONTRADICTED"),
        ({"request_counts": {"total": 5, "completed": 4, "failed": 0}}, "FAILED"),
    ],
)
def test_the_paid_answers_of_a_retry_in_doubt_are_merged_and_prove_nothing(job, patch, verdict):
    ended = job("openai", EXPIRED, {"patch": patch}, retries=1)
    assert (ended.verdict, ended.sizes) == (verdict, [10, 0, 0])


@pytest.mark.parametrize("lost", [False, True], ids=["with its manifest", "without"])
@pytest.mark.parametrize(
    ("scripts", "before", "after", "verdict", "counts", "sizes"),
    [
        ([EXPIRED | EMPTY, EMPTY], {}, ACCEPT, "VERIFIED", {"usable": 9, "empty": 1}, [10, 0, 0]),
        ([EMPTY, {"failed": 1}], {}, ACCEPT, "VERIFIED", {"usable": 9, "empty": 1}, [10, 0, 0]),
        ([EXPIRED | EMPTY, {}], ACCEPT, {}, "FAILED", {"usable": 9, "empty": 1}, [9, 1, 1]),
        ([EXPIRED, {}], {}, {"retries": 0}, "VERIFIED", {"usable": 10}, [10, 0, 0]),
        (
            [{"answers": {"empty": 4}}, EMPTY],
            {},
            {"max_unusable_pct": 50},
            "VERIFIED",
            {"usable": 9, "empty": 1},
            [9, 1, 1],
        ),
    ],
)
def test_a_later_run_merges_the_retry_whatever_its_options(
    world, job, lose_manifest, scripts, before, after, verdict, counts, sizes, lost
):
    job("anthropic", *scripts, retries=1, **before)
    if lost:
        lose_manifest()
        shutil.rmtree("out", ignore_errors=True)
    ended = job("anthropic", **{"retries": 1} | after)
    assert (ended.verdict, ended.counts, ended.sizes, len(world.anthropic.created)) == (verdict, counts, sizes, 2)


def test_a_retry_that_could_not_be_looked_for_may_exist(world, job, lose_manifest, kv, tmp_path):
    job("openai", EXPIRED, {}, retries=1)
    for folder in ("state", "out"):
        shutil.rmtree(tmp_path / folder, ignore_errors=True)
    kv.clear()
    world.openai.fail(Fault(status=403), path=r"batches\?", after=1)
    unseen = job("openai")
    assert (unseen.sizes, "could not be checked for" in unseen.message) == ([6, 4, 0], True)
    assert (job("openai").sizes, len(world.openai.created)) == ([10, 0, 0], 2)


def test_a_job_without_a_key_goes_on_after_an_expiry_and_is_not_passed_off_as_the_next_days(world, job, provider):
    assert job(provider, EXPIRED).verdict == "FAILED"
    world.clock.sleep(DAY)
    assert [job(provider, retries=1).reason for _ in range(2)] == ["usable_after_retry"] * 2
    world.clock.sleep(DAY)
    late = job(provider, retries=1)
    assert (late.verdict, late.reason, len(world.account(provider).created)) == ("FAILED", "already_finished", 2)
    assert "24 h" in late.message


@pytest.mark.parametrize("lost", [False, True])
def test_yesterdays_job_does_not_pass_by_its_tolerance(world, job, lose_manifest, provider, lost):
    assert job(provider, {"failed": 1}, max_unusable_pct=10, retries=1).verdict == "VERIFIED"
    world.clock.sleep(DAY)
    if lost:
        lose_manifest()
    assert job(provider, max_unusable_pct=10, retries=1).reason == "already_finished"


def test_again_sends_a_retry_that_failed_as_a_whole_and_nothing_else(world, job):
    assert job("openai", EMPTY, {"ending": "failed"}, retries=1).reason == "batch_failed"
    assert job("openai", max_unusable_pct=10).verdict == "VERIFIED"
    assert job("openai", retries=1, again=True).reason == "usable_after_retry"
    assert [len(sent(batch)) for batch in world.openai.created] == [10, 1, 1]


@pytest.mark.parametrize(
    ("provider", "parameters", "raised"),
    [
        ("openai", {"max_tokens": 50}, {"max_tokens": 200}),
        ("openai", {"max_tokens": None}, {"max_tokens": None, "max_completion_tokens": 200}),
        ("anthropic", {"max_tokens": 50}, {"max_tokens": 200}),
    ],
)
def test_truncated_answers_are_redone_with_a_higher_limit(world, job, provider, parameters, raised):
    lines = [request(provider, f"r{n}", **parameters) for n in range(3)] + [
        request(provider, "high", "CUT", max_tokens=200)
    ]
    options = {"file": write(*lines), "max_unusable_pct": 25}
    assert "higher limit" in job(provider, {"answers": {"truncated": 2}}, retries=1, **options).message
    ended = job(provider, raise_max_tokens=200, **options)
    (retry,) = world.account(provider).created[1:]
    assert (ended.verdict, ended.counts, sent(retry)) == ("VERIFIED", {"usable": 3, "truncated": 1}, ["r0", "r1"])
    assert {name: value for name, value in retry.requests()[0].body.items() if "tokens" in name} == raised


def test_a_request_with_several_lines_and_a_line_of_another_batch_each_appear_once(job, monkeypatch):
    foreign = b'{"custom_id":"r9","result":{"type":"expired"}}\n'
    own = AnthropicBatch.results.fget
    monkeypatch.setattr(AnthropicBatch, "results", property(lambda batch: own(batch) + foreign * ("r0" in sent(batch))))
    ended = job("anthropic", {"answers": {"duplicate": 1}}, max_batch_requests=5, max_unusable_pct=10)
    assert (ended.verdict, ended.counts) == ("VERIFIED", {"usable": 9, "duplicate": 1, "unknown_id": 1})
    stray, repeated = sorted(ended.lines("rejected.jsonl"), key=len)
    assert (stray["result"]["custom_id"], len(repeated["duplicates"])) == ("r9", 1)


def test_a_job_that_has_retried_by_its_checks_keeps_them(world, job):
    file = write(request("openai", "a", "good"), request("openai", "b", "poor"))
    strict = {"file": file, "retries": 1, "checks": ['.text == "good"']}
    assert job("openai", **strict).sizes == [1, 1, 1]
    assert [job("openai", **strict | {"checks": check}).reason for check in (['.text != ""'], [])] == [
        "checks_changed"
    ] * 2
    assert job("openai", **strict, accept=["off_schema"]).sizes == [2, 0, 0]


def test_a_check_can_be_added_to_a_job_that_has_retried_for_other_reasons(world, job):
    assert job("openai", EXPIRED, retries=1).verdict == "VERIFIED"
    ended = job("openai", retries=1, checks=['.custom_id != "r0"'])
    assert (ended.counts, len(world.openai.created)) == ({"usable": 9, "off_schema": 1}, 2)


def test_a_retry_is_advised_together_with_the_tolerance_that_it_needs(job):
    ended = job("openai", EXPIRED | {"failed": 1}, retries=2)
    assert ("that covers the other 1" in ended.message, "3" in ended.message.partition("can be retried")[2]) == (
        True,
        False,
    )
