from pathlib import Path

import pytest

from batch_sentinel import UsageError, jq_process, shipped
from batch_sentinel.examples import run_cases
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sandbox import Script

COMPLETED = (shipped.CONTRACTS / "openai.batch.completed.yaml").read_text()
OWN = """\
format: 1
id: acme.nightly
version: 1.0.0
proves: The batch is the nightly job's.
extends: openai.batch.results_usable
conditions:
  - id: is_nightly
    meaning: Its metadata names the job.
    path: $observed.batch_readback.metadata.job
    operator: eq
    expected: nightly
    evidence: batch_readback
"""


def save(tmp_path, name, text):
    folder = tmp_path / "batch-sentinel-contracts"
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.yaml").write_text(text)
    return folder


@pytest.mark.parametrize("name", Catalog().files)
def test_every_shipped_file_has_example_cases_and_they_pass(name):
    results = list(run_cases(Catalog(), name))
    assert len(results) >= 3, f"Write at least 3 cases in contracts/cases/{name}.yaml."
    assert [result for result in results if result.problem] == []


@pytest.mark.parametrize("provider", PROVIDERS.values(), ids=PROVIDERS)
def test_every_provider_has_a_contract_for_each_level(provider):
    assert list(provider.contracts) == ["stopped", "succeeded", "usable"]
    assert {Catalog().judge(name).provider for name in provider.contracts.values()} == {provider}


@pytest.mark.parametrize(
    ("name", "rules", "timing"),
    [
        (
            "openai.batch.completed",
            "batch_on_wrong_input_file batch_on_wrong_endpoint batch_predates_operation terminal_failure cancelled "
            "still_running batch_present batch_status_completed batch_input_file_matches batch_created_in_window "
            "batch_completed_event",
            (1000, 30_000, 2, 900_000, 120, 93_600_000, 60_000),
        ),
        (
            "anthropic.message_batch.ended",
            "batch_predates_operation batch_completed_more_requests_than_intent batch_processing_count_exceeds_intent "
            "still_processing batch_present batch_no_request_still_processing batch_ended_in_window "
            "batch_created_in_window",
            (1000, 5000, 2, 60_000, 40, 90_000_000, 20_000),
        ),
    ],
)
def test_the_two_strict_contracts_keep_their_ids_and_numbers(name, rules, timing):
    contract = Catalog().judge(name).contract
    its = contract.timing
    assert [rule.id for rule in contract.rules if not rule.optional] == rules.split()
    assert (its.initial_delay_ms, its.poll_interval_ms, its.backoff.factor, its.backoff.max_ms) == timing[:4]
    assert (its.max_attempts, its.timeout_ms, its.stale_read_window_ms) == timing[4:]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (
            "    meaning: Its",
            "    meening: x\n    meaning: Its",
            r":8: conditions\[is_nightly\]\.meening: this key is unknown",
        ),
        ("operator: eq", "operator: equals", r":10: .*operator: 'equals' is not an operator\. Choose from: eq"),
        ("evidence: batch_readback", "evidence: logs", r":12: .*'logs' is not a channel of this contract"),
        ("evidence: batch_readback", "evidence: results", r":12: .*does not read \$observed\.results"),
        ("batch_readback.metadata", "readback.metadata", r":9: .*'readback' is not a channel"),
        ("metadata.job", "metadata.job | lenght", r":9: .*does not compile: lenght/0 is not defined"),
        ("metadata.job", "metadata.job) , (1", r":9: .*does not compile"),
        ("$observed.batch_readback.metadata.job", "$action.result.id", r":9: .*reads no evidence"),
        ("expected: nightly", "expected: $input.job", r":11: .*'job' is not a field of \$input"),
        ("expected: nightly", "expected: null", r":11: .*always unknown"),
        ("operator: eq", "operator: gte", r":11: .*gte needs a number"),
        ("operator: eq", "operator: in", r":11: .*in needs a list"),
        ("conditions:", "evidence: {minimum_level: E3}\nconditions:", "can never reach this level"),
        ("conditions:", "evidence: {channels: [{id: batch, level: E3}]}\nconditions:", "this channel has level E2"),
        ("conditions:", "without: [resource_id]\nconditions:", "one strategy must be required"),
        ("conditions:", "without: [batch_presnt]\nconditions:", r":6: without: there is no rule or channel"),
        ("results_usable", "results_usabel", r":5: extends: .*Did you mean 'openai.batch.results_usable'"),
        ("openai.batch.results_usable", "acme.nightly", "extends itself"),
        ("id: acme.nightly", "id: acme.daily", "name the file acme.daily.yaml"),
        ("batch_readback.metadata.job", "batch_readback.id + $observed.batch.metdata", "batch has no 'metdata'"),
        ("batch_readback.metadata.job", "batch_readback.metdata.job", "has no 'metdata'. Did you mean 'metadata'"),
        ("batch_readback.metadata.job", "batch_readback | .request_counts.faild", "Did you mean 'failed'"),
        ("format: 1", "format: 2", r":1: format: "),
    ],
)
def test_a_faulty_contract_is_refused_on_load_with_its_file_and_line(old, new, complaint, tmp_path):
    with pytest.raises(UsageError, match=complaint) as refusal:
        Catalog(save(tmp_path, "acme.nightly", OWN.replace(old, new))).judge("acme.nightly")
    assert "acme.nightly.yaml:" in str(refusal.value) or "correlation" in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            COMPLETED[: COMPLETED.index("\nconditions:")] + COMPLETED[COMPLETED.index("\ncontradictions:") :],
            "at least one",
        ),
        (COMPLETED.replace("id: batch_completed_events", "id: invoices"), "openai has no channel 'invoices'"),
        (COMPLETED.replace("id: batch_status_completed", "id: batch_present"), "used twice"),
    ],
    ids=["no condition", "unknown channel", "repeated id"],
)
def test_a_whole_contract_is_linted_too(text, complaint, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UsageError, match=rf"mine\.yaml:\d+: .*{complaint}"):
        Catalog().judge("mine.yaml")


