"""A job of several batches: its split, its pace, its guards and its resumption."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel import UsageError, settings
from batch_sentinel.jobs.local import ManifestFile
from batch_sentinel.jobs.preflight import submission_of
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.sandbox.batch import tokens_of
from batch_sentinel.times import DAY, HOUR
from tests.jobs.front_ends import in_python
from tests.jobs.request_files import create_calls, request, request_file, write

EXPIRED = {"ending": "expired", "unrun": 2}


def sizes(account):
    return [len(batch.requests()) for batch in account.created if batch.tokens]


def sent(account):
    return sorted(each.custom_id for batch in account.created if batch.tokens for each in batch.requests())


@pytest.fixture
def run(world):
    return lambda file, **options: in_python(world, None, file, **options).checked(file)


def test_a_file_is_split_by_model_endpoint_requests_and_inputs(world, job, monkeypatch):
    monkeypatch.setattr(submission_of("openai"), "max_requests", 4)
    monkeypatch.setattr(submission_of("openai"), "max_inputs", 5)
    chats = [request("openai", f"c{n}", model=f"gpt-5{'-mini' * (n % 2)}") for n in range(10)]
    body = {"model": "text-embedding-3-small", "input": ["a", "b"]}
    embeddings = [{"custom_id": f"e{n}", "method": "POST", "url": "/v1/embeddings", "body": body} for n in range(3)]
    ended = job("openai", file=write(*chats, *embeddings))
    assert (ended.verdict, sorted(sizes(world.openai))) == ("VERIFIED", [1, 1, 1, 2, 4, 4])
    assert all(len({each.body["model"] for each in batch.requests()}) == 1 for batch in world.openai.created)


def test_a_gzipped_file_as_windows_saves_it_is_the_same_job(world, run, provider):
    account, file = world.account(provider), request_file(provider, 7)
    first = run(file, max_batch_requests=3)
    Path("saved.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n")))
    second = in_python(world, None, "saved.gz", out="other")
    assert (second.batches, second.ids("usable.jsonl")) == (first.batches, first.ids("usable.jsonl"))
    assert (sizes(account), "nothing more was billed" in second.message) == ([3, 3, 1], True)


def test_a_queue_limit_that_is_not_told_costs_no_round_and_no_request_runs_twice(world, job, provider):
    account = world.account(provider)
    account.queue_limit, account.default_script = 150, Script(duration=600)
    ended = job(provider, count=30)
    assert (ended.verdict, ended.reason, sent(account)) == (
        "VERIFIED",
        "all_conditions_hold",
        ended.ids("usable.jsonl"),
    )
    assert [each["requests"] for each in ended.batches] == sizes(account)


def test_a_stated_limit_is_kept_without_a_refusal(world, run):
    account = world.account("openai", max_enqueued_tokens=1_000)
    account.queue_limit, account.default_script = 1_000, Script(duration=600)
    ended = run(request_file("openai", 100, prompt="A few words. " * 4))
    assert (ended.verdict, ended.outputs["verdict"].bounced, len(ended.batches) > 2) == ("VERIFIED", [], True)


def test_a_queue_that_others_keep_full_is_waited_for_and_then_given_up_on(world, run, provider):
    account, started = world.account(provider), world.clock.now()
    account.queue_limit = 0
    ended = run(request_file(provider, 4))
    assert (ended.verdict, ended.reason, sent(account)) == ("FAILED", "queue_full", [])
    assert (DAY <= world.clock.now() - started < DAY + HOUR, len(create_calls(account)) < 70) == (True, True)
    account.queue_limit = None
    assert (run(request_file(provider, 4)).verdict, sizes(account)) == ("VERIFIED", [4])


def test_a_request_that_fills_the_queue_alone_is_still_sent(world, run):
    world.openai.default_script = Script(duration=60)
    file = write(*(request("openai", f"r{n}", "word " * (2_000 if n == 3 else 1)) for n in range(6)))
    assert (run(file, max_enqueued_tokens=100).verdict, sizes(world.openai)) == ("VERIFIED", [3, 1, 2])
    assert tokens_of(world.openai.created[1].requests()) > 100


def test_results_are_collected_as_each_batch_ends_so_a_deleted_one_loses_nothing(world, run):
    account, file = world.openai, request_file("openai", 6)
    account.next_scripts.extend([Script(duration=0), Script(duration=HOUR)])
    assert run(file, max_batch_requests=3, once=True).verdict == "PENDING"
    account.fail(Fault(status=404), path=account.created[0].id, times=None)
    assert run(file, max_batch_requests=3).sizes == [6, 0, 0]
    account.fail(Fault(status=404), times=None)
    assert (run(file).verdict, sorted(path.name for path in Path("out").iterdir())[0]) == ("VERIFIED", "receipt.json")


def test_a_dry_run_shows_the_batches_and_leaves_nothing(world):
    account = world.openai
    verdict = batch_sentinel.run(
        request_file("openai", 10), out="out", dry_run=True, trial=2, max_batch_requests=5, secrets={}
    )
    assert (verdict.reason, bool(verdict), [each.requests for each in verdict.batches]) == ("dry_run", False, [2, 5, 3])
    assert all(each.estimated_tokens >= each.requests for each in verdict.batches)
    assert (account.calls, Path("out").exists(), Path("state").exists()) == ([], False, False)


@pytest.mark.parametrize(
    ("script", "reason", "batches"),
    [({"duration": 600}, "all_conditions_hold", [2, 8]), ({"failed": 1}, "trial_failed", [2])],
)
def test_a_trial_is_proved_before_the_rest_is_sent(world, job, script, reason, batches):
    ended = job("openai", script, trial=2, max_unusable_pct=20)
    assert (ended.reason, sizes(world.openai)) == (reason, batches)
    assert all(batch.created_at >= world.openai.created[0].ends_at for batch in world.openai.created[1:])


def test_a_job_that_cannot_pass_stops_submitting_and_collects_what_runs(world, job):
    ended = job("anthropic", {"duration": 600}, {"failed": 1}, count=12, max_batch_requests=3, key="k")
    assert (ended.verdict, ended.counts, ended.sizes) == (
        "FAILED",
        {"usable": 5, "errored": 1, "missing": 6},
        [5, 7, 6],
    )
    assert ("cannot pass" in ended.message, "6 requests were not sent" in ended.message) == (True, True)
    assert job("anthropic", count=12, key="k", max_unusable_pct=10).verdict == "VERIFIED"
    assert sizes(world.anthropic) == [3, 3, 6]


def test_a_batch_with_only_lasting_errors_stops_the_job_within_any_tolerance(world, job):
    ended = job("openai", {"failed": 10}, count=30, max_batch_requests=10, max_unusable_pct=50, retries=2)
    assert (ended.verdict, ended.reason, sizes(world.openai)) == ("FAILED", "no_usable_answer", [10])


@pytest.mark.parametrize("lost", ["manifest", "everything"])
def test_a_job_is_found_again_without_its_manifest_even_with_other_options(world, job, kv, lose_manifest, lost):
    job("openai", {}, EXPIRED, {}, {}, max_batch_requests=4, retries=1, key="k")
    lose_manifest()
    if lost == "everything":
        kv.clear()
        for folder in ("state", "out"):
            shutil.rmtree(folder, ignore_errors=True)
    assert (job("openai", key="k", max_batch_requests=3).sizes, sizes(world.openai)) == ([10, 0, 0], [4, 4, 2, 2])


def test_a_batch_that_submit_made_is_the_whole_job(world, run, submit, provider):
    account = world.account(provider)
    batch_id = submit(provider, request_file(provider, 6), key="k").batch_id
    ended = run(request_file(provider, 6), key="k", max_batch_requests=2)
    assert (ended.verdict, [each["batch_id"] for each in ended.batches], sizes(account)) == (
        "VERIFIED",
        [batch_id],
        [6],
    )


def test_a_lost_create_reply_is_traced_where_batches_have_metadata(world, job):
    world.openai.fail(Fault(drop="after"), method="POST", path="batches", after=1)
    ended = job("openai", max_batch_requests=4)
    assert (ended.verdict, sizes(world.openai), "resumed" in ended.message) == ("VERIFIED", [4, 4, 2], False)


def test_again_pays_for_a_finished_job_once_more_and_never_for_a_running_one(world, run):
    account, file = world.openai, request_file("openai", 4)
    account.default_script = Script(duration=60)
    run(file, max_batch_requests=2, once=True)
    assert run(file, again=True).reason == "job_running"
    assert run(file).verdict == "VERIFIED"
    with pytest.raises(UsageError, match="results of an earlier job"):
        run(file, again=True)
    assert (run(file, again=True, out="second").verdict, sizes(account)) == ("VERIFIED", [2, 2, 4])
    assert run(file, out="second").batches[0]["batch_id"] == account.created[2].id


def test_again_is_not_satisfied_by_the_old_batch_after_a_call_that_made_nothing(world, run):
    file = request_file("openai", 4)
    world.account("openai")
    run(file, key="k")
    world.openai.fail(Fault(status=500), method="POST", path="batches")
    ended = run(file, key="k", again=True, out="second")
    assert [each["batch_id"] for each in ended.batches] == [batch.id for batch in world.openai.created[1:]] != []


def test_a_timeout_leaves_the_batches_running_and_the_same_call_goes_on(world, run, provider):
    account, file = world.account(provider), request_file(provider, 4)
    account.next_scripts.extend([Script(duration=0), Script(duration=HOUR)])
    ended = run(file, max_batch_requests=2, timeout="10m")
    assert (ended.verdict, ended.reason, ended.sizes) == ("UNVERIFIABLE", "timeout", [2, 2, 0])
    assert (run(file).sizes, sizes(account)) == ([4, 0, 0], [2, 2])


def test_an_outage_of_the_files_is_not_waited_out_beyond_the_timeout(world, run):
    world.openai.fail(Fault(status=503), path="/content", times=1000)
    began = world.clock.now()
    assert run(request_file("openai", 6), max_batch_requests=2, timeout="20s").reason == "timeout"
    assert world.clock.now() - began < 40


def test_a_job_says_that_it_waits_for_a_finished_batchs_files(world, run):
    world.openai.next_scripts.append(Script(duration=0, patch={"output_file_id": None}))
    seen = []
    run(request_file("openai"), on_progress=seen.append)
    assert sum(str(each.event).startswith("Waiting up to") for each in seen) == 1


def test_a_timeout_does_not_say_that_a_batch_goes_on_which_could_not_be_read(world, run):
    world.openai.fail(Fault(status=503), path="batches/", times=1000)
    ended = run(request_file("openai"), timeout="5m")
    assert (ended.reason, "HTTP 503" in ended.message, "go on" in ended.message) == ("timeout", True, False)


def test_an_outage_is_waited_out_at_every_step(world, job):
    for path in (r"batches\?", "files$", "batches/", "content"):
        world.openai.fail(Fault(status=503), path=path, times=25 if path != "files$" else 2)
    assert (job("openai", max_batch_requests=5).verdict, sizes(world.openai)) == ("VERIFIED", [5, 5])


def test_an_id_that_is_repeated_across_parts_is_refused_before_anything_is_sent(world, front_end, kv):
    account, file = world.openai, write(*(request("openai", f"r{n % 9}") for n in range(10)))
    ended = front_end(world, kv, file, max_batch_requests=2)
    assert (ended.verdict, ended.reason, account.calls, Path("out").exists()) == ("FAILED", "preflight", [], False)
    assert "line 10: The custom_id 'r0' is on line 1 too" in ended.message


@pytest.mark.parametrize("lost", [False, True])
def test_a_file_that_changed_under_its_key_is_refused(world, job, lose_manifest, provider, lost):
    job(provider, EXPIRED, key="k", max_batch_requests=5)
    if lost:
        lose_manifest()
        shutil.rmtree("out", ignore_errors=True)
    ended = job(provider, file=request_file(provider, 10, prompt="Changed"), key="k", retries=1)
    assert (ended.verdict, ended.reason, sizes(world.account(provider))) == ("FAILED", "key_has_other_content", [5])


@pytest.mark.parametrize("damage", [{"version": 2}, {"rounds": []}, {"parts": [{"number": 1}]}, "overlap"])
@pytest.mark.parametrize("again", [False, True])
def test_a_damaged_manifest_stops_the_job(world, job, kv, damage, again):
    job("openai", max_batch_requests=5)

    def damaged(manifest):
        return manifest | ({"parts": manifest["parts"] * 2} if damage == "overlap" else damage)

    for path in Path("state").glob("*/jobs/*.json"):
        path.write_text(json.dumps(damaged(json.loads(path.read_text()))))
    kv |= {key: damaged(value) for key, value in kv.items() if str(key).startswith("batch-sentinel.job.")}
    ended = job("openai", again=again)
    assert (ended.verdict, ended.reason, sizes(world.openai)) == ("UNVERIFIABLE", "damaged_manifest", [5, 5])


@pytest.mark.parametrize("name", ["usable.jsonl", "receipt.json"])
def test_a_file_of_the_users_in_the_folder_is_found_before_anything_is_sent(world, run, name):
    account = world.openai
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    with pytest.raises(UsageError, match="would be overwritten"):
        run(request_file("openai"))
    assert (account.calls, Path("out", name).read_text()) == ([], "mine")


def test_another_jobs_unmerged_results_are_kept(world, run):
    world.openai.next_scripts.extend([Script(duration=0), Script(duration=60)])
    run(request_file("openai", 4), key="first", max_batch_requests=2, once=True)
    with pytest.raises(UsageError, match="results of the job first"):
        run(request_file("openai", 4), key="second")


def test_runs_of_one_job_take_turns(world, run):
    account, file = world.openai, request_file("openai")
    with ManifestFile.of(settings.load(None, {}).open_accounts({})[0], "k").lock("run"):
        assert [run(file, key="k", **options).verdict for options in ({"once": True}, {"timeout": 60})] == [
            "PENDING",
            "UNVERIFIABLE",
        ]
    assert account.calls == []


def test_a_pipeline_supplies_the_defaults_and_labels_each_batch(world, job):
    world.configure(pipelines={"reviews": {"retries": 1, "max_unusable_pct": 10}})
    ended = job(
        "openai", EXPIRED, {}, {"failed": 1}, pipeline="reviews", metadata={"team": "a"}, max_batch_requests=5, key="k"
    )
    assert (ended.verdict, sizes(world.openai)) == ("VERIFIED", [5, 5, 2])
    wanted = {"pipeline": "reviews", "team": "a", "batch_sentinel_job": "k"}
    assert all(wanted.items() <= batch.script.metadata.items() for batch in world.openai.created)


def test_progress_is_reported_for_each_change_with_the_time_left(world, run):
    world.openai.default_script, seen = Script(duration=1_000), []
    run(request_file("openai", 100), max_batch_requests=50, on_progress=seen.append)
    first, second = (batch.id for batch in world.openai.created)
    assert [each.event.partition(":")[0] for each in seen if each.event and "completed" not in each.event] == [
        f"Submitted {first} with 50 requests.",
        f"{first} is in_progress.",
        f"Submitted {second} with 50 requests.",
        f"{second} is in_progress.",
        f"Collected {first}",
        f"Collected {second}",
    ]
    halfway = next(each for each in seen if each.done >= 50)
    assert (halfway.batches, halfway.requests, 400 < halfway.seconds_left < 600) == (2, 100, True)


def test_neither_the_manifest_nor_the_receipt_has_a_prompt_or_a_key(world, run, provider):
    account = world.account(provider)
    account.next_scripts.append(Script(duration=0, failed=1, error_message="Cannot answer: a private prompt of ours"))
    run(request_file(provider, 4, prompt="a private prompt of ours"), max_batch_requests=2, max_unusable_pct=25)
    stored = "".join(path.read_text() for path in (*Path("state").rglob("*.json"), *Path("out").glob("*.json")))
    assert ("job_" in stored, "private prompt" in stored, account.key in stored) == (True, False, False)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda receipt: receipt.update(verdict="VERIFIED"), "The verdict is given as VERIFIED"),
        (lambda receipt: receipt["summary"]["counts"].update(usable=10, expired=0), "more answers that are usable"),
        (lambda receipt: receipt["batches"][0]["receipt"].update(verdict="FAILED"), "In batch_"),
    ],
)
def test_a_receipt_that_was_changed_does_not_replay(world, run, command, change, problem):
    world.openai.next_scripts.extend([Script(duration=0), Script(duration=0, **EXPIRED)])
    run(request_file("openai", 10), max_batch_requests=5)
    assert command("receipt", "check", "out/receipt.json").status == 0
    change(receipt := json.loads(Path("out/receipt.json").read_text()))
    Path("changed.json").write_text(json.dumps(receipt))
    checked = command("receipt", "check", "changed.json")
    assert (checked.status, problem in checked.out) == (2, True)


@pytest.mark.parametrize(
    ("scripts", "options", "reason", "batches"),
    [
        ([{"answers": {"empty": 9}}], {}, "trial_failed", [10]),
        ([{"answers": {"truncated": 9}}], {"raise_max_tokens": 500}, "trial_failed", [10]),
        ([{"ending": "expired", "unrun": 9}], {}, "usable_after_retry", [10, 40, 9]),
        ([{"ending": "expired", "unrun": 10}], {}, "usable_after_retry", [10, 10, 30, 10]),
        ([{"ending": "expired", "unrun": 10}] * 3, {}, "trial_failed", [10, 10, 10]),
    ],
)
def test_retries_do_not_excuse_a_trials_bad_answers(world, run, scripts, options, reason, batches):
    world.openai.next_scripts.extend(Script(duration=0, **script) for script in scripts)
    ended = run(request_file("openai", 50), trial=10, retries=2, **options)
    assert (ended.reason, sizes(world.openai)) == (reason, batches)


def test_a_request_that_is_larger_than_the_queue_holds_up_no_other(world, run, provider):
    account = world.account(provider)
    account.queue_limit = 1_000
    ended = run(write(*(request(provider, f"r{n}", "word " * (1_600 if n == 4 else 1)) for n in range(10))))
    assert (ended.reason, ended.ids("retry.jsonl"), ended.counts["usable"]) == ("queue_full", ["r4"], 9)
    assert "larger than the whole queue" in ended.message


def test_the_output_folder_alone_is_enough_to_pay_once(world, run):
    account, file = world.anthropic, request_file("anthropic", 6)
    account.default_script = Script(duration=60)
    for once in (True, False):
        ended = run(file, key="k", max_batch_requests=2, once=once)
        shutil.rmtree("state")
    assert (ended.verdict, run(file, key="k").reason, sizes(account)) == ("VERIFIED", "already_finished", [2, 2, 2])


def test_with_only_the_output_folder_a_call_of_unknown_outcome_is_a_question(world, run):
    account, file = world.anthropic, request_file("anthropic", 4)
    account.fail(Fault(status=500, handled=True), method="POST", after=1)
    run(file, max_batch_requests=2)
    shutil.rmtree("state")
    asked = run(file, max_batch_requests=2)
    assert (asked.reason, asked.outputs["verdict"].next_step) == ("ambiguous", None)
    assert (run(file, adopt=account.created[1].id).verdict, sizes(account)) == ("VERIFIED", [2, 2])


def test_a_job_whose_key_has_expired_is_not_paid_for_into_its_own_folder(world, run):
    account, file = world.openai, request_file("openai", 4)
    run(file, key="k")
    world.clock.sleep(31 * DAY)
    assert (run(file, key="k").reason, sizes(account)) == ("already_finished", [4])


def test_a_damaged_copy_of_the_requests_is_written_again(world, run):
    world.openai.default_script, file = Script(duration=60), request_file("openai", 9)
    run(file, trial=3, once=True)
    (copy,) = Path("out/.job").glob("requests-*")
    copy.write_bytes(copy.read_bytes()[:-50])
    assert (run(file, max_batch_requests=3).sizes, sizes(world.openai)) == ([9, 0, 0], [3, 3, 3])


def test_complete_results_stay_verified_when_the_provider_has_deleted_them(world, run):
    account, file = world.openai, request_file("openai", 4)
    run(file, max_batch_requests=2)
    account.fail(Fault(status=404), path="content", times=None)
    options = [{"max_unusable_pct": 1, "accept": "empty"}, {"answer_schema": {"type": "object"}}, {}]
    assert [run(file, **each).verdict for each in options] == ["VERIFIED", "UNVERIFIABLE", "VERIFIED"]


def test_only_again_sends_a_batch_whose_results_cannot_be_had(world, job):
    lost = {"ending": "cancelled", "unrun": 3, "patch": {"output_file_id": None}}
    for ended in (job("openai", {}, lost, max_batch_requests=5), job("openai", retries=1)):
        assert (ended.verdict, ended.sizes, "sends 5 requests again" in ended.message) == (
            "UNVERIFIABLE",
            [5, 5, 0],
            True,
        )
    assert (job("openai", again=True).sizes, sizes(world.openai)) == ([10, 0, 0], [5, 5, 5])


def test_again_does_not_begin_a_job_that_stopped_early_once_more(world, job):
    world.openai.fail(Fault(status=400), method="POST", path="batches", after=1)
    reasons = [job("openai", max_batch_requests=5, again=again).reason for again in (False, True, False)]
    assert (reasons, sizes(world.openai)) == (["create_refused", "job_running", "all_conditions_hold"], [5, 5])


@pytest.mark.parametrize(("options", "batches"), [({"max_batch_requests": 3}, [3, 3, 4]), ({"trial": 8}, [])])
def test_under_a_smallest_batch_the_dry_run_shows_what_is_sent(world, run, monkeypatch, options, batches):
    monkeypatch.setattr(submission_of("openai"), "min_requests", 3)
    account, file = world.openai, request_file("openai", 10)
    planned = [each["requests"] for each in run(file, dry_run=True, **options).batches]
    run(file, **options)
    assert planned == sizes(account) == batches
