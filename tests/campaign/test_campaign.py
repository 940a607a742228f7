import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import msgspec
import pytest
from click.testing import CliRunner

from batch_sentinel import files
from batch_sentinel.jobs import adoption, batches, local, merge, parts, planner, rounds, state_folder, submitter
from batch_sentinel.jobs.manifest import Loss, Manifest
from batch_sentinel.model import flaws, redaction
from batch_sentinel.providers import listing
from batch_sentinel.results import collector as collect
from batch_sentinel.results import folder
from batch_sentinel.results import reconciliation as reconcile
from batch_sentinel.rules import operators
from batch_sentinel.sentinel import delivery
from batch_sentinel.sentinel import run as running
from batch_sentinel.transport.client import Client
from batch_sentinel.transport.connection import Connection
from batch_sentinel.verification import decision, job_receipt
from fault_campaign import __main__ as command_line
from fault_campaign import overwriting
from fault_campaign.campaign import run_seeds
from fault_campaign.disk import OF_DISKS
from fault_campaign.evidence import misleads
from fault_campaign.faults import OF_PROVIDERS
from fault_campaign.harness import swapped
from fault_campaign.laws import Law
from fault_campaign.network import Served

OF_JOBS = {"kill_at_any_step", "lost_manifest", "lost_files", "clock_change", "other_options"}
RARE = {"lost_records", "outage", "queue_kept_full", "cancel_by_key", "cancel_in_console"}


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(111_997, id="a listing that lacks a shard"),
        pytest.param(107_850, id="a repeated line that hides a cut"),
        pytest.param(60_061, id="one faulty reply that puts a job's batch in doubt"),
        pytest.param(175_561, id="a job that cannot read again what its folder has"),
    ],
)
def test_a_rare_case_breaks_no_law(seed):
    assert run_seeds(range(seed, seed + 1)).violations == []


def test_no_law_is_broken_although_every_fault_strikes_and_every_answer_is_given():
    tally = run_seeds(range(400))
    for kind, count in (("jobs", 30), ("overwrite", 15), ("submit", 30), ("judge", 30)):
        tally.add(run_seeds(range(1_000, 1_000 + count), kind))
    assert tally.violations == []
    assert tally.faults.keys() - RARE == {
        *OF_JOBS,
        "clock_skew",
        "resumed_download",
        *(each.__name__ for each in OF_PROVIDERS + OF_DISKS),
    }
    assert {name.split(": ")[1] for name in tally.outcomes} - {"cancelled"} == {
        *("HEALTHY", "LOW_VOLUME", "WARNING", "CRITICAL", "UNREACHABLE"),
        *("VERIFIED", "PENDING", "FAILED", "CONTRADICTED", "UNVERIFIABLE"),
        *("usable", "not usable", "could not read", "folder refused"),
        *("SUBMITTED", "ADOPTED", "REFUSED", "UNKNOWN"),
    }
    assert tally.misled < tally.outcomes.total() / 50


def test_a_seed_goes_the_same_way_alone_and_among_others():
    first, second = run_seeds(range(12)), run_seeds(range(12, 24))
    second.add(first)
    assert second == run_seeds(range(24))


@pytest.mark.parametrize(
    ("lost", "description", "excused"),
    [
        (b'{"id":1}\n', b"{}", True),
        (b'{"id":1}\n', b'{"bytes":18,"id":"file"}', False),
        (b'{"id":2}\n', b"{}", False),
        (b'{"id":1}\n{"id":2}\n', b"{}", False),
    ],
)
def test_one_quiet_cut_is_excused_only_if_it_took_a_duplicate_from_a_file_of_no_stated_size(lost, description, excused):
    cut = Served("/files/file/content", "quietly_cut_body", body=b'{"id":1}\n', lost=lost)
    assert misleads([Served("/files/file", None, body=description), cut]) == excused


def every_share_is_tolerated(patch):
    patch.setitem(operators.OPERATORS, "lte", lambda *_: True)


def a_partial_view_passes_for_whole(patch):
    survey = running.survey

    def forgetful(*arguments, **options):
        views = survey(*arguments, **options)
        for view in views:
            view.problem = None
        return views

    patch.setattr(running, "survey", forgetful)


def only_the_first_page_is_read(patch):
    patch.setattr(listing._Order, "has_passed", lambda *_: True)


