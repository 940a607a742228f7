"""The user's accounts, thresholds and destinations. Settings hold the names of secrets, never their values."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from .. import documents
from ..documents import Problems
from ..errors import UsageError
from ..inputs import read_path
from ..prices.rates import Price
from ..providers import PROVIDERS
from ..providers.account import Account
from ..text import choose_from, one_line
from ..transport.client import url_problem
from .accounts import AccountSettings, account_problems, accounts_in, open_account
from .destinations import Destination, Kind, PagerDuty
from .pipelines import Pipeline, Thresholds, pipeline_problems
from .sections import Hours, SecretName, Section
from .worker import Worker, worker_problems

FILE_NAME = "batch-sentinel.yaml"
CONTRACTS_FOLDER = "batch-sentinel-contracts"
SLACK_VARIABLE = "SLACK_WEBHOOK"
# Kestra looks secrets up in upper case. Keys have lower case in them, so one pasted here by mistake is refused.
SECRET_NAME = re.compile(r"[A-Z][A-Z0-9_]{0,99}")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_CRON_FIELDS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 7))


class KestraLogin(Section, frozen=True):
    """How a worker reaches Kestra's API. It turns the poller on."""

    url: str
    secret: str


class Settings(Section, frozen=True):
    version: Literal[1]
    accounts: Annotated[dict[str, AccountSettings], msgspec.Meta(min_length=1)]
    slack: SecretName | None = None
    teams: SecretName | None = None
    pagerduty: PagerDuty | None = None
    schedule: str | None = None
    report_schedule: str | None = None
    heartbeat: SecretName | None = None
    remind_every_hours: Hours = 12
    stall_hours: Hours = Thresholds().stall_hours
    pipelines: dict[str, Pipeline] = {}
    prices: dict[str, Price] = {}
    worker: Worker = Worker()
    kestra: KestraLogin | None = None

    def secret_names(self) -> Iterator[tuple[documents.KeyPath, str]]:
        """Each secret that the settings name, with its place in them."""
        for name, account in self.accounts.items():
            if account.secret:
                yield ("accounts", name), account.secret
            for header, value in account.headers.items():
                if isinstance(value, SecretName):
                    yield ("accounts", name, "headers", header), value.secret
        optional: dict[tuple[str, ...], SecretName | None] = {("slack",): self.slack, ("heartbeat",): self.heartbeat}
        optional |= {("accounts", name, "webhook"): account.webhook for name, account in self.accounts.items()}
        optional |= {("pipelines", name, "slack"): pipeline.slack for name, pipeline in self.pipelines.items()}
        yield from ((path, named.secret) for path, named in optional.items() if named)
        yield from ((path, destination.secret) for path, destination in self.destinations_by_place().items())
        if self.kestra:
            yield ("kestra",), self.kestra.secret

    def destination(self, kind: Kind, pipeline: str | None = None) -> Destination | None:
        """The pipeline's own, or else the main one. A pipeline's PagerDuty has the main one's address by default."""
        own = self.pipelines.get(pipeline or "", Pipeline())
        if kind == "teams":
            return Destination(kind, teams.secret) if (teams := own.teams or self.teams) else None
        if not (pager := own.pagerduty or self.pagerduty):
            return None
        return Destination(
            kind, pager.secret, self.pagerduty.url if self.pagerduty and pager.url is None else pager.url
        )

    def destinations_by_place(self) -> dict[tuple[str, ...], Destination]:
        kinds: tuple[Kind, ...] = ("pagerduty", "teams")
        return {
            ("pipelines", name, kind) if name else (kind,): destination
            for name, section in (("", self), *self.pipelines.items())
            for kind in kinds
            if getattr(section, kind) and (destination := self.destination(kind, name))
        }

    def destinations(self) -> list[Destination]:
        """PagerDuty's and Teams', each once."""
        return list(dict.fromkeys(self.destinations_by_place().values()))

    def open_accounts(self, secrets: Mapping[str, str], only: str | None = None) -> list[Account]:
        """The accounts with their keys: the named one, or all."""
        if only is not None and only not in self.accounts:
            raise UsageError(f"There is no account named '{one_line(only, 60)}'. {choose_from(only, self.accounts)}")
        return [open_account(name, entry, secrets) for name, entry in self.accounts.items() if only in (None, name)]

    def pipeline(self, name: str | None) -> Pipeline:
        """Without a name, one that sets nothing."""
        if name is not None and name not in self.pipelines:
            hint = choose_from(name, self.pipelines) if self.pipelines else "Add it to `pipelines` in the settings."
            raise UsageError(f"There is no pipeline named '{one_line(name, 60)}'. {hint}")
        return Pipeline() if name is None else self.pipelines[name]


