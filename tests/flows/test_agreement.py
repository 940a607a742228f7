"""Where a flow could disagree with the command line. tests/task/test_agreement.py has the permutations."""

import hashlib
import json
from pathlib import Path
from urllib.parse import urlparse

import pytest

from batch_sentinel.sandbox import Script
from tests.jobs.request_files import request_file

NAMESPACE = "company.team"
MEMORY = "batch-sentinel.memory.all"
SCHEMA = {"type": "object", "properties": {"score": {"type": "integer"}}, "required": ["score"]}


def earlier_memory(*inputs):
    return "batch-sentinel.memory." + hashlib.md5(json.dumps(inputs, separators=(",", ":")).encode()).hexdigest()


def ending(run):
    return run.state, run.outputs["verdict"], run.outputs["reason"]


@pytest.mark.both_engines
def test_missing_secrets_leave_the_rest_judged_and_an_upgrade_pages_nobody_again(kestra):
    world, engine = kestra.world, kestra.engine
    dead = world.openai.add(Script(ending="failed"))
    world.account("openai", "second")
    pipeline = {"match": {"account": "openai"}, "slack": {"secret": "ABSENT_SLACK"}}
    world.configure(heartbeat={"secret": "ABSENT_BEAT"}, pipelines={"team": pipeline})
    run = kestra.sentinel()
    findings = {each["rule"]: each["account"] for each in run.outputs["summary"]["findings"]}
    assert (run.state, findings) == ("SUCCESS", {"batch_failed": "openai", "key_missing": "second"})
    assert "SECRET_SECOND_API_KEY" in repr(kestra.slack.messages)
    assert "SECRET_ABSENT_BEAT" in kestra.logged(run, "The heartbeat failed")
    assert world.openai.key not in repr([run.tasks, run.outputs, engine.logs(run.id)])

    world.configure(heartbeat=None, pipelines=None)
    memory = engine.kv(NAMESPACE, MEMORY)
    engine.delete_kv(NAMESPACE, MEMORY)
    for inputs, alert in zip([(48, 4, 2.0, 10.0, ""), (24, 4, 2.0, 10.0, "")], memory["alerts"], strict=True):
        engine.set_kv(NAMESPACE, earlier_memory(*inputs), memory | {"alerts": [alert]})
    assert kestra.sent(kestra.sentinel(lookback_hours=24)) is None
    assert (len(kestra.texts), list(engine.kv_keys(NAMESPACE))) == (1, [MEMORY])

    world.configure(accounts={"openai": world.settings["accounts"]["openai"]})
    refused = kestra.run("batch-acknowledge", batch_ids=dead.id[:-1] + "x", reason="A typo")
    assert (refused.state, dead.id in refused.outputs["brief"], kestra.last_line(refused)) == ("FAILED", True, "ERROR")


@pytest.mark.old_engine
def test_a_verification_by_id_alone_uses_what_was_submitted_while_the_file_is_stored(kestra):
    account = kestra.world.anthropic
    kestra.world.account("openai", "second")  # Kestra has no secret for it.
    account.next_scripts.append(Script(duration=0))
    requests = request_file("anthropic", output_config={"format": {"type": "json_schema", "schema": SCHEMA}})
    submitted = kestra.run("batch-submit", requests=requests)
    assert submitted.state == "SUCCESS"
    (batch,) = account.created
    run = kestra.verify(batch)
    assert (run.outputs["verdict"], run.outputs["counts"]["off_schema"]) == ("FAILED", 3)

    (stored,) = kestra.engine.data.glob("**" + urlparse(submitted.execution["inputs"]["requests"]).path)
    stored.unlink()
    run = kestra.verify(batch)
    assert (run.state, run.outputs["verdict"]) == ("FAILED", "UNVERIFIABLE")
    assert "request file" in run.outputs["message"]
    assert not [text for text in kestra.texts if text.startswith("BROKEN")]


def test_behind_a_gateway_a_verified_replacement_acknowledges_the_batch_that_it_replaces(kestra):
    account = kestra.world.account("openai", headers={"X-Gateway": {"secret": "WRONG_KEY"}, "X-Team": "data"})
    account.required_headers = {"x-gateway": kestra.engine.secrets["WRONG_KEY"]}
    requests = request_file("openai")
    account.next_scripts += [Script(duration=0, ending="failed"), Script(duration=0, id="batches/a:b")]
    kestra.run("batch-submit", requests=requests)
    submitted = kestra.run("batch-submit", requests=requests, again=True)
    first, second = account.created
    run = kestra.verify(second)
    assert (run.state, run.labels["batch"], submitted.labels["batch"]) == ("SUCCESS", "batches/a:b", "batches/a:b")
    assert list(kestra.engine.kv(NAMESPACE, "batch-sentinel.acknowledgements")["batches"]) == [first.id]
    kestra.world.account("openai", "second")  # Kestra has no secret for it.
    places = [("account", "accounts.openai"), ("account", "accounts.second"), ("secret", "slak")]
    good, keyless, typo = kestra.ended(*(kestra.start("batch-probe", check=check, setting=at) for check, at in places))
    assert [each.state for each in (good, keyless, typo)] == ["SUCCESS", "FAILED", "FAILED"]
    assert kestra.logged(keyless, "Set SECRET_SECOND_API_KEY") == "Set SECRET_SECOND_API_KEY in Kestra, and restart it."
    assert kestra.logged(typo, "no secret in that place").startswith("The settings")


def test_a_request_file_is_checked_before_the_wait_and_says_how_many_requests_to_wait_for(kestra):
    account, requests = kestra.world.account("xai"), Path("requests.jsonl").resolve()
    kestra.world.account("xai", "second")  # Kestra has no secret for it.
    batch = account.add(Script(inline=True))
    requests.write_bytes(batch.request_lines() + b"{")
    run = kestra.verify(batch, requests=requests)
    assert (ending(run), account.calls) == (("FAILED", "UNVERIFIABLE", "invalid_call"), [])
    assert "line 11" in run.outputs["message"]

    later = json.loads(batch.request_lines().splitlines()[0]) | {"custom_id": "later"}
    requests.write_bytes(batch.request_lines() + json.dumps(later).encode())
    run = kestra.verify(batch, requests=requests, timeout="3s")
    assert (run.outputs["verdict"], "10 of your 11" in run.outputs["message"]) == ("UNVERIFIABLE", True)