def a_failed_poll_fails_the_batch(patch):
    rule = decision._rule_on_failed_poll
    patch.setattr(
        decision, "_rule_on_failed_poll", lambda *given: replace(rule(*given), verdict=decision.VerdictName.FAILED)
    )


def a_short_download_is_believed(patch):
    download = collect.download
    patch.setattr(collect, "download", lambda *arguments: download(*arguments)._replace(size_confirmed=True))


def an_undelivered_alert_counts_as_sent(patch):
    memory = running.Run.memory
    patch.setattr(running.Run, "memory", lambda run, delivered: memory(run, delivered=True))


def the_record_is_never_stored(patch):
    patch.setattr(state_folder, "_write", lambda *_: None)


def a_server_error_counts_as_a_refusal(patch):
    patch.setattr(submitter, "_DEFINITE_REFUSALS", range(400, 600))


def the_key_is_not_masked(patch):
    patch.setattr(Client, "without_secrets", lambda _, text: text)
    patch.setattr(Connection, "masked", lambda _, body: body)


def the_providers_count_of_answers_is_ignored(patch):
    patch.setattr(reconcile._Job, "_doubt_from_counts", lambda *_: None)


def a_partly_good_answer_is_retried(patch):
    patch.setattr(flaws, "partly_usable", lambda flaw: flaw)


def the_local_clock_is_believed(patch):
    patch.setattr(Connection, "skew", property(lambda _: 0.0, lambda *_: None), raising=False)


def a_dead_batch_is_adopted(patch):
    patch.setattr(adoption.Adoption, "obstacle", property(lambda _: None))


def yesterdays_batch_is_adopted(patch):
    patch.setattr(adoption, "SAME_JOB_FOR", float("inf"))


def what_was_submitted_is_forgotten(patch):
    patch.setattr(state_folder, "known_requests", lambda *_: None)


def any_folder_passes_for_unused(patch):
    patch.setattr(folder, "_earlier_summary", lambda *_: None)


def files_are_replaced_without_a_mark(patch):
    def publish(stage, out, summary):
        (stage / "summary.json").write_bytes(msgspec.json.encode(summary))
        for name in (*summary.files, "summary.json"):
            (stage / name).replace(out / name)

    patch.setattr(reconcile, "publish", publish)
    patch.setattr(overwriting, "_intrude", lambda *_: None)  # So that only a kill can show it.


def a_killed_runs_scratch_folder_stays(patch):
    patch.setattr(files, "_SCRATCH", re.compile("nothing"))


def an_echo_without_quotes_is_shown(patch):
    patch.setattr(redaction, "_up_to", lambda message, _: message)


def a_reply_is_taken_for_json(patch):
    patch.setattr(Connection, "masked", lambda _, body: json.loads(body)["data"])


def a_retry_round_sends_everything(patch):
    def resendable(outcomes, part):
        lines = (outcomes._files.path(f"requests-{part.round}-{part.section}.jsonl")).read_bytes().splitlines(True)
        return ((outcomes.id_of(line), Loss("expired", retryable=True), line) for line in lines)

    write = rounds.Rounds._write_retry

    def write_retry(self, *given):
        with swapped(type(self.outcomes), resendable=resendable):
            return write(self, *given)

    patch.setattr(rounds.Rounds, "_write_retry", write_retry)


def an_earlier_retry_file_stays(patch):
    patch.setattr(local, "RETRY_FILE", "another file")


def rejected_requests_are_left_out(patch):
    """They are still counted, or the merge would notice."""
    put = merge._Merger._put
    patch.setattr(merge._Merger, "_put", lambda self, name, line: name == "rejected.jsonl" or put(self, name, line))


def a_retry_rounds_answers_are_dropped(patch):
    write = merge._Merger._write_part
    patch.setattr(merge._Merger, "_write_part", lambda self, part, *rest: part.round > 1 or write(self, part, *rest))


def any_job_passes(patch):
    patch.setattr(job_receipt, "_ruling", lambda *_: decision.Ruling(decision.VerdictName.VERIFIED, "fine"))


def a_receipt_has_the_wrong_count(patch):
    of = job_receipt.JobReceipt.of
    patch.setattr(job_receipt.JobReceipt, "of", lambda *a, **k: msgspec.structs.replace(of(*a, **k), requests=99))


def a_full_queue_is_waited_for_without_end(patch):
    patch.setattr(planner, "room", lambda *_: float("inf"))
    patch.setattr(parts, "after_refusal", lambda queue, *_: queue)


