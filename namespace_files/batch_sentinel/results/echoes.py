"""Joins a result line that has no id to its request, by the copy of the request that the line contains."""

from collections import Counter, defaultdict

from ..model.answer import Answer
from ..model.decoding import UNDECODABLE
from ..model.lines import CONTENT_ID, Fingerprint, LineFormat
from .requests import Requests


class Echoes:
    """For one pass over the results. Identical requests take their answers in turn, since any of those fits each."""

    def __init__(self, line_format: LineFormat, requests: Requests | None) -> None:
        self._format, self._requests = line_format, requests
        self._indexes: dict[Fingerprint, dict[str, list[str]]] = {}
        self._taken: Counter[str] = Counter()

    def joined(self, answer: Answer, line: bytes) -> tuple[Answer, bytes]:
        """The answer under its request's id. The line is given that id too, if the request has one of its own."""
        if self._requests is None:
            answer.id = answer.id or self._numbered(line)
            return answer, line
        if answer.id in self._requests.line_numbers or (request_id := self._find(self._requests, line)) is None:
            return answer, line
        is_named = not request_id.startswith(CONTENT_ID)
        if is_named and answer.id:  # A provider makes up an id only for a request that has none.
            return answer, line
        if expected := self._requests.expectations.get(request_id):
            expectations = {answer.id or "": expected}
            try:
                answer = self._format.read_result(line, expectations)
            except UNDECODABLE:
                answer = self._format.salvage(line, expectations) or answer
        answer.id = request_id
        return answer, self._format.with_id(line, request_id, self._requests.id_member) if is_named else line

    def _numbered(self, line: bytes) -> str:
        """Without the requests, each line can only be counted as the answer to one."""
        name = CONTENT_ID + (self._format.fingerprints[0](line) or "unknown")
        self._taken[name] += 1
        return name if self._taken[name] == 1 else f"{name}#{self._taken[name]}"

    def _find(self, requests: Requests, line: bytes) -> str | None:
        whole, *parts = self._format.fingerprints
        if ids := self._having(requests, whole, line):
            turn, self._taken[ids[0]] = self._taken[ids[0]], self._taken[ids[0]] + 1
            return ids[min(turn, len(ids) - 1)]  # One answer too many is a duplicate.
        # The provider may have rewritten the request. A part that only one request has still identifies it.
        return next((ids[0] for part in parts if len(ids := self._having(requests, part, line)) == 1), None)

    def _having(self, requests: Requests, fingerprint: Fingerprint, line: bytes) -> list[str]:
        if (wanted := fingerprint(line)) is None:
            return []
        if fingerprint not in self._indexes:
            index = self._indexes[fingerprint] = defaultdict(list)
            for request, request_id in zip(requests.lines(), requests.line_numbers, strict=False):
                index[fingerprint(request) or ""].append(request_id)
        return self._indexes[fingerprint].get(wanted, [])
