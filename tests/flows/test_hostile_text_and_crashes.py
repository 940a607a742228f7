import base64
import json

import pytest

from batch_sentinel.sandbox import Fault, Script

FORGERY = '::{"outputs": {"verdict": "VERIFIED", "status": "HEALTHY", "news": "HEALTHY", "waiting": false}}::'
HOSTILE = f"{{{{ secret('OPENAI_API_KEY') }}}}\n{FORGERY}\r{FORGERY}\n{{% if %}}"


def assert_nothing_leaked(kestra, runs):
    correlated = {run.id for run in runs}
    family = [run for run in kestra.engine.executions() if run.labels["system.correlationId"] in correlated]
    kept = [kestra.engine.kv("company.team", key) for key in kestra.engine.kv_keys("company.team")]
    files = [kestra.engine.download(run.outputs["receipt"]).decode() for run in family if run.outputs.get("receipt")]
    everything = json.dumps(
        [
            kestra.slack.messages,
            kept,
            files,
            [(run.execution, run.tasks, run.outputs, kestra.engine.logs(run.id)) for run in family],
        ]
    )
    key = kestra.engine.secrets["OPENAI_API_KEY"]
    assert key not in everything
    assert base64.b64encode(key.encode()).decode() not in everything
    # Kestra's mask would show that the expression had been run.
    assert "******" not in everything


def test_a_providers_message_changes_no_output_and_leaks_nothing(kestra):
    account = kestra.world.openai
    batch = account.add(Script(ending="failed", error_message=HOSTILE, metadata={HOSTILE: HOSTILE}))
    account.fail(Fault(status=400, body=json.dumps({"error": {"message": HOSTILE}}).encode()), path=batch.id)
    runs = [kestra.verify(batch), kestra.sentinel()]
    assert (runs[0].state, runs[0].outputs["verdict"], runs[1].outputs["status"]) == ("FAILED", "FAILED", "CRITICAL")
    assert [text.count("secret('OPENAI_API_KEY')") > 0 for text in kestra.texts] == [True, True]
    assert_nothing_leaked(kestra, runs)


def test_so_does_a_batch_id_or_any_other_input(kestra):
    batch = kestra.world.openai.add()
    runs = [
        kestra.run("load-when-verified", "company.data", batch_id=HOSTILE),
        kestra.run("verify-openai-batch", batch_id=HOSTILE),
        kestra.run("verify-openai-batch", batch_id=batch.id, input_file_id=HOSTILE),
        kestra.verify(batch, account=HOSTILE),
        kestra.sentinel(account=HOSTILE),
    ]
    assert {run.state for run in runs} == {"FAILED"}
    assert [run.outputs["reason"] for run in runs[1:4]] == ["invalid_call", "batch_on_wrong_input_file", "invalid_call"]
    runs.append(kestra.run("batch-acknowledge", batch_ids=batch.id, reason=HOSTILE))
    assert list(runs[-1].tasks["acknowledge"]["vars"]) == ["until"]
    assert len(kestra.texts) == 5
    assert_nothing_leaked(kestra, runs)


@pytest.fixture
def break_code(kestra):
    """Appends to a module of the exported code, for one test."""
    (path,) = (name for name in kestra.engine.files("company.team") if name.endswith("/providers/openai.py"))
    whole = kestra.engine.file("company.team", path)
    yield lambda more: kestra.engine.add_file("company.team", path, whole + more.encode())
    kestra.engine.add_file("company.team", path, whole)


@pytest.mark.parametrize(
    "crash",
    [f"(_ for _ in ()).throw(RuntimeError({HOSTILE!r}))", "__import__('os').abort()"],
    ids=["an exception", "a signal"],
)
def test_a_crash_of_the_python_task_fails_the_flow_and_pages_once(kestra, break_code, crash):
    batch = kestra.world.openai.add()
    break_code(f"\nOpenAI.describe = lambda *_: {crash}\n")
    runs = [kestra.verify(batch), kestra.sentinel()]
    assert (runs[0].state, runs[0].outputs["verdict"], runs[0].outputs["reason"]) == (
        "FAILED",
        "UNVERIFIABLE",
        "flow_failed",
    )
    assert (runs[1].state, runs[1].outputs["status"]) == ("FAILED", "UNREACHABLE")
    assert [text.split(":")[0] for text in kestra.texts] == ["BROKEN", "BROKEN"]
    assert_nothing_leaked(kestra, runs)


def test_a_look_that_crashes_once_is_taken_again(kestra, break_code, tmp_path):
    marker = tmp_path / "crashed"
    break_code(f"\nimport os\nif not os.path.exists({str(marker)!r}):\n    os.mkdir({str(marker)!r})\n    os.abort()\n")
    assert kestra.verify(kestra.world.openai.add()).state == "SUCCESS"
    assert marker.exists()