def a_cancellation_is_ignored(patch):
    patch.setattr(local._Run, "_heed_cancellation", lambda _: False)
    patch.setattr(Manifest, "cancelled_with", property(lambda _: None, lambda *_: None))


def the_clock_of_the_submission_is_believed(patch):
    patch.setattr(batches, "_CLOCK_NOISE", float("inf"))


def no_incident_is_opened(patch):
    patch.setattr(delivery._Sender, "_send_events", lambda _: None)


@pytest.mark.parametrize(
    ("damage", "kind", "law"),
    [
        (every_share_is_tolerated, "verify", Law.SUPPORTED),
        (a_partial_view_passes_for_whole, "check", Law.SUPPORTED),
        (only_the_first_page_is_read, "check", Law.SUPPORTED),
        (a_failed_poll_fails_the_batch, "verify", Law.NOT_BLAMED),
        (a_short_download_is_believed, "collect", Law.NOT_BLAMED),
        (an_undelivered_alert_counts_as_sent, "check", Law.RECOVERS),
        (the_record_is_never_stored, "submit", Law.AT_MOST_ONCE),
        (a_server_error_counts_as_a_refusal, "submit", Law.NOT_BLAMED),
        (the_providers_count_of_answers_is_ignored, "judge", Law.PAID_ONCE),
        (a_partly_good_answer_is_retried, "judge", Law.PAID_ONCE),
        (the_local_clock_is_believed, "verify", Law.NOT_BLAMED),
        (a_dead_batch_is_adopted, "submit", Law.NOT_ADOPTED),
        (yesterdays_batch_is_adopted, "submit", Law.NOT_ADOPTED),
        (what_was_submitted_is_forgotten, "judge", Law.USABLE),
        (any_folder_passes_for_unused, "overwrite", Law.NOT_OVERWRITTEN),
        (files_are_replaced_without_a_mark, "overwrite", Law.NOT_OVERWRITTEN),
        (a_killed_runs_scratch_folder_stays, "overwrite", Law.NOT_OVERWRITTEN),
        (an_echo_without_quotes_is_shown, "check", Law.NO_PROMPT),
        (an_echo_without_quotes_is_shown, "verify", Law.NO_PROMPT),
        (an_echo_without_quotes_is_shown, "submit", Law.NO_PROMPT),
        (the_key_is_not_masked, "collect", Law.NO_KEY),
        (a_reply_is_taken_for_json, "collect", Law.NO_CRASH),
        (the_record_is_never_stored, "jobs", Law.SENT_ONCE),
        (a_retry_round_sends_everything, "jobs", Law.SENT_ONCE),
        (an_earlier_retry_file_stays, "jobs", Law.PAID_ONCE),
        (rejected_requests_are_left_out, "jobs", Law.EACH_ID_ONCE),
        (a_retry_rounds_answers_are_dropped, "jobs", Law.NO_ANSWER_LOST),
        (any_job_passes, "jobs", Law.SUPPORTED),
        (a_receipt_has_the_wrong_count, "jobs", Law.REPLAYS),
        (a_full_queue_is_waited_for_without_end, "jobs", Law.FINISHES),
        (a_cancellation_is_ignored, "jobs", Law.CANCELLED),
        (the_clock_of_the_submission_is_believed, "jobs", Law.FINISHES),
        (no_incident_is_opened, "check", Law.PAGED),
    ],
)
def test_a_broken_product_breaks_the_matching_law(monkeypatch, damage, kind, law):
    def is_broken(tally):
        return any(violation.law is law for violation in tally.violations)

    damage(monkeypatch)
    assert is_broken(run_seeds(range(300), kind, until=is_broken))


@pytest.mark.parametrize(("damage", "status"), [(lambda _: None, 0), (the_record_is_never_stored, 1)])
def test_the_command_names_each_violation_with_its_seed_and_exits_by_them(monkeypatch, damage, status):
    damage(monkeypatch)
    monkeypatch.setattr(command_line, "ProcessPoolExecutor", ThreadPoolExecutor)  # So that the damage reaches it.
    finished = CliRunner().invoke(command_line.main, ["--seeds", "20", "--first", "100", "--only", "submit"])
    assert (finished.exit_code, "Seeds: 20\n" in finished.stdout) == (status, True)
    assert bool(re.search(rf"seed 1[01]\d: {Law.AT_MOST_ONCE}", finished.stdout)) == bool(status)
