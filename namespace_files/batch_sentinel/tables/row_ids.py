"""The id of each row. Building and joining share this, so that they always agree."""

from collections.abc import Sequence
from zlib import crc32

from ..errors import TableError
from ..text import one_line
from .columns import texts
from .source import Block, Source

_USUAL_COLUMNS = ("custom_id", "id")


class RowIds:
    """For one pass over a table.

    Without a column, an id is the row's position and a checksum of its cells. So a table that was sorted or edited
    since cannot be joined to the wrong answers.
    """

    def __init__(self, source: Source, column: str | None) -> None:
        self.column = next(filter(None, map(source.find, _USUAL_COLUMNS if column is None else [column])), None)
        if column is not None and self.column is None:
            raise TableError(source.no_column(column))
        self._source, self._count = source, 0

    def of(self, block: Block) -> Sequence[str]:
        if self.column is not None:
            return texts(block.values(self.column))
        rows = zip(*(texts(block.values(name)) for name in self._source.names), strict=True)
        sums = enumerate(map(crc32, map(str.encode, map("\x1f".join, rows))), start=self._count + 1)
        self._count += len(block.numbers)
        return list(map("row-%d-%08x".__mod__, sums))

    def empty(self) -> str:
        return f"its id, in the column '{one_line(self.column, 60)}', is empty. Each row needs its own id."

    def repeated(self, row_id: str, first: int) -> str:
        return f"the id '{one_line(row_id, 80)}' is also in {self._source.unit} {first}. Each row needs its own id."
