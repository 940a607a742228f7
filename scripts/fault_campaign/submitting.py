"""The same file is submitted again and again, as by a scheduler that retries whatever happened."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from batch_sentinel import settings
from batch_sentinel.jobs import state_folder
from batch_sentinel.jobs.order import Order, Submission, read_order
from batch_sentinel.jobs.preflight import submission_of
from batch_sentinel.sandbox import Batch, Script

from .faults import Killed, refused_content
from .laws import Law
from .world import World

_RUNS_UNDER_FAULTS = (1, 2, 3)
_REQUESTS = 2
_DAY = 86_400


def run(world: World) -> None:
    world.network.longest_lag = 290  # The promise holds for a listing that lags by under 5 minutes.
    file, key = world.folder / "requests", world.random.choice(["nightly", None])
    file.write_bytes(world.draft(Script(requests=_REQUESTS)).request_lines())
    world.account.default_script = _draw(world)
    if world.random.random() < 0.25:
        world.network.favour(refused_content)
    for _ in range(world.random.randint(0, 3)):  # Other people's, of the same size.
        world.add(Script(requests=_REQUESTS, age=world.random.choice([20, 3600])))
    for _ in range(world.random.choice(_RUNS_UNDER_FAULTS)):
        with suppress(Killed):
            submit(world, file, key)
        world.clock.sleep(world.random.choice([1, 60, 310, 310, _DAY]))
    world.network.calm()
    outcome = submit(world, file, key)
    if outcome.reason == "not_listed_yet":
        world.clock.sleep(3610)
        outcome = submit(world, file, key)
    created = [batch.id for batch in world.account.created]
    if outcome.reason == "ambiguous":  # A person looks in the console, and answers.
        outcome = submit(world, file, key, adopt=created[0] if created else None, again=not created)
    world.require(Law.RECOVERS, outcome.batch_id, f"{outcome.status} ({outcome.reason})")
    world.require(Law.AT_MOST_ONCE, len(world.account.created) <= 1, f"{len(world.account.created)} batches")


def _draw(world: World) -> Script:
    clean = Script(duration=world.random.choice([0, 200, 4000]), error_message=world.echo)
    unrun = world.random.randint(1, _REQUESTS)
    dead = [replace(clean, ending="expired", unrun=unrun), replace(clean, ending="cancelled", unrun=unrun)]
    dead = dead[1:] if world.provider == "xai" else dead  # Its batches do not expire.
    return world.random.choice([clean, clean, replace(clean, ending="failed"), *dead])


def submit(world: World, file: Path, key: str | None, *, adopt: str | None = None, again: bool = False) -> Submission:
    accounts = settings.load(world.config, world.secrets).open_accounts(world.secrets)
    model = world.account.batch_type.default_model if submission_of(world.provider).model_on_batch else None
    order = read_order(file, accounts, key, model=model)
    assert isinstance(order, Order), order
    warnings: list[str] = []
    world.network.served.clear()
    started = world.true_clock.now()
    outcome = state_folder.submit(order, world.clock, warn=warnings.append, adopt=adopt, again=again)
    world.note(outcome.status, outcome, warnings)
    created, story = {batch.id: batch for batch in world.account.created}, f"{outcome.status} ({outcome.reason})"
    if outcome.status in ("SUBMITTED", "ADOPTED"):
        world.require(Law.SUPPORTED, outcome.batch_id in created, f"{story} with a batch that is not the key's")
    if outcome.status == "ADOPTED" and outcome.batch_id in created:
        _judge_adoption(world, created[outcome.batch_id], started, named=bool(key or adopt))
    if outcome.status == "REFUSED" and created:
        world.require(Law.NOT_BLAMED, outcome.batch_id in created, f"{story}, and the batch exists")
    return outcome


def _judge_adoption(world: World, batch: Batch, started: float, *, named: bool) -> None:
    stale = any(each.fault == "stale_read" for each in world.network.served)
    surely_shown, ending = started - stale * world.network.longest_lag, batch.script.ending
    if batch.ends_at is not None and batch.ends_at <= surely_shown:
        world.require(Law.NOT_ADOPTED, ending == "completed", f"ADOPTED, and the batch is {ending}")
        world.require(Law.NOT_ADOPTED, named or started - batch.created_at < _DAY, "ADOPTED, and it is yesterday's")
