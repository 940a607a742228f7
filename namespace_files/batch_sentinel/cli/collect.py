from pathlib import Path
from typing import Any

import click

from .. import api
from . import options
from .results import progress_bars, show_collection


@click.command()
@click.argument("batch_id")
@options.out
@options.requests
@options.tolerance
@options.account
@options.config
@options.as_json
def collect(out: Path, inputs: tuple[str, ...], as_json: bool, **arguments: Any) -> int:
    """Download an ended batch, and sort its results request by request.

    Exits 0 if they are usable within the tolerance, 2 if not, and 3 if they could not be read.
    """
    with progress_bars() as progress:
        collection = api.collect(out=out, inputs=options.read_pairs(inputs), progress=progress, **arguments)
    return show_collection(collection, out, as_json=as_json)
