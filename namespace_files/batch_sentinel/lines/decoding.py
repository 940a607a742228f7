"""Typed JSON decoding that also takes what Python's own encoder writes."""

import json
from typing import TypeVar

from msgspec import DecodeError, Raw
from msgspec.json import Decoder

T = TypeVar("T")

UNDECODABLE = (DecodeError, ValueError, RecursionError)
ANY_JSON = Decoder()
ABSENT = Raw()


def decode(decoder: Decoder[T], data: bytes | str) -> T:
    try:
        return decoder.decode(data)
    except UNDECODABLE:
        return decoder.decode(mended(data))


def mended(data: bytes | str) -> bytes:
    """The same JSON without the two things that msgspec refuses: NaN becomes null, and a lone surrogate `?`."""
    value = json.loads(data if isinstance(data, str) else data.decode(), parse_constant=lambda _: None)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")
