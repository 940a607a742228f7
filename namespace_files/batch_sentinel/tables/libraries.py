"""The optional libraries. CSV and JSONL need none of them."""

from importlib import import_module
from typing import Any

from ..errors import UsageError


def library(module: str, purpose: str, package: str = "'batch-sentinel[tables]'") -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(f"{purpose} needs another package. Install it with: pip install {package}") from error
