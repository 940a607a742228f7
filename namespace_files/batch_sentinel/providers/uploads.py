"""What several providers' uploads share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

import msgspec

from ..errors import Failure, TransientError
from ..times import MINUTE, span
from .replies import shaped
from .submission import Upload, post_once

if TYPE_CHECKING:
    from ..transport.connection import Connection

FILE_NAME = "requests.jsonl"
_LONGEST_PROCESSING, _LONGEST_PAUSE = 10 * MINUTE, 15


class _Uploaded(msgspec.Struct):
    id: str


def id_of(uploaded: Any) -> str:
    return shaped(uploaded, _Uploaded, "The uploaded file").id


def post_form(
    connection: Connection, path: str, fields: Mapping[str, str], file: Upload, kind: str = "application/octet-stream"
) -> Any:
    """The form is written here because httpx wants a file for it, and the clean lines exist only as a stream."""
    boundary = file.digest  # A file cannot contain its own digest.
    part = f"--{boundary}\r\nContent-Disposition: form-data; name="
    head = "".join(f'{part}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items()).encode()
    head += f'{part}"file"; filename="{FILE_NAME}"\r\nContent-Type: {kind}\r\n\r\n'.encode()
    tail = f"\r\n--{boundary}--\r\n".encode()
    headers = {
        "Content-Type": f"multipart/form-data; boundary={boundary}",
        "Content-Length": str(len(head) + file.size + len(tail)),
    }
    return post_once(connection, path, content=chain([head], file.blocks(), [tail]), headers=headers)


def once_processed(connection: Connection, path: str, uploaded: Any, is_pending: Callable[[Any], bool]) -> Any:
    """The file object at `path`, for a provider that refuses a batch until it has read the file."""
    waited, pause = 0, 1
    while is_pending(uploaded):
        if waited >= _LONGEST_PROCESSING:
            raise TransientError(Failure.UNAVAILABLE, f"The uploaded file was not processed within {span(waited)}")
        connection.clock.sleep(pause)
        waited, pause, uploaded = waited + pause, min(2 * pause, _LONGEST_PAUSE), connection.get_json(path)
    return uploaded
