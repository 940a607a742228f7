"""The KV entries that other flows leave for the sentinel."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ..jobs.manifest import Manifest
from ..jobs.traces import job_record, metadata_of
from ..model.marks import Mark
from ..sentinel.records import COLLECTED_PREFIX, Records
from .job import Job

T = TypeVar("T")


class _Submitted(msgspec.Struct, frozen=True):
    batch_id: str
    account: str
    mark: Mark | None = None
    labels: dict[str, str] = {}


def read_records(job: Job) -> Records:
    """The flow writes a file for each kind of entry, with a word for each entry."""
    submitted = _entries("submitted", _Submitted)
    return Records(
        metadata={(each.account, each.batch_id): metadata_of(each.mark, each.labels) for each in submitted},
        jobs={manifest.id: job_record(manifest) for manifest in _entries("manifests", Manifest)},
        collected={key.removeprefix(COLLECTED_PREFIX) for key in _words("collected")},
        problem="Kestra could not list the keys of its KV store" if job.values.get("unlisted") else None,
    )


def _entries(name: str, kind: type[T]) -> Iterator[T]:
    """One that is damaged, or has expired since it was listed, affects only its own batches."""
    for word in _words(name):
        with suppress(ValueError):
            yield msgspec.json.decode(base64.b64decode(word), type=kind)


def _words(name: str) -> list[str]:
    return Path(name).read_text().split() if Path(name).is_file() else []
