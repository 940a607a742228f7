"""A chart adds the runs up, so their sum must be the truth."""

import random
from collections import Counter

import msgspec
import pytest
from msgspec.structs import replace

from batch_sentinel import settings
from batch_sentinel.errors import Failure, ProviderError
from batch_sentinel.model.batch import Batch, State
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.sandbox.sandbox import DIALECTS
from batch_sentinel.sentinel import run as run_module
from batch_sentinel.sentinel import tally
from batch_sentinel.sentinel.acknowledgements import NONE
from batch_sentinel.sentinel.memory import EMPTY, Memory, merged
from batch_sentinel.sentinel.run import Sentinel
from batch_sentinel.sentinel.survey import View
from batch_sentinel.sentinel.tally import MAX_HELD, Tally
from batch_sentinel.settings.pipelines import Thresholds

HOUR, DAY = 3600, 86_400


class Chart:
    """Runs that share a memory, which is stored between them."""

    def __init__(self, world, memory=EMPTY):
        self.world, self.stored, self.sums, self.catalog = world, msgspec.json.encode(memory), Counter(), Catalog()

    def run(self, account=None, *, delivered=True, muted=(), **thresholds):
        world, memory = self.world, msgspec.json.decode(self.stored, type=Memory)
        # As the state file keeps it.
        memory = merged(memory.of_accounts([name]) for name in world.settings["accounts"])
        sentinel = Sentinel(settings.load(None, world.secrets), world.secrets, self.catalog, world.clock)
        acknowledgements = NONE.adding(list(muted), "Mine", HOUR, world.clock.now())
        self.last = sentinel.run(Thresholds(**thresholds), account, memory, acknowledgements)
        self.stored = msgspec.json.encode(self.last.memory(delivered=delivered))
        self.sums.update(self.last.tally._asdict())
        return self.last.tally

    @property
    def total(self):
        return Tally(**self.sums)


@pytest.fixture
def chart(world, monkeypatch):
    """As for a large account. A small one is simpler."""
    monkeypatch.setattr(tally, "MAX_EXACT", 0)
    return Chart(world)


def test_a_small_account_counts_a_batch_however_late_it_is_listed_and_may_grow_large(world, monkeypatch):
    monkeypatch.setattr(tally, "MAX_EXACT", 2)
    chart = Chart(world)
    for count in (1, 2, 3):
        world.openai.add(Script(age=5 * HOUR, failed=1))
        chart.run()
        chart.run()
        assert (chart.total.batches, chart.total.failed_requests) == (count, count)


@pytest.mark.parametrize("name", DIALECTS)
def test_five_runs_count_69_failures_once(world, chart, name):
    for failed in (60, 9):
        world.account(name).add(Script(requests=100, failed=failed))
    assert chart.run() == Tally(batches=2, completed=2, requests=200, failed_requests=69, findings=2)
    for _ in range(4):
        world.clock.sleep(HOUR)
        assert (chart.run(), chart.last.report.failed_requests) == (Tally(), 69)


@pytest.mark.parametrize("name", DIALECTS)
def test_a_batch_is_counted_when_it_appears_and_its_requests_when_it_ends(world, chart, name):
    world.account(name).add(Script(requests=200, failed=1, age=0, duration=2 * HOUR))
    tallies = []
    for hours in (1, 2, 60, 200, 0):
        tallies.append(chart.run())
        world.clock.sleep(hours * HOUR)
    ended = Tally(completed=1, requests=200, failed_requests=1)
    assert tallies == [Tally(batches=1, running=1), Tally(), ended, Tally(), Tally()]
    assert chart.run(lookback_hours=700) == Tally()


def test_a_batch_that_is_listed_after_another_of_the_same_second_is_counted(world, chart):
    for _ in range(3):
        world.openai.add(Script(age=0, duration=0))
        assert chart.run() == Tally(batches=1, completed=1, requests=10)


def test_a_wider_run_counts_only_the_older_batches_even_across_a_long_gap(world, chart):
    world.openai.add(Script(age=100 * HOUR))
    world.openai.add()
    assert [chart.run(lookback_hours=hours).batches for hours in (48, 2, 200, 200)] == [1, 0, 1, 0]
    world.clock.sleep(50 * DAY)
    world.openai.add(Script(age=45 * DAY))
    assert [chart.run(lookback_hours=hours).batches for hours in (48, 60 * 24, 60 * 24)] == [0, 1, 0]


