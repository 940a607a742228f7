"""What became of the requests of a job's batches, read from their files. Only ids of unusable requests are held."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from ..errors import UsageError
from ..model.answer import Outcome
from ..model.decoding import ANY_JSON, decode, member
from ..model.flaws import TRUNCATED
from ..providers.base import Provider
from ..results.jsonl import read_blocks
from ..results.summary import REJECTED_FILE, RETRY_FILE, UNKNOWN_ID, UNREADABLE
from .manifest import Loss, Part
from .preflight import submission_of
from .workspace import TRUNCATED_FILE, Workspace, batch_file

_AT_TOKEN_LIMIT = TRUNCATED.outcome, TRUNCATED.code


class Rejection(msgspec.Struct, frozen=True, gc=False):
    id: str | None  # None for a line that belongs to no request.
    outcome: str
    reason: str | None
    line: bytes


@cache
def _retryable(outcome: str) -> Loss:
    return Loss(outcome, retryable=True)


class Outcomes:
    def __init__(self, provider: Provider, files: Workspace) -> None:
        self._format, self._submission, self._files = provider.line_format, submission_of(provider.name), files

    @cached_property
    def _rejection(self) -> msgspec.json.Decoder[Any]:
        names = {self._format.id_member, self._format.second_id_member, self._submission.id_member} - {None}
        members = {f"id_{index}": str(name) for index, name in enumerate(sorted(map(str, names)))}
        fields = [(name, Any, None) for name in ("outcome", "reason", *members)]
        return msgspec.json.Decoder(msgspec.defstruct("Rejection", fields, rename=members, gc=False))

    def id_of(self, request: bytes) -> str:
        return self._format.read_request(request)[0]

    def lines(self, part: Part, kind: str) -> Iterator[bytes]:
        return chain.from_iterable(read_blocks(self._files.path(batch_file(part, kind)), UsageError))

    def rejections(self, part: Part) -> Iterator[Rejection]:
        for line in self.lines(part, REJECTED_FILE):
            outcome, reason, *ids = msgspec.structs.astuple(decode(self._rejection, line))
            own = [] if outcome in (UNKNOWN_ID, UNREADABLE) else [each for each in ids if type(each) is str]
            yield Rejection(own[0] if own else None, outcome, reason, line)

    def keep_truncated(self, part: Part, requests: Path) -> None:
        ids = {each.id for each in self.rejections(part) if (each.outcome, each.reason) == _AT_TOKEN_LIMIT}
        with (self._files.folder / batch_file(part, TRUNCATED_FILE)).open("wb") as file:
            lines = chain.from_iterable(read_blocks(requests, UsageError))
            file.writelines(line for line in lines if self.id_of(line) in ids)

    def resendable(self, part: Part) -> Iterator[tuple[str, Loss, bytes]]:
        """The requests that a retry round could take."""
        return self._take_resendable(part, self._outcomes(part))

    def _outcomes(self, part: Part) -> dict[str, str]:
        return {each.id: each.outcome for each in self.rejections(part) if each.id is not None}

    def _take_resendable(self, part: Part, outcomes: dict[str, str]) -> Iterator[tuple[str, Loss, bytes]]:
        """Removes each from `outcomes`."""
        for line in self.lines(part, RETRY_FILE):
            request_id = self.id_of(line)
            yield request_id, _retryable(outcomes.pop(request_id)), line
        for line in self.lines(part, TRUNCATED_FILE) if Outcome.TRUNCATED in outcomes.values() else ():
            if outcomes.pop(request_id := self.id_of(line), None):
                yield request_id, Loss(Outcome.TRUNCATED.value, token_limit=self._token_limit(line)), line

    def losses(self, part: Part) -> Counter[Loss]:
        outcomes = self._outcomes(part)
        losses = Counter(loss for _, loss, _ in self._take_resendable(part, outcomes))
        return losses + Counter({Loss(outcome): count for outcome, count in Counter(outcomes.values()).items()})

    def deciding_rounds(self, retried: dict[str, int], parts: list[Part], accept: Collection[str]) -> dict[str, int]:
        """`retried` has the last round that read each retried request. That decides, unless only an earlier is good."""
        if not (accept and retried):
            return retried
        parts = sorted(parts, key=lambda part: part.round)
        rejections = ((part.round, each) for part in parts for each in self.rejections(part))
        bad = {
            each.id
            for number, each in rejections
            if retried.get(each.id or "") == number and each.outcome not in accept
        }
        rejections = ((part.round, each) for part in parts for each in self.rejections(part))
        return retried | {each.id: n for n, each in rejections if each.id and each.id in bad and each.outcome in accept}

    def with_token_limit(self, line: bytes, limit: int) -> bytes:
        request = ANY_JSON.decode(line)
        holder = request[self._submission.parameters_member]
        *path, name = self._submission.token_limit_at(request, holder) or ()
        for step in path:
            holder[step] = holder.get(step) or {}
            holder = holder[step]
        holder[name] = limit
        return msgspec.json.encode(request) + b"\n"

    def _token_limit(self, line: bytes) -> int | None:
        request = ANY_JSON.decode(line)
        value = request[self._submission.parameters_member]
        if (path := self._submission.token_limit_at(request, value)) is None:
            return None
        for step in path:
            value = member(value, step)
        return value if type(value) is int else 0
