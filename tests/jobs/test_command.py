import shlex
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Fault, Script
from lab.ogx import Ogx
from lab.processes import poll
from tests.jobs.request_files import request, request_file, write
from tests.providers.request_lines import file_for


def test_a_bad_file_is_refused_before_any_call(command, live_world):
    account = live_world.openai
    finished = command("submit", write(request("anthropic", "a"), *[request("openai", "b")] * 2), "--json")
    assert (finished.status, finished.json["batch_id"], account.calls) == (2, None, [])
    assert [(each["line"], each["code"]) for each in finished.json["problems"]] == [
        (1, "wrong_provider"),
        (3, "duplicate_id"),
    ]


def test_a_file_from_windows_goes_up_clean_and_is_the_same_job(command, live_world, provider):
    account, clean = live_world.account(provider), request_file(provider, prompt="é\u2028")
    Path("windows.jsonl").write_bytes(b"\xef\xbb\xbf" + clean.read_bytes().replace(b"\n", b"\r\n \r\n").rstrip())
    first, second = (command("submit", path, "--json").json for path in ("windows.jsonl", clean))
    (batch,) = account.created
    assert (first["status"], second["status"], second["batch_id"]) == ("SUBMITTED", "ADOPTED", batch.id)
    assert [each.prompt for each in batch.requests()] == ["é\u2028"] * 3


def test_both_apis_of_ogx_take_a_submission_and_the_printed_command_verifies_it(command, live_world, tmp_path):
    with Ogx(tmp_path / "ogx") as ogx:
        live_world.account("openai", base_url=f"{ogx.url}/v1")
        live_world.account("anthropic", base_url=ogx.url)
        for provider in ("openai", "anthropic"):
            submitted, adopted = (command("submit", request_file(provider, model=ogx.model)) for _ in range(2))
            assert (submitted.out.split()[0], adopted.out.split()[0]) == ("SUBMITTED", "ADOPTED")
            verify = [*shlex.split(adopted.out.splitlines()[-1])[1:], "--once", "--json"]
            poll(lambda verify=verify: command(*verify).status != 1, seconds=60)
            verdict = command(*verify).json
            assert (verdict["verdict"], verdict["account"], verdict["not_checked"]) == ("VERIFIED", provider, [])


def test_the_printed_command_gives_the_right_verdict_from_another_folder(command, live_world, monkeypatch):
    live_world.anthropic.next_scripts.append(Script(duration=0, id="batches/a"))
    wanted = {"format": {"type": "json_schema", "schema": {"type": "object", "required": ["absent"]}}}
    write(request("anthropic", "a", output_config=wanted), name="it's $here.jsonl")
    printed = command("submit", "it's $here.jsonl").out.splitlines()[-1]
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    monkeypatch.setenv("XDG_STATE_HOME", str(Path.cwd()))
    verdict = command(*shlex.split(printed)[1:], "--once", "--json").json
    assert (verdict["verdict"], verdict["counts"]["off_schema"]) == ("FAILED", 1)


def test_an_unknown_outcome_exits_3_and_can_be_answered(command, live_world):
    account, file = live_world.anthropic, request_file("anthropic")
    account.fail(Fault(drop="after"), method="POST")
    unknown = command("submit", file, "--json")
    assert (unknown.status, unknown.json["candidates"]) == (3, [account.created[0].id])
    assert command("submit", file, "--again", "--json").json["batch_id"] == account.created[1].id


def test_two_accounts_that_fit_are_not_guessed_between(command, live_world):
    first, second, file = live_world.openai, live_world.account("openai", "second"), request_file("openai")
    finished = command("submit", file)
    assert (finished.status, "fits openai, second" in finished.err) == (64, True)
    assert command("submit", file, "--account", "second").status == 0
    assert (first.calls, len(second.created)) == ([], 1)


@pytest.mark.parametrize("other", ["azure_openai", "groq", "mistral", "together", "xai"])
def test_neither_a_model_nor_a_url_picks_among_accounts_that_take_one_shape(command, live_world, other):
    accounts = live_world.openai, live_world.account(other)
    for provider in ("openai", other):
        finished = command("submit", file_for(provider))
        assert (finished.status, f"fits openai, {other}" in finished.err) == (64, True)
    assert [each.calls for each in accounts] == [[], []]


