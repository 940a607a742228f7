import codecs
import gzip
import hashlib

import pytest

from batch_sentinel.errors import UnreadableResults, UsageError
from batch_sentinel.providers.openai.lines import FORMAT
from batch_sentinel.results import jsonl as reader
from batch_sentinel.results.requests import read_requests
from tests.model.samples import answer, http_failure, jsonl, message_request, request

REQUESTS = jsonl(request("a"), request("b"), request("c"))
RESULTS = jsonl(http_failure("a"), answer("b"))
UNTIDY = {
    "BOM": lambda text: codecs.BOM_UTF8 + text,
    "joined files with BOMs": lambda text: b"".join(codecs.BOM_UTF8 + line for line in text.splitlines(True)),
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "blank lines": lambda text: b"\n" + text.replace(b"\n", b"\n \t\n\n"),
    "no final newline": bytes.rstrip,
    "gzip": gzip.compress,
    "joined gzip files": lambda text: b"".join(map(gzip.compress, text.splitlines(True))),
    "all at once": lambda text: codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n\r\n").rstrip(),
}


@pytest.fixture(autouse=True, params=[7, 2**18], ids=["many blocks", "one block"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize("untidy", UNTIDY.values(), ids=UNTIDY)
def test_untidy_files_give_the_same_result(workspace, untidy):
    clean = workspace.reconcile([REQUESTS], [RESULTS])
    expected = workspace.written()
    summary = workspace.reconcile([untidy(REQUESTS)], [untidy(RESULTS)])
    expected["summary.json"] = expected["summary.json"].replace(clean.digests[0].encode(), summary.digests[0].encode())
    assert workspace.written() == expected
    assert len(read_requests(FORMAT, workspace.folder / "requests.jsonl").line_numbers) == 3


BAD_REQUESTS = {
    "repeated id": (REQUESTS + b"\n" + jsonl(request("b")), "line 5: the id 'b' is also on line 2"),
    "broken JSON": (REQUESTS + b'{"custom_id": "secret\n', "line 4: not a complete JSON object"),
    "no id": (jsonl({"body": {"input": "secret"}}), "line 1: .*custom_id"),
    "numeric id": (jsonl(request(7)), "line 1: .*custom_id"),
    "another provider": (jsonl(message_request()), "line 1: not a request line for openai"),
    "UTF-16": (REQUESTS.decode().encode("utf-16"), "UTF-16"),
    "UTF-16 without a BOM": (REQUESTS.decode().encode("utf-16-be"), "UTF-16"),
    "Windows-1252": (REQUESTS + jsonl(request("d")).replace(b"Hello", b"secret \xe9"), "line 4: not UTF-8"),
    "cut gzip": (gzip.compress(REQUESTS)[:-9], "truncated gzip file"),
    "empty": (b"\n", "contains no requests"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_a_bad_request_file_is_refused_with_its_line_or_cause(workspace, content, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        read_requests(FORMAT, workspace.file("requests.jsonl", [content]))
    assert "secret" not in str(refusal.value)


def test_a_file_that_is_not_there_is_a_usage_error(workspace):
    with pytest.raises(UsageError, match="is not a file"):
        read_requests(FORMAT, workspace.folder / "absent.jsonl")


@pytest.mark.parametrize("content", [RESULTS + b"\xff\n", RESULTS.decode().encode("utf-16")])
def test_results_that_are_not_text_leave_no_files(workspace, content):
    with pytest.raises(UnreadableResults, match="UTF-8"):
        workspace.reconcile([REQUESTS], [content])
    assert workspace.written() == {}


def test_a_line_past_the_size_limit_leaves_no_files(workspace, monkeypatch):
    longest = jsonl(answer("c", "x" * 1000))
    monkeypatch.setattr(reader, "MAX_LINE_BYTES", len(longest))
    assert workspace.reconcile([REQUESTS], [RESULTS, longest], out=None).counts["usable"] == 2
    with pytest.raises(UnreadableResults, match="line 3: longer than the limit"):
        workspace.reconcile([REQUESTS], [RESULTS, b" " + longest])
    assert workspace.written() == {}


def test_the_digest_and_the_progress_of_a_gzip_file_are_of_its_own_bytes(workspace):
    packed, read = gzip.compress(RESULTS), []
    summary = workspace.reconcile(None, [packed], progress=read.append)
    assert (summary.digests, sum(read)) == ([f"sha256:{hashlib.sha256(packed).hexdigest()}"], len(packed))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda packed: packed[:4], "truncated gzip"),
        (lambda packed: packed[:-30], "truncated gzip"),
        (lambda packed: packed[:-4], "truncated gzip"),
        (lambda packed: packed[:-8] + bytes(8), "damaged gzip"),
        (lambda packed: packed[:12] + b"\xff" * 30 + packed[42:], "damaged gzip"),
    ],
)
def test_a_gzip_file_that_is_not_whole_gives_no_outcomes(workspace, spoil, cause):
    with pytest.raises(UnreadableResults, match=cause):
        workspace.reconcile([REQUESTS], [spoil(gzip.compress(RESULTS))])
    assert workspace.written() == {}


@pytest.mark.parametrize("content", [b"\n" * 50_000, (b" " * 100_000 + b"\n") * 20], ids=["lines", "bytes"])
def test_a_gzip_bomb_is_refused(workspace, monkeypatch, content):
    monkeypatch.setattr(reader, "_FREE_LINES", 100)
    monkeypatch.setattr(reader, "_FREE_BYTES", 100_000)
    with pytest.raises(UnreadableResults, match="unpacks to far more"):
        workspace.reconcile([REQUESTS], [gzip.compress(content)])
