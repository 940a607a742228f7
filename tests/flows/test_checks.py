"""The wiring of the user's checks. tests/verification/test_own_checks.py has their steps."""

import json

from tests.jobs.request_files import request_file

SCHEMA = '{"type": "string", "not": {"const": null}, "pattern": "^.{1,500}$"}'


def test_checks_and_a_pipeline_reach_the_poll_through_a_form_and_a_job(kestra):
    batch = kestra.world.openai.add()
    kestra.world.configure(pipelines={"p": {"checks": ['.custom_id != "request-1"'], "max_unusable_pct": 20}})
    checks = json.dumps(['.custom_id | test("^(request-2|r0)$") | not'])
    form, job = kestra.ended(
        kestra.start("verify-openai-batch", batch_id=batch.id, pipeline="p", checks=checks, answer_schema=SCHEMA),
        kestra.start("batch-run", requests=request_file("openai"), checks=checks, answer_schema=SCHEMA),
    )
    assert (form.state, form.outputs["counts"]["off_schema"]) == ("SUCCESS", 2)
    assert (job.state, job.outputs["counts"]["off_schema"]) == ("FAILED", 1)
