"""What a provider supplies so that a row can become a request, and a result line a row."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module

from msgspec import Struct

from ..model.decoding import UNDECODABLE, normalised
from ..model.reply import Reply
from .base import Provider
from .submission import Json


def _never(_body: Json) -> bool:
    return False


class RowFormat(Struct, frozen=True, kw_only=True):
    # The request line for an id, a body and, if the caller names one, an endpoint.
    request: Callable[[str, Json, str | None], Json]
    # Raises one of UNDECODABLE on a line that it cannot parse.
    reply: Callable[[bytes], Reply]
    # A faster reader for some lines at once. It gives None, or raises as `reply` does, if one is not of the usual kind.
    usual_replies: Callable[[list[bytes]], list[Reply] | None] | None = None
    # Whether a body can only be meant for this provider.
    suits: Callable[[Json], bool] = _never
    # What to say if a body in another provider's shape was probably meant for this one.
    hint: Callable[[Json], str | None] = lambda _body: None

    def read_all(self, lines: list[bytes]) -> list[Reply]:
        with suppress(*UNDECODABLE):
            return (self.usual_replies and self.usual_replies(lines)) or list(map(self.reply, lines))
        return list(map(self.read, lines))

    def read(self, line: bytes) -> Reply:
        """Also takes NaN and lone surrogates. The reply has no id if the line is in no known shape."""
        try:
            return self.reply(line)
        except UNDECODABLE:
            try:
                return self.reply(normalised(line))
            except UNDECODABLE:
                return Reply(None)


@cache
def rows_of(provider: Provider) -> RowFormat:
    """From `rows.py` in the provider's folder, which is loaded only when it is needed."""
    row_format: RowFormat = import_module(f"{type(provider).__module__}.rows").ROWS
    return row_format
