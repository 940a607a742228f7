"""What batch-run's steps do beside the job itself: files between turns, lanes, naps and messages."""

import shutil

import pytest

from batch_sentinel.sandbox import Script
from batch_sentinel.task import running
from batch_sentinel.times import HOUR
from tests.jobs import steps
from tests.jobs.front_ends import in_flow
from tests.jobs.request_files import request_file


@pytest.fixture
def big(monkeypatch):
    """Every job counts as one whose files are fetched only when needed, and whose batches are worth a lane."""
    monkeypatch.setattr(running, "_FEW_REQUESTS", 0)
    monkeypatch.setattr(running, "_LANE_WORTHY", 4)


def lanes(ended):
    return [count for turn in ended.outputs["turns"] if (count := sum(name.startswith("lane_") for name in turn))]


def test_big_batches_that_end_together_are_read_in_lanes_and_only_once(world, kv, big, provider):
    account, file = world.account(provider), request_file(provider, 24)
    account.default_script = Script(duration=HOUR)
    account.next_scripts.append(Script(duration=HOUR, ending="expired", unrun=2, answers={"truncated": 1}))
    ended = in_flow(world, kv, file, max_batch_requests=4, raise_max_tokens=99).checked(file)
    assert (ended.reason, lanes(ended), len(account.created)) == ("usable_after_retry", [4, 2], 7)
    downloads = [call.path for call in account.calls if call.path.endswith(("content", "results"))]
    assert len(downloads) == len(set(downloads))
    assert ended.outputs["redone"] == account.created[0].id
    assert sum("nap" not in turn for turn in ended.outputs["turns"]) < 25


@pytest.mark.parametrize("fault", ["broke", "purged"])
def test_a_batch_whose_lane_gave_nothing_is_read_by_the_job_itself(world, kv, big, monkeypatch, fault):
    def lane(*arguments, read=steps._read_in_lane, **options):
        outputs = read(*arguments, **options)
        for folder in world.folder.glob("lane*"):
            shutil.rmtree(folder)
        return outputs if fault == "purged" else {}

    monkeypatch.setattr(steps, "_read_in_lane", lane)
    world.openai.default_script, file = Script(duration=HOUR), request_file("openai", 8)
    ended = in_flow(world, kv, file, max_batch_requests=4).checked(file)
    assert (ended.verdict, lanes(ended)) == ("VERIFIED", [2])


@pytest.mark.parametrize("turns", range(1, 12))
def test_an_execution_that_was_killed_in_any_turn_is_continued_by_the_next(world, kv, big, turns):
    account, file = world.anthropic, request_file("anthropic", 6)
    account.next_scripts.append(Script(duration=0, ending="expired", unrun=2))
    steps.batch_run(world, kv, file, turns=turns, max_batch_requests=3, retry_once=True)
    assert in_flow(world, kv, file, max_batch_requests=3, retry_once=True).checked(file).verdict == "VERIFIED"
    assert [len(batch.requests()) for batch in account.created] == [3, 3, 2]


@pytest.mark.parametrize(("has_poller", "lengths"), [(False, {"short", "medium"}), (True, {"long"})])
def test_the_wait_is_in_naps_that_name_the_batch(world, kv, has_poller, lengths):
    world.configure(kestra={"url": "http://127.0.0.1:1", "secret": "KESTRA_LOGIN"})
    world.openai.default_script = Script(duration=2 * HOUR)
    turns = steps.batch_run(world, kv, request_file("openai", 100), values={"has_poller": has_poller})["turns"]
    naps = [turn["nap"] for turn in turns if "nap" in turn]
    assert ({nap["length"] for nap in naps}, len(turns) - len(naps)) == (lengths, 2)
    assert {(nap["batch"], nap["account"]) for nap in naps} == {
        (world.openai.created[0].id, "openai" if has_poller else "-")
    }
    assert len({turn["labels"]["progress"] for turn in turns}) > 3


def test_the_timeout_is_for_each_batch(world, kv):
    world.openai.default_script = Script(duration=HOUR)
    file = request_file("openai", 4)
    assert in_flow(world, kv, file, trial=2, timeout="70m").verdict == "VERIFIED"
    ended = in_flow(world, kv, file, key="other", timeout="50m")
    assert (ended.verdict, ended.outputs["sent"]["page"]) == ("UNVERIFIABLE", True)
    assert 0 <= world.clock.now() - world.openai.created[-1].created_at - 50 * 60 < 60


@pytest.mark.parametrize(("ask", "page"), [(False, False), (True, True)])
def test_a_failed_job_is_one_message_in_the_terms_of_the_form(world, kv, ask, page):
    world.openai.next_scripts.extend([Script(duration=0), Script(duration=0, ending="expired", unrun=2)])
    ending = steps.batch_run(world, kv, request_file("openai", 6), max_batch_requests=3, ask_person=ask)
    assert (ending["sent"]["page"], ending["ask"], ending["redone"]) == (page, ask, "")
    assert '1 in "Retry rounds" (retries)' in ending["sent"]["text"]


def test_again_for_the_retry_allows_one_more_round_and_keeps_the_first(world, kv):
    world.openai.next_scripts.extend(Script(duration=0, ending=ending, unrun=2) for ending in ("expired", "cancelled"))
    file = request_file("openai", 6)
    assert in_flow(world, kv, file, retry_once=True).reason == "cancelled"
    assert in_flow(world, kv, file, again=True, round="retry").verdict == "VERIFIED"
    assert [len(batch.requests()) for batch in world.openai.created] == [6, 2, 2]


def test_a_restart_with_again_pays_once(world, kv):
    file = request_file("openai", 4)
    world.account("openai")
    for again in (False, True, True):
        assert in_flow(world, kv, file, again=again, values={"run": "same"}).verdict == "VERIFIED"
    assert len(world.openai.created) == 2


def test_a_submission_whose_subflow_broke_has_paged_already_and_may_have_a_batch(world, kv, monkeypatch):
    world.openai.next_scripts.append(Script(duration=0, ending="expired", unrun=2))
    file = request_file("openai", 6)
    in_flow(world, kv, file)
    broken = {"reason": "flow_failed", "message": "See its logs.", "outcome": "{}", "batch_id": None, "submitted": None}
    monkeypatch.setattr(steps, "batch_submit", lambda *_, **__: broken)
    ended = in_flow(world, kv, file, retry_once=True).checked(file)
    assert (ended.verdict, ended.outputs["sent"], ended.sizes) == ("UNVERIFIABLE", None, [4, 2, 0])


@pytest.mark.parametrize(
    "inputs",
    [
        {"timeout": "tomorrow"},
        {"timeout": "9d"},
        {"round": "retry", "adopt": "../x"},
        {"again": True, "adopt": "b"},
        {"pipeline": "unknown"},
        {"metadata": ["a"]},
        {"trial": 0},
        {"retries": 21},
    ],
)
def test_a_wrong_input_is_refused_before_the_submission(world, kv, inputs):
    account = world.openai
    ending = steps.batch_run(world, kv, request_file("openai"), **inputs)
    assert (ending["sent"]["severity"], ending["reason"], account.calls) == ("FAILED", "invalid_call", [])
