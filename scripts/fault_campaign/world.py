"""One seed's provider, clocks and network, and the record of what the product made of them."""

import gzip
import json
import os
import re
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any, cast

import msgspec

from batch_sentinel.clock import VirtualClock
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Account, Batch, Receiver, Script
from batch_sentinel.sandbox.batch import Request
from batch_sentinel.sandbox.bedrock import BedrockAccount
from batch_sentinel.sandbox.cloud import CloudAccount, CloudBatch
from batch_sentinel.sandbox.cloud_storage import GoogleAccount
from batch_sentinel.sandbox.pagerduty import ROUTING_KEY, PagerDuty
from batch_sentinel.sandbox.sandbox import DIALECTS
from batch_sentinel.sandbox.teams import Teams

from . import evidence
from .laws import Law, Violation
from .network import FEWEST_RECORDS, KEY, PAGE_SIZE, ROOT_URL, Network

_NOON = 1_772_366_400  # 2026-03-01T12:00:00Z
_WEBHOOK_PATH = "/services/campaign-fedcba9876543210"
_TEAMS_PATH = "/workflows/campaign-13579bdf02468ace"
_SECRETS = [each.encode() for each in (KEY, _WEBHOOK_PATH, _TEAMS_PATH, ROUTING_KEY)]
# Each with the parts of it that no message has by chance.
_PROMPTS = {
    "Jane Roe of 12 Elm Street has diabetes": ["Jane", "Roe", "Elm", "diabetes"],
    "the account of zoltan is overdrawn, says his neighbour": ["zoltan", "overdrawn", "neighbour"],
    "山田太郎は糖尿病です": ["山田", "太郎", "糖尿"],
}
_ECHOES = ["Could not process {}", "{} is not allowed", "Invalid request: {}. Try again.", "Error code: 400 - {}"]
# Request files and result files, also a job's working copies and what a killed run leaves of them.
_MAY_HOLD_PROMPTS = re.compile(
    r"(batch-\w+-)?(usable|rejected|retry|truncated)\.jsonl|requests|results|(requests|part)[-\d]*\.jsonl|growing-\d+"
)
_WEEK = 7 * 86_400


class SkewedClock:
    """The product's clock. Waiting on it passes the provider's time too."""

    def __init__(self, true: VirtualClock) -> None:
        self._true, self.skew = true, 0.0

    def now(self) -> float:
        return self._true.now() + self.skew

    def sleep(self, seconds: float) -> None:
        self._true.sleep(seconds)


