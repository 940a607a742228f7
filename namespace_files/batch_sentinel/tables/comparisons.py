"""Guards a template's comparisons. MiniJinja puts all text above all numbers, and has no setting that refuses this."""

import re
from collections.abc import Iterator
from typing import Any

from ..text import one_line

GUARD = "__comparable__"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TAG = re.compile(rf"""(\{{[{{%][-+]?)((?:{_STRING}|[^"'])*?)([-+]?[%}}]\}})""", re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|\.?\w+|[=!<>]=|\S", re.DOTALL)
_OPERATORS = {"==", "!=", "<", "<=", ">", ">=", "in"}
_ENDS = {"and", "or", "not", "if", "elif", "else", "for", "is", "recursive", ",", ":", "=", *_OPERATORS}
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class MixedComparisonError(Exception):
    pass


def comparable(left: Any, right: Any, written: str) -> bool:
    """True, unless one side is text and the other a number, a boolean or a list of those."""
    others = right if isinstance(right, list | tuple) and right else [right]
    for text, numbers in ((left, others), (right, [left])):
        if isinstance(text, str) and all(isinstance(each, int | float) for each in numbers):
            kind, fix = (
                ("true or false", 'Compare it with text, as in == "true".')
                if isinstance(numbers[0], bool)
                else ("a number", "Put | int or | float after the column's name.")
            )
            raise MixedComparisonError(
                f"'{one_line(bytes.fromhex(written).decode(), 60)}' compares text with {kind}. {fix}"
            )
    return True


def guarded(text: str) -> str:
    """Each `a < b` becomes `(GUARD(a, b, …) and a < b)`. The text must be valid, and have no raw block."""
    return _TAG.sub(lambda tag: tag[1] + _guarded_code(tag[2]) + tag[3], text)


def _guarded_code(code: str) -> str:
    for place, addition in sorted(_additions(code), reverse=True):
        code = code[:place] + addition + code[place:]
    return code


def _additions(code: str) -> Iterator[tuple[int, str]]:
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
        if not (re.fullmatch(_STRING, left) or re.fullmatch(_STRING, right)):  # As in `stars != ""`, which is meant.
            yield tokens[chain_first].start(), f'({GUARD}({left}, {right}, "{code[start:end].encode().hex()}") and '
            yield tokens[chain_last].end(), ")"


def _chain_end(words: list[str], index: int, step: int) -> int:
    """Of a comparison such as `1 <= stars <= 3`, from the end of one of its operands."""
    while 0 < index + step < len(words) - 1 and words[index + step] in _OPERATORS - {"in"}:
        index = _far_end(words, index + 2 * step, step)
    return index


def _far_end(words: list[str], index: int, step: int) -> int:
    """Of the operand that has its near end at `index`."""
    depth = 0
    while 0 <= index < len(words):
        depth += step * _DEPTHS.get(words[index], 0)
        if depth < 0 or (depth == 0 and words[index] in _ENDS):
            break
        index += step
    return index - step
