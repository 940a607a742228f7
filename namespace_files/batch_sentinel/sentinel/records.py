"""What our own records add to a listing: whose a batch is, how its job stands, and whether its results were read."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from ..model.batch import Batch
from ..model.marks import Mark
from ..providers.account import Account
from ..times import DAY

# How long it is remembered that results were read. The TTL in batch-verify.yaml is no shorter.
COLLECTION_KEPT_FOR = 60 * DAY
COLLECTED_PREFIX = "batch-sentinel.collected."  # In KV.


class JobRecord(NamedTuple):
    """From a job's manifest."""

    over: bool  # It gave its verdict, or was cancelled.
    active_at: float  # Its last attempt to submit, or the end of its wait for room in the queue.
    uncollected: Collection[str]  # The ids of the batches that it has sent and not read.
    collected: Mapping[str, int]  # By id, with its answers, since not every provider counts them.
    adopted: Mapping[str, Mark]  # By id: a first batch that `submit` may have made, which then has no mark of its own.


@dataclass(frozen=True)
class Records:
    # By account and id: what a batch was submitted with, since not every provider keeps metadata.
    metadata: Mapping[tuple[str, str], Mapping[str, str]] = field(default_factory=dict)
    jobs: Mapping[str, JobRecord] = field(default_factory=dict)  # By `Mark.job`.
    collected: Collection[str] = ()  # Each is a `collection_name`.
    problem: str | None = None  # Why they could not all be read.

    def added_to(self, account: str, batch: Batch) -> Batch:
        recorded, mark = self.metadata.get((account, batch.id)), self._adopted.get(batch.id)
        if not (recorded or mark):
            return batch
        return replace(batch, metadata={**(mark.metadata() if mark else {}), **batch.metadata, **(recorded or {})})

    @cached_property
    def _adopted(self) -> dict[str, Mark]:
        return {batch_id: mark for job in self.jobs.values() for batch_id, mark in job.adopted.items()}


NO_RECORDS = Records()


def collection_name(account: Account, batch_id: str) -> str:
    """Short, since Kestra lists them all in one output. Two servers can give the same id."""
    return hashlib.sha256(ascii((account.base_url, batch_id)).encode()).hexdigest()[:16]