@pytest.mark.parametrize("counted_before", [False, True])
def test_a_batch_that_cannot_be_read_for_a_while_is_counted_once(world, chart, counted_before):
    batch = world.openai.add(Script(failed=1))
    for patch in [{}] * counted_before + [{"status": None}, {"status": None}, {}, {}]:
        batch.patch = patch
        chart.run()
    assert chart.total[:5] == (1, 0, 1, 10, 1)


def test_requests_wait_for_the_counts(world, chart):
    batch = world.openai.add(Script(requests=200, failed=1, patch={"request_counts": None}))
    assert chart.run() == Tally(batches=1, completed=1, findings=1)
    batch.patch = {}
    assert [chart.run(), chart.run()] == [Tally(requests=200, failed_requests=1), Tally()]


def test_a_batch_that_runs_again_is_not_counted_again(world, chart):
    batch = world.account("xai").add(Script(inline=True, age=2 * DAY))
    for ends_at in (batch.ends_at, None, None, batch.ends_at, batch.ends_at):
        batch.ends_at = ends_at
        chart.run()
    assert chart.total[:5] == (1, 0, 1, 10, 0)


def test_a_very_old_batch_without_an_end_time_is_counted_once(world, chart):
    batch = world.openai.add(Script(age=20 * DAY, duration=None, patch={"completed_at": None}))
    chart.run()
    batch.finish()
    for hours in (48, 48, 48, 40 * 24):
        chart.run(lookback_hours=hours)
        world.clock.sleep(2 * DAY)
    assert chart.total[:5] == (1, 1, 1, 10, 0)


def test_an_acknowledged_batchs_requests_count_and_an_ignored_ones_do_not(world, chart):
    world.openai.add(Script(id="batch_1", failed=6))
    world.openai.add(Script(failed=7, metadata={"kind": "trial"}))
    world.configure(pipelines={"trials": {"match": {"metadata": {"kind": "trial"}}, "ignore": True}})
    assert chart.run(muted=["batch_1"]) == Tally(batches=2, completed=2, requests=10, failed_requests=6)
    assert [chart.run(), chart.run(muted=["batch_1"]), chart.run()] == [Tally(findings=1), Tally(), Tally()]


@pytest.mark.parametrize("delivered", [False, True])
def test_each_outage_is_one_finding_whether_or_not_anyone_was_notified(world, chart, delivered):
    key, counts = world.openai.key, []
    world.anthropic.add()
    for works, only in [(False, None), (False, "anthropic"), (False, None), (True, None), (False, None)]:
        world.openai.key = key if works else "another"
        counts.append(chart.run(only, delivered=delivered).findings)
    assert counts == [1, 0, 0, 0, 1]


def test_a_pools_finding_counts_again_only_for_other_batches(world, chart):
    world.openai.add(Script(requests=8, failed=4, age=5 * HOUR))
    assert [chart.run(lookback_hours=hours).findings for hours in (48, 2, 48)] == [1, 0, 0]
    world.clock.sleep(3 * DAY)
    assert [chart.run(lookback_hours=hours).findings for hours in (48, 200)] == [0, 0]
    world.openai.add(Script(requests=8, failed=4))
    assert chart.run().findings == 1


def test_a_memory_from_before_the_tally_counts_what_is_in_view_once(world):
    world.openai.add(Script(id="batch_open", duration=None))
    world.openai.add()
    older = {"version": 1, "open": {"openai": {"batch_open": {"seen_at": world.clock.now()}}}}
    chart = Chart(world, msgspec.convert(older, Memory))
    world.openai.fail(Fault(status=401))
    assert [chart.run()[:4] for _ in range(3)] == [(0, 0, 0, 0), (2, 1, 1, 10), (0, 0, 0, 0)]


def listing(monkeypatch, world, batches):
    """Stands in for the provider, which would take long to list so many. Returns the view, which a test may spoil."""
    world.openai.add()
    (account,) = settings.load(None, world.secrets).open_accounts(world.secrets)
    view = View(account, batches)
    monkeypatch.setattr(run_module, "survey", lambda *_, **__: [view])
    return view


