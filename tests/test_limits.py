"""Past a stated limit comes a quick, clear refusal. The command runs under a cap on memory and processor time."""

import json
import os
import subprocess
import sys
import zlib
from itertools import count
from pathlib import Path

import pytest

from batch_sentinel import shipped
from batch_sentinel.sandbox import Fault, Script
from batch_sentinel.sandbox.wire import Reply

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (700 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from batch_sentinel.cli import main
main()
"""
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def capped(live_world):
    def run(*arguments):
        command = [sys.executable, "-c", CAPPED, *arguments, "--json"]
        done = subprocess.run(command, env=os.environ | live_world.secrets, capture_output=True, text=True)
        return done.returncode, done.stdout

    return run


@pytest.fixture(scope="module")
def gigabyte():
    """Of one line, compressed to a megabyte."""
    compressor = zlib.compressobj(wbits=31)
    return b"".join([*(compressor.compress(b"x" * 2**20) for _ in range(1024)), compressor.flush()])


def test_a_reply_that_is_too_large(live_world, capped, gigabyte):
    live_world.openai.fail(Fault(body=gigabyte, headers=GZIP), times=None)
    status, said = capped("check")
    assert (status, "larger than the limit of 64,000,000 bytes" in said) == (3, True)


def test_a_reply_that_nests_too_deeply(live_world, capped):
    batch = live_world.openai.add()
    batch.patch["usage"] = json.loads("[" * 200 + "]" * 200)
    status, said = capped("verify", batch.id, "--once", "--receipt", "receipt.json")
    assert (status, "nests deeper than the limit of 64 levels" in said) == (1, True)


def test_a_result_line_that_is_too_long(live_world, capped, gigabyte):
    batch = live_world.anthropic.add()
    live_world.anthropic.fail(Fault(body=gigabyte, headers=GZIP), path="results", times=None)
    status, said = capped("collect", batch.id, "--out", "out")
    assert (status, "longer than the limit" in said, list(Path("out").iterdir())) == (3, True, [])


@pytest.mark.parametrize("endless", ["last(repeat(1))", '"x" | last(recurse(. + .))'], ids=["time", "memory"])
def test_a_contract_that_never_ends(live_world, capped, endless):
    contract = (shipped.CONTRACTS / "openai.batch.results_ready.yaml").read_text()
    Path("endless.yaml").write_text(contract.replace("| length", f"| {endless}"))
    status, said = capped("verify", live_world.openai.add().id, "--contract", "endless.yaml")
    assert (status, "jq exceeded its limit of 5 s or 1 GiB" in said) == (64, True)


def test_settings_that_are_too_large(capped):
    with Path("batch-sentinel.yaml").open("wb") as file:
        file.truncate(2**31)
    status, said = capped("check")
    assert (status, "larger than the limit" in said) == (64, True)


def test_a_request_line_that_is_too_long(live_world, capped, gigabyte):
    account = live_world.openai
    Path("requests.jsonl.gz").write_bytes(gigabyte)
    _, said = capped("run", "requests.jsonl.gz", "--out", "out")
    assert ("longer than the limit of 128 MiB" in said, account.calls) == (True, [])


def test_a_request_file_that_unpacks_to_too_many_lines(live_world, capped):
    account = live_world.openai
    Path("requests.jsonl.gz").write_bytes(zlib.compress(b"\n" * 2**27, wbits=31))
    _, said = capped("run", "requests.jsonl.gz", "--out", "out")
    assert ("unpacks to far more" in said, account.calls) == (True, [])


def test_settings_that_nest_too_deeply(capped):
    Path("batch-sentinel.yaml").write_text("version: " + "[" * 900)
    status, said = capped("check")
    assert (status, "40 levels" in said) == (64, True)


def test_a_receipt_that_is_too_large(capped):
    with Path("receipt.json").open("wb") as file:
        file.truncate(2**31)
    status, said = capped("receipt", "check", "receipt.json")
    assert (status != 0, "larger than the limit" in said) == (True, True)


def test_a_listing_without_end(live_world, capped):
    account, numbers = live_world.openai, count()
    item = (batch := account.add(Script(age=60, duration=0))).render(batch.state(), "")

    def page(_):
        name = f"batch_{next(numbers)}"
        return Reply.json({"object": "list", "data": [item | {"id": name}], "last_id": name, "has_more": True})

    account._list = page
    status, said = capped("check")
    assert (status, "2,000 pages" in said, len(account.calls) <= 2_010) == (3, True, True)


def test_a_row_that_is_too_long(capped):
    with Path("rows.csv").open("wb") as file:
        file.write(b"text\nx")
        file.writelines(b"x" * 2**20 for _ in range(400))
    Path("template.yaml").write_text("model: gpt-5-mini\nmessages: [{role: user, content: '{{ text }}'}]\n")
    status, said = capped("build", "rows.csv", "--template", "template.yaml", "--out", "out.jsonl")
    Path("rows.csv").unlink()
    assert (status, "128 MiB" in said, Path("out.jsonl").exists()) == (2, True, False)
