from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Script
from lab.installation import QUICKER, install

NAMESPACE = "data.patient"


def test_one_sentinel_run_watches_eight_accounts(kestra):
    failed = {name: kestra.world.account(name).add(Script(failed=10)).id for name in PROVIDERS}
    run = kestra.sentinel()
    assert (run.state, run.outputs["status"], len(kestra.texts)) == ("SUCCESS", "CRITICAL", 1)
    assert {each["account"]: each["batch_id"] for each in run.outputs["summary"]["findings"]} == failed
    together = kestra.world.account("together")
    assert any("input" in call.path for call in together.calls)
    together.calls.clear()
    assert kestra.sentinel().outputs["summary"]["failed_requests"] == 80
    assert not any("input" in call.path for call in together.calls)


def test_an_inline_gemini_batch_is_verified_in_the_third_waiting_stage(kestra):
    batch = kestra.world.account("gemini").add(Script(duration=None, age=30 * 3600, inline=True))
    install(kestra.engine, None, NAMESPACE, QUICKER | {"maxDuration: PT26H": "maxDuration: PT2S"})
    kestra.engine.add_file(NAMESPACE, "batch-sentinel.yaml", (kestra.world.folder / "batch-sentinel.yaml").read_bytes())
    execution = kestra.engine.start(NAMESPACE, "batch-verify", batch_id=f"batches/{batch.id}", account="gemini")
    kestra.until(lambda: (run := kestra.engine.read(execution)) and "save_long" in run.task_states)
    batch.finish()
    run = kestra.engine.wait(execution)
    assert (run.state, run.outputs["verdict"], len(kestra.lines(run.outputs["usable"]))) == ("SUCCESS", "VERIFIED", 10)
    assert b"Question" not in kestra.engine.download(run.outputs["receipt"])
    assert "Question" not in repr([run.tasks, run.outputs])
