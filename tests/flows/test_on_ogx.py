"""The flows against OGX, a batch server that is not ours, on batches that the official SDKs submitted."""

import json
from pathlib import Path

import anthropic
import openai
import pytest

from lab.ogx import Ogx
from lab.processes import poll

PROMPTS = {"clean": ["one", "two", "three"], "mixed": ["one", "FAIL", "CUT", "four"], "cancelled": ["SLEEP 20"] * 4}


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


@pytest.fixture(scope="session")
def ogx(tmp_path_factory):
    with Ogx(tmp_path_factory.mktemp("ogx")) as server:
        yield server, {"openai": submit_to_openai(server), "anthropic": submit_to_anthropic(server)}


@pytest.fixture
def batches(kestra, ogx):
    server, ids = ogx
    kestra.world.account("openai", base_url=f"{server.url}/v1")
    kestra.world.account("anthropic", base_url=server.url)
    return ids


def test_the_sentinel_judges_both_apis(kestra, batches):
    run = kestra.sentinel()
    summary, names = run.outputs["summary"], {found: name for ids in batches.values() for name, found in ids.items()}
    assert (run.outputs["status"], summary["batches"], summary["requests"], summary["failed_requests"]) == (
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
    assert "invalid_json_line, line 4" in kestra.texts[0]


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
def test_each_batch_gets_its_verdict(kestra, batches, api, name, verdict, reason, counts):
    outputs = kestra.run(f"verify-{api}-batch", batch_id=batches[api][name]).outputs
    assert (outputs["verdict"], outputs["reason"]) == (verdict, reason)
    assert {outcome: count for outcome, count in outputs["counts"].items() if count} == counts


def test_the_succeeded_level_takes_an_error_file_of_no_bytes_as_empty(kestra, batches):
    runs = [kestra.verify(batches["openai"][name], contract="succeeded") for name in ("clean", "mixed")]
    assert [run.outputs["reason"] for run in runs] == ["all_conditions_hold", "batch_no_request_failed"]


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_parent_in_another_namespace_gets_the_usable_file_of_a_mixed_batch(kestra, batches, api):
    example = (Path(__file__).parents[2] / "examples/load-when-verified.yaml").read_text()
    lenient = example.replace("id: load-when-verified", "id: lenient").replace("pct: 0.5", "pct: 50")
    kestra.engine.add_flow(
        lenient + "outputs: [{id: read, type: STRING, value: '{{ read(outputs.verify.outputs.usable) }}'}]\n"
    )
    run = kestra.run("lenient", "company.data", batch_id=batches[api]["mixed"])
    assert run.state == "SUCCESS"
    assert {json.loads(line)["custom_id"] for line in run.outputs["read"].splitlines()} == {"r0", "r3"}
