import gzip
import json
import random
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from amazon.ion import simpleion

import batch_sentinel
from batch_sentinel import TableError, UsageError
from batch_sentinel.model import ids
from tests.model.samples import jsonl
from tests.tables.samples import REVIEWS, built, chat, prompts, write, write_csv

CLEAN = 'id,text\n007,"Très ""bien"", merci"\n8,"a\nb; c"\n'
EXPECTED = [("007", 'Très "bien", merci'), ("8", "a\nb; c")]
RECORDS = [{"id": name, "text": text} for name, text in EXPECTED]


def refusal(table, template=None, **options):
    with pytest.raises(TableError) as refused:
        built(table, template, **options)
    assert not Path("requests.jsonl").exists()
    assert not list(Path().glob(".partial-*"))
    return str(refused.value)


@pytest.mark.parametrize("text", ["{{ text }}", "{% if true %}{{ text }}{% endif %}"])
def test_a_cell_is_never_evaluated(text):
    assert prompts(write_csv([*REVIEWS[:3], ("x", REVIEWS[3][1])]), chat(text))[2:] == [
        REVIEWS[2],
        ("x", REVIEWS[3][1]),
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.rstrip(),
        gzip.compress(CLEAN.encode(), mtime=0),
        'id,text\r\n007,"Très ""bien"", merci"\r\n8,"a\nb; c"\r\n',
        'id,text\r007,"Très ""bien"", merci"\r8,"a\nb; c"\r',
        'id;text\n007;"Très ""bien"", merci"\n8;"a\nb; c"\n',
        'sep=;\nid;text\n007;"Très ""bien"", merci"\n8;"a\nb; c"\n',
        'id\ttext\n007\t"Très ""bien"", merci"\n8\t"a\nb; c"\n',
        'id, text\n007, "Très ""bien"", merci"\n8, "a\nb; c"\n',
        '\n,,\nid ,text,,\n007,"Très ""bien"", merci",,\n,,,\n\n8,"a\nb; c"\n,,,\n',
        ',"a;b;c\n;d",id,text\n0,,007,"Très ""bien"", merci"\n1,,8,"a\nb; c"\n',
    ],
)
def test_a_csv_file_as_it_is_really_saved(content):
    assert prompts(write("rows.csv", content)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(encoding):
    source = write("rows.csv", CLEAN.encode(encoding))
    assert "is not UTF-8 text" in refusal(source)
    assert prompts(source, encoding=encoding) == EXPECTED


@pytest.mark.parametrize("name", ["rows.{}", "upload"])
@pytest.mark.parametrize("kind", ["jsonl", "parquet", "ion", "binary.ion", "csv"])
def test_every_format_gives_the_same_requests_with_or_without_a_suffix(kind, name):
    path = name.format(kind)
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(RECORDS), path)
    elif kind.endswith("ion"):
        write(path, simpleion.dumps(RECORDS, binary=kind != "ion", sequence_as_stream=True, omit_version_marker=True))
    else:
        write(path, jsonl(*RECORDS) if kind == "jsonl" else CLEAN)
    assert prompts(path) == EXPECTED


def test_a_data_frame_is_a_table():
    assert prompts(pd.DataFrame(RECORDS)) == prompts(pa.Table.from_pylist(RECORDS)) == EXPECTED


@pytest.mark.parametrize("ending", ["", "{# in the engine #}"])
def test_values_that_are_not_text(ending):
    row = {"id": 7, "a": None, "b": True, "c": 1.5, "d": ["é", 1], "e": date(2026, 3, 1), "f": Decimal("1.50")}
    template = chat("{{ a }}|{{ b }}|{{ c }}|{{ d }}|{{ e }}|{{ f }}" + ending)
    text = '{id:7,a:null.int,b:true,c:1.5e0,d:["é",1],e:2026-03-01,f:1.50}'
    assert prompts(write("rows.ion", text), template) == [("7", '|true|1.5|["é",1]|2026-03-01|1.50')]
    frame = pa.Table.from_pylist([row | {"d": ["é"]}])
    assert prompts(frame, template) == [("7", '|true|1.5|["é"]|2026-03-01|1.50')]


