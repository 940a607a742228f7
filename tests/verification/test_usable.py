"""The usable level and `collect`: tolerance, and downloads that go wrong."""

import json
from pathlib import Path

import pytest

from batch_sentinel import ProviderError, UsageError
from batch_sentinel.sandbox import Fault, Script

RESULTS = "output.*/content|results"


def downloads(account):
    return [call.path for call in account.calls if call.path.endswith(("/content", "/results"))]


def files(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_each_file_is_downloaded_once_and_nothing_is_kept_without_a_folder(world, provider, tmp_path):
    account = world.account(provider)
    verdict = world.verify(account.add(Script(failed=1, age=0)))
    assert (verdict.verdict, verdict.counts["errored"]) == ("FAILED", 1)
    assert len(downloads(account)) == len(set(downloads(account))) == {"openai": 3, "anthropic": 1}[provider]
    kept = {path.parent.name for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".yaml"}
    assert kept == {"history", "collected"}


def test_a_failed_verdict_names_the_inputs_that_would_let_it_pass_and_they_do(world, provider):
    batch = world.account(provider).add(Script(requests=300, answers={"truncated": 1, "refused": 1}))
    assert world.verify(batch, contract="succeeded")
    verdict = world.verify(batch)
    assert "0.667% unusable (limit 0%)" in verdict.message
    assert verdict.next_step.endswith("It would pass with accept=truncated,refused or with max_unusable_pct=0.667.")
    accepting = world.verify(batch, inputs={"accept": "truncated,refused"})
    tolerating = world.verify(batch, inputs={"max_unusable_pct": "0.667"})
    assert accepting
    assert tolerating
    assert "including 2 accepted (1 truncated, 1 refused)." in accepting.message
    assert "0.667% unusable (limit 0.667%)" in tolerating.message
    assert not world.verify(batch, inputs={"max_unusable_pct": 0.666})


def test_a_whole_file_with_990_of_1000_answers_has_ten_missing(world, provider):
    verdict = world.verify(world.account(provider).add(Script(requests=1000, answers={"missing": 10})))
    assert (verdict.verdict, verdict.counts["missing"]) == ("FAILED", 10)


def test_without_a_request_file_the_verdict_says_what_was_not_checked(world):
    batch = world.anthropic.add()
    assert {"request_ids", "request_schemas"} < set(world.verify(batch).not_checked)
    Path("requests.jsonl").write_bytes(batch.request_lines())
    assert "request_ids" not in world.verify(batch, requests="requests.jsonl").not_checked


def test_an_input_file_that_was_deleted_is_done_without_and_one_that_fails_is_not(world):
    batch = world.openai.add()
    world.openai.fail(Fault(status=404), path="input", times=2)
    verdict = world.verify(batch)
    assert (verdict.verdict, "request_ids" in verdict.not_checked) == ("VERIFIED", True)
    world.openai.fail(Fault(status=500), path="input", times=None)
    assert world.verify(batch).verdict == "UNVERIFIABLE"


def test_the_request_file_of_another_batch_is_pointed_out(world):
    batch = world.openai.add()
    Path("requests.jsonl").write_bytes(batch.request_lines().replace(b'"request-', b'"other-'))
    verdict = world.verify(batch, requests="requests.jsonl")
    assert verdict.verdict == "UNVERIFIABLE"
    assert "that any request file has this batch's ids" in verdict.next_step
    Path("requests.jsonl").write_bytes(batch.request_lines().replace(b'"request-', b'"other-', 9))
    verdict = world.verify(batch, requests="requests.jsonl")
    assert verdict.verdict == "FAILED"
    assert verdict.next_step.endswith("Check that the request file belongs to this batch.")


def breakages(batch):
    whole_lines = b"".join(batch.results.splitlines(keepends=True)[:5])
    return {
        "cut": Fault(cut=len(batch.results) // 2),
        "short, yet well framed": Fault(body=whole_lines),
        "ends inside a line": Fault(body=batch.results[:-20]),
        "empty": Fault(body=b""),
        "a web page": Fault(body=b"<html>\n" * 5000, headers={"Content-Type": "text/html"}),
        "partial content": Fault(status=206, body=whole_lines, headers={"x-should-retry": "true"}),
        "a 500": Fault(status=500),
    }


BREAKAGES = ["cut", "short, yet well framed", "ends inside a line", "empty", "a web page", "partial content", "a 500"]


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_download_that_breaks_off_is_fetched_again(world, provider, breakage):
    account = world.account(provider)
    batch = account.add()
    account.fail(breakages(batch)[breakage], path=RESULTS)
    assert world.verify(batch, out="out")
    assert files()["usable.jsonl"] == batch.results


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_a_download_that_never_completes_gives_no_verdict_and_spoils_no_earlier_results(world, breakage):
    batch = world.openai.add()
    world.collect(batch)
    earlier = files()
    world.openai.fail(breakages(batch)[breakage], path=RESULTS, times=None)
    verdict = world.verify(batch, out="out")
    assert (verdict.verdict, verdict.reason, verdict.counts) == ("UNVERIFIABLE", "evidence_unreadable", None)
    with pytest.raises(ProviderError, match="output file could not be read in full"):
        world.collect(batch)
    assert files() == earlier


@pytest.mark.parametrize("breakage", [name for name in BREAKAGES if not name.startswith("short")])
def test_a_download_that_never_completes_gives_no_verdict_without_a_stated_size_either(world, breakage):
    batch = world.anthropic.add()
    world.anthropic.fail(breakages(batch)[breakage], path=RESULTS, times=None)
    verdict = world.verify(batch, out="out")
    assert (verdict.verdict, verdict.counts, files()) == ("UNVERIFIABLE", None, {})


def test_results_that_are_no_longer_kept_are_missing_evidence(world, provider):
    account = world.account(provider)
    batch = account.add()
    account.fail(Fault(status=404), path="files|results", times=None)
    verdict = world.verify(batch)
    assert (verdict.verdict, verdict.counts) == ("UNVERIFIABLE", None)
    assert "may have deleted the file" in verdict.next_step


def test_answers_without_an_output_file_are_never_put_up_for_retry(world):
    batch = world.openai.add(Script(ending="cancelled", unrun=3, patch={"output_file_id": None}))
    assert world.verify(batch, out="out").counts is None
    with pytest.raises(ProviderError, match="but names no output file"):
        world.collect(batch)
    assert not Path("out/retry.jsonl").exists()


@pytest.mark.parametrize("ending", ["expired", "cancelled"])
def test_collect_yields_the_finished_part_of_a_batch_that_was_cut_short(world, provider, ending):
    batch = world.account(provider).add(Script(ending=ending, unrun=4))
    Path("requests.jsonl").write_bytes(batch.request_lines())
    collection = world.collect(batch, requests="requests.jsonl")
    assert (bool(collection), collection.counts["usable"], collection.counts[ending]) == (False, 6, 4)
    assert files()["retry.jsonl"].splitlines() == batch.request_lines().splitlines()[6:]
    assert world.collect(batch, inputs={"max_unusable_pct": 40})


def test_collect_does_not_wait(world):
    with pytest.raises(ProviderError, match="has not ended: it is in_progress"):
        world.collect(world.openai.add(Script(duration=None)))


def test_a_request_file_that_covers_half_the_batch_does_not_hide_the_other_half(world, provider):
    batch = world.account(provider).add(Script(answers={"missing": 5}))
    Path("requests.jsonl").write_bytes(b"".join(batch.request_lines().splitlines(keepends=True)[5:]))
    verdict = world.verify(batch, requests="requests.jsonl", inputs={"request_count": 10})
    assert (verdict.verdict, verdict.counts["usable"], verdict.counts["missing"]) == ("FAILED", 5, 5)
    assert "The provider counts 5 more requests than the request file has" in verdict.message
    assert not world.collect(batch, requests="requests.jsonl")


def test_a_retry_round_does_not_replace_the_answers_of_the_first(world):
    first = world.openai.add(Script(failed=2, error_code="server_error"))
    assert world.collect(first).batch_id == first.id
    earlier = files()
    with pytest.raises(UsageError, match="a separate folder"):
        world.collect(world.openai.add(Script(requests=2)), requests="out/retry.jsonl")
    assert files() == earlier


def test_a_result_file_that_is_not_jsonl_makes_no_request_missing(world):
    batch = world.openai.add()
    batch.results = json.dumps([json.loads(line) for line in batch.results.splitlines()]).encode()
    verdict = world.verify(batch, out="out")
    assert (verdict.verdict, files()) == ("UNVERIFIABLE", {})
    assert "No line of output.jsonl is a JSON object" in verdict.message


@pytest.mark.parametrize(
    "script",
    [
        Script(failed=10, error_message="Invalid prompt: Patient Jane Roe was flagged"),
        Script(ending="failed", error_message='Could not parse: {"content": "Patient Jane Roe'),
    ],
)
def test_a_prompt_in_a_providers_error_reaches_neither_slack_nor_a_receipt(world, provider, script):
    batch = world.account(provider).add(script)
    world.check(notify=True)
    for level in ("succeeded", "usable"):
        verdict = world.verify(batch, contract=level, receipt="receipt.json")
        assert "Jane" not in repr([verdict, world.slack.messages]) + Path("receipt.json").read_text()


FUNCTION = {"type": "function", "function": {"name": "extract", "parameters": {"type": "object"}}}
TOOL = {"name": "extract", "input_schema": {"type": "object"}}


@pytest.mark.parametrize(
    ("provider", "parameters", "outcome"),
    [
        ("openai", {"tools": [FUNCTION], "tool_choice": "required"}, "off_schema"),
        ("openai", {"tools": [FUNCTION], "tool_choice": FUNCTION}, "off_schema"),
        ("openai", {"tools": [FUNCTION], "tool_choice": "auto"}, "usable"),
        ("openai", {"tools": [FUNCTION, {"type": "web_search"}], "tool_choice": "required"}, "usable"),
        ("anthropic", {"tools": [TOOL], "tool_choice": {"type": "tool", "name": "extract"}}, "off_schema"),
        ("anthropic", {"tools": [TOOL], "tool_choice": {"type": "auto"}}, "usable"),
        ("anthropic", {"tools": [{"name": "web_search"}], "tool_choice": {"type": "any"}}, "usable"),
    ],
)
def test_text_is_no_answer_where_a_tool_call_was_forced(world, provider, parameters, outcome):
    batch = world.account(provider).add(Script(requests=1))
    request = json.loads(batch.request_lines())
    request["body" if provider == "openai" else "params"] |= parameters
    Path("requests.jsonl").write_text(json.dumps(request))
    assert world.collect(batch, requests="requests.jsonl").counts[outcome] == 1
