"""A report on a made-up month in the sandbox: `python -m lab.report_sample FILE.html [BATCHES]`."""

import os
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

import batch_sentinel
from batch_sentinel.clock import VirtualClock
from batch_sentinel.model.batch import State
from batch_sentinel.reports.history import Entry, remember
from batch_sentinel.sandbox import Sandbox, Script
from batch_sentinel.times import DAY, HOUR

_NOW = 1_798_761_000
# Each with its provider, its model, its usual size, the price of a request, and its usual error.
_PIPELINES = {
    "ticket-triage": ("openai", "gpt-5-mini", 22_000, 0.0004, "server_error"),
    "contract-summaries": ("anthropic", "claude-sonnet-4-5", 1_500, 0.013, "token_limit"),
    "catalog-embeddings": ("openai", "text-embedding-3-small", 40_000, 0.00001, "rate_limit_exceeded"),
    "review-sentiment": ("gemini", "gemini-2.5-flash", 12_000, 0.0003, "refusal"),
}


def fill(sandbox: Sandbox, batches: int) -> None:
    """Adds the batches, and records most of them as if they had been verified."""
    dice = random.Random(4)
    for _ in range(batches):
        pipeline = dice.choice(list(_PIPELINES))
        provider, model, size, price, error = _PIPELINES[pipeline]
        requests, share = round(size * dice.uniform(0.5, 1.5)), dice.choices([0.001, 0.01, 0.3], [70, 24, 6])[0]
        age, duration = round(dice.uniform(0, 30 * DAY)), round(min(dice.lognormvariate(0, 0.8), 20) * HOUR)
        unusable, billed = round(requests * share), error in ("token_limit", "refusal")
        script = Script(requests=requests, age=age, duration=duration, model=model, metadata={"pipeline": pipeline})
        batch = sandbox.account(provider).add(msgspec.structs.replace(script, failed=0 if billed else unusable))
        if batch.has_ended and (batches < 1_000 or dice.random() < 0.9):
            entry = Entry(
                version=1,
                provider=provider,
                owner="",
                batch_id=batch.id,
                read_at=_NOW,
                created_at=batch.created_at,
                ended_at=batch.ends_at,
                state=State.COMPLETED,
                pipeline=pipeline,
                model=model,
                requests=requests,
                unusable=unusable,
                errors={error: unusable},
                usd=price * (requests - (0 if billed else unusable)),
                unusable_usd=price * unusable * billed,
                priced=True,
            )
            remember(entry)


def main(out: Path, batches: int) -> None:
    with Sandbox(clock=VirtualClock(_NOW)) as sandbox, TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        fill(sandbox, batches)
        accounts = {name: sandbox.account(name) for name, *_ in _PIPELINES.values()}
        entries = {
            name: {"provider": name, "secret": name.upper(), "base_url": each.base_url}
            for name, each in accounts.items()
        }
        (config := Path(folder, "settings.yaml")).write_bytes(msgspec.json.encode({"version": 1, "accounts": entries}))
        secrets = {name.upper(): each.key for name, each in accounts.items()}
        batch_sentinel.report(out=out, config=config, secrets=secrets, clock=sandbox.clock)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 236)