def test_ion_as_kestra_stores_it():
    text = f"""{{id:1,at:2026-03-01T12:00:00.000Z,day:LocalDate::'2026-03-01',text:"{"x" * 10_000}"}}\n{{id:2}}"""
    found = prompts(write("rows.ion", text), chat("{{ at }} {{ day }} {{ text }}"))
    assert found == [("1", f"2026-03-01T12:00:00+00:00 2026-03-01 {'x' * 10_000}"), ("2", "  ")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{Review text}}, {{ row }} and {{ items }}\n", "Good, 5 and a\n"),
        ("{{ Review text }} {{ items | upper }}\n", "Good A\n"),
        ("{% raw %}{{ Review text }}{% endraw %} {{ row | int + 1 }}", "{{ Review text }} 6"),
        ('{"a": {"b": "{{ items }}"}} <&>', '{"a": {"b": "a"}} <&>'),
        ("{{ ITEMS }} {{ review TEXT }}", "a Good"),
        ("{{ ITEMS | upper }} {{ review TEXT }}", "A Good"),
        ('{{ other | default("none") }} {{ items }}', "none a"),
    ],
)
def test_template_syntax(text, expected):
    assert prompts(write_csv([(1, "Good", 5, "a")], ("id", "Review text", "row", "items")), chat(text)) == [
        ("1", expected)
    ]


def test_a_json_template_is_read_as_json():
    template = write("template.json", json.dumps(chat("🙂 {{ row['text'] }}", temperature=1e-05), indent="\t"))
    assert built(write_csv([(1, "a")]), template)[0]["body"] == chat("🙂 a", temperature=1e-05)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (chat("{{ txet }} {{ texts }}"), r"messages\[0\].content: rows.csv has no column 'texts'. Did you mean 'text'"),
        (chat("{{ Review text }}"), "no column 'Review text'. It has 'id', 'text'"),
        (chat("{text}"), "uses no column"),
        (chat('{{"a": 1}} {{ text }}'), "between {% raw %}"),
        (chat("{{ text.__class__ }}"), "row 2: .* does not have"),
        (chat("{{ text }}{% include 'rows.csv' %}"), "row 2: .*TemplateNotFound"),
        (
            chat("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}{{ id }}"),
            "too many steps",
        ),
        (chat(model="claude-haiku-4-5"), "not a request for Anthropic. The params need max_tokens"),
        ({"custom_id": "{{ id }}", "body": chat()}, "whole request line"),
        (chat(temperature=float("nan")), "JSON does not allow"),
        ("model: m\nenum: [yes, no]", "template.yaml:2: versions of YAML read yes differently"),
        ("model: m\nmessages:\n  - role: user\n    content: {{ text }}", "template.yaml:4: .*Quote a value"),
        ('model: m\nmessages:\n  - role: user\n    content: "{{ no }}"', "template.yaml:4: .*no column 'no'"),
    ],
)
def test_a_wrong_template_is_named_with_its_place(template, message):
    template = write("template.yaml", template) if isinstance(template, str) else template
    assert re.search(message, refusal(write_csv([(1, "a")]), template))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            'id,text\n1,"a\nb"\n\n ,b\n1,c\n',
            "row 4: its id.* is empty.*\n.*row 5: the id '1' is also in row 2",
        ),
        ("a.csv", "id,text\n1,a,b\n2\n", "row 2: it has 3 cells.*\n.*row 3: it has 1 cell, but the header has 2"),
        ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', "row 3: a quoted cell is never closed"),
        ("a.csv", 'id,text\n1,"a "b" c"\n', "row 2: a quoted cell has a quote inside"),
        ("a.csv", "Reviews of March\nid,text\n1,a\n", "remove any title"),
        ("a.csv", "id,text,text\n1,a,b\n", "two columns named 'text'"),
        ("a.csv", "id,text\n", "has no rows"),
        ("a.csv", "", "is empty"),
        ("a.csv", "id,text\n" + "1,a\n" * 100, "Stopped after 20 problems"),
        ("a.xlsx", b"PK\x03\x04", "Excel workbook"),
        ("a.json", '[{"id": 1}]', "JSON list"),
        ("a.jsonl", '{"id":1,"text":"a"}\n\n{"id":2}\n', "line 3: the column 'text' is missing"),
        ("a.jsonl", '{"id":1,"text":"a"}\n{"text":"b"}\n', "line 2: its id"),
        ("a.jsonl", '{"id":1,"text":"a"}\n{"id":2,"te', "line 2: not one whole JSON object"),
        ("a.ion", '{id:1,text:"a"}\n{id:2,text:"b', "row 2: not valid ION"),
        ("a.ion", '{id:1,text:"a"} 5', "row 2: not a struct"),
        ("a.parquet", "PAR1", "cannot be read as Parquet"),
    ],
)
def test_a_wrong_table_is_named_with_its_row(name, content, message):
    assert re.search(message, refusal(write(name, content)))


