"""Each vendor's SDK reads and writes the sandbox, and we ask for nothing in another way than it does."""

import json
import re
import subprocess
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel import settings
from batch_sentinel.sandbox import Script
from tests.providers.request_lines import MODELS, file_for, model_for

READER = Path(__file__).with_name("sdk_reader.py")
WRITER = Path(__file__).with_name("sdk_writer.py")
KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")


def exchanges(calls, ignored):
    return {
        (
            call.method,
            call.path,
            frozenset(item for item in call.query.items() if item[0] not in ignored),
            tuple(call.headers.get(name) for name in KEY_HEADERS),
        )
        for call in calls
    }


@pytest.mark.parametrize(
    ("provider", "state", "only_theirs"),
    [
        ("azure_openai", "completed", ["api-version"]),  # The v1 API needs none.
        ("gemini", "JOB_STATE_SUCCEEDED", []),
        ("mistral", "SUCCESS", ["created_by_me"]),  # Sent as false, which is its default.
        ("groq", "completed", []),
        ("together", "COMPLETED", []),
    ],
)
def test_the_sdk_and_we_read_the_sandbox_the_same_way(world, sdk_python, provider, state, only_theirs):
    account = world.account(provider)
    batches = [account.add(Script(age=5 * 86_400)) for _ in range(101)]
    batch = batches[0]
    # With no environment, the SDK finds no proxy and no real key.
    read = subprocess.run(
        [sdk_python, READER, provider, account.base_url, account.key, batch.id], env={}, capture_output=True, text=True
    )
    assert read.returncode == 0, read.stderr
    assert json.loads(read.stdout) == [sorted(each.id for each in batches), state, batch.results.decode()]
    theirs, account.calls = exchanges(account.calls, only_theirs), []
    Path("requests.jsonl").write_bytes(batch.request_lines())
    assert world.check().accounts[0].whole
    assert world.verify(batch, requests="requests.jsonl")
    ours = exchanges((call for call in account.calls if batch.file_id("error") not in call.path), [])
    assert ours - theirs == set()


def writes(account):
    """What each call that changes something says, without the ids that the sandbox made up."""

    def body(call):
        kind = call.headers.get("content-type", "")
        if kind.startswith("multipart/"):
            return sorted((name, field.content, field.filename) for name, field in call.form.items())
        if call.body.endswith(b"\n") or not call.body:
            return call.body
        return json.dumps(json.loads(call.body), sort_keys=True)

    def said(call):
        # The key is optional within Google's upload session, and its SDK leaves it out there.
        key = () if "upload_id" in call.query else [call.headers.get(name) for name in KEY_HEADERS]
        steps = {name: value for name, value in call.headers.items() if re.match("x-goog-upload-(?!file-name)", name)}
        text = repr((call.method, call.path, sorted(call.query.keys() - {"api-version"}), key, sorted(steps.items())))
        return re.sub(
            r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{22,24}\b|(?<=_)[0-9a-f]{22,24}",
            "ID",
            text + repr(body(call)),
        )

    return list(dict.fromkeys(said(call) for call in account.calls if call.method != "GET"))


@pytest.mark.parametrize("provider", ["openai", "azure_openai", "gemini", "mistral", "groq", "together"])
def test_the_sdk_and_we_submit_and_cancel_the_same_way(world, sdk_python, provider):
    ours, theirs, file = world.account(provider), world.sandbox.account(provider, "sdk"), file_for(provider)
    ours.default_script = theirs.default_script = Script(duration=None)
    theirs.key = ours.key
    sent = batch_sentinel.submit(file, model=model_for(provider), secrets=world.secrets, clock=world.clock)
    (opened,) = settings.load(None, {}).open_accounts(world.secrets)
    with opened.connect(world.clock) as connection:
        opened.provider.submission.cancel(connection, sent.batch_id)
    tag = json.dumps(ours.created[0].script.metadata or ours.created[0].script.name)
    arguments = [provider, theirs.base_url, theirs.key, file, MODELS[provider], tag]
    wrote = subprocess.run([sdk_python, WRITER, *arguments], env={}, capture_output=True, text=True)
    assert wrote.returncode == 0, wrote.stderr
    (batch,) = theirs.created
    assert (wrote.stdout.strip(), batch.state().status, batch.script.requests) == (batch.id, "cancelled", 3)
    assert writes(ours) == writes(theirs)
