"""The exported code, started as a worker starts it."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SETTINGS = "version: 1\naccounts:\n  main: {provider: openai, secret: MAIN_KEY, base_url: 'http://127.0.0.1:9'}\n"


@pytest.fixture
def code(command):
    assert command("export", "out").status == 0
    Path("job").write_bytes(base64.b64encode(json.dumps({"settings": SETTINGS}).encode()))
    return next(Path("out").rglob("__main__.py")).parent


def failure(code, first="pass"):
    start = f"import runpy, sys; {first}; runpy.run_path({str(code)!r}, run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", start, "probe.worker"], capture_output=True, text=True)
    assert "Traceback" not in done.stdout + done.stderr
    return done.stdout + done.stderr if done.returncode else None


def test_an_old_python_names_the_images_and_both_fixes(code):
    said = failure(code, "sys.version_info = (3, 10, 12)")
    assert all(part in said for part in ("is 3.10", "1.3.23", "Dockerfile", "packages: preinstalled", "runner: docker"))


def test_packages_for_another_python_name_the_setting(code):
    said = failure(code, "sys.modules['msgspec._core'] = None")
    assert f'`python: "3.{sys.version_info.minor}"` under `worker`' in said


@pytest.mark.parametrize("lost", ["results", "notify"])
def test_the_probe_fails_when_a_part_of_the_code_is_lost(code, lost):
    assert failure(code) is None
    shutil.rmtree(code / "batch_sentinel" / lost)
    assert "export again and commit every file" in failure(code)
