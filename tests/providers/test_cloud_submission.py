"""What submission to Bedrock and Vertex AI has beyond the scenarios of every provider."""

import gzip
import json
from functools import partial
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel.jobs import submitter
from batch_sentinel.jobs.preflight import preflight
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.task import forms
from tests.providers.request_lines import MODELS, file_for, write

CLAUDE = {"max_tokens": 50, "messages": [{"role": "user", "content": "Hello"}]}
ON_BEDROCK, ON_VERTEX = (CLAUDE | {"anthropic_version": each} for each in ("bedrock-2023-05-31", "vertex-2023-10-16"))
CONVERSE = {"messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
GEMINI = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}
NOVA, LLAMA, TITAN = "amazon.nova-lite-v1:0", "meta.llama3-3-70b-instruct-v1:0", "amazon.titan-embed-text-v2:0"
SCHEMA = {"type": "object", "required": ["a"]}
both = pytest.mark.parametrize("provider", ["bedrock", "vertex"])


@pytest.fixture
def account(world, provider):
    return world.account(provider)


@pytest.fixture
def submit(world, account, provider):
    def run(file=None, **options):
        options = {"model": MODELS[provider], "secrets": world.secrets, "clock": world.clock} | options
        return batch_sentinel.submit(file or file_for(provider), **options)

    return run


def lines_of(provider, body, id_member=None, count=100):
    submission = PROVIDERS[provider].submission
    named = id_member or submission.id_member
    return write(*({named: f"r{number}", submission.parameters_member: body} for number in range(count)))


def uploads(account):
    return [call for call in account.calls if call.method == "PUT" or "uploadType" in call.query]


@pytest.mark.parametrize(
    ("provider", "model", "body", "id_member", "created"),
    [
        ("bedrock", NOVA, CONVERSE, None, {"modelId": NOVA, "modelInvocationType": None}),
        ("bedrock", LLAMA, CONVERSE, None, {"modelInvocationType": "Converse"}),
        ("bedrock", MODELS["bedrock"], CONVERSE, None, {"modelInvocationType": "Converse"}),
        ("bedrock", LLAMA, {"prompt": "Hello"}, None, {"modelInvocationType": None}),
        ("bedrock", TITAN, {"inputText": "Hello", "dimensions": 256}, None, {"modelInvocationType": None}),
        (
            "vertex",
            "claude-haiku-4-5",
            ON_VERTEX,
            "custom_id",
            {"model": "publishers/anthropic/models/claude-haiku-4-5"},
        ),
        (
            "vertex",
            "publishers/google/models/gemini-embedding-001",
            {"content": {"parts": [{"text": "Hello"}]}},
            None,
            {"model": "publishers/google/models/gemini-embedding-001"},
        ),
    ],
)
def test_each_family_is_submitted_and_can_be_verified_from_its_outline_alone(
    world, account, provider, submit, model, body, id_member, created
):
    sent = submit(file := lines_of(provider, body, id_member), model=model)
    (batch,) = account.created
    assert {name: batch.creation.get(name) for name in created} == created
    file.unlink()
    account.delete(batch.input_file_id)
    verdict = world.verify(batch, started_at=sent.started_at, inputs=sent.intent)
    assert (verdict.verdict, verdict.results.ids_checked, verdict.results.from_outline) == ("VERIFIED", True, True)


@pytest.mark.parametrize("provider", ["bedrock"])
def test_an_outline_keeps_the_forced_tool_of_converse_and_no_description(world, account, submit):
    tool = {"toolSpec": {"name": "f", "description": "Private", "inputSchema": {"json": SCHEMA}}}
    submit(file := lines_of("bedrock", CONVERSE | {"toolConfig": {"tools": [tool], "toolChoice": {"any": {}}}}))
    file.unlink()
    account.delete(account.created[0].input_file_id)
    assert world.verify(account.created[0]).results.counts["off_schema"] == 100
    (outline,) = Path("state").rglob("*.gz")
    assert b"Private" not in gzip.decompress(outline.read_bytes())


