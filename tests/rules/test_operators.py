import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batch_sentinel import UsageError, jq_process
from batch_sentinel.rules.operators import OPERATORS, apply
from batch_sentinel.rules.paths import Paths
from batch_sentinel.times import iso

NOON = 1_772_366_400


@pytest.mark.parametrize("operator", OPERATORS)
def test_a_missing_operand_is_unknown(operator):
    assert [apply(operator, None, 0), apply(operator, 0, None), apply(operator, None, None)] == [None] * 3


@pytest.mark.parametrize(
    ("observed", "operator", "expected", "answer"),
    [
        (1, "eq", 1.0, True),
        ("a", "eq", "b", False),
        ({"a": 1}, "eq", {"a": 1}, True),
        ("a", "ne", "b", True),
        *((1, operator, 1, operator.endswith("e")) for operator in ("gt", "gte", "lt", "lte")),
        *((1, operator, 2, operator.startswith("l")) for operator in ("gt", "gte", "lt", "lte")),
        ("a", "in", ["a", "b"], True),
        ("c", "in", ["a", "b"], False),
        ("c", "in", [], False),
        ("c", "not_in", ["a"], True),
        # A member that changed its type says nothing either way.
        ("0", "eq", 0, None),
        ("0", "ne", 0, None),
        (False, "eq", 0, None),
        (True, "gte", 1, None),
        ("b", "gt", "a", None),
        (True, "in", [1], None),
        (1, "not_in", ["1"], None),
        ("a", "in", "abc", None),
        ("soon", "time_after", NOON, None),
        (NOON, "time_before", "soon", None),
    ],
)
def test_comparisons(observed, operator, expected, answer):
    assert apply(operator, observed, expected) is answer


@pytest.mark.parametrize(
    ("created", "started", "before"),
    [
        (NOON, "2026-03-01T12:00:00.700Z", False),
        (NOON, "2026-03-01T12:00:05.999Z", False),
        (NOON, "2026-03-01T12:00:06Z", True),
        ("2026-03-01T12:00:00.100Z", "2026-03-01T12:00:05.101Z", True),
        ("2026-03-01T12:00:00.100Z", "2026-03-01T12:00:05.100Z", False),
        ("2026-03-01", "2026-03-01T23:00:00Z", False),
        ("2026-03-01", "2026-03-02T00:01:00Z", True),
    ],
)
def test_times_compare_at_the_coarser_precision_with_skew(created, started, before):
    assert apply("time_before", created, started, 5) is before


moments = st.floats(NOON - 20, NOON + 20)
times = moments | moments.map(int) | st.builds(iso, moments, st.sampled_from(["minutes", "seconds", "microseconds"]))


@settings(derandomize=True, database=None)
@given(times, times, st.sampled_from([0, 5]))
def test_of_before_and_after_exactly_one_is_true(first, second, skew):
    assert {apply("time_before", first, second, skew), apply("time_after", first, second, skew)} == {True, False}


@pytest.mark.parametrize("path", ["$ENV.THE_KEY", "env.THE_KEY", "$ENV[]", "now", "input", "halt_error"])
def test_a_path_sees_neither_the_environment_nor_the_clock(path, monkeypatch):
    monkeypatch.setenv("THE_KEY", "sk-secret")
    values = Paths([path, "1"]).read({})
    assert (values[path], values["1"]) == (None, 1)


def test_a_path_that_fails_or_has_no_single_value_is_null_and_affects_no_other():
    paths = ["$observed.a[]", "$observed.a.b", "$observed.none[]?", "range(1e12)", "$observed.a[1] # a comment"]
    values = Paths(paths).read({"observed": {"a": [1, 2]}})
    assert [values[path] for path in paths] == [None, None, None, None, 2]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
)


@settings(derandomize=True, database=None, deadline=None)
@given(json_values, st.lists(st.sampled_from("ab"), min_size=1, max_size=3))
def test_a_plain_path_has_the_value_that_jq_gives_it(observed, members):
    plain = ".".join(["$observed", *members])
    values = Paths([plain, f"({plain})"]).read({"observed": observed})
    assert values[plain] == values[f"({plain})"]


@pytest.mark.parametrize("path", ["last(repeat(1))", "def f: f; f", "[range(1e12)]"])
def test_a_path_that_never_ends_is_refused_and_the_next_one_works(path, monkeypatch):
    monkeypatch.setattr(jq_process, "MAX_SECONDS", 0.5)
    with pytest.raises(UsageError, match="jq exceeded its limit"):
        Paths([path]).read({})[path]
    monkeypatch.undo()
    assert Paths(["1 + 1"]).read({})["1 + 1"] == 2
