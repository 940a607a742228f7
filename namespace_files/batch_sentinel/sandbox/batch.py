"""A scripted batch, whose state follows from its script and the clock."""

import random
import secrets
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, repeat
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ..clock import Clock
from .script import Ending, Flaw, Phase, Script
from .wire import Json

Outcome = Literal["answered", "failed", "unrun"] | Flaw
WINDOW_SECONDS = 24 * 3600


class Request(NamedTuple):
    custom_id: str
    body: Json

    @property
    def prompt(self) -> str:
        return _last_text(self.body)

    @property
    def chosen_outcome(self) -> Outcome | None:
        prompt = self.prompt
        return "failed" if "FAIL" in prompt else "truncated" if "CUT" in prompt else None

    def echo(self, outcome: Outcome) -> str:
        if outcome in ("empty", "refused"):
            return ""
        return self.prompt[: len(self.prompt) // 2 + 1] if outcome == "truncated" else self.prompt


class State(NamedTuple):
    status: Phase | Ending
    succeeded: int = 0
    failed: int = 0
    ended_at: float | None = None


class Batch(ABC):
    """A dialect adds the wire shapes: the batch object, the request lines and the result files."""

    id_prefix: ClassVar[str]
    default_model: ClassVar[str]
    shows_queue: ClassVar[bool] = False

    def __init__(self, script: Script, clock: Clock, submitted: Sequence[Request] = ()) -> None:
        self.script = script
        self.id = script.id or self._new_id()
        self.input_file_id = script.input_file_id or self.file_id("input")
        self.model = script.model or self.default_model
        self.patch = dict(script.patch)
        self.created_at = clock.now() - script.age
        self.ends_at = None if script.duration is None else self.created_at + script.duration
        self.cancel_asked_at: float | None = None
        if script.phase == "cancelling":
            self.cancel_asked_at = self.created_at
        self._clock = clock
        self._submitted = submitted
        self._replaced_files: dict[str, bytes] = {}

    @abstractmethod
    def render(self, state: State, base_url: str) -> Json:
        """The provider's batch object."""

    @abstractmethod
    def request_lines(self) -> bytes: ...

    @abstractmethod
    def _request_body(self, prompt: str) -> Json: ...

    @abstractmethod
    def _result_lines(self) -> Iterable[Json]: ...

    def _new_id(self) -> str:
        return self.id_prefix + secrets.token_hex(12)

    def _error_lines(self) -> Iterable[Json]:
        return ()

    @property
    def results(self) -> bytes:
        return self._file("output", self._result_lines())

    @results.setter
    def results(self, content: bytes) -> None:
        self._replaced_files["output"] = content

    @property
    def result_items(self) -> list[Json]:
        return msgspec.json.Decoder().decode_lines(self.results)

    @property
    def errors(self) -> bytes:
        return self._file("error", self._error_lines())

    @errors.setter
    def errors(self, content: bytes) -> None:
        self._replaced_files["error"] = content

    def file_id(self, role: str) -> str:
        return f"file-{role}-{self.id}"

    @cached_property
    def tokens(self) -> int:
        return tokens_of(self._submitted)

    @property
    def has_ended(self) -> bool:
        return self.ends_at is not None and self._clock.now() >= self.ends_at

    def state(self) -> State:
        now, script = self._clock.now(), self.script
        succeeded, failed = self._final_counts()
        if self.has_ended:
            return State(script.ending, succeeded, failed, self.ends_at)
        if script.phase == "validating":
            return State("validating")
        if script.phase == "queued":
            return State("queued" if self.shows_queue else "in_progress")
        if script.progress:
            return State(script.phase, *script.progress)
        if script.phase == "finalizing":
            return State("finalizing", succeeded, failed)
        share = max(0, now - self.created_at) / script.duration if script.duration else 0
        return State(script.phase, int(succeeded * share), int(failed * share))

    def finish(self) -> None:
        """End now, as scripted."""
        if self.state().ended_at is None:
            self.ends_at = self._clock.now()

    def cancel(self) -> State:
        """End now, keeping the work done so far, and return the state in which the call leaves it."""
        state = self.state()
        ran = state.succeeded + state.failed
        failed = max(0, state.failed - self._chosen_failures(ran))
        self.script = replace(self.script, ending="cancelled", failed=failed, unrun=self.script.requests - ran)
        self.cancel_asked_at = self.ends_at = self._clock.now()
        return State("cancelling", *self._final_counts())

    def requests(self) -> Sequence[Request]:
        numbers = range(1, self.script.requests + 1)
        return self._submitted or [Request(f"request-{n}", self._request_body(f"Question {n}")) for n in numbers]

    def _outcomes(self) -> Iterator[tuple[Request, Outcome]]:
        """One pair for each result line, shuffled, since no provider keeps the order."""
        script, requests, ran = self.script, self.requests(), self._ran()
        scripted: list[Outcome] = ["failed"] * script.failed
        for flaw, count in script.answers.items():
            scripted += [flaw] * count
        remaining = iter(scripted)
        outcomes = [request.chosen_outcome or next(remaining, "answered") for request in requests[:ran]]
        pairs: list[tuple[Request, Any]] = list(zip(requests, chain(outcomes, repeat("unrun")), strict=False))
        random.Random(len(pairs)).shuffle(pairs)
        for request, outcome in pairs:
            yield from repeat((request, outcome), {"missing": 0, "duplicate": 2}.get(outcome, 1))

    def _ran(self) -> int:
        return 0 if self.script.ending == "failed" else max(0, self.script.requests - self.script.unrun)

    def _chosen_failures(self, ran: int) -> int:
        return bisect_left(self._failing, ran)

    @cached_property
    def _failing(self) -> list[int]:
        return [index for index, request in enumerate(self._submitted) if request.chosen_outcome == "failed"]

    def _final_counts(self) -> tuple[int, int]:
        ran = self._ran()
        failed = min(ran, self.script.failed + self._chosen_failures(ran))
        return ran - failed, failed

    def _file(self, role: str, lines: Iterable[Json]) -> bytes:
        return self._replaced_files[role] if role in self._replaced_files else jsonl(lines)


def tokens_of(requests: Iterable[Request]) -> int:
    """What they take of the queue."""
    return sum(len(request.prompt) // 4 + 8 for request in requests)


def jsonl(lines: Iterable[Json]) -> bytes:
    return msgspec.json.Encoder().encode_lines(lines)


def _last_text(value: object) -> str:
    """The text of the last message, however the endpoint nests it."""
    if isinstance(value, list) and value:
        return _last_text(value[-1])
    if isinstance(value, dict):
        for member in ("messages", "input", "prompt", "contents", "content", "parts", "text"):
            if member in value:
                return _last_text(value[member])
    return value if isinstance(value, str) else ""
