"""retry.jsonl holds no request that may be answered, and none that would fail again."""

import pytest

from batch_sentinel.lines import xai
from batch_sentinel.lines.failures import failure
from batch_sentinel.results.errors import UnreadableResults
from tests.lines.samples import answer, http_failure, message, request

REQUESTS = [request(each) for each in "abc"]


@pytest.mark.parametrize(
    ("stray", "retried"),
    [
        (answer(None), []),
        (answer("z"), []),
        (answer(7), []),
        (http_failure(None, 400), []),
        (http_failure(None, 500), ["b"]),
        (http_failure("z", 400), ["b"]),
    ],
)
def test_a_request_without_a_line_is_retried_only_if_no_stray_speaks_against_it(desk, stray, retried):
    summary = desk.reconcile(REQUESTS, [answer("a"), stray, http_failure("c", 500)])
    assert desk.ids("retry") == [*retried, "c"]
    assert (summary.counts["missing"], summary.held_back) == (1, 1 - len(retried))


def test_an_error_without_an_id_is_shown_without_the_request_that_it_repeats(desk):
    line = {"response": {"status_code": 400}, "error": "Cannot take the patient John Smith"}
    summary = desk.reconcile([request("a"), request("b", prompt="the patient John Smith")], [answer("a"), line])
    assert [(error.message, error.retryable) for error in summary.errors] == [("Cannot take …", False)]


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ([answer("y"), answer("z")], {}),
        ([message("a")], {}),
        ([{"batch_request_id": "a", "batch_result": {}}], {}),
        ([answer("a")], {"line_format": xai.FORMAT}),
        ([{"results": [{"batch_request_id": "a"}]}], {"line_format": xai.FORMAT}),
    ],
)
def test_results_of_which_no_line_fits_give_no_outcomes(desk, lines, options):
    with pytest.raises(UnreadableResults, match="do not send them again"):
        desk.reconcile(REQUESTS, lines, **options)
    assert not (desk.out / "retry.jsonl").exists()


@pytest.mark.parametrize(("line", "outcome"), [(2, "errored"), (1, "missing"), (None, "missing")])
def test_a_line_that_was_turned_down_is_shown_and_not_retried(desk, line, outcome):
    turned_down = {line: failure("invalid_method", "Use POST", 400)}
    summary = desk.reconcile(REQUESTS, [answer("a"), answer("c")], turned_down=turned_down)
    assert (summary.counts[outcome], summary.errors[0].message, desk.ids("retry")) == (1, "Use POST", [])


def test_a_full_answer_needs_no_status_code(desk):
    line = answer("a")
    del line["response"]["status_code"]
    desk.reconcile(REQUESTS[:2], [line, {"custom_id": "b", "response": {"body": {}}}])
    assert (desk.ids("usable"), desk.ids("retry")) == (["a"], ["b"])
