"""Guards a template's operators. MiniJinja puts all text above all numbers, and has no setting that refuses this."""

import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

from ..text import one_line

_COMPARABLE, _FACTOR = "__comparable__", "__factor__"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TAG = re.compile(rf"""(\{{[{{%][-+]?)((?:{_STRING}|[^"'])*?)([-+]?[%}}]\}})""", re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|\.?\w+|[=!<>]=|\*\*|\S", re.DOTALL)
_ORDERINGS = {"<", "<=", ">", ">="}
_OPERATORS = {"==", "!=", "in", *_ORDERINGS}
_ENDS = {"and", "or", "not", "if", "elif", "else", "for", "is", "recursive", ",", ":", "=", *_OPERATORS}
_ENDS_OF_A_FACTOR = {*_ENDS, *"+-~*/%", "**"}
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_TESTS = {
    "eq equalto ==": operator.eq,
    "ne !=": operator.ne,
    "lt lessthan <": operator.lt,
    "le <=": operator.le,
    "gt greaterthan >": operator.gt,
    "ge >=": operator.ge,
}
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*|true|false", re.IGNORECASE)
_AROUND_A_FACTOR = re.compile(rf'{_FACTOR}\(|, "[0-9a-f]+"\)')
_CONVERT = "Put | int or | float after the column's name."


class MixedTypesError(Exception):
    """The template's fault, so one row is enough to show it."""


class EmptyCellError(Exception):
    pass


class Null:
    """Inside a list or an object. As text, it is empty, and MiniJinja's own would be the word None."""

    def __str__(self) -> str:
        return ""

    def __bool__(self) -> bool:
        return False


def is_empty(value: Any) -> bool:
    return value is None or value == "" or isinstance(value, Null)


def _comparable(left: Any, right: Any, written: str, ordered: bool) -> bool:
    """Raises if one side is text and the other a number, a boolean or a list of those. An empty one has no order."""
    if (left is None) != (right is None) and not ordered:
        raise MixedTypesError(f"{_quoted(written)} compares with none. Write `is none` or `is not none`.")
    if is_empty(left) or is_empty(right):
        if ordered:
            raise EmptyCellError(f"{_quoted(written)} compares an empty cell. Test first that it `is not none`.")
        return True
    others = list(right) if isinstance(right, list | tuple | dict) and right else [right]
    for texts, numbers in (([left], others), (others, [left])):
        if all(type(each) is str for each in texts) and all(isinstance(each, int | float) for each in numbers):
            in_quotes = re.search(_STRING, bytes.fromhex(written).decode()) and not ordered and texts is others
            if in_quotes and not all(map(_NUMBER.fullmatch, texts)):  # As in `stars == "n/a"`, which is meant.
                continue
            kind, fix = ("a number", _CONVERT)
            if isinstance(numbers[0], bool):
                kind, fix = "true or false", 'Compare it with text, as in == "true".'
            fix = "Write the value without quotes." if in_quotes else fix
            raise MixedTypesError(f"{_quoted(written)} compares text with {kind}. {fix}")
    return True


def _factor(value: Any, written: str) -> Any:
    if is_empty(value):
        raise EmptyCellError(f"{_quoted(written)} multiplies an empty cell. Test first that it `is not none`.")
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        raise MixedTypesError(f"{_quoted(written)} is text, which * would repeat. {_CONVERT}")
    return value


def _quoted(written: str) -> str:
    return f"'{one_line(bytes.fromhex(written).decode(), 60)}'"


def _test(name: str, compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    written, ordered = name.encode().hex(), compare not in (operator.eq, operator.ne)
    return lambda left, right: _comparable(left, right, written, ordered) and compare(left, right)


GLOBALS = {_COMPARABLE: _comparable, _FACTOR: _factor}
TESTS = {name: _test(name, compare) for names, compare in _TESTS.items() for name in names.split()}


def guarded(text: str) -> str:
    """Each `a < b` becomes `(_COMPARABLE(a, b, …) and a < b)`. The text must be valid, and have no raw block."""
    return in_tags(_guarded_code, text)


def in_tags(change: Callable[[str], str], text: str) -> str:
    return _TAG.sub(lambda tag: tag[1] + change(tag[2]) + tag[3], text)


def as_written(code: str) -> str:
    """For a part of a guarded text that has no whole comparison."""
    return _AROUND_A_FACTOR.sub("", code)


def words_in(text: str) -> list[str]:
    """Of its tags."""
    return [word for tag in _TAG.finditer(text) for word in _TOKEN.findall(tag[2])]


def _guarded_code(code: str) -> str:
    for additions in (_around_comparisons, _around_factors):
        for place, addition in sorted(additions(code), reverse=True):
            code = code[:place] + addition + code[place:]
    return code


def _around_factors(code: str) -> Iterator[tuple[int, str]]:
    tokens = list(_TOKEN.finditer(code))
    words = [token[0] for token in tokens]
    for index in (index for index, word in enumerate(words) if word == "*"):
        first, last = (_far_end(words, index + step, step, _ENDS_OF_A_FACTOR) for step in (-1, 1))
        spans = [(tokens[a].start(), tokens[b].end()) for a, b in ((first, index - 1), (index + 1, last)) if a <= b]
        for start, end in (each for each in spans if not re.fullmatch(_STRING, code[slice(*each)])):
            yield start, f"{_FACTOR}("
            yield end, f', "{code[start:end].encode().hex()}")'


def _around_comparisons(code: str) -> Iterator[tuple[int, str]]:
    tokens = list(_TOKEN.finditer(code))
    words = [token[0] for token in tokens]
    of_loop = words.index("in") if words[:1] == ["for"] and "in" in words else None
    for index in (index for index, word in enumerate(words) if word in _OPERATORS and index != of_loop):
        before = index - 1 - (words[index - 1] == "not")
        first, last = _far_end(words, before, -1), _far_end(words, index + 1, 1)
        chain_first, chain_last = _chain_end(words, first, -1), _chain_end(words, last, 1)
        beside = {*words[max(chain_first - 1, 0) : chain_first], *words[chain_last + 1 : chain_last + 2]}
        is_in_test = words[max(chain_first - 2, 0) : chain_first] == ["is", "not"]
        if first > before or last <= index or is_in_test or beside & {"is", *_OPERATORS}:
            continue
        start, end = tokens[first].start(), tokens[last].end()
        left, right = code[start : tokens[before].end()], code[tokens[index + 1].start() : end]
        arguments = f'{left}, {right}, "{code[start:end].encode().hex()}", {str(words[index] in _ORDERINGS).lower()}'
        yield tokens[chain_first].start(), f"({_COMPARABLE}({arguments}) and "
        yield tokens[chain_last].end(), ")"


def _chain_end(words: list[str], index: int, step: int) -> int:
    """Of a comparison such as `1 <= stars <= 3`, from the end of one of its operands."""
    while 0 < index + step < len(words) - 1 and words[index + step] in _OPERATORS - {"in"}:
        index = _far_end(words, index + 2 * step, step)
    return index


def _far_end(words: list[str], index: int, step: int, ends: set[str] = _ENDS) -> int:
    """Of the operand that has its near end at `index`."""
    depth = 0
    while 0 <= index < len(words):
        depth += step * _DEPTHS.get(words[index], 0)
        if depth < 0 or (depth == 0 and words[index] in ends):
            break
        index += step
    return index - step
