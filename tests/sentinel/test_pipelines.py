import pytest

from batch_sentinel.sandbox import Fault, Script

HOUR = 3600
NIGHTLY = {"metadata": {"job": "night*"}}


def nightly(**script):
    return Script(metadata={"job": "nightly"}, **script)


@pytest.mark.parametrize(
    ("match", "matched"),
    [
        ({"account": "openai"}, True),
        ({"account": "anthropic"}, False),
        ({"endpoint": "/chat/completions"}, True),
        ({"endpoint": "/v1/embeddings"}, False),
        ({"model": "gpt-5*"}, True),
        ({"model": "gpt-4*"}, False),
        ({"min_requests": 10, "max_requests": 10}, True),
        ({"min_requests": 11}, False),
        ({"max_requests": 9}, False),
        (NIGHTLY, True),
        ({"metadata": {"team": "*"}}, False),
        (NIGHTLY | {"model": "o3"}, False),
    ],
)
def test_an_ignore_rule_takes_the_batches_that_it_matches(world, match, matched):
    world.anthropic.add()
    world.openai.add(nightly(failed=10))
    world.configure(pipelines={"trials": {"match": match, "ignore": True}})
    assert world.check().status == ("HEALTHY" if matched else "CRITICAL")


def test_a_batch_that_failed_validation_has_no_size_and_is_not_ignored_as_small(world):
    world.openai.add(Script(ending="failed", patch={"request_counts": {"total": 0, "completed": 0, "failed": 0}}))
    world.configure(pipelines={"trials": {"match": {"max_requests": 20}, "ignore": True}})
    assert world.check().status == "CRITICAL"


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        ({}, "CRITICAL"),
        ({"critical_failed_request_pct": 50}, "WARNING"),
        ({"warning_failed_request_pct": 30, "critical_failed_request_pct": 50}, "HEALTHY"),
        ({"max_severity": "WARNING"}, "WARNING"),
    ],
)
def test_a_pipeline_has_limits_and_a_pool_of_its_own(world, limits, status):
    world.openai.add(nightly(requests=100, failed=20))
    world.openai.add()
    world.configure(pipelines={"nightly": {"match": NIGHTLY, **limits}, "rest": {"match": {"account": "openai"}}})
    report = world.check()
    assert report.status == status
    assert {finding.pipeline for finding in report.findings} <= {"nightly"}


def test_a_job_that_never_submitted_is_noticed_and_its_return_too(world):
    world.openai.add(nightly(id="batch_1", age=25 * HOUR))
    world.configure(pipelines={"nightly": {"match": NIGHTLY, "expected_every_hours": 26}})
    assert world.check(state="state.json", notify=True).status == "HEALTHY"
    world.clock.sleep(2 * HOUR)
    world.openai.add()
    (finding,) = world.check(state="state.json", notify=True).findings
    assert finding.message == "A batch is expected at least every 26 h, and the last was batch_1, 27 h ago."
    world.openai.add(nightly())
    world.check(state="state.json", notify=True)
    assert [message["text"].split(":")[0] for message in world.slack.messages] == [
        "Batch Sentinel CRITICAL",
        "Batch Sentinel RECOVERED",
    ]


def test_a_job_is_not_called_silent_by_a_run_that_could_not_see_it(world):
    world.anthropic.add()
    world.openai.fail(Fault(status=401))
    world.configure(pipelines={"nightly": {"match": NIGHTLY, "expected_every_hours": 26}})
    assert [finding.rule for finding in world.check().findings] == ["key_rejected"]
    assert world.check(account="anthropic").findings == []
    assert [finding.rule for finding in world.check().findings] == ["pipeline_silent"]


def test_a_monthly_job_is_looked_for_beyond_the_lookback(world):
    world.openai.add(nightly(age=29 * 24 * HOUR))
    for age in range(150):
        world.openai.add(Script(age=15 * 24 * HOUR + age))
    world.configure(pipelines={"monthly": {"match": NIGHTLY, "expected_every_hours": 31 * 24}})
    assert world.check().findings == []


@pytest.mark.parametrize(
    ("script", "team_status", "to_team", "to_main"),
    [
        (nightly(requests=100, failed=5), 200, 1, 0),
        (nightly(ending="failed"), 200, 1, 1),
        (nightly(requests=100, failed=5), 500, 0, 1),
        (Script(requests=100, failed=5), 200, 0, 1),
    ],
    ids=["a warning goes to the team", "a page goes to both", "an outage falls back", "others are not the team's"],
)
def test_a_pipelines_own_slack(world, script, team_status, to_team, to_main):
    team = world.sandbox.receiver("team")
    team.status, world.secrets["TEAM_SLACK"] = team_status, team.url
    world.openai.add(script)
    world.configure(pipelines={"nightly": {"match": NIGHTLY, "slack": {"secret": "TEAM_SLACK"}}})
    for _ in range(2):
        world.check(state="state.json", notify=True)
    assert (len(team.messages), len(world.slack.messages)) == (to_team, to_main)


def test_with_no_other_slack_a_pipelines_alert_waits_for_its_own(world):
    team = world.sandbox.receiver("team")
    team.status, world.secrets["TEAM_SLACK"] = 500, team.url
    world.openai.add(nightly(ending="failed"))
    world.configure(slack=None, pipelines={"nightly": {"match": NIGHTLY, "slack": {"secret": "TEAM_SLACK"}}})
    world.check(state="state.json")
    world.check(state="state.json", notify=True)
    team.status = 200
    for _ in range(2):
        world.check(state="state.json", notify=True)
    assert len(team.messages) == 1


def test_an_experiment_does_not_stand_in_for_a_job_and_a_batch_of_no_size_yet_does(world):
    job = {"match": {"endpoint": "/v1/chat/completions", "min_requests": 5}, "expected_every_hours": 26}
    world.configure(pipelines={"trials": {"match": {"metadata": {"trial": "*"}}, "ignore": True}, "job": job})
    world.openai.add(Script(metadata={"trial": "1"}))
    assert [finding.rule for finding in world.check().findings] == ["pipeline_silent"]
    world.openai.add(Script(phase="validating", duration=None))
    assert world.check().findings == []


def test_while_the_main_slack_is_down_a_pipelines_own_gets_a_page_once(world):
    team = world.sandbox.receiver("team")
    world.secrets["TEAM_SLACK"] = team.url
    world.openai.add(nightly(ending="failed"))
    world.configure(pipelines={"nightly": {"match": NIGHTLY, "slack": {"secret": "TEAM_SLACK"}}})
    for world.slack.status in (500, 500, 500, 200, 200):
        world.check(notify=True)
        world.clock.sleep(7 * HOUR)
    assert len(team.messages) == 1
    assert [message["text"].split("\n")[0] for message in world.slack.messages] == ["Batch Sentinel CRITICAL: 1 new"]


def test_a_pipeline_without_a_match_owns_the_batches_with_its_label_and_no_others(world):
    ids = [
        world.openai.add(Script(ending="failed", metadata=each)).id for each in ({"pipeline": "own"}, {"pipeline": "x"})
    ]
    expected = {"expected_every_hours": 5}
    world.configure(pipelines={"all": {"match": {"account": "openai"}}, "own": expected, "silent": {**expected}})
    found = {(each.batch_id, each.pipeline) for each in world.check().findings}
    assert found == {(ids[0], "own"), (ids[1], "all"), (None, "silent")}
