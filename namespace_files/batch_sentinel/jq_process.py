"""Runs jq in a process of its own. A program can loop for ever, and nothing can interrupt jq inside this one."""

import atexit
import contextlib
import faulthandler
import json
import os
import re
import signal
import subprocess
import sys
import threading
from functools import cache, lru_cache
from typing import Any

import jq

MAX_SECONDS = 5
MAX_BYTES = 2**30
# Goes before a program. The environment holds keys, and the clock would make a verdict impossible to replay.
SEALED = """
{} as $ENV | def env: {}; def now: null; def input: null; def inputs: empty; def halt: empty; def modulemeta: null;
def halt_error: empty; def halt_error(_): empty; def debug: .; def debug(_): .; def stderr: .;
def get_search_list: []; def get_jq_origin: null; def get_prog_origin: null;
"""

_lock = threading.Lock()


def compile_problem(program: str) -> str | None:
    try:
        jq.compile(program)
    except ValueError as error:
        return cause_of(error)
    return None


def cause_of(error: ValueError) -> str:
    return re.split(r" at <top-level>|\n", str(error).removeprefix("jq: error: "))[0]


def over_limit() -> str:
    return f"exceeded its limit of {MAX_SECONDS} s or {MAX_BYTES >> 30} GiB, or crashed"


def evaluate(program: str, value: Any) -> Any:
    """The program's first result. Raises TimeoutError if it exceeds either limit."""
    return evaluate_json(program, json.dumps(value).encode())


def evaluate_json(program: str, value: bytes) -> Any:
    """The same for a value that is JSON on one line."""
    with _lock:
        process = _process(os.getpid())
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(b"%b\n%b\n" % (json.dumps([program, MAX_SECONDS]).encode(), value))
            process.stdin.flush()
            return json.loads(process.stdout.readline())
        except BaseException as error:
            # After an interrupt its result would be mistaken for the result of the next call.
            _stop(process)
            _process.cache_clear()
            if isinstance(error, OSError | ValueError):
                raise TimeoutError from error
            raise


@cache
def _process(_owner: int) -> "subprocess.Popen[bytes]":
    """One for each of our processes, since a forked one must not share its parent's pipes."""
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    process = subprocess.Popen(
        [sys.executable, "-S", "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment | {name: value for name, value in os.environ.items() if name.endswith("LIBRARY_PATH")},
    )
    atexit.register(_stop, process)
    return process


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError), process:
        process.kill()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A notebook's interrupt is meant for the cell.
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):  # A lower limit is in force already.
            resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    compiled = lru_cache(maxsize=64)(jq.compile)
    for request in sys.stdin.buffer:
        program, seconds = json.loads(request)
        faulthandler.dump_traceback_later(seconds, exit=True)
        print(json.dumps(compiled(program).input_text(next(sys.stdin.buffer).decode()).first()), flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    _serve()
