"""Preflight's short cut. Most lines differ from an earlier one only in their id and their prompt.

A line that passed every check becomes a type in which those texts are free and all else is fixed. msgspec then proves
that a later line has that shape, without building it in Python.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from ..model.decoding import UNDECODABLE
from ..providers.submission import FREE_TEXTS, Json, SubmissionApi, Traits

Reading = tuple[str | None, Traits]  # A line's id, if it has one.

_SHAPES_KEPT = 8
_LARGEST_SHAPE = 20_000  # In bytes, without its free texts.
# Where each line has a shape of its own, trying and learning shapes only costs time.
_MISSES_PER_HIT, _BLOCKS_OF_REST = 8, 16


class _Shape(NamedTuple):
    decode: Callable[[bytes], Any]
    traits: Traits


class Shapes:
    def __init__(self) -> None:
        self._shapes: list[_Shape] = []  # The last that fitted comes first.
        self._hits = self._offers = self._learned = self._resting = 0

    def read(self, lines: list[bytes], check: Callable[[int], Reading]) -> tuple[list[str | None], list[Traits]]:
        """The lines' ids and traits. `check` is given the index of each line that has no known shape."""
        if self._shapes:
            with suppress(*UNDECODABLE):
                ids: list[str | None] = [each.id for each in map(self._shapes[0].decode, lines)]
                return ids, [self._shapes[0].traits] * len(lines)
        hits, self._resting = self._hits, max(self._resting - 1, 0)
        found = [(not self._resting and self._match(line)) or check(index) for index, line in enumerate(lines)]
        if not self._resting and len(lines) > _MISSES_PER_HIT * (self._hits - hits + _SHAPES_KEPT):
            self._resting = _BLOCKS_OF_REST
        return [request_id for request_id, _ in found], [traits for _, traits in found]

    def learn(self, submission: SubmissionApi, request: Json, traits: Traits) -> None:
        """Making a type takes as long as checking many lines, so it is done ever more rarely."""
        self._offers += 1
        if self._offers <= self._learned**2:
            return
        self._learned += 1
        id_text = msgspec.Meta(pattern=rf"\A(?:{submission.id_rule[0]})\Z") if submission.id_rule else _text(None)
        # msgspec has no type for some names and numbers.
        with suppress(ValueError, TypeError, RecursionError, NotImplementedError):
            types = _Types(Annotated[str, _text(traits.longest_text)])
            fields = {
                name: types.of(value, name if name == submission.parameters_member else "")
                for name, value in request.items()
                if name != submission.id_member
            }
            kind = _struct(fields, [("id", Annotated[str, id_text])], {"id": submission.id_member})
            self._shapes = [_Shape(msgspec.json.Decoder(kind).decode, traits), *self._shapes][:_SHAPES_KEPT]

    def _match(self, line: bytes) -> Reading | None:
        for index, shape in enumerate(self._shapes):
            try:
                request_id = shape.decode(line).id
            except UNDECODABLE:
                continue
            if index:
                self._shapes.insert(0, self._shapes.pop(index))
            self._hits += 1
            return request_id, shape.traits
        return None


def _text(longest: int | None) -> msgspec.Meta:
    return msgspec.Meta(min_length=1, max_length=longest)


class _Types:
    def __init__(self, free_text: Any) -> None:
        self._free_text, self._size = free_text, 0

    def of(self, value: Any, name: str, *, label: bool = False) -> Any:
        """`name` is that of the member which holds the value, or its list."""
        if value and isinstance(value, str) and (label or name in FREE_TEXTS):
            return self._free_text
        self._size += 20 + (len(value) if isinstance(value, str) else 0)
        if self._size > _LARGEST_SHAPE:
            raise ValueError
        if isinstance(value, dict):
            return _struct({key: self.of(each, key, label=name == "metadata") for key, each in value.items()}, [], {})
        if isinstance(value, list):
            items = tuple(self.of(each, name) for each in value)
            return tuple[items] if items else Annotated[list[Any], msgspec.Meta(max_length=0)]  # type: ignore[valid-type]
        if isinstance(value, float):
            if value.is_integer() and name.endswith(("tokens", "Tokens")):  # The type would admit a whole number too.
                raise ValueError
            return Annotated[float, msgspec.Meta(ge=value, le=value)]
        return int if name == "seed" and type(value) is int else Literal[value]


def _struct(members: dict[str, Any], fields: list[tuple[str, Any]], names: dict[str, str]) -> type:
    fields = [*fields, *((f"_{index}", kind) for index, kind in enumerate(members.values()))]
    names = names | {f"_{index}": name for index, name in enumerate(members)}
    return msgspec.defstruct("Shape", fields, rename=names, forbid_unknown_fields=True, gc=False)
