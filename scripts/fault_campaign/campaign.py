"""Runs seeds, each of one kind, and adds up what they met."""

import random
import shutil
import signal
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from batch_sentinel.sandbox.sandbox import DIALECTS

from . import checking, collecting, judging, overwriting, submitting, verifying, working
from .faults import Killed
from .harness import in_process
from .laws import Endless, Law, Violation
from .world import World

# Each with its seeds in a hundred.
KINDS: dict[str, tuple[Callable[[World], None], int]] = {
    "check": (checking.run, 10),
    "verify": (verifying.run, 31),
    "collect": (collecting.run, 35),
    "submit": (submitting.run, 8),
    "judge": (judging.run, 7),
    "overwrite": (overwriting.run, 1),
    "jobs": (working.run, 8),
}
_MIX = [kind for kind, (_, share) in KINDS.items() for _ in range(share)]
random.Random(0).shuffle(_MIX)
# A second batch is hardest to avoid at these.
_WITHOUT_METADATA = ["anthropic", "anthropic", "anthropic", "together"]
_LONGEST_SEED = 60
_PROVIDERS = [*DIALECTS, "openai", "anthropic"]


@dataclass
class Tally:
    seeds: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    misled: int = 0
    violations: list[Violation] = field(default_factory=list)
    microseconds: Counter[str] = field(default_factory=Counter, compare=False)  # Of processor time, by kind.

    def add(self, other: "Tally") -> None:
        for name in ("seeds", "faults", "outcomes", "microseconds"):
            getattr(self, name).update(getattr(other, name))
        self.misled += other.misled
        self.violations += other.violations


@contextmanager
def _time_limit() -> Iterator[None]:
    """On processor time, so that an endless loop is a violation and does not stop the campaign."""
    if threading.current_thread() is not threading.main_thread():  # Only that one gets signals.
        yield
        return

    def stop(*_: object) -> None:
        raise Endless

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, _LONGEST_SEED)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def run_seeds(seeds: Iterable[int], only: str | None = None, until: Callable[[Tally], bool] = lambda _: False) -> Tally:
    """A seed goes the same way in the mix as with `only` its kind."""
    tally = Tally()
    with in_process(lambda request: world.network.handle(request)) as folder:
        for seed in seeds:
            kind, started = only or _MIX[seed % len(_MIX)], time.process_time_ns()
            random.seed(seed)  # For the jitter of retries.
            folder.mkdir()
            world: World = World(seed, _PROVIDERS + _WITHOUT_METADATA * (kind == "submit"), folder)
            try:
                with _time_limit():
                    KINDS[kind][0](world)
            except Endless:
                world.require(Law.FINISHES, False, "it goes on without end")
            except (Exception, Killed) as error:
                places = [f"{each.name}:{each.lineno}" for each in traceback.extract_tb(error.__traceback__)[-4:]]
                world.require(Law.NO_CRASH, False, f"{error!r} in {' > '.join(places)}")
            world.search_what_is_left()
            shutil.rmtree(folder)
            outcomes = Counter({f"{kind}: {name}": count for name, count in world.outcomes.items()})
            spent = Counter({kind: (time.process_time_ns() - started) // 1000})
            tally.add(Tally(Counter([kind]), world.network.injected, outcomes, world.misled, world.violations, spent))
            if until(tally):
                break
    return tally
