"""Draws a batch's story, and says what is true of it. From the manual, and with none of the product's rules."""

from random import Random
from typing import NamedTuple, get_args

from msgspec.structs import replace

from batch_sentinel.sandbox import Batch, Script
from batch_sentinel.sandbox.script import Flaw


class Truth(NamedTuple):
    """Of one batch's requests, by id."""

    usable: set[str]
    paid: set[str]  # Those with an answer that is good at least in part, whether or not a line shows it.


def draw_script(random: Random, provider: str, *, ends_within: float) -> Script:
    """Half are clean. Some have ended long ago, some a moment ago, and some still run."""
    most = 30 if random.random() < 0.02 else 6  # A page has three.
    requests, left = random.randint(2, most), random.choice([-3000, -5, random.uniform(0, ends_within)])
    clean = Script(requests=requests, age=3600, duration=3600 + left, inline=random.random() < 0.3)
    some = random.randint(1, requests - 1)
    stories = [
        replace(clean, failed=random.choice([some, requests])),
        replace(clean, answers={random.choice(get_args(Flaw)): 1}),
        replace(clean, ending="failed"),
        replace(clean, ending="cancelled", unrun=some),
    ]
    if provider != "xai":  # Its batches do not expire.
        stories.append(replace(clean, ending="expired", unrun=some))
    return clean if random.random() < 0.5 else random.choice(stories)


def leaves_nothing(script: Script, provider: str) -> bool:
    return script.ending == "failed" or (provider == "gemini" and script.ending != "completed")


def outcomes_of(batch: Batch, provider: str) -> dict[str, str]:
    """By id. The sandbox spoils the first requests, and leaves the last ones unrun."""
    script = batch.script
    if (provider, script.ending) == ("anthropic", "failed"):  # No batch fails there but by its requests.
        return {request.custom_id: "failed" for request in batch.requests()}
    ran = 0 if leaves_nothing(script, provider) else max(script.requests - script.unrun, 0)
    spoiled = ["failed"] * script.failed + [flaw for flaw, count in script.answers.items() for _ in range(count)]
    outcomes = (spoiled + ["answered"] * ran)[:ran] + ["unrun"] * (script.requests - ran)
    return {request.custom_id: outcome for request, outcome in zip(batch.requests(), outcomes, strict=True)}


def usable_ids(script: Script, provider: str) -> set[str]:
    """The sandbox spoils the first requests, and leaves the last ones unrun."""
    spoiled = script.requests if leaves_nothing(script, provider) else script.failed + sum(script.answers.values())
    return {f"request-{number + 1}" for number in range(spoiled, script.requests - script.unrun)}


def truth_of(script: Script, provider: str) -> Truth:
    usable = usable_ids(script, provider)
    in_part = script.answers.keys() & {"truncated", "missing", "duplicate"}
    return Truth(usable, usable | ({f"request-{script.failed + 1}"} if in_part else set()))


def right_verdict(script: Script, provider: str, level: str) -> str:
    if provider == "anthropic" and script.ending != "completed":  # It has one status for every ending.
        return "VERIFIED" if level == "stopped" else "FAILED"
    if script.ending != "completed":
        return "CONTRADICTED" if script.ending == "cancelled" else "FAILED"
    # Together has no counts, so its lines are read at the succeeded level too.
    miscounted = provider == "together" and script.answers.keys() & {"missing", "duplicate"}
    flawed = {"stopped": False, "succeeded": script.failed or miscounted, "usable": script.failed or script.answers}
    return "FAILED" if flawed[level] else "VERIFIED"
