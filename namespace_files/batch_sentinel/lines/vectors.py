"""Embeddings, measured without turning their numbers into Python objects."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Raw

from .decoding import ANY_JSON, decode
from .flaws import EMPTY, off_schema
from .format import Expectation, Flaw

WRONG_COUNT = off_schema("vector_count", "The answer does not hold one vector for each input.")
WRONG_DIMENSION = off_schema("vector_dimension", "A vector has another dimension than was asked for or is usual.")
_NOT_NUMBERS = off_schema("vector_values", "A vector holds something other than numbers.")
_FLOAT_BYTES = 4

_VECTOR_START = re.compile(rb'"embedding": ?(?=\[)')
_VECTOR_GAP = 1024  # how far to look for the next one
_MEASURED = b'{"measured":'


def condensed(line: bytes) -> bytes:
    """The line with each vector of plain decimals replaced by its length. The parser is left any other.

    One pass over the numbers checks and counts them, in half the time that parsing and then counting takes.
    """
    parts: list[bytes] = []
    done = 0
    while found := _VECTOR_START.search(line, done, done + _VECTOR_GAP):
        start = found.end()
        end = line.find(b"]", start) + 1
        marks = line[start:end].translate(None, b"0123456789-e ")
        dimension = len(marks) // 2
        if marks != b"[" + b".," * (dimension - 1) + b".]":
            break
        parts += line[done:start], b"%b%d}" % (_MEASURED, dimension)
        done = end
    return b"".join([*parts, line[done:]])


def expecting_vectors(inputs: Raw, dimension: Raw, *, other_answers: bool = False) -> Expectation:
    text = bytes(inputs)
    texts = decode(ANY_JSON, text) if text.startswith(b"[") else []
    # A flat list of numbers is one input, in tokens.
    several = texts and not isinstance(texts[0], int)
    return _expectation(len(texts) if several else 1, bytes(dimension), other_answers)


@lru_cache(maxsize=256)
def _expectation(vectors: int, dimension: bytes, other_answers: bool) -> Expectation:
    return Expectation(
        vectors=vectors, dimension=int(dimension) if dimension.isdigit() else None, other_answers=other_answers
    )


def judge_vectors(vectors: Sequence[Raw], expected: Expectation) -> Flaw | int:
    """What is wrong with one answer's vectors, or else their dimension."""
    if expected.vectors not in (None, len(vectors)):
        return WRONG_COUNT
    dimension, *others = {_dimension(bytes(vector)) for vector in vectors}
    if dimension is None or None in others:
        return _NOT_NUMBERS
    if others or (dimension and expected.dimension not in (None, dimension)):
        return WRONG_DIMENSION
    return dimension or EMPTY


def _dimension(vector: bytes) -> int | None:
    if vector.startswith(_MEASURED):
        return int(vector[len(_MEASURED) : -1])
    if vector.startswith(b'"'):
        digits = len(ANY_JSON.decode(vector).rstrip("="))
        floats, rest = divmod(digits * 3 // 4, _FLOAT_BYTES)  # base64 of float32
        return None if rest else floats
    # It is valid JSON already, and every value but a number holds one of these bytes.
    if vector.rfind(b"[") != 0 or any(map(vector.__contains__, b'"{ul')):
        return None
    commas = vector.count(b",")
    return commas + 1 if commas or vector[1:-1].strip() else 0
