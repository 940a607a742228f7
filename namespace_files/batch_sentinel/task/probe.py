"""The step of batch-probe. It fails its task with the cause."""

import pkgutil
import platform
from importlib import import_module
from pathlib import Path

from ..errors import ProviderError, UsageError
from ..notify import hooks, slack
from ..notify.message import TEST
from ..rules.catalog import is_health
from ..sentinel.delivery import Courier
from ..sentinel.facts import health_rules
from ..settings.sections import SecretName
from .job import Job, secret_variable
from .protocol import Outputs


def run(job: Job) -> Outputs:
    return {"brief": {"account": _account, "destination": _destination}.get(job.input("check"), _worker)(job)}


def _worker(job: Job) -> str:
    try:
        for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
            import_module(f".{module.name}", __package__)
    except ImportError as error:
        raise UsageError(
            f"The code or its packages are incomplete ({error}). Deploy again, or export again and commit every file. "
            "Preinstalled packages must be those of the Dockerfile."
        ) from error
    health_rules(job.catalog.health_document())
    for name in job.catalog.files:
        if not is_health(name):
            job.catalog.judge(name)
    return f"Python {platform.python_version()} reads the settings. Accounts: {', '.join(job.settings.accounts)}."


def _destination(job: Job) -> str:
    settings, place = job.settings, tuple(job.require("setting").strip().split("."))
    channels: dict[tuple[str, ...], SecretName | None] = {
        ("pipelines", name, "slack"): each.slack for name, each in settings.pipelines.items()
    }
    if destination := settings.destinations_by_place().get(place):
        try:
            Courier(job.secrets, job.clock, secret_variable).test(destination, TEST)
        except ProviderError as error:
            raise UsageError(str(error)) from error
    elif channel := channels.get(place):
        if problem := hooks.call(channel.secret, job.secrets, job.clock, slack.payload(TEST)):
            raise UsageError(problem)
    else:
        raise UsageError("The settings have no destination in that place. Give a place such as pagerduty or teams.")
    return "The destination accepted the test."


def _account(job: Job) -> str:
    (chosen,) = job.settings.open_accounts(job.secrets, job.require("setting").removeprefix("accounts."))
    try:
        with chosen.connect(job.clock) as connection:
            chosen.provider.page(connection, None)
    except ProviderError as error:
        raise UsageError(f"{str(error).rstrip('.')}. {chosen.fix_for(error)}") from error
    return f"The account {chosen.name} lists its batches."
