import gc
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click

from .campaign import KINDS, Tally, run_seeds

_SEEDS_IN_A_SHARE = 500


def _settle() -> None:
    """The collector would spend a tenth of the time on objects that stay."""
    gc.freeze()
    gc.set_threshold(20_000)


@click.command()
@click.option("--seeds", type=click.IntRange(1), required=True, help="How many to run.")
@click.option("--first", type=click.IntRange(0), default=0, help="The first seed. With --seeds 1, it replays one.")
@click.option("--only", type=click.Choice(list(KINDS)), help="Make every seed of this kind.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="How many processes.")
def main(seeds: int, first: int, only: str | None, jobs: int) -> None:
    """Run check, verify, collect, submit and run under seeded faults. Exits 1 if any law is broken."""
    every, tally, started = range(first, first + seeds), Tally(), time.monotonic()
    shares = [every[start : start + _SEEDS_IN_A_SHARE] for start in range(0, seeds, _SEEDS_IN_A_SHARE)]
    with ProcessPoolExecutor(jobs, initializer=_settle) as pool:
        for share in pool.map(partial(run_seeds, only=only), shares):
            tally.add(share)
            for seed, law, story in share.violations:  # At once, in case the run is interrupted.
                click.echo(f"seed {seed}: {law}: {story}")
            done = tally.seeds.total()
            minutes = (time.monotonic() - started) / done * (seeds - done) / 60
            rest = f", {minutes:.0f} min left. Resume with --first {first + done} --seeds {seeds - done}"
            click.echo(f"{done:,} seeds, {len(tally.violations):,} violations{rest * (done < seeds)}", err=True)
    for title, counts in (("Seeds", tally.seeds), ("Faults injected", tally.faults), ("Outcomes", tally.outcomes)):
        click.echo(f"{title}: {counts.total():,}")
        for name, count in sorted(counts.items()):
            each = f"{tally.microseconds[name] / count / 1000:8.1f} ms each" if counts is tally.seeds else ""
            click.echo(f"  {name:<30}{count:>10,}{each}")
    click.echo(f"Processor time: {tally.microseconds.total() / seeds / 1000:.1f} ms a seed")
    click.echo(f"Outcomes not held to the truth, since a reply passed for a true one: {tally.misled:,}")
    click.echo(f"Violations: {len(tally.violations):,}")
    sys.exit(bool(tally.violations))


if __name__ == "__main__":
    main(prog_name="scripts/campaign")
