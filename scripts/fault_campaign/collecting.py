"""Collects an ended batch under faults, and then without, into the same folder."""

import re
from contextlib import suppress
from pathlib import Path

from batch_sentinel import api
from batch_sentinel.errors import ProviderError
from batch_sentinel.sandbox import Batch

from .faults import Killed
from .laws import Law
from .truth import draw_script, leaves_nothing, usable_ids
from .world import World


def run(world: World) -> None:
    batch, out = world.add(draw_script(world.random, world.provider, ends_within=0)), world.folder / "out"
    if world.random.random() < 0.5:
        (world.folder / "requests").write_bytes(batch.request_lines())
    world.skew_clock(240)
    with suppress(Killed):
        _collect(world, batch, out)
    world.network.calm()
    if not leaves_nothing(batch.script, world.provider):
        kept = _collect(world, batch, out)
        world.require(Law.RECOVERS, kept == usable_ids(batch.script, world.provider), f"kept {kept} of {batch.script}")


def _collect(world: World, batch: Batch, out: Path) -> set[str] | None:
    """The ids of the answers that were kept as usable, unless the batch could not be read."""
    world.network.served.clear()
    requests, usable = world.folder / "requests", usable_ids(batch.script, world.provider)
    try:
        collection = api.collect(batch.id, out=out, requests=requests if requests.exists() else None, **world.options)
    except ProviderError as error:
        world.note("could not read", str(error))
        world.require(Law.SUPPORTED, not list(out.glob("*")), "files are left of a collection that failed")
        return None
    world.note("usable" if collection else "not usable", collection)
    kept, whole = _ids(out / "usable.jsonl"), len(usable) == batch.script.requests
    story = f"{collection.message} Truly {len(usable)} of {batch.script.requests} are usable"
    if not world.was_misled():
        world.require(Law.SUPPORTED, kept <= usable and (whole or not collection), story)
        world.require(Law.NOT_BLAMED, kept >= usable and (collection or not whole), story)
        world.require(Law.NOT_BLAMED, not usable & _ids(out / "retry.jsonl"), "a paid answer is to be sent again")
    return kept


def _ids(path: Path) -> set[str]:
    return set(re.findall(r'"(request-\d+)"', path.read_text())) if path.exists() else set()
