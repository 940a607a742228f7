import base64
import csv
import json
import random
import struct
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import batch_sentinel
from batch_sentinel import TableError, UsageError
from batch_sentinel.model.answer import Outcome
from batch_sentinel.records import HasRows
from batch_sentinel.tables import answers, arrow_sheet, csv_source
from tests.model.samples import answer, embeddings, http_failure, jsonl, message, request, result, structured
from tests.tables.samples import built, folder, rows, write, write_csv


def read_csv(results, **options):
    batch_sentinel.table(results, out="answers.csv", **options)
    with Path("answers.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_each_request_has_one_row_with_its_outcome_and_error():
    lines = [answer("a"), answer("b", "Half", "length"), http_failure("c"), answer("d"), answer("d"), answer("x")]
    results = folder(*lines, requests=map(request, "abcde"))
    assert sorted(rows(results, "custom_id", "outcome", "text", "input_tokens")) == [
        ("a", "usable", "Hi", 3),
        ("b", "truncated", "Half", 3),
        ("c", "errored", None, None),
        ("d", "duplicate", None, 6),
        ("e", "missing", None, None),
    ]
    errors = dict(rows(results, "custom_id", "error"))
    assert (errors["a"], errors["b"]) == (None, "token_limit: The answer stopped at the token limit.")
    assert errors["c"].endswith("It broke.")
    assert batch_sentinel.table(results).notes == ["Left out: 1 result line that no request has."]


def test_a_request_whose_id_is_unknown_still_has_a_row():
    results = folder(message("a"), provider="anthropic", total=3)
    assert rows(results, "custom_id", "outcome") == [("a", "usable"), (None, "missing"), (None, "missing")]


def test_an_accepted_answer_keeps_its_outcome_and_has_no_error():
    results = folder(answer("a"), answer("b", "Half", "length"), accept=[Outcome.TRUNCATED])
    assert rows(results, "outcome", "error") == [("usable", None), ("truncated", None)]


def test_fields_get_the_type_of_all_their_values():
    usual = {"n": 1, "score": 1, "ok": True, "tags": [], "mixed": 1, "big": 1, "Text": "t", "inner": {"a": 1}}
    late = {"score": 0.5, "tags": ["x"], "mixed": "x", "big": 2**64, "late": "y"}
    lines = [answer(str(number), json.dumps(usual)) for number in range(1500)]
    table = batch_sentinel.table(folder(*lines, answer("z", json.dumps(late)))).to_arrow()
    fields = table.select(range(9, table.num_columns))
    assert {field.name: str(field.type) for field in fields.schema} == {
        "n": "int64",
        "score": "double",
        "ok": "bool",
        "tags": "list<item: string>",
        **dict.fromkeys(("mixed", "big", "answer_Text", "inner", "late"), "string"),
    }
    assert [*fields.to_pylist()[0].values()] == [1, 1.0, True, [], "1", "1", "t", '{"a":1}', None]
    assert fields.to_pylist()[-1]["big"] == str(2**64)


def test_a_rejected_answer_changes_no_columns_type():
    wanted = structured({"properties": {"n": {"type": "integer"}}})
    asked = [request(name, response_format=wanted) for name in "ab"]
    results = folder(answer("a", '{"n": 1}'), answer("b", '{"n": "one"}'), requests=asked)
    assert rows(results, "text", "n") == [('{"n": 1}', 1), ('{"n": "one"}', None)]


def test_names_that_are_data_get_no_columns():
    table = batch_sentinel.table(folder(*(answer(str(number), f'{{"k{number}": 1}}') for number in range(600))))
    assert (len(table.columns), "over 500 different fields" in table.notes[0]) == (9, True)


ARGUMENTS = {"label": "good"}
CALL = {"type": "function", "function": {"name": "rate", "arguments": json.dumps(ARGUMENTS)}}
USE = {"type": "tool_use", "name": "rate", "input": ARGUMENTS}
CLAUDE = message("a", [{"type": "text", "text": "I will rate it."}, USE], "tool_use")
GEMINI = {
    "candidates": [
        {"finishReason": "STOP", "content": {"parts": [{"functionCall": {"name": "rate", "args": ARGUMENTS}}]}}
    ]
}
CONVERSE = {"stopReason": "tool_use", "output": {"message": {"content": [{"toolUse": USE | {"type": None}}]}}}
OPENAI = answer("a", None, "tool_calls", tool_calls=[CALL])


@pytest.mark.parametrize(
    ("provider", "line"),
    [
        ("groq", OPENAI),
        ("groq", result({"status": "completed", "output": [{"type": "function_call", **CALL["function"]}]})),
        ("anthropic", CLAUDE),
        ("gemini", {"key": "a", "response": GEMINI}),
        ("gemini", OPENAI),
        (
            "xai",
            {
                "batch_request_id": "a",
                "batch_result": {"response": {"chat_get_completion": OPENAI["response"]["body"]}},
            },
        ),
        ("bedrock", {"recordId": "a", "modelOutput": CONVERSE}),
        ("bedrock", {"recordId": "a", "modelOutput": CLAUDE["result"]["message"]}),
        ("vertex", {"key": "a", "status": "", "response": GEMINI}),
        ("vertex", {"custom_id": "a", "status": "", "response": CLAUDE["result"]["message"]}),
    ],
)
def test_a_tools_arguments_are_the_answer(provider, line):
    ((name, outcome, label, calls),) = rows(
        folder(line, provider=provider), "custom_id", "outcome", "label", "tool_calls"
    )
    assert (name, outcome, label) == ("a", "usable", "good")
    assert json.loads(calls) == [{"name": "rate", "arguments": ARGUMENTS}]


def said(text, **more):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **more}


