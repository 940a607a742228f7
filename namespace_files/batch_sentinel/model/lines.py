"""What a provider supplies so that its request and result lines can be read."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from .answer import Answer
from .decoding import ANY_JSON, UNDECODABLE, decode, normalised, standard, text_in_damaged
from .flaws import DAMAGED, NOT_FINITE, UNKNOWN_SHAPE
from .request import Expectation

# Ten large images in base64 take about a third of this.
MAX_LINE_BYTES = 128 * 2**20
# A request without an id is given one that starts with this, and goes on with a digest of its content.
CONTENT_ID = "content:"

# A digest of the request in a request line or a result line, or None if the line does not have it.
Fingerprint = Callable[[bytes], str | None]
_MEMBERS = Decoder(dict[str, Raw])


class LineFormat(Struct, frozen=True, kw_only=True):
    """The two readers raise one of `UNDECODABLE` on a line that they cannot parse."""

    name: str
    id_member: str
    second_id_member: str | None = None  # for a second line format that the readers accept
    owns: Callable[[Mapping[str, Any]], bool]  # whether a request or result line is in this format
    read_request: Callable[[bytes], tuple[str, Expectation]]
    read_result: Callable[[bytes, Mapping[str, Expectation]], Answer]  # a request that is left out is PLAIN
    # For a result that came without its id: the fields that may contain it.
    other_ids: Callable[[bytes], dict[str, str]] | None = None
    # Where ids are optional and results repeat their requests. The first is of the whole request, the others of parts.
    fingerprints: tuple[Fingerprint, ...] = ()

    def with_id(self, line: bytes, request_id: str, member: str | None = None) -> bytes:
        return encode({**decode(_MEMBERS, line), member or self.id_member: request_id}) + b"\n"

    def salvage(self, line: bytes, expectations: Mapping[str, Expectation]) -> Answer | None:
        """The slow fallback for a line that `read_result` rejected. None if it is not a JSON object and has no id."""
        names = list(filter(None, (self.id_member, self.second_id_member)))
        try:
            readable = normalised(line)
            members = ANY_JSON.decode(readable)
        except UNDECODABLE:
            found = next(filter(None, (text_in_damaged(line, name) for name in names)), None)
            return Answer(found, DAMAGED, damaged=True) if found else None
        if not isinstance(members, dict):
            return None
        ids = (members[name] for name in names if isinstance(members.get(name), str))
        answer = self._read(readable, expectations) or Answer(next(ids, None), UNKNOWN_SHAPE)
        if (repaired := standard(line)) != line:
            # Null can replace NaN outside the answer, but in a tool's arguments it would change the answer.
            strict = self._read(normalised(line, non_finite=b"1e999"), expectations)
            if strict and strict.flaw is NOT_FINITE:
                answer = strict
            answer.repaired = repaired
        return answer

    def _read(self, line: bytes, expectations: Mapping[str, Expectation]) -> Answer | None:
        try:
            return self.read_result(line, expectations)
        except UNDECODABLE:
            return None
