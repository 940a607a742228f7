"""What submissions and jobs leave behind, in the form that the sentinel reads."""

from collections.abc import Mapping

from ..model.marks import Mark
from ..sentinel.records import JobRecord
from ..verification.job_receipt import Stage
from .manifest import Manifest


def metadata_of(mark: Mark | None, labels: Mapping[str, str]) -> dict[str, str]:
    return {**labels, **(mark.metadata() if mark else {})}


def job_record(manifest: Manifest, *, cancelled: bool = False) -> JobRecord:
    moments = [*(part.at for part in manifest.parts), *(queue.backoff_until for queue in manifest.queues.values())]
    return JobRecord(
        over=manifest.finished or cancelled or manifest.cancelled_with is not None,
        active_at=max([manifest.hindered_at, *moments]),
        uncollected={str(part.batch_id) for part in manifest.at_stage(Stage.SENT)},
        collected={str(part.batch_id): part.tally.answers for part in manifest.parts if part.tally},
        adopted={
            part.batch_id: Mark(manifest.key, manifest.id, 1, 0, 0, part.stop, part.stop, 0, 0, manifest.retries)
            for part in manifest.parts[:1]
            if part.batch_id and part.requests == manifest.requests
        },
    )