def test_the_hash_follows_the_meaning_and_not_the_layout(tmp_path):
    def hash_of(text):
        return Catalog(save(tmp_path, "acme.nightly", text)).judge("acme.nightly").hash

    assert hash_of(OWN) == hash_of("\ufeff# A comment\r\n" + OWN.replace("\n", "\r\n\r\n"))
    assert hash_of(OWN) != hash_of(OWN.replace("expected: nightly", "expected: daily"))


@pytest.mark.parametrize(
    ("metadata", "verdict"), [({"job": "nightly"}, "VERIFIED"), ({"job": "trial"}, "FAILED"), (None, "UNVERIFIABLE")]
)
def test_a_users_contract_is_found_beside_the_settings(metadata, verdict, world, tmp_path):
    save(tmp_path, "acme.nightly", OWN)
    save(tmp_path, "acme.broken", "[")
    assert world.verify(world.openai.add(Script(metadata=metadata)), contract="acme.nightly").verdict == verdict


def test_a_users_file_may_not_pose_as_a_shipped_contract(tmp_path):
    with pytest.raises(UsageError, match="has the id of a shipped file"):
        Catalog(save(tmp_path, "openai.batch.completed", COMPLETED))


def test_conditions_that_were_all_left_unchecked_verify_nothing(world, tmp_path):
    others = "batch_present, batch_status_completed, batch_result_file_present"
    save(
        tmp_path,
        "lax",
        f"format: 1\nid: lax\nversion: 1.0.0\nproves: x\nextends: openai.batch.results_ready\nwithout: [{others}]",
    )
    verdict = world.verify(world.openai.add(), contract="lax")
    assert (verdict.verdict, verdict.reason) == ("UNVERIFIABLE", "not_enough_evidence")


