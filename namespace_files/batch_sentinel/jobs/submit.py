"""`submit` as a function. The command is this with options."""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from msgspec.structs import asdict

from .. import settings as settings_file
from ..clock import Clock, SystemClock
from ..inputs import checked, read_secrets
from . import order, state_folder
from .batch_budget import budget_for
from .order import Order, Status, read_answer, read_labels, read_order

StrPath = str | os.PathLike[str]


class Submission(order.Submission, frozen=True, kw_only=True):
    """What became of a submission. It is true if the key has a batch to go on with: SUBMITTED or ADOPTED."""

    def __bool__(self) -> bool:
        return self.status in (Status.SUBMITTED, Status.ADOPTED)

    def __repr__(self) -> str:
        return f"<Submission {' '.join(filter(None, (self.status, self.batch_id)))} ({self.reason})>"


@checked
def submit(
    file: StrPath,
    *,
    key: str | None = None,
    again: bool = False,
    adopt: str | None = None,
    model: str | None = None,
    pipeline: str | None = None,
    metadata: Mapping[str, str] | None = None,
    account: str | None = None,
    config: StrPath | None = None,
    secrets: Mapping[str, str] | None = None,
    clock: Clock | None = None,
    on_warning: Callable[[str], object] | None = None,
) -> Submission:
    """Creates at most one batch for the key. A refusal or an unknown outcome is a status; a wrong call raises."""
    secrets, adopt = read_secrets(secrets), read_answer(again, adopt)
    settings = settings_file.load(None if config is None else Path(config), secrets)
    settings.pipeline(pipeline)
    labels = read_labels(pipeline, metadata or {})
    outcome = read_order(Path(file), settings.open_accounts(secrets, account), key, labels, model)
    if isinstance(outcome, Order):
        warn = on_warning or logging.getLogger("batch_sentinel").warning
        budgeted = replace(outcome, budget=budget_for(settings, labels))
        outcome = state_folder.submit(budgeted, clock or SystemClock(), warn=warn, again=again, adopt=adopt)
    return Submission(**asdict(outcome))
