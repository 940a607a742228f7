"""What a flow says of itself, whoever wrote it."""

from functools import cache

import msgspec


class Input(msgspec.Struct, frozen=True):
    id: str
    required: bool = True
    defaults: object = None


class Outline(msgspec.Struct, frozen=True):
    id: str | None = None
    namespace: str | None = None
    inputs: list[Input] | None = None


@cache
def outline(source: str) -> Outline:
    """Empty for text that is no flow, which is Kestra's to report."""
    try:
        return msgspec.yaml.decode(source, type=Outline)
    except (msgspec.DecodeError, ValueError):
        return Outline()
