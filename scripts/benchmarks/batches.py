"""Generated batches with the providers' full line shapes, shuffled results and a few bad lines of each kind."""

import json
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from batch_sentinel.sandbox import batch as sandbox

Json = dict[str, Any]

_VOCABULARY = (
    "the of and to a in is that for it as with was on be by at this have from or customer order refund delivery "
    "product review summary because however therefore shipping quality support account payment request issue"
)
_WORDS = _VOCABULARY.split()
# Lines are made from a pool of patterns, in which these stand for the id, a number that follows from it, and a vector.
_ID, NUMBER, VECTOR = "THE_ID", "NUMBER", "VECTOR"


class Texts:
    """Seeded prose and vectors."""

    def __init__(self) -> None:
        self.random = random.Random(0)
        self._sentences = [self._sentence() for _ in range(2000)]

    def _sentence(self) -> str:
        words = " ".join(self.random.choices(_WORDS, k=self.random.randint(8, 20))).capitalize()
        return words + self.random.choices([". ", ".\n\n", ', "so to say". ', " — voilà. "], [80, 14, 4, 2])[0]

    def prose(self, fewest: int, most: int) -> str:
        return "".join(self.random.choices(self._sentences, k=self.random.randint(fewest, most)))

    def vector(self, dimension: int) -> str:
        return json.dumps([round(self.random.gauss(0, 0.025), 9) for _ in range(dimension)])

    def words(self, count: int) -> str:
        return " ".join(self.random.choices(_WORDS, k=count))

    def token(self) -> str:
        return f"{self.random.getrandbits(128):032x}"


@dataclass(frozen=True)
class Kind:
    request: Callable[[Texts], Json]
    result: Callable[[Texts, str], Json]
    flaws: Mapping[str, int] = field(default_factory=lambda: {"errored": 5, "truncated": 5, "missing": 1})  # In 1,000.
    ascii_only: bool = True  # OpenAI escapes other characters, Anthropic does not
    id_member: str = "custom_id"
    dimension: int = 0
    numbers: int = sys.maxsize  # How many values NUMBER takes.
    patterns: int = 500  # Of each outcome. Where a cache could profit from that, there is one for each line.


@dataclass(frozen=True)
class Batch:
    requests: Path
    results: Path
    counts: Counter[str]


class Lines:
    """Fills in patterns, so that a gigabyte is quick to make."""

    def __init__(self, kind: Kind) -> None:
        self.texts, self._kind = Texts(), kind
        self._patterns: defaultdict[str | None, list[bytes]] = defaultdict(list)

    def request(self, number: int) -> bytes:
        return self._filled(None, f"request-{number}", number)

    def result(self, request_id: str, outcome: str = "usable", number: int = 0) -> bytes:
        return self._filled(outcome, request_id, number)

    def write_requests(self, path: Path, size: int) -> None:
        with path.open("wb") as file:
            file.writelines(map(self.request, range(size)))

    def answer(self, batch: sandbox.Batch) -> None:
        """Gives a batch of the sandbox these lines in place of its own short ones."""
        if not batch.script.failed:
            ids = [request.custom_id for request in batch.requests()]
            self.texts.random.shuffle(ids)
            batch.results = b"".join(map(self.result, ids))

    def _filled(self, outcome: str | None, request_id: str, number: int) -> bytes:
        kind, patterns = self._kind, self._patterns[outcome]
        if len(patterns) < kind.patterns:
            patterns.append(line := self._pattern(outcome))
        else:
            line = self.texts.random.choice(patterns)
        line = line.replace(_ID.encode(), request_id.encode(), 1)
        return line if kind.dimension else line.replace(NUMBER.encode(), b"%d" % (number % kind.numbers))

    def _pattern(self, outcome: str | None) -> bytes:
        kind, texts = self._kind, self.texts
        members = {kind.id_member: _ID, **(kind.result(texts, outcome) if outcome else kind.request(texts))}
        escaped = kind.ascii_only or not outcome
        line = json.dumps(members, ensure_ascii=escaped, separators=None if escaped else (",", ":"))
        return (line.replace(f'"{VECTOR}"', texts.vector(kind.dimension if outcome else 0)) + "\n").encode()


