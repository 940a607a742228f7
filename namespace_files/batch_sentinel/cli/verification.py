"""`verify` and `receipt`."""

from pathlib import Path
from typing import Any

import click

from .. import api, settings
from ..errors import UsageError
from ..rules.catalog import Catalog
from ..text import one_line
from ..times import iso, span
from ..verification import receipt as receipts
from ..verification.job_receipt import JobReceipt, job_discrepancies, read_any
from . import options
from .results import progress_bars, submit_command

EXIT_DOES_NOT_HOLD = 2


@click.command()
@click.argument("batch_id")
@click.option(
    "--contract", metavar="ID", help="A level (stopped, succeeded, usable), an id or a file.  [default: usable]"
)
@click.option("--started-at", metavar="TIME", help="When your job began, before it submitted: 2026-03-01T12:00:00Z.")
@options.tolerance
@options.checks
@options.pipeline
@options.requests
@click.option("--out", type=options.FOLDER, help="Keep the results here.")
@click.option("--receipt", type=options.NEW_FILE, help="Write the verdict's receipt here.")
@click.option("--once", is_flag=True, help="Poll once, and do not wait.")
@click.option("--timeout", metavar="DURATION", help="Such as 90s or 2h, from --started-at, or else from now.")
@options.explain
@options.account
@options.common
def verify(inputs: tuple[str, ...], as_json: bool, explain: bool, **arguments: Any) -> int:
    """Wait for a batch, and prove that its results may be used.

    Exits 0 for VERIFIED, 1 for PENDING, 2 for FAILED or CONTRADICTED and 3 for UNVERIFIABLE.
    """
    with progress_bars() as progress:
        verdict = api.verify(inputs=options.read_pairs(inputs), on_pending=show_wait, progress=progress, **arguments)
    if as_json:
        options.print_json(verdict)
    else:
        from . import terminal  # Slow to load.

        out = arguments["out"]
        submit = submit_command(verdict.results, out, verdict.account, arguments["config"], arguments["pipeline"])
        terminal.show_verdict(verdict, explain=explain, out=out, submit=submit)
    return options.EXITS[verdict.verdict]


def show_wait(verdict: api.Verdict, pause: float) -> None:
    click.echo(f"{verdict.judged_at} PENDING  {verdict.message} Next poll in {span(pause)}.", err=True)


@click.group()
def receipt() -> None:
    """Work with the receipts of verdicts."""


@receipt.command("check")
@click.argument("file", type=options.FILE)
@options.explain
@options.common
def check_receipt(file: Path, explain: bool, config: Path | None, as_json: bool) -> int:
    """Replay a receipt offline.

    Exits 0 if its verdict follows from its evidence, whatever that verdict is, and 2 if not.
    """
    try:
        stored = read_any(file)
    except UsageError as error:
        return _show({"holds": False, "problems": [str(error)]}, str(error), as_json)
    if isinstance(stored, JobReceipt):
        problems, subject, at = job_discrepancies(stored), f"The job {stored.key}", stored.judged_at
        about: dict[str, object] = {
            "key": stored.key,
            "batch_ids": [each.batch_id for each in stored.batches if each.batch_id],
        }
    else:
        problems, subject, at = receipts.discrepancies(stored), stored.intent.batch_id, stored.poll.at
        about = {"batch_id": subject}
    current = _is_current(Catalog(settings.contracts_folder(config)), stored)
    facts = {"verdict": stored.verdict, "reason": stored.reason, **about}
    verdict = one_line(f"{subject} was {stored.verdict} ({stored.reason}) by {stored.contract_id}")
    lines = [f"{file} is not valid: a replay of its evidence differs from it.", *problems]
    if not problems:
        lines = [
            f"{file} is valid: a replay of its evidence gives the same verdict.",
            f"{verdict}, at {iso(at)}.",
        ]
    if not current:
        lines.append("The installed contract with that id has changed since. The replay used the receipt's copy.")
    document = {"holds": not problems, "problems": problems, "contract_is_current": current, **facts}
    status = _show(document, "\n".join(lines), as_json)
    if explain and not (as_json or problems):
        click.echo()
        from . import terminal

        terminal.show_conditions(stored.results.get("conditions", []))
    return status


def _is_current(catalog: Catalog, stored: receipts.Statement) -> bool:
    try:
        return stored.contract_id in catalog.files and catalog.judge(stored.contract_id).hash == stored.contract_hash
    except UsageError:
        return False


def _show(document: dict[str, object], text: str, as_json: bool) -> int:
    if as_json:
        options.print_json(document)
    else:
        click.echo(text)
    return 0 if document["holds"] else EXIT_DOES_NOT_HOLD
