import pytest

import batch_sentinel
from batch_sentinel.sandbox import Fault, Script

HOUR, DAY = 3600, 86_400


def listed(world, **options):
    return batch_sentinel.list_batches(secrets=world.secrets, clock=world.clock, **options)


def ids(found):
    return [each.batch_id for each in found.batches]


def test_every_account_is_in_one_table_newest_first(live_world, command):
    script = Script(
        id="batch_a", requests=2000, age=20 * HOUR, duration=None, progress=(700, 5), metadata={"team": "x"}
    )
    live_world.openai.add(script)
    live_world.anthropic.add(Script(id="msgbatch_b", age=2 * HOUR, failed=1))
    live_world.configure(pipelines={"nightly": {"match": {"metadata": {"team": "x"}}}})
    done = command("list")
    assert (done.status, done.out.splitlines()) == (
        0,
        [
            "Batch       Account    Pipeline  Status               Done  Failed   Age  Time left",
            "msgbatch_b  anthropic  -         ended            10 of 10       1   2 h          -",
            "batch_a     openai     nightly   in_progress  705 of 2,000       5  20 h        4 h",
            "",
            "2 batches in the last 7d, 1 running. For older ones that still run, add --running.",
        ],
    )
    (running,) = command("list", "--running", "--json").json["batches"]
    assert (running["batch_id"], running["account"], running["status"]) == ("batch_a", "openai", "in_progress")


def test_running_batches_are_found_at_any_age(world):
    stuck, recent = (world.openai.add(Script(age=age, duration=None)) for age in (40 * DAY, HOUR))
    for number in range(250):
        world.openai.add(Script(age=8 * DAY + number))
    assert ids(listed(world)) == ids(listed(world, running=True, since="2d")) == [recent.id]
    assert len(world.openai.calls) == 2
    assert ids(listed(world, running=True)) == [recent.id, stuck.id]


def test_a_listing_that_breaks_off_says_so_and_keeps_what_was_read(live_world, command):
    for number in range(150):
        live_world.openai.add(Script(age=HOUR + number))
    live_world.anthropic.add()
    live_world.openai.fail(Fault(status=401), path="after=", times=None)
    done = command("list")
    assert done.status == 3
    assert "At least 101 batches" in done.out
    assert "PARTIAL  The account openai was read only in part." in done.out


def test_an_entry_that_cannot_be_read_makes_the_list_partial(world):
    world.openai.add()
    world.openai.add_raw({"id": "batch_odd"})
    found = listed(world)
    assert (found.complete, len(found.batches), found.gaps[0].account) == (False, 1, "openai")


def test_a_batch_that_two_accounts_show_is_listed_once(world):
    world.openai.add()
    world.configure(accounts={name: dict(world.settings["accounts"]["openai"]) for name in ("first", "second")})
    assert [each.account for each in listed(world).batches] == ["first"]


@pytest.mark.parametrize("since", ["30", "0d", "-1d", "month", "2y", "400d", ""])
def test_a_wrong_period_is_refused_before_any_call(live_world, command, since):
    account = live_world.openai
    for name in ("list", "report"):
        done = command(name, f"--since={since}")
        assert (done.status, account.calls) == (64, [])
        assert "--since is not a length of time" in done.err