@pytest.mark.parametrize(
    ("provider", "model", "body", "id_member", "code"),
    [
        ("bedrock", MODELS["bedrock"], CLAUDE, None, "invalid_version"),
        ("bedrock", MODELS["bedrock"], ON_VERTEX, None, "invalid_version"),
        ("bedrock", MODELS["bedrock"], ON_BEDROCK | {"modelId": "m"}, None, "unsupported_parameter"),
        ("bedrock", MODELS["bedrock"], ON_BEDROCK | {"max_tokens": None}, None, "invalid_max_tokens"),
        ("bedrock", MODELS["bedrock"], ON_BEDROCK, "custom_id", "missing_id"),
        ("bedrock", NOVA, {"messages": CLAUDE["messages"]}, None, "invalid_message"),
        ("bedrock", NOVA, CONVERSE | {"system": "Be brief"}, None, "invalid_message"),
        ("bedrock", NOVA, CONVERSE | {"max_tokens": 50}, None, "unsupported_parameter"),
        ("bedrock", NOVA, {"messages": [{"role": "system", "content": [{"text": "A"}]}]}, None, "invalid_role"),
        ("bedrock", TITAN, {"inputText": ""}, None, "invalid_input"),
        ("bedrock", "mistral.mistral-large-2402-v1:0", {"prompt": "Hello"}, None, "unknown_model_family"),
        ("bedrock", NOVA, ON_BEDROCK, None, "wrong_family"),
        ("bedrock", f"us.{LLAMA}", ON_BEDROCK, None, "wrong_family"),
        ("bedrock", MODELS["bedrock"], {"inputText": "Hello"}, None, "wrong_family"),
        ("bedrock", MODELS["bedrock"], CONVERSE | {"schemaVersion": "messages-v1"}, None, "wrong_family"),
        ("bedrock", TITAN, CONVERSE, None, "wrong_family"),
        ("vertex", "claude-haiku-4-5", CLAUDE, "custom_id", "invalid_version"),
        ("vertex", "claude-haiku-4-5", ON_VERTEX, "key", "missing_id"),
        ("vertex", "claude-haiku-4-5", GEMINI, "key", "wrong_family"),
        ("vertex", "gemini-2.5-flash", ON_VERTEX, "custom_id", "wrong_family"),
        ("vertex", "gemini-2.5-flash", {"contents": "Hello"}, "key", "invalid_message"),
    ],
)
def test_a_line_that_would_fail_or_could_not_be_checked_is_refused(provider, model, body, id_member, code):
    found = preflight(lines_of(provider, body, id_member), PROVIDERS[provider].submission, model=model)
    assert found.problem_counts == {code: 100}


def test_claudes_lines_for_vertex_are_recognised_and_need_unique_ids():
    found = preflight(write(*[{"custom_id": "a", "request": ON_VERTEX}] * 2), model="claude-haiku-4-5")
    assert (found.provider, found.problem_counts) == ("vertex", {"duplicate_id": 1})


@pytest.mark.parametrize(
    ("provider", "body", "path"),
    [
        ("bedrock", ON_BEDROCK, ("max_tokens",)),
        ("bedrock", CONVERSE, ("inferenceConfig", "maxTokens")),
        ("bedrock", CONVERSE | {"inferenceConfig": {"max_new_tokens": 9}}, ("inferenceConfig", "max_new_tokens")),
        ("bedrock", {"prompt": "Hello"}, ("max_gen_len",)),
        ("bedrock", {"inputText": "Hello"}, None),
        ("vertex", ON_VERTEX, ("max_tokens",)),
        ("vertex", GEMINI, ("generationConfig", "maxOutputTokens")),
    ],
)
def test_each_family_has_its_limit_on_tokens(provider, body, path):
    assert PROVIDERS[provider].submission.token_limit_at({}, body) == path


@pytest.mark.parametrize("provider", ["bedrock"])
def test_too_few_records_are_refused_before_any_call_and_never_padded(account, submit):
    refused = submit(lines_of("bedrock", ON_BEDROCK, count=99))
    assert ([each.code for each in refused.problems], account.calls) == (["too_few_requests"], [])