def test_a_late_fault_keeps_the_earlier_request_file():
    built(write_csv())
    before = Path("requests.jsonl").read_bytes()
    with pytest.raises(TableError, match="row 5002: the id '0' is also in row 2"):
        built(write_csv([(number % 5000, "a") for number in range(5001)]))
    assert Path("requests.jsonl").read_bytes() == before


def test_a_row_that_is_too_large_for_the_provider():
    found = refusal(write_csv([(1, "a"), (2, "b" * 10_000_000)]), provider="together")
    assert re.search(r"row 3: its request has 10,000,\d+ bytes, but the limit is 10,000,000", found)


@pytest.mark.parametrize("out", ["rows.csv", "other.jsonl"])
def test_only_a_request_file_is_replaced(out):
    write("other.jsonl", jsonl({"custom_id": "a", "response": {}}))
    with pytest.raises(UsageError, match="would be overwritten"):
        batch_sentinel.build(write_csv(), template=chat(), out=out)


@pytest.mark.parametrize(
    ("template", "provider", "endpoint"),
    [
        (chat(), "openai", "/v1/chat/completions"),
        ({"model": "gpt-5", "input": "{{ text }}"}, "openai", "/v1/responses"),
        ({"model": "text-embedding-3-small", "input": "{{ text }}"}, "openai", "/v1/embeddings"),
        (chat(model="claude-haiku-4-5", max_tokens=9), "anthropic", None),
        (chat(model="mistral-small-latest"), "mistral", None),
        ({"contents": [{"parts": [{"text": "{{ text }}"}]}]}, "gemini", None),
    ],
)
def test_the_template_shows_the_provider_and_the_endpoint(template, provider, endpoint):
    made = batch_sentinel.build(write_csv(), template=template, out="requests.jsonl")
    assert (made.provider, made.endpoint) == (provider, endpoint)


def test_the_clouds_lines_have_no_model():
    source, claude = write_csv([(1, "a")]), chat(model="claude-haiku-4-5", max_tokens=9)
    asked = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 9}
    assert built(source, claude, provider="bedrock") == [
        {"recordId": "1", "modelInput": {"anthropic_version": "bedrock-2023-05-31", **asked}}
    ]
    assert built(source, claude, provider="vertex") == [
        {"custom_id": "1", "request": {"anthropic_version": "vertex-2023-10-16", **asked}}
    ]


def test_a_stand_in_is_allowed_and_leads_back():
    allowed, pick = re.compile("[a-zA-Z0-9_-]{1,64}"), random.Random(0)
    for _ in range(500):
        row_id = "".join(pick.choices(["_b64_", "_sha_", "MDA3", "0", " ", "\n", "é", "🙂"], k=pick.randint(1, 30)))
        sent = ids.stand_in(row_id, allowed)
        assert allowed.fullmatch(sent)
        assert ids.original(sent) == row_id if len(row_id.encode()) <= 44 else sent == ids.hashed(row_id)


@pytest.mark.parametrize(
    "test",
    [
        "text >= 4",
        "text == 5",
        "3 + 1 < text",
        "text not in [4, 5]",
        "1 <= text <= 9",
        "0 < 1 < text",
        "id and (row['text'] | trim > id | int)",
    ],
)
def test_text_is_not_compared_with_a_number(test):
    template = chat("{% if " + test + " %}happy{% endif %}")
    assert re.search(r"row 2: .* compares text with a number. Put \| int", refusal(write_csv([(1, 5)]), template))


