"""Google's Cloud Storage, and the access tokens that every Google service takes."""

import base64
import hashlib
import re

import msgspec

from ..clock import Clock
from .account import Routes
from .cloud import CloudAccount, Stored, without_nulls
from .tokens import GoogleIssuer
from .wire import ApiError, Call, Json, Reply, rfc_3339

STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND"}


class Upload(msgspec.Struct, rename="camel"):
    name: str
    md5_hash: str | None = None


class GoogleAccount(CloudAccount):
    """Its key is a service account's key file, which names `issuer` as its token endpoint."""

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        self.issuer = GoogleIssuer(f"{root_url}-tokens", key, clock)
        super().__init__(root_url, self.issuer.secret, clock)
        self.serves_ranges = True

    def _routes(self) -> Routes:
        return {
            "GET /storage/v1/b/([^/]+)/o": self._list_objects,
            "GET (?:/download)?/storage/v1/b/([^/]+)/o/([^/]+)": self._get_object,
            "POST /upload/storage/v1/b/([^/]+)/o": self._put_object,
        }

    def _admit(self, call: Call) -> None:
        if not (self.key == self.issuer.secret and self.issuer.accepts(call.bearer)):
            raise ApiError(401, "Request had invalid authentication credentials.")

    def _error_body(self, error: ApiError) -> Json:
        status = "RESOURCE_EXHAUSTED" if error.status == 429 else STATUSES.get(error.status, "UNKNOWN")
        given = error.code if error.code and error.code.isupper() else status
        return {"error": {"code": error.status, "message": error.message, "status": given}}

    def _list_objects(self, call: Call, bucket: str) -> Reply:
        page, token = self._object_page(f"gs://{bucket}/{call.query.get('prefix', '')}", call.query.get("pageToken"))
        items = [_described(uri, stored) for uri, stored in page.items()]
        return Reply.json(without_nulls({"kind": "storage#objects", "items": items or None, "nextPageToken": token}))

    def _get_object(self, call: Call, bucket: str, name: str) -> Reply:
        stored = self._object(uri := f"gs://{bucket}/{name}")
        return Reply.file(stored.content) if call.query.get("alt") == "media" else Reply.json(_described(uri, stored))

    def _put_object(self, call: Call, bucket: str) -> Reply:
        kind = re.fullmatch('multipart/related; boundary="?([^"]+)"?', call.headers.get("content-type", ""))
        parts = (b"\r\n" + call.body).split(f"\r\n--{kind[1]}".encode()) if kind else []
        if call.query.get("uploadType") != "multipart" or len(parts) != 4:
            raise ApiError(400, "Only uploads with uploadType=multipart and two parts are served.")
        head, content = (part.partition(b"\r\n\r\n")[2] for part in parts[1:3])
        asked = msgspec.json.decode(head, type=Upload)
        if asked.md5_hash not in (None, _md5(content)):
            raise ApiError(400, "Provided MD5 hash doesn't match calculated MD5 hash.")
        uri = f"gs://{bucket}/{asked.name}"
        self._upload(uri, content, only_if_new=call.query.get("ifGenerationMatch") == "0")
        return Reply.json(_described(uri, self._object(uri)))


def _described(uri: str, stored: Stored) -> Json:
    bucket, _, name = uri.removeprefix("gs://").partition("/")
    return {
        "kind": "storage#object",
        "bucket": bucket,
        "name": name,
        "size": str(len(stored.content)),
        "md5Hash": _md5(stored.content),
        "timeCreated": rfc_3339(stored.written_at),
        "updated": rfc_3339(stored.written_at),
    }


def _md5(content: bytes) -> str:
    return base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
