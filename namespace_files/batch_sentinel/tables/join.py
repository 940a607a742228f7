"""Finds the answer of each row of a source table, by its id."""

from collections.abc import Collection, Iterator, Sequence
from itertools import repeat

from ..errors import TableError
from ..model.answer import Outcome
from ..model.ids import hashed
from ..text import counted, one_line
from .answers import Answers, Key
from .columns import texts
from .csv_source import CsvSource
from .problems import Problems
from .row_ids import RowIds
from .sheet import ID, Part
from .source import Source

_NO_RESULT = "not_in_results: The results have no request with this id."
_MAX_EXAMPLES = 3


class Join:
    def __init__(self, source: Source, id_column: str | None) -> None:
        self._source, self._ids = source, RowIds(source, id_column)
        self._problems = Problems(source.name, source.unit)
        self.columns = [each for each in source.columns if not each.name == self._ids.column == ID.name]
        self.unanswered, self._guessed = 0, id_column is None

    def parts(self, answers: Answers, rows: int, *, as_arrow: bool) -> Iterator[Part]:
        """The table's rows in its order. Raises unless every request has exactly one."""
        if self._guessed and self._ids.column and (rival := self._rival(self._ids.column, answers.places)):
            raise TableError(
                f"{self._source.name} has the requests' ids in two columns, '{one_line(self._ids.column, 60)}' and "
                f"'{one_line(rival, 60)}'. Name the one that the requests were built from with --id (in Python, id=). "
                "Nothing was written."
            )
        return self._parts(answers, answers.add_blank(Outcome.MISSING, _NO_RESULT), rows, as_arrow)

    def _rival(self, usual: str, ids: Collection[Key]) -> str | None:
        """Another column with the same ids in another order, as a rank has. As a rule, the first rows rule all out."""
        seen: dict[str, set[str]] = {name: set() for name in self._source.names if name != usual}
        differing, rows = set(), 0
        for block in self._source.blocks(Problems(self._source.name, self._source.unit)):
            rows, own = rows + len(block.numbers), list(texts(block.values(usual)))
            for name in list(seen):
                seen[name].update(values := list(texts(block.values(name))))
                differing.update([name] if values != own else [])
                if len(seen[name]) < rows or not all(each in ids for each in values):
                    del seen[name]
            if not (seen and all(each in ids for each in own)):
                return None
        return next((name for name in seen if name in differing), None)

    def _parts(self, answers: Answers, blank: int, rows: int, as_arrow: bool) -> Iterator[Part]:
        free, ids_of = answers.places, RowIds(self._source, self._ids.column).of
        unmatched: set[str] = set()
        # A CSV file's id column is text already, and need not be converted a second time.
        reused = self._ids.column if isinstance(self._source, CsvSource) else None
        for block in (self._source.arrow_blocks if as_arrow else self._source.blocks)(self._problems, rows):
            ids = ids_of(block)
            places = list(map(free.pop, ids, repeat(blank)))
            for index in [index for index, place in enumerate(places) if place == blank] if blank in places else ():
                places[index] = free.pop(hashed(ids[index]), blank)
                if places[index] == blank:
                    unmatched.add(ids[index])
            natives = {column.name: block.native(column.name) for column in self._source.columns}
            yield Part([*(natives[column.name] for column in self.columns), natives[reused] if reused else ids], places)
        self._problems.refuse()
        if unmatched:
            self._require_distinct(unmatched)
        if free:
            raise self._left_over(list(free))
        self.unanswered = len(unmatched)
        answers.outcomes[Outcome.MISSING] += self.unanswered

    def _require_distinct(self, unmatched: set[str]) -> None:
        """A row finds no answer if an earlier one took it. Another pass tells that from a row without a request."""
        firsts: dict[str, int] = {}
        for block in self._source.blocks(self._problems):
            for row_id, number in zip(self._ids.of(block), block.numbers, strict=True):
                if not row_id.strip():
                    self._problems.add(number, self._ids.empty())
                elif row_id in unmatched and (first := firsts.setdefault(row_id, number)) != number:
                    self._problems.add(number, self._ids.repeated(row_id, first))
        self._problems.refuse()

    def _left_over(self, keys: Sequence[Key]) -> TableError:
        examples = ", ".join(f"'{one_line(key, 60)}'" for key in keys[:_MAX_EXAMPLES] if isinstance(key, str))
        fix = (
            "Without an id column, rows are matched by position and content, so the table must be as it was. "
            "If the requests were built with an id column, name it with --id (in Python, id=)."
            if self._ids.column is None
            else f"Check that the requests were built from its column '{one_line(self._ids.column, 60)}'. "
            "Name another with --id (in Python, id=)."
        )
        lacking = f"{self._source.name} has no row for {counted(len(keys), 'request')}"
        return TableError(f"{lacking}{examples and f', such as {examples}'}. {fix} Nothing was written.")
