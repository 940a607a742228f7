import base64
import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel.files import state_folder
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.task import reports
from tests.task.flows import batch_verify, step

HOUR, DAY = 3600, 86_400
# A request of the sandbox takes 20 tokens and gives 10, so each answer costs 10 cents.
PRICES = {"*": {"input": 2500, "output": 5000}}
HOSTILE = '=1+1"><script>alert(1)</script><img src=//x>\x1b[2J{{ 7 }}'


def report(world, **options):
    return batch_sentinel.report(secrets=world.secrets, clock=world.clock, **options)


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def priced(world):
    world.account("openai")
    world.configure(prices=PRICES)
    return world


def test_the_figures_by_pipeline_model_and_day(priced):
    world, triage = priced, {"pipeline": "triage"}
    cut = world.openai.add(Script(requests=100, failed=4, answers={"truncated": 6}, duration=100, metadata=triage))
    clean = world.openai.add(Script(requests=50, age=DAY, duration=300, metadata=triage, model="large"))
    other = world.anthropic.add(Script(requests=10, duration=200))
    world.openai.add(Script(requests=7, duration=None, metadata=triage))
    world.openai.add(Script(age=31 * DAY))
    world.verify(cut), world.verify(clean), world.collect(other)
    made = report(world)
    totals = made.totals
    assert (totals.batches, totals.running, totals.requests, totals.failed_requests) == (4, 1, 167, 10)
    assert (totals.failure_pct, totals.median_seconds, totals.p95_seconds) == (6.25, 200, 300)
    assert (totals.usd, totals.unusable_usd) == (15.6, 0.6)
    assert [(each.code, each.requests) for each in totals.errors] == [("token_limit", 6), ("invalid_request", 4)]
    assert [(each.name, each.usd) for each in made.pipelines] == [("triage", 14.6), (None, 1)]
    assert {each.name: each.usd for each in made.models} == {"gpt-5-mini": 9.6, "large": 5, "claude-haiku-4-5": 1}
    assert [(day.name, day.usd) for day in made.days[-3:]] == [
        ("2026-02-27", 0),
        ("2026-02-28", 5),
        ("2026-03-01", 10.6),
    ]


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_cost_is_unknown_until_the_results_were_read_and_then_counts_once(world, name):
    batch = world.account(name).add(Script(answers={"truncated": 2}))
    world.configure(prices=PRICES)
    before = report(world).totals
    assert (before.usd, before.unusable_usd, before.unpriced_batches) == (None, None, 1)
    world.collect(batch)
    assert report(world).totals.unusable_usd == 0.2
    world.collect(batch, accept="truncated")
    after = report(world).totals
    assert (after.batches, after.usd, after.unusable_usd, after.failure_pct) == (1, 1, 0, 0)


def test_a_sum_that_lacks_a_part_is_a_lower_bound(live_world, command):
    known, _ = live_world.openai.add(), live_world.openai.add(Script(failed=2))
    live_world.configure(prices=PRICES)
    command("verify", known.id)
    totals = command("report", "--json").json["totals"]
    assert (totals["usd"], totals["known_usd"], totals["errors"][0]["code"]) == (None, 1, "unknown")
    said = command("report").out
    assert "2 batches with 20 requests, of which at least 10% failed. Estimated cost: at least $1.00." in said.replace(
        "\n", " "
    )
    assert "≥ $1.00" in said


def test_tokens_in_a_listing_give_a_cost_unless_they_could_hide_a_dearer_tier(world):
    usage = {"input_tokens": 10**7, "output_tokens": 10**6, "input_tokens_details": {"cached_tokens": 10**6}}
    world.clock.sleep(300 * DAY)
    for model in ("gpt-5-mini", "gpt-5.4"):
        world.openai.add(Script(model=model, patch={"usage": usage}))
    tiered, flat = report(world).models
    assert (flat.usd, flat.unusable_usd) == (9 * 0.125 + 0.0125 + 1, None)
    assert (tiered.usd, tiered.known_usd) == (None, pytest.approx(9 * 1.25 + 0.13 + 7.5, abs=0.01))


def test_batches_that_stopped_early_have_their_causes(world):
    world.openai.add(Script(ending="failed", error_code="invalid_json_line"))
    world.openai.add(Script(ending="expired", unrun=4, duration=DAY, age=2 * DAY))
    totals = report(world).totals
    assert [(each.code, each.requests) for each in totals.errors] == [("batch_expired", 4), ("invalid_json_line", 0)]
    assert (totals.failed_batches, totals.unpriced_batches, totals.p95_seconds) == (1, 1, DAY)


def test_counts_that_a_provider_does_not_give_are_unknown_in_every_form(world):
    world.account("together").add()
    made = report(world, out="report.csv")
    assert (made.totals.requests, made.totals.failure_pct, made.totals.uncounted_batches) == (None, None, 1)
    (row,) = rows_of("report.csv")
    assert {row[name] for name in ("requests", "failed_requests", "failure_pct", "usd", "unusable_usd")} == {"unknown"}
    report(world, out="report.html")
    assert "$0" not in Page("report.html").text


def test_an_account_that_is_down_makes_every_form_partial_and_its_records_still_count(live_world, command):
    live_world.configure(prices=PRICES)
    command("verify", live_world.openai.add().id)
    live_world.openai.fail(Fault(status=401), times=None)
    done = command("report", "--json", "--out", "report.csv")
    totals = done.json["totals"]
    assert (done.status, done.json["complete"], totals["usd"], totals["known_usd"]) == (3, False, None, 1)
    assert rows_of("report.csv")[0]["complete"] == "false"
    assert "PARTIAL  The account openai could not be read." in command("report", "--out", "report.html").out
    assert "This report is partial" in Page("report.html").text


