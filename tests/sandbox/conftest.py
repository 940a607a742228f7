import pytest

from batch_sentinel.clock import VirtualClock
from batch_sentinel.sandbox import Sandbox


@pytest.fixture
def sandbox():
    with Sandbox(clock=VirtualClock(1_790_000_000.25)) as sandbox:
        yield sandbox