@pytest.mark.parametrize(
    ("provider", "setting"), [("bedrock", "role_arn"), ("bedrock", "bucket"), ("vertex", "bucket")]
)
def test_a_missing_setting_is_named_before_anything_is_uploaded(world, account, provider, submit, command, setting):
    world.account(provider, **{setting: None})
    with pytest.raises(batch_sentinel.UsageError, match=f"needs `{setting}`"):
        submit()
    done = command("run", file_for(provider), "--model", MODELS[provider], "--out", "out", "--dry-run")
    assert (done.status, f"needs `{setting}`" in done.err, account.calls) == (64, True, [])


@both
@pytest.mark.parametrize("cause", ["was denied", "bucket does not exist"])
def test_a_wrong_bucket_is_named_and_the_api_is_not_blamed(account, provider, submit, cause):
    account.denied.add(account.settings["bucket"]) if cause == "was denied" else account.buckets.clear()
    refused = submit()
    assert (refused.reason, account.created) == ("upload_failed", [])
    assert (cause in refused.message, account.base_url in refused.message) == (True, False)
    wanted = {"bedrock": "s3:PutObject", "vertex": "storage.objects.create"}[provider]
    assert (wanted if cause == "was denied" else "Cannot write") in refused.message


@both
def test_a_create_call_that_is_denied_names_the_permission(account, provider, submit):
    account.fail(Fault(status=403), method="POST", path="(-job|Jobs)$", times=None)
    assert PROVIDERS[provider].sign_in.access_to_submit in submit().message


@both
def test_a_refused_attempt_uploads_nothing_again_and_each_batch_has_its_own_folder(account, submit):
    account.queue_limit = 10
    assert [submit().status for _ in range(3)] == ["REFUSED"] * 3
    account.queue_limit = None
    assert (submit().status, len(uploads(account))) == ("SUBMITTED", 1)
    assert submit(again=True).status == "SUBMITTED"
    folders = {each.input_file_id.removesuffix("requests.jsonl") for each in account.created}
    assert {each.output_uri for each in account.created} == {f"{each}results/" for each in folders}
    assert len(folders) == 2


@pytest.mark.parametrize("provider", ["bedrock"])
def test_of_two_machines_that_race_past_every_listing_bedrock_takes_one(account, submit, monkeypatch):
    send = submitter.Submitter.send

    def send_after_a_rival(self):
        with monkeypatch.context() as rival:
            rival.setattr(submitter.Submitter, "send", send)
            rival.setenv("XDG_STATE_HOME", str(Path("rival").resolve()))
            self.clock.sleep(5)
            assert submit(key="a").status == "SUBMITTED"
        return send(self)

    monkeypatch.setattr(submitter.Submitter, "send", send_after_a_rival)
    assert submit(key="a").status == "REFUSED"
    assert [submit(key="a").batch_id] == [batch.id for batch in account.created]


@pytest.mark.parametrize("provider", ["bedrock"])
@pytest.mark.parametrize("key", ["nightly/2026-03-01", "\u65e5\u5831", "k" * 200])
def test_any_key_gives_a_valid_job_name_that_starts_with_what_it_can(account, submit, key):
    assert submit(key=key).status == "SUBMITTED"
    assert account.created[0].creation["jobName"].startswith(key[:7] if key.isascii() else "")


@pytest.mark.parametrize("provider", ["vertex"])
def test_metadata_that_fits_a_label_becomes_one(account, submit):
    submit(metadata={"team": "search", "Owner": "Jane Roe"})
    assert account.created[0].creation["labels"].keys() == {"team", "batch_sentinel_work"}


@pytest.mark.parametrize("provider", ["vertex"])
def test_a_job_that_fails_on_a_quota_is_a_full_queue(account, submit):
    account.next_scripts.append(Script(ending="failed", duration=0, patch={"error": {"code": 8, "message": "Quota"}}))
    assert [submit().reason for _ in range(2)] == ["created", "queue_full"]


@pytest.fixture
def run(world, account, provider):
    def run(file, **options):
        options = {"model": MODELS[provider], "secrets": world.secrets, "clock": world.clock} | options
        return batch_sentinel.run(file, **{"out": "out"} | options)

    return run


def sizes(account):
    return [batch.script.requests for batch in account.created]


