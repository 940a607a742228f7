"""`build` and `table` beside the pandas scripts that they replace."""

import csv
import json
import os
import sys
from functools import partial
from pathlib import Path

import pyarrow.parquet

from benchmarks.batches import CHAT, EMBEDDINGS, Texts, generate
from benchmarks.measuring import Bench, Run, duration, heading, measure, megabytes, require, row, temporary_folder

ROWS, VECTORS = 1_000_000, 50_000
MAX_PEAK_MB, TARGET = 500, 2.0

_TEMPLATE = {
    "model": "gpt-4.1-mini",
    "messages": [
        {"role": "system", "content": "Rate the review. Answer in JSON with label, score and reason."},
        {"role": "user", "content": "Product: {{ product }}\nReview: {{ review }}"},
    ],
    "response_format": {"type": "json_object"},
}
_PANDAS_BUILD = """
import json, pandas
rows = pandas.read_csv("rows.csv", dtype=str)
with open("theirs.jsonl", "w") as file:
    for row in rows.itertuples():
        messages = [
            {"role": "system", "content": "Rate the review. Answer in JSON with label, score and reason."},
            {"role": "user", "content": f"Product: {row.product}\\nReview: {row.review}"},
        ]
        body = {"model": "gpt-4.1-mini", "messages": messages, "response_format": {"type": "json_object"}}
        request = {"custom_id": row.id, "method": "POST", "url": "/v1/chat/completions", "body": body}
        file.write(json.dumps(request) + "\\n")
"""
# It keeps only what it needs of each line, which is the faster way to write it.
_PANDAS_TABLE = """
import json, pandas
answers = []
with open("results/usable.jsonl") as file:
    for line in file:
        result = json.loads(line)
        body = result["response"]["body"]
        text, usage = body["choices"][0]["message"]["content"], body["usage"]
        tokens = {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]}
        answers.append({"id": result["custom_id"], "text": text, **tokens, **json.loads(text)})
rows = pandas.read_csv("rows.csv", dtype=str)
rows.merge(pandas.DataFrame(answers), on="id", how="left").to_parquet("theirs.parquet")
"""
_BUILD = "batch-sentinel build rows.csv --template template.json --out requests.jsonl"
_TABLE = "batch-sentinel table results --out ours.parquet"


def against_pandas(bench: Bench) -> None:
    heading("Work", "pandas", "Ours", "Ratio", "Peak memory")
    size = bench.scaled(ROWS)
    with temporary_folder() as folder:
        write_rows(folder, size)
        _compare(bench, folder, f"{size:,} CSV rows to requests", _PANDAS_BUILD, _BUILD)
        with (folder / "requests.jsonl").open("rb") as ours, (folder / "theirs.jsonl").open("rb") as theirs:
            same = sum(json.loads(one) == json.loads(other) for one, other in zip(ours, theirs, strict=True))
        require("identical requests", same, size)
        (folder / "theirs.jsonl").unlink()

        write_results(folder, size)
        _compare(bench, folder, f"{size:,} answers, joined, to Parquet", _PANDAS_TABLE, f"{_TABLE} --join rows.csv")
        expected = pyarrow.parquet.read_table(folder / "theirs.parquet")
        found = pyarrow.parquet.read_table(folder / "ours.parquet", columns=expected.column_names)
        require("match of the tables", found.cast(expected.schema).equals(expected), True)
    _embeddings(bench)


def _embeddings(bench: Bench) -> None:
    with temporary_folder() as folder:
        batch = generate(EMBEDDINGS, bench.scaled(VECTORS), folder)
        _reconcile(folder)
        (ours,) = bench.medians(partial(_run, folder, _TABLE.split()))
        vectors = pyarrow.parquet.read_table(folder / "ours.parquet")["embedding"]
        require(
            "vectors", (len(vectors), vectors.null_count), (batch.counts.total(), len(vectors) - batch.counts["usable"])
        )
        row(
            f"{len(vectors):,} embeddings of 1,536 floats to Parquet",
            "",
            duration(ours),
            "",
            bench.peak(ours, MAX_PEAK_MB),
        )


def write_rows(folder: Path, size: int) -> None:
    texts = Texts()
    (folder / "template.json").write_text(json.dumps(_TEMPLATE))
    with (folder / "rows.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ((f"{number:08}", f"Product {number % 997}", texts.prose(1, 3)) for number in range(size))
        csv.writer(file).writerows([("id", "product", "review")])
        csv.writer(file).writerows(rows)


def write_results(folder: Path, size: int) -> None:
    """Structured answers in OpenAI's full line, shuffled."""
    texts = Texts()
    line = CHAT.result(texts, "usable")
    with (folder / "results.jsonl").open("w", encoding="utf-8") as file:
        for number in texts.random.sample(range(size), size):
            answer = {"label": ("good", "bad")[number % 2], "score": number % 5, "reason": texts.prose(1, 1)}
            line["response"]["body"]["choices"][0]["message"]["content"] = json.dumps(answer)
            print(json.dumps({"custom_id": f"{number:08}", **line}), file=file)
    _reconcile(folder)


def _reconcile(folder: Path) -> None:
    options = "--requests requests.jsonl --results results.jsonl --out results --max-unusable-pct 5"
    _run(folder, ["batch-sentinel", "reconcile", *options.split()])
    (folder / "results.jsonl").unlink()
    os.sync()  # or writing it back would compete with the first runs


def _compare(bench: Bench, folder: Path, work: str, script: str, command: str) -> None:
    theirs, ours = bench.medians(
        partial(_run, folder, [sys.executable, "-c", script]), partial(_run, folder, command.split())
    )
    judged = bench.at_least(theirs.seconds / ours.seconds, TARGET)
    row(
        work,
        f"{duration(theirs)}, {megabytes(theirs.peak_bytes)}",
        duration(ours),
        judged,
        bench.peak(ours, MAX_PEAK_MB),
    )


def _run(folder: Path, command: list[str]) -> Run:
    return measure(folder, [*command], {})[0]
