"""One problem is one post, whatever the inputs, the settings and the state file of each run."""

import errno
import json
import os
from itertools import permutations
from pathlib import Path

import msgspec
import pytest

from batch_sentinel import UsageError, settings
from batch_sentinel.errors import StorageError
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.sentinel import state_file
from batch_sentinel.sentinel.acknowledgements import NONE, Acknowledgement
from batch_sentinel.sentinel.memory import EMPTY, Memory, merged
from batch_sentinel.sentinel.run import Sentinel
from batch_sentinel.sentinel.state_file import check_locally
from batch_sentinel.settings.pipelines import Thresholds

HOUR = 3600
LOOSE = {"expiry_warning_hours": 1, "warning_failed_request_pct": 60, "critical_failed_request_pct": 70}


def posts(world, *runs):
    """The titles that Slack gets from runs with these options, a minute apart."""
    before = len(world.slack.messages)
    for options in runs:
        world.check(notify=True, **options)
        world.clock.sleep(60)
    return [each["text"].split("\n")[0].removeprefix("Batch Sentinel ") for each in world.slack.messages[before:]]


def sentinel_of(world):
    return Sentinel(settings.load(None, world.secrets), world.secrets, Catalog(), world.clock)


@pytest.mark.parametrize("state", [None, "state.json"])
def test_a_dead_batch_is_posted_once_whatever_the_lookback_or_account(world, state):
    world.anthropic.add()
    world.openai.add(Script(ending="failed", age=5 * HOUR))
    runs = [{}, {"lookback_hours": 2}, {"account": "anthropic"}, {"account": "openai"}, {"lookback_hours": 72}, {}]
    assert posts(world, *(run | {"state": state} for run in runs)) == ["CRITICAL: 1 new"]


def test_a_run_by_hand_with_a_lookback_of_24_repeats_none_of_five_reported_batches(world):
    world.openai.add(Script(ending="failed"))
    world.openai.add(Script(ending="expired", unrun=4, age=25 * HOUR, duration=24 * HOUR))
    world.openai.add(Script(requests=100, failed=60))
    world.anthropic.add(Script(requests=100, failed=9))
    world.anthropic.add(Script(age=21 * HOUR, duration=None))
    assert posts(world, {}, {"lookback_hours": 24}, {}) == ["CRITICAL: 5 new"]
    assert len(world.check(lookback_hours=24).findings) == 5


def test_a_wider_run_does_not_repeat_what_has_left_the_usual_lookback(world):
    world.openai.add(Script(ending="failed"))
    assert posts(world, {}) == ["CRITICAL: 1 new"]
    world.clock.sleep(100 * HOUR)
    assert posts(world, {}, {}, {"lookback_hours": 200}) == []


@pytest.mark.parametrize(
    "script",
    [Script(age=21 * HOUR, duration=None), Script(requests=100, failed=5), Script(requests=8, failed=4, age=5 * HOUR)],
    ids=["near its deadline", "failed requests", "a pool"],
)
def test_looser_thresholds_neither_recover_nor_forget_nor_swallow_an_alert(world, script):
    world.openai.add(script)
    assert len(posts(world, LOOSE, {}, LOOSE, {}, {"lookback_hours": 2}, {})) == 1


def test_a_problem_that_was_paged_is_not_posted_again_as_a_warning(world):
    world.openai.add(Script(requests=100, failed=5))
    strict = {"critical_failed_request_pct": 3}
    assert posts(world, strict, {}, strict, {}) == ["CRITICAL: 1 new"]


def test_a_pool_is_not_repeated_by_a_run_with_another_lookback(world):
    world.openai.add(Script(requests=8, failed=4))
    assert posts(world, {}, {"lookback_hours": 72}) == ["CRITICAL: 1 new"]
    world.clock.sleep(13 * HOUR)
    assert posts(world, {"lookback_hours": 72}, {}) == []


def test_any_run_reports_a_true_recovery_once(world):
    world.openai.add(Script(age=21 * HOUR, duration=22 * HOUR))
    posts(world, {})
    world.clock.sleep(2 * HOUR)
    assert posts(world, LOOSE, {}) == ["RECOVERED: 1 recovered"]


@pytest.mark.parametrize("other", [LOOSE | {"notify": True}, {}], ids=["a looser run", "a run that sends nothing"])
def test_another_run_moves_no_bookmark_past_an_undelivered_alert(world, other):
    world.openai.add(Script(requests=100, failed=5, age=47 * HOUR))
    world.slack.status = 500
    world.check(state="state.json", notify=True)
    world.slack.status = 200
    world.clock.sleep(5 * HOUR)
    world.check(state="state.json", **other)
    assert posts(world, {"state": "state.json"}) == ["WARNING: 1 new"]


