"""All that an installation consists of: flows, code, settings and contracts, as bytes by path."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import documents, settings, shipped
from ..errors import UsageError
from ..rules.catalog import Catalog, is_health
from ..sentinel.facts import health_rules
from ..text import one_line

DEFAULT_NAMESPACE = "company.team"
DEFAULT_KESTRA = "2.0.0"
CODE_FOLDER = "batch-sentinel"

# A worker runs none of these.
_NOT_FOR_WORKERS = ("cli", "install", "sandbox", "shipped", "api.py", "examples.py")
_LAUNCHER = b"from batch_sentinel.task import main\n\nraise SystemExit(main())\n"


@dataclass(frozen=True)
class Bundle:
    flows: dict[str, str]  # By id.
    code: dict[str, bytes]  # Under a folder named for their content, so a waiting execution keeps its own.
    own_files: dict[str, bytes]  # The user's settings and contracts.


def build(config: Path | None, namespace: str, kestra_version: str) -> Bundle:
    """Raises UsageError for anything that a flow would stumble over later."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,149}", namespace):
        raise UsageError(
            f"'{one_line(namespace, 60)}' is not a namespace. Use lower-case letters, digits, '.', '_' and '-'."
        )
    path = settings.find_file(config) or shipped.SETTINGS
    text = documents.read_text(path)
    chosen, catalog = settings.parse(text, str(path)), Catalog(settings.contracts_folder(config))
    health_rules(catalog.health_document())
    own_files = {settings.FILE_NAME: text.encode()}
    for name, contract in catalog.own.items():
        if not is_health(name):
            catalog.judge(name)
        own_files[f"{settings.CONTRACTS_FOLDER}/{contract.name}"] = documents.read_text(contract).encode()
    code = dict(sorted(_code()))
    digest = hashlib.sha256(repr(code).encode()).hexdigest()[:12]
    folder = f"{CODE_FOLDER}/{digest}"
    edits = {
        f"namespace: {DEFAULT_NAMESPACE}\n": f"namespace: {json.dumps(namespace)}\n",
        f"{CODE_FOLDER}/unexported": folder,
    }
    if chosen.schedule:
        edits['cron: "10 * * * *"\n    disabled: true\n'] = f"cron: {json.dumps(chosen.schedule)}\n"
    if _major(kestra_version) == 1:  # It has no raw webhook body, and so no signature.
        edits |= {"    fetchType: STORE\n": "", "  signatures: true\n": "  signatures: false\n"}
    flows = {flow.stem: _edited(documents.read_text(flow), edits) for flow in sorted(shipped.FLOWS.glob("*.yaml"))}
    return Bundle(flows, {f"{folder}/{name}": content for name, content in code.items()}, own_files)


def _major(version: str) -> int:
    match = re.fullmatch(r"v?(\d+)\.(\d+)(\.\d+\S*)?", version)
    if not match or not (match[1] == "2" or (match[1], match[2]) == ("1", "3")):
        raise UsageError(f"Kestra '{one_line(version, 40)}' is not supported. Batch Sentinel runs on 1.3.x and 2.x.")
    return int(match[1])


def _code() -> Iterator[tuple[str, bytes]]:
    yield "__main__.py", _LAUNCHER
    for path in shipped.PACKAGE.rglob("*.py"):
        if (relative := path.relative_to(shipped.PACKAGE)).parts[0] not in _NOT_FOR_WORKERS:
            yield f"batch_sentinel/{relative.as_posix()}", path.read_bytes()
    for path in (*shipped.CONTRACTS.glob("*.yaml"), *shipped.CONTRACTS.glob("parts/*.yaml")):
        yield f"batch_sentinel/shipped/contracts/{path.relative_to(shipped.CONTRACTS).as_posix()}", path.read_bytes()


def _edited(source: str, edits: dict[str, str]) -> str:
    """As text, so that comments and layout reach Kestra's editor."""
    for old, new in edits.items():
        source = source.replace(old, new)
    return source