def finished(count, newest, apart):
    given = {"state": State.COMPLETED, "status": "", "total": 2, "succeeded": 2, "failed": 0, "output_file": "file"}
    times = (newest - number * apart for number in range(count))
    return [Batch(id=f"batch_{n:032}", created_at=at, ended_at=at, **given) for n, at in enumerate(times)]


def test_the_memory_stays_small_with_100_000_batches(world, chart, monkeypatch):
    listing(monkeypatch, world, finished(100_000, world.clock.now(), 1.5))
    world.configure(pipelines={"all": {"match": {"account": "openai"}, "ignore": True}})  # Judging them is slow.
    assert (chart.run().batches, len(chart.stored) < 20_000) == (100_000, True)


@pytest.mark.parametrize("partial", [False, True])
def test_more_than_the_memory_can_hold_by_id_are_left_to_a_later_run(world, chart, monkeypatch, partial):
    view = listing(monkeypatch, world, finished(2 * MAX_HELD + 1, world.clock.now() - partial * HOUR, 0))
    view.problem = ProviderError(Failure.UNAVAILABLE, "It broke off") if partial else None
    assert [chart.run().batches, chart.run().batches] == [MAX_HELD, 0]
    world.clock.sleep(HOUR)
    view.problem = None
    assert [chart.run().batches, chart.run().batches, len(chart.stored) < 1_000] == [MAX_HELD + 1, 0, True]


def add_any(draw, accounts, age):
    script = Script(
        requests=20,
        failed=draw.choice([0, 0, 6, 9]),
        age=age,
        duration=draw.choice([0, 100, 2 * HOUR, 20 * HOUR]),
        patch=draw.choice([{}, {"completed_at": None, "ended_at": None}]),
    )
    if draw.random() < 0.2:
        script = replace(script, ending="cancelled", unrun=5, patch={})
    return draw.choice(accounts).add(script)


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_runs_adds_up_to_the_truth(world, chart, monkeypatch, seed):
    draw, names = random.Random(seed), list(DIALECTS)[seed % 4 :: 4]
    accounts, first_seen, findings, whole_reads = [world.account(name) for name in names], {}, set(), Counter()
    survey, share_broken = run_module.survey, 0.25

    def unreliable(*arguments, **options):
        views = survey(*arguments, **options)
        for view in views:
            if draw.random() < share_broken:
                del view.batches[draw.randint(0, len(view.batches)) :]
                view.problem = ProviderError(Failure.UNAVAILABLE, "It broke off")
            first_seen.update({batch.id: batch for batch in view.batches if batch.id not in first_seen})
        return views

    def run(*arguments, **options):
        chart.run(*arguments, **options)
        report = chart.last.report
        whole_reads.update(each.account for each in report.accounts if each.whole)
        for each in report.findings:  # An outage is a new one if the account has been read since the last.
            findings.add((each.subject, each.rule, each.batch_id or whole_reads[each.account]))

    monkeypatch.setattr(run_module, "survey", unreliable)
    batches = [add_any(draw, accounts, draw.uniform(0, 6 * DAY)) for _ in range(4)]
    for _ in range(20):
        batches += (add_any(draw, accounts, draw.choice([0, 0, 60])) for _ in range(draw.randint(0, 2)))
        if draw.random() < 0.15:
            draw.choice(accounts).fail(Fault(status=401), after=draw.randint(0, 2))
        run(
            draw.choice([None, None, *names]),
            delivered=draw.random() < 0.6,
            muted=[batch.id for batch in batches if draw.random() < 0.2],
            lookback_hours=draw.choice([48, 48, 48, 1, 24, 200]),
        )
        world.clock.sleep(draw.choice([0, 0, 90, HOUR, HOUR, 9 * HOUR, 70 * HOUR]))
    share_broken = 0
    for account in accounts:
        account.faults.clear()
    world.clock.sleep(DAY)
    run(lookback_hours=100 * 24)
    completed = [batch.script for batch in batches if batch.script.ending == "completed"]
    assert chart.total == Tally(
        batches=len(batches),
        running=sum(not batch.ended for batch in first_seen.values()),
        completed=len(completed),
        requests=20 * len(completed),
        failed_requests=sum(script.failed for script in completed),
        findings=len(findings),
    )
