"""A report as CSV: a row for each day, pipeline and model, so that any pivot table can be made of it."""

import csv
import io
from decimal import Decimal

from ..text import not_a_formula
from .figures import Cell, Figures, UsageReport
from .wording import UNKNOWN

_FIGURES = [name for name in Figures.__struct_fields__ if name != "errors"]
_HEADER = ("day", "pipeline", "model", *_FIGURES, "most_common_error", "complete")
OPENING = ",".join(_HEADER[:4])


def as_csv(report: UsageReport) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_HEADER, *(_row(cell, complete=report.complete) for cell in report.cells)])
    return text.getvalue()


def _row(cell: Cell, *, complete: bool) -> list[str]:
    figures = (getattr(cell, name) for name in _FIGURES)
    return [
        cell.day,
        not_a_formula(cell.pipeline or ""),
        not_a_formula(cell.model or UNKNOWN),
        # A spreadsheet would take an empty cell as zero.
        *(UNKNOWN if figure is None else f"{Decimal(str(figure)):f}" for figure in figures),
        not_a_formula(cell.errors[0].code if cell.errors else ""),
        str(complete).lower(),
    ]
