import csv
import json
from pathlib import Path

import batch_sentinel
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.results.reconciliation import reconcile
from tests.model.samples import jsonl, request

REVIEWS = [
    ("007", 'She said "fine", twice'),
    ("7", "Line one\nline two"),
    ("josé@example.com", "Très bien, 谢谢 🙂"),
    ("_b64_MDA3", "{{ id }} {% for x in y %} 100%b \\n"),
    ("https://example.com/" + "reviews/" * 10, "=1+1"),
]


def chat(text="{{ text }}", model="gpt-5-mini", **more):
    return {"model": model, "messages": [{"role": "user", "content": text}], **more}


def write_csv(rows=REVIEWS, header=("id", "text"), name="rows.csv"):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return name


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def built(table, template=None, **options):
    """The request lines."""
    made = batch_sentinel.build(table, template=template or chat(), out="requests.jsonl", **options)
    lines = [json.loads(line) for line in Path(made).read_bytes().splitlines()]
    assert len(lines) == made.requests
    return lines


def prompts(table, template=None, **options):
    return [(line["custom_id"], line["body"]["messages"][0]["content"]) for line in built(table, template, **options)]


def folder(*results, requests=None, provider="openai", **options):
    """A result folder. By default each OpenAI line has a plain request, and other providers' lines have none."""
    if requests is None and provider == "openai":
        requests = [request(each) for each in dict.fromkeys(line["custom_id"] for line in results)]
    sent = Path(write("sent.jsonl", jsonl(*requests))) if requests else None
    files = [Path(write("output.jsonl", jsonl(*results)))]
    reconcile(PROVIDERS[provider].line_format, files, requests=sent, out=Path("results"), **options)
    return "results"


def rows(results, *names, **options):
    table = batch_sentinel.table(results, **options).to_arrow()
    return [tuple(row[name] for name in names) for row in table.to_pylist()]
