"""One seed's provider, clocks and network, and the record of what the product made of them."""

import gzip
import json
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any

import msgspec

from batch_sentinel.clock import VirtualClock
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Batch, Receiver, Script
from batch_sentinel.sandbox.batch import Request
from batch_sentinel.sandbox.bedrock import BedrockAccount
from batch_sentinel.sandbox.cloud import CloudAccount, CloudBatch
from batch_sentinel.sandbox.cloud_storage import GoogleAccount
from batch_sentinel.sandbox.sandbox import DIALECTS

from . import evidence
from .laws import Law, Violation
from .network import KEY, PAGE_SIZE, ROOT_URL, Network

_NOON = 1_772_366_400  # 2026-03-01T12:00:00Z
_WEBHOOK_PATH = "/services/campaign-fedcba9876543210"
# Each with the parts of it that no message has by chance.
_PROMPTS = {
    "Jane Roe of 12 Elm Street has diabetes": ["Jane", "Roe", "Elm", "diabetes"],
    "the account of zoltan is overdrawn, says his neighbour": ["zoltan", "overdrawn", "neighbour"],
    "山田太郎は糖尿病です": ["山田", "太郎", "糖尿"],
}
_ECHOES = ["Could not process {}", "{} is not allowed", "Invalid request: {}. Try again.", "Error code: 400 - {}"]
_MAY_HOLD_PROMPTS = ("usable.jsonl", "rejected.jsonl", "retry.jsonl", "requests", "results")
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
        self.network = Network(self.account, self.slack, self.true_clock, self.random, self.echo)
        self.account.serves_ranges = self.random.random() < 0.4
        if self.random.random() < 0.6:  # From a second to a week, with each order of magnitude as likely.
            self.clock.skew = self.random.choice([-1, 1]) * _WEEK ** self.random.random()
            self.network.injected["clock_skew"] += 1
        self.secrets = {
            PROVIDERS[self.provider].key_variable: self.account.key,
            PROVIDERS[self.provider].base_url_variables[0]: self.account.base_url,
            "SLACK_WEBHOOK": self.slack.url,
        }
        self.config = self._settings_of(self.account) if isinstance(self.account, CloudAccount) else None
        self.outcomes: Counter[str] = Counter()
        self.violations: list[Violation] = []
        self.misled = self._batches = 0

    @property
    def options(self) -> dict[str, Any]:
        return {"account": self.provider, "config": self.config, "secrets": self.secrets, "clock": self.clock}

    def _settings_of(self, account: CloudAccount) -> Path:
        """No variable makes an account at a cloud."""
        account.objects_per_page = PAGE_SIZE
        if isinstance(account, BedrockAccount):
            account.min_records = 1
        if isinstance(account, GoogleAccount):
            account.issuer.accepts = KEY.__eq__  # type: ignore[method-assign,assignment]
        secret = PROVIDERS[self.provider].key_variable
        entry = {"provider": self.provider, "secret": secret, "base_url": account.base_url, **account.settings}
        settings = {"version": 1, "accounts": {self.provider: entry}, "slack": {"secret": "SLACK_WEBHOOK"}}
        (path := self.folder / "settings.yaml").write_text(json.dumps(settings))
        return path

    def add(self, script: Script) -> Batch:
        """Each of its requests holds the prompt, and each of its errors repeats it."""
        self._batches += 1
        digits = str(900_000_000_000 + self._batches)  # Both clouds could give this id.
        batch_id = digits if self.config else f"{self.account.batch_type.id_prefix}seeded{self._batches}"
        batch = self.account.add(msgspec.structs.replace(script, id=batch_id, error_message=self.echo))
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
            self.violations.append(Violation(self.seed, law, f"{self.provider}: {story} [{', '.join(faults)}]"))

    def was_misled(self) -> bool:
        """Each answer that is excused so is counted, so that the excuse cannot grow unseen."""
        misled = evidence.misleads(self.network.served)
        self.misled += misled
        return misled

    def note(self, outcome: str, *outputs: object) -> None:
        """Counts one answer of the product's, and searches all that came with it."""
        self.outcomes[outcome] += 1
        self._search(outcome, msgspec.json.encode(outputs))

    def search_what_is_left(self) -> None:
        self._search("Slack", b"".join(call.body for call in self.slack.calls))
        for path in filter(Path.is_file, self.folder.rglob("*")):
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            search = self._require_no_key if path.name in _MAY_HOLD_PROMPTS else self._search
            search(path.name, content)

    def _search(self, place: str, output: bytes) -> None:
        self._require_no_key(place, output)
        parts = _PROMPTS[self.prompt]
        leaked = [each for each in parts if each.encode() in output or json.dumps(each)[1:-1].encode() in output]
        self.require(Law.NO_PROMPT, not leaked, f"{leaked} in {place}")

    def _require_no_key(self, place: str, output: bytes) -> None:
        self.require(Law.NO_KEY, KEY.encode() not in output and _WEBHOOK_PATH.encode() not in output, f"in {place}")
