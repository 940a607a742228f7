"""Amazon S3's calls."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from ...errors import Failure, TransientError
from ...model.failures import ErrorReport
from ...times import epoch_seconds
from ...transport.connection import Bookmark, Connection, RefusalError
from ...transport.storage import WRITE_TIMEOUT, Content, Storage, StoredObject, quoted_key
from . import REGION, host_of

if TYPE_CHECKING:
    from .sign_in import AwsCredentials

T = TypeVar("T")


class S3(Storage):
    scheme = "s3"
    to_read = "s3:ListBucket and s3:GetObject on that bucket, and kms:Decrypt if it has a KMS key"
    to_write = "s3:PutObject on that bucket, and kms:GenerateDataKey if it has a KMS key"

    def __init__(self, connection: Connection, credentials: AwsCredentials) -> None:
        super().__init__(connection)
        self._credentials = credentials
        self._regions: dict[str, str] = {}  # Of the buckets that are not in the account's region.

    def _page(self, bucket: str, prefix: str, token: str | None) -> tuple[list[StoredObject], str | None]:
        query = {"list-type": "2", "prefix": prefix, "encoding-type": "url"}
        query |= {"continuation-token": token} if token else {}
        _, body = self._in_its_region(bucket, lambda at: at.request("GET", "", params=query, follow_redirects=False))
        try:
            return _read_page(bucket, _xml(body, "ListBucketResult"))
        except ValueError:
            raise TransientError(Failure.UNREADABLE, "The reply is not a complete list of objects") from None

    def _get(self, bucket: str, key: str, bookmark: Bookmark | None) -> Iterator[bytes]:
        """The listing or the upload before it has found the bucket's region."""
        return self._at(bucket).stream(f"/{quoted_key(key)}", bookmark)

    def _put(self, bucket: str, key: str, content: Content) -> None:
        headers = {
            "If-None-Match": "*",
            "Content-Length": str(content.size),
            "Content-Type": "application/jsonl",
            "Content-MD5": base64.b64encode(content.md5).decode(),  # A bucket with Object Lock requires it.
            "x-amz-content-sha256": content.sha256.hex(),
        }
        path = f"/{quoted_key(key)}"
        self._in_its_region(
            bucket,
            lambda at: at.request("PUT", path, content=iter(content.chunks()), headers=headers, timeout=WRITE_TIMEOUT),
        )

    def _at(self, bucket: str) -> Connection:
        cloud = self._connection.cloud
        region = self._regions.get(bucket, cloud.region)
        url = bucket_url(bucket, region, cloud.storage_url)
        return self._connection.at(url, self._credentials.auth("s3", region), _read_refusal)

    def _in_its_region(self, bucket: str, call: Callable[[Connection], T]) -> T:
        """Only the region is taken from the reply, never a host."""
        try:
            return call(self._at(bucket))
        except RefusalError as error:
            region = error.headers.get("x-amz-bucket-region", "")
            if not re.fullmatch(REGION, region) or region == self._regions.get(bucket, self._connection.cloud.region):
                raise
        self._regions[bucket] = region
        return call(self._at(bucket))


def bucket_url(bucket: str, region: str, endpoint: str = "") -> str:
    if not endpoint and re.fullmatch("[a-z0-9-]{3,63}", bucket):  # S3's certificate does not cover a name with a dot.
        return f"https://{bucket}.{host_of('s3', region)}"
    return f"{endpoint.rstrip('/') or 'https://' + host_of('s3', region)}/{bucket}"


def _xml(body: bytes, root: str) -> ElementTree.Element:
    try:
        found = ElementTree.fromstring(body)
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError("not XML") from error
    if found.tag.rpartition("}")[2] != root:
        raise ValueError("another document")
    return found


def _read_page(bucket: str, page: ElementTree.Element) -> tuple[list[StoredObject], str | None]:
    decoded = unquote_plus if page.findtext("{*}EncodingType") == "url" else str
    objects = [
        StoredObject(
            f"s3://{bucket}/{decoded(each.findtext('{*}Key', ''))}",
            int(each.findtext("{*}Size", "")),
            epoch_seconds(each.findtext("{*}LastModified")),
            each.findtext("{*}ETag", "").strip('"'),  # With a KMS key it is no MD5, and so matches nothing.
        )
        for each in page.iterfind("{*}Contents")
    ]
    token = page.findtext("{*}NextContinuationToken")
    if page.findtext("{*}IsTruncated") == "true" and not token:
        raise ValueError("no way to the next page")
    return objects, token


def _read_refusal(_headers: Mapping[str, str], body: bytes) -> ErrorReport:
    error = _xml(body, "Error")
    return ErrorReport(code=error.findtext("{*}Code"), message=error.findtext("{*}Message"))


STORAGE = S3
