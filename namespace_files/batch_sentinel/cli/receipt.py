from pathlib import Path

import click

from .. import settings
from ..errors import UsageError
from ..rules.catalog import Catalog
from ..text import one_line
from ..times import iso
from ..verification import receipt as receipts
from . import options

EXIT_DOES_NOT_HOLD = 2


@click.group()
def receipt() -> None:
    """Work with the receipts of verdicts."""


@receipt.command()
@click.argument("file", type=options.FILE)
@options.config
@options.as_json
def check(file: Path, config: Path | None, as_json: bool) -> int:
    """Replay a receipt offline. Exits 0 if its verdict follows from its evidence, whatever that verdict is, else 2."""
    try:
        stored = receipts.read(file)
    except UsageError as error:
        return _show({"holds": False, "problems": [str(error)]}, str(error), as_json)
    problems = receipts.discrepancies(stored)
    current = _is_current(Catalog(settings.contracts_folder(config)), stored)
    facts = {"verdict": stored.verdict, "reason": stored.reason, "batch_id": stored.intent.batch_id}
    verdict = one_line(f"{stored.intent.batch_id} was {stored.verdict} ({stored.reason}) by {stored.contract_id}")
    lines = (
        [f"{file} does not hold.", *problems] if problems else [f"{file} holds: {verdict}, at {iso(stored.look.at)}."]
    )
    if not current:
        lines.append("The contract inside it is not the one of that id here today. The replay used the one inside.")
    return _show(
        {"holds": not problems, "problems": problems, "contract_is_current": current, **facts},
        "\n".join(lines),
        as_json,
    )


def _is_current(catalog: Catalog, stored: receipts.Receipt) -> bool:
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
