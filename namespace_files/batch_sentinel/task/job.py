"""What a flow hands to a step.

Kestra renders a task's environment twice, so text that holds an expression would be run. All of it comes as base64:
the secrets in a variable, and the rest as JSON in the file `job`. The templates in install/worker write both.
"""

import base64
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
from msgspec.structs import replace

from .. import documents, settings
from ..clock import Clock, SystemClock
from ..errors import UsageError
from ..rules.catalog import Catalog
from ..text import one_line
from . import forms
from .protocol import log

T = TypeVar("T")
INVALID_CALL = "invalid_call"


class InputError(UsageError):
    """A wrong input that pages nobody. The step ends with the status REFUSED, and the cause as its `brief`."""


class Execution(NamedTuple):
    namespace: str
    flow: str
    id: str


def secret_variable(name: str) -> str:
    """What a message calls the secret of this name."""
    return f"Kestra's SECRET_{name}"


@dataclass(frozen=True)
class Job:
    values: dict[str, Any]
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    clock: Clock = field(default_factory=SystemClock)

    @classmethod
    def read(cls) -> Self:
        pairs = (pair.split("=", 1) for pair in os.environ.get("BATCH_SENTINEL_SECRETS", "").split())
        secrets = {name: base64.b64decode(value).decode() for name, value in pairs}
        return cls(json.loads(base64.b64decode(Path("job").read_text())), secrets)

    @cached_property
    def settings(self) -> settings.Settings:
        """A missing secret gets the name of Kestra's variable, so that messages say what to set."""
        read = settings.parse(self.values["settings"])

        def named(entry: Any) -> Any:
            missing = entry and not isinstance(entry, str) and entry.secret and entry.secret not in self.secrets
            return replace(entry, secret=secret_variable(entry.secret)) if missing else entry

        return replace(
            read,
            accounts={
                name: replace(named(each), headers={header: named(value) for header, value in each.headers.items()})
                for name, each in read.accounts.items()
            },
            heartbeat=named(read.heartbeat),
            kestra=named(read.kestra),
            pipelines={name: replace(each, slack=named(each.slack)) for name, each in read.pipelines.items()},
        )

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(settings.contracts_folder(None))

    @property
    def link(self) -> str | None:
        """To the execution, if Kestra knows its own address."""
        url = self.values.get("kestra_url")
        return f"{url.rstrip('/')}/ui/main/executions/{self.values['execution']}" if url else None

    @property
    def execution(self) -> Execution:
        return Execution(*self.values["execution"].split("/"))

    @property
    def form(self) -> str:
        """The flow whose fields the user has: this one, or the one of ours that called it."""
        caller = self.values.get("caller")
        return str(caller if caller in (*forms.FORMS, forms.RUN) else self.execution.flow)

    @property
    def by_hand(self) -> bool:
        """Started from the UI or the API, and not by a trigger or a user's flow."""
        return not self.values.get("triggered") or bool(self.form in forms.FORMS and self.values["caller_is_first"])

    @contextmanager
    def reading_inputs(self, *, pages: bool) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            raise (UsageError if pages else InputError)(forms.in_form(str(error), self.form)) from error

    def is_typo(self, reason: str) -> bool:
        return reason == INVALID_CALL and self.by_hand

    def notifies(self, reason: str) -> bool:
        """A person who typed a wrong input sees the cause, so nobody else hears of it."""
        return str(self.input("notify")).strip().lower() != "false" and not self.is_typo(reason)

    def audit(self, **facts: object) -> None:
        """One line for every outcome, written before anything is sent."""
        facts["execution"] = self.execution.id
        log.info("Batch Sentinel audit: %s", " ".join(f"{name}={value}" for name, value in facts.items()))

    def switch(self, name: str) -> bool:
        """An input that is on by default. It is a SELECT, because Kestra's form sends such a BOOL as false."""
        given = "true" if self.input(name) is None else str(self.input(name)).strip().lower()
        if given not in ("true", "false"):
            raise UsageError(f"The input {name} is '{one_line(given, 40)}'. Give true or false.")
        return given == "true"

    def input(self, name: str) -> Any:
        """A field left empty is absent."""
        value = self.values.get("inputs", {}).get(name)
        return None if isinstance(value, str) and not value.strip() else value

    def mapping(self, name: str) -> dict[str, Any]:
        if not isinstance(given := self.input(name) or {}, dict):
            raise UsageError(f'{forms.field(name)} must be a JSON object, such as {{"team": "support"}}.')
        return given

    @property
    def own_checks(self) -> dict[str, Any]:
        """The inputs `answer_schema` and `checks`. The first is the schema itself, and never names a worker's file."""
        text, programs = self.input("answer_schema"), self.input("checks") or []
        schema = None if text is None else documents.parse_json_or_yaml(str(text), forms.field("answer_schema"))
        return {"answer_schema": schema, "checks": [each for each in programs if str(each).strip()]}

    def stored(self, name: str, kind: type[T]) -> tuple[T | None, str | None]:
        """A value from the KV store, or else what is wrong with it. One that is absent is neither."""
        try:
            return (None if self.values.get(name) is None else msgspec.convert(self.values[name], kind)), None
        except msgspec.ValidationError as error:
            key = self.values.get("keys", {}).get(name, name)
            return None, f"The KV entry {key} is damaged, or from a later release ({one_line(error, 120)})"

    def require(self, name: str) -> Any:
        if (value := self.input(name)) is None:
            raise UsageError(f"{forms.field(name) if name in forms.FIELDS else name} is empty. Fill it in.")
        return value
