"""Collects an ended batch under faults, and then without, into the same folder."""

import json
import re
from contextlib import suppress
from pathlib import Path

from batch_sentinel import api
from batch_sentinel.errors import ProviderError
from batch_sentinel.sandbox import Batch

from .faults import Killed
from .laws import Law
from .truth import Truth, draw_script, leaves_nothing, truth_of
from .world import World


def run(world: World) -> None:
    batch, out = world.add(draw_script(world.random, world.provider, ends_within=0)), world.folder / "out"
    truth, requests = truth_of(batch.script, world.provider), None
    if world.random.random() < 0.5:
        (requests := world.folder / "requests").write_bytes(batch.request_lines())
    with suppress(Killed):
        if collect(world, batch, truth, out, requests) == truth.usable and world.random.random() < 0.8:
            return
    world.network.calm()
    if not leaves_nothing(batch.script, world.provider):
        kept = collect(world, batch, truth, out, requests)
        world.require(Law.RECOVERS, kept == truth.usable, f"kept {kept} of {batch.script}")


def collect(world: World, batch: Batch, truth: Truth, out: Path, requests: Path | None) -> set[str] | None:
    """The ids of the answers that were kept as usable, unless the batch could not be read."""
    world.network.served.clear()
    before = set(out.glob("*"))
    try:
        collection = api.collect(batch.id, out=out, requests=requests, **world.options)
    except ProviderError as error:
        world.note("could not read", str(error))
        world.require(Law.SUPPORTED, set(out.glob("*")) == before, "files are left of a collection that failed")
        return None
    world.note("usable" if collection else "not usable", collection)
    kept, whole = ids(out / "usable.jsonl"), len(truth.usable) == batch.script.requests
    story = f"{collection.message} Truly {len(truth.usable)} of {batch.script.requests} are usable"
    if not world.was_misled():
        world.require(Law.SUPPORTED, whole or not collection, story)
        world.require(Law.NOT_BLAMED, kept >= truth.usable and (collection or not whole), story)
        judge_files(world, truth, out)
    return kept


def judge_files(world: World, truth: Truth, out: Path) -> None:
    wrong, twice = ids(out / "usable.jsonl") - truth.usable, ids(out / "retry.jsonl") & truth.paid
    world.require(Law.USABLE, not wrong, f"{sorted(wrong)} passed for usable")
    world.require(Law.PAID_ONCE, not twice, f"{sorted(twice)} would be sent again")
    lines = (out / "usable.jsonl").read_bytes().splitlines()
    world.require(Law.USABLE, all(map(_is_strict_json, lines)), "a line of usable.jsonl is not JSON")


def ids(path: Path) -> set[str]:
    return set(re.findall(r'"(request-\d+)"', path.read_text(errors="replace"))) if path.exists() else set()


def _is_strict_json(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line.decode(), parse_constant=int), dict)  # `int` refuses NaN and Infinity.
    except ValueError:
        return False
