"""Python environments for other people's packages, which are installed once and then cached."""

import hashlib
import sys
from pathlib import Path

from lab.cache import cached
from lab.processes import run_quietly


def python_with(name, requirements):
    pins = Path(__file__).with_name(requirements)

    def install(venv):
        run_quietly(sys.executable, "-m", "venv", venv)
        run_quietly(venv / "bin/python", "-m", "pip", "install", "--no-compile", "-r", pins)

    return cached(f"{name}-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}", install) / "bin/python"
