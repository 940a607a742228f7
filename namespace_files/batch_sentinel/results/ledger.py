"""One pass over the result lines, which gives each request its outcome."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct
from msgspec.json import encode

from ..lines.decoding import UNDECODABLE
from ..lines.format import UNKNOWN_SHAPE, Flaw, LineFormat, Outcome, Reading
from ..lines.vectors import WRONG_DIMENSION
from .requests import Requests
from .summary import MAX_EXAMPLES, UNKNOWN_ID, UNREADABLE
from .tally import ErrorCounter

NO_ID = ""  # stands for the request of an error that names none


class Hindsight(Struct, frozen=True):
    """What only the last line can settle. A pass that learns any of it has misplaced lines, and is run again."""

    duplicates: frozenset[str] = frozenset()
    usual_dimensions: dict[str, int] = {}  # of the models whose vectors disagree


class Ledger:
    def __init__(
        self, line_format: LineFormat, requests: Requests | None, accept: Collection[Outcome], hindsight: Hindsight
    ) -> None:
        self.counts: Counter[str] = Counter({Outcome.DUPLICATE: len(hindsight.duplicates)})
        self.examples: defaultdict[str, list[str]] = defaultdict(list)
        self.errors = ErrorCounter()
        self.retry = set(hindsight.duplicates)  # until one of their lines says otherwise
        self.succeeded_lines = self.input_tokens = self.output_tokens = 0
        self.held_back: list[str] = []
        # A line that fits no request may be the answer to one that seems to have none, or its lasting error.
        self.in_doubt = False
        self._loose_answers = self._joined = False

        self._format, self._requests, self._accept, self._known = line_format, requests, accept, hindsight
        self._expectations = requests.expectations if requests else {}
        self._waiting: dict[str, int] = requests.line_numbers.copy() if requests else {}
        self._answered: set[str] = set()  # stands in for `_waiting` without a request file
        self._repeated: set[str] = set()
        self._dimensions: Counter[tuple[str, int]] = Counter()
        for request_id in hindsight.duplicates:
            self._waiting.pop(request_id, None)
            self._note_example(Outcome.DUPLICATE, request_id)

    def sort(self, lines: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        """The lines for usable.jsonl, and those for rejected.jsonl."""
        usable, rejected = [], []
        read_result, expectations, claim = self._format.read_result, self._expectations, self._claim
        plain = succeeded = input_tokens = output_tokens = 0
        for line in lines:
            try:
                reading = read_result(line, expectations)
            except UNDECODABLE:
                if line.isspace():
                    continue
                if (salvaged := self._format.salvage(line, expectations)) is None:
                    self.counts[UNREADABLE] += 1
                    rejected.append(encode({"outcome": UNREADABLE, "line": line[:-1].decode()}) + b"\n")
                    continue
                reading = salvaged
            succeeded += reading.succeeded
            input_tokens += reading.input_tokens
            output_tokens += reading.output_tokens
            # Nearly every line takes the first branch, which `_enter` would only do more slowly.
            if reading.flaw is None and reading.model_dimension is None and reading.id and claim(reading.id):
                plain += 1
                usable.append(line)
            elif remarks := self._enter(reading):
                rejected.append(_with_members(line, remarks))
            else:
                usable.append(line)
        self.counts[Outcome.USABLE] += plain
        self._joined |= plain > 0
        self.succeeded_lines += succeeded
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        return usable, rejected

    @property
    def fits_nothing(self) -> bool:
        """There may be answers, and not one line is a result of a request."""
        return self._loose_answers and not self._joined

    def close(self, unrun: Outcome, turned_down: Mapping[int | None, Flaw]) -> Iterator[bytes]:
        """Give the requests that have no line their outcome, and a line for rejected.jsonl."""
        for number in turned_down.keys() - self._waiting.values() if turned_down else ():
            self.in_doubt = True
            self.errors.add(turned_down[number], NO_ID)
        for request_id, number in self._waiting.items():
            remarks = {"outcome": unrun, "reason": "no_result_line"}
            if flaw := turned_down.get(number):
                remarks = {"outcome": flaw.outcome, "reason": flaw.code, "detail": flaw.message}
                self.errors.add(flaw, request_id)
            elif self.in_doubt:
                self.held_back.append(request_id)
            else:
                self.retry.add(request_id)
            self.counts[remarks["outcome"]] += 1
            self._note_example(remarks["outcome"], request_id)
            yield encode({self._format.id_member: request_id, **remarks}) + b"\n"

    def hindsight(self) -> Hindsight:
        usual: dict[str, int] = {}
        disputed = {}
        # On a tie the larger dimension wins, so that the order of the lines never decides.
        for (model, dimension), _ in sorted(self._dimensions.items(), key=lambda item: item[::-1], reverse=True):
            if usual.setdefault(model, dimension) != dimension:
                disputed[model] = usual[model]
        return Hindsight(frozenset(self._repeated), disputed)

    def _enter(self, reading: Reading) -> dict[str, str] | None:
        """Count the line. For one that is rejected, say why."""
        request_id, foreign = reading.id, reading.flaw is UNKNOWN_SHAPE and not reading.succeeded
        if request_id is None or (self._requests and request_id not in self._requests.line_numbers):
            self.counts[UNKNOWN_ID] += 1
            if request_id is not None:
                self._note_example(UNKNOWN_ID, request_id)
            if reading.succeeded or foreign:
                self.in_doubt = self._loose_answers = True
            elif reading.flaw and not request_id:
                self.in_doubt |= not reading.flaw.retryable
                self.errors.add(reading.flaw, NO_ID)
            return {"outcome": UNKNOWN_ID}
        self._loose_answers |= foreign
        self._joined |= not foreign
        flaw = reading.flaw or self._odd_dimension(reading)
        wanted = flaw is None or flaw.outcome in self._accept
        retryable = flaw is not None and flaw.retryable and not wanted
        if not self._claim(request_id):
            self._repeated.add(request_id)
            if not retryable:
                self.retry.discard(request_id)
            return {"outcome": Outcome.DUPLICATE, "reason": flaw.code if flaw else Outcome.USABLE}
        if flaw is None:
            self.counts[Outcome.USABLE] += 1
            return None
        self.counts[flaw.outcome] += 1
        self._note_example(flaw.outcome, request_id)
        if wanted:
            return None
        self.errors.add(flaw, request_id)
        if retryable:
            self.retry.add(request_id)
        return {"outcome": flaw.outcome, "reason": flaw.code, "detail": flaw.message}

    def _claim(self, request_id: str) -> bool:
        """Is this the request's only line, as far as is known?"""
        if self._requests:
            return bool(self._waiting.pop(request_id, 0))
        first = request_id not in self._answered and request_id not in self._known.duplicates
        self._answered.add(request_id)
        return first

    def _odd_dimension(self, reading: Reading) -> Flaw | None:
        if reading.model_dimension is None:
            return None
        self._dimensions[reading.model_dimension] += 1
        model, dimension = reading.model_dimension
        return None if self._known.usual_dimensions.get(model, dimension) == dimension else WRONG_DIMENSION

    def _note_example(self, outcome: str, request_id: str) -> None:
        """Keeps the lowest ids, which do not depend on the order of the lines."""
        ids = self.examples[outcome]
        if len(ids) < MAX_EXAMPLES or request_id < ids[-1]:
            ids[:] = sorted({*ids, request_id})[:MAX_EXAMPLES]


def _with_members(line: bytes, members: dict[str, str]) -> bytes:
    """The object on this line with more members, its own bytes kept."""
    opening = line.rstrip()[:-1].rstrip()
    return opening + (b"" if opening.endswith(b"{") else b",") + encode(members)[1:] + b"\n"
