"""Bar charts in plain HTML, so that their labels keep their size on any screen and nothing needs a script."""

from collections.abc import Callable, Sequence
from html import escape
from math import floor, log10
from typing import NamedTuple

_DATES_SHOWN = 4


class Column(NamedTuple):
    date: str
    values: Sequence[float]  # One for each series, from the bottom up.
    tip: str
    partial: bool = False  # It would be higher by an unknown amount.


def chart(
    title: str,
    series: dict[str, str],
    columns: Sequence[Column],
    label: Callable[[float], str],
    steps: Sequence[float] = (),
) -> str:
    """`series` has each name with its class. `steps` are round values for the axis, if they are not decimal."""
    highest = max(sum(column.values) for column in columns)
    step = next((each for each in steps if each * 2 >= highest), None) or _round_up(highest / 2 or 1)
    grid = "".join(f"<div><span>{escape(label(step * n)) if n and highest else ''}</span></div>" for n in (2, 1))
    bars = "".join(_bar(column, series, step * 2) for column in columns)
    keys = series | ({"Partly unknown": "unknown"} if any(column.partial for column in columns) else {})
    legend = "".join(f'<span><i class="{kind}"></i>{escape(name)}</span>' for name, kind in keys.items())
    return (
        f'<figure><figcaption><h2>{escape(title)}</h2><p class="legend">{legend}</p></figcaption>'
        f'<div class="plot" role="img" aria-label="{escape(title)}. The table by day has the figures.">'
        f'<div class="grid">{grid}</div><div class="bars">{bars}</div></div>{_dates(columns)}</figure>'
    )


def _round_up(value: float) -> float:
    power = 10.0 ** floor(log10(value))
    return next(each * power for each in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if each * power >= value)


def _bar(column: Column, series: dict[str, str], top: float) -> str:
    parts = "".join(
        f'<i class="{kind}" style="height:{value * 100 / top:.2f}%"></i>'
        for kind, value in zip(series.values(), column.values, strict=True)
        if value > 0
    )
    cap = '<i class="unknown"></i>' if column.partial else ""
    return f'<div title="{escape(column.date)}: {escape(column.tip)}">{parts}{cap}</div>'


def _dates(columns: Sequence[Column]) -> str:
    every = -(-len(columns) // (_DATES_SHOWN + 1))
    labels = "".join(
        f'<span style="left:{(index + 0.5) * 100 / len(columns):.2f}%">{escape(column.date[5:])}</span>'
        for index, column in enumerate(columns)
        if index % every == (every - 1) // 2
    )
    return f'<div class="dates">{labels}</div>'
