import sys

import pytest

from lab import toolchain
from lab.cache import cached


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def test_a_shim_without_a_program_behind_it_is_passed_over(tmp_path):
    program(tmp_path / "python3.12", "exit 127")
    working = program(tmp_path / "python3.13", "echo True")
    assert toolchain.recent_python.__wrapped__() == working


def test_a_missing_tool_is_named_with_both_ways_to_get_it():
    with pytest.raises(toolchain.MissingToolError, match=r"Python 3\.12 or later was not found.*PATH.*micromamba"):
        toolchain.recent_python.__wrapped__()


def test_a_build_that_broke_off_is_made_again_and_a_finished_one_is_not():
    def break_off(folder):
        folder.mkdir()
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        cached("thing", break_off)
    assert cached("thing", lambda folder: folder.mkdir()) == cached("thing", break_off)
