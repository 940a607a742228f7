import json

import anthropic
import openai
import pytest

from lab.ogx import Ogx
from lab.processes import poll

TEXTS = ["hello", "FAIL", "CUT", "SLEEP 0.1"]


@pytest.fixture(scope="module")
def ogx(tmp_path_factory):
    with Ogx(tmp_path_factory.mktemp("ogx")) as ogx:
        yield ogx


def chat(ogx, text):
    return {"model": ogx.model, "max_tokens": 10, "messages": [{"role": "user", "content": text}]}


def test_the_last_message_picks_the_outcome_of_an_openai_request(ogx):
    endpoint = "/v1/chat/completions"
    lines = [json.dumps({"custom_id": t, "method": "POST", "url": endpoint, "body": chat(ogx, t)}) for t in TEXTS]
    with openai.OpenAI(base_url=f"{ogx.url}/v1", api_key="any") as client:
        file = client.files.create(file=("requests.jsonl", "\n".join(lines).encode()), purpose="batch")
        batch = client.batches.create(input_file_id=file.id, endpoint=endpoint, completion_window="24h")
        output = poll(lambda: client.batches.retrieve(batch.id).output_file_id, seconds=60)
        results = [json.loads(line) for line in client.files.content(output).text.splitlines()]

    reasons = {r["custom_id"]: json.loads(r["response"]["body"])["choices"][0]["finish_reason"] for r in results}
    assert reasons == {"hello": "stop", "CUT": "length", "SLEEP 0.1": "stop"}


def test_anthropic_batches_reach_the_same_model(ogx):
    with anthropic.Anthropic(base_url=ogx.url, api_key="any") as client:
        batches = client.messages.batches
        batch = batches.create(requests=[{"custom_id": text, "params": chat(ogx, text)} for text in TEXTS[:2]])
        poll(lambda: batches.retrieve(batch.id).processing_status == "ended", seconds=60)
        outcomes = {line.custom_id: line.result.type for line in batches.results(batch.id)}

    assert outcomes == {"hello": "succeeded", "FAIL": "errored"}
