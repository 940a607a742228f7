import json
import subprocess
import sys
import venv

import pytest

from batch_sentinel import shipped
from batch_sentinel.install import bundle


@pytest.fixture
def release(monkeypatch):
    """Makes the installer that of another release, with other code and other flows."""
    code, edited = bundle._code, bundle._edited

    def become(name):
        monkeypatch.setattr(bundle, "_code", lambda: [*code(), ("batch_sentinel/release.py", f"# {name}".encode())])
        monkeypatch.setattr(bundle, "_edited", lambda source, edits: f"{edited(source, edits)}# Release {name}\n")

    return become


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The command, installed from a wheel into a new environment outside the clone."""
    folder = tmp_path_factory.mktemp("wheel")
    # Without --wheel, it is built from the source distribution, which tests that too.
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, shipped.ROOT], check=True)
    venv.create(folder / "venv")
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *folder.glob("*.whl")], check=True)

    def run(*arguments, **environment):
        call = [folder / "venv/bin/batch-sentinel", *arguments, "--json"]
        done = subprocess.run(call, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
