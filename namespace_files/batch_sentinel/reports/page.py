"""A report as one HTML page. It has no script and loads nothing, and all outside text in it is escaped."""

from collections.abc import Iterator
from html import escape

from ..prices.cost import dollars
from ..text import counted, number
from ..times import HOUR, MINUTE, span
from . import wording
from .charts import Column, chart
from .figures import Group, UsageReport
from .wording import Table, failure_rate, money, turnaround, volume

OPENING = (
    '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="Batch Sentinel">'
)
_MAX_ROWS = 100
_TIME_STEPS = [*(n * MINUTE for n in (0.5, 1, 5, 10, 15, 30)), *(n * HOUR for n in (1, 2, 3, 4, 6, 12, 24, 48, 96))]
_HOW_TO_READ = (
    "Batches count on the day they were created, in UTC. A request has failed if it has no usable answer; where the "
    "results were not read, only the provider's own count is known. Turnaround is from creation to the end, for "
    "completed and expired batches. Waste is the cost of unusable answers. Costs are estimates in US dollars, and ≥ "
    "marks a figure that lacks a part."
)
_STYLE = """
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --text: #1b2330; --soft: #5b6676; --line: #e2e6ec;
  --main: #3566c9; --light: #b4c8f0; --bad: #d9591c; --rest: #c3c9d2; --alert: #fdf0e6 }
@media (prefers-color-scheme: dark) { :root { --page: #12161c; --card: #1b212a; --text: #e6eaf0; --soft: #9aa5b4;
  --line: #2d3540; --main: #6b96ee; --light: #34508a; --bad: #f08a52; --rest: #4d5766; --alert: #3a2618 } }
* { box-sizing: border-box; margin: 0; print-color-adjust: exact }
body { background: var(--page); color: var(--text); font: 14px/1.45 Inter, system-ui, sans-serif }
main { max-width: 1200px; margin: auto; padding: 24px 16px; display: grid; gap: 14px;
  grid-template-columns: minmax(0, 1fr) }
h1 { font-size: 22px }
h2 { font-size: 14px }
p, li { overflow-wrap: anywhere }
header p, footer, dt, small, th, .notes, .legend, .vague, .cut { color: var(--soft) }
section, figure, dl > div { background: var(--card); border: 1px solid var(--line); border-radius: 8px; padding: 14px }
.partial { background: var(--alert); border-color: var(--bad) }
.notes { padding-left: 18px }
dl, .charts { display: grid; gap: 14px }
dl { grid-template-columns: repeat(2, 1fr) }
@media (min-width: 560px) { dl { grid-template-columns: repeat(3, 1fr) } }
@media (min-width: 1000px) { dl { grid-template-columns: repeat(6, 1fr) } .charts { grid-auto-flow: column;
  grid-auto-columns: 1fr } }
dd b { display: block; font-size: clamp(18px, 2vw, 23px); font-weight: 600 }
small, footer, .legend, .cut { font-size: 12px }
.legend span { display: inline-block; margin-right: 10px }
.legend i { display: inline-block; width: 9px; height: 9px; margin-right: 4px }
.main { background: var(--main) } .light { background: var(--light) }
.bad { background: var(--bad) } .rest { background: var(--rest) }
.unknown { background: repeating-linear-gradient(135deg, var(--soft) 0 1px, transparent 1px 3px) }
.plot { position: relative; height: 150px; margin: 20px 0 0 50px; border-bottom: 1px solid var(--soft) }
.grid, .bars { position: absolute; inset: 0 }
.grid div { height: 50%; border-top: 1px solid var(--line) }
.grid span { position: absolute; right: 100%; padding-right: 6px; margin-top: -9px; white-space: nowrap }
.grid, .dates { color: var(--soft); font-size: 11px }
.bars { display: flex }
.bars div { flex: 1; min-width: 0; display: flex; flex-direction: column-reverse; align-items: center }
.bars div:hover { background: var(--line) }
.bars i { flex: none; width: 76%; max-width: 44px; min-height: 1px }
.bars .unknown { height: 8px }
.dates { position: relative; height: 18px; margin-left: 50px }
.dates span { position: absolute; top: 3px; transform: translateX(-50%); white-space: nowrap }
.scroll { overflow-x: auto; margin-top: 6px }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 6px 0 6px 18px; text-align: right; white-space: nowrap; border-top: 1px solid var(--line) }
th { font-size: 12px; font-weight: 500; border: 0 }
tr > :first-child { position: sticky; left: 0; width: 24%; min-width: 130px; padding: 6px 8px 6px 0; text-align: left;
  background: var(--card); white-space: normal; overflow-wrap: anywhere }
tr > :nth-child(9) { width: 22%; padding-left: 28px; text-align: left }
"""


