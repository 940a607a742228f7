"""What a person reads in Kestra's UI."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from batch_sentinel.errors import UsageError
from batch_sentinel.sandbox import Script
from batch_sentinel.task import sentinel
from batch_sentinel.task.job import InputError
from tests.task.flows import BY_HAND, batch_job_sentinel, batch_verify, step

FORMS = ["batch-verify", "verify-openai-batch"]
MARKUP = "![x](http://a.test/x) <img src=x> **b** `c` [d](http://a.test) # e"


def through(form, *, first=True):
    return {"caller": form, "caller_is_first": first} if form != "batch-verify" else {"triggered": not first}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("script", "inputs"),
    [
        (Script(failed=1, error_code="server_error"), {}),
        (Script(answers={"truncated": 1}), {}),
        (Script(failed=1), {"contract": "succeeded"}),
        (Script(), {"intent": {"input_file_id": "file-other"}}),
        (Script(), {"contract": "openai.batch.completed"}),
        (Script(), {"timeout": "soon"}),
    ],
)
def test_advice_names_a_flow_or_a_field_that_the_user_has(world, form, script, inputs):
    brief = batch_verify(world, world.openai.add(script), through(form), **inputs)["brief"]
    assert re.search(r'"[A-Z][^"]+" |the fields that', brief), brief
    assert not re.search(r" --[a-z]|\w=|batch-sentinel [a-z]", brief), brief
    assert form == "batch-verify" or "intent" not in brief.lower()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("first", "pages"), [(True, False), (False, True)], ids=["by hand", "from a user's flow"])
def test_a_wrong_call_pages_only_if_no_person_is_there_to_see_it(world, form, first, pages):
    outputs = batch_verify(world, world.openai.add(), through(form, first=first), keep_files="no", ask_person=True)
    assert (outputs["reason"], bool(outputs["sent"]), outputs.get("ask", False)) == ("invalid_call", pages, pages)


@pytest.mark.parametrize(
    ("provider", "form", "named", "instead"),
    [
        ("anthropic", "verify-openai-batch", False, "verify-anthropic-batch"),
        ("anthropic", "verify-openai-batch", True, "verify-anthropic-batch"),
        ("openai", "verify-anthropic-batch", False, "verify-openai-batch"),
        ("gemini", "verify-anthropic-batch", True, "batch-verify"),
        ("azure_openai", "verify-openai-batch", True, None),
    ],
)
def test_a_form_refuses_another_providers_batch_and_names_the_right_one(world, provider, form, named, instead):
    batch = world.account(provider).add()
    outputs = batch_verify(world, batch, through(form), account=provider if named else None)
    assert outputs["brief"].endswith(f"Execute {instead} instead.") if instead else outputs["verdict"] == "VERIFIED"


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"account": "OpenAI"}, "no account named 'OpenAI'"),
        ({"warning_failed_request_pct": 15}, '"Critical threshold (% of requests failed)"'),
        ({"lookback_hours": 0}, '"Lookback (hours)" (lookback_hours) is 0'),
    ],
)
def test_a_wrong_input_of_the_sentinel_is_a_typo_only_in_a_run_by_hand(world, inputs, cause):
    world.openai.add()
    for values, kind in ((BY_HAND, InputError), ({}, UsageError)):
        with pytest.raises(UsageError, match=re.escape(cause)) as refusal:
            step(world, sentinel.judge, "batch-job-sentinel", inputs=inputs, **values)
        assert refusal.type is kind


@pytest.mark.parametrize(
    ("form", "inputs", "fields"),
    [
        ("batch-verify", {"keep_files": False}, ["Keep the result files"]),
        ("verify-openai-batch", {"contract": "openai.batch.completed"}, ["Input file id", "Endpoint", "started at"]),
    ],
)
def test_advice_on_an_expired_batch_names_the_very_fields_to_fill_in(world, form, inputs, fields):
    brief = batch_verify(world, world.openai.add(Script(ending="expired", unrun=2)), through(form), **inputs)["brief"]
    assert [name for name in fields if f'{name}"' not in brief] == []


def test_the_retry_file_is_offered_only_where_there_is_one(world, provider):
    outputs = batch_verify(world, world.account(provider).add(Script(ending="expired", unrun=2)))
    assert ("execute batch-run" in outputs["brief"], "retry.jsonl" in outputs["files"]) == (provider == "openai",) * 2


def test_the_sentinel_ends_with_the_worst_finding_and_logs_each_at_its_level(world, caplog):
    world.openai.add(Script(requests=100, failed=5))
    worst, kv = world.anthropic.add(Script(failed=10)), {}
    first, again = (batch_job_sentinel(world, kv)["brief"] for _ in range(2))
    assert first.startswith("CRITICAL: 2 batches")
    assert f'execute batch-verify with {worst.id} in "Batch id" and anthropic in "Account"' in first
    assert again.endswith("Nothing is new, so nobody is notified again.")
    levels = {(each.levelname, each.getMessage().partition(":")[0]) for each in caplog.records if each.levelno > 20}
    assert levels == {("ERROR", "CRITICAL"), ("WARNING", "WARNING")}


def test_outside_text_stays_text_in_the_report_and_the_banner(world):
    world.openai.add(Script(ending="failed", metadata={"note": MARKUP}))
    brief = batch_job_sentinel(world, {})["brief"]
    report, banner = MarkdownIt().render(Path("report.md").read_text()), MarkdownIt("js-default").render(brief)
    assert "&lt;img src=x&gt; **b** `c`" in report
    assert set(re.findall(r"<(\w+)", report)) == {"h3", "p", "strong"}
    assert ("a.test" in banner, re.findall("<a |<img", banner)) == (True, [])


def test_the_way_to_a_retry_file_names_the_field_for_the_requests(world):
    brief = batch_verify(world, world.anthropic.add(Script(failed=1, error_code="overloaded_error")), {})["brief"]
    assert 'give the request file in "Request file" (requests) of batch-verify.' in brief
