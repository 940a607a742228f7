"""Applies the user's checks to the answers that are otherwise usable."""

import tempfile
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

from msgspec.json import encode
from msgspec.structs import replace

from .. import jq_process
from ..checks import NOT_BOOLEAN, PASSED, RAISED, Checks, jq_program
from ..errors import UsageError
from ..model.answer import Answer, Flaw, Outcome
from ..model.decoding import ANY_JSON
from ..model.flaws import partly_usable
from ..model.ids import hashed, is_hashed, original
from ..model.lines import LineFormat
from ..model.reply import as_json
from ..model.request import Expectation
from ..model.schemas import broken_rule, judge_text, values_in
from ..providers import PROVIDERS
from ..providers.rows import rows_of
from ..text import one_line
from .jsonl import read_blocks
from .ledger import Check
from .requests import Requests

_ADVICE = "Send these requests again. If the answers stay wrong, change the prompt or the check."
_NOT_BOOLEAN = "The check gives something other than true or false for the answer."
_NOT_JSON = "The answer schema needs JSON, but the answer is not JSON."
_BYTES_AT_ONCE = 2**20

# A request's id as the table had it, the answer, whether that is JSON, and the request line.
_Case = tuple[str, str | None, bool, str | None]


class _RequestLines:
    """A copy from which any line can be read. The file itself may be gzipped."""

    def __init__(self, requests: Requests, scratch: BinaryIO) -> None:
        self._numbers, self._scratch, self._offsets = requests.line_numbers, scratch, array("Q", [0])
        for lines in read_blocks(requests.path, UsageError):
            self._offsets.extend(accumulate(map(len, lines), initial=self._offsets.pop()))
            scratch.write(b"".join(lines))

    def __getitem__(self, request_id: str) -> str:
        start = self._scratch.seek(self._offsets[(number := self._numbers[request_id]) - 1])
        return self._scratch.read(self._offsets[number] - start).decode()


class _Checker:
    def __init__(self, checks: Checks, line_format: LineFormat, requests: Requests | None, lines: _RequestLines | None):
        self._programs, self._program = checks.programs, jq_program(checks.programs)
        self._rows, self._requests, self._lines = rows_of(PROVIDERS[line_format.name]), requests, lines
        schema = checks.schema
        self._expected = schema and Expectation(schema=schema.encode(), bare=_is_of_text(ANY_JSON.decode(schema)))

    def mark(self, read: list[tuple[Answer, bytes]]) -> list[tuple[Answer, bytes]]:
        """Gives each answer that fails a check its flaw. The schema comes first, then the programs in their order."""
        known = self._requests.line_numbers if self._requests else None
        good = [each for each in read if each[0].flaw is None and (known is None or each[0].id in known)]
        replies = self._rows.read_all([line for _, line in good])
        texts = [(answer, reply.answer) for (answer, _), reply in zip(good, replies, strict=True)]
        for answer, text in texts if self._expected else ():
            answer.flaw = self._mismatch(text)
        for answers, cases in self._groups(texts) if self._programs else ():
            for answer, case, results in zip(answers, cases, self._results(cases), strict=True):
                if any(results):
                    answer.flaw = self._flaw(case, results)
        return read

    def _mismatch(self, text: str | None) -> Flaw | None:
        assert self._expected
        if not isinstance(flaw := judge_text(self._expected, text or ""), Flaw):
            return None
        message = _NOT_JSON
        if flaw.code == "schema_mismatch":
            rule = one_line(broken_rule(self._expected, text or ""), 200)
            message = f"The answer does not match the answer schema: {rule}."
        failed = Flaw(Outcome.OFF_SCHEMA, "answer_schema", message, retryable=True, advice=_ADVICE)
        return failed if flaw.retryable and text else partly_usable(failed)

    def _groups(self, texts: list[tuple[Answer, str | None]]) -> Iterator[tuple[list[Answer], list[_Case]]]:
        """The answers are a block of a file, but their requests may be far larger."""
        answers, cases, size = [], [], 0
        for answer, text in (each for each in texts if each[0].flaw is None):
            request = self._lines[answer.id or ""] if self._lines else None
            answers.append(answer)
            cases.append((_table_id(answer.id or "", text or ""), text, as_json(text) is not None, request))
            if (size := size + len(request or "")) > _BYTES_AT_ONCE:
                yield answers, cases
                answers, cases, size = [], [], 0
        if answers:
            yield answers, cases

    def _results(self, cases: list[_Case]) -> list[list[int]]:
        try:
            results: list[list[int]] = jq_process.evaluate_json(self._program, encode(cases))
        except TimeoutError:
            if len(cases) > 1:  # The limit is for one answer.
                return [self._results([case])[0] for case in cases]
            raise UsageError(
                f"A check {jq_process.over_limit()} on the answer to '{one_line(cases[0][0], 80)}'. "
                f"Look for a loop in: {one_line(' ; '.join(self._programs), 500)}"
            ) from None
        return results

    def _flaw(self, case: _Case, results: list[int]) -> Flaw:
        """jq's own error is left out, since it quotes the answer."""
        program, result = next(each for each in zip(self._programs, results, strict=True) if each[1] != PASSED)
        message = "The check raises an error on the answer." if result == RAISED else "The answer fails this check."
        flaw = Flaw(Outcome.OFF_SCHEMA, f"check({one_line(program, 100)})", message, retryable=True, advice=_ADVICE)
        if result == NOT_BOOLEAN:
            return replace(flaw, message=_NOT_BOOLEAN, retryable=False, advice="Correct the check.")
        return partly_usable(flaw) if self._has_good_json(case) else flaw

    def _has_good_json(self, case: _Case) -> bool:
        """Such as in a Markdown fence. That answer is paid for, and a retry would most likely be fenced again."""
        request_id, text, is_json, request = case
        inner = None if is_json else next((each for each in values_in(text or "", False) if type(each) is dict), None)
        try:
            return inner is not None and not any(
                self._results([(request_id, encode(inner).decode(), True, request)])[0]
            )
        except UnicodeError:  # A lone surrogate.
            return False


def _table_id(request_id: str, text: str) -> str:
    """A digest cannot be undone, but an answer that repeats the id shows which one it stands for."""
    waiting: list[Any] = [text.strip(), *values_in(text, False)] if is_hashed(request_id) else []
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        else:
            with suppress(UnicodeError):  # A lone surrogate.
                if hashed(str(value)) == request_id:
                    return str(value)
    return original(request_id)


def _is_of_text(schema: dict[str, Any]) -> bool:
    """Such a schema is for a plain answer, such as one label."""
    words = schema.get("enum", [schema.get("const")])
    return schema.get("type") == "string" or all(isinstance(each, str) for each in words)


@contextmanager
def checker_for(
    checks: Checks, line_format: LineFormat, requests: Requests | None, folder: Path | None
) -> Iterator[Check]:
    if not checks.reads_requests:
        yield _Checker(checks, line_format, requests, None).mark
        return
    assert requests  # `Collector` has seen to that.
    with tempfile.TemporaryFile(dir=folder) as scratch:
        yield _Checker(checks, line_format, requests, _RequestLines(requests, scratch)).mark
