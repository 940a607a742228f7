"""batch-nap and batch-poller. tests/task/test_waiting.py has their steps."""

import pytest

from batch_sentinel.sandbox import Script
from lab.rest import KestraApi

NAMESPACE = "company.team"


@pytest.mark.both_engines
def test_the_poller_wakes_only_the_verification_whose_batch_ended_and_a_kill_ends_the_other_at_once(kestra):
    engine, account = kestra.engine, kestra.world.account("gemini")
    ending, running = (account.add(Script(duration=None, inline=True)) for _ in range(2))
    kestra.copy("batch-verify", "watched", {'"has_poller": false': '"has_poller": true'})
    with KestraApi(engine, username="admin@example.com", password="Passw0rd") as api:
        kestra.world.configure(kestra={"url": api.url, "secret": "KESTRA_LOGIN"})
        third = kestra.start("watched", batch_id=running.id)
        woken, killed = (kestra.start("watched", batch_id=f"batches/{each.id}") for each in (ending, running))
        naps = [engine.nap_of(each) for each in (woken, killed, third)]
        ending.finish()
        poller = kestra.run("batch-poller")
    run = engine.wait(woken)
    assert (poller.state, kestra.logged(poller, "Resumed")) == ("SUCCESS", "Resumed 1 of 3 waiting verifications.")
    assert "Passw0rd" not in repr([poller.tasks, engine.logs(poller.id)])
    assert (run.state, run.outputs["verdict"], len(kestra.lines(run.outputs["usable"]))) == ("SUCCESS", "VERIFIED", 10)
    assert b"Question" not in engine.download(run.outputs["receipt"])
    assert "Question" not in repr([run.tasks, run.outputs])
    assert engine.nap_of(killed) == naps[1]

    engine.kill_execution(killed)
    engine.kill_execution(naps[2])
    assert engine.wait(third, seconds=30).state in ("KILLED", "FAILED")
    assert [engine.wait(each, seconds=30).state for each in (killed, naps[1])] == ["KILLED", "KILLED"]
    assert kestra.until(lambda: not any(".watch." in key for key in engine.kv_keys(NAMESPACE)))
    assert ([run.flow for run in engine.executions(started_by=killed)], kestra.texts) == (
        ["watched", "batch-nap"],
        [],
    )