@pytest.mark.parametrize(
    ("text", "prompt"),
    [
        ("{{ 'happy' if text | int >= 4 else 'unhappy' }}", "happy"),
        ("{%- if not text == id and text in ['5', 6] -%} a > 4 {{ '}} text > 4' }}{% endif %}", "a > 4 }} text > 4"),
        ("{{ 1 <= text | int <= 9 }} {{ not 1 <= text | int < 5 < 6 }}", "true true"),
        ("{% for n in [1, 5] if n == text | int %}{{ n }}{% endfor %}", "5"),
        ("{{ text is number and text > 4 }}{% raw %}{{ text > 4 }}{% endraw %}", "false{{ text > 4 }}"),
    ],
)
def test_other_comparisons_are_left_alone(text, prompt):
    assert prompts(write_csv([(1, 5)]), chat(text)) == [("1", prompt)]


def holding(value, form):
    """A table whose second row has this value."""
    if form == "csv":
        return write_csv([(1, "3"), (2, value or "")])
    rows = [{"id": 1, "text": "3"}, {"id": 2, "text": value}]
    return write("rows.jsonl", jsonl(*rows)) if form == "jsonl" else pd.DataFrame(rows)


@pytest.mark.parametrize("form", ["csv", "jsonl", "frame"])
def test_a_null_is_the_same_as_a_blank_cell(form):
    text = "{{ text | trim }}|{{ text | upper }}|{{ 'Hi ' ~ text }}|{{ text | default('none') }}|{{ text is none }}"
    assert prompts(holding(None, form), chat(text)) == [("1", "3|3|Hi 3|3|false"), ("2", "||Hi |none|true")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{{ text | int }}", "empty or no number.*: int\\(0\\)"),
        ("{{ text < '2026' }}", "compares an empty cell"),
        ("{{ text is lt('2026') }}", "compares an empty cell"),
        ("{{ text == none }}", "Write `is none`"),
        ("{{ 1 + text * 20 }}", "'text' is text, which \\* would repeat"),
        ("{{ text is gt(7) }}", "compares text with a number"),
        ("{{ text in {3: 'a'} }}", "compares text with a number"),
        ("{{ id | int == '1' }}", "without quotes"),
        ("{{ id | int in ['1', '2'] }}", "without quotes"),
        ("{{ 1 / (id | int - 1) * 'a' | length + 1 // 0 }}", r"row 2: [^_]* cannot be evaluated"),
        ("{{ text | tojson(ensure_ascii=true) }}", "wrong arguments"),
        ("{{ text | truncate(8) }}", "length=80"),
        ("{{ row['Reveiw text'] | upper }}", "Did you mean 'Review text'"),
        ("{{ Review text | upper }}", r'write that column as row\["Review text"\]'),
    ],
)
def test_what_would_give_a_wrong_prompt_is_refused(text, cause):
    source = write_csv([(1, "3", ""), (2, "", "")], ("id", "text", "Review text"))
    assert re.search(cause, refusal(source, chat(text)))


def test_nulls_inside_a_cell_and_numbers_of_pandas():
    rows = pa.table(
        {"id": [1], "tags": [["a", None]], "n": [float("nan")], "price": pa.array([19.99], pa.float32()), "k": [2]}
    )
    text = "{{ tags | join('+') }} {{ tags }} {{ tags | tojson }} [{{ n }}] {{ price }} {{ 12 / k * k * 2 > k * 3 }}"
    assert prompts(rows, chat(text)) == [("1", 'a+ ["a",null] ["a", null] [] 19.99 true')]
    assert "compares an empty cell" in refusal_after_build(rows, "{{ n > 0.2 }}")


def refusal_after_build(table, text):
    Path("requests.jsonl").unlink()
    return refusal(table, chat(text))


@pytest.mark.parametrize("text", ["{{ text[:2] }}", "{{ (text | trim)[0:2] }}", "{{ row['text'][:1 + 1] }}"])
def test_a_cell_can_be_shortened(text):
    assert prompts(write_csv([(1, "abcd")]), chat(text)) == [("1", "ab")]