def test_the_records_of_another_settings_file_are_left_out(priced):
    priced.verify(priced.openai.add())
    priced.account("openai", "other")
    priced.configure(accounts={"openai": priced.settings["accounts"]["other"]})
    assert report(priced).totals.batches == 0


def test_a_record_that_was_cut_short_costs_only_its_own_batch(priced):
    priced.verify(priced.openai.add())
    (path,) = (state_folder() / "history").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    priced.verify(priced.openai.add())
    made = report(priced)
    assert (made.damaged_records, made.totals.unpriced_batches, made.totals.known_usd) == (1, 1, 1)


def test_a_record_holds_no_message_and_no_key_and_is_not_needed_for_a_verdict(priced):
    priced.verify(priced.openai.add(Script(failed=1, error_message="Question 1 is private")))
    (path,) = (state_folder() / "history").iterdir()
    assert not any(secret in path.read_text() for secret in ("private", priced.openai.key))
    path.unlink()
    path.mkdir()
    assert priced.verify(priced.openai.add())


def test_a_providers_text_stays_text(live_world, command):
    live_world.openai.add(Script(model=HOSTILE, metadata={"pipeline": HOSTILE}, ending="failed", error_code=HOSTILE))
    assert "\x1b" not in command("report").out + command("list").out
    command("report", "--out", "report.html")
    page = Page("report.html")
    assert "<script>alert(1)</script>" in page.text
    assert not page.tags & {"script", "img", "link", "a"}
    assert not page.attributes & {"src", "href"}
    command("report", "--out", "report.csv")
    (row,) = rows_of("report.csv")
    assert {row[name][:5] for name in ("pipeline", "model", "most_common_error")} == {"'=1+1"}


@pytest.mark.parametrize("name", ["report.html", "reports/REPORT.CSV"])
def test_only_an_earlier_report_is_overwritten(live_world, command, name):
    account = live_world.openai
    assert [command("report", "--out", name).status for _ in range(2)] == [0, 0]
    Path(name).write_text("id,text\n")
    calls = len(account.calls)
    assert [command("report", "--out", out).status for out in (name, "report.pdf")] == [64, 64]
    assert (Path(name).read_text(), len(account.calls)) == ("id,text\n", calls)


def test_the_page_stays_small_with_a_pipeline_for_each_batch(world):
    for number in range(300):
        world.openai.add(Script(metadata={"pipeline": f"p{number}"}))
    report(world, out="report.html", since="366d")
    assert "And 200 more" in Page("report.html").text
    assert Path("report.html").stat().st_size < 150_000


def test_the_flows_step_reports_what_the_verifications_step_recorded(priced, capsys):
    batch = priced.openai.add(Script(answers={"refused": 1}, metadata={"pipeline": "triage"}))
    verified = batch_verify(priced, batch)
    assert json.loads(verified["cost"])["usd"] == 1
    assert '"name": "cost.unusable_usd", "type": "counter", "value": 0.1' in capsys.readouterr().out
    values = (verified["history"]["value"], "[]", '"damaged"')
    Path("history").write_bytes(b" ".join(base64.b64encode(value.encode()) for value in values))
    outputs = step(priced, reports.write, "batch-report", inputs={})
    summary = "1 batch with 10 requests, of which 10% failed. Estimated cost: $1.00. Waste: $0.10."
    assert (outputs["brief"], outputs["sent"]["page"]) == (f"COMPLETE: {summary}", False)
    assert f"triage: {summary}" in outputs["sent"]["text"]
    assert "1 record of cost could not be read." in outputs["sent"]["text"]
    assert step(priced, reports.write, "batch-report", inputs={"notify": "false"})["sent"] is None


def test_a_month_has_the_batches_that_were_created_in_it(priced):
    """The clock is at noon on 1 March."""
    for age in (12 * HOUR, 12 * HOUR + 1, 28.5 * DAY, 28.5 * DAY + 1):
        priced.verify(priced.openai.add(Script(age=age)))
    february = report(priced, month="last")
    assert (february.since, february.until) == ("2026-02-01T00:00:00Z", "2026-03-01T00:00:00Z")
    assert (february.totals.batches, february.totals.usd, len(february.days)) == (2, 2, 28)
    assert [report(priced, month=name).totals.batches for name in ("2026-01", "2026-02", "this")] == [1, 2, 1]
    Path("history").touch()
    assert "2 batches" in step(priced, reports.write, "batch-report", inputs={"month": "last"})["brief"]


@pytest.mark.parametrize(
    "options", [["--month", "2026-13"], ["--month", "2999-01"], ["--month", "last", "--since", "7d"]]
)
def test_a_wrong_month_is_a_usage_error(live_world, command, options):
    account = live_world.openai
    assert (command("report", *options).status, account.calls) == (64, [])


def test_it_says_whether_an_unknown_cost_needs_a_price_or_a_verification(live_world, command):
    read, _ = (live_world.openai.add(Script(model=name)) for name in ("acme-1", "acme-2"))
    command("verify", read.id)
    said = " ".join(command("report").out.split())
    assert ("The results of 1 batch were not read." in said, "Some answers of acme-1 have" in said) == (True, True)