def blocks(*kinds):
    return [{"type": "server_tool_use"} if each is None else {"type": "text", "text": each} for each in kinds]


THOUGHT = {"finishReason": "STOP", "content": {"parts": [{"text": "Hm", "thought": True}, {"text": "Yes"}]}}


@pytest.mark.parametrize(
    ("provider", "line"),
    [
        ("groq", result({"status": "completed", "output": [said("Yes"), said("Hm", phase="commentary")]})),
        ("groq", result({"choices": [{"text": "Yes", "finish_reason": "stop"}]})),
        ("groq", result(json.dumps(answer("a", "Yes")["response"]["body"]))),
        ("groq", answer("a", "Yes", logprobs=float("nan"))),
        ("mistral", answer("a", [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Yes"}])),
        ("mistral", result({"pages": [{"markdown": "Yes"}]})),
        ("anthropic", message("a", blocks("I will search.", None, "Y", "es"))),
        ("gemini", {"key": "a", "response": {"candidates": [THOUGHT]}}),
        ("bedrock", {"recordId": "a", "modelOutput": {"generation": "Yes", "stop_reason": "stop"}}),
        ("vertex", {"status": "", "request": {"contents": []}, "response": {"candidates": [THOUGHT]}}),
    ],
)
def test_text_is_the_final_answer_alone(provider, line):
    assert rows(folder(line, provider=provider), "outcome", "text") == [("usable", "Yes")]


@pytest.mark.parametrize(
    ("provider", "line"),
    [
        ("groq", result(embeddings([0.5, -1]))),
        ("groq", result(embeddings(base64.b64encode(struct.pack("<2f", 0.5, -1)).decode()))),
        ("gemini", {"key": "a", "response": {"embedding": {"values": [0.5, -1]}}}),
        ("bedrock", {"recordId": "a", "modelOutput": {"embedding": [0.5, -1]}}),
        ("bedrock", {"recordId": "a", "modelOutput": {"embeddingsByType": {"float": [0.5, -1]}}}),
        ("vertex", {"instance": {"key": "a"}, "predictions": [{"embeddings": {"values": [0.5, -1]}}]}),
    ],
)
def test_an_embedding_is_a_list_of_floats(provider, line):
    results = folder(line, provider=provider, total=2)
    assert rows(results, "custom_id", "embedding") == [("a", [0.5, -1]), (None, None)]
    assert json.loads(read_csv(results)[0]["embedding"]) == [0.5, -1]


def test_several_embeddings_of_one_request_are_in_the_order_of_its_inputs():
    body = embeddings([1, 2], [3, 4])
    body["data"].reverse()
    results = folder(result(body), http_failure("b"), provider="groq")
    assert rows(results, "embeddings") == [([[1, 2], [3, 4]],), (None,)]


def test_a_formula_is_text_in_csv_and_unchanged_in_parquet():
    texts = ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =1", "\t=1", "-5", "+1.5e3", "a=b"]
    results = folder(*(answer(f"={index}", text) for index, text in enumerate(texts)), answer("z", '{"=a": "=b"}'))
    source = write_csv([(name, "=A1") for name in [*(f"={index}" for index in range(9)), "z"]], ("id", "@note"))
    found = read_csv(results, join=source)
    assert [row["text"] for row in found[:9]] == [f"'{text}" for text in texts[:6]] + texts[6:]
    assert (found[0]["custom_id"], found[0]["'@note"], found[-1]["'=a"]) == ("'=0", "'=A1", "'=b")
    assert [text for (text,) in rows(results, "text")][:9] == texts


def test_a_join_keeps_the_order_and_the_types_of_the_source():
    count = 5000
    source = pa.table({"id": pa.array(range(count), pa.int16()), "day": [date(2026, 3, 1)] * count})
    pq.write_table(source, "rows.parquet", row_group_size=700)
    results = folder(*(answer(str(number), f'{{"id": {number}}}') for number in reversed(range(count))))
    batch_sentinel.table(results, out="answers.parquet", join="rows.parquet")
    table = pq.read_table("answers.parquet")
    assert table.select(["id", "day"]) == source
    assert table["answer_id"].to_pylist() == list(range(count))
    assert read_csv(results, join="rows.parquet")[1]["day"] == "2026-03-01"


def test_a_joined_jsonl_file_has_every_column_and_an_extra_row_is_missing():
    source = write("rows.jsonl", jsonl({"custom_id": "b", "n": 1}, {"custom_id": "a", "late": [1.5]}))
    table = batch_sentinel.table(folder(answer("a")), join=source)
    assert table.columns[:4] == ["n", "late", "custom_id", "outcome"]
    assert rows("results", "n", "late", "outcome", join=source) == [(1, None, "missing"), (None, [1.5], "usable")]
    assert "no request for 1 row" in table.notes[0]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["7", "8"], "has no row for 1 request, such as '007'"),
        (["007", "8", "007"], "row 4: the id '007' is also in row 2"),
        (["007", "8", ""], "row 4: its id"),
    ],
)
def test_a_join_that_would_drop_or_repeat_an_answer_writes_nothing(ids, message):
    results = folder(answer("007"), answer("8"))
    with pytest.raises(TableError, match=message):
        batch_sentinel.table(results, out="answers.parquet", join=write_csv([(name, "a") for name in ids]))
    assert not Path("answers.parquet").exists()


