"""What a batch says of its job: in its metadata where the provider has any, and in the record of its submission."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import astuple

from .batch import OWN_METADATA

PIPELINE_METADATA = "pipeline"
JOB_METADATA, PART_METADATA = f"{OWN_METADATA}job", f"{OWN_METADATA}part"
_WRITTEN = re.compile(r"[0-9a-f]{16}(?:-[0-9]{1,12}){8}")


class Mark(Struct, frozen=True):
    """The counts are those of the moment at which the batch was submitted."""

    key: str  # The job's.
    job: str  # Tells apart the jobs that had this key.
    round: int
    section: int
    start: int  # This and the next are the batch's range of lines in that section.
    stop: int
    requests: int  # Of the whole job.
    unsent: int  # Of this round, beside this batch's.
    left: int  # Requests that earlier rounds left unusable, and that this round does not send again.
    retries: int  # The rounds that may follow this one.

    def metadata(self) -> dict[str, str]:
        return {JOB_METADATA: self.key, PART_METADATA: "-".join(map(str, astuple(self)[1:]))}


def job_name(job: str) -> str:
    """What people see, in the place of a batch's id."""
    return f"job_{job}"


def mark_in(metadata: Mapping[str, str]) -> Mark | None:
    if not _WRITTEN.fullmatch(written := metadata.get(PART_METADATA, "")):
        return None
    job, *numbers = written.split("-")
    return Mark(metadata.get(JOB_METADATA, job), job, *map(int, numbers))
