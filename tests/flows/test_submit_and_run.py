"""What only an engine can show. tests/jobs has every fault of a submission, and every way to merge."""

from pathlib import Path

import httpx
import pytest

from batch_sentinel.sandbox import Fault, Script
from lab.ogx import Ogx
from lab.stub_model import ENOUGH_TOKENS
from tests.jobs.request_files import create_calls, request, request_file, write

NAMESPACE = "company.team"


def ids(kestra, uri):
    return sorted(line["custom_id"] for line in kestra.lines(uri))


@pytest.mark.both_engines
def test_jobs_of_several_batches_and_a_retry_go_through_a_kill_of_the_engine_to_verified(kestra, command, tmp_path):
    engine, account, key = kestra.engine, kestra.world.anthropic, "{{ secret('SLACK_WEBHOOK') }}"
    account.next_scripts.extend([Script(duration=None, ending="expired", unrun=3), Script(duration=None)])
    with Ogx(tmp_path / "ogx") as ogx:
        kestra.world.account("openai", base_url=f"{ogx.url}/v1")
        prompts = enumerate(["one", "CUT", "three"])
        small = write(*(request("openai", f"r{n}", prompt, ogx.model) for n, prompt in prompts), name="small.jsonl")
        big = request_file("anthropic", 10_000)
        on_sandbox = kestra.start("batch-run", requests=big, key=key, max_batch_requests=5_000, retry_once=True)
        on_ogx = kestra.start("batch-run", requests=small, max_batch_requests=2, raise_max_tokens=ENOUGH_TOKENS)
        engine.nap_of(on_sandbox)
        assert engine.read(on_sandbox).labels["progress"] == "round-1-0pct"
        engine.kill()
        for batch in account.created:
            batch.finish()
        engine.restart()
        runs = kestra.ended(on_sandbox, on_ogx)
        with httpx.Client(trust_env=False) as client:
            assert len(client.get(f"{ogx.url}/v1/batches").json()["data"]) == 3
    for run, sizes in zip(runs, ([5_000, 5_000, 3], [2, 1, 1]), strict=True):
        assert (run.state, run.labels["verdict"], run.outputs["reason"]) == (
            "SUCCESS",
            "VERIFIED",
            "usable_after_retry",
        )
        assert [(each["round"], each["requests"]) for each in run.outputs["batches"]] == [
            *zip((1, 1, 2), sizes, strict=True)
        ]
        assert ids(kestra, run.outputs["usable"]) == sorted(f"r{number}" for number in range(sum(sizes[:2])))
        Path("receipt").write_bytes(engine.download(run.outputs["receipt"]))
        assert command("receipt", "check", "receipt").status == 0
    assert (len(account.created), kestra.texts) == (3, [])
    assert len(engine.executions(NAMESPACE, "batch-verify", started_by=on_sandbox)) == 2
    assert kestra.logged(runs[0], f"Collected {account.created[0].id}")
    keyless = kestra.run("batch-submit", requests=big, notify=False)
    assert (keyless.outputs["reason"], len(account.created)) == ("sent_under_another_key", 3)
    stored = {name: engine.kv(NAMESPACE, name) for name in engine.kv_keys(NAMESPACE)}
    assert key in [each["key"] for name, each in stored.items() if name.startswith("batch-sentinel.job.")]
    assert kestra.slack.url not in repr([stored, runs, keyless])


