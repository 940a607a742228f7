import shlex
from pathlib import Path

import pytest

from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Fault, Script
from lab.ogx import Ogx
from lab.processes import poll
from tests.jobs.request_files import request, request_file, write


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


@pytest.mark.parametrize("other", [name for name, provider in PROVIDERS.items() if not provider.submission])
def test_other_providers_are_out_of_scope_and_no_file_goes_to_openai_in_their_place(command, live_world, other):
    account, file = live_world.account(other), request_file("openai")
    alone = command("submit", file)
    openai = live_world.openai
    for finished in (
        alone,
        command("submit", file, "--account", other),
        command("preflight", file, "--provider", other),
    ):
        assert (finished.status, "cannot submit to" in finished.err) == (64, True)
    ambiguous = PROVIDERS[other].line_format.owns({"custom_id": "a", "body": {}})  # It takes OpenAI's lines too.
    assert (command("submit", file).status, len(openai.created)) == ((64, 0) if ambiguous else (0, 1))
    assert account.calls == []


@pytest.mark.parametrize(
    "options",
    [("--key", " "), ("--key", "a\nb"), ("--key", "k" * 201), ("--adopt", "../x"), ("--again", "--adopt", "b")],
)
def test_a_wrong_call_sends_nothing(command, live_world, options):
    account = live_world.openai
    assert (command("submit", request_file("openai"), *options).status, account.calls) == (64, [])


def test_nothing_is_created_where_no_record_can_be_kept(command, live_world):
    account = live_world.anthropic
    Path("state").write_text("a file")
    finished = command("submit", request_file("anthropic"))
    assert (finished.status, "XDG_STATE_HOME" in finished.err, account.calls) == (64, True, [])
