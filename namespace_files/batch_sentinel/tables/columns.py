"""The type of a column of JSON values, and any value as text."""

from collections.abc import Iterable, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum, auto
from itertools import chain, repeat
from math import isnan
from types import NoneType
from typing import Any, NamedTuple

import msgspec


class Kind(Enum):
    TEXT = auto()
    INTEGER = auto()
    NUMBER = auto()
    BOOLEAN = auto()
    MIXED = auto()  # Objects, or values of several types. They are written as text.
    VECTOR = auto()
    VECTORS = auto()


class Column(NamedTuple):
    name: str
    kind: Kind
    is_list: bool = False
    arrow_type: Any = None  # Of a column that came from Arrow, and keeps its type.


class _Huge:
    """Stands for an integer that a float would round."""


class _TooHuge:
    """Stands for an integer beyond 64 bits."""


_KINDS: list[tuple[set[type], Kind]] = [
    ({str}, Kind.TEXT),
    ({bool}, Kind.BOOLEAN),
    ({int, _Huge}, Kind.INTEGER),
    ({int, float}, Kind.NUMBER),
]


class Survey:
    """Finds the columns of some objects. Every object counts, so a late value cannot break a column's type."""

    def __init__(self) -> None:
        self.types: dict[str, set[type]] = {}
        self._item_types: dict[str, set[type]] = {}

    def add(self, objects: Sequence[dict[str, Any]], limit: int) -> dict[str, list[Any]] | None:
        """Their values by column, or None once there are more than `limit` columns."""
        columns = {}
        for name in _names(objects):
            values = columns[name] = list(map(dict.get, objects, repeat(name)))
            self.types.setdefault(name, set()).update(found := _types(values))
            if list in found:
                items = [item for value in values if type(value) is list for item in value]
                self._item_types.setdefault(name, set()).update(_types(items))
            if len(self.types) > limit:
                return None
        return columns

    def columns(self) -> list[Column]:
        return [self._column(name, types) for name, types in self.types.items()]

    def _column(self, name: str, types: set[type]) -> Column:
        is_list = types == {list}
        held = self._item_types[name] if is_list else types
        kind = next((kind for allowed, kind in _KINDS if held <= allowed), Kind.MIXED)
        return Column(name, kind, is_list and kind is not Kind.MIXED)


def _names(objects: Sequence[dict[str, Any]]) -> Iterable[str]:
    """In the order of their first use. As a rule, the first object has them all."""
    if objects and len(set().union(*objects)) == len(objects[0]):
        return objects[0]
    return dict.fromkeys(chain.from_iterable(objects))


def _types(values: list[Any]) -> set[type]:
    found: set[type] = set(map(type, values))
    if int in found:
        largest = max(map(abs, values if len(found) == 1 else (each for each in values if type(each) is int)))
        found |= {_TooHuge} if largest >= 2**63 else {_Huge} if largest > 2**53 else set()
    return found - {NoneType}


def plain(value: Any) -> Any:
    """With only JSON's types in it."""
    if isinstance(value, dict):
        return {str(name): plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float):
        return None if isnan(value) else value  # NaN is how pandas marks a missing value.
    if isinstance(value, date | time):
        return value.isoformat()
    return f"{value:f}" if isinstance(value, Decimal) else msgspec.to_builtins(value, enc_hook=str)


def as_text(value: Any) -> str:
    """Null is empty, as in a CSV file, and anything but text is JSON."""
    value = value if type(value) is str else plain(value)
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


def texts(values: Sequence[Any]) -> Sequence[str]:
    types = set(map(type, values))
    return values if types == {str} else list(map(str if types == {int} else as_text, values))