def test_a_run_for_one_account_keeps_the_others_stall_and_outage(world):
    world.account("openai", "down").fail(Fault(status=401), times=None)
    world.openai.add(Script(duration=None, progress=(3, 0)))
    world.anthropic.add()
    assert posts(world, {}, {"account": "anthropic"}) == ["UNREACHABLE: 1 new"]
    world.clock.sleep(10 * HOUR)
    assert posts(world, {"account": "anthropic"}, {}) == ["WARNING: 1 new"]


@pytest.mark.parametrize("state", [None, "state.json"])
def test_settings_with_the_same_account_name_keep_their_own_alerts(world, state):
    for name in ("a", "b"):
        account = world.account("openai", name)
        account.add(Script(id="batch_dead", ending="failed"))
        account.add(Script(duration=None))
        own = world.settings | {"accounts": {"main": world.settings["accounts"][name]}}
        Path(f"{name}.yaml").write_text(json.dumps(own))
    assert posts(world, *({"config": f"{name}.yaml", "state": state} for name in "abab")) == ["CRITICAL: 1 new"] * 2


def test_settings_that_ignore_a_batch_do_not_forget_its_alert(world):
    world.openai.add(Script(ending="failed"))
    ignoring = world.settings | {"pipelines": {"all": {"match": {"account": "openai"}, "ignore": True}}}
    Path("other.yaml").write_text(json.dumps(ignoring))
    runs = [{"state": "s.json"}, {"state": "s.json", "config": "other.yaml"}]
    assert posts(world, *runs, *runs) == ["CRITICAL: 1 new"]


def test_another_account_in_the_settings_repeats_nothing(world):
    world.openai.add(Script(ending="failed"))
    posts(world, {})
    world.anthropic.add()
    assert posts(world, {}) == []


def older_memory(world, name, rule, severity):
    alert = {"scope": "batch", "account": "openai", "name": name, "rule": rule, "severity": severity}
    now = world.clock.now()
    return {"version": 1, "alerts": [alert | {"told_at": now}], "bookmarks": {"openai": {"at": now}}}


def test_memories_by_inputs_in_a_state_file_become_one(world):
    world.openai.add(Script(id="batch_dead", ending="failed"))
    world.openai.add(Script(id="batch_slow", age=17 * HOUR, duration=None))
    memories = {
        "* 48 8 2 10": older_memory(world, "batch_slow", "near_deadline", "WARNING"),
        "openai 2 4 1e-05 10": older_memory(world, "batch_dead", "batch_failed", "CRITICAL"),
    }
    Path("s.json").write_text(json.dumps({"version": 1, "memories": memories}))
    assert posts(world, {"state": "s.json"}, {"state": "s.json", "expiry_warning_hours": 8}) == []
    assert len(json.loads(Path("s.json").read_text())["memories"]) == 1


def test_merged_memories_quiet_what_any_of_them_delivered(world):
    world.openai.add(Script(id="batch_dead", ending="failed"))
    world.openai.add(Script(id="batch_slow", age=21 * HOUR, duration=None))
    alerts = [("batch_slow", "near_deadline", "WARNING"), ("batch_dead", "batch_failed", "CRITICAL")]
    for order in permutations(msgspec.convert(older_memory(world, *each), Memory) for each in alerts):
        assert not sentinel_of(world).run(Thresholds(**LOOSE), None, merged(order), NONE).news


def test_a_full_disk_is_no_wrong_call_and_stops_no_alert(world, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    world.openai.add(Script(ending="failed"))
    monkeypatch.setattr(state_file, "write_atomically", full)
    with pytest.raises(StorageError, match="No space left"):
        world.check(state="state.json", notify=True)
    assert len(world.slack.messages) == 1


def test_without_a_usable_state_folder_the_alert_goes_out_with_a_note(world):
    world.openai.add(Script(ending="failed"))
    Path(os.environ["XDG_STATE_HOME"]).touch()
    assert "Alerts will repeat" in world.check(notify=True).notes[0]
    assert (len(world.slack.messages), world.check().status) == (1, "CRITICAL")


@pytest.mark.parametrize("state", [None, Path("state.json")])
def test_a_repaired_batch_stops_alerting_and_does_not_recover(world, state):
    batch = world.openai.add(Script(ending="failed"))
    posts(world, {"state": state})
    repaired = {batch.id: Acknowledgement("Replaced", world.clock.now(), world.clock.now() + HOUR)}
    for notify in (False, True):
        report = check_locally(sentinel_of(world), Thresholds(), None, state, notify=notify, repaired=repaired)
        assert (report.status, len(world.slack.messages)) == ("HEALTHY", 1)


def test_the_only_accounts_missing_key_is_a_finding_in_a_flow_and_a_wrong_call_locally(world):
    world.openai.add()
    del world.secrets["OPENAI_API_KEY"]
    report = sentinel_of(world).run(Thresholds(), None, EMPTY, NONE).report
    assert (report.status, report.findings[0].rule) == ("UNREACHABLE", "key_missing")
    with pytest.raises(UsageError, match="has no key"):
        world.check()
