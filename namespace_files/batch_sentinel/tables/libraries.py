"""The optional libraries. CSV and JSONL need none of them."""

from importlib import import_module
from typing import Any

from ..errors import UsageError

_PACKAGES = {"amazon.ion.simpleion": "amazon.ion"}


def library(module: str, purpose: str, package: str = "") -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = package or _PACKAGES.get(module, module.partition(".")[0])
        raise UsageError(f"{purpose} needs another package. Install it with: pip install {package}") from error