def test_the_one_account_that_takes_the_shape_is_found_and_its_own_rules_apply(command, live_world):
    anthropic, gemini, groq = map(live_world.account, ("anthropic", "gemini", "groq"))
    mixed = write(request("openai", "a", model="one"), request("openai", "b", model="another"))
    assert command("submit", mixed, "--json").json["account"] == "groq"
    assert command("submit", file_for("gemini"), "--model", "models/gemini-2.5-pro").status == 0
    assert (anthropic.calls, len(groq.created), gemini.created[0].model) == ([], 1, "gemini-2.5-pro")


def test_lines_that_fit_no_account_go_nowhere(command, live_world):
    accounts = live_world.openai, live_world.anthropic
    finished = command("submit", file_for("gemini"))
    assert (finished.status, "shaped for Gemini, which fits no account" in finished.err) == (64, True)
    assert [each.calls for each in accounts] == [[], []]


def test_a_provider_without_a_submission_says_so(command, live_world, monkeypatch):
    monkeypatch.setattr(type(PROVIDERS["groq"]), "submission", None)
    account, file = live_world.account("groq"), request_file("openai")
    for finished in (command("submit", file), command("preflight", file, "--provider", "groq")):
        assert (finished.status, "cannot submit to Groq" in finished.err) == (64, True)
    assert account.calls == []


def test_the_pipeline_and_the_metadata_go_on_the_batch(command, live_world):
    account = live_world.openai
    live_world.configure(pipelines={"reviews": {"match": {"metadata": {"pipeline": "reviews"}}}})
    assert "no pipeline named 'review'" in command("submit", request_file("openai"), "--pipeline", "review").err
    assert command("submit", request_file("openai"), "--pipeline", "reviews", "--metadata", "team=a=b").status == 0
    (batch,) = account.created
    assert batch.script.metadata.items() >= {"pipeline": "reviews", "team": "a=b"}.items()


def test_the_command_for_a_retry_names_the_model_that_the_lines_lack(command, live_world):
    account = live_world.account("mistral")
    account.next_scripts.append(Script(duration=0, ending="expired", unrun=1))
    sent = command("submit", file_for("mistral"), "--model", "ministral-8b-latest", "--json").json
    printed = command("collect", sent["batch_id"], "--out", "out").out
    assert command(*shlex.split(printed.partition("batch-sentinel ")[2].splitlines()[0])).status == 0
    assert [(each.model, each.script.requests) for each in account.created][1:] == [("ministral-8b-latest", 1)]


def test_the_function_is_true_only_with_a_batch_and_has_a_short_repr(world):
    account = world.openai
    sent, refused = (
        batch_sentinel.submit(request_file("openai", count), key="a", secrets=world.secrets) for count in (2, 3)
    )
    assert (bool(sent), repr(sent)) == (True, f"<Submission SUBMITTED {account.created[0].id} (created)>")
    assert (bool(refused), repr(refused)) == (False, "<Submission REFUSED (key_has_other_content)>")


@pytest.mark.parametrize(
    "options",
    [
        *(("--key", key) for key in (" ", "a\nb", "k" * 201)),
        ("--adopt", "../x"),
        ("--again", "--adopt", "b"),
        *(("--metadata", pair) for pair in ("team", "team=", "batch_sentinel_key=a")),
        ("--model", "two words"),
    ],
)
def test_a_wrong_call_sends_nothing(command, live_world, options):
    account = live_world.openai
    assert (command("submit", request_file("openai"), *options).status, account.calls) == (64, [])


def test_nothing_is_created_where_no_record_can_be_kept(command, live_world):
    account = live_world.anthropic
    Path("state").write_text("a file")
    finished = command("submit", request_file("anthropic"))
    assert (finished.status, "XDG_STATE_HOME" in finished.err, account.calls) == (64, True, [])
