"""The step of batch-report."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ..reports import page, spreadsheet, wording
from ..reports.figures import make_report
from ..reports.history import History
from ..reports.period import Period, read_month, read_seconds
from .ending import announce
from .job import Job
from .protocol import Outputs, as_json, log, paragraph

_HISTORY = Path("history")


def write(job: Job) -> Outputs:
    settings = job.settings  # A mistake in these is no typo in the form.
    with job.reading_inputs(pages=False):
        now, month, notify = job.clock.now(), job.input("month"), job.switch("notify")
        period = read_month(str(month), now) if month else Period(now - read_seconds(str(job.input("since") or "7d")))
        accounts = settings.open_accounts(job.secrets, job.input("account"))
    report = make_report(accounts, settings, History(_recorded()), job.clock, period)
    Path("report.html").write_text(page.as_html(report), encoding="utf-8")
    Path("report.csv").write_text(spreadsheet.as_csv(report), encoding="utf-8-sig", newline="")
    for gap in report.gaps:
        log.warning(str(gap))
    status = "COMPLETE" if report.complete else "PARTIAL"
    outputs = {
        "status": status,
        "level": "INFO" if report.complete else "WARN",
        "totals": as_json(report.totals),
        "brief": paragraph(f"{status}: {wording.headline(report)}", *map(str, report.gaps[:1])),
    }
    digest = wording.digest(report, job.link)
    return outputs | (announce(job, digest, page=False) if notify else {})


def _recorded() -> Iterator[bytes]:
    """The file has each KV value in base64. One that expired since the keys were listed is an empty list."""
    for word in _HISTORY.read_text().split():
        value = json.loads(base64.b64decode(word))
        yield from map(msgspec.json.encode, value if isinstance(value, list) else [value])