@pytest.mark.parametrize(
    "text",
    [
        "{% set text = text | default('none') %}{{ text }}",
        "{% with text = text | trim %}{{ text }}{% endwith %}",
        "{% if id %}{% set tone = text %}{% else %}{% set tone = '' %}{% endif %}{{ tone }}",
        "{% macro outer() %}{{ text }}{% endmacro %}{{ outer() }}",
        "{{ row['TEXT'] | default('none') }}",
        "{% for row in [{'Text': text}] %}{{ row['Text'] }}{% endfor %}",
        "{% set letter = text[0] %}{{ letter * 1 }}{{ text[1:] if id | int != 'n/a' }}",
    ],
)
def test_usual_jinja_reads_the_column(text):
    made = batch_sentinel.build(write_csv([(1, "abcd")]), template=chat(text), out="requests.jsonl")
    assert (json.loads(Path(made).read_text())["body"]["messages"][0]["content"], made.notes) == ("abcd", [])


@pytest.mark.parametrize("form", ["frame", "parquet"])
@pytest.mark.parametrize("values", [pd.period_range("2024-01", periods=2, freq="M"), pd.cut([1, 9], [0, 5, 10])])
def test_a_pandas_type_that_arrow_has_only_as_numbers_is_refused(form, values):
    table = pd.DataFrame({"text": values if form == "frame" else pd.Series(values).astype(object).infer_objects()})
    if form == "parquet":
        table.to_parquet(table := "rows.parquet")
    assert ".astype(str)" in refusal(table)


def test_a_named_index_is_a_column_and_a_map_is_an_object():
    assert prompts(pd.DataFrame({"text": ["a"]}, pd.RangeIndex(7, 8, name="id"))) == [("7", "a")]
    rows = pa.table({"id": [1], "text": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64()))})
    assert prompts(rows, chat("{{ text }} {{ text.k }}")) == [("1", '{"k":1} 1')]


def test_a_number_of_the_body_is_not_sent_as_text():
    template = chat(max_completion_tokens="{{ id | int }}")
    assert "max_completion_tokens must be a number" in refusal(write_csv(), template)


def test_a_column_that_no_row_has_and_a_model_of_bedrock_get_a_note():
    template = chat("{{ text }} {{ txet | default('-') }}", model="us.anthropic.claude-haiku-4-5-20251001-v1:0")
    absent, model = batch_sentinel.build(write_csv(), template=template, out="requests.jsonl").notes
    assert ("no column 'txet'" in absent, "--provider bedrock" in model) == (True, True)


def test_commas_in_a_semicolon_header_and_a_wrong_encoding():
    assert "is UTF-8" in refusal(write("bom.csv", CLEAN.encode("utf-8-sig")), encoding="cp1252")
    assert prompts(write("rows.csv", "id;text;Price, net, EUR\n1;a;1,5\n")) == [("1", "a")]


def test_an_empty_prompt_and_a_misplaced_model_get_a_note():
    source = write_csv([(1, "a"), (2, " "), (3, "")])
    empty, misplaced = batch_sentinel.build(source, template=chat(model="gemini-2.5-flash"), out="requests.jsonl").notes
    assert ("empty for 2 rows, first in row 3" in empty, "write contents" in misplaced) == (True, True)


def test_a_templates_text_and_a_short_row_get_their_own_advice():
    with pytest.raises(UsageError, match="not its text"):
        built(write_csv(), json.dumps(chat()))
    assert "Add a delimiter" in refusal(write("short.csv", "id,text\n1\n"))


def test_the_manuals_templates_are_built_for_their_providers():
    page = (Path(__file__).parents[2] / "docs/tables.md").read_text()
    found = re.findall(r"```yaml\n# (\w+)(?::.*?)?\n(.*?)```", page, re.DOTALL)
    source = write_csv([(1, "a")], ("id", "review"))
    made = [batch_sentinel.build(source, template=write("t.yaml", text), out="requests.jsonl") for _, text in found]
    assert [(each.provider, each.notes) for each in made] == [(name, []) for name, _ in found]
    assert len(made) == 4