class World:
    def __init__(self, seed: int, providers: list[str], folder: Path) -> None:
        self.seed, self.folder, self.random = seed, folder, Random(seed)
        self.provider = self.random.choice(providers)
        self.true_clock = VirtualClock(_NOON + self.random.uniform(0, 86_400))
        self.clock = SkewedClock(self.true_clock)
        self.account = DIALECTS[self.provider](ROOT_URL, KEY, self.true_clock)
        self.slack = Receiver(ROOT_URL + _WEBHOOK_PATH)
        self.prompt = self.random.choice(list(_PROMPTS))
        self.echo = self.random.choice(_ECHOES).format(self.prompt)
        self.network = Network(self.account, {_WEBHOOK_PATH: self.slack}, self.true_clock, self.random, self.echo)
        self.account.serves_ranges = self.random.random() < 0.4
        self.set_the_clock()
        self.secrets = {
            PROVIDERS[self.provider].key_variable: self.account.key,
            PROVIDERS[self.provider].base_url_variables[0]: self.account.base_url,
            "SLACK_WEBHOOK": self.slack.url,
        }
        self.accounts, self.config = {self.provider: (self.provider, self.account)}, cast(Path | None, None)
        self._destinations = {"slack": {"secret": "SLACK_WEBHOOK"}}
        if isinstance(self.account, CloudAccount):  # No variable makes an account at a cloud.
            _prepare_cloud(self.account)
            self.write_settings()
        self.story: list[str] = []  # What has happened, for a seed of many steps.
        self.outcomes: Counter[str] = Counter()
        self.violations: list[Violation] = []
        self.misled = self._batches = 0

    @property
    def options(self) -> dict[str, Any]:
        return {"account": self.provider, "config": self.config, "secrets": self.secrets, "clock": self.clock}

    def set_the_clock(self) -> None:
        """Right, or wrong by a second to a week, with each order of magnitude as likely."""
        self.clock.skew = 0
        if self.random.random() < 0.6:
            self.clock.skew = self.random.choice([-1, 1]) * _WEEK ** self.random.random()
            self.network.injected["clock_skew"] += 1

    def write_settings(self) -> None:
        accounts = {
            name: {"provider": provider, "secret": f"KEY_OF_{name.upper()}", "base_url": account.base_url}
            | (account.settings if isinstance(account, CloudAccount) else {})
            for name, (provider, account) in self.accounts.items()
        }
        self.secrets |= {f"KEY_OF_{name.upper()}": account.key for name, (_, account) in self.accounts.items()}
        settings = {"version": 1, "accounts": accounts, **self._destinations}
        self.config = self.folder / "batch-sentinel.yaml"
        self.config.write_text(json.dumps(settings))

    def open_another_account(self) -> None:
        provider = self.random.choice(list(DIALECTS))
        account = self.network.mounts["/second"] = DIALECTS[provider](f"{ROOT_URL}/second", KEY, self.true_clock)
        if isinstance(account, CloudAccount):
            _prepare_cloud(account)
        self.accounts["second"] = provider, account
        self.write_settings()

    def add_pagers(self) -> tuple[PagerDuty, Teams]:
        receivers = {path: Receiver(ROOT_URL + path) for path in ("/pager", _TEAMS_PATH)}
        pager, teams = PagerDuty(receivers["/pager"], self.true_clock), Teams(receivers[_TEAMS_PATH], self.true_clock)
        self.network.mounts |= receivers
        self.secrets |= {"PAGER": pager.routing_key, "TEAMS": teams.url}
        self._destinations |= {"pagerduty": {"secret": "PAGER", "url": pager.url}, "teams": {"secret": "TEAMS"}}
        self.write_settings()
        return pager, teams

    def add(self, script: Script, account: Account | None = None) -> Batch:
        """Each of its requests holds the prompt, and each of its errors repeats it."""
        account = account or self.account
        self._batches += 1
        digits = str(900_000_000_000 + self._batches)  # Both clouds could give this id.
        batch_id = (
            digits if isinstance(account, CloudAccount) else f"{account.batch_type.id_prefix}seeded{self._batches}"
        )
        batch = account.add(msgspec.structs.replace(script, id=batch_id, error_message=self.echo))
        if isinstance(batch, CloudBatch):
            batch.shards = self.random.choice([1, 1, 2, 4])
        return self._with_prompts(batch)

    def draft(self, script: Script) -> Batch:
        """The same, unknown to the provider, for its request lines."""
        return self._with_prompts(self.account.batch_type(script, self.true_clock))

    def _with_prompts(self, batch: Batch) -> Batch:
        encoded = msgspec.json.encode(batch.requests()).replace(b"Question", self.prompt.encode())
        requests = msgspec.json.decode(encoded, type=list[Request])
        batch.requests = lambda: requests  # type: ignore[method-assign]
        return batch

    def require(self, law: Law, holds: object, story: str) -> None:
        if not holds:
            faults = dict.fromkeys(
                " ".join(filter(None, (each.fault, each.changed_member))) for each in self.network.served if each.fault
            )
            self.violations.append(
                Violation(self.seed, law, f"{self.provider}: {story} [{', '.join((*self.story, *faults))}]")
            )

    def was_misled(self) -> bool:
        """Each answer that is excused so is counted, so that the excuse cannot grow unseen."""
        misled = evidence.misleads(self.network.served)
        self.misled += misled
        return misled

    def note(self, outcome: str, *outputs: object) -> None:
        """Counts one answer of the product's, and searches all that came with it."""
        self.outcomes[outcome] += 1
        self.search(outcome, outputs)

    def search(self, place: str, outputs: object) -> None:
        self._search(place, msgspec.json.encode(outputs))

    def search_what_is_left(self) -> None:
        for receiver in (each for each in self.network.mounts.values() if isinstance(each, Receiver)):
            own_key = b'"routing_key":"%b"' % ROUTING_KEY.encode()
            self._search("a notification", b"".join(call.body.replace(own_key, b"") for call in receiver.calls))
        for path in (Path(folder, name) for folder, _, names in os.walk(self.folder) for name in names):
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            search = (
                self._require_no_key
                if _MAY_HOLD_PROMPTS.fullmatch(path.name) or ".partial-" in str(path)
                else self._search
            )
            search(path.name, content)

    def _search(self, place: str, output: bytes) -> None:
        self._require_no_key(place, output)
        parts = _PROMPTS[self.prompt]
        leaked = [each for each in parts if each.encode() in output or json.dumps(each)[1:-1].encode() in output]
        # A short word can be in a hash by chance.
        leaked = [each for each in leaked if len(each) > 4 or not each.isascii() or _has_word(output, each)]
        self.require(Law.NO_PROMPT, not leaked, f"{leaked} in {place}")

    def _require_no_key(self, place: str, output: bytes) -> None:
        self.require(Law.NO_KEY, not any(secret in output for secret in _SECRETS), f"in {place}")


def _has_word(text: bytes, word: str) -> bool:
    return bool(re.search(rb"(?<![\w+/-])%b(?![\w+/-])" % word.encode(), text))


def _prepare_cloud(account: CloudAccount) -> None:
    account.objects_per_page = PAGE_SIZE
    if isinstance(account, GoogleAccount):
        account.issuer.accepts = KEY.__eq__  # type: ignore[method-assign,assignment]
    if isinstance(account, BedrockAccount):
        account.min_records = FEWEST_RECORDS
