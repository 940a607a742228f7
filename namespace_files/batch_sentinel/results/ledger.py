"""One pass over the result lines, which gives each request its outcome."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

from msgspec import Struct
from msgspec.json import encode

from ..model.answer import Answer, Flaw, Outcome
from ..model.decoding import UNDECODABLE
from ..model.flaws import UNKNOWN_SHAPE
from ..model.lines import LineFormat
from ..model.vectors import WRONG_DIMENSION
from ..prices.rates import Pricing
from .echoes import Echoes
from .meter import Meter
from .requests import Requests
from .summary import MAX_EXAMPLES, UNKNOWN_ID, UNREADABLE, ErrorCounter

# With this many structured answers, it is no accident if all of them are blank.
_MIN_ANSWERS_FOR_ALL_BLANK = 20
_ALL_BLANK = Flaw(
    Outcome.EMPTY,
    "no_values",
    "Every structured answer in this batch has only blank values.",
    retryable=False,
    advice="Check that the prompts contain their input and that the schema fits it, or accept empty answers.",
)

# Returns a block's answers and lines, after it has given a flaw to each answer that fails the user's checks.
Check = Callable[[list[tuple[Answer, bytes]]], list[tuple[Answer, bytes]]]


class WholeBatchFacts(Struct, frozen=True):
    """Facts that are known only after the last line. A pass that finds any has misplaced lines, and is repeated."""

    duplicates: frozenset[str] = frozenset()
    usual_dimensions: dict[str, int] = {}  # for the models whose vectors differ in dimension
    all_blank: bool = False  # every structured answer has only blank values
    id_member: str | None = None  # the metadata member by which lines without an id are joined


class Ledger:
    def __init__(
        self,
        line_format: LineFormat,
        requests: Requests | None,
        accept: Collection[Outcome],
        known: WholeBatchFacts,
        pricing: Pricing,
        check: Check | None = None,
    ) -> None:
        self._check = check
        self.counts: Counter[str] = Counter({Outcome.DUPLICATE: len(known.duplicates)})
        self.examples: defaultdict[str, list[str]] = defaultdict(list)
        self.errors = ErrorCounter()
        self.retry = set(known.duplicates)  # until one of their lines says otherwise
        self.succeeded_lines = 0
        self.meter = Meter(pricing)
        self.held_back = 0
        self.broken: bytes | None = None  # the latest line that was not a JSON object
        # An unmatched line may be the answer, or the permanent error, of a request that seems to have no line.
        self.in_doubt = False
        self._unmatched_answers = self._joined = False
        self._repeated_answers: Counter[str] = Counter()
        self._structured = self._all_blank = 0

        self._format, self._requests, self._accept, self._known = line_format, requests, accept, known
        self._id_member = (requests or line_format).id_member
        self._echoes = Echoes(line_format, requests) if line_format.fingerprints else None
        self._expectations = requests.expectations if requests else {}
        self._waiting: dict[str, int] = requests.line_numbers.copy() if requests else {}
        self._answered: set[str] = set()  # stands in for `_waiting` without a request file
        self._repeated: set[str] = set()
        self._dimensions: Counter[tuple[str, int]] = Counter()
        for request_id in known.duplicates:
            self._waiting.pop(request_id, None)
            self._note_example(Outcome.DUPLICATE, request_id)

    def sort(self, lines: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        """The lines for usable.jsonl, and those for rejected.jsonl."""
        usable, rejected = list[bytes](), list[bytes]()
        read_result, expectations, claim = self._format.read_result, self._expectations, self._claim
        echoes, check, unchecked = self._echoes, self._check, []
        plain: list[Answer] = []
        others: defaultdict[str, list[Answer]] = defaultdict(list)
        succeeded = 0
        for line in map(self._with_id, lines) if self._known.id_member else lines:
            try:
                answer = read_result(line, expectations)
            except UNDECODABLE:
                salvaged = self._format.salvage(line, expectations)
                if salvaged is None or salvaged.damaged:
                    rejected += [] if line.isspace() else [self._as_text(line, salvaged)]
                    continue
                answer, line = salvaged, salvaged.repaired or line
            if echoes:
                answer, line = echoes.joined(answer, line)
            succeeded += answer.succeeded
            if answer.all_blank is not None:
                self._note_structured(answer)
            if check:
                unchecked.append((answer, line))
            # Nearly every line takes this branch, which `_enter` would only do more slowly.
            elif answer.flaw is None and answer.model_dimension is None and answer.id and claim(answer.id):
                plain.append(answer)
                usable.append(line)
            else:
                self._place(answer, line, usable, rejected, others)
        for answer, line in check(unchecked) if check else ():
            self._place(answer, line, usable, rejected, others)
        self.counts[Outcome.USABLE] += len(plain)
        self._joined |= bool(plain)
        self.succeeded_lines += succeeded
        for outcome, answers in ((Outcome.USABLE, plain), *others.items()):
            self.meter.add(outcome, answers)
        return usable, rejected

    def _place(
        self,
        answer: Answer,
        line: bytes,
        usable: list[bytes],
        rejected: list[bytes],
        by_outcome: dict[str, list[Answer]],
    ) -> None:
        if remarks := self._enter(answer):
            by_outcome[remarks["outcome"]].append(answer)
            rejected.append(_with_members(line, remarks))
        else:
            by_outcome[answer.flaw.outcome if answer.flaw else Outcome.USABLE].append(answer)
            usable.append(line)

    @property
    def answers(self) -> int:
        """The successes that were read, counting a repeated one once."""
        return self.succeeded_lines - self._repeated_answers.total() + len(self._repeated_answers)

    @property
    def matches_nothing(self) -> bool:
        """There may be answers, but no line matches a request."""
        return self._unmatched_answers and not self._joined

    def close(self, unrun: Outcome, rejected_inputs: Mapping[int | None, Flaw], *, hold_back: bool) -> Iterator[bytes]:
        """Give the requests that have no line their outcome, and a line for rejected.jsonl."""
        for number in rejected_inputs.keys() - self._waiting.values() if rejected_inputs else ():
            self.in_doubt = True
            self.errors.add(rejected_inputs[number])
        for request_id, number in self._waiting.items():
            remarks = {"outcome": unrun, "reason": "no_result_line"}
            if flaw := rejected_inputs.get(number):
                remarks = {"outcome": flaw.outcome, "reason": flaw.code, "detail": flaw.message}
                self.errors.add(flaw)
            elif hold_back or self.in_doubt:
                self.held_back += 1
            else:
                self.retry.add(request_id)
            self.counts[remarks["outcome"]] += 1
            self._note_example(remarks["outcome"], request_id)
            yield encode({self._id_member: request_id, **remarks}) + b"\n"

    def for_next_pass(self) -> WholeBatchFacts:
        usual: dict[str, int] = {}
        disputed = {}
        # On a tie the larger dimension wins, so that the order of the lines never decides.
        for (model, dimension), _ in sorted(self._dimensions.items(), key=lambda item: item[::-1], reverse=True):
            if usual.setdefault(model, dimension) != dimension:
                disputed[model] = usual[model]
        all_blank = self._all_blank == self._structured >= _MIN_ANSWERS_FOR_ALL_BLANK
        return WholeBatchFacts(frozenset(self._repeated), disputed, all_blank, self._known.id_member)

    def _with_id(self, line: bytes) -> bytes:
        other_ids = self._format.other_ids
        request_id = other_ids(line).get(self._known.id_member or "") if other_ids else None
        return line if request_id is None else self._format.with_id(line, request_id)

    def _note_structured(self, answer: Answer) -> None:
        self._structured += 1
        self._all_blank += bool(answer.all_blank)
        if self._known.all_blank:
            answer.flaw = answer.flaw or _ALL_BLANK

    def _as_text(self, line: bytes, damaged: Answer | None) -> bytes:
        """Count a line that is not a JSON object, and wrap it in one for rejected.jsonl."""
        self.broken = line
        if damaged:
            self.succeeded_lines += damaged.succeeded
            members = {self._id_member: damaged.id, **(self._enter(damaged) or {})}
        else:
            self.counts[UNREADABLE] += 1
            members = {"outcome": UNREADABLE}
        return encode(members | {"line": line[:-1].decode()}) + b"\n"

    def _enter(self, answer: Answer) -> dict[str, str] | None:
        """Count the line. For one that is rejected, say why."""
        request_id, foreign = answer.id, answer.flaw is UNKNOWN_SHAPE and not answer.succeeded
        if request_id is None or (self._requests and request_id not in self._requests.line_numbers):
            self.counts[UNKNOWN_ID] += 1
            if request_id is not None:
                self._note_example(UNKNOWN_ID, request_id)
            if answer.succeeded or foreign:
                self.in_doubt = self._unmatched_answers = True
            elif answer.flaw and not request_id:
                self.in_doubt |= not answer.flaw.retryable
                self.errors.add(answer.flaw)
            return {"outcome": UNKNOWN_ID}
        self._unmatched_answers |= foreign
        self._joined |= not foreign
        flaw = answer.flaw = answer.flaw or self._unusual_dimension(answer)
        wanted = flaw is None or (flaw.outcome in self._accept and not answer.damaged)
        retryable = flaw is not None and flaw.retryable and not wanted
        if not self._claim(request_id):
            self._repeated.add(request_id)
            self._repeated_answers.update([request_id] * answer.succeeded)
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
        self.errors.add(flaw)
        if retryable:
            self.retry.add(request_id)
        return {"outcome": flaw.outcome, "reason": flaw.code, "detail": flaw.message}

    def _claim(self, request_id: str) -> bool:
        """Whether this is the request's only line so far."""
        if self._requests:
            return bool(self._waiting.pop(request_id, 0))
        first = request_id not in self._answered and request_id not in self._known.duplicates
        self._answered.add(request_id)
        return first

    def _unusual_dimension(self, answer: Answer) -> Flaw | None:
        if answer.model_dimension is None:
            return None
        self._dimensions[answer.model_dimension] += 1
        model, dimension = answer.model_dimension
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
