"""Runs seeds, each of one kind, and adds up what they met."""

import random
import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from batch_sentinel.sandbox.sandbox import DIALECTS

from . import checking, collecting, judging, overwriting, submitting, verifying
from .harness import in_process
from .laws import Law, Violation
from .world import World

KINDS = [
    ("check", checking.run, list(DIALECTS)),
    ("verify", verifying.run, list(DIALECTS)),
    ("collect", collecting.run, list(DIALECTS)),
    ("submit", submitting.run, ["openai", "anthropic", "openai", "anthropic", "bedrock", "vertex"]),
    ("judge", judging.run, [*DIALECTS, "openai", "openai", "anthropic", "anthropic"]),
    ("overwrite", overwriting.run, list(DIALECTS)),
]


@dataclass
class Tally:
    seeds: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    misled: int = 0
    violations: list[Violation] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        self.seeds += other.seeds
        self.faults += other.faults
        self.outcomes += other.outcomes
        self.misled += other.misled
        self.violations += other.violations


def run_seeds(seeds: Iterable[int], until: Callable[[Tally], bool] = lambda _: False) -> Tally:
    tally = Tally()
    with in_process(lambda request: world.network.handle(request)) as folder:
        for seed in seeds:
            kind, run, providers = KINDS[seed % len(KINDS)]
            random.seed(seed)  # For the jitter of retries.
            folder.mkdir()
            world: World = World(seed, providers, folder)
            try:
                run(world)
            except Exception as error:
                world.require(Law.NO_CRASH, False, repr(error))
            world.search_what_is_left()
            shutil.rmtree(folder)
            outcomes = Counter({f"{kind}: {name}": count for name, count in world.outcomes.items()})
            tally.add(Tally(Counter([kind]), world.network.injected, outcomes, world.misled, world.violations))
            if until(tally):
                break
    return tally
