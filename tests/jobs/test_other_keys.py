"""The same requests under another key, or under none."""

import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel import UsageError
from batch_sentinel.sandbox import Script
from batch_sentinel.times import DAY
from tests.jobs.front_ends import in_python
from tests.jobs.request_files import request_file
from tests.jobs.steps import batch_submit

EXPIRED = {"ending": "expired", "unrun": 4}
JOBS_PAGE = Path(__file__).parents[2] / "docs/jobs.md"


@pytest.fixture
def run(job, front_end):
    """Each key has a folder of its own."""

    def run(provider, *scripts, **options):
        return job(provider, *scripts, **options, **{"out": options.get("key", "none")} if local else {})

    local = front_end is in_python
    return run


@pytest.fixture
def send(world, kv, front_end):
    """Submits through the same front end as `job`, and returns the reason."""

    def send(file, **options):
        if front_end is not in_python:
            return batch_submit(world, kv, file, **options)["reason"]
        world.clock.sleep(1)
        return batch_sentinel.submit(file, secrets=world.secrets, clock=world.clock, **options).reason

    return send


@pytest.mark.parametrize("days", [0, 2])
def test_a_submission_that_forgot_its_key_is_refused(world, send, provider, days):
    account, file = world.account(provider), request_file(provider)
    assert send(file, key="nightly") == "created"
    world.clock.sleep(days * DAY)
    assert (send(file), len(account.created)) == ("sent_under_another_key", 1)
    assert (send(file, key="next"), send(file, again=True), len(account.created)) == ("created", "created", 3)
    assert send(file) == "already_submitted"


@pytest.mark.parametrize("size", [None, 3])
def test_a_job_that_forgot_its_key_is_refused_however_it_is_cut(world, run, send, provider, size):
    assert run(provider, key="nightly", max_batch_requests=5).verdict == "VERIFIED"
    ended = run(provider, max_batch_requests=size)
    assert (ended.reason, "under the key nightly" in ended.message) == ("sent_under_another_key", True)
    assert send(request_file(provider, 10)) == "sent_under_another_key"
    assert len(world.account(provider).created) == 2
    assert run(provider, again=True).verdict == "VERIFIED"


def test_another_file_with_the_same_first_batch_is_another_job(run, provider):
    assert run(provider, key="nightly", max_batch_requests=5).verdict == "VERIFIED"
    assert run(provider, count=11, max_batch_requests=5).verdict == "VERIFIED"


@pytest.mark.parametrize(("script", "days"), [({"failed": 3}, 0), ({}, 30)], ids=["nothing answered", "forgotten"])
def test_a_batch_without_answers_to_be_had_stands_in_nobodys_way(world, send, provider, script, days):
    world.account(provider).next_scripts.append(Script(duration=0, **script))
    assert send(file := request_file(provider, 3), key="nightly") == "created"
    world.clock.sleep(days * DAY)
    assert send(file) == "created"


def test_a_key_in_another_account_stands_in_nobodys_way(world, send):
    first, second = world.account("openai", "first"), world.account("openai", "second")
    assert send(file := request_file("openai"), key="nightly", account="first") == "created"
    assert (send(file, account="second"), len(first.created), len(second.created)) == ("created", 1, 1)


@pytest.mark.parametrize("way", ["submit", "submit with a key", "run"])
def test_a_job_sends_no_retry_that_was_sent_from_a_copy_of_its_file(world, run, send, provider, way):
    copy = shutil.copy(run(provider, EXPIRED, key="k").out / "retry.jsonl", world.folder / "copy.jsonl")
    if way == "run":
        assert run(provider, file=copy, key="rest").verdict == "VERIFIED"
    else:
        assert send(copy, **{} if way == "submit" else {"key": "rest"}) == "created"
    ended, created = run(provider, key="k", retries=1, max_batch_requests=3), world.account(provider).created
    assert (ended.verdict, ended.reason, ended.sizes, len(created)) == ("FAILED", "retried_elsewhere", [6, 4, 4], 2)
    assert created[1].id in ended.message