def parse(text: str, name: str = FILE_NAME) -> Settings:
    document = documents.parse(text, name)
    settings = documents.convert(document, Settings)
    documents.refuse(document, _problems(settings))
    return settings


def find_file(named: Path | None) -> Path | None:
    # Ignoring it would fall back to the environment, and judge without the user's limits.
    if not (named or Path(FILE_NAME).exists()) and (misnamed := Path(FILE_NAME).with_suffix(".yml")).exists():
        raise UsageError(f"Rename {misnamed} to {FILE_NAME}, or name it with --config.")
    return named or (Path(FILE_NAME) if Path(FILE_NAME).exists() else None)


def contracts_folder(named: Path | None) -> Path:
    """The user's own contracts are beside the settings file."""
    return (named.parent if named else Path()) / CONTRACTS_FOLDER


def load(named: Path | None, environment: Mapping[str, str]) -> Settings:
    """The named file, else the one in the current folder, else an account for each key in the environment."""
    if path := find_file(named):
        return _with_paths_from(path.parent, parse(documents.read_text(path), str(path)))
    if settings := from_environment(environment):
        return settings
    variables = " or ".join(provider.key_variable for provider in PROVIDERS.values() if provider.credential_variables)
    raise UsageError(f"There is no key and no {FILE_NAME}. Set {variables}, or name a settings file with --config.")


def _with_paths_from(folder: Path, settings: Settings) -> Settings:
    moved = {
        name: msgspec.structs.replace(each, answer_schema=str(folder / read_path("answer_schema", each.answer_schema)))
        for name, each in settings.pipelines.items()
        if isinstance(each.answer_schema, str)
    }
    return msgspec.structs.replace(settings, pipelines=settings.pipelines | moved)


def from_environment(environment: Mapping[str, str]) -> Settings | None:
    accounts = accounts_in(environment)
    slack = SecretName(secret=SLACK_VARIABLE) if environment.get(SLACK_VARIABLE) else None
    return Settings(version=1, accounts=accounts, slack=slack) if accounts else None


def _problems(settings: Settings) -> Problems:
    for section, names in (("accounts", settings.accounts), ("pipelines", settings.pipelines)):
        for name in names:
            if not _NAME.fullmatch(name):
                yield (section, name), "a name may contain only letters, digits, '-' and '_'."
    for name, account in settings.accounts.items():
        yield from account_problems(("accounts", name), account)
    for name, pipeline in settings.pipelines.items():
        yield from pipeline_problems(("pipelines", name), pipeline, settings.accounts)
    for path, secret in settings.secret_names():
        if not SECRET_NAME.fullmatch(secret):
            yield (*path, "secret"), "give the secret's name in capitals, such as OPENAI_API_KEY, never its value."
    yield from _address_problems(settings)
    yield from worker_problems(settings.worker)
    if settings.kestra and (problem := url_problem(settings.kestra.url)):
        yield ("kestra", "url"), problem
    yield from _schedule_problems(settings)


def _schedule_problems(settings: Settings) -> Problems:
    for name, cron in (("schedule", settings.schedule), ("report_schedule", settings.report_schedule)):
        if cron is not None and not _is_cron(cron):
            yield (name,), 'this is not a cron expression of five fields, such as "10 * * * *".'


def _address_problems(settings: Settings) -> Problems:
    urls: dict[str, str | None] = {}
    for path, destination in settings.destinations_by_place().items():
        inherited = path[1:] and settings.pagerduty and destination.url == settings.pagerduty.url
        if destination.url is not None and not inherited and (problem := url_problem(destination.url)):
            yield (*path, "url"), problem
        elif urls.setdefault(destination.name, destination.url) != destination.url:
            yield path, "this secret is used with another `url` too. A routing key belongs to one address."


def _is_cron(text: str) -> bool:
    """The shape and the ranges only. Kestra checks the rest when the flow is saved."""
    if text in ("@hourly", "@daily", "@midnight", "@weekly", "@monthly"):
        return True
    fields = text.split(" ")
    return len(fields) == len(_CRON_FIELDS) and all(
        re.fullmatch(r"(?:[0-9*,/-]|[A-Za-z]{3})+", field)
        and all(low <= int(number) <= high for number in re.findall(r"(?<![/0-9])[0-9]+", field))
        for field, (low, high) in zip(fields, _CRON_FIELDS, strict=False)
    )
