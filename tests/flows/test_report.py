"""The wiring of batch-report, and of the cost in batch-verify. tests/reports has their steps."""

import pytest

from batch_sentinel.sandbox import Script
from tests.jobs.request_files import request_file

PIPELINE = "{{ secret('OPENAI_API_KEY') }} <b>"


@pytest.mark.both_engines
def test_a_verified_batchs_cost_reaches_the_metrics_the_page_and_the_digest(kestra):
    script = Script(requests=1000, answers={"truncated": 100}, metadata={"pipeline": PIPELINE})
    batch = kestra.world.openai.add(script)
    verified = kestra.verify(batch, max_unusable_pct=10)
    usd = 1000 * (20 * 0.125 + 10 * 1.0) / 1e6
    assert (verified.state, verified.outputs["estimated_cost"]["usd"]) == ("SUCCESS", usd)
    assert [kestra.metric(verified, name) for name in ("cost.usd", "cost.unusable_usd")] == [usd, usd / 10]
    run = kestra.run("batch-report")
    assert (run.state, run.outputs["status"], run.outputs["totals"]["usd"]) == ("SUCCESS", "COMPLETE", usd)
    page = kestra.engine.download(run.outputs["html_page"]).decode()
    assert ("secret(&#x27;OPENAI_API_KEY&#x27;) }} &lt;b&gt;" in page, "$0.013" in page) == (True, True)
    assert b",0.0125," in kestra.engine.download(run.outputs["csv_file"])
    (digest,) = kestra.texts
    assert (kestra.sent(run), "Estimated cost: $0.013" in digest, "sk-" in digest + page) == ("post", True, False)


def test_a_partial_report_warns_and_a_wrong_period_fails_with_its_cause(kestra):
    kestra.world.account("openai", secret="WRONG_KEY")
    partial, wrong = kestra.ended(kestra.start("batch-report"), kestra.start("batch-report", since="week"))
    assert (partial.state, partial.labels["report"], kestra.last_line(partial)) == ("SUCCESS", "PARTIAL", "WARN")
    assert (wrong.state, kestra.last_line(wrong)) == ("FAILED", "ERROR")
    assert "Write it as 12h, 7d or 30d" in wrong.outputs["brief"]
    assert [text.split("\n")[0] for text in kestra.texts] == ["Batch report (partial)"]


def test_a_job_stops_at_its_budget_and_what_it_spent_is_reported(kestra):
    account = kestra.world.openai
    kestra.world.configure(prices={"gpt-5-mini": {"input": 0, "output": 10_000}})
    job = kestra.run("batch-run", requests=request_file("openai", 10), max_batch_requests=5, budget=2.9)
    assert (job.state, job.outputs["reason"], len(account.created)) == ("FAILED", "over_budget", 1)
    assert job.outputs["estimated_cost"]["usd"] == kestra.metric(job, "cost.usd") == 0.5
    assert kestra.run("batch-report", notify="false").outputs["totals"]["usd"] == 0.5