def as_html(report: UsageReport) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return "\n".join(
        (
            OPENING,
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Batch report, {wording.period(report)}</title><style>{_STYLE}</style></head><body><main>",
            *_body(report),
            "</main></body></html>\n",
        )
    )


def _body(report: UsageReport) -> Iterator[str]:
    accounts = escape(", ".join(report.accounts))
    yield f"<header><h1>Batch report</h1><p>{wording.period(report)} · {accounts}</p></header>"
    if report.gaps:
        gaps = "".join(f"<p>{escape(str(gap))}</p>" for gap in report.gaps)
        yield f'<section class="partial"><h2>This report is partial</h2>{gaps}</section>'
    if not report.totals.batches:
        yield f"<section>{wording.headline(report)}</section>"
        return
    yield _cards(report)
    if notes := "".join(f"<li>{escape(note)}</li>" for note in wording.caveats(report)):
        yield f'<ul class="notes">{notes}</ul>'
    yield f'<div class="charts">{"".join(_charts(report.days))}</div>'
    yield from map(_table, wording.tables(report, _MAX_ROWS))
    yield f"<footer>{escape(_HOW_TO_READ)}</footer>"


def _cards(report: UsageReport) -> str:
    totals = report.totals
    failed = f"{totals.failed_requests or 0:,} of {totals.ended_requests:,}" if totals.ended_requests else ""
    unpriced = totals.unpriced_batches and f"{counted(totals.unpriced_batches, 'batch', 'batches')} unknown"
    cards = (
        ("Estimated cost", money(totals), unpriced or "US dollars"),
        ("Waste", money(totals, waste=True), "on unusable answers"),
        ("Batches", f"{totals.batches:,}", f"{totals.running:,} running, {totals.failed_batches:,} failed"),
        ("Requests", volume(totals), f"in {counted(sum(bool(each.name) for each in report.pipelines), 'pipeline')}"),
        ("Failed requests", failure_rate(totals), failed),
        (
            "Median turnaround",
            turnaround(totals, totals.median_seconds),
            f"p95: {turnaround(totals, totals.p95_seconds)}",
        ),
    )
    shown = (f"<div><dt>{name}</dt><dd><b>{value}</b><small>{note}</small></dd></div>" for name, value, note in cards)
    return f"<dl>{''.join(shown)}</dl>"


def _charts(days: list[Group]) -> Iterator[str]:
    costs, requests, times = [], [], []
    for day in days:
        date, wasted, failed = day.name or "", day.known_unusable_usd, day.failed_requests or 0
        tip = f"{money(day)}, waste {money(day, waste=True)}"
        costs.append(Column(date, (day.known_usd - wasted, wasted), tip, day.unpriced_batches > 0))
        parts = (day.ended_requests - failed, failed, (day.requests or 0) - day.ended_requests)
        requests.append(Column(date, parts, f"{volume(day)}, failed {failure_rate(day)}", day.uncounted_batches > 0))
        usual, slow = day.median_seconds or 0, day.p95_seconds or 0
        tip = f"median {turnaround(day, day.median_seconds)}, p95 {turnaround(day, day.p95_seconds)}"
        times.append(Column(date, (usual, slow - usual), tip))
    yield chart(
        "Cost by day",
        {"Useful or not read": "main", "Waste": "bad"},
        costs,
        lambda usd: dollars(usd).removesuffix(".00"),
    )
    yield chart("Requests by day", {"Answered": "main", "Failed": "bad", "No outcome yet": "rest"}, requests, _compact)
    yield chart("Turnaround by day", {"Median": "main", "95th percentile": "light"}, times, span, _TIME_STEPS)


def _compact(count: float) -> str:
    size, unit = next((each for each in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if count >= each[0]), (1, ""))
    return number(count / size) + unit


def _table(table: Table) -> str:
    def cell(text: str) -> str:
        vague = text.startswith(wording.UNKNOWN) or text == wording.NOT_APPLICABLE
        return f'<td class="vague">{escape(text)}</td>' if vague else f"<td>{escape(text)}</td>"

    header = "".join(f'<th scope="col">{name}</th>' for name in table.header)
    rows = "\n".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in table.rows)
    cut = f'<p class="cut">{table.cut}</p>' if table.cut else ""
    return (
        f'<section><h2>{table.title}</h2><div class="scroll" tabindex="0">'
        f"<table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table></div>{cut}</section>"
    )