@pytest.mark.parametrize("options", [{"retries": 1}, {"max_unusable_pct": 50}], ids=["a retry", "a higher tolerance"])
@pytest.mark.parametrize("way", ["submit", "run"])
def test_a_job_that_stopped_early_sends_nothing_of_a_retry_file_that_was_sent(world, run, send, provider, way, options):
    stopped = run(provider, EXPIRED, key="k", trial=5)
    copy = shutil.copy(stopped.out / "retry.jsonl", world.folder / "copy.jsonl")
    assert (stopped.sizes, "without a trial, and with a higher" in stopped.message) == ([1, 9, 9], True)
    assert send(copy) == "created" if way == "submit" else run(provider, file=copy, key="rest").verdict == "VERIFIED"
    ended = run(provider, key="k", **options)
    assert (ended.reason, len(world.account(provider).created)) == ("retried_elsewhere", 2)
    assert (ended.out / "retry.jsonl").read_bytes() == Path(copy).read_bytes()  # The other run may need it.
    assert ended.message.count("Nothing more was sent") == 1


@pytest.mark.parametrize("stop", [{}, {"trial": 5}], ids=["all was sent", "it stopped early"])
@pytest.mark.parametrize("key", [{}, {"key": "rest"}])
def test_a_retry_file_is_not_sent_once_its_job_has_gone_on(world, run, send, provider, stop, key):
    copy = shutil.copy(run(provider, EXPIRED, key="k", **stop).out / "retry.jsonl", world.folder / "copy.jsonl")
    assert run(provider, key="k", retries=1).verdict == "VERIFIED"
    before = len(world.account(provider).created)
    assert (send(copy, **key), run(provider, file=copy, **key).reason) == ("sent_under_another_key",) * 2
    assert len(world.account(provider).created) == before
    assert send(copy, again=True, **key) == "created"


def test_a_retry_that_got_no_answer_blocks_neither_the_job_nor_its_file(world, run, send, provider):
    account, nothing = world.account(provider), Script(duration=0, ending="expired", unrun=4)
    copy = shutil.copy(run(provider, EXPIRED, key="k").out / "retry.jsonl", world.folder / "copy.jsonl")
    account.next_scripts += [nothing, nothing]
    assert send(copy, key="first") == "created"
    assert (run(provider, key="k", retries=1).sizes, len(account.created)) == ([6, 4, 4], 3)
    assert send(copy, key="second") == "created"


@pytest.mark.parametrize("first", ["by hand", "by the job"])
def test_two_jobs_with_the_same_retry_file_do_not_block_each_other(world, provider, first):
    account, file = world.account(provider), request_file(provider, 10)
    account.next_scripts += [Script(duration=0, **EXPIRED)] * 2
    assert [in_python(world, {}, file, out=key, key=key).verdict for key in "ab"] == ["FAILED"] * 2
    ways = [
        partial(in_python, world, {}, "a/retry.jsonl", out="rest"),
        partial(in_python, world, {}, file, out="b", key="b", retries=1),
    ]
    for way in ways if first == "by hand" else reversed(ways):
        world.clock.sleep(1)
        assert way().verdict == "VERIFIED"
    assert len(account.created) == 4


def test_the_printed_retry_of_each_day_is_sent_once_under_any_key(live_world, command, provider):
    account, file = live_world.account(provider), request_file(provider, 10)
    for day in ("d1", "d2"):
        account.next_scripts.append(Script(duration=0, **EXPIRED))
        batch_id = command("submit", file, "--key", day, "--json").json["batch_id"]
        printed = shlex.split(command("collect", batch_id, "--out", day).out.rpartition("batch-sentinel ")[2])
        assert command(*printed).out.startswith("SUBMITTED")
        for key in ((), ("--key", "other")):
            assert command("submit", f"{day}/retry.jsonl", *key, "--json").json["reason"] == "sent_under_another_key"
    assert command("run", file, "--key", "d2", "--out", "job", "--retries", 1).status == 0
    assert len(account.created) == 4


