"""The user's settings and contracts: which copy of each is in effect, and whether they are sound together."""

import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from .. import documents, settings, shipped
from ..errors import UsageError
from ..rules.catalog import Catalog, is_health
from ..sentinel.facts import health_rules
from ..settings import CONTRACTS_FOLDER, FILE_NAME, Settings
from ..text import one_line
from . import stamps
from .target import Target, decoded

_PATHS = re.compile(rf"{re.escape(FILE_NAME)}|{CONTRACTS_FOLDER}/[^./][^/]*\.ya?ml")


class Copy(NamedTuple):
    text: str
    origin: str  # For messages.

    @property
    def digest(self) -> str:
        return stamps.digest(stamps.plain(self.text))


def local(config: Path | None, installed: Collection[str]) -> dict[str, Copy]:
    """By path in the namespace, with the settings last. A contract keeps the ending under which it was installed."""
    known = {Path(path).stem: path for path in sorted(installed) if path != FILE_NAME}
    contracts = Catalog(settings.contracts_folder(config)).own.values()
    for contract in contracts:
        if not re.fullmatch(r"[\w.-]+", contract.name, re.ASCII):  # Kestra would store it under another name.
            raise UsageError(f"Rename {one_line(contract)}: use only letters, digits, '.', '_' and '-' in its name.")
    paths = {known.get(contract.stem, f"{CONTRACTS_FOLDER}/{contract.name}"): contract for contract in contracts}
    if found := settings.find_file(config):
        paths[FILE_NAME] = found
    return {name: Copy(documents.read_text(path), str(path)) for name, path in paths.items()}


def installed(target: Target, paths: Collection[str]) -> dict[str, bytes]:
    found = {path: target.read("file", path) for path in sorted(paths) if _PATHS.fullmatch(path)}
    return {path: content for path, content in found.items() if content is not None}


def copy_of(path: str, content: bytes, place: str) -> Copy:
    origin = f"{place}: {one_line(path)}"
    return Copy(decoded(content, origin), origin)


def default_settings() -> Copy:
    return Copy(documents.read_text(shipped.SETTINGS), "the shipped settings")


def validated(files: Mapping[str, Copy]) -> Settings:
    """Raises UsageError for anything that a flow would stumble over later."""
    chosen = settings.parse(*files[FILE_NAME])
    for name, pipeline in chosen.pipelines.items():
        if isinstance(pipeline.answer_schema, str):
            place = f"{files[FILE_NAME].origin}: pipelines.{name}.answer_schema"
            raise UsageError(f"{place}: a flow cannot read that file. Write the schema itself here, as YAML or JSON.")
    # One contract may extend another that lies elsewhere, so they are brought together as on a worker.
    with tempfile.TemporaryDirectory() as scratch:
        copies = {Path(scratch, Path(path).name): copy for path, copy in files.items() if path != FILE_NAME}
        for path, copy in copies.items():
            path.write_bytes(copy.text.encode())
        try:
            catalog = Catalog(Path(scratch))
            health_rules(catalog.health_document())
            for name in catalog.own:
                if not is_health(name):
                    catalog.judge(name)
        except UsageError as error:
            message = str(error)
            for path, copy in copies.items():
                message = message.replace(str(path), copy.origin)
            raise UsageError(message) from error
    return chosen
