"""Each way to install the package, outside the clone."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from batch_sentinel import shipped
from tests.jobs.request_files import request_file


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, shipped.ROOT], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=shipped.ROOT, text=True).strip()
    clone = shipped.ROOT.as_uri().replace("file://", "file://localhost")  # An older pip wants a host.
    return {"wheel": next(folder.glob("*.whl")).as_uri(), "git": f"git+{clone}@{commit}"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_a_job_without_the_extras_and_with_them(source, sources, live_world):
    venv.create("venv")
    live_world.account("openai")

    def install(extras):
        pip = [sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--quiet", "--no-compile"]
        subprocess.run([*pip, f"batch-sentinel{extras} @ {sources[source]}"], check=True)

    def run(*arguments):
        homes = {"XDG_STATE_HOME": str(Path("state").resolve()), "XDG_CACHE_HOME": str(Path("cache").resolve())}
        call = ["venv/bin/batch-sentinel", *arguments, "--json"]
        return json.loads(subprocess.run(call, env=live_world.secrets | homes, stdout=subprocess.PIPE).stdout)

    install("")
    job = ("run", request_file("openai", 5), "--max-batch-requests", "2", "--account", "openai")
    assert run(*job, "--out", "plain")["verdict"] == "VERIFIED"
    assert run("table", "plain", "--out", "rows.csv")["rows"] == 5
    assert "pip install pyarrow" in run("table", "plain", "--out", "rows.parquet")["error"]
    clouds = [live_world.account(name) for name in ("bedrock", "vertex")]
    batches = dict(zip(("bedrock", "vertex"), (account.add().id for account in clouds), strict=True))
    assert "pip install botocore" in run("verify", batches["bedrock"], "--account", "bedrock")["next_step"]

    install("[aws,azure,gcp,tables]")
    assert run(*job, "--out", "full", "--key", "other")["verdict"] == "VERIFIED"
    assert run("table", "full", "--out", "rows.parquet")["rows"] == 5
    assert [run("verify", each, "--account", name)["verdict"] for name, each in batches.items()] == ["VERIFIED"] * 2
