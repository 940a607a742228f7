"""A job is run again and again, with other options, while it is killed and cancelled and loses its files."""

import shutil
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from batch_sentinel import settings
from batch_sentinel.errors import StorageError, UsageError
from batch_sentinel.jobs import cancelling
from batch_sentinel.jobs.preflight import submission_of
from batch_sentinel.sandbox import Script
from batch_sentinel.sandbox.batch import tokens_of
from batch_sentinel.times import HOUR, MINUTE

from .disk import disk_that_fills, killed_at_any_step
from .faults import Killed
from .front_ends import Ended, InFlow, InPython
from .harness import swapped
from .laws import Law
from .ledger import Ledger
from .world import World

_SHARE_IN_A_FLOW = 0.03
_RUNS_IN_CALM = 8
# What a refusal by the provider, or the rule for a key, may end a healthy job with.
_REFUSALS = ("create_refused", "upload_failed", "queue_full", "already_finished")


def run(world: World) -> None:
    with ExitStack() as stack:
        if world.random.random() < 0.15:  # So that the file has several sections.
            stack.enter_context(swapped(submission_of(world.provider), max_requests=4))
        job = _Job(world)
        job.run()
        job.ledger.require_paid_once()


class _Job:
    def __init__(self, world: World) -> None:
        self._world, self._random, random = world, world.random, world.random
        self._fewest = submission_of(world.provider).min_requests
        draft = world.draft(Script(requests=random.randint(1, 4) + self._fewest))
        (file := world.folder / "requests").write_bytes(draft.request_lines())
        self.ledger = Ledger(world, [each.custom_id for each in draft.requests()])
        self._front = InFlow(world, file) if random.random() < _SHARE_IN_A_FLOW else InPython(world, file, self._waits)
        model = draft.model if submission_of(world.provider).model_on_batch else None
        self._fixed = {"key": random.choice(["nightly", "nightly", None]), "model": model}
        self._ended: Ended | None = None
        self._tried = [self._draw_options()]
        self._cancels = random.random() < 0.12
        self._stopped_at: int | None = None  # How many batches there were when the job was cancelled.
        clean = Script(duration=random.choice([0, 0, 8]), error_message=world.echo)
        tokens = tokens_of(draft.requests()[:1])
        if random.random() < 0.2:
            clean = replace(clean, duration=8)
            world.account.queue_limit = tokens * random.randint(2 * self._fewest, 3 + self._fewest)
        world.account.default_script = clean
        world.account.next_scripts.extend(self._draw_script(clean) for _ in range(random.choice([0, 0, 1, 1, 2])))
        for _ in range(random.choice([0, 0, 0, 1, 4])):  # Other people's.
            world.add(Script(requests=random.randint(1, 4), age=random.choice([20, 3600])))
        world.network.longest_lag = 290
        world.network.ration(random.choice([0, 1, 1, 2, 5, 12]), rate=random.choice([0.1, 0.3, 0.9]))

    def _draw_script(self, clean: Script) -> Script:
        some = self._random.randint(1, 2)
        expired = replace(clean, ending="cancelled" if self._world.provider == "xai" else "expired", unrun=some)
        return self._random.choice(
            [
                *(clean, expired, expired, expired, replace(clean, answers={"empty": some})),
                replace(clean, ending="failed"),
                replace(clean, failed=some, error_code=self._random.choice(["server_error", None])),
                replace(clean, answers={self._random.choice(["truncated", "refused", "missing", "duplicate"]): 1}),
            ]
        )

    def _draw_options(self) -> dict[str, Any]:
        def rarely(value: object) -> object:
            return value if self._random.random() < 0.1 else None

        retries = self._random.choice([0, 1, 1, 2])
        return {
            "retries": retries,
            "max_batch_requests": self._random.choice([None, 1 + self._fewest, 1 + self._fewest, 2 + self._fewest]),
            "trial": rarely(self._fewest),
            "raise_max_tokens": rarely(9_000) if retries else None,
            "max_unusable_pct": rarely(35),
            "accept": rarely(["empty"]),
            "max_enqueued_tokens": rarely(100),
            "timeout": rarely(30),
        }

    def run(self) -> None:
        ended = self._run_under_faults()
        ended, options = (ended, self._tried[-1]) if ended else self._run_to_its_end()
        self.ledger.require_the_end(ended, options, smallest_batch=self._fewest)

    def _run_under_faults(self) -> Ended | None:
        world, random = self._world, self._random
        for _ in range(random.choice([1, 1, 1, 1, 2, 3])):
            limit, chance = world.account.queue_limit, random.random()
            if chance < 0.03:
                world.account.queue_limit = 0
                self._met("queue_kept_full")
            elif chance < 0.08:
                world.network.go_down(after=random.randrange(15), seconds=random.choice([10 * MINUTE, 2 * HOUR]))
            disk = random.choice([killed_at_any_step] * 6 + [disk_that_fills] + [nullcontext] * 3)
            with suppress(Killed), disk(world):
                try:
                    self._ended = None
                    self._ended = self._front.run(self._fixed | self._tried[-1], once=random.random() < 0.2)
                except (StorageError, OSError) as error:
                    world.require(Law.NO_CRASH, disk is disk_that_fills and self._front.may_raise(error), repr(error))
            self._judge(self._ended, self._tried[-1])
            world.account.queue_limit = limit
            if self._ended and self._ended.verdict == "VERIFIED" and random.random() < 0.7:
                return self._ended
            self._meanwhile()
        return None

    def _met(self, fault: str) -> None:
        self._world.network.injected[fault] += 1
        self._world.story.append(fault)

    def _waits(self) -> None:
        """Another process cancels the job, or somebody cancels a batch in the provider's console."""
        running = [batch for batch in self._world.account.created if not batch.has_ended]
        if not (self._cancels and running):
            return None
        self._cancels, world = False, self._world
        if self._random.random() < 0.4 or not (key := self._fixed["key"]):
            self._random.choice(running).cancel()
            return self._met("cancel_in_console")
        self._met("cancel_by_key")
        accounts = settings.load(world.config, world.secrets).open_accounts(world.secrets)
        with ExitStack() as stack, suppress(UsageError):
            found = cancelling.find_key(accounts, key, world.clock)
            for job in found.jobs:
                stack.enter_context(cancelling.stopped(job))
                self._stopped_at = len(world.account.created)
            world.note("cancelled", found.doubts, [cancelling.cancel(each, world.clock) for each in found.targets])
        return None

    def _meanwhile(self) -> None:
        world, random, front = self._world, self._random, self._front
        with suppress(Killed):
            self._waits()
        self._stopped_at = None
        world.clock.sleep(random.choice([1, 1, 60, 310, 310, 13 * HOUR]))
        if random.random() < 0.15:
            front.lose_manifest()
            self._met("lost_manifest")
            if random.random() < 0.3 and submission_of(world.provider).has_metadata:
                world.clock.sleep(300)  # Without a record, the promise holds only for a batch that is listed.
                front.lose_records()
                self._met("lost_records")
        if random.random() < 0.15 and (lost := front.losable()):
            _remove(random.choice(lost))
            self._met("lost_files")
        if random.random() < 0.1:
            world.set_the_clock()
            self._met("clock_change")
        if random.random() < 0.3:
            self._tried.append(self._draw_options())
            self._met("other_options")

    def _run_to_its_end(self) -> tuple[Ended, dict[str, Any]]:
        """A person does as each verdict says."""
        world, earlier = self._world, self._tried[:-1]
        world.network.calm()
        self._cancels = False
        options: dict[str, Any] = self._tried[-1] | {"retries": 5, "timeout": None}
        answer: dict[str, Any] = {}
        for _ in range(_RUNS_IN_CALM):
            self._judge(ended := self._front.run(self._fixed | options | answer, once=False), options)
            answer, unknown = {}, [each.id for each in world.account.created if each.id not in ended.batch_ids]
            if ended.reason == "ambiguous" and (own := [each for each in unknown if each in ended.message]):
                answer = {"adopt": own[-1]}
            elif ended.reason == "ambiguous" or "Fix the cause, then" in ended.message:
                answer = {"again": True}
            elif ended.reason == "already_finished":
                self._fixed["key"] = ended.key
            elif "Use the earlier run's options" in ended.message and earlier:
                options = earlier.pop() | {"retries": options["retries"], "timeout": None}
            elif ended.reason == "trial_failed" or self._refuses_the_trial(ended, options):
                options["trial"] = None
            elif "To send what is left" in ended.message:
                options["retries"] += 1
            else:
                break
        return ended, options

    def _refuses_the_trial(self, ended: Ended, options: dict[str, Any]) -> bool:
        """It would leave too few requests for a batch."""
        return self._fewest > 1 and bool(options["trial"]) and ended.message.startswith("The trial would leave")

    def _judge(self, ended: Ended | None, options: dict[str, Any]) -> None:
        world, ledger = self._world, self.ledger
        world.story.append(f"{ended.verdict} {ended.reason}" if ended else "stopped")
        sent_more = self._stopped_at not in (None, len(world.account.created))
        world.require(Law.CANCELLED, not sent_more, "a batch was created after the job was cancelled")
        if folder := self._front.out:
            ledger.require_a_safe_retry_file(folder)
        if ended:
            ledger.require_support(ended, options)
            refused = ended.reason in _REFUSALS or self._refuses_the_trial(ended, options)
            if ended.verdict in ("FAILED", "CONTRADICTED") and not refused:
                ledger.require(Law.NOT_BLAMED, not ledger.is_flawless, f"{ended.reason}: {ended.message}")


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink()
