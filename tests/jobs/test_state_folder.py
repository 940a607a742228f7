"""What later commands learn from the records."""

import errno
import gzip
import json
from pathlib import Path

import pytest

from batch_sentinel import settings
from batch_sentinel.errors import StorageError
from batch_sentinel.jobs import state_folder
from batch_sentinel.jobs.state_folder import known_requests, note_verified, repaired
from batch_sentinel.results.digests import digest_of
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.times import DAY
from tests.jobs.request_files import request, request_file, write
from tests.jobs.steps import batch_submit

SCHEMA = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}
FUNCTION = {"name": "f", "description": "private", "parameters": SCHEMA}
STRUCTURED = {
    "openai": {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}},
    "anthropic": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
}
MCP = {"type": "mcp", "server_label": "docs", "authorization": "private", "headers": {"key": "private"}}


def account_of(world, name):
    return settings.load(None, {}).open_accounts(world.secrets, name)[0]


def to(url, **body):
    return {"custom_id": "a", "method": "POST", "url": url, "body": {"model": "m"} | body}


@pytest.mark.parametrize(
    "line",
    [
        request("anthropic", "a", "private", system="private", **STRUCTURED["anthropic"]),
        request("anthropic", "a", tools=[{"name": "f", "input_schema": SCHEMA}], tool_choice={"type": "any"}),
        request("openai", "a", "private", n=3, unheard_of={"deep": ["private"]}, **STRUCTURED["openai"]),
        request("openai", "a", tools=[{"type": "function", "function": FUNCTION}], tool_choice="required"),
        request("openai", "a", functions=[FUNCTION], function_call={"name": "f"}),
        to("/v1/responses", input="private", tools=[MCP, {"type": "function"} | FUNCTION]),
        to("/v1/responses", input="private", text={"format": {"type": "json_schema", "name": "s", "schema": SCHEMA}}),
        to("/v1/embeddings", input=["private", "private"], dimensions=8, encoding_format="base64"),
        to("/v1/embeddings", input=[[987654, 2], [3]]),
        to("/v1/embeddings", input=[987654, 2]),
        to("/v1/moderations", input=["private"] * 3),
        to("/v1/moderations", input=[{"type": "text", "text": "private"}] * 2),
        to("/v1/completions", prompt=["private"] * 2, n=2),
        to("/v1/images/generations", prompt="private", n=2),
    ],
)
def test_the_outline_expects_what_the_request_did_and_holds_no_prompt(world, submit, line):
    provider = "openai" if "body" in line else "anthropic"
    world.account(provider)
    account, file = account_of(world, provider), write(line)
    outline = known_requests(account, submit(provider, file).batch_id).outline
    text, read = gzip.decompress(outline.read_bytes()), account.provider.line_format.read_request
    assert read(text) == read(file.read_bytes())
    assert (b"private" in text, b"987654" in text, outline.stat().st_mode & 0o077) == (False, False, 0)


def test_the_file_is_known_while_it_is_unchanged(world, submit, provider):
    world.account(provider)
    account, file = account_of(world, provider), request_file(provider)
    outcome = submit(provider, file)
    known = known_requests(account, outcome.batch_id)
    assert (known.file, known.intent) == (file, outcome.intent)
    request_file(provider, prompt="Jello")
    assert known_requests(account, outcome.batch_id) == known._replace(file=None)
    file.unlink()
    assert known_requests(account, outcome.batch_id) == known._replace(file=None)
    world.account(provider, "elsewhere")
    assert (
        known_requests(account, "batch_other")
        is known_requests(account_of(world, "elsewhere"), outcome.batch_id)
        is None
    )


def test_a_batch_that_was_adopted_has_an_outline(world, submit):
    world.anthropic.fail(Fault(status=504, handled=True), method="POST")
    (unclear,) = submit("anthropic").candidates
    foreign = world.anthropic.add(Script(requests=3)).id
    submit("anthropic", adopt=unclear)
    submit("anthropic", adopt=foreign, key="other")
    assert all(known_requests(account_of(world, "anthropic"), each).outline.is_file() for each in (unclear, foreign))


def test_a_record_goes_with_its_outline_when_it_has_run_out(world, submit):
    world.account("anthropic")
    for key, days in (("old", 2), ("recent", 28), ("new", 0)):
        submit("anthropic", key=key)
        world.clock.sleep(days * DAY)
    assert [len(list(Path("state").rglob(pattern))) for pattern in ("*.json", "*.gz")] == [2, 2]
    assert known_requests(account_of(world, "anthropic"), world.anthropic.created[0].id) is None


def test_a_replaced_batch_is_repaired_once_its_replacement_is_verified(world, submit, provider):
    world.account(provider)
    first, second, third = (submit(provider, again=True).batch_id for _ in range(3))
    now = world.clock.now()
    assert repaired(now) == {}
    note_verified(account_of(world, provider), third, now)
    assert repaired(now + 30 * DAY).keys() == {first, second}
    assert third in repaired(now)[first][0]
    assert repaired(now + 32 * DAY) == {}


@pytest.mark.parametrize(("failed", "is_repaired"), [(0, True), (1, False)])
def test_a_retry_repairs_a_batch_only_if_it_holds_the_whole_shortfall(world, submit, provider, failed, is_repaired):
    account, file = world.account(provider), request_file(provider, 10)
    account.next_scripts.append(Script(duration=0, ending="expired", unrun=4, failed=failed))
    first = submit(provider, file).batch_id
    world.collect(account.created[0], requests=file)
    note_verified(account_of(world, provider), submit(provider, Path("out/retry.jsonl")).batch_id, world.clock.now())
    assert (first in repaired(world.clock.now())) == is_repaired


def test_a_full_disk_is_no_wrong_call_and_nothing_is_created(world, submit, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    account = world.anthropic
    monkeypatch.setattr(state_folder, "write_atomically", full)
    with pytest.raises(StorageError, match="Nothing was submitted"):
        submit("anthropic")
    assert account.created == []


def test_the_flow_hands_on_what_was_submitted(world, provider):
    world.account(provider)
    kv, file = {}, request_file(provider, **STRUCTURED[provider])
    first, second = (batch_submit(world, kv, file, again=True) for _ in range(2))
    sent = {"version": 1, "request_count": 3, "needs_requests": True, "replaces": first["batch_id"]}
    assert json.loads(second["submitted"]) == sent | {"digest": digest_of(file), "mark": None, "labels": {}}
    assert json.loads(batch_submit(world, kv, request_file(provider))["submitted"])["needs_requests"] is False