@pytest.mark.parametrize("provider", ["bedrock"])
@pytest.mark.parametrize(("count", "options"), [(350, {"max_batch_requests": 160}), (230, {"trial": 120})])
def test_no_part_of_a_job_is_left_too_small_for_bedrock(account, run, count, options):
    assert run(file_for("bedrock", count), **options)
    assert (sum(sizes(account)), min(sizes(account)) >= 100) == (count, True)


@pytest.mark.parametrize("provider", ["bedrock"])
def test_a_trial_that_would_strand_the_rest_is_refused(account, run):
    assert (run(file_for("bedrock", 230), trial=150).reason, account.created) == ("too_few_requests", [])


@pytest.mark.parametrize("provider", ["bedrock"])
def test_a_retry_round_that_is_too_small_is_neither_sent_nor_padded_and_the_verdict_says_so(account, run):
    account.default_script = Script(duration=0, answers={"empty": 3})
    verdict = run(file_for("bedrock"), retries=2)
    assert (verdict.verdict, sizes(account)) == ("FAILED", [100])
    assert "left 3 requests unsent" in verdict.message
    assert len(Path("out/retry.jsonl").read_bytes().splitlines()) == 3


@pytest.mark.parametrize("provider", ["bedrock"])
def test_no_advice_leads_to_a_batch_that_is_too_small(world, account, run):
    account.default_script = Script(duration=0, answers={"truncated": 3})
    step = run(file_for("bedrock")).next_step
    assert ("too few for a batch of 100" in step, "--raise-max-tokens" in step) == (True, False)
    planned = partial(run, file_for("bedrock", 250), out="other", key="other")
    highest = planned(dry_run=True).highest_usd
    assert planned(budget=highest / 10).next_step.endswith("with a higher --budget.")
    assert "about 150 would fit" in planned(budget=highest * 0.9).next_step


@pytest.mark.parametrize("provider", ["bedrock"])
def test_a_job_names_the_model_that_its_key_was_used_with(account, run):
    assert run(file_for("bedrock"), key="k")
    assert (
        f"these lines with the model {MODELS['bedrock']}"
        in run(file_for("bedrock"), key="k", model="anthropic.claude-x").message
    )


@pytest.mark.parametrize("provider", ["bedrock"])
def test_a_job_waits_for_a_quota_of_jobs(account, run):
    account.max_unfinished, account.default_script = 2, Script(duration=5)
    assert run(file_for("bedrock", 1_000), max_batch_requests=200)
    assert sum(sizes(account)) == 1_000


@pytest.mark.parametrize(
    ("provider", "model", "body", "id_member", "limit"),
    [
        ("vertex", "claude-haiku-4-5", ON_VERTEX, "custom_id", '"max_tokens":900'),
        ("bedrock", LLAMA, CONVERSE, None, '"inferenceConfig":{"maxTokens":900}'),
    ],
)
def test_a_job_retries_truncated_answers_in_the_form_of_their_family(
    account, provider, run, model, body, id_member, limit
):
    account.next_scripts.append(Script(duration=0, answers={"truncated": 100}))
    assert run(lines_of(provider, body, id_member, 120), model=model, retries=1, raise_max_tokens=900)
    first, second = account.created
    assert limit.encode() in second.request_lines()
    assert first.creation.get("modelInvocationType") == second.creation.get("modelInvocationType")
    assert len(Path("out/usable.jsonl").read_bytes().splitlines()) == 120


@pytest.mark.parametrize("provider", ["vertex"])
def test_a_job_is_joined_even_if_vertex_does_not_repeat_the_keys(account, run, monkeypatch):
    monkeypatch.setattr(account.batch_type, "repeats_ids", False)
    account.next_scripts.append(Script(duration=0, answers={"empty": 2}))
    assert run(file_for("vertex", 6), max_batch_requests=3, retries=1)
    assert sorted(json.loads(line)["key"] for line in Path("out/usable.jsonl").read_text().splitlines()) == [
        f"r{number}" for number in range(6)
    ]


def test_a_model_that_does_not_show_its_family_is_not_compared():
    profile = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"
    assert preflight(lines_of("bedrock", ON_BEDROCK), model=profile).problems == []


