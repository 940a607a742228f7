"""What is to be submitted, where to and under which key, and what became of it."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import msgspec

from ..errors import UsageError
from ..model.batch import OWN_METADATA, read_batch_id
from ..model.marks import PIPELINE_METADATA, Mark
from ..model.names import stands_for
from ..providers.account import Account, require_a_key
from ..providers.submission import SubmissionApi
from ..results.summary import RETRY_FILE, SUMMARY_FILE, Summary
from ..text import one_line
from .batch_budget import PipelineBudget
from .preflight import Preflight, Problem, Split, preflight, submission_of
from .record import Intent
from .request_file import RequestFile

# It goes into the batch's metadata, whose values can be limited to 512 characters.
_LONGEST_KEY = 200
# A batch takes 16 pairs, of which six are ours.
_MOST_LABELS, _LONGEST_LABEL = 10, 512


class Status(StrEnum):
    SUBMITTED = "SUBMITTED"
    ADOPTED = "ADOPTED"  # An earlier run made the batch.
    REFUSED = "REFUSED"  # This run made none, and the key has none that counts as this run's.
    UNKNOWN = "UNKNOWN"  # There may be one.


class Hindrance(StrEnum):
    """A cause of failure that may pass."""

    QUEUE_FULL = "queue_full"
    RATE_LIMIT = "rate_limit"  # Some providers say no more than this of a full queue.
    OUTAGE = "outage"


class Detail(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a job needs to know of the submission of one of its parts."""

    hindrance: Hindrance | None = None
    retry_after: float = 0
    untried: bool = False  # The key has no create call whose outcome is unknown.
    created_at: float | None = None  # On the provider's clock.
    own_call: bool = False  # It is adopted, and yet this run made it.
    # Of the other content that the key was used for.
    digest: str | None = None
    mark: Mark | None = None
    resent: list[str] = []  # The job's batches whose own retry file someone has submitted.
    twin: str = ""  # A sentence, if another key has just sent the same requests.


class Submission(msgspec.Struct, frozen=True, kw_only=True):
    status: Status
    reason: str
    message: str
    batch_id: str | None = None
    account: str | None = None
    key: str | None = None
    # These two are what `verify` takes, and are the original submission's even when the batch is adopted.
    started_at: str | None = None
    intent: dict[str, str | int] = {}
    verifiable: bool = False  # batch-run can go on with the batch, even if it expired or was cancelled.
    replaces: str | None = None  # The batch of the same requests that this one was submitted again for.
    candidates: list[str] = []
    problems: list[Problem] = []
    detail: Detail = Detail()


@dataclass(frozen=True)
class Order:
    account: Account
    file: RequestFile
    key: str
    named: bool  # The caller gave the key. Otherwise it is the content's digest.
    origin: Summary | None = None  # The summary of the batch whose retry.jsonl this is.
    labels: dict[str, str] = field(default_factory=dict)
    mark: Mark | None = None
    since: float = 0  # The key can have no batch that was created before this.
    budget: PipelineBudget | None = None  # A job keeps its own.
    digest: str = ""  # Of the whole work, as preflight takes it. For a part, that is its job's.
    # What others may have sent since its job began: retry files by their digests, and the batches that have their own.
    offered: Sequence[str] = ()
    collected: Sequence[str] = ()
    began: float = 0

    def __post_init__(self) -> None:
        longest = self.submission.longest_metadata_name
        if name := next((name for name in self.labels if len(name) > longest), None):
            raise UsageError(f"{self.submission.title} takes metadata names of up to {longest} characters, not {name}.")

    @property
    def submission(self) -> SubmissionApi:
        return submission_of(self.account.provider.name)

    @property
    def model(self) -> str | None:
        """Where the lines need not name it, so that their digest does not cover it."""
        return self.file.model if self.submission.model_on_batch else None

    @property
    def endpoint(self) -> str | None:
        """Where its batch shows one that can be compared with it."""
        return self.file.endpoint if "endpoint" in self.account.provider.shows else None

    def matches(self, intent: Intent) -> bool:
        """Whether that call was for the same work."""
        return intent.digest == self.file.digest and stands_for(intent.model, self.model)

    @property
    def record_name(self) -> str:
        return record_name(self.account, self.key)


def record_name(account: Account, key: str) -> str:
    """Safe as a file name and as a KV key. The account's name and API key can change, so neither is in it."""
    digest = hashlib.sha256(f"{account.address} {key}".encode()).hexdigest()
    return f"{account.provider.name}.{digest[:32]}"


def address_of(account: Account) -> str:
    return hashlib.sha256(account.address.encode()).hexdigest()[:16]


def marks_of(account: Account) -> list[str]:
    """Either mark identifies an account at its address, so it can be renamed or have its API key rotated."""
    fingerprint = hashlib.sha256(f"batch-sentinel {account.key}".encode(errors="replace")).hexdigest()[:16]
    return [f"key {fingerprint}", f"name {account.name}"]


