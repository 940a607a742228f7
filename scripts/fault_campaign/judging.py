"""A batch whose answers are odd, wrong for their requests or lost is collected and verified."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from batch_sentinel import api
from batch_sentinel.sandbox import Batch, Fault, Script

from .answers import Case, Json, cases_by_endpoint
from .collecting import collect, ids, judge_files
from .faults import Killed
from .laws import Law
from .submitting import submit
from .truth import Truth, usable_ids
from .world import World

_KEEP_NO_INPUT = ("anthropic", "gemini", "xai")
_WAY_TO_THE_REPLY = {
    "anthropic": ("result", "message"),
    "bedrock": ("modelOutput",),
    "gemini": ("response",),
    "vertex": ("response",),
    "xai": ("batch_result", "response", "chat_get_completion"),
}


def run(world: World) -> None:
    random, file, out = world.random, world.folder / "requests", world.folder / "out"
    endpoint, choices = random.choice(list(cases_by_endpoint(world.provider).items()))
    script = _draw(world, endpoint)
    is_ours = world.provider in ("openai", "anthropic") and random.random() < 0.6
    batch = world.draft(script) if is_ours else world.add(script)
    answered, good = sorted(usable_ids(script, world.provider)), [each for each in choices if each.worth == "usable"]
    # One answer is good, since a file without any may be refused as another batch's.
    cases = {
        name: random.choice(good if name == answered[0] or random.random() < 0.4 else choices) for name in answered
    }
    for name, body in batch.requests():
        body.update(cases[name].asks if name in cases else {})
    file.write_bytes(batch.request_lines())
    requests = None
    if is_ours:
        batch = _submit(world, script, file)
    elif world.provider in _KEEP_NO_INPUT or random.random() < 0.5:
        requests = file
    else:  # A fault could take the provider's copy, and with it all that says what was asked.
        world.network.calm()
    truth, is_cut = _answer(world, batch, cases)
    told = len(world.violations)
    if random.random() < 0.4:
        with suppress(Killed):
            collect(world, batch, truth, out, requests)
    world.network.calm()
    _verify(world, batch, truth, requests, is_cut=is_cut)
    drawn = ", ".join(f"{name}: {case.name}" for name, case in cases.items())
    world.violations[told:] = [each._replace(story=f"{each.story} ({drawn})") for each in world.violations[told:]]


def _draw(world: World, endpoint: str) -> Script:
    clean = Script(requests=world.random.randint(3, 6), duration=0, endpoint=endpoint, error_message=world.echo)
    stories = [clean, clean, replace(clean, failed=1, error_code="server_error")]
    if world.provider not in ("gemini", "together"):  # One keeps no answers then, and the other counts none.
        stories.append(replace(clean, ending="cancelled" if world.provider == "xai" else "expired", unrun=1))
    return world.random.choice(stories)


def _submit(world: World, script: Script, file: Path) -> Batch:
    """Afterwards the file may be gone, and the provider's copy is."""
    world.account.next_scripts.append(script)
    with world.network.calmed():
        submit(world, file, "nightly")
    [batch] = world.account.created
    world.account.fail(Fault(status=404), path=batch.input_file_id, times=None)
    if world.random.random() < 0.5:
        file.unlink()
    world.clock.sleep(600)
    return batch


def _answer(world: World, batch: Batch, cases: dict[str, Case]) -> tuple[Truth, bool]:
    """Writes the provider's file. It may lack a line that the provider counts, or be cut inside one."""
    random, lines = world.random, {}
    for line in batch.result_items:
        name = line.get("custom_id") or line.get("key") or line.get("recordId") or line["batch_request_id"]
        lines[name] = msgspec.json.encode(_with_reply(world, line, cases[name]) if name in cases else line)
    usable = {name for name, case in cases.items() if case.worth == "usable"}
    paid = {name for name, case in cases.items() if case.worth != "wrong"}
    names, lost, rest = list(lines), [], b""
    if (chance := random.random()) < 0.2 and len(cases) > 1:
        lost = [random.choice(sorted(cases)[1:])]
    elif chance < 0.35 and world.provider != "xai" and (after := names[names.index(min(cases)) + 1 :]):
        lost = after[random.randrange(len(after)) :]
        rest = lines[lost[0]][: random.randrange(1, len(lines[lost[0]]))]
    ending = random.choice([b"\n", b"\n", b"\r\n", b"\n\n"])
    batch.results = b"".join(line + ending for name, line in lines.items() if name not in lost) + rest
    return Truth(usable - set(lost), paid), bool(rest)


def _with_reply(world: World, line: Json, case: Case) -> Json:
    reply = line
    for member in _WAY_TO_THE_REPLY.get(world.provider, ("response", "body")):
        reply = reply[member]
    if case.foreign:
        reply.clear()
    reply.update(case.reply)
    if "error" in line:
        line["error"] = world.random.choice([None, None, {}, ""])
    return line


def _verify(world: World, batch: Batch, truth: Truth, requests: Path | None, *, is_cut: bool) -> None:
    world.network.served.clear()
    out, receipt = world.folder / "verified", world.folder / "receipt.json"
    verdict = api.verify(
        batch.id, contract="usable", requests=requests, out=out, receipt=receipt, once=True, **world.options
    )
    world.note(verdict.verdict, verdict, verdict.as_message())
    whole = len(truth.usable) == batch.script.requests
    story = f"{verdict.verdict} ({verdict.reason}), and {len(truth.usable)} of {batch.script.requests} are usable"
    world.require(Law.USABLE, bool(verdict) == whole, story)
    world.require(Law.NOT_BLAMED, verdict.verdict != "CONTRADICTED" or batch.script.ending == "cancelled", story)
    if (out / "usable.jsonl").exists():
        judge_files(world, truth, out)
    if not is_cut and batch.script.ending == "completed":  # A cut file may pass for a download that failed.
        rejected = truth.usable - ids(out / "usable.jsonl")
        world.require(Law.USABLE, not rejected, f"{story}, but not {sorted(rejected)}")
