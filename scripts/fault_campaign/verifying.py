"""A watch as a flow keeps it: each look is a new process, which has only the stored state of the last."""

from contextlib import suppress
from typing import Any

import msgspec

from batch_sentinel import api, settings
from batch_sentinel.results.collector import Collector
from batch_sentinel.rules.catalog import LEVELS
from batch_sentinel.sandbox import Batch
from batch_sentinel.verification.candidates import candidates
from batch_sentinel.verification.decision import Watch
from batch_sentinel.verification.verdict import Verdict
from batch_sentinel.verification.watch import next_poll

from . import evidence
from .faults import Killed
from .harness import CATALOG
from .laws import Law
from .truth import draw_script, right_verdict
from .world import World

_LOOKS_UNDER_FAULTS = 4
_LOOKS_IN_CALM = 3


def run(world: World) -> None:
    level = world.random.choice([*LEVELS, "usable"])
    batch = world.add(draw_script(world.random, world.provider, ends_within=90))
    right, question = right_verdict(batch.script, world.provider, level), _question(world, batch, level)
    accounts = settings.load(world.config, world.secrets).open_accounts(world.secrets)
    found = candidates(batch.id, accounts, CATALOG, account_named=True, timeout=None, **question)
    stored = b"null"

    def look() -> Verdict:
        nonlocal stored
        world.network.served.clear()
        before = msgspec.json.decode(stored, type=Watch | None)
        current = next_poll(found, before, world.clock).with_results(Collector(), world.clock)
        stored, verdict = msgspec.json.encode(current.decision.watch), current.verdict
        world.note(verdict.verdict, verdict, verdict.as_message(), current.receipt, current.decision.watch)
        _judge(world, batch, level, verdict, right)
        return verdict

    def waits_after(looks: int, pauses: list[int]) -> Verdict | None:
        for _ in range(looks):
            with suppress(Killed):
                if (verdict := look()).verdict != "PENDING":
                    return verdict
            world.clock.sleep(world.random.choice(pauses))
        return None

    ended = waits_after(_LOOKS_UNDER_FAULTS, [5, 30, 300])
    if ended is not None and ended.verdict == right and world.random.random() < 0.8:
        return
    world.network.calm()
    world.clock.sleep(400)
    if ended is None:
        last = waits_after(_LOOKS_IN_CALM, [300])
    else:
        last = api.verify(batch.id, **question, **world.options)
        world.note(last.verdict, last)
    said = "PENDING" if last is None else f"{last.verdict} ({last.reason})"
    world.require(Law.RECOVERS, said.startswith(right), f"{said} at {level}, not {right}")


def _question(world: World, batch: Batch, level: str) -> dict[str, Any]:
    if (world.provider, level) != ("anthropic", "stopped") and world.random.random() < 0.5:
        return {"contract": level, "started_at": None, "inputs": {}}
    counted = level != "stopped" or world.provider == "anthropic"
    return {
        "contract": level,
        "started_at": f"{batch.created_at + world.clock.skew:.3f}",
        "inputs": {"request_count": batch.script.requests} if counted else {},
    }


def _judge(world: World, batch: Batch, level: str, verdict: Verdict, right: str) -> None:
    served, story = world.network.served, f"{verdict.verdict} ({verdict.reason}) at {level}, truly {right}"
    ended = batch.state().ended_at is not None
    if verdict.verdict in ("PENDING", "UNVERIFIABLE") or world.was_misled():
        return
    if verdict.verdict == "VERIFIED":
        world.require(Law.SUPPORTED, ended and right == "VERIFIED", story)
        needed = [batch.id, *(each.custom_id for each in batch.requests() if level == "usable")]
        world.require(Law.SUPPORTED, evidence.names(served, needed), f"{story}, but unseen")
    else:
        world.require(Law.NOT_BLAMED, ended and right != "VERIFIED", story)
        world.require(Law.NOT_BLAMED, verdict.verdict != "CONTRADICTED" or batch.script.ending == "cancelled", story)
