"""The flows' steps, with these functions in the place of the engine and a dict in the place of KV."""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import mkdtemp

from batch_sentinel.task import naps, running, submission
from tests.task.flows import batch_verify, step


def batch_submit(world, kv, file, **inputs):
    world.clock.sleep(1)
    file, outputs = Path(file).resolve(), {}
    with chdir(mkdtemp(dir=world.folder)):
        shutil.copy(file, "requests.jsonl")
        key = step(world, submission.check, "batch-submit", inputs=inputs)["record_key"]
        for function in (submission.prepare, submission.create):
            stored = {"record": kv.get(key), "owners": kv.get("owners"), "ready": outputs.get("ready")}
            outputs = step(world, function, "batch-submit", inputs=inputs, run=str(Path.cwd()), **stored)
            kv |= {
                at: json.loads(outputs[name]) for name, at in (("record", key), ("owners", "owners")) if name in outputs
            }
            if "ending" in outputs:
                break
    return outputs["ending"]


def batch_run(world, kv, file, *, turns=500, values=None, **inputs):
    """A file's path stands for its URI. `out` is the folder of its last turn's results, and `turns` their outputs."""

    def task(function, files, **given):
        folder = Path(mkdtemp(dir=world.folder))
        for name, uri in files.items():
            shutil.copy(uri, folder / name)
        with chdir(folder):
            outputs = step(world, function, "batch-run", inputs=inputs, **given | (values or {}))
        written = [*folder.glob("new/*"), *folder.glob("state.json"), *folder.glob("manifest.json")]
        return outputs, {str(path.relative_to(folder)): str(path) for path in written}, folder

    source = {"requests.jsonl": str(Path(file).resolve())}
    inputs.setdefault("requests", source["requests.jsonl"])
    surveyed, sections, folder = task(running.survey, source)
    given = {"survey": surveyed["survey"], "surveyed": sections | source, "run": str(folder)}
    state, seen = None, []
    while len(seen) < turns:
        uris = (
            state["files"] | {name.removeprefix("new/"): uri for name, uri in state["written"].items()} if state else {}
        )
        wanted = {name: uris[name] for name in (state["fetch"] if state else ()) if name in uris}
        fetched = wanted if all(map(Path.exists, map(Path, wanted.values()))) else {}
        manifest = kv.get(surveyed.get("manifest_key"))
        outputs, written, folder = task(running.step, fetched, state=state, manifest=manifest, **given)
        seen.append(outputs)
        if "manifest.json" in written:
            kv[surveyed["manifest_key"]] = json.loads(Path(written["manifest.json"]).read_text())
        if "ending" in outputs:
            return outputs["ending"] | {"out": folder / "out", "turns": seen}
        state = json.loads(Path(written["state.json"]).read_text()) | {"written": written}
        if wish := outputs.get("submit"):
            requests, account = written.get(wish["file"], wish["uri"]), surveyed["account"]
            ending = batch_submit(world, kv, requests, part=wish["part"], account=account, notify="false")
            state["submitted"] = ending | {"outcome": json.loads(ending["outcome"])}
            kv[ending["batch_id"]] = json.loads(ending["submitted"] or "{}") | {"requests": requests}
        lanes = [lane for name, lane in outputs.items() if name.startswith("lane_")]
        own = {"answer_schema": outputs.get("answer_schema"), "checks": json.loads(outputs.get("checks", "[]"))}
        state["lanes"] = [_read_in_lane(world, kv[lane["batch_id"]], **lane, **own) for lane in lanes]
        world.clock.sleep(naps.SECONDS[outputs["nap"]["length"]] if "nap" in outputs else 1)
    return {"turns": seen}


def _read_in_lane(world, submitted, batch_id, **inputs):
    folder = Path(mkdtemp(prefix="lane", dir=world.folder))
    for name, text in batch_verify(world, batch_id, {"submitted": submitted}, **inputs)["files"].items():
        (folder / name).write_text(text)
    return {path.stem: str(path) for path in folder.iterdir()}
