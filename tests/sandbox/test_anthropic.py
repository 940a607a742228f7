from collections import Counter

import anthropic
import httpx
import pytest
from anthropic.types.messages import MessageBatchIndividualResponse

from batch_sentinel.sandbox import Script


@pytest.fixture
def account(sandbox):
    return sandbox.account("anthropic")


@pytest.fixture
def batches(account):
    options = {"max_retries": 0, "_strict_response_validation": True}
    with anthropic.Anthropic(base_url=account.base_url, api_key=account.key, **options) as client:
        yield client.messages.batches


def requests(*prompts):
    params = {"model": "claude-sonnet-5-5", "max_tokens": 9}
    return [{"custom_id": p, "params": params | {"messages": [{"role": "user", "content": p}]}} for p in prompts]


@pytest.mark.parametrize(
    ("script", "status", "counts"),
    [
        (Script(answers={"truncated": 1, "refused": 1, "empty": 1}), "ended", {"succeeded": 10}),
        (Script(ending="failed"), "ended", {"errored": 10}),
        (Script(ending="expired", failed=2, unrun=5), "ended", {"succeeded": 3, "errored": 2, "expired": 5}),
        (Script(ending="cancelled", unrun=10), "ended", {"canceled": 10}),
        (Script(age=599), "in_progress", {"processing": 10}),
        (Script(duration=None, phase="cancelling"), "canceling", {"processing": 10}),
    ],
)
def test_every_state(account, batches, script, status, counts):
    added = account.add(script)
    batch = batches.retrieve(added.id)
    assert (batch.processing_status, +Counter(batch.request_counts.to_dict())) == (status, counts)
    if status == "ended":
        assert Counter(line.result.type for line in batches.results(batch.id)) == counts
        assert all(map(MessageBatchIndividualResponse.model_validate_json, added.results.splitlines()))


def test_pages_run_both_ways(account, batches):
    ids = [account.add(Script(age=age)).id for age in range(5)]
    assert [batch.id for batch in batches.list(limit=2)] == ids
    assert [batch.id for batch in batches.list(limit=2, before_id=ids[3])] == [ids[1], ids[2], ids[0]]


def test_a_created_batch_answers_its_requests(batches):
    created = batches.create(requests=requests("hello", "FAIL", "CUT"))
    results = {line.custom_id: line.result for line in batches.results(created.id)}
    assert created.processing_status == "in_progress"
    assert results["hello"].message.content[0].text == "hello"
    assert results["FAIL"].error.error.type == "invalid_request_error"
    assert results["CUT"].message.stop_reason == "max_tokens"


def test_cancel(account, batches):
    account.default_script = Script(duration=None)
    batch_id = batches.create(requests=requests("a", "b")).id
    assert batches.cancel(batch_id).processing_status == "canceling"
    assert batches.retrieve(batch_id).request_counts.canceled == 2


def test_refusals(account, batches):
    with pytest.raises(anthropic.NotFoundError):
        batches.retrieve("msgbatch_unknown")
    for bad in (requests("a", "a"), requests("no spaces"), []):
        with pytest.raises(anthropic.BadRequestError):
            batches.create(requests=bad)
    account.key = "rotated"
    with pytest.raises(anthropic.AuthenticationError):
        batches.list()


@pytest.mark.parametrize(("version", "status"), [({"anthropic-version": "2023-06-01"}, 200), ({}, 400)])
def test_the_version_is_required(account, version, status):
    reply = httpx.get(f"{account.base_url}/v1/messages/batches", headers={"x-api-key": account.key} | version)
    assert reply.status_code == status
