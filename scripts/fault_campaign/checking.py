"""Sentinel runs that share only their state file, of one account or two, with Slack and the pagers under faults too."""

from contextlib import suppress

from msgspec.structs import replace

from batch_sentinel import api
from batch_sentinel.sandbox import Batch, Script

from . import evidence
from .faults import Killed
from .laws import Law
from .truth import draw_script
from .world import World

_RUNS_UNDER_FAULTS = (1, 1, 2)


def run(world: World) -> None:
    if world.random.random() < 0.25:
        world.open_another_account()
    pagers = world.add_pagers() if world.random.random() < 0.3 else None
    owners = world.random.choices(list(world.accounts.values()), k=world.random.randint(0, 5))
    batches = [world.add(_draw(world, provider), account) for provider, account in owners]
    lost = [batch for batch in batches if _loses_results(batch.script)]
    late = world.provider in ("openai", "anthropic") and world.random.random() < 0.5
    if late:  # It is near its deadline, and past it by a clock that is hours fast.
        batches.append(world.add(Script(age=21.5 * 3600, duration=23.9 * 3600)))
    for _ in range(runs := world.random.choice(_RUNS_UNDER_FAULTS)):
        with suppress(Killed):
            _check(world, batches, lost)
        world.clock.sleep(3600 / runs)  # Until all but the late one have ended.
    world.network.calm()
    status = _check(world, batches, lost)
    right = "CRITICAL" if lost else "WARNING" if late else "HEALTHY" if batches else "LOW_VOLUME"
    world.require(Law.RECOVERS, status == right, f"{status}, not {right}")
    untold = [batch.id for batch in lost if batch.id not in str(world.slack.messages)]
    world.require(Law.RECOVERS, not untold, f"nobody was told of {untold}")
    if pagers and not world.misled:
        pager, teams = pagers
        untold = [batch.id for batch in lost if batch.id not in str(teams.texts)]
        world.require(Law.RECOVERS, not untold, f"Teams was not told of {untold}")
        world.require(Law.PAGED, bool(pager.open) == bool(lost), f"{len(lost)} lost, and the pages {pager.timeline}")


def _draw(world: World, provider: str) -> Script:
    """A batch loses at least half of its requests or none, so that no threshold decides."""
    script = draw_script(world.random, provider, ends_within=2400)
    script = replace(script, failed=script.failed and script.requests, answers={})
    script = replace(script, unrun=script.unrun and max(script.unrun, script.requests // 2))
    return script if world.random.random() < 0.5 else Script(requests=script.requests)


def _loses_results(script: Script) -> bool:
    return script.ending in ("failed", "expired") or script.failed > 0


def _check(world: World, batches: list[Batch], lost: list[Batch]) -> str:
    world.network.served.clear()
    surely_shown = world.true_clock.now() - world.network.longest_lag
    options = {name: value for name, value in world.options.items() if name != "account"}
    report = api.check(state=world.folder / "state.json", notify=True, **options)
    world.note(report.status, report)
    if world.was_misled():
        # What was counted is remembered, so the runs after this one start afresh.
        (world.folder / "state.json").unlink()
        return report.status
    if report.status in ("HEALTHY", "LOW_VOLUME"):
        missed = [batch.id for batch in lost if (batch.ends_at or 0) <= surely_shown]
        world.require(Law.SUPPORTED, not missed, f"{report.status} beside {missed}")
        seen = evidence.names(world.network.served, (batch.id for batch in batches))
        world.require(Law.SUPPORTED, seen, f"{report.status} on a partial view")
    may_be_blamed = {None, *(batch.id for batch in lost)} if lost else set()
    blamed = [
        each.rule for each in report.findings if each.severity == "CRITICAL" and each.batch_id not in may_be_blamed
    ]
    world.require(Law.NOT_BLAMED, not blamed, f"CRITICAL for {blamed}")
    return report.status
