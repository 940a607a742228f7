"""`list` and `report` as functions."""

import codecs
import os
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from . import settings as settings_file
from .clock import Clock, SystemClock
from .errors import UsageError, write_error
from .files import write_atomically
from .inputs import checked, read_secrets, require_writable
from .jobs import state_folder
from .providers.account import require_a_key
from .reports import page, spreadsheet
from .reports.figures import UsageReport, make_report
from .reports.history import History, recall
from .reports.overview import BatchList, list_accounts
from .reports.period import Period, read_month, read_seconds
from .times import DAY

__all__ = ["BatchList", "UsageReport", "list_batches", "report"]

StrPath = str | os.PathLike[str]
_HTML = (page.as_html, page.OPENING, "utf-8")
# Without the byte order mark, Excel misreads all but ASCII.
_FORMATS = {".html": _HTML, ".htm": _HTML, ".csv": (spreadsheet.as_csv, spreadsheet.OPENING, "utf-8-sig")}


@checked
def list_batches(
    *,
    since: timedelta | str | None = None,
    running: bool = False,
    account: str | None = None,
    config: StrPath | None = None,
    secrets: Mapping[str, str] | None = None,
    clock: Clock | None = None,
) -> BatchList:
    """The batches of the last 7 days, or with `running` the unfinished ones of any age. See `complete`."""
    secrets, clock = read_secrets(secrets), clock or SystemClock()
    seconds = None if running and since is None else _seconds("7d" if since is None else since)
    settings = settings_file.load(Path(config) if config else None, secrets)
    require_a_key(accounts := settings.open_accounts(secrets, account))
    history = _history(clock.now() - seconds if seconds and not running else None)
    return list_accounts(accounts, settings, history, clock, seconds, running=running)


@checked
def report(
    *,
    since: timedelta | str | None = None,
    month: str | None = None,
    out: StrPath | None = None,
    account: str | None = None,
    config: StrPath | None = None,
    secrets: Mapping[str, str] | None = None,
    clock: Clock | None = None,
) -> UsageReport:
    """Volume, failures, turnaround and cost, of 30 days by default. `out` is an HTML or CSV file. See `complete`."""
    secrets, clock = read_secrets(secrets), clock or SystemClock()
    if month is not None and since is not None:
        raise UsageError("A report is either since some time or of a month, not both.")
    recent = Period(clock.now() - _seconds("30d" if since is None else since))
    period = recent if month is None else read_month(month, clock.now())
    settings = settings_file.load(Path(config) if config else None, secrets)
    require_a_key(accounts := settings.open_accounts(secrets, account))
    if out:
        _require_spare(Path(out))
    made = make_report(accounts, settings, _history(period.start), clock, period)
    if out:
        render, _, encoding = _FORMATS[Path(out).suffix.lower()]
        try:
            write_atomically(Path(out), render(made).encode(encoding))
        except OSError as error:
            raise write_error(f"Cannot write the report to {out}", error) from error
    return made


def _seconds(since: timedelta | str) -> float:
    return read_seconds(f"{since.total_seconds():f}s" if isinstance(since, timedelta) else since)


def _history(since: float | None) -> History:
    try:
        # The provider's clock may be behind ours.
        return History(() if since is None else recall(since - DAY), state_folder.pipelines())
    except OSError as error:
        raise write_error(f"Cannot read the recorded costs in {error.filename}", error) from error


def _require_spare(out: Path) -> None:
    if out.suffix.lower() not in _FORMATS:
        raise UsageError(f"Cannot tell the format of {out}. End its name in .html or .csv.")
    require_writable(out.parent)
    if os.path.lexists(out) and not _is_empty_or_a_report(out):
        raise UsageError(f"{out} is not an earlier report, and would be overwritten. Move it, or name another file.")


def _is_empty_or_a_report(path: Path) -> bool:
    opening = _FORMATS[path.suffix.lower()][1].encode()
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        start = file.read(len(opening) + len(codecs.BOM_UTF8))
    return not start or start.removeprefix(codecs.BOM_UTF8).startswith(opening)
