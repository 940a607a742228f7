"""From a table to a table, through each provider's sandbox."""

import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import batch_sentinel
from batch_sentinel import UsageError
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.sandbox import Script
from tests.providers.request_lines import MODELS, SENDERS, model_for
from tests.tables.samples import REVIEWS, chat, write, write_csv
from tests.test_docs import blocks, write_files

COLUMNS = "custom_id outcome text error input_tokens output_tokens cached_tokens cache_write_tokens reasoning_tokens"


def template_for(provider):
    if provider in ("gemini", "vertex"):
        return {"model": MODELS[provider], "contents": [{"role": "user", "parts": [{"text": "{{ text }}"}]}]}
    return chat(model=MODELS[provider], max_tokens=50)


@pytest.mark.parametrize("provider", SENDERS)
def test_every_row_comes_back_in_its_place(world, provider):
    world.account(provider)
    reviews = REVIEWS + [(f"n{number}", "More") for number in range(PROVIDERS[provider].submission.min_requests)]
    source = write_csv(reviews)
    requests = batch_sentinel.build(source, template=template_for(provider), out="requests.jsonl", provider=provider)
    model = None if MODELS[provider] in Path(requests).read_text() else model_for(provider)
    sent = batch_sentinel.submit(requests, model=model, secrets=world.secrets, clock=world.clock)
    assert sent.status == "SUBMITTED", sent.message
    assert world.verify(sent.batch_id, out="results")

    batch_sentinel.table("results", out="answers.parquet", join=source)
    table = pq.read_table("answers.parquet")
    assert table.column_names == ["id", "source_text", *COLUMNS.split()]
    found = [(row["id"], row["custom_id"], row["source_text"], row["text"]) for row in table.to_pylist()]
    assert found == [(name, name, text, text) for name, text in reviews]
    assert min(table["output_tokens"].to_pylist()) > 0

    alone = batch_sentinel.table("results")
    lost = dict(reviews).keys() - set(alone.to_arrow()["custom_id"].to_pylist())
    assert lost == ({REVIEWS[-1][0]} if requests.notes else set())
    assert bool(alone.notes) == bool(requests.notes)


def answered(world, source, **options):
    world.account("openai")
    requests = batch_sentinel.build(source, template=chat(), out="requests.jsonl", **options)
    return batch_sentinel.run(requests, out="results", secrets=world.secrets, clock=world.clock)


def test_a_join_does_not_guess_between_two_columns_that_both_have_the_ids(world):
    source = write_csv(
        [(1, 3, 1, 1, "a"), (2, 1, 2, 1, "b"), (3, 2, 3, 2, "c")], ("id", "rank", "copy", "stars", "text")
    )
    verdict = answered(world, source, id="rank")
    with pytest.raises(UsageError, match="two columns, 'id' and 'rank'"):
        verdict.to_pandas(join=source)
    assert list(verdict.to_pandas(join=source, id="rank")["text"]) == ["a", "b", "c"]
    assert list(verdict.to_pandas(join=pd.read_csv(source).drop(columns="rank"))["text"]) == ["b", "c", "a"]


@pytest.mark.parametrize("columns", [["id", "text"], ["text"]])
def test_a_column_of_answers_can_be_assigned_to_a_filtered_frame(world, columns):
    frame = pd.DataFrame({"id": list("abcde"), "text": list("vwxyz")}).iloc[[1, 3, 4]][columns]
    for answers in (
        answered(world, frame).to_pandas(join=frame),
        batch_sentinel.table("results", join=frame).to_pandas(),
    ):
        assert list(frame.assign(answer=answers["text"])["answer"]) == ["w", "y", "z"]
        assert not [name for name in answers.columns if "index" in name]


def test_the_commands_print_one_document_and_exit_2_for_bad_data(live_world, command):
    batch = live_world.openai.add(Script(requests=4, failed=1))
    template = write("template.yaml", 'model: m\nmessages: [{role: user, content: "{{ text }}"}]')
    done = command("build", write_csv(), "--template", template, "--out", "requests.jsonl", "--json")
    assert (done.status, done.json["requests"], done.json["provider"]) == (0, len(REVIEWS), "openai")
    done = command("build", "rows.csv", "--template", template, "--out", "other.jsonl", "--id", "key", "--json")
    assert (done.status, "no column 'key'" in done.json["error"], Path("other.jsonl").exists()) == (2, True, False)

    command("collect", batch.id, "--out", "results")
    done = command("table", "results", "--out", "answers.csv", "--json")
    assert (done.status, done.json["rows"], done.json["counts"]) == (0, 4, {"usable": 3, "errored": 1})
    assert "4 rows (3 usable, 1 errored)" in command("table", "results", "--out", "answers.csv").out
    assert command("table", "results", "--out", "answers.csv", "--join", "rows.csv").status == 2
    assert command("table", "results", "--out", "answers.xlsx").status == 64


def test_verdicts_and_collections_are_short_and_can_be_had_as_rows(world, monkeypatch, tmp_path):
    batch = world.openai.add(Script(requests=4, failed=1))
    verdict, collection = world.verify(batch, out="a"), world.collect(batch, out="b")
    assert repr(verdict).startswith(f"<Verdict FAILED {batch.id} ")
    assert repr(collection).startswith(f"<Collection NOT USABLE {batch.id}: 3 of 4 requests usable")
    assert max(len(repr(verdict)), len(repr(collection))) < 300
    with pytest.raises(UsageError, match="needs `out`"):
        world.verify(batch).to_arrow()

    monkeypatch.chdir(tmp_path.parent)
    assert verdict.to_arrow() == collection.to_arrow()
    source = pd.DataFrame({"key": [f"request-{number}" for number in (4, 3, 2, 1)], "stars": [1, 2, 3, 4]})
    frame = verdict.to_pandas(join=source, id="key")
    assert (list(frame["custom_id"]), list(frame["stars"])) == (list(source["key"]), [1, 2, 3, 4])
    assert (str(frame["output_tokens"].dtype), frame["output_tokens"].isna().sum()) == ("Int64", 1)


def test_dir_shows_what_is_public():
    assert dir(batch_sentinel) == sorted(batch_sentinel.__all__)
    assert {"build", "table", "verify"} < {name for name in dir(batch_sentinel) if getattr(batch_sentinel, name)}


def test_csv_needs_no_extra_and_parquet_names_it(world, monkeypatch):
    world.collect(world.openai.add(), out="results")
    for name in ("pyarrow", "pyarrow.parquet", "amazon.ion.simpleion"):
        monkeypatch.setitem(sys.modules, name, None)
    assert batch_sentinel.build(write_csv(), template=chat(), out="requests.jsonl").requests
    assert batch_sentinel.table("results", out="answers.csv").rows == 10
    with pytest.raises(UsageError, match=r"pip install pyarrow$"):
        batch_sentinel.table("results", out="answers.parquet")
    with pytest.raises(UsageError, match=r"pip install amazon\.ion$"):
        batch_sentinel.build(write("rows.ion", "{id: 1}"), template=chat(), out="requests.jsonl")


def test_the_manuals_examples(live_world, command, monkeypatch):
    page = Path(__file__).parents[2] / "docs/tables.md"
    write_files(page)
    write("reviews.csv", blocks(page, "csv")[0])
    live_world.account("openai")
    for name, value in live_world.secrets.items():
        monkeypatch.setenv(name, value)
    exec(blocks(page, "python")[0], names := {})
    assert list(names["answers"]["id"]) == ["007", "008"]
    for example in blocks(page, "console"):
        line, _, shown = example.partition("\n")
        assert command(*line.split()[2:]).out == shown
