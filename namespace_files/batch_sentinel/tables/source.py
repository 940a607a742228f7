"""A table of rows, read some at a time, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

from ..errors import TableError
from ..text import near_miss, one_line
from .columns import Column
from .problems import Problems

BLOCK_ROWS = 2_000
BLOCK_BYTES = 2**20
_MAX_NAMED = 12


@runtime_checkable
class DataFrame(Protocol):
    """A table of pandas, Polars or Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Block(ABC):
    numbers: Sequence[int]  # Where a person would look for each row.

    @abstractmethod
    def values(self, name: str) -> Sequence[Any]: ...

    def native(self, name: str) -> Any:
        """The column as its format holds it."""
        return self.values(name)

    def lacking(self, name: str) -> Sequence[int]:
        """The indexes of the rows that do not have the column at all."""
        return ()


class Source(ABC):
    name: str
    columns: list[Column]
    unit = "row"
    hint = ""  # Why a column may seem to be missing.

    @abstractmethod
    def blocks(self, problems: Problems, rows: int = BLOCK_ROWS) -> Iterator[Block]:
        """Each has at most `rows` rows. A row that cannot be read is left out, and added to `problems`."""

    def arrow_blocks(self, problems: Problems, rows: int) -> Iterator[Block]:
        """The same rows, for a caller that has pyarrow and takes its arrays too."""
        return self.blocks(problems, rows)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def find(self, name: str) -> str | None:
        """The column of that name. Databases and people change its case, so that counts only between two."""
        alike = [each for each in self.names if each.casefold() == name.casefold()]
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def no_column(self, name: str) -> str:
        names = self.names
        meant = near_miss(name, names)
        listed = ", ".join(f"'{one_line(each, 40)}'" for each in names[:_MAX_NAMED]) + "…" * (len(names) > _MAX_NAMED)
        advice = f"Did you mean '{one_line(meant, 60)}'?" if meant else f"It has {listed}. {self.hint}".rstrip()
        return f"{self.name} has no column '{one_line(name, 60)}'. {advice}"

    def require_distinct_names(self) -> None:
        seen = set()
        for name in self.names:
            if name in seen:
                raise TableError(f"{self.name} has two columns named '{one_line(name, 60)}'. Rename one.")
            seen.add(name)


def rows_that_fit(most: int, rows: int, size: int) -> int:
    """How many rows to take next, if `rows` of them had `size` bytes."""
    return max(1, min(most, BLOCK_BYTES * rows // max(size, 1)))
