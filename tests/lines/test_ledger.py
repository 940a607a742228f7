"""What the ledger makes of odd lines, and what it writes about them."""

import json

import pytest

from batch_sentinel.lines.flaws import TRUNCATED
from batch_sentinel.lines.openai import FORMAT
from batch_sentinel.results.reconcile import reconcile
from tests.lines.samples import answer, embeddings, http_failure, jsonl, request, result


@pytest.fixture
def reconciled(tmp_path):
    """The summary, and the rejected lines."""

    def run(requests, *results):
        (tmp_path / "requests").write_bytes(jsonl(*requests))
        (tmp_path / "results").write_bytes(jsonl(*results))
        summary = reconcile(FORMAT, [tmp_path / "results"], requests=tmp_path / "requests", out=tmp_path / "out")
        return summary, [json.loads(line) for line in (tmp_path / "out/rejected.jsonl").read_bytes().splitlines()]

    return run


def test_the_lines_after_a_blank_or_an_unreadable_one_are_read(reconciled):
    summary, rejected = reconciled(map(request, "ab"), b"\n", answer("a"), b"not json\n", answer("b"))
    assert summary.counts["usable"] == 2
    assert rejected == [{"outcome": "unreadable", "line": "not json"}]


def test_each_rejected_line_says_why(reconciled):
    cut, stray = answer("a", finish_reason="length"), answer("z")
    summary, rejected = reconciled(map(request, "ab"), cut, stray)
    assert rejected == [
        cut | {"outcome": "truncated", "reason": "token_limit", "detail": TRUNCATED.message},
        stray | {"outcome": "unknown_id"},
        {"custom_id": "b", "outcome": "missing", "reason": "no_result_line"},
    ]
    assert summary.examples == {"truncated": ["a"], "unknown_id": ["z"], "missing": ["b"]}


@pytest.mark.parametrize(("second", "reason", "retry"), [(answer(), "usable", 0), (http_failure(), "http_500", 1)])
def test_a_duplicate_has_one_outcome_and_is_sent_again_only_if_no_line_answers_it(reconciled, second, reason, retry):
    summary, rejected = reconciled([request()], http_failure(), second)
    assert [(line["outcome"], line["reason"]) for line in rejected] == [
        ("duplicate", "http_500"),
        ("duplicate", reason),
    ]
    assert (summary.counts["duplicate"], summary.counts["missing"], summary.retry) == (1, 0, retry)
    assert summary.examples == {"duplicate": ["a"]}


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(("sizes", "odd"), [((2, 2, 3), "c"), ((2, 3), "a"), ((2, 2), "")])
def test_the_usual_dimension_is_the_commonest_and_then_the_larger(reconciled, order, sizes, odd):
    sized = dict(zip("abc", sizes, strict=False))
    asked = [{"custom_id": name, "url": "/v1/embeddings", "body": {"input": "Hi"}} for name in sized]
    summary, rejected = reconciled(asked, *(result(embeddings([0.5] * sized[name]), name) for name in order(sized)))
    assert [line["custom_id"] for line in rejected] == list(odd)
    assert summary.counts["usable"] == len(sizes) - len(odd)


@pytest.mark.parametrize("order", ["abcdefg", "gfedcba", "abcdgfe"])
def test_the_examples_are_the_lowest_ids_in_any_order(reconciled, order):
    summary, _ = reconciled(map(request, order), *map(http_failure, order))
    assert summary.examples == {"errored": list("abcde")}
