"""What is particular to one vendor's upload and create call."""

import json

import pytest
from msgspec.structs import replace

import batch_sentinel
from batch_sentinel import UsageError
from batch_sentinel.jobs.record import Intent
from batch_sentinel.model.marks import Mark, mark_in
from batch_sentinel.model.names import LONGEST_NAME, as_name, in_name, stands_for
from batch_sentinel.sandbox import Fault, Script
from tests.providers.request_lines import file_for, line, model_for, write

HOUR = 3600


@pytest.fixture
def submit(world, tmp_path, monkeypatch):
    def run(provider, file=None, *, machine="state", **options):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / machine))
        world.clock.sleep(2)
        options = {"model": model_for(provider), "account": provider} | options
        return batch_sentinel.submit(file or file_for(provider), secrets=world.secrets, clock=world.clock, **options)

    return run


def test_togethers_storage_gets_the_file_but_no_key_or_header_of_the_account(world, submit):
    account = world.account("together", headers={"X-Team": "a"})
    account.storage_url = account.storage_url.replace("127.0.0.1", "localhost")
    assert submit("together")
    (put,) = (call for call in account.calls if call.method == "PUT")
    assert put.headers["host"].startswith("localhost")
    assert ({"authorization", "x-team"} & put.headers.keys(), put.body.count(b"\n")) == (set(), 3)


def test_a_refusal_by_togethers_storage_blames_no_key_and_blocks_no_later_run(world, submit):
    account = world.account("together")
    account.fail(Fault(status=403), method="PUT")
    failed = submit("together")
    assert (failed.reason, "HTTP 403" in failed.message) == ("upload_failed", True)
    assert not any(word in failed.message for word in ("key", "signature"))
    assert submit("together")
    assert [batch.script.requests for batch in account.created] == [3]


@pytest.mark.parametrize("location", ["ftp://127.0.0.1/a", "http://user:secret@127.0.0.1:9/a", "http://[/a"])
def test_together_sends_no_file_to_an_invalid_address(world, submit, location):
    account = world.account("together")
    account.fail(Fault(headers={"location": location}), method="POST", path="/files$")
    failed = submit("together")
    assert (failed.reason, "secret" in failed.message, account.created) == ("upload_failed", False, [])


def test_without_its_record_a_recent_batch_of_the_same_file_at_together_is_a_question(world, submit):
    account = world.account("together")
    first = submit("together", key="a")
    asked = submit("together", key="a", machine="second")
    assert (asked.reason, asked.candidates) == ("ambiguous", [first.batch_id])
    assert submit("together", key="a", machine="second", adopt=first.batch_id).status == "ADOPTED"
    assert submit("together", key="b", machine="third", again=True).status == "SUBMITTED"
    world.clock.sleep(13 * HOUR)
    assert submit("together", key="c", machine="fourth").status == "SUBMITTED"
    assert (len(account.created), len(account.uploads)) == (3, 1)


def test_a_lost_call_at_together_does_not_take_another_keys_batch_of_the_same_file(world, submit):
    account = world.account("together")
    account.fail(Fault(drop="before"), method="POST", path="/batches$")
    assert [submit("together", key=key).status for key in "aba"] == ["UNKNOWN", "SUBMITTED", "UNKNOWN"]


def test_geminis_upload_stays_at_the_accounts_address_whatever_the_reply_names(world, submit, monkeypatch):
    account, elsewhere = world.account("gemini"), world.sandbox.receiver("elsewhere")
    upload = account._upload

    def naming_another_host(call):
        reply = upload(call)
        if url := reply.headers.get("x-goog-upload-url"):
            reply.headers["x-goog-upload-url"] = f"{elsewhere.url}?{url.partition('?')[2]}"
        return reply

    monkeypatch.setattr(account, "_upload", naming_another_host)
    assert (submit("gemini").status, elsewhere.calls) == ("SUBMITTED", [])


@pytest.mark.parametrize(
    ("error", "hindrance"),
    [
        ({"message": "You exceeded your current quota."}, "queue_full"),
        ({"message": "You exceeded your current quota.", "details": [{"retryDelay": "30s"}]}, "rate_limit"),
        ({"message": "Your prepayment credits are depleted."}, None),
    ],
)
def test_geminis_one_status_has_three_meanings(world, submit, error, hindrance):
    body = json.dumps({"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"} | error}).encode()
    world.account("gemini").fail(Fault(status=429, body=body), path=":batchGenerateContent")
    assert submit("gemini").detail.hindrance == hindrance


