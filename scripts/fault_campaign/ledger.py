"""What the provider has truly done for a job's requests, and the laws that follow from it."""

import json
from itertools import combinations
from pathlib import Path
from typing import Any

from batch_sentinel.sandbox import Batch
from batch_sentinel.verification.job_receipt import JobReceipt, job_discrepancies, read_any

from . import evidence
from .collecting import ids
from .front_ends import Ended
from .laws import Law
from .truth import outcomes_of
from .world import World

_PAID = {"answered", "truncated", "missing", "duplicate"}
# A retry round, or a person's `again`, is sure to send these again.
_PASSING = {"answered", "unrun", "empty"}
_ID_MEMBERS = ("custom_id", "key", "recordId", "batch_request_id")
_SHARE_REPLAYED = 0.15


class Ledger:
    def __init__(self, world: World, requests: list[str]) -> None:
        self._world, self._requests = world, requests

    def require(self, law: Law, holds: object, story: str) -> None:
        """For a law that a reply which passed for a true one can break."""
        if not holds and evidence.misleads(self._world.network.served):
            self._world.misled += 1
        else:
            self._world.require(law, holds, story)

    @property
    def _batches(self) -> list[Batch]:
        return self._world.account.created

    def _outcomes(self, batch: Batch) -> dict[str, str]:
        return outcomes_of(batch, self._world.provider)

    def _having(self, outcomes: set[str]) -> set[str]:
        ended = (batch for batch in self._batches if batch.has_ended)
        return {name for batch in ended for name, outcome in self._outcomes(batch).items() if outcome in outcomes}

    def _usable(self, options: dict[str, Any]) -> set[str]:
        return self._having({"answered", *(options["accept"] or ())})

    @property
    def is_flawless(self) -> bool:
        cancelled = "cancel_by_key" in self._world.story or "cancel_in_console" in self._world.story
        ran = [batch for batch in self._batches if batch.script.requests]
        completed = all(batch.script.ending == "completed" for batch in ran)
        return completed and not cancelled and all({*self._outcomes(batch).values()} == {"answered"} for batch in ran)

    def require_paid_once(self) -> None:
        for earlier, later in combinations(self._batches, 2):
            outcomes, bodies = self._outcomes(earlier), dict(earlier.requests())
            running = (earlier.ends_at or 0) > later.created_at
            twice = [
                name
                for name, body in later.requests()
                if name in outcomes
                and (running or outcomes[name] in _PAID)
                and (running or outcomes[name] != "truncated" or body == bodies[name])
            ]
            self.require(Law.SENT_ONCE, not twice, f"{twice} sent again{' while they ran' if running else ''}")

    def require_a_safe_retry_file(self, out: Path) -> None:
        """At any moment, since a scheduler may submit that file whatever became of the run."""
        running = {name for batch in self._batches if not batch.has_ended for name in self._outcomes(batch)}
        twice = ids(out / "retry.jsonl") & (running | self._having(_PAID - {"truncated"}))
        self.require(Law.PAID_ONCE, not twice, f"{sorted(twice)} would be sent again")

    def require_support(self, ended: Ended, options: dict[str, Any]) -> None:
        world, usable, story = self._world, self._usable(options), f"{ended.verdict} ({ended.reason})"
        kept = _ids_in(ended.out / "usable.jsonl") if ended.out else []
        if ended.verdict == "VERIFIED":
            lacking = (len(self._requests) - len(kept)) * 100 / len(self._requests)
            world.require(Law.SUPPORTED, lacking <= (options["max_unusable_pct"] or 0), f"{story} with only {kept}")
        if not ended.out:
            return
        world.require(Law.USABLE, usable >= set(kept), f"{story}: {sorted(set(kept) - usable)} passed for usable")
        found = sorted(kept + _ids_in(ended.out / "rejected.jsonl"))
        world.require(Law.EACH_ID_ONCE, found == sorted(self._requests), f"{story} with {found}")
        if world.random.random() < _SHARE_REPLAYED:
            receipt = read_any(ended.out / "receipt.json")
            assert isinstance(receipt, JobReceipt)
            problems = job_discrepancies(receipt)
            world.require(Law.REPLAYS, receipt.verdict == ended.verdict and not problems, f"{story}: {problems}")

    def require_the_end(self, ended: Ended, options: dict[str, Any], *, smallest_batch: int) -> None:
        story = f"{ended.verdict} ({ended.reason}): {ended.message}"
        lost = self._usable(options) - set(_ids_in(ended.out / "usable.jsonl") if ended.out else [])
        self.require(Law.NO_ANSWER_LOST, not lost, f"{sorted(lost)} are not in usable.jsonl. {story}")
        can_pass = all({*self._outcomes(batch).values()} <= _PASSING for batch in self._batches)
        if ended.reason == "evidence_unreadable" and self._having({"missing"}):  # It passes for a failed download.
            return
        too_few = smallest_batch > 1 and ended.reason == "too_few_requests"
        ends = ("VERIFIED",) if can_pass and not too_few else ("VERIFIED", "FAILED", "CONTRADICTED")
        self.require(Law.FINISHES, ended.verdict in ends, story)


def _ids_in(path: Path) -> list[str]:
    lines = map(json.loads, path.read_bytes().splitlines())
    return [name for line in lines if (name := next((line[each] for each in _ID_MEMBERS if each in line), None))]
