"""Reports and verdicts as a person reads them. Markup is off throughout, so outside text stays text."""

import re
from pathlib import Path

from rich.console import Console
from rich.text import Text

from ..advice import whose
from ..jobs.verdict import DRY_RUN, JobVerdict
from ..prices.cost import dollars
from ..results.tolerance import way_to_retry
from ..rules.judge import Result, Truth
from ..sentinel.news import finding_item
from ..sentinel.report import Report
from ..text import counted, one_line
from ..verification.verdict import Verdict, comparison
from .options import as_options, in_lines, with_folder

_BATCHES_SHOWN = 20
_COLOURS = {
    "green": ("HEALTHY", "VERIFIED", "true"),
    "yellow": ("WARNING", "PENDING", "unknown"),
    "red": ("CRITICAL", "UNREACHABLE", "FAILED", "CONTRADICTED", "UNVERIFIABLE", "false"),
}


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def word(text: str) -> Text:
    return Text(text, next((f"bold {colour}" for colour, words in _COLOURS.items() if text in words), "dim"))


def show_report(report: Report) -> None:
    screen = console()
    wrapped(screen, Text.assemble(word(report.status), "  ", report.headline))
    for finding in report.findings:
        heading = finding_item(finding).heading.removeprefix(finding.severity)
        wrapped(screen, Text.assemble("\n", word(finding.severity), heading))
        _indented(screen, finding.message, f"Next: {finding.next_step}", command=finding.command)
    for note in report.notes:
        console(stderr=True).print(note, style="yellow", soft_wrap=True)


def show_verdict(
    verdict: Verdict, *, explain: bool = False, out: Path | None = None, submit: str | None = None
) -> None:
    """`submit` is the command for the retry file in `out`. It is shown only with the advice to retry."""
    screen, contract, next_step = console(), verdict.contract, verdict.next_step
    heading = Text(f"  {verdict.batch_id} ({whose(verdict.account, verdict.batch)})")
    screen.print(Text.assemble(word(verdict.verdict), heading), soft_wrap=True)
    retry = way_to_retry(verdict.results) if out and verdict.results else ""
    next_step = retry if verdict else next_step
    steps = in_lines(f"Next: {with_folder(as_options(next_step), out)}") if next_step else []
    command = verdict.command or (submit if retry and retry in (next_step or "") else None)
    _indented(screen, *in_lines(verdict.message), *steps, command=command)
    if not explain:
        return
    screen.print()
    _indented(screen, f"Reason: {verdict.reason}. Contract: {contract.id} {contract.version} ({contract.hash}).")
    if verdict.batch is None:
        return
    show_conditions(verdict.conditions)
    if others := [name for name in verdict.not_checked if name not in {found.id for found in verdict.conditions}]:
        _indented(screen, f"Also not checked: {', '.join(others)}", style="dim")


def show_job(verdict: JobVerdict, out: Path, *, explain: bool) -> None:
    screen, dry = console(), verdict.reason == DRY_RUN
    about = whose(verdict.account)
    named = verdict.key and not re.fullmatch("[0-9a-f]{64}", verdict.key)  # Without a key, it is the digest.
    heading = f"  {one_line(verdict.key, 200) if named else 'The job'}{f' ({about})' if about else ''}"
    screen.print(Text.assemble(word("DRY RUN" if dry else verdict.verdict), heading), soft_wrap=True)
    steps = in_lines(f"Next: {as_options(verdict.next_step)}") if verdict.next_step else []
    _indented(screen, *(each for line in verdict.message.splitlines() for each in in_lines(line)), *steps)
    shown = verdict.batches if explain else verdict.batches[:_BATCHES_SHOWN] if dry else []
    rows = [
        f"Round {each.round}, {each.batch_id or 'planned'}: "
        f"{counted(each.requests, 'request')}, about {each.estimated_tokens:,} input tokens"
        f"{'' if each.highest_usd is None else f', at most {dollars(each.highest_usd)}'}"
        for each in shown
    ]
    rows += [f"And {len(verdict.batches) - len(shown):,} more."] if shown and shown != verdict.batches else []
    rows += (
        [f"{out / name}: {counted(size.lines, 'line')}" for name, size in verdict.results.files.items()]
        if verdict.results
        else []
    )
    if rows:
        screen.print("\n".join(["", *(f"  {row}" for row in rows)]), soft_wrap=True)
    if explain:
        screen.print()
        _indented(screen, f"Reason: {verdict.reason}.")
        show_conditions(verdict.conditions)


def show_conditions(conditions: list[Result]) -> None:
    screen, widest = console(), max((len(one_line(found.id)) for found in conditions), default=0)
    for found in conditions:
        # "found false, expected false" says nothing, or the opposite of the condition's name.
        values = one_line(found.meaning) if isinstance(found.expected, bool) else comparison(found)
        shown, result = (
            "not given" if found.result is Truth.NOT_CHECKED else values,
            word(found.result.replace("_", " ")),
        )
        row = f"{'':{13 - len(result)}}{one_line(found.id):{widest}}  {shown}".rstrip()
        screen.print(Text.assemble("  ", result, row), soft_wrap=True)


def wrapped(screen: Console, text: Text, indent: str = "") -> None:
    """Left to itself, the console ends a wrapped line with a space."""
    for line in text.wrap(screen, screen.width - len(indent)):
        line.rstrip()
        screen.print(Text(indent) + line)


def _indented(screen: Console, *paragraphs: str | None, command: str | None = None, style: str = "") -> None:
    for paragraph in filter(None, paragraphs):
        wrapped(screen, Text(paragraph, style), "  ")
    if command:  # Never broken, so that it can be pasted.
        screen.print(f"  {command}", style="cyan", soft_wrap=True)
