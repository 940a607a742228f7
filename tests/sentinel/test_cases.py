"""Failures that batch users have met, each with the right answer."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batch_sentinel import UsageError
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.providers.account import Account
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.sentinel.assessment import Assessment, Standards
from batch_sentinel.sentinel.facts import health_rules
from batch_sentinel.sentinel.survey import View
from batch_sentinel.settings.pipelines import Thresholds

HOUR = 3600


def found(report):
    return report.status, [(finding.batch_id, finding.rule) for finding in report.findings]


def test_a_failed_batch_on_the_second_page_is_found(world):
    for age in range(100):
        world.openai.add(Script(age=HOUR + age))
    failed = world.openai.add(Script(ending="failed", age=2 * HOUR))
    assert found(world.check()) == ("CRITICAL", [(failed.id, "batch_failed")])


def test_a_good_batch_does_not_hide_a_completed_one_whose_requests_all_failed(world, provider):
    account = world.account(provider)
    account.add(Script(requests=1000))
    bad = account.add(Script(requests=9, failed=9, error_message="Temperature is not supported"))
    report = world.check()
    assert found(report) == ("CRITICAL", [(bad.id, "failed_requests_critical")])
    assert "Most common error (9)" in report.findings[0].message
    assert "Temperature is not supported" in report.findings[0].message
    assert (report.batches, report.completed, report.requests, report.failed_requests) == (2, 2, 1009, 9)


def test_the_finding_stands_when_the_errors_cannot_be_read(world):
    world.openai.add(Script(failed=10))
    world.openai.fail(Fault(status=403), path="files", times=None)
    report = world.check()
    assert (report.status, len(report.findings)) == ("CRITICAL", 1)
    assert report.findings[0].message.endswith("Its errors could not be read.")


@pytest.mark.parametrize(("phase", "hours"), [("validating", 15), ("finalizing", 10), ("cancelling", 30)])
def test_a_batch_that_is_stuck_in_a_phase_is_a_warning(world, phase, hours):
    world.openai.add(Script(phase=phase, age=hours * HOUR, duration=None))
    report = world.check()
    assert report.status == "WARNING"
    assert f"{phase} for {hours} h" in report.findings[0].message


def test_the_time_in_a_phase_is_not_the_batchs_age(world):
    since = int(world.clock.now()) - 600
    world.openai.add(Script(phase="finalizing", age=15 * HOUR, duration=None, patch={"finalizing_at": since}))
    assert world.check().status == "HEALTHY"


@pytest.mark.parametrize("hours", [34, 50, 200])
def test_a_batch_past_its_deadline_is_critical_also_beyond_the_lookback(world, provider, hours):
    late = world.account(provider).add(Script(age=hours * HOUR, duration=None))
    assert found(world.check()) == ("CRITICAL", [(late.id, "past_deadline")])


def test_failures_are_reported_while_the_batch_still_runs(world):
    bad = world.openai.add(Script(requests=10_000, duration=None, progress=(0, 9000)))
    assert found(world.check()) == ("CRITICAL", [(bad.id, "failed_requests_critical")])


def test_a_running_batchs_share_is_over_its_total(world):
    world.openai.add(Script(requests=10_000, duration=None, progress=(10, 10)))
    assert world.check().status == "HEALTHY"


def test_shares_are_not_rounded(world):
    world.openai.add(Script(requests=10_000, failed=9))
    report = world.check(warning_failed_request_pct=0.05)
    assert (report.status, report.failed_pct) == ("WARNING", 0.09)


def test_an_unknown_status_is_a_warning(world, provider):
    odd = world.account(provider).add(Script(patch={"status": "paused", "processing_status": "paused"}))
    assert found(world.check()) == ("WARNING", [(odd.id, "status_unknown")])


def test_an_older_batch_that_expired_within_the_lookback_is_judged(world, provider):
    script = Script(ending="expired", unrun=4, age=24 * HOUR + 60, duration=24 * HOUR)
    expired = world.account(provider).add(script)
    assert found(world.check(lookback_hours=12)) == ("CRITICAL", [(expired.id, "batch_expired")])
    world.clock.sleep(12 * HOUR)
    assert found(world.check(lookback_hours=12)) == ("LOW_VOLUME", [])


@pytest.mark.parametrize(
    "body", [b"<html>Sign in</html>", b"{}", b'{"data": null}', b"[]", b"", b"[" * 100_000], ids=len
)
def test_a_200_that_is_no_listing_makes_the_account_unreachable(world, provider, body):
    world.account(provider).fail(Fault(body=body), times=None)
    assert found(world.check()) == ("UNREACHABLE", [(None, "unreadable_reply")])


def test_a_providers_message_stays_text_in_slack(world):
    message = 'Ligne\ndéjà vue \\ <!channel> <https://a.example|b> *x* & \x1b[2J "q"'
    world.openai.add(Script(ending="failed", error_message=message, metadata={"owner": "<@U123>"}))
    assert world.check(notify=True).notes == []
    (sent,) = world.slack.messages
    assert "Ligne déjà vue \\ &lt;!channel&gt;" in sent["text"]
    assert not set("<>") & set(json.dumps(sent))
    assert "u001b" not in json.dumps(sent)
    assert {block["text"]["type"] for block in sent["blocks"] if "text" in block} == {"plain_text"}


@pytest.mark.parametrize(("window", "status"), [("24h", "WARNING"), ("7d", "HEALTHY")])
def test_without_expires_at_the_deadline_is_the_end_of_the_window(world, window, status):
    world.openai.add(Script(age=22 * HOUR, duration=None, patch={"expires_at": None, "completion_window": window}))
    assert world.check().status == status


def test_a_full_queue_is_no_fault_of_the_file(world):
    world.openai.add(Script(ending="failed", error_code="token_limit_exceeded"))
    report = world.check()
    assert report.status == "CRITICAL"
    assert "Wait for other batches to finish, then resubmit it unchanged" in report.findings[0].next_step


def test_counts_that_move_only_at_the_end_are_no_stall(world):
    world.anthropic.add(Script(age=0, duration=None))
    for _ in range(15):
        assert world.check(state="state.json").status == "HEALTHY"
        world.clock.sleep(HOUR)


def test_a_cancelled_batch_is_counted_and_alerts_nobody(world, provider):
    world.account(provider).add(Script(ending="cancelled", unrun=8))
    report = world.check()
    assert (report.status, report.batches, report.failed_requests) == ("HEALTHY", 1, 0)


def test_errors_that_are_counted_apart_from_a_cancellation_still_count(world):
    batch = world.anthropic.add(Script(requests=1000, failed=900, ending="cancelled", unrun=1))
    assert found(world.check()) == ("CRITICAL", [(batch.id, "failed_requests_critical")])


@pytest.mark.parametrize(("ending", "status"), [("failed", "CRITICAL"), ("completed", "UNREACHABLE")])
def test_a_listing_that_breaks_off_is_judged_as_far_as_it_goes(world, ending, status):
    for age in range(250):
        world.openai.add(Script(age=HOUR + age, ending=ending if age == 150 else "completed"))
    world.openai.fail(Fault(status=500), after=2, times=None)
    report = world.check()
    assert (report.status, report.batches, report.accounts[0].whole) == (status, 200, False)
    assert "Only 200 batches could be read" in report.findings[-1].message


def test_answers_without_an_output_file_are_a_warning_after_a_minute(world):
    batch = world.openai.add(Script(age=630, patch={"output_file_id": None}))
    assert world.check().status == "HEALTHY"
    world.clock.sleep(60)
    assert found(world.check()) == ("WARNING", [(batch.id, "output_missing")])


@pytest.mark.parametrize(
    "item",
    [
        None,
        "text",
        {"id": "batch_odd"},
        {"id": "batch_odd", "status": "completed", "created_at": "soon"},
        {"id": "batch_odd", "status": "completed", "created_at": 1_772_366_000, "request_counts": {"total": "9"}},
        {"id": "batch `x`; rm", "status": "completed", "created_at": 1_772_366_000},
    ],
)
def test_one_malformed_item_is_a_finding_and_the_rest_are_judged(world, item):
    world.openai.add_raw(item)
    world.openai.add(Script(ending="failed"))
    assert [finding.rule for finding in world.check().findings] == ["batch_failed", "unreadable_batch"]


def test_a_small_trial_beside_a_large_good_batch_alerts_nobody(world):
    world.openai.add(Script(requests=5, failed=1))
    world.openai.add(Script(requests=10_000))
    assert found(world.check()) == ("HEALTHY", [])


def test_of_several_accounts_the_worst_wins_and_none_hides_another(world):
    world.account("openai", "quiet")
    assert world.check().status == "LOW_VOLUME"
    world.openai.add()
    assert world.check().status == "HEALTHY"
    world.anthropic.add(Script(age=22 * HOUR, duration=None))
    assert world.check().status == "WARNING"
    world.account("openai", "revoked").key = "another"
    world.account("openai", "keyless")
    del world.secrets["KEYLESS_API_KEY"]
    assert world.check().status == "UNREACHABLE"
    world.openai.add(Script(ending="failed"))
    report = world.check()
    assert [finding.rule for finding in report.findings] == [
        "batch_failed",
        "key_rejected",
        "key_missing",
        "near_deadline",
    ]
    assert [each.status for each in report.accounts] == [
        "LOW_VOLUME",
        "CRITICAL",
        "WARNING",
        "UNREACHABLE",
        "UNREACHABLE",
    ]
    assert world.check(account="anthropic").status == "WARNING"
    assert {call.method for call in world.openai.calls} == {"GET"}


def test_a_message_says_whose_batch_it_is_what_happened_and_what_to_do(world):
    world.openai.add(Script(id="batch_1", ending="expired", unrun=9, model="gpt-5", metadata={"team": "search"}))
    world.check(notify=True)
    assert world.slack.messages[0]["text"] == (
        "Batch Sentinel CRITICAL: 1 new\n\n"
        "CRITICAL: batch_1 (account openai, gpt-5, /v1/chat/completions, team=search) [batch_expired]\n"
        "It expired with no answer to 9 of 10 requests (90%).\n"
        "Next: The finished part is paid for. Collect it, and resubmit only the rest.\n"
        "batch-sentinel collect batch_1 --account openai --out results/batch_1"
    )


def test_a_long_list_is_cut_with_a_count_and_the_worst_comes_first(world):
    for _ in range(200):
        world.openai.add(Script(age=22 * HOUR, duration=None, metadata={f"k{n}" * 30: "<" * 500 for n in range(16)}))
    world.openai.add(Script(id="batch_dead", ending="failed", age=30 * HOUR, error_message="&" * 5000))
    assert world.check(notify=True).notes == []
    blocks = world.slack.messages[0]["blocks"]
    assert blocks[1]["text"]["text"].startswith("CRITICAL: batch_dead")
    assert blocks[-1]["elements"][0]["text"].startswith("And 189 more findings")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"warning_failed_request_pct": 20}, r"\(20\) is above critical_failed_request_pct \(10\)\. Lower"),
        ({"lookback_hours": 0}, "lookback_hours is 0"),
        ({"critical_failed_request_pct": float("nan")}, "critical_failed_request_pct is nan"),
        ({"account": "opnai"}, "no account named 'opnai'. Did you mean 'openai'"),
    ],
)
def test_a_wrong_call_is_refused_before_any_request(world, options, complaint):
    account = world.openai
    with pytest.raises(UsageError, match=complaint):
        world.check(**options)
    assert account.calls == []


NOW = 1_772_366_400
RUNNING = ("validating", "in_progress", "finalizing")
RULES = health_rules(Catalog().health_document())


@st.composite
def listed_batches(draw):
    total = draw(st.sampled_from([0, 3, 8, 100, 10_000]))
    failed, created = draw(st.integers(0, total)), NOW - draw(st.integers(0, 80)) * HOUR
    status = draw(st.sampled_from([*RUNNING, "completed", "completed", "completed", "failed", "expired", "cancelled"]))
    return {
        "status": status,
        "created_at": created,
        "expires_at": created + 24 * HOUR,
        f"{status}_at": min(created + draw(st.integers(0, 24)) * HOUR, NOW),
        "output_file_id": "file-1",
        "request_counts": {"total": total, "completed": total - failed, "failed": failed},
    }


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.lists(listed_batches(), max_size=4), st.sampled_from([2, 25, 50]))
def test_it_is_never_calmer_than_judging_the_pool_alone(listed, warning_line):
    recent = [each for each in listed if each["created_at"] >= NOW - 48 * HOUR]
    counts = [each["request_counts"] for each in recent if each["status"] == "completed"]
    share = sum(each["failed"] for each in counts) * 100 / (sum(each["total"] for each in counts) or 1)
    if share >= 50 or any(each["status"] in ("failed", "expired") for each in recent):
        allowed = {"CRITICAL"}
    elif share >= warning_line or any(
        each["status"] in RUNNING and each["expires_at"] < NOW + 4 * HOUR for each in recent
    ):
        allowed = {"CRITICAL", "WARNING"}
    else:
        allowed = {"CRITICAL", "WARNING", "HEALTHY", *([] if recent else ["LOW_VOLUME"])}
    account = Account(name="a", provider=PROVIDERS["openai"], base_url="", secret_name="", key="")
    view = View(account, [account.provider.describe({"id": f"b{n}", **each}) for n, each in enumerate(listed)])
    lines = Thresholds(warning_failed_request_pct=warning_line, critical_failed_request_pct=50)
    assert Assessment([view], Standards(rules=RULES, thresholds=lines), {}, NOW).report().status in allowed


@pytest.mark.parametrize("vendor", ["gemini", "mistral"])
@pytest.mark.parametrize(("hours", "rules"), [(5, []), (30, ["not_started"])])
def test_a_batch_that_is_still_queued_after_a_day_is_a_warning(world, vendor, hours, rules):
    world.account(vendor).add(Script(phase="queued", duration=None, age=hours * HOUR))
    assert [finding.rule for finding in world.check().findings] == rules
