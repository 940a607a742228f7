"""The flows' steps, with these functions in the place of the engine and a dict in the place of KV."""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import mkdtemp

from batch_sentinel.task import delivery, naps, sentinel, verification
from batch_sentinel.task.job import Job
from batch_sentinel.task.protocol import as_json

BY_HAND = {"triggered": False}


def job(world, flow="batch-verify", **values):
    """As when a user's flow calls it."""
    settings = (world.folder / "batch-sentinel.yaml").read_text()
    usual = {
        "settings": settings,
        "execution": f"company.team/{flow}/1",
        "triggered": True,
        "run": "one",
        "attempts": 0,
    }
    return Job(usual | values, world.secrets, world.clock)


def step(world, function, flow="batch-verify", **values):
    """Its outputs as they reach Kestra, with the notification decoded as `sent`."""
    outputs = json.loads(as_json(function(job(world, flow, **values))))
    for each in (outputs, outputs.get("ending", {})):
        each["sent"] = json.loads(each.get("notification", "null"))
    return outputs


def batch_job_sentinel(world, kv, **inputs):
    """Each message counts as delivered."""
    outputs = step(world, sentinel.judge, "batch-job-sentinel", inputs=inputs, **kv)
    kv["memory"] = json.loads(Path("memory-delivered.json").read_text())
    return outputs | {"summary": json.loads(outputs["summary"])}


def batch_acknowledge(world, kv, **inputs):
    outputs = step(world, sentinel.acknowledge, "batch-acknowledge", inputs={"expires_after": "PT72H"} | inputs, **kv)
    kv["acknowledgements"] = json.loads(Path("acknowledgements.json").read_text())
    return outputs


def batch_verify(world, batch, values=None, **inputs):
    """A file's path stands for its URI. `files` has what the last poll wrote, and `naps` the pauses before it."""
    inputs = {"batch_id": getattr(batch, "id", batch), "contract": "usable"} | inputs
    watch, pauses = None, []
    while True:
        fetched = inputs.get("requests") if watch is None else watch["fetch"]
        folder = Path(mkdtemp(dir=world.folder))
        (folder / "requests.jsonl").touch()
        if fetched and Path(fetched).exists():
            shutil.copy(fetched, folder / "requests.jsonl")
        with chdir(folder):
            outputs = step(world, verification.poll, inputs=inputs, watch=watch, **values or {})
        if not outputs["waiting"]:
            (folder / "requests.jsonl").unlink()
            files = {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}
            return outputs | {"files": files, "naps": pauses}
        watch = json.loads(outputs["watch"])
        if nap := outputs.get("nap"):
            pauses.append(nap)
            world.clock.sleep(naps.SECONDS[nap["length"]])


def batch_deliver(world, kv, notice=None, update="", **values):
    Path("update.json").write_text(update)
    outputs = step(world, delivery.deliver, "batch-deliver", inputs={"notice": notice}, **kv, **values)
    kv["outbox"] = json.loads(Path("outbox.json").read_text())
    return outputs
