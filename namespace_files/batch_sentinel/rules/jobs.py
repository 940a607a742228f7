"""What a contract about a job reads, beside the merged results."""

import msgspec

from ..providers.base import Source

ANY_PROVIDER = "any"
JOB_CHANNELS = {"job": Source.JOB, "results": Source.RESULTS}


class JobFacts(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str
    requests: int
    rounds: int = 1
    batches: int = 1  # Without those that ran no request.
    unsent: int = 0  # Requests.
    # These three count batches.
    unread: int = 0
    in_doubt: int = 0  # Read, and failing its own contract by more than a lack of answers.
    contradicted: int = 0
    stopped: str | None = None  # Why requests were left unsent or unread.
    interrupted: bool = False  # By something that says nothing of the job, such as a timeout.