def test_a_partial_expiry_is_notified_once_and_then_repaired_by_a_run_that_adopts_it(kestra, command):
    account, requests = kestra.world.anthropic, request_file("anthropic", 10)
    account.next_scripts.append(Script(duration=0, ending="expired", unrun=4, answers={"empty": 1}))
    asking = kestra.start("batch-run", requests=requests, ask_person=True)
    kestra.waiting_in(asking, "ask")
    kestra.engine.resume(asking, decision="Go on anyway", reason="Half is enough.")
    (failed,) = kestra.ended(asking)
    assert (failed.state, failed.outputs["reason"], failed.outputs["decision"]["go_on"]) == (
        "WARNING",
        "requests_expired",
        True,
    )

    run = kestra.run("batch-run", requests=requests, retry_once=True)
    first, second = account.created
    assert (run.state, run.outputs["reason"], run.outputs["counts"]["usable"]) == ("SUCCESS", "usable_after_retry", 10)
    assert (run.outputs["batch_id"], run.outputs["retry_batch_id"]) == (first.id, second.id)
    assert ("was resumed" in run.outputs["brief"], "were not billed again" in run.outputs["brief"]) == (True, True)
    assert (kestra.last_line(failed), kestra.last_line(run), kestra.metric(run, "job.verified")) == ("WARN", "INFO", 1)
    resent = [each.custom_id for each in second.requests()]
    assert (len(resent), resent) == (5, ids(kestra, failed.outputs["retry"]))
    assert ids(kestra, run.outputs["usable"]) == [f"r{number}" for number in range(10)]
    assert [first.id in text and "requests_expired" in text for text in kestra.texts] == [True]
    assert list(kestra.engine.kv(NAMESPACE, "batch-sentinel.acknowledgements")["batches"]) == [first.id]
    for name in ("receipt", "retry_receipt"):
        Path(name).write_bytes(kestra.engine.download(run.outputs[name]))
        assert command("receipt", "check", name).status == 0


def test_simultaneous_runs_make_one_batch_and_a_person_settles_whose_it_is(kestra):
    account = kestra.world.anthropic
    inputs = {"requests": request_file("anthropic", prompt="a private prompt"), "key": "{{ secret('SLACK_WEBHOOK') }}"}
    account.fail(Fault(status=500, handled=True), method="POST")
    runs = kestra.ended(*(kestra.start("batch-submit", **inputs) for _ in range(2)))
    (batch,) = account.created
    assert [(run.state, run.outputs["candidates"]) for run in runs] == [("FAILED", [batch.id])] * 2
    assert [batch.id in text for text in kestra.texts] == [True, True]

    run = kestra.run("batch-submit", adopt=batch.id, **inputs)
    assert (run.state, run.labels["status"], run.outputs["batch_id"]) == ("SUCCESS", "ADOPTED", batch.id)
    other = kestra.run("batch-submit", adopt=batch.id, **inputs | {"key": "another job"})
    assert (other.outputs["reason"], len(create_calls(account))) == ("not_adoptable", 1)
    stored = kestra.engine.kv_keys(NAMESPACE)
    (key,) = (name for name in stored if name.startswith("batch-sentinel.submission.anthropic."))
    assert all(stored.values()), "each entry expires"
    shown = repr(
        [kestra.texts, key, [kestra.engine.kv(NAMESPACE, name) for name in stored], [each.tasks for each in runs]]
    )
    assert not [text for text in ("a private prompt", account.key, kestra.slack.url) if text in shown]


def test_a_bad_file_a_wrong_input_or_a_pasted_key_stops_with_no_call(kestra):
    account = kestra.world.openai
    bad_file, wrong_input = kestra.ended(
        kestra.start("batch-run", requests=request_file("anthropic")),
        kestra.start("batch-run", requests=request_file("openai"), timeout="tomorrow"),
    )
    assert (bad_file.state, bad_file.outputs["verdict"], bad_file.outputs["reason"]) == (
        "FAILED",
        "FAILED",
        "preflight",
    )
    assert (wrong_input.state, wrong_input.outputs["reason"]) == ("FAILED", "invalid_call")
    assert ["line 1" in text and "Anthropic" in text for text in kestra.texts] == [True]

    kestra.world.account("openai", secret="sk-pasted-by-mistake")
    run = kestra.run("batch-submit", requests=request_file("openai"))
    assert kestra.logged(run, "never its value")
    assert [each for each in (*kestra.texts, *kestra.engine.logs(run.id)) if "sk-pasted" in str(each).lower()] == []
    assert (run.state, account.calls) == ("FAILED", [])
