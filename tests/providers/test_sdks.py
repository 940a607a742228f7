"""Each vendor's SDK reads the sandbox, and we ask for nothing in another way than it does."""

import json
import subprocess
from pathlib import Path

import pytest

from batch_sentinel.sandbox import Script
from tests.providers.environments import python_with

READER = Path(__file__).with_name("sdk_reader.py")
KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")


@pytest.fixture(scope="session")
def sdk_python():
    return python_with("sdks", "sdk-requirements.txt")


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
