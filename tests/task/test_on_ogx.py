"""The flows' steps against OGX, a batch server that is not ours, on batches that the official SDKs submitted."""

import json
import time

import anthropic
import openai
import pytest

from batch_sentinel.clock import VirtualClock
from lab.ogx import Ogx
from lab.processes import poll
from lab.stub_model import ENOUGH_TOKENS
from tests.jobs.request_files import request, write
from tests.task.flows import batch_job_sentinel, batch_verify

PROMPTS = {
    "clean": ["one", "two", "three"],
    "mixed": ["one", "FAIL", "CUT", "SLEEP 0.1"],
    "cancelled": ["SLEEP 20"] * 4,
}


def bodies(ogx, prompts):
    for number, prompt in enumerate(prompts):
        yield f"r{number}", {"model": ogx.model, "max_tokens": 50, "messages": [{"role": "user", "content": prompt}]}


def submit_to_openai(ogx):
    line = {"method": "POST", "url": "/v1/chat/completions"}
    files = {
        name: "".join(
            json.dumps({"custom_id": each, **line, "body": body}) + "\n" for each, body in bodies(ogx, prompts)
        )
        for name, prompts in PROMPTS.items()
    }
    with openai.OpenAI(base_url=f"{ogx.url}/v1", api_key="any") as client:
        ids = {}
        for name, text in (files | {"invalid": files["clean"] + "{not json\n"}).items():
            file = client.files.create(file=(f"{name}.jsonl", text.encode()), purpose="batch")
            ids[name] = client.batches.create(input_file_id=file.id, endpoint=line["url"], completion_window="24h").id
        poll(lambda: client.batches.retrieve(ids["cancelled"]).status == "in_progress", seconds=60)
        client.batches.cancel(ids["cancelled"])
        poll(
            lambda: all(batch.status in ("completed", "failed", "cancelled") for batch in client.batches.list()),
            seconds=90,
        )
    return ids


def submit_to_anthropic(ogx):
    with anthropic.Anthropic(base_url=ogx.url, api_key="any") as client:
        batches, ids = client.messages.batches, {}
        for name, prompts in (PROMPTS | {"invalid": ["one"]}).items():
            unknown_model = {"model": "nope"} if name == "invalid" else {}
            requests = [{"custom_id": each, "params": body | unknown_model} for each, body in bodies(ogx, prompts)]
            ids[name] = batches.create(requests=requests).id
            if name == "cancelled":
                batches.cancel(ids[name])
        poll(lambda: all(batch.processing_status == "ended" for batch in batches.list()), seconds=90)
    return ids


@pytest.fixture(scope="module")
def ogx(tmp_path_factory):
    with Ogx(tmp_path_factory.mktemp("ogx")) as server:
        yield server, {"openai": submit_to_openai(server), "anthropic": submit_to_anthropic(server)}


@pytest.fixture
def batches(world, ogx):
    server, ids = ogx
    world.clock = VirtualClock(time.time())  # OGX keeps real time.
    world.account("openai", base_url=f"{server.url}/v1")
    world.account("anthropic", base_url=server.url)
    return ids


def test_as_the_sdks_see_it_the_last_message_picks_the_outcome_of_a_request(ogx):
    server, ids = ogx
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="any") as client:
        output = client.files.content(client.batches.retrieve(ids["openai"]["mixed"]).output_file_id)
        results = [json.loads(line) for line in output.text.splitlines()]
    reasons = {r["custom_id"]: json.loads(r["response"]["body"])["choices"][0]["finish_reason"] for r in results}
    assert reasons == {"r0": "stop", "r2": "length", "r3": "stop"}
    with anthropic.Anthropic(base_url=server.url, api_key="any") as client:
        kinds = {
            line.custom_id: line.result.type for line in client.messages.batches.results(ids["anthropic"]["mixed"])
        }
    assert kinds == {"r0": "succeeded", "r1": "errored", "r2": "succeeded", "r3": "succeeded"}


def test_the_sentinel_judges_both_apis(world, batches):
    run = batch_job_sentinel(world, {})
    summary, names = run["summary"], {found: name for ids in batches.values() for name, found in ids.items()}
    assert (run["status"], summary["batches"], summary["requests"], summary["failed_requests"]) == (
        "CRITICAL",
        8,
        15,
        3,
    )
    assert {(each["account"], names.get(each.get("batch_id")), each["rule"]) for each in summary["findings"]} == {
        ("openai", "invalid", "batch_failed"),
        ("openai", None, "pool_failed_requests_critical"),
        ("anthropic", "invalid", "all_requests_failed"),
    }
    assert "invalid_json_line, line 4" in run["sent"]["text"]


@pytest.mark.parametrize(
    ("api", "name", "verdict", "reason", "counts"),
    [
        ("openai", "clean", "VERIFIED", "all_conditions_hold", {"usable": 3}),
        ("openai", "mixed", "FAILED", "results_within_tolerance", {"usable": 2, "errored": 1, "truncated": 1}),
        ("openai", "invalid", "FAILED", "terminal_failure", {}),
        ("openai", "cancelled", "CONTRADICTED", "cancelled", {"cancelled": 4}),
        ("anthropic", "clean", "VERIFIED", "all_conditions_hold", {"usable": 3}),
        ("anthropic", "mixed", "FAILED", "results_within_tolerance", {"usable": 2, "errored": 1, "truncated": 1}),
        ("anthropic", "invalid", "FAILED", "results_within_tolerance", {"errored": 1}),
        ("anthropic", "cancelled", "FAILED", "requests_cancelled", {"cancelled": 4}),
    ],
)
def test_each_batch_gets_its_verdict(world, batches, api, name, verdict, reason, counts):
    outputs = batch_verify(world, batches[api][name], account=api)
    assert (outputs["verdict"], outputs["reason"]) == (verdict, reason)
    assert {outcome: count for outcome, count in (outputs["counts"] or {}).items() if count} == counts


def test_the_succeeded_level_takes_an_error_file_of_no_bytes_as_empty(world, batches):
    runs = [batch_verify(world, batches["openai"][name], contract="succeeded") for name in ("clean", "mixed")]
    assert [run["reason"] for run in runs] == ["all_conditions_hold", "batch_no_request_failed"]


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_within_the_tolerance_a_mixed_batch_yields_its_usable_answers(world, batches, api):
    outputs = batch_verify(world, batches[api]["mixed"], max_unusable_pct=50)
    usable = {json.loads(line)["custom_id"] for line in outputs["files"]["usable.jsonl"].splitlines()}
    assert (outputs["verdict"], usable) == ("VERIFIED", {"r0", "r3"})


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_on_the_command_line_a_job_of_several_batches_and_a_retry_is_verified(live_world, command, ogx, api):
    server, _ = ogx
    live_world.account(api, base_url=server.url + "/v1" * (api == "openai"))
    write(*(request(api, f"r{n}", prompt, server.model) for n, prompt in enumerate(["one", "CUT", "three"])))
    options = ("--max-batch-requests", 2, "--raise-max-tokens", ENOUGH_TOKENS, "--json")
    ended = command("run", "requests.jsonl", "--out", "out", *options)
    assert (ended.status, ended.json["counts"]["usable"]) == (0, 3)
    assert [(each["round"], each["requests"]) for each in ended.json["batches"]] == [(1, 2), (1, 1), (2, 1)]
