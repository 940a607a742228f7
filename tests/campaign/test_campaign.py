import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from click.testing import CliRunner

from batch_sentinel.providers import listing
from batch_sentinel.providers.http import Connection
from batch_sentinel.results import collect
from batch_sentinel.rules import operators
from batch_sentinel.sentinel import running
from batch_sentinel.submission import state_folder, submitter
from batch_sentinel.verification import decision
from fault_campaign import __main__ as command_line
from fault_campaign.campaign import KINDS, run_seeds
from fault_campaign.faults import OF_PROVIDERS
from fault_campaign.laws import Law

NAMES = [name for name, _, _ in KINDS]


def seeds_of(kind, count):
    return range(NAMES.index(kind), count * len(KINDS), len(KINDS))


def test_no_law_is_broken_although_every_fault_strikes_and_every_answer_is_given():
    tally = run_seeds(range(400))
    assert tally.violations == []
    assert tally.faults.keys() == {"clock_skew", *(fault.__name__ for fault in OF_PROVIDERS)}
    assert {name.split(": ")[1] for name in tally.outcomes} == {
        *("HEALTHY", "LOW_VOLUME", "WARNING", "CRITICAL", "UNREACHABLE"),
        *("VERIFIED", "PENDING", "FAILED", "CONTRADICTED", "UNVERIFIABLE"),
        *("usable", "not usable", "could not read"),
        *("SUBMITTED", "ADOPTED", "REFUSED", "UNKNOWN"),
    }
    assert tally.misled < tally.outcomes.total() / 50


def test_a_seed_goes_the_same_way_alone_and_among_others():
    first, second = run_seeds(range(20)), run_seeds(range(20, 40))
    second.add(first)
    assert second == run_seeds(range(40))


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


def a_failed_look_fails_the_batch(patch):
    rule = decision._rule_on_failed_look
    patch.setattr(decision, "_rule_on_failed_look", lambda *given: replace(rule(*given), word=decision.Word.FAILED))


def a_short_download_is_believed(patch):
    download = collect.download
    patch.setattr(collect, "download", lambda *arguments: download(*arguments)._replace(size_confirmed=True))


def an_undelivered_alert_counts_as_told(patch):
    memory = running.Run.memory
    patch.setattr(running.Run, "memory", lambda run, delivered: memory(run, delivered=True))


def the_record_is_never_stored(patch):
    patch.setattr(state_folder, "_write", lambda *_: None)


def a_server_error_counts_as_a_refusal(patch):
    patch.setattr(submitter, "_DEFINITE_REFUSALS", range(400, 600))


def the_key_is_not_masked(patch):
    patch.setattr(Connection, "_without_key", lambda _, text: text)


def a_reply_is_taken_for_json(patch):
    patch.setattr(Connection, "masked", lambda _, body: json.loads(body)["data"])


@pytest.mark.parametrize(
    ("damage", "kind", "law"),
    [
        (every_share_is_tolerated, "verify", Law.SUPPORTED),
        (a_partial_view_passes_for_whole, "check", Law.SUPPORTED),
        (only_the_first_page_is_read, "check", Law.SUPPORTED),
        (a_failed_look_fails_the_batch, "verify", Law.NOT_BLAMED),
        (a_short_download_is_believed, "collect", Law.NOT_BLAMED),
        (an_undelivered_alert_counts_as_told, "check", Law.RECOVERS),
        (the_record_is_never_stored, "submit", Law.AT_MOST_ONCE),
        (a_server_error_counts_as_a_refusal, "submit", Law.AT_MOST_ONCE),
        (the_key_is_not_masked, "collect", Law.NO_KEY),
        (a_reply_is_taken_for_json, "collect", Law.NO_CRASH),
    ],
)
def test_a_broken_product_breaks_the_matching_law(monkeypatch, damage, kind, law):
    damage(monkeypatch)
    seeds = seeds_of(kind, 500)
    shares = (run_seeds(seeds[start : start + 25]) for start in range(0, len(seeds), 25))
    assert any(violation.law is law for tally in shares for violation in tally.violations)


@pytest.mark.parametrize(("damage", "status"), [(lambda _: None, 0), (the_record_is_never_stored, 1)])
def test_the_command_names_each_violation_with_its_seed_and_exits_by_them(monkeypatch, damage, status):
    damage(monkeypatch)
    monkeypatch.setattr(command_line, "ProcessPoolExecutor", ThreadPoolExecutor)  # So that the damage reaches it.
    finished = CliRunner().invoke(command_line.main, ["--seeds", "20", "--first", "100"])
    assert (finished.exit_code, "Seeds: 20\n" in finished.stdout) == (status, True)
    assert bool(re.search(rf"seed 1[01]\d: {Law.AT_MOST_ONCE}", finished.stdout)) == bool(status)
