"""A job's working files: the requests of each round, and what each batch gave. Any of them can be made again."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..results.summary import REJECTED_FILE, RETRY_FILE, SUMMARY_FILE, USABLE_FILE
from .manifest import Part

SOURCE_FILE = "requests.jsonl"
RECEIPT_FILE = "receipt.json"
TRUNCATED_FILE = "truncated.jsonl"  # The requests whose answer was truncated.
# What reading a batch gives. The receipt has the summary too, but without the errors' messages.
RESULT_FILES = (USABLE_FILE, REJECTED_FILE, RETRY_FILE, SUMMARY_FILE)
READ_FILES = (*RESULT_FILES, RECEIPT_FILE)


class NotAtHandError(Exception):
    """A file is stored elsewhere. The caller fetches `Workspace.wanted`, and repeats the call."""


def batch_file(part: Part, kind: str) -> str:
    return f"batch-{hashlib.sha256(str(part.batch_id).encode()).hexdigest()[:16]}-{kind}"


def part_file(part: Part) -> str:
    return f"part-{part.number}.jsonl"


@dataclass
class Workspace:
    folder: Path
    # A Kestra task starts empty: it is told what earlier tasks have stored, and is given some of that.
    stored: Collection[str] = ()
    given: dict[str, Path] = field(default_factory=dict)
    wanted: set[str] = field(default_factory=set)

    def has(self, name: str) -> bool:
        return name in self.stored or self.at_hand(name) is not None

    def at_hand(self, name: str) -> Path | None:
        return path if (path := self.folder / name).is_file() else self.given.get(name)

    def require(self, names: Iterable[str]) -> None:
        """All at once, so that one fetch is enough."""
        self.wanted.update(names := list(names))
        if any(name in self.stored and not self.at_hand(name) for name in names):
            raise NotAtHandError

    def path(self, name: str) -> Path:
        self.require([name])
        return self.at_hand(name) or self.folder / name