def test_without_ids_a_table_that_was_sorted_since_is_refused():
    source = write_csv([("b",), ("a",), ("a",)], ("text",))
    results = folder(*(answer(line["custom_id"], line["body"]["messages"][0]["content"]) for line in built(source)))
    assert rows(results, "source_text", "text", join=source) == [("b", "b"), ("a", "a"), ("a", "a")]
    with pytest.raises(TableError, match="must be as it was"):
        rows(results, join=write_csv([("a",), ("a",), ("b",)], ("text",)))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("usable.jsonl", lambda lines: lines[:1], "has 1 line, but was written with 2"),
        ("usable.jsonl", lambda lines: [lines[0], lines[1][:30]], "line 2: not a result line"),
        ("usable.jsonl", lambda lines: lines[:1] * 2, "line 2: the id 'a' is on an earlier line"),
        ("rejected.jsonl", lambda lines: [], "has 0 lines"),
        ("summary.json", lambda lines: lines[:3], "is damaged"),
        ("INCOMPLETE.json", lambda lines: [], "was killed"),
    ],
)
def test_a_damaged_folder_is_refused(name, change, message):
    path = Path(folder(answer("a"), answer("b"), http_failure("c")), name)
    path.touch()
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))
    with pytest.raises(TableError, match=message):
        batch_sentinel.table("results", out="answers.csv")