def generate(kind: Kind, size: int, folder: Path) -> Batch:
    lines = Lines(kind)
    flaws = [flaw for flaw, share in kind.flaws.items() for _ in range(size * share // 1000)]
    outcomes = flaws + ["usable"] * (size - len(flaws))
    lines.texts.random.shuffle(outcomes)
    batch = Batch(folder / "requests.jsonl", folder / "results.jsonl", Counter(outcomes))
    lines.write_requests(batch.requests, size)
    with batch.results.open("wb") as file:
        for number in lines.texts.random.sample(range(size), size):
            if outcomes[number] != "missing":
                file.write(lines.result(f"request-{number}", outcomes[number], number))
    return batch


def _openai_line(texts: Texts, outcome: str, body: Json) -> Json:
    if outcome == "errored":
        body = {"error": {"message": "The server had an error.", "type": "server_error", "param": None, "code": None}}
    response = {"status_code": 500 if outcome == "errored" else 200, "request_id": texts.token(), "body": body}
    return {"id": f"batch_req_{texts.token()}", "response": response, "error": None}


def _embedding_request(texts: Texts) -> Json:
    body = {"model": "text-embedding-3-small", "input": texts.prose(2, 8)}
    return {"method": "POST", "url": "/v1/embeddings", "body": body}


def _embedding_result(texts: Texts, outcome: str) -> Json:
    body = {
        "object": "list",
        "data": [{"object": "embedding", "index": 0, "embedding": VECTOR}],
        "model": "text-embedding-3-small",
        "usage": {"prompt_tokens": 90, "total_tokens": 90},
    }
    return _openai_line(texts, outcome, body)


def _chat_request(texts: Texts) -> Json:
    messages = [{"role": "system", "content": "Answer the customer."}, {"role": "user", "content": texts.prose(2, 8)}]
    body = {"model": "gpt-4.1-mini", "messages": messages, "max_completion_tokens": 1024}
    return {"method": "POST", "url": "/v1/chat/completions", "body": body}


def _chat_result(texts: Texts, outcome: str) -> Json:
    message: Json = {"role": "assistant", "content": texts.prose(4, 20), "refusal": None, "annotations": []}
    finish_reason = "length" if outcome == "truncated" else "stop"
    details = ("reasoning_tokens", "audio_tokens", "accepted_prediction_tokens", "rejected_prediction_tokens")
    body = {
        "id": f"chatcmpl-{texts.token()}",
        "object": "chat.completion",
        "created": 1790000000,
        "model": "gpt-4.1-mini-2025-04-14",
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": 110,
            "completion_tokens": 230,
            "total_tokens": 340,
            "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
            "completion_tokens_details": dict.fromkeys(details, 0),
        },
        "service_tier": "default",
        "system_fingerprint": "fp_6f2eabb9a5",
    }
    return _openai_line(texts, outcome, body)


def _message_request(texts: Texts) -> Json:
    messages = [{"role": "user", "content": texts.prose(2, 8)}]
    return {"params": {"model": "claude-haiku-4-5", "max_tokens": 1024, "messages": messages}}


def _message_result(texts: Texts, outcome: str) -> Json:
    if outcome == "errored":
        error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}, "request_id": None}
        return {"result": {"type": "errored", "error": error}}
    message = {
        "model": "claude-haiku-4-5-20251001",
        "id": f"msg_{texts.token()[:24]}",
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": texts.prose(4, 20)}],
        "stop_reason": "max_tokens" if outcome == "truncated" else "end_turn",
        "stop_sequence": None,
        "stop_details": None,
        "usage": {
            "input_tokens": 110,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0},
            "output_tokens": 230,
            "service_tier": "batch",
        },
    }
    return {"result": {"type": "succeeded", "message": message}}


EMBEDDINGS = Kind(_embedding_request, _embedding_result, {"errored": 5, "missing": 1}, dimension=1536, patterns=100)
CHAT = Kind(_chat_request, _chat_result)
# Anthropic writes a line for every request.
MESSAGES = Kind(_message_request, _message_result, {"errored": 5, "truncated": 5}, ascii_only=False)
