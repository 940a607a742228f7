"""What is wrong with a table, a template or a result folder."""

from ..errors import TableError

_MAX_LISTED = 20


class Problems:
    """Collects the faults of one table's rows, so that one run reports them together."""

    def __init__(self, table: str, unit: str) -> None:
        self._table, self._unit = table, unit
        self._found: list[tuple[int, str]] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, number: int, problem: str) -> None:
        self._found.append((number, problem))
        if len(self._found) >= _MAX_LISTED:
            self.refuse(f"Stopped after {_MAX_LISTED} problems. Nothing was written.")

    def refuse(self, ending: str = "Nothing was written.") -> None:
        """Raises if there is any."""
        if self._found:
            lines = [f"{self._table}, {self._unit} {number}: {problem}" for number, problem in sorted(self._found)]
            raise TableError("\n".join([*lines, ending]))
