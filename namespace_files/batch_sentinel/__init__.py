"""Watch LLM batch jobs and prove that the results arrived. Only the names below are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import BatchSentinelError, ProviderError, StorageError, TableError, UsageError

if TYPE_CHECKING:
    from .api import Collection, JobVerdict, Report, Verdict, check, collect, run, verify
    from .jobs.submit import Submission, submit
    from .notebook import Built, Table, build, table
    from .reporting import BatchList, UsageReport, list_batches, report

__all__ = [
    "BatchList",
    "BatchSentinelError",
    "Built",
    "Collection",
    "JobVerdict",
    "ProviderError",
    "Report",
    "StorageError",
    "Submission",
    "Table",
    "TableError",
    "UsageError",
    "UsageReport",
    "Verdict",
    "build",
    "check",
    "collect",
    "list_batches",
    "report",
    "run",
    "submit",
    "table",
    "verify",
]
_MODULES = {"Submission": ".jobs.submit", "submit": ".jobs.submit"}
_MODULES |= dict.fromkeys(("BatchList", "UsageReport", "list_batches", "report"), ".reporting")
_MODULES |= dict.fromkeys(("Built", "Table", "build", "table"), ".notebook")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a command which needs no HTTP does not wait for it.
    if name in __all__:
        return getattr(import_module(_MODULES.get(name, ".api"), __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
