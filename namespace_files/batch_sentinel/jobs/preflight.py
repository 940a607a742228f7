"""Finds what a provider would refuse in a request file, in one pass and bounded memory."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import inf
from pathlib import Path

import msgspec

from ..advice import ADD_TO_LATER_JOB
from ..errors import UsageError
from ..model.decoding import ANY_JSON, UNDECODABLE, member
from ..providers import PROVIDERS
from ..providers.submission import Json, LineProblems, SubmissionApi, Traits, misplaced
from ..text import choose_from, counted, one_line
from .repeats import Repeats
from .request_file import RequestFile, UnreadableFileError, clean_blocks, clean_lines, fitting_in, joined, sizes_of
from .shapes import Reading, Shapes

Split = Callable[[SubmissionApi, list[bytes], list[Traits]], None]
Choose = Callable[[SubmissionApi], SubmissionApi]

_OR_RUN = ", or use `run`, which does that."
MAX_LISTED_PER_CODE = 1_000
_ONE_PER_LINE = "Write one request on each line, ended by LF or CRLF, with no list or other text around them."
_SAVE_AS_UTF_8 = "Save the file as UTF-8. On Windows, Python writes cp1252 unless open() is given encoding='utf-8'."
_IS_A_TABLE = "It looks like CSV. A request file is JSON Lines: `batch-sentinel build` makes one from a table."
_SDK_OPTIONS = {
    "extra_body": "It is an option of the SDK: move its members up beside the model.",
    **dict.fromkeys(("extra_query", "timeout"), "It is an option of the SDK: remove it."),
    **dict.fromkeys(
        ("betas", "extra_headers", "workspace_id", "user_profile_id"),
        "The SDK sends it as a header: remove it, and set the header on the account.",
    ),
}


class Problem(msgspec.Struct, frozen=True):
    line: int | None
    code: str
    message: str

    def __str__(self) -> str:
        return f"{f'line {self.line}' if self.line else 'file'}: {self.message} ({self.code})"


class Preflight(msgspec.Struct, frozen=True, kw_only=True):
    provider: str | None
    requests: int
    bytes: int
    digest: str  # Of the work: the lines, and the model that was given for them.
    lines_digest: str
    endpoint: str | None
    model: str | None
    needs_requests: bool
    problems: list[Problem]
    problem_counts: dict[str, int]  # By code, with those that are too many to list.

    def file(self, path: Path) -> RequestFile:
        return RequestFile(
            path=path,
            count=self.requests,
            size=self.bytes,
            digest=self.lines_digest,
            endpoint=self.endpoint,
            model=self.model,
            needs_requests=self.needs_requests,
        )

    @property
    def headline(self) -> str:
        return f"The request file has {counted(sum(self.problem_counts.values()), 'problem')}."

    def first_problems(self, per_code: int) -> Iterator[str]:
        """The first few of each kind, so that a fault on every line does not bury the others."""
        shown: Counter[str] = Counter()
        for problem in self.problems:
            shown[problem.code] += 1
            if shown[problem.code] <= per_code:
                yield str(problem)
        for code, count in self.problem_counts.items():
            if count > per_code:
                yield f"Not shown: {counted(count - per_code, 'more problem')} of the same kind ({code})."


def submission_of(provider: str) -> SubmissionApi:
    if provider not in PROVIDERS:
        raise UsageError(f"'{one_line(provider, 40)}' is not a provider. {choose_from(provider, PROVIDERS)}")
    if submission := PROVIDERS[provider].submission:
        return submission
    raise UsageError(
        f"Batch Sentinel cannot submit to {PROVIDERS[provider].title}. "
        "Submit with that provider's own tools, then verify the batch by its id."
    )


def submissions() -> Iterator[SubmissionApi]:
    """Each is loaded when it is reached."""
    return (provider.submission for provider in PROVIDERS.values() if provider.submission)


def lookalikes(provider: str) -> list[str]:
    """The other providers whose lines have the same outer shape."""
    shape = submission_of(provider).parameters_member
    return [each.name for each in submissions() if each.parameters_member == shape and each.name != provider]


def _detect(request: Json) -> SubmissionApi | None:
    for each in submissions():
        if isinstance(parameters := request.get(each.parameters_member), dict) and each.recognises(request, parameters):
            return each
    return next((each for each in submissions() if each.parameters_member in request), None)


def _read_model(model: str | None) -> str | None:
    if model is not None and not re.fullmatch(r"[!-~]{1,512}", model := model.strip()):
        raise UsageError(f"'{one_line(model, 60)}' is not a model's name. Give its id, which has no spaces.")
    return model


def preflight(
    path: Path,
    submission: SubmissionApi | None = None,
    split: Split | None = None,
    model: str | None = None,
    choose: Choose = lambda detected: detected,
) -> Preflight:
    """Without a provider, the first line in a known shape decides which it is, unless `choose` names another.

    With `split`, the file need not fit one batch. It is given the lines until the first problem. `model` is for lines
    that name none.
    """
    scan = _Scan(split, _read_model(model), choose)
    if submission:
        scan.follow(submission)
    try:
        for numbers, lines in () if scan.is_table(path) else clean_blocks(path):
            scan.check(numbers, lines)
    except UnreadableFileError as error:
        place = re.match(rf"{re.escape(str(path))}, line (\d+): (.*)", str(error))
        message = f"It is {place[2]}" if place else str(error)
        fix = f" {_SAVE_AS_UTF_8}" if message.endswith("not UTF-8 text.") else ""
        scan.note(int(place[1]) if place else None, "unreadable_file", message + fix)
    scan.close(path)
    digest = scan.digest.hexdigest()
    return Preflight(
        provider=scan.submission.name if scan.submission else None,
        requests=scan.requests,
        bytes=scan.size,
        digest=hashlib.sha256(f"{digest} {scan.model}".encode()).hexdigest() if scan.lacks_model else digest,
        lines_digest=digest,
        endpoint=scan.firsts.get("endpoint", [None])[0],
        model=scan.firsts.get("model", [None])[0],
        needs_requests=scan.needs_requests,
        problems=sorted(scan.problems, key=lambda problem: problem.line or inf),
        problem_counts=dict(scan.counts),
    )


def _why_not_json(line: bytes, error: Exception) -> str:
    constants: list[str] = []
    with suppress(*UNDECODABLE):
        json.loads(line, parse_constant=constants.append)
    if constants:
        return f"It contains {constants[0]}, which is not valid JSON. Fill in the value, or write null."
    return f"Not one whole JSON object: {one_line(error, 100)}. {_ONE_PER_LINE}"


class _Scan:
    def __init__(self, split: Split | None, model: str | None, choose: Choose) -> None:
        self.submission: SubmissionApi | None = None
        self.model, self._split, self._choose = model, split, choose
        self.requests = self.size = self._inputs = 0
        self.needs_requests = self.lacks_model = self._has_begun = self._asked_for_model = False
        self.digest = hashlib.sha256()
        self.problems: list[Problem] = []
        self.counts: Counter[str] = Counter()
        self.firsts: dict[str, tuple[str, int]] = {}  # The file's model and endpoint, each with its first line.
        self._ids, self._shapes = Repeats(), Shapes()

    def follow(self, submission: SubmissionApi) -> None:
        if self.model and not submission.model_on_batch:
            raise UsageError(f"{submission.title} takes the model from each line. Write it there, and give no other.")
        self.submission, self.model = submission, self.model and submission.model_name(self.model)

    def note(self, number: int | None, code: str, message: str) -> None:
        self.counts[code] += 1
        if self.counts[code] <= MAX_LISTED_PER_CODE:
            self.problems.append(Problem(number, code, message))

    def is_table(self, path: Path) -> bool:
        lines = list(islice(clean_lines(path), 2))
        separated = path.suffix.lower() in (".csv", ".tsv") or all(re.search(rb"[,;\t]", line) for line in lines)
        found = bool(lines) and separated and not any(line.startswith((b"{", b"[")) for line in lines)
        if found:
            self.note(None, "csv_file", _IS_A_TABLE)
        return found

    def check(self, numbers: Sequence[int], lines: list[bytes]) -> None:
        ids, traits = self._shapes.read(lines, lambda index: self._check_line(numbers[index], lines[index]))
        self._ids.add(ids)
        self.digest.update(block := joined(lines))
        if self.submission and self.submission.max_line_bytes:
            self._check_lengths(self.submission.title, self.submission.max_line_bytes, numbers, lines)
        if self.submission and not self._split:
            self._check_one_batch(self.submission, numbers, lines, traits)
        elif self.submission and self._split and not self.problems:
            self._split(self.submission, lines, traits)
        self.requests, self.size = self.requests + len(lines), self.size + len(block)

    def close(self, path: Path) -> None:
        submission = self.submission
        member_name = submission.id_member if submission else "custom_id"
        for number, request_id, first in self._ids.find(path, member_name):
            self.note(number, "duplicate_id", f"The {member_name} '{one_line(request_id, 80)}' is on line {first} too.")
        if not self.requests and not self.problems:
            self.note(None, "empty_file", "The file holds no requests.")
        elif submission and self.requests < submission.min_requests and not self.problems:
            fewest = f"{submission.title} takes at least {submission.min_requests:,} requests in a batch"
            self.note(None, "too_few_requests", f"{fewest}, and the file has {self.requests:,}. {ADD_TO_LATER_JOB}")

    def _check_line(self, number: int, line: bytes) -> Reading:
        """In full. A line without a problem stands for all that have its shape."""
        request, traits = None, Traits()
        try:
            request = ANY_JSON.decode(line)  # Strictly: a provider takes neither NaN nor half a surrogate pair.
        except UNDECODABLE as error:
            problems = [("invalid_json", _why_not_json(line, error))]
        else:
            problems = list(dict.fromkeys(self._problems(request)))
        for code, message in problems:
            self.note(number, code, message)
        submission = self.submission
        parameters = member(request, submission.parameters_member) if submission else None
        if submission and isinstance(request, dict) and isinstance(parameters, dict):
            self.lacks_model |= self.model is not None and parameters.get("model") is None
            traits = submission.traits(request, parameters := self._with_model(submission, parameters))
            if submission.model_on_batch:
                traits = traits._replace(model=_text_in(parameters, "model"))
            self.needs_requests = self.needs_requests or submission.shapes_its_answer(parameters)
            if not problems:
                self._shapes.learn(submission, request, traits)
        return _text_in(request, submission.id_member if submission else "custom_id"), traits

    def _problems(self, request: object) -> LineProblems:
        if not isinstance(request, dict):
            yield "not_an_object", f"Not a JSON object. {_ONE_PER_LINE}"
            return
        if "custom_id" not in request and isinstance(request.get("requests"), list):
            yield "wrapped_requests", f"This is the body of a create call, which wraps the requests. {_ONE_PER_LINE}"
            return
        shaped_for = None if self.submission and self.submission.parameters_member in request else _detect(request)
        if shaped_for and not self.submission:
            self.follow(self._choose(shaped_for))
        if self.submission and not self._has_begun:
            self.submission, self._has_begun = self.submission.for_line(request), True
        submission = self.submission
        if submission and shaped_for and submission.parameters_member not in request:
            shapes = f"The line is shaped for {shaped_for.title}, and {submission.title} takes {submission.line_shape}."
            yield "wrong_provider", shapes
            return
        yield from _check_id(submission, request)
        if submission is None:
            *others, last = dict.fromkeys(each.parameters_member for each in submissions())
            yield "unknown_shape", f"The line has no {', '.join(others)} or {last}. Name the provider to see its form."
        elif not isinstance(parameters := request.get(submission.parameters_member), dict):
            wanted = f"{submission.title} takes {submission.line_shape}"
            yield "invalid_shape", f"{wanted}, and {submission.parameters_member} is missing or is not an object."
        else:
            yield from self._check_model(submission, parameters.get("model")) if submission.model_on_batch else ()
            yield from submission.check(request, self._with_model(submission, parameters))
            yield from misplaced(parameters, _SDK_OPTIONS)
            if parameters.get("stream"):
                yield "streaming", "A batch cannot stream. Remove stream."

    def _with_model(self, submission: SubmissionApi, parameters: Json) -> Json:
        if not submission.model_on_batch:
            return parameters
        own = _text_in(parameters, "model")
        return parameters | {"model": self.model or (submission.model_name(own) if own else None)}

    def _check_model(self, submission: SubmissionApi, own: object) -> LineProblems:
        if own is None and self.model is None:
            if not self._asked_for_model:  # One option fixes every line.
                yield "missing_model", f"{submission.title} needs a model for the batch. Give it with --model."
            self._asked_for_model = True
        elif own is not None and not (isinstance(own, str) and submission.model_name(own)):
            yield "missing_model", "The line's model is not a name. Fill it in, or remove it."
        elif own and self.model and submission.model_name(own) != self.model:
            yield "other_model", f"The line's model is '{one_line(own, 60)}', but '{self.model}' was given."

    def _check_lengths(self, title: str, limit: int, numbers: Sequence[int], lines: list[bytes]) -> None:
        for number, line in zip(numbers, lines, strict=True) if max(map(len, lines)) > limit else ():
            if len(line) > limit:
                self.note(number, "line_too_large", f"{title} takes at most {limit / 1e6:.0f} MB in one request.")

    def _check_one_batch(
        self, submission: SubmissionApi, numbers: Sequence[int], lines: list[bytes], traits: list[Traits]
    ) -> None:
        title, distinct = submission.title, dict.fromkeys(traits)
        for what in ("endpoint", "model"):
            values = [value for each in distinct if (value := getattr(each, what))]
            for number, each in (
                zip(numbers, traits, strict=True) if {*values} - {self.firsts.get(what, [None])[0]} else ()
            ):
                value = getattr(each, what)
                if value and (first := self.firsts.setdefault(what, (value, number)))[0] != value:
                    found = f"The {what} is '{one_line(value, 60)}', but on line {first[1]} it is "
                    found += f"'{one_line(first[0], 60)}'."
                    self.note(
                        number, f"mixed_{what}s", f"{found} {title} allows one {what} per file. Split the file{_OR_RUN}"
                    )
        inputs = [each.inputs for each in traits]
        for code, before, amounts, limit, words in (
            ("too_many_inputs", self._inputs, inputs, submission.max_inputs, "embeds at most {:,} inputs in a batch"),
            (
                "too_many_requests",
                self.requests,
                [1] * len(lines),
                submission.max_requests,
                "takes at most {:,} requests",
            ),
            (
                "file_too_large",
                self.size,
                sizes_of(lines),
                submission.max_bytes,
                f"takes at most {submission.max_bytes / 1e6:.0f} MB",
            ),
        ):
            if limit and not self.counts[code] and (index := fitting_in(amounts, limit - before)) < len(lines):
                self.note(
                    numbers[index], code, f"{title} {words.format(limit)}. Split the file before this line{_OR_RUN}"
                )
        self._inputs += sum(inputs)


def _text_in(request: object, name: str) -> str | None:
    return found if (found := member(request, name)) and isinstance(found, str) else None


def _check_id(submission: SubmissionApi | None, request: Json) -> LineProblems:
    name = submission.id_member if submission else "custom_id"
    if (request_id := request.get(name)) in (None, ""):
        yield "missing_id", f"There is no {name}. Answers are joined by it, so each request needs its own."
    elif not isinstance(request_id, str):
        yield "invalid_id", f"The {name} must be text, in quotes."
    elif submission and submission.id_rule and not re.fullmatch(submission.id_rule[0], request_id):
        yield "invalid_id", f"{submission.title} requires a {name} of {submission.id_rule[1]}."
