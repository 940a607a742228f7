"""The same submissions to every provider that takes any."""

from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel import UsageError
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.settings import load
from tests.providers.request_lines import MODELS, SENDERS, file_for, model_for

HOUR = 3600
CREATE = r"(/batches|/jobs|:batchGenerateContent|/model-invocation-job|/batchPredictionJobs)$"


def where(wanted):
    return pytest.mark.parametrize("provider", [name for name in SENDERS if wanted(PROVIDERS[name].submission)])


@pytest.fixture(params=SENDERS)
def provider(request):
    return request.param


@pytest.fixture
def account(world, provider):
    return world.account(provider)


@pytest.fixture
def submit(world, account, provider, tmp_path, monkeypatch):
    """Each machine has a state folder of its own."""

    def run(file=None, *, machine="state", **options):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / machine))
        world.clock.sleep(2)
        options = {"model": model_for(provider), "secrets": world.secrets, "clock": world.clock} | options
        return batch_sentinel.submit(file or file_for(provider), **options)

    return run


def ending(submission):
    return submission.status, submission.reason


def ids(account):
    return [batch.id for batch in account.created]


def test_a_file_is_submitted_and_verified_with_its_intent(world, account, provider, submit):
    sent = submit()
    (batch,) = account.created
    assert (ending(sent), sent.batch_id) == (("SUBMITTED", "created"), batch.id)
    assert [each.prompt for each in batch.requests()] == ["Hello"] * sent.intent["request_count"]
    assert provider == "anthropic" or batch.model.endswith(MODELS[provider])
    verdict = world.verify(batch, started_at=sent.started_at, inputs=sent.intent)
    assert (verdict.verdict, verdict.results.ids_checked) == ("VERIFIED", True)


def test_a_rerun_adopts_and_only_again_pays_again(account, submit):
    first, second, third, fourth = submit(), submit(), submit(again=True), submit()
    assert [each.status for each in (first, second, third, fourth)] == ["SUBMITTED", "ADOPTED"] * 2
    assert [second.batch_id, fourth.batch_id] == ids(account)
    assert " 2 s ago" in second.message


def test_a_key_is_for_one_content_and_two_keys_make_two_batches(account, provider, submit):
    assert [submit(key=key).status for key in ("a", "b")] == ["SUBMITTED"] * 2
    assert ending(submit(file_for(provider, prompt="Other"), key="a")) == ("REFUSED", "key_has_other_content")
    assert [submit(key=key).batch_id for key in ("a", "b")] == ids(account)


@where(lambda submission: submission.has_metadata)
def test_a_machine_without_the_record_finds_the_keys_latest_batch(account, provider, submit):
    key = "nightly \u00e9 " + "k" * 180
    submit(key=key)
    latest = submit(key=key, again=True)
    found = submit(key=key, machine="second")
    assert (found.status, found.batch_id) == ("ADOPTED", latest.batch_id)
    other = submit(file_for(provider, prompt="Other"), key=key, machine="third")
    assert (ending(other), len(account.created)) == (("REFUSED", "key_has_other_content"), 2)


@where(lambda submission: submission.model_on_batch)
@pytest.mark.parametrize("machine", ["state", "second"])
def test_the_same_lines_for_another_model_are_other_work(account, provider, submit, machine):
    other = MODELS[provider] + "-2"
    assert [submit().status, submit(key="a").status] == ["SUBMITTED"] * 2
    assert ending(submit(key="a", model=other, machine=machine)) == ("REFUSED", "key_has_other_content")
    assert submit(model=other, machine=machine).status == "SUBMITTED"
    assert account.created[-1].model.endswith(other)


@where(lambda submission: submission.model_on_batch)
def test_lines_without_a_model_are_not_sent_without_one(account, submit):
    assert {problem.code for problem in submit(model=None).problems} == {"missing_model"}
    assert account.calls == []


@where(lambda submission: not submission.model_on_batch)
def test_a_model_is_not_taken_where_the_lines_decide(account, submit):
    with pytest.raises(UsageError, match="takes the model from each line"):
        submit(model="another")
    assert account.calls == []


@pytest.mark.parametrize(
    "fault", [Fault(drop="after"), Fault(status=502, handled=True), Fault(body=b"{}", handled=True)]
)
def test_a_lost_create_reply_makes_no_second_batch(world, account, provider, submit, fault):
    earlier = submit(key="earlier")
    account.fail(fault, method="POST", path=CREATE)
    lost = submit(key="a")
    batch = account.created[1]
    if provider == "anthropic":  # Nothing marks its batches, so a person decides.
        assert (ending(lost), lost.candidates) == (("UNKNOWN", "ambiguous"), [batch.id])
        lost = submit(key="a", adopt=batch.id)
    assert (lost.status, lost.batch_id) == ("ADOPTED", batch.id)
    world.clock.sleep(2 * HOUR)
    assert [earlier.batch_id, submit(key="a").batch_id] == ids(account)


