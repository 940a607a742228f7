"""What the clouds' line formats share: requests without ids, and models that we do not know."""

import hashlib
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from ..model.decoding import ANY_JSON, UNDECODABLE, decode
from ..model.flaws import bad_ending
from ..model.lines import CONTENT_ID

UNKNOWN_FAMILY = bad_ending(
    "unknown_model_family",
    "The answer is from a model family whose replies Batch Sentinel cannot check.",
    "These answers are paid for, and are in rejected.jsonl. Check them yourself, or verify at the level 'succeeded'.",
)


def digest_of(value: Any) -> str | None:
    """The same for a request and for a provider's copy of it, which may add nulls and reorder or respell names."""
    try:
        return hashlib.sha256(encode(_plain(value), order="sorted")).hexdigest()[:24] if value else None
    except RecursionError:
        return None


def members_of(line: bytes) -> dict[str, Any]:
    try:
        members = decode(ANY_JSON, line)
    except UNDECODABLE:
        return {}
    return members if isinstance(members, dict) else {}


def content_id(request: Raw | bytes) -> str:
    return f"{CONTENT_ID}{digest_of(ANY_JSON.decode(request))}"


def is_object(raw: Raw) -> bool:
    return bool(raw) and memoryview(raw)[0] == ord("{")


def id_of(*members: object) -> str | None:
    """The first that is set. A number is an id too."""
    for each in members:
        if type(each) in (str, int) and each != "":
            return str(each)
    return None


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        members = ((name.replace("_", "").lower(), _plain(each)) for name, each in value.items())
        return {name: each for name, each in members if each not in (None, [])}
    if isinstance(value, list):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
