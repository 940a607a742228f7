"""summary.json, with errors grouped by kind. It goes into receipts, so it is small and holds no prompt or answer."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from ..model.answer import Flaw
from ..model.failures import RequestError
from ..model.redaction import screened
from ..prices.cost import Cost

USABLE_FILE = "usable.jsonl"
REJECTED_FILE = "rejected.jsonl"
RETRY_FILE = "retry.jsonl"
SUMMARY_FILE = "summary.json"
# The summary has this name while the other files are being replaced.
INCOMPLETE_FILE = "INCOMPLETE.json"

# Lines that belong to no request.
UNKNOWN_ID = "unknown_id"
UNREADABLE = "unreadable"

MAX_ERRORS = 10
MAX_EXAMPLES = 5

_MAX_KINDS = 1000
_NUMBERED_WORD = re.compile(r"\b[^\W\d]*+\d\w*")
_DIGIT = re.compile(r"\d")

_Kind = tuple[str, str, str, str]  # Code, parameter, advice and wording.


class ErrorTally(Struct, frozen=True, omit_defaults=True):
    code: str
    message: str
    count: int
    retryable: bool
    advice: str
    param: str | None = None

    @property
    def kind(self) -> _Kind:
        return self.code, _wording(self.param or ""), self.advice, _wording(self.message)

    def __str__(self) -> str:
        return f"{self.code}{f' in {self.param}' if self.param else ''}: {self.message.rstrip('.')}"


class ErrorCounter:
    """Counts flaws. Messages that differ only in numbers and ids count as one kind."""

    def __init__(self) -> None:
        self._counts: Counter[_Kind] = Counter()
        self._first: dict[_Kind, Flaw] = {}

    def add(self, flaw: Flaw) -> None:
        kind = (flaw.code, _wording(_param(flaw) or ""), flaw.advice, _wording(flaw.message))
        if kind not in self._first and len(self._first) >= _MAX_KINDS:
            kind = (flaw.code, "", flaw.advice, "")
        self._first.setdefault(kind, flaw)
        self._counts[kind] += 1

    def most_common(self, limit: int, requests: Iterable[bytes] | None) -> list[ErrorTally]:
        """Redacted for display. `requests` are the request lines, if they are known."""
        kinds = sorted(self._counts, key=lambda kind: (-self._counts[kind], kind))
        flaws = self._first
        from_provider = [kind for kind in kinds[:limit] if isinstance(flaws[kind], RequestError)]
        shown = dict(
            zip(from_provider, screened([flaws[kind].message for kind in from_provider], requests), strict=True)
        )
        left, tallies = self._counts.copy(), []
        for kind in filter(left.__contains__, kinds[:limit]):
            flaw, same = flaws[kind], [kind]
            if (message := shown.get(kind, flaw.message)) != flaw.message:  # Each quotation was its own kind.
                same = [each for each in left if each[:3] == kind[:3] and flaws[each].message.startswith(message[:-1])]
            count = sum(left.pop(each) for each in {kind, *same})
            tallies.append(ErrorTally(flaw.code, message, count, flaw.retryable, flaw.advice, _param(flaw)))
        return sorted(tallies, key=lambda tally: -tally.count)


def _param(flaw: Flaw) -> str | None:
    return flaw.param if isinstance(flaw, RequestError) else None


@lru_cache(maxsize=256)
def _wording(message: str) -> str:
    return _NUMBERED_WORD.sub("0", message) if _DIGIT.search(message) else message


class Tokens(Struct, frozen=True):
    input: int
    output: int
    cached: int = 0  # of the input
    cache_write: int = 0  # of the input
    reasoning: int = 0  # of the output


class FileSize(Struct, frozen=True):
    lines: int
    bytes: int


class Summary(Struct, frozen=True, kw_only=True):
    version: int = 1
    batch_id: str | None = None  # unknown for local files
    source: str | None = None  # tells apart batches that have the same id, as on two servers
    job: str | None = None  # the key of the job that the batch is part of, which sends its retries
    requests: int
    absent_from_requests: int = 0  # of those: counted by the provider, and in neither the request file nor a result
    counts: dict[str, int]  # the ten outcomes, which add up to `requests`, and the two kinds of unmatched line
    accepted: list[str]
    unusable: int
    retry: int  # worth sending again, also where no retry file could be written
    held_back: int = 0  # without a line, and not retried, since they may have a paid answer or a permanent error
    held_back_reason: str | None = None
    damage: str | None = None  # where a result file is truncated, or has a line that is not JSON
    joined_by: str | None = None  # the metadata member that was used in place of the lines' ids
    ids_checked: bool
    from_outline: bool = False  # the requests were known without their prompts, so none can be written for a retry
    schemas_checked: bool
    unchecked_schemas: int  # requests whose schema is invalid or refers to another document
    checks: list[str] = []  # the user's own, which each usable answer has passed
    succeeded_lines: int
    errors: list[ErrorTally]
    examples: dict[str, list[str]]
    tokens: Tokens
    cost: Cost | None = None  # not in summaries from before costs were estimated
    files: dict[str, FileSize]
    digests: list[str]  # of the result files, in the order given