def test_only_an_earlier_table_is_replaced():
    results = folder(answer("a"))
    for out in ("answers.csv", "answers.parquet") * 2:
        assert batch_sentinel.table(results, out=out).rows == 1
    for out in (write_csv(), write("mine.parquet", "mine")):
        with pytest.raises(UsageError, match="would be overwritten"):
            batch_sentinel.table(results, out=out)


@pytest.mark.parametrize(("inside", "blemish"), [("\n", ""), ("\r\n", ""), ("\n", "\n"), ("\n", " , \n")])
def test_parquet_and_csv_have_the_same_rows_over_many_segments(monkeypatch, inside, blemish):
    """After a row that is not regular, the fast CSV reader hands over to the tolerant one."""
    monkeypatch.setattr(arrow_sheet, "_SEGMENT_BYTES", 1000)
    monkeypatch.setattr(arrow_sheet, "_GROUP_BYTES", 20_000)
    monkeypatch.setattr(answers, "BLOCK_ROWS", 1)
    monkeypatch.setattr(csv_source, "_ARROW_BLOCK_BYTES", 500)
    numbers = random.Random(0).sample(range(1000), 1000)
    results = folder(*(answer(f"{n:04}", json.dumps({"n": n, "pad": "x" * 500})) for n in numbers))
    lines = [f'{n:04},"a{inside}""{n}"""\r\n' + blemish * (n == 700) for n in range(1000)]
    source = write("rows.csv", "\ufeffid,note\r\n" + "".join(lines))
    expected = [(f"{n:04}", f'a{inside}"{n}"', n) for n in range(1000)]
    batch_sentinel.table(results, out="answers.parquet", join=source)
    assert pq.ParquetFile("answers.parquet").num_row_groups > 5
    assert [(row["id"], row["note"], row["n"]) for row in pq.read_table("answers.parquet").to_pylist()] == expected
    assert [(row["id"], row["note"], int(row["n"])) for row in read_csv(results, join=source)] == expected


@pytest.mark.parametrize("total", [30, 34])
def test_the_tokens_add_up_to_the_summarys(total):
    line = answer("a")
    line["response"]["body"]["usage"] = {
        "prompt_tokens": 20,
        "completion_tokens": 10,
        "total_tokens": total,
        "prompt_tokens_details": {"cached_tokens": 7, "cache_write_tokens": 5},
        "completion_tokens_details": {"reasoning_tokens": 4},
    }
    results = folder(line)
    tokens = json.loads(Path(results, "summary.json").read_text())["tokens"]
    assert rows(results, *(f"{name}_tokens" for name in tokens)) == [(20, total - 20, 7, 5, 4)] == [(*tokens.values(),)]


def test_a_csv_file_has_a_bom_and_can_be_written_again():
    results = folder(answer("a", "Très"))
    assert read_csv(results) == read_csv(results)
    assert Path("answers.csv").read_bytes().startswith(b"\xef\xbb\xbfcustom_id,")


def test_a_record_joins_a_table_in_another_encoding_by_the_column_it_is_told():
    vars(record := type("Record", (HasRows,), {})())["_folder"] = Path(folder(answer("a")))
    source = write("w.csv", "sku,note\na,Très\n".encode("cp1252"))
    assert list(record.to_pandas(join=source, id="sku", encoding="cp1252")["note"]) == ["Très"]
    with pytest.raises(TableError, match="name it with --id"):
        record.to_arrow(join=source, encoding="cp1252")


@pytest.mark.parametrize("reason", ["not_sent", "batch_not_read"])
def test_a_jobs_request_without_a_line_says_why(reason):
    results = folder(answer("a"), requests=map(request, "ab"))
    write("results/rejected.jsonl", jsonl({"custom_id": "b", "outcome": "missing", "reason": reason}))
    assert rows(results, "error")[1][0].startswith(f"{reason}: The ")