def test_gemini_embeds_through_its_other_method(world, submit):
    account = world.account("gemini")
    sent = submit("gemini", write({"key": "a", "request": {"content": {"parts": [{"text": "Hello"}]}}}))
    assert account.calls[-1].path.endswith(":asyncBatchEmbedContent")
    assert world.verify(sent.batch_id).verdict == "VERIFIED"


@pytest.mark.parametrize("provider", ["azure_openai", "gemini"])
def test_an_upload_is_deleted_if_its_batch_is_refused_and_kept_if_that_is_unclear(world, submit, provider):
    account = world.account(provider)
    account.queue_limit = 10
    assert (submit(provider).reason, account.uploads) == ("create_refused", {})
    account.fail(Fault(status=500), method="POST", path="/batches$|:batchGenerateContent")
    assert (submit(provider).reason, len(account.uploads)) == ("not_listed_yet", 1)


@pytest.mark.parametrize(("seconds", "reason"), [(40, "created"), (HOUR, "upload_failed")])
def test_azure_is_given_time_to_process_the_file(world, submit, seconds, reason):
    world.account("azure_openai").processing_seconds = seconds
    assert submit("azure_openai").reason == reason


def test_azure_may_also_fail_a_batch_for_a_full_queue(world, submit):
    account = world.account("azure_openai")
    account.queue_limit, account.fails_when_full = 10, True
    assert [submit("azure_openai").reason for _ in range(2)] == ["created", "queue_full"]


@pytest.mark.parametrize(("provider", "hidden"), [("azure_openai", "metadata"), ("xai", "input_file_id")])
def test_either_the_file_or_the_metadata_is_enough_to_find_a_batch(world, submit, provider, hidden):
    account = world.account(provider)
    account.default_script = Script(duration=0, patch={hidden: None})
    account.fail(Fault(drop="after"), method="POST", path="/batches$")
    found = submit(provider)
    assert (found.status, found.batch_id, "billed twice" in found.message) == ("ADOPTED", account.created[0].id, True)


@pytest.mark.parametrize(
    ("model", "body", "endpoint"),
    [
        ("mistral-embed", {"input": ["a"]}, "/v1/embeddings"),
        ("mistral-moderation-latest", {"input": ["a"]}, "/v1/moderations"),
        ("mistral-moderation-latest", {"input": [{"role": "user", "content": "a"}]}, "/v1/chat/moderations"),
        ("ft:classifier:ministral-3b", {"input": "a"}, "/v1/classifications"),
        ("codestral-latest", {"prompt": "def"}, "/v1/fim/completions"),
        ("mistral-ocr-latest", {"document": {"type": "document_url"}}, "/v1/ocr"),
    ],
)
def test_mistrals_endpoint_follows_from_the_lines_and_the_model(world, submit, model, body, endpoint):
    account = world.account("mistral")
    assert submit("mistral", write({"custom_id": "a", "body": body}), model=model)
    assert (account.created[0].script.endpoint, account.created[0].model) == (endpoint, model)


def test_a_model_in_the_lines_is_the_batchs(world, submit):
    account = world.account("gemini")
    file = write(line("gemini", "a", model="models/gemini-2.5-pro"))
    assert [submit("gemini", file, model=model).status for model in (None, "gemini-2.5-pro")] == [
        "SUBMITTED",
        "ADOPTED",
    ]
    assert account.created[0].model == "gemini-2.5-pro"


def test_a_label_that_mistral_would_refuse_is_refused_first(world, submit):
    account = world.account("mistral")
    with pytest.raises(UsageError, match="up to 32 characters"):
        submit("mistral", metadata={"n" * 33: "a"})
    assert account.calls == []


@pytest.mark.parametrize("mark", [None, Mark("job " * 50, "0123456789abcdef", 3, 900, *[10**9] * 5, 20)])
def test_a_name_holds_what_finds_its_batch_again(mark):
    key, intent = "\u00e9" * 200, Intent(at=1_772_366_400.5, digest="ab" * 32, model="a-model", mark=mark)
    name = as_name(intent.metadata(key))
    kept = {name.removeprefix("batch_sentinel_"): value for name, value in in_name(name).items()}
    assert (len(name) <= LONGEST_NAME, name.isascii()) == (True, True)
    assert (kept["digest"], kept["started_at"]) == (intent.digest, "1772366400")
    assert [stands_for(kept["key"], each) for each in (key, key[1:], None)] == [True, False, False]
    assert [stands_for(kept["model"], each) for each in ("a-model", "another")] == [True, False]
    found = mark_in(in_name(name))
    assert (found and replace(found, key=stands_for(found.key, mark.key))) == (mark and replace(mark, key=True))
    assert in_name(name[:-1]) == in_name("nightly") == in_name(None) == {}