HEALTH = """\
format: 1
id: acme.health
version: 1.0.0
without: [batch_empty]
rules:
  - {id: batch_expired, severity: WARNING}
  - id: too_large
    severity: WARNING
    when: [{path: $observed.batch.total, operator: gt, expected: 5000}]
    message: "It has {total:count} requests."
    advice: Split it.
"""


def test_a_users_health_file_does_not_fail_the_shipped_cases(tmp_path):
    results = run_cases(Catalog(save(tmp_path, "acme.health", HEALTH)), "sentinel.health")
    assert {result.problem for result in results} == {None}


def test_a_users_health_file_adds_changes_and_removes_rules(world, tmp_path):
    save(tmp_path, "acme.health", HEALTH)
    for script in (Script(requests=6000), Script(ending="expired", unrun=5), Script(requests=0)):
        world.openai.add(script)
    report = world.check()
    assert (report.status, sorted(finding.rule for finding in report.findings)) == (
        "WARNING",
        ["batch_expired", "too_large"],
    )
    assert "It has 6,000 requests." in [finding.message for finding in report.findings]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("batch.total", "batch.totl", r":9: .*a batch has no 'totl'. Did you mean 'total'"),
        ("{total:count}", "{size}", r":10: .*there is no fact 'size'"),
        ("{total:count}", "{total:huge}", "there is no format 'huge'"),
        ("batch.total", "batch.outcome", "a batch has no 'outcome'"),
        ("operator: gt", "operator: above", "is not an operator"),
    ],
)
def test_a_faulty_health_rule_stops_the_sentinel_rather_than_never_firing(old, new, complaint, world, tmp_path):
    save(tmp_path, "acme.health", HEALTH.replace(old, new))
    world.openai.add()
    with pytest.raises(UsageError, match=complaint):
        world.check()


def test_in_a_group_a_warning_never_hides_a_critical_finding(world, tmp_path):
    save(
        tmp_path, "acme.health", HEALTH.replace("batch_expired, severity: WARNING", "near_deadline, severity: CRITICAL")
    )
    world.openai.add(Script(phase="validating", age=22 * 3600, duration=None))
    assert [(each.rule, each.severity) for each in world.check().findings] == [("near_deadline", "CRITICAL")]


def test_misnamed_health_rules_are_refused_and_a_contract_about_health_is_not(world, tmp_path):
    world.openai.add()
    save(tmp_path, "patient_health", OWN.replace("acme.nightly", "patient_health"))
    assert world.check()
    save(tmp_path, "acme-health", HEALTH)
    with pytest.raises(UsageError, match=r"acme-health\.yaml contains health rules"):
        world.check()


def test_the_shipped_health_rules_start_no_jq_which_would_cost_a_call_for_each_batch(world, monkeypatch):
    monkeypatch.delattr(jq_process, "evaluate_json")
    for script in (Script(), Script(duration=None), Script(patch={"request_counts": None})):
        world.openai.add(script)
    assert [finding.rule for finding in world.check().findings] == ["counts_missing"]


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ("results.counts.truncatd", "Did you mean 'truncated'"),
        ("results.tokens.total", "results has no 'total'"),
        ("results.zebra", "results has no 'zebra'"),
        ("batch_readback.zebra", 'write ["zebra"]'),
        ('batch_readback["zebra"]', None),
        ("batch_readback.metadata.zebra", None),
        ("results.counts.unknown_id", None),
    ],
)
def test_contract_test_finds_a_path_that_leads_nowhere_without_any_case(command, path, complaint):
    channel = path.replace("[", ".").partition(".")[0]
    rule = f"{{id: own, meaning: Ours., path: '$observed.{path}', operator: eq, expected: 0, evidence: {channel}}}"
    head = "format: 1\nid: own\nversion: 1.0.0\nproves: Ours.\nextends: openai.batch.results_usable"
    Path("own.yaml").write_text(f"{head}\nconditions: [{rule}]")
    done = command("contract", "test", "own.yaml")
    assert (done.status, (complaint or "it loads") in done.out) == (2 if complaint else 0, True)
