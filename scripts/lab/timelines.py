"""Simulated batches, hour by hour, for choosing when a batch counts as stalled.

`python -m lab.timelines` prints the table in docs/on-call.md. The shapes are made up, not measured.
"""

import random
from collections.abc import Callable

from batch_sentinel.model.batch import Batch, State
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.providers.account import Account
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sentinel.assessment import Assessment, Standards
from batch_sentinel.sentinel.facts import health_rules
from batch_sentinel.sentinel.memory import EMPTY, with_open_batches
from batch_sentinel.sentinel.survey import View
from batch_sentinel.settings.pipelines import Thresholds
from batch_sentinel.times import DAY, HOUR

TOTAL = 10_000
_START = 1_772_366_400
# The hours at which work lands, each with the share that is then done.
Timeline = list[tuple[float, float]]


def steady(chance: random.Random) -> Timeline:
    length = chance.uniform(1, 19)
    return [(length * step / 100, step / 100) for step in range(1, 101)]


def idle_then_all_at_once(chance: random.Random) -> Timeline:
    return [(chance.uniform(1, 19), 1)]


def bursts(chance: random.Random) -> Timeline:
    """Two to five, with pauses of up to eight hours."""
    count, hour, timeline = chance.randint(2, 5), 0.0, []
    for burst in range(1, count + 1):
        hour += chance.uniform(0.5, 8)
        timeline.append((hour, burst / count))
    return timeline


def stragglers(chance: random.Random) -> Timeline:
    """Nearly all at once, and the last few up to nine hours later."""
    hour = chance.uniform(0.5, 6)
    return [(hour, 0.995), (hour + chance.uniform(0.5, 9), 1)]


def stuck(chance: random.Random) -> Timeline:
    """Some work in the first six hours, and never any more."""
    return [(chance.uniform(0.5, 6), chance.uniform(0.05, 0.9))]


HEALTHY: list[Callable[[random.Random], Timeline]] = [steady, idle_then_all_at_once, bursts, stragglers]


def hours_of_first_warning(shape: Callable[[random.Random], Timeline], stall_hours: float, count: int) -> list[int]:
    """For each of `count` batches that the real rule called stalled, the hour at which it first did."""
    timelines = [shape(random.Random(seed)) for seed in range(count)]
    account = Account(name="simulated", provider=PROVIDERS["openai"], base_url="", secret_name="", key="")
    standards = Standards(
        rules=health_rules(Catalog().health_document()), thresholds=Thresholds(stall_hours=stall_hours)
    )
    memory, first = EMPTY, dict[str | None, int]()
    for hour in range(24):
        now = _START + hour * HOUR
        views = [View(account, [_batch(f"batch_{seed}", timeline, hour) for seed, timeline in enumerate(timelines)])]
        memory = with_open_batches(memory, views, 0, now)
        for finding in Assessment(views, standards, memory.unmoved_since, now).findings:
            if finding.rule == "stalled":
                first.setdefault(finding.batch_id, hour)
    return list(first.values())


def _batch(name: str, timeline: Timeline, hour: int) -> Batch:
    done = int(TOTAL * max((share for when, share in timeline if when <= hour), default=0))
    state = State.COMPLETED if done == TOTAL else State.RUNNING
    return Batch(
        id=name,
        state=state,
        status=state,
        created_at=_START,
        deadline=_START + DAY,
        total=TOTAL,
        succeeded=done,
        failed=0,
    )


if __name__ == "__main__":
    for hours in (2, 4, 6, 8, 10, 12):
        false_alarms = [f"{len(hours_of_first_warning(shape, hours, 500)) / 5:g}%" for shape in HEALTHY]
        caught = sorted(hours_of_first_warning(stuck, hours, 500))
        print(
            "|",
            " | ".join([str(hours), *false_alarms, f"{len(caught) / 5:g}%, at hour {caught[len(caught) // 2]}"]),
            "|",
        )
