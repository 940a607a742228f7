"""Cloud Storage's calls."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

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
        """With its digest, so that the service stores nothing else. Content cannot contain its own digest."""
        boundary, described = content.sha256.hex(), msgspec.json.encode({"name": key, "md5Hash": content.md5})
        part = f"--{boundary}\r\nContent-Type: %s\r\n\r\n".encode()
        head = part % b"application/json; charset=UTF-8" + described + b"\r\n" + part % b"application/jsonl"
        tail = f"\r\n--{boundary}--".encode()
        stored = self._service.request_json(
            "POST",
            f"/upload/storage/v1/b/{bucket}/o",
            params={"uploadType": "multipart", "ifGenerationMatch": 0},
            headers={
                "Content-Length": str(len(head) + content.size + len(tail)),
                "Content-Type": f"multipart/related; boundary={boundary}",
            },
            content=chain([head], content.chunks(), [tail]),
            timeout=WRITE_TIMEOUT,
        )
        shaped(stored, _Object, "The stored object", strict=False)


STORAGE = CloudStorage
