import pytest

from batch_sentinel.sandbox import Script
from batch_sentinel.settings.pipelines import Thresholds
from lab import timelines

DEFAULT = Thresholds().stall_hours


@pytest.mark.parametrize("shape", timelines.HEALTHY)
def test_batches_that_idle_and_burst_stay_quiet_by_default(shape):
    assert timelines.hours_of_first_warning(shape, DEFAULT, 40) == []


def test_a_lower_setting_would_alarm_on_bursts():
    assert timelines.hours_of_first_warning(timelines.bursts, 4, 40)


def test_a_stuck_batch_is_caught_hours_before_the_deadline_warning():
    hours = timelines.hours_of_first_warning(timelines.stuck, DEFAULT, 40)
    assert (len(hours), max(hours)) == (40, 16)


def test_the_warning_gives_the_progress_and_the_time_left_and_clears_when_the_counts_move(world):
    batch = world.openai.add(Script(requests=1000, duration=None, progress=(300, 0)))
    world.configure(stall_hours=3)
    assert world.check(state="state.json", notify=True).status == "HEALTHY"
    world.clock.sleep(3 * 3600)
    (finding,) = world.check(state="state.json", notify=True).findings
    assert finding.message == "Its counts have not changed for 3 h: 300 of 1,000 requests done, 20 h left."
    batch.patch["request_counts"] = {"total": 1000, "completed": 301, "failed": 0}
    assert world.check(state="state.json", notify=True).news == {"new": 0, "reminders": 0, "recovered": 1}


@pytest.mark.parametrize("provider", ["groq", "xai", "mistral", "anthropic", "gemini", "together", "azure_openai"])
@pytest.mark.parametrize(("hours", "done"), [(50, 0), (50, 1), (5, 0)])
def test_a_running_batch_with_nothing_done_has_not_started_where_counts_move(world, provider, hours, done):
    patch = {"expires_at": world.clock.now() + 86400} if provider == "groq" else {}
    world.account(provider).add(Script(age=hours * 3600, duration=None, progress=(done, 0), patch=patch))
    expected = provider in ("groq", "xai", "mistral") and (hours, done) == (50, 0)
    assert ("not_started" in [finding.rule for finding in world.check().findings]) == expected
