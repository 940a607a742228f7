"""A job's budget: what its batches have cost or may cost, and whether one more fits."""

from collections.abc import Iterable
from itertools import islice

from ..prices.ceilings import NoCeilingError, highest_usd
from ..prices.cost import dollars, dollars_beside, usd_sum
from ..prices.rates import Pricing
from ..providers.base import Provider
from ..text import counted
from ..verification.job_receipt import Stage, Stop
from .batch_budget import OVER_BUDGET
from .manifest import Manifest, Part
from .policy import Policy
from .rounds import Rounds
from .sections import Section, section_name
from .view import Need


def highest_cost(provider: Provider, section: Section, lines: Iterable[bytes], policy: Policy, now: float) -> float:
    """Raises NoCeilingError."""
    assert provider.submission
    return highest_usd(provider.submission, Pricing([provider.billing], now, section.model, policy.prices), lines)


def sent_parts(manifest: Manifest) -> list[Part]:
    return [*manifest.at_stage(Stage.SENT, Stage.COLLECTED), *abandoned_parts(manifest)]


def abandoned_parts(manifest: Manifest) -> list[Part]:
    """Their requests were freed to be sent again because their results could not be read. They may be billed."""
    return [part for part in manifest.at_stage(Stage.DROPPED) if part.unreadable]


def likely_cost(manifest: Manifest) -> float:
    """Of the first round, by those of its batches whose cost is known. 0 if there are none."""
    known = [(part.requests, part.tally.usd) for part in manifest.parts if part.round == 1 and part.tally]
    requests = sum(count for count, usd in known if usd)
    return sum(usd or 0 for _, usd in known) * manifest.requests / requests if requests else 0


def unknown_share(part: Part) -> float:
    """How much of it still counts at its highest cost."""
    return 1 if part.tally is None or part.tally.usd is None else min(part.tally.unmetered / part.requests, 1)


def committed(manifest: Manifest) -> float:
    """What was spent, and the highest cost of the rest of its batches."""
    return usd_sum(
        ((part.tally.usd if part.tally else 0) or 0) + unknown_share(part) * (part.highest_usd or 0)
        for part in sent_parts(manifest)
    )


def over_budget(manifest: Manifest, need: Need | None, policy: Policy) -> Stop | None:
    """It ends by itself if a running batch turns out cheap enough."""
    if (
        need is None
        or policy.budget_usd is None
        or usd_sum([used := committed(manifest), need.usd]) <= policy.budget_usd
    ):
        return None
    cost, limit = dollars_beside(need.usd, policy.budget_usd)
    budget = f"the budget of {limit}"
    room = f"and {dollars(used)} of {budget} is used" if used else f"which is over {budget}"
    return Stop(OVER_BUDGET, f"A batch of {counted(need.requests, 'request')} could cost {cost}, {room}.")


def requests_that_fit(manifest: Manifest, need: Need | None, policy: Policy) -> int:
    """Of the batch that does not, if its requests are alike."""
    room = (policy.budget_usd or 0) - committed(manifest)
    return max(int(round(room * need.requests / need.usd, 6)), 0) if need and need.usd else 0


def forecast(rounds: Rounds, sizes: list[int], policy: Policy, now: float) -> tuple[list[float] | None, str]:
    """For a dry run: the highest cost of batches of these sizes, which fill the gaps in order, and what to say."""
    manifest, budget, costs = rounds.manifest, policy.budget_usd, list[float]()
    try:
        for gap in manifest.gaps():
            if not rounds.files.has(section_name(gap.round, gap.section)):
                return None, "The highest cost is unknown, because the requests of its retry are not in this folder."
            section, lines, left = manifest.section(gap), rounds.lines(gap), gap.stop - gap.start
            while left:
                left -= (size := sizes[len(costs)])
                costs.append(highest_cost(rounds.provider, section, islice(lines, size), policy, now))
    except NoCeilingError as error:
        refused = " With a budget, the job would be refused." if budget else ""
        return None, f"The highest cost is unknown, because {error}. {error.fix}.{refused}"
    said = f"Estimated highest cost: {dollars(usd_sum(costs))}{', without retries' if policy.retries else ''}."
    if budget and costs and usd_sum([used := committed(manifest), *costs]) > budget:
        fate = "it may stop early" if usd_sum([used, costs[0]]) <= budget else "its next batch would not be sent"
        said += f" That would take the job past its budget of {dollars(budget)}, so {fate}."
    return costs, said