def test_a_job_sends_no_retry_that_a_retry_of_its_retry_has_answered(world, provider):
    account, given = world.account(provider), {"secrets": world.secrets, "clock": world.clock}
    account.next_scripts += [Script(duration=0, **EXPIRED)] * 2
    in_python(world, {}, file := request_file(provider, 10), key="k")
    world.clock.sleep(1)
    batch_sentinel.collect(batch_sentinel.submit("out/retry.jsonl", **given).batch_id, out="second", **given)
    world.clock.sleep(1)
    assert batch_sentinel.submit("second/retry.jsonl", key="third", **given)
    assert (in_python(world, {}, file, key="k", retries=1).reason, len(account.created)) == ("retried_elsewhere", 3)


def test_what_was_retried_from_one_batch_leaves_the_jobs_retry_file(world, provider):
    account, given = world.account(provider), {"secrets": world.secrets, "clock": world.clock}
    account.next_scripts += [Script(duration=5, ending="expired", unrun=unrun) for unrun in (3, 2)]
    job = partial(in_python, world, {}, file := request_file(provider, 10), key="k", max_batch_requests=5)
    assert job().sizes == [5, 5, 5]
    Path("part.jsonl").write_text("".join(Path(file).read_text().splitlines(keepends=True)[5:]))
    assert "Submit only those" not in world.verify(account.created[1], out="one", requests="part.jsonl").next_step
    assert batch_sentinel.submit("one/retry.jsonl", **given)
    ended = job(retries=1)
    assert (ended.reason, ended.sizes) == ("retried_elsewhere", [5, 5, 3])
    assert "only the other requests" in ended.message
    assert job().sizes == [5, 5, 3]
    assert batch_sentinel.submit("out/retry.jsonl", key="rest", **given).reason == "created"


@pytest.mark.parametrize("retries", [[1], [0, 1]], ids=["at once", "in a later run"])
def test_a_night_that_was_wholly_retried_does_not_block_the_next(world, run, provider, retries):
    world.account(provider).next_scripts.append(Script(duration=0, ending="expired", unrun=10))
    assert [run(provider, key="d1", retries=each).verdict for each in retries][-1] == "VERIFIED"
    world.clock.sleep(DAY)
    assert run(provider, key="d2").verdict == "VERIFIED"


def test_the_next_nights_job_does_not_block_the_retry_of_one_that_wholly_expired(world, provider):
    world.account(provider).next_scripts.append(Script(duration=60, ending="expired", unrun=3))
    night = partial(in_python, world, {}, request_file(provider), retries=1)
    assert night(key="d1", out="d1", once=True).verdict == "PENDING"
    world.clock.sleep(1)
    assert [night(key=key, out=key).verdict for key in ("d2", "d1")] == ["VERIFIED"] * 2