def test_a_create_call_that_never_arrived_is_sent_again_after_the_wait(world, account, submit):
    submit()
    account.fail(Fault(drop="before"), method="POST", path=CREATE)
    assert ending(submit(again=True)) == ("UNKNOWN", "not_listed_yet")
    account.fail(Fault(drop="before"), method="POST", path=CREATE)
    assert [ending(submit(key="a")) for _ in range(2)] == [("UNKNOWN", "not_listed_yet")] * 2
    world.clock.sleep(HOUR / 2)
    assert submit(key="a").status == "UNKNOWN"
    world.clock.sleep(HOUR)
    assert (submit(key="a").status, len(account.created)) == ("SUBMITTED", 2)


def test_a_full_queue_is_told_from_a_failure_and_the_file_goes_through_later(world, account, submit):
    account.queue_limit = 10
    full = submit()
    if full:  # The provider takes the batch, and fails it.
        world.clock.sleep(HOUR)
        assert ending(submit()) == ("REFUSED", "queue_full")
    else:
        assert (ending(full), account.created) == (("REFUSED", "create_refused"), [])
        says_no_more = full.account in ("anthropic", "groq", "together", "xai")
        assert (full.detail.hindrance, full.detail.untried) == ("rate_limit" if says_no_more else "queue_full", True)
    account.queue_limit = None
    assert submit(again=bool(full)).status == "SUBMITTED"


def test_a_cancelled_batch_is_not_handed_back(world, account, provider, submit):
    account.next_scripts.append(Script(duration=HOUR))
    sent = submit()
    (opened,) = load(None, {}).open_accounts(world.secrets)
    with opened.connect(world.clock) as connection:
        opened.provider.submission.cancel(connection, sent.batch_id)
    assert account.created[0].state().status == "cancelled"
    assert ending(submit()) == ("REFUSED", "batch_cancelled")


@pytest.fixture
def run(world, account, provider):
    def call(file, **options):
        options = {"model": model_for(provider), "out": "out", "secrets": world.secrets, "clock": world.clock} | options
        return batch_sentinel.run(file, **options)

    return call


def size_for(provider):
    return max(PROVIDERS[provider].submission.min_requests, 3)


def answered(provider):
    """The id of each usable answer."""
    read = PROVIDERS[provider].line_format.read_result
    return sorted(read(each, {}).id for each in Path("out/usable.jsonl").read_bytes().splitlines())


def test_a_job_of_two_batches_and_a_retry_round_answers_each_request_once(account, provider, run):
    size = size_for(provider)
    lost = Script(duration=2, failed=size, error_code="server_error", error_message="Internal server error.")
    account.next_scripts.extend([Script(duration=1), lost])
    file = file_for(provider, 2 * size)
    verdict = run(file, max_batch_requests=size, retries=1)
    assert (verdict.verdict, [each.round for each in verdict.batches]) == ("VERIFIED", [1, 1, 2]), verdict.message
    assert [each.batch_id for each in verdict.batches] == ids(account)
    assert answered(provider) == sorted(f"r{number}" for number in range(2 * size))
    assert run(file, max_batch_requests=size, retries=1, out="again")
    assert len(account.created) == 3


@where(lambda submission: submission.has_metadata)
def test_a_machine_without_the_manifest_adopts_the_jobs_batches_as_they_were_cut(account, provider, run, monkeypatch):
    file = file_for(provider, 2 * size_for(provider))
    assert run(file, key="job", max_batch_requests=size_for(provider))
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("second").absolute()))
    verdict = run(file, key="job", out="elsewhere")
    assert (verdict.verdict, [each.batch_id for each in verdict.batches]) == ("VERIFIED", ids(account)), verdict.message
    assert len(account.created) == 2


def test_a_job_fits_itself_through_a_small_queue(account, provider, run):
    size = size_for(provider)
    account.queue_limit, account.default_script = size * 20, Script(duration=2)
    verdict = run(file_for(provider, 3 * size))
    assert verdict.verdict == "VERIFIED", verdict.message
    assert sum(batch.script.requests for batch in account.created) == 3 * size


def test_a_job_is_cancelled_by_its_key(command, live_world, provider, monkeypatch):
    account, size = live_world.account(provider), size_for(provider)
    account.default_script = Script(duration=None)
    model = ["--model", name] if (name := model_for(provider)) else []
    job = [file_for(provider, 2 * size), "--out", "out", "--key", "job", "--max-batch-requests", size, *model]
    assert command("run", *job, "--once", "--json").json["verdict"] == "PENDING"
    if PROVIDERS[provider].submission.has_metadata:
        monkeypatch.setenv("XDG_STATE_HOME", str(Path("second").absolute()))
    assert command("cancel", "--key", "job", "--yes").status == 0
    assert [batch.state().status for batch in account.created] == ["cancelled"] * 2
