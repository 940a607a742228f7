"""Stand-ins for the ids that a provider would refuse, and the way back."""

import base64
import hashlib
import re
from contextlib import suppress

from .lines import CONTENT_ID

_ENCODED, _HASHED = "_b64_", "_sha_"
# An id that starts like this is encoded too, or it would come back as another.
RESERVED = (_ENCODED, _HASHED, CONTENT_ID)


def stand_in(row_id: str, allowed: re.Pattern[str]) -> str:
    """The id in base64 if that fits, and otherwise its digest."""
    return encoded if allowed.fullmatch(encoded := _encoded(row_id)) else hashed(row_id)


def hashed(row_id: str) -> str:
    return _HASHED + hashlib.sha256(row_id.encode()).hexdigest()[:40]


def is_hashed(request_id: str) -> bool:
    return request_id.startswith(_HASHED)


def original(request_id: str) -> str:
    """Any id that is not one of our encoded ones stays as it is."""
    if request_id.startswith(_ENCODED):
        with suppress(ValueError):
            row_id = base64.urlsafe_b64decode(request_id.removeprefix(_ENCODED) + "==").decode()
            if row_id and _encoded(row_id) == request_id:
                return row_id
    return request_id


def originals(request_ids: list[str]) -> list[str]:
    return list(map(original, request_ids)) if _ENCODED in "".join(request_ids) else request_ids


def _encoded(row_id: str) -> str:
    return _ENCODED + base64.urlsafe_b64encode(row_id.encode()).decode().rstrip("=")