@pytest.mark.parametrize("size", [None, 5])
@pytest.mark.parametrize("key", [None, "fix"])
def test_a_retry_file_with_every_request_is_sent_once_and_without_a_warning(world, provider, size, key):
    account, given = world.account(provider), {"secrets": world.secrets, "clock": world.clock}
    account.next_scripts += [Script(duration=5, ending="expired", unrun=size or 10)] * (10 // (size or 10))
    job = partial(in_python, world, {}, request_file(provider, 10), key="k", max_batch_requests=size)
    assert job().sizes == [0, 10, 10]
    sent = batch_sentinel.submit("out/retry.jsonl", key=key, **given)
    assert (sent.reason, sent.message) == ("created", "It has 10 requests.")
    assert in_python(world, {}, "out/retry.jsonl", out="other", key="other").reason == "sent_under_another_key"
    assert job(retries=1).reason == "retried_elsewhere"


def test_a_job_sends_no_retry_that_followed_another_jobs_and_the_answers_can_be_joined(live_world, command, provider):
    account, file = live_world.account(provider), request_file(provider, 10)
    account.next_scripts += [Script(duration=0, **EXPIRED)] * 2
    job = ("run", file, "--out", "results", "--key", "k", "--json")
    command(*job)
    command("run", "results/retry.jsonl", "--out", "second", "--key", "second")
    batch_id = command("submit", "second/retry.jsonl", "--key", "third", "--json").json["batch_id"]
    assert (command(*job, "--retries", 1).json["reason"], len(account.created)) == ("retried_elsewhere", 3)
    command("collect", batch_id, "--out", "rest")
    (recipe,) = re.findall("^batch-sentinel (reconcile .*)", JOBS_PAGE.read_text(), re.MULTILINE)
    assert command(*recipe.split(), "--json").json["counts"]["usable"] == 10


def test_a_job_is_told_of_the_same_requests_under_another_key(world, provider):
    world.account(provider)
    in_python(world, {}, file := request_file(provider), key="march")
    in_python(world, {}, file, out="other", key="marhc", on_progress=(seen := []).append)
    assert any("under the key march" in str(each.event) for each in seen)


def test_a_corrected_file_is_advised_only_for_what_has_no_answer(run):
    failed = {"ending": "failed"}
    assert "correct those in retry.jsonl" in run("openai", {}, failed, key="a", max_batch_requests=5).message
    assert "corrected request file, under the same" in run("openai", failed, key="b", count=3).message
    assert run("openai", key="b", count=4, again=True).verdict == "VERIFIED"


def test_a_second_key_on_the_same_day_is_told_of_the_first(world, provider):
    world.account(provider)
    submit = partial(batch_sentinel.submit, request_file(provider), secrets=world.secrets, clock=world.clock)
    told = []
    for key, pause in (("march", 60), ("marhc", DAY), ("april", 0)):
        told.append("The same requests were submitted" in submit(key=key).message)
        world.clock.sleep(pause)
    assert told == [False, True, False]


def test_a_dry_run_without_the_key_names_it(world, provider):
    world.account(provider)
    in_python(world, {}, file := request_file(provider), key="nightly")
    assert "under the key nightly" in in_python(world, {}, file, out="other", dry_run=True).message


def test_a_folder_that_awaits_a_job_is_not_given_to_the_same_key_at_another_address(world, provider):
    first, second, file = world.account(provider, "first"), world.account(provider, "second"), request_file(provider)
    first.default_script = Script(duration=60)
    assert in_python(world, {}, file, key="k", account="first", once=True).verdict == "PENDING"
    with pytest.raises(UsageError, match="waiting for the results of this job in the account first"):
        in_python(world, {}, file, key="k", account="second")
    assert (in_python(world, {}, file, key="k", account="first").verdict, second.created) == ("VERIFIED", [])


def test_two_jobs_of_one_file_each_send_their_own_retry(run, provider):
    assert [run(provider, EXPIRED, key=key).verdict for key in "ab"] == ["FAILED"] * 2
    assert [run(provider, key=key, retries=1).verdict for key in "ab"] == ["VERIFIED"] * 2


def test_a_job_that_retries_all_of_its_requests_does_not_stand_in_its_own_way(run, provider):
    key = "{{ Kestra stores this with a space between its braces }}"
    assert run(provider, EXPIRED | {"unrun": 10}, key=key, retries=1).verdict == "VERIFIED"


def test_a_folder_that_awaits_one_job_is_not_given_to_another(world, provider):
    account, file = world.account(provider), request_file(provider)
    account.default_script = Script(duration=60)
    assert in_python(world, {}, file, key="nightly", once=True).verdict == "PENDING"
    with pytest.raises(UsageError, match="waiting for the results of the job nightly"):
        in_python(world, {}, file, key="nihgtly")
    assert (in_python(world, {}, file, key="nightly").verdict, len(account.created)) == ("VERIFIED", 1)