def read_answer(again: bool, adopt: str | None) -> str | None:
    """The id of the batch to adopt, if that is the person's answer."""
    if again and adopt is not None:
        raise UsageError("Either submit again or adopt a batch, not both.")
    return None if adopt is None else read_batch_id(adopt)


def read_labels(pipeline: str | None, metadata: Mapping[str, object]) -> dict[str, str]:
    if pipeline and metadata.get(PIPELINE_METADATA, pipeline) != pipeline:
        raise UsageError(f"The metadata names another {PIPELINE_METADATA} than {pipeline}. Leave it out.")
    labels = {**metadata, **({PIPELINE_METADATA: pipeline} if pipeline else {})}
    if len(labels) > _MOST_LABELS:
        raise UsageError(
            f"A batch takes {_MOST_LABELS} pairs of metadata with its pipeline, and there are {len(labels)}."
        )
    for name, value in labels.items():
        if not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII) or name.startswith(OWN_METADATA):
            rule = f"up to 64 letters, digits, '_', '.' and '-', and does not start with {OWN_METADATA}"
            raise UsageError(f"'{one_line(name, 70)}' cannot name metadata. A name has {rule}.")
        if not (value and isinstance(value, str) and one_line(value, _LONGEST_LABEL) == value):
            raise UsageError(f"The metadata {name} must be one line of text, of 1 to {_LONGEST_LABEL} characters.")
    return {name: str(value) for name, value in labels.items()}


def read_key(key: str | None) -> str | None:
    if key is not None and not (key := key.strip()):
        raise UsageError("The key is empty. Give one, or leave it out to use the file's content.")
    if key and one_line(key, _LONGEST_KEY) != key:
        raise UsageError(f"A key is one line of at most {_LONGEST_KEY} characters, such as nightly-2026-03-01.")
    return key


def retry_key(batch_id: str) -> str:
    """A job uses it too, and so adopts a retry that was submitted under it."""
    return f"retry-of-{batch_id[-150:]}"


def require_settings(account: Account) -> None:
    """Those that only submitting needs."""
    needed = account.provider.submission.needed_settings if account.provider.submission else ()
    if missing := " and ".join(f"`{name}`" for name in needed if not getattr(account.cloud, name)):
        title = account.provider.title
        raise UsageError(f"To submit to {title}, the account {account.name} needs {missing} in the settings.")


def read_order(
    path: Path, accounts: list[Account], key: str | None, labels: dict[str, str] | None = None, model: str | None = None
) -> Order | Submission:
    """The order, or its refusal by preflight."""
    key, found = read_key(key), preflight_for(path, accounts, model=model)
    if isinstance(found, Submission):
        return found
    account, file = account_for(found, accounts), found.file(path)
    require_a_key([account])
    require_settings(account)
    return Order(
        account,
        file,
        key or found.digest,
        key is not None,
        origin_of(path, file.count),
        labels or {},
        digest=found.digest,
    )


def preflight_for(
    path: Path, accounts: list[Account], split: Split | None = None, model: str | None = None
) -> Preflight | Submission:
    """What preflight found in a file without a problem, or else the refusal."""
    providers = {account.provider.name for account in accounts}
    if len(providers) == 1:
        found = preflight(path, submission_of(providers.pop()), split, model)
    else:
        found = preflight(path, None, split, model, lambda shape: submission_of(_taker(shape, accounts).provider.name))
    if found.problems or found.provider is None:
        return Submission(
            status=Status.REFUSED,
            reason="preflight",
            message="\n".join([f"{found.headline} Nothing was sent.", *found.first_problems(3)]),
            problems=found.problems,
        )
    return found


def origin_of(path: Path, count: int) -> Summary | None:
    """The summary of the batch or job whose retry.jsonl this is."""
    if (path := path.resolve()).name != RETRY_FILE:
        return None
    try:
        summary = msgspec.json.decode(path.with_name(SUMMARY_FILE).read_bytes(), type=Summary)
    except (OSError, ValueError):
        return None
    return summary if summary.batch_id and summary.retry == count else None


def account_for(found: Preflight, accounts: list[Account]) -> Account:
    return _taker(submission_of(str(found.provider)), accounts)


def _taker(shape: SubmissionApi, accounts: list[Account]) -> Account:
    """Several providers take lines of one shape, and prompts must not go to the wrong one. A model proves nothing."""
    line = {shape.id_member: "", shape.parameters_member: {}}

    def takes(account: Account) -> bool:
        own = account.provider.submission
        return own.parameters_member in line if own else account.provider.line_format.owns(line)

    if len(fitting := list(filter(takes, accounts))) == 1:
        return fitting[0]
    if fitting:
        names = ", ".join(account.name for account in fitting)
        raise UsageError(
            f"The shape of the lines fits {names}. Name one with --account, so that no prompt goes astray."
        )
    raise UsageError(f"The lines are shaped for {shape.title}, which fits no account. Add one, or change the lines.")
