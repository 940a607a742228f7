import subprocess
import sys

import httpx

from batch_sentinel.sandbox.scenarios import populate


def test_the_running_batch_ends_after_90_seconds(sandbox):
    batch = populate(sandbox)["batch_running"]
    sandbox.clock.sleep(89)
    assert batch.state().status == "in_progress"
    sandbox.clock.sleep(1)
    assert batch.state().status == "completed"


def test_the_module_serves_what_it_prints():
    command = [sys.executable, "-m", "batch_sentinel.sandbox"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = [process.stdout.readline() for _ in range(4)]
            printed = dict(pair.split("=") for line in lines for pair in line.removeprefix("export ").split())
            headers = {"Authorization": f"Bearer {printed['OPENAI_API_KEY']}"}
            assert httpx.get(f"{printed['OPENAI_BASE_URL']}/batches/batch_clean", headers=headers).is_success
            gemini = {"x-goog-api-key": printed["GEMINI_API_KEY"]}
            assert httpx.get(f"{printed['GEMINI_BASE_URL']}/v1beta/batches", headers=gemini).is_success
            httpx.post(printed["SLACK_WEBHOOK"], json={"text": "hello"})
        finally:
            process.terminate()
        assert 'Slack: {"text": "hello"}' in process.stdout.read()
    assert process.returncode == 0
