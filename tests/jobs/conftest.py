import shutil

import pytest

from batch_sentinel import settings
from batch_sentinel.clock import ShiftedClock
from batch_sentinel.jobs import state_folder
from batch_sentinel.jobs.order import read_order
from batch_sentinel.sandbox import Script
from tests.jobs.front_ends import in_flow, in_python
from tests.jobs.request_files import request_file


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def submit(world, tmp_path, monkeypatch):
    """Submits as the command line does, on the virtual clock. Each machine has a state folder of its own."""

    def run(provider, file=None, *, key=None, machine="state", fast_by=0, **answer):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / machine))
        world.clock.sleep(1)
        accounts = settings.load(None, {}).open_accounts(world.secrets, provider)
        order = read_order(file or request_file(provider), accounts, key)
        return state_folder.submit(order, ShiftedClock(world.clock, fast_by), warn=pytest.fail, **answer)

    return run


@pytest.fixture
def kv():
    return {}


@pytest.fixture(params=[in_python, in_flow])
def front_end(request):
    return request.param


@pytest.fixture
def job(world, kv, front_end):
    """Runs a job. The account's next batches follow `scripts`."""

    def run(provider, *scripts, count=10, file=None, **options):
        world.account(provider).next_scripts.extend(Script(**{"duration": 0} | script) for script in scripts)
        file = file or request_file(provider, count)
        world.clock.sleep(1)
        return front_end(world, kv, file, **options).checked(file)

    return run


@pytest.fixture
def lose_manifest(kv, tmp_path):
    def lose():
        shutil.rmtree(tmp_path / "state/batch-sentinel/jobs", ignore_errors=True)
        for key in [key for key in kv if str(key).startswith("batch-sentinel.job.")]:
            del kv[key]

    return lose
