import base64
import hmac
import json
import time

import pytest

from batch_sentinel.sandbox import Script


def deliver(kestra, batch, kind="batch.completed", key=None, age=0, padding=""):
    body = json.dumps(
        {"type": kind, "id": f"evt_{batch.id}", "created_at": 1_790_000_000, "data": {"id": batch.id}, "note": padding},
        indent=3,
    )
    sent_at, key = int(time.time()) - age, key or kestra.engine.secrets["OPENAI_WEBHOOK_SECRET"]
    signature = base64.b64encode(
        hmac.digest(key.encode(), f"wh_{batch.id}.{sent_at}.{body}".encode(), "sha256")
    ).decode()
    headers = {
        "Webhook-Id": f"wh_{batch.id}",
        "webhook-timestamp": str(sent_at),
        "Webhook-Signature": f"v1,{signature}",
    }
    kestra.upload_settings()
    return kestra.engine.webhook("company.team", "batch-webhook", body.encode(), headers)


@pytest.fixture
def account(kestra):
    return kestra.world.account("openai", webhook={"secret": "OPENAI_WEBHOOK_SECRET"})


def start_verifying(kestra, batch):
    intent = json.dumps({"input_file_id": batch.input_file_id, "endpoint": "/v1/chat/completions"})
    started_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 7200))
    return kestra.start(
        "batch-verify", batch_id=batch.id, contract="openai.batch.completed", intent=intent, started_at=started_at
    )


def test_v10_one_delivery_before_the_verification_and_two_more_at_once(kestra, account):
    batch = account.add(Script(duration=None))
    assert kestra.engine.wait(deliver(kestra, batch)).state == "SUCCESS"
    execution = start_verifying(kestra, batch)
    for again in [deliver(kestra, batch), deliver(kestra, batch)]:
        kestra.engine.wait(again)
    batch.finish()
    run = kestra.engine.wait(execution)
    assert (run.state, run.outputs["verdict"]) == ("SUCCESS", "VERIFIED")
    (event,) = kestra.engine.kv("company.team", f"batch-sentinel.events.{batch.id}")["events"]
    assert event["duplicates"] == 2
    assert ("secret URL is its only proof" in run.outputs["message"]) == kestra.engine.version.startswith("1.")
    (expiry,) = kestra.engine.kv_keys("company.team").values()
    assert round((expiry.timestamp() - time.time()) / 86_400) == 30


def test_a_finished_batch_waits_for_its_event_and_a_damaged_one_is_no_evidence(kestra, account):
    batch = account.add()
    kestra.engine.set_kv("company.team", f"batch-sentinel.events.{batch.id}", {"version": 1, "events": [{"id": 1}]})
    waiting = kestra.waiting_in(start_verifying(kestra, batch), "wait_late")
    assert f"batch-sentinel.events.{batch.id} is damaged" in kestra.logged(waiting, "PENDING (batch_completed_event)")
    deliver(kestra, batch)
    assert kestra.engine.wait(waiting.id).outputs["verdict"] == "VERIFIED"


def test_a_forged_stale_or_oversized_delivery_is_never_evidence(kestra, account):
    spoilt = [{"age": 400}, {"padding": "x" * 200_000}]
    if kestra.engine.version.startswith("2."):
        spoilt.append({"key": "guessed"})
    runs = [kestra.engine.wait(deliver(kestra, account.add(), **how)) for how in spoilt]
    assert [(run.state, run.tasks["receive"]["vars"]["delivery"]) for run in runs] == [("WARNING", "REFUSED")] * len(
        spoilt
    )
    assert kestra.run("batch-webhook").state == "WARNING"
    assert (kestra.engine.kv_keys("company.team"), kestra.texts) == ({}, [])


def test_a_failed_event_runs_the_sentinel_at_once(kestra, account):
    batch = account.add(Script(ending="failed"))
    sentinel = kestra.child(deliver(kestra, batch, "batch.failed"), "batch-job-sentinel")
    assert kestra.engine.wait(sentinel.id).outputs["status"] == "CRITICAL"
    assert batch.id in kestra.texts[0]
    assert kestra.engine.wait(deliver(kestra, batch, "batch.failed")).task_states["run_sentinel"] == "SKIPPED"
    assert "log_ignored" in kestra.engine.wait(deliver(kestra, batch, "response.completed")).task_states


def test_without_a_webhook_in_the_settings_nothing_is_kept_and_the_contract_refuses_at_once(kestra):
    batch = kestra.world.openai.add()
    assert kestra.engine.wait(deliver(kestra, batch)).state == "WARNING"
    run = kestra.engine.wait(start_verifying(kestra, batch))
    assert (run.outputs["reason"], "none can arrive here" in run.outputs["message"]) == ("invalid_call", True)
