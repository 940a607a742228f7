"""What the two writers share. Answers arrive in one order, wait in a scratch file, and leave in another."""

import sys
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from ..model.decoding import ANY_JSON, UNDECODABLE
from ..model.reply import as_json
from .columns import Column, Kind

TOKENS = ("input", "output", "cached", "cache_write", "reasoning")
ID, TEXT, ERROR = (Column(name, Kind.TEXT) for name in ("custom_id", "text", "error"))
USUAL = [Column("outcome", Kind.TEXT), TEXT, ERROR, *(Column(f"{name}_tokens", Kind.INTEGER) for name in TOKENS)]
CALLS, VECTORS = Column("tool_calls", Kind.TEXT), Column("embeddings", Kind.VECTORS)
VECTOR = Column("embedding", Kind.VECTOR)  # The first of VECTORS.
STORED = [*USUAL, CALLS, VECTORS]

# The values of some rows, a column at a time.
Cells = dict[Column, Any]

_NO_FIELDS: dict[str, Any] = {}
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_decode_vector = msgspec.json.Decoder(list[float] | bytes).decode


class Layout(NamedTuple):
    leading: list[Column]  # The source's, and the id.
    own: list[Column]
    fields: list[Column]
    names: list[str]  # Of all those, made distinct.


class Part(NamedTuple):
    """Some rows of the table."""

    leading: list[Any]
    places: list[int]  # Of their answers, in the order in which those were added.


class Sheet(ABC):
    @abstractmethod
    def add(self, cells: Cells, fields: Cells) -> None:
        """`cells` has the STORED columns, but may leave out one that is all null. `fields` have their types so far."""

    @property
    @abstractmethod
    def rows_at_once(self) -> int:
        """How many rows a part may have."""


def objects_in(texts: Iterable[str | None], errors: Sequence[str | None]) -> list[dict[str, Any]]:
    """Each answer that is a JSON object, and was not rejected."""
    texts = [None if error else text for text, error in zip(texts, errors, strict=True)] if any(errors) else list(texts)
    with suppress(TypeError, *UNDECODABLE):  # As a rule, all are objects or none is.
        return list(map(_decode_object, texts))  # type: ignore[arg-type]
    try:
        return [
            ANY_JSON.decode(text) if text and (text[0] == "{" or text.lstrip()[:1] == "{") else _NO_FIELDS
            for text in texts
        ]
    except UNDECODABLE:
        return [value if type(value := as_json(text)) is dict else _NO_FIELDS for text in texts]


def fields_in(texts: Iterable[str | None], errors: Sequence[str | None], fields: list[Column]) -> list[list[Any]]:
    objects = objects_in(texts, errors) if fields else []
    return [[each.get(field.name) for each in objects] for field in fields]


def floats_of(vector: bytes) -> "array[float]":
    numbers = _decode_vector(vector)
    if isinstance(numbers, list):
        return array("f", numbers)
    floats = array("f", numbers[: len(numbers) // 4 * 4])
    if sys.byteorder == "big":
        floats.byteswap()
    return floats
