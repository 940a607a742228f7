"""What a provider supplies so that a row can become a request, and a result line a row."""

from collections.abc import Callable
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
    # Whether a body can only be meant for this provider.
    suits: Callable[[Json], bool] = _never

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