def test_a_missing_model_is_one_problem_and_a_stray_one_is_a_problem_of_its_line():
    assert preflight(lines_of("bedrock", ON_BEDROCK)).problem_counts == {"missing_model": 1}
    bodies = [ON_BEDROCK | {"model": "x"}, *[ON_BEDROCK] * 99]
    file = write(*({"recordId": f"r{number}", "modelInput": body} for number, body in enumerate(bodies)))
    assert {problem.line for problem in preflight(file, model=MODELS["bedrock"]).problems} == {1}


@both
def test_the_reason_for_a_refused_create_call_is_shown_whole(account, submit):
    said = "1 validation error detected: Value 'claude haiku' at 'modelId' cannot be assumed by Bedrock"
    account.fail(Fault(status=400, body=json.dumps({"message": said}).encode()), method="POST", path="(-job|Jobs)$")
    assert said in submit().message


@pytest.mark.parametrize(
    ("provider", "url", "in_create"),
    [
        ("openai", "https://api.openai.com/v1", False),
        ("azure_openai", "https://acme.openai.azure.com/openai/v1", False),
        ("openai", "https://llm.example.com/v1", True),
        *((name, PROVIDERS[name].base_url, True) for name in ("anthropic", "gemini", "mistral", "together", "xai")),
    ],
)
def test_errors_are_screened_wherever_the_call_may_have_read_the_requests(provider, url, in_create):
    may_quote = PROVIDERS[provider].submission.may_quote_requests
    assert (may_quote(url, in_upload=True), may_quote(url, in_upload=False)) == (True, in_create)


@pytest.mark.parametrize(
    ("provider", "permission"),
    [("bedrock", "bedrock:StopModelInvocationJob"), ("vertex", "aiplatform.batchPredictionJobs.cancel")],
)
def test_a_cancel_that_is_denied_names_its_permission(live_world, command, provider, permission):
    account = live_world.account(provider)
    batch = account.add(Script(duration=10**6))
    account.fail(Fault(status=403), method="POST", times=None)
    done = command("cancel", batch.id, "--yes")
    assert (permission in done.out + done.err, "secret must be" in done.out + done.err) == (True, False)


@pytest.mark.parametrize("provider", ["bedrock"])
def test_a_quota_of_jobs_does_not_advise_more_jobs(account, submit):
    account.queue_limit = 10
    message = submit().message
    assert ("higher quota" in message, "split" in message) == (True, False)


@pytest.mark.parametrize("provider", ["vertex"])
def test_a_wrong_project_is_not_blamed_on_an_id(world, account, submit):
    world.account("vertex", project="wrong")
    assert "Check the `project` and `region`" in submit().message


@pytest.mark.parametrize(
    ("provider", "name"),
    [
        ("bedrock", "arn:aws:bedrock:eu-west-9:123456789012:model-invocation-job/abcdefghijkl"),
        ("vertex", "projects/{project}/locations/europe-west9/batchPredictionJobs/1"),
        ("vertex", "projects/another/locations/{region}/batchPredictionJobs/1"),
        ("vertex", "projects/987/locations/{region}/batchPredictionJobs/1"),
    ],
)
def test_a_name_of_another_region_or_project_is_answered_at_once(world, account, name):
    account.add()
    world.openai.add()
    start = world.clock.now()
    verdict = batch_sentinel.verify(name.format(**account.settings), secrets=world.secrets, clock=world.clock)
    assert (verdict.verdict, verdict.reason, world.clock.now() - start) == ("UNVERIFIABLE", "batch_not_found", 0)


@pytest.mark.parametrize("provider", ["vertex"])
def test_an_unsent_request_to_claude_is_rejected_under_its_custom_id(account, run):
    account.default_script = Script(duration=0, answers={"empty": 2})
    run(lines_of("vertex", ON_VERTEX, "custom_id", 6), model="claude-haiku-4-5", trial=2, retries=0)
    rejected = [json.loads(line) for line in Path("out/rejected.jsonl").read_text().splitlines()]
    assert [each.get("custom_id") for each in rejected if each.get("reason") == "not_sent"] == ["r2", "r3", "r4", "r5"]


@both
def test_a_missing_model_is_asked_for_in_the_terms_of_each_front_end(submit):
    message = submit(model=None).message
    assert ("with --model" in message, 'in "Model" (model)' in forms.with_model_field(message)) == (True, True)
