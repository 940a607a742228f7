"""A job through Python and through the flow's steps, with one form for what comes back."""

import json
import shutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from batch_sentinel import api
from batch_sentinel.errors import StorageError
from batch_sentinel.files import state_folder
from batch_sentinel.jobs.local import WORK_FOLDER
from batch_sentinel.jobs.progress import JobProgress
from batch_sentinel.task.running import MANIFEST_PREFIX
from batch_sentinel.times import DAY, HOUR

from .laws import Endless
from .world import World

_MOST_WAITS, _LONGEST_RUN = 300, 3 * DAY
_ONLY_IN_PYTHON = ("max_enqueued_tokens", "timeout")


class Ended(NamedTuple):
    verdict: str
    reason: str
    message: str
    key: str | None
    batch_ids: list[str | None]
    out: Path | None  # If this run has results.


class InPython:
    def __init__(self, world: World, file: Path, on_wait: Callable[[], None]) -> None:
        self._world, self._file, self._on_wait = world, file, on_wait
        self.out: Path = world.folder / "out"

    def run(self, options: dict[str, Any], *, once: bool) -> Ended:
        world, events, waits = self._world, list[str](), 0
        started, punctual = world.true_clock.now(), world.random.random() < 0.05

        def report(progress: JobProgress) -> None:
            nonlocal waits
            waits += 1
            # A day of a full queue, with nothing overslept, takes about 350 reports.
            if waits > _MOST_WAITS * (1 + punctual) or world.true_clock.now() - started > _LONGEST_RUN:
                raise Endless
            if progress.event:
                return events.append(progress.event)
            self._on_wait()
            # It oversleeps, as on a laptop, which saves the polls that would show nothing new.
            return None if punctual else world.clock.sleep(min(8 * 4 ** (waits - len(events) - 1), 4 * HOUR))

        try:
            verdict = api.run(self._file, out=self.out, once=once, on_progress=report, **options, **world.options)
        finally:
            world.search("the log", events)
        world.note(verdict.verdict, verdict, verdict.as_message())
        message, names = f"{verdict.message} {verdict.next_step}", [each.batch_id for each in verdict.batches]
        out = self.out if verdict.results else None
        return Ended(verdict.verdict, verdict.reason, message, verdict.key, [*names, *verdict.bounced], out)

    def may_raise(self, error: Exception) -> bool:
        return isinstance(error, StorageError)

    def lose_manifest(self) -> None:
        shutil.rmtree(state_folder() / "jobs", ignore_errors=True)

    def lose_records(self) -> None:
        shutil.rmtree(state_folder(), ignore_errors=True)

    def losable(self) -> list[Path]:
        work = self.out / WORK_FOLDER
        # By age, since a name has a hash of a batch's random id.
        files = sorted(work.glob("*.json*"), key=lambda path: (path.stat().st_size, path.name.rpartition("-")[2]))
        return [path for path in (*[self.out, work] * 3, *files) if path.exists()]


class InFlow:
    """The test suite's stand-in for the engine drives the steps. A kill ends the execution, and KV stays."""

    def __init__(self, world: World, file: Path) -> None:
        self._world, self._file, self._kv = world, file, dict[str, Any]()
        self.out = None  # Each execution has its own files.
        world.write_settings()

    def run(self, options: dict[str, Any], *, once: bool) -> Ended:
        world, steps = self._world, import_module("tests.jobs.steps")
        inputs = {name: value for name, value in options.items() if value and name not in _ONLY_IN_PYTHON}
        try:
            ending = steps.batch_run(world, self._kv, self._file, turns=3 if once else _MOST_WAITS, **inputs)
        finally:
            world.search("KV", list(self._kv.values()))
        if "verdict" not in ending:
            if once or world.account.queue_limit == 0:
                return Ended("PENDING", "still_running", "", None, [], None)
            raise Endless
        world.note(ending["verdict"], ending["turns"])
        names = [each["batch_id"] for each in json.loads(ending["batches"])]
        key = next((each["key"] for name, each in self._kv.items() if str(name).startswith(MANIFEST_PREFIX)), None)
        out = ending["out"] if ending["counts"] else None
        return Ended(ending["verdict"], ending["reason"], ending["message"], key, names, out)

    def may_raise(self, error: Exception) -> bool:
        """Any error fails the task."""
        return True

    def lose_manifest(self) -> None:
        self._kv = {name: value for name, value in self._kv.items() if not str(name).startswith(MANIFEST_PREFIX)}

    def lose_records(self) -> None:
        self._kv = {}

    def losable(self) -> list[Path]:
        return []
