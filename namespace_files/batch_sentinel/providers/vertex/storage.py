"""Cloud Storage's calls."""

import base64
from collections.abc import Iterator
from typing import Any

import msgspec

from ...errors import Failure, ProviderError
from ...model.decoding import member
from ...times import epoch_seconds
from ...transport.connection import Bookmark, Connection
from ...transport.credentials import Credentials
from ...transport.storage import WRITE_TIMEOUT, Content, Storage, StoredObject
from ..replies import segment, shaped


class _Object(msgspec.Struct):
    name: str
    size: int
    # Of this generation of the object. `updated` also moves when only its metadata changes.
    time_created: Any = msgspec.field(default=None, name="timeCreated")
    md5: bytes = msgspec.field(default=b"", name="md5Hash")


class _Objects(msgspec.Struct, rename="camel"):
    kind: str
    items: list[_Object] = []
    next_page_token: str | None = None


class CloudStorage(Storage):
    scheme = "gs"
    to_read = "storage.objects.list and storage.objects.get on that bucket"
    to_write = "storage.objects.create on that bucket"

    def __init__(self, connection: Connection, credentials: Credentials) -> None:
        super().__init__(connection)
        self._service = connection.at(
            connection.cloud.storage_url or "https://storage.googleapis.com", credentials.auth()
        )

    def _page(self, bucket: str, prefix: str, token: str | None) -> tuple[list[StoredObject], str | None]:
        query = {"prefix": prefix} | ({"pageToken": token} if token else {})
        reply = self._service.request_json("GET", f"/storage/v1/b/{bucket}/o", params=query)
        page = shaped(reply, _Objects, "The list of objects", strict=False)
        objects = [
            StoredObject(f"gs://{bucket}/{each.name}", each.size, epoch_seconds(each.time_created), each.md5.hex())
            for each in page.items
        ]
        return objects, page.next_page_token

    def _get(self, bucket: str, key: str, bookmark: Bookmark | None) -> Iterator[bytes]:
        return self._service.stream(f"/download/storage/v1/b/{bucket}/o/{segment(key)}?alt=media", bookmark)

    def _put(self, bucket: str, key: str, content: Content) -> None:
        stored = self._service.request_json(
            "POST",
            f"/upload/storage/v1/b/{bucket}/o",
            params={"uploadType": "media", "name": key, "ifGenerationMatch": 0},
            headers={"Content-Length": str(content.size), "Content-Type": "application/jsonl"},
            content=iter(content.chunks()),
            timeout=WRITE_TIMEOUT,
        )
        same_digest = member(stored, "md5Hash") in (None, base64.b64encode(content.md5).decode())
        if not (same_digest and str(member(stored, "size")) == str(content.size)):
            raise ProviderError(Failure.UNREADABLE, f"gs://{bucket}/{key} was stored with other content than was sent")


STORAGE = CloudStorage
