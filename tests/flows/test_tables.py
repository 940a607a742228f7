"""From rows to rows. tests/tables has every format, and every fault of one."""

import csv
import io
import re
from pathlib import Path

import pyarrow.parquet
import pytest

from batch_sentinel.sandbox import Script

EXAMPLE = Path(__file__).parents[2] / "examples/query-to-table.yaml"
REVIEWS = {"007": 'Très bien, "as new"', "08": "Two\nlines", "josé@example.com": "{{ secret('SLACK_WEBHOOK') }}"}
TEMPLATES = {
    "openai": "model: gpt-5-mini\nmessages: [{role: user, content: '{{ review }}'}]",
    "anthropic": "model: claude-haiku-4-5\nmax_tokens: 9\nmessages: [{role: user, content: '{{ review }}'}]",
    "gemini": '{"model": "gemini-2.5-flash", "contents": [{"parts": [{"text": "{{ review }}"}]}]}',
}


def rows(kestra, uri):
    return pyarrow.parquet.read_table(io.BytesIO(kestra.engine.download(uri))).to_pylist()


def test_a_csv_file_comes_back_as_parquet_with_every_row_in_its_place(kestra):
    with (source := Path("reviews.csv").resolve()).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([("id", "review"), *REVIEWS.items()])
    accounts = [kestra.world.account(name) for name in TEMPLATES]
    started = [kestra.start("batch-run", rows=source, template=text, account=name) for name, text in TEMPLATES.items()]
    wrong = kestra.start(
        "batch-run", rows=source, template=TEMPLATES["openai"].replace("review", "reviw"), account="openai"
    )
    verified = kestra.start(
        "batch-verify", batch_id=accounts[0].add(Script(failed=1)).id, account="openai", table_format="csv"
    )
    *runs, wrong, verified = kestra.ended(*started, wrong, verified)
    for run in runs:
        assert run.state == "SUCCESS", run.outputs
        found = [(row["id"], row["review"], row["text"]) for row in rows(kestra, run.outputs["table"])]
        assert found == [(name, review, review) for name, review in REVIEWS.items()]
    assert (wrong.outputs["reason"], "Did you mean 'review'?" in wrong.outputs["message"]) == ("invalid_call", True)
    assert [len(account.created) for account in accounts] == [1, 1, 1]
    table = csv.DictReader(io.StringIO(kestra.engine.download(verified.outputs["table"]).decode("utf-8-sig")))
    assert (verified.state, sorted(row["outcome"] for row in table)) == ("FAILED", ["errored", *["usable"] * 9])


@pytest.mark.old_engine
def test_the_example_takes_a_stored_query_to_a_loadable_file(kestra):
    """The engine here has no database plugin, so a task that stores the same ION takes the query's place."""
    stored = """type: io.kestra.plugin.core.storage.Write
    extension: .ion
    content: |
      {id:"007",review:"Très bien, \\\\"as new\\\\""}
      {id:"008",review:"Arrived broken"}"""
    kestra.world.account("openai")
    kestra.engine.add_flow(re.sub(r"type: \S+duckdb.*?STORE", stored, EXAMPLE.read_text(), flags=re.DOTALL))
    run = kestra.run("query-to-table", "company.data")
    assert run.state == "SUCCESS", run.tasks
    found = rows(kestra, run.tasks["label"]["outputs"]["table"])
    assert [(row["id"], row["text"]) for row in found] == [
        ("007", 'Is this review positive? Très bien, "as new"'),
        ("008", "Is this review positive? Arrived broken"),
    ]
