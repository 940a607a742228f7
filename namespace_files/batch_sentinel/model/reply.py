"""What a result line says, in the same form for every provider."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from .answer import Usage
from .decoding import ANY_JSON, UNDECODABLE, decode
from .schemas import is_blank


class Call(Struct, gc=False):
    name: str
    arguments: str  # JSON text, as a rule


class Reply(Struct, gc=False):
    """Of several choices, the first."""

    id: str | None
    text: str | None = None
    usage: Usage | None = None
    calls: Sequence[Call] = ()
    vectors: Sequence[bytes] = ()  # each as JSON: a list of numbers, or base64 text

    @property
    def answer(self) -> str | None:
        """Text beside a tool call only leads up to it."""
        return self.calls[0].arguments if self.calls else self.text


def as_json(text: str | None) -> Any:
    """None if it is not JSON."""
    try:
        return decode(ANY_JSON, text) if text else None
    except UNDECODABLE:
        return None


def final_text(pieces: Iterable[str | None]) -> str:
    """None marks a step of the provider's own tools. What came before one counts only if nothing follows."""
    earlier = text = ""
    for piece in pieces:
        if piece is None:
            earlier, text = earlier if is_blank(text) else text, ""
        else:
            text += piece
    return earlier if earlier and is_blank(text) else text
