from types import SimpleNamespace

import pytest

from batch_sentinel.install.old_code import removable
from batch_sentinel.install.record import Retirement

RETIRED = {"first": Retirement(0, {"batch-verify": 1}), "second": Retirement(100, {"batch-verify": 3})}


@pytest.mark.parametrize(
    ("now", "unended", "gone"),
    [
        (59, [], set()),
        (60, [], {"first"}),
        (10**9, [("batch-verify", 1)], set()),
        (10**9, [("batch-verify", 3)], {"first"}),
        (10**9, [("batch-verify", 4), ("etl", 1)], {"first", "second"}),
        (10**9, None, set()),
    ],
)
def test_code_goes_once_it_is_old_enough_and_no_execution_could_use_it(now, unended, gone):
    assert removable(RETIRED, SimpleNamespace(old_code_seconds=60, unended=lambda: unended), now) == gone
