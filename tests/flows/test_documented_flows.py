import re
import textwrap
from pathlib import Path

from batch_sentinel.sandbox import Script

GATE, PURGE = re.findall(r"^```yaml\n(.*?)^```", (Path(__file__).parents[2] / "docs/flows.md").read_text(), re.M | re.S)


def test_the_gate_passes_a_batch_made_by_the_flow_and_stops_an_older_one(kestra):
    gate = textwrap.indent(GATE.replace("outputs.submit.vars.batch_id", "inputs.batch_id"), "  ")
    kestra.engine.add_flow(
        f"id: gate\nnamespace: company.data\ninputs: [{{id: batch_id, type: STRING}}]\ntasks:\n{gate}"
    )
    # Made "after" the start, however long the engine takes to begin.
    scripts = (Script(age=-60, duration=-60), Script())
    runs = [kestra.run("gate", "company.data", batch_id=kestra.world.openai.add(script).id) for script in scripts]
    assert [run.tasks["verify"]["outputs"]["verdict"] for run in runs] == ["VERIFIED", "CONTRADICTED"]


def test_the_purge_removes_ended_verifications(kestra):
    ended = kestra.verify(kestra.world.openai.add())
    kestra.engine.add_flow(
        PURGE.replace("dateAdd(-14,", "dateAdd(1,").replace('cron: "0 4 * * *"', 'cron: "0 4 * * *", disabled: true')
    )
    assert kestra.run("purge-batch-results").state == "SUCCESS"
    assert kestra.engine.read(ended.id) is None
