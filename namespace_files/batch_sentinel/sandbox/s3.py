"""Amazon S3, and the check of Signature Version 4 that every AWS service makes."""

import base64
import hashlib
import hmac
import json
import re
from urllib.parse import quote, quote_plus, unquote, urlsplit
from xml.sax.saxutils import escape

from msgspec.structs import replace

from ..clock import Clock
from .account import Routes
from .cloud import CloudAccount
from .wire import ApiError, Call, Reply, rfc_3339

REGION = "us-east-1"
AUTHORIZATION = r"AWS4-HMAC-SHA256 Credential=(\w+)/([\w/-]+), ?SignedHeaders=([\w;-]+), ?Signature=(\w+)"
NAMESPACE = "http://s3.amazonaws.com/doc/2006-03-01/"


class S3Account(CloudAccount):
    """Its key is JSON, as the AWS CLI prints it."""

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        access_key = "SANDBOX" + hashlib.sha256(key.encode()).hexdigest()[:13].upper()
        super().__init__(root_url, json.dumps({"AccessKeyId": access_key, "SecretAccessKey": key}), clock)
        self.serves_ranges = True
        self.bucket_regions: dict[str, str] = {}  # Of the buckets that are not in REGION.

    def handle(self, call: Call) -> Reply:
        reply = super().handle(call)
        if self._service(call) != "s3" or not (kind := reply.headers.get("x-amzn-errortype")):
            return reply
        (message,) = json.loads(reply.body).values()
        body = f"<Error>{_elements(Code=kind.partition(':')[0], Message=message)}</Error>".encode()
        headers = {"content-type": "application/xml", "x-amz-bucket-region": self._region(call)}
        return replace(reply, body=body, headers=reply.headers | headers | {"x-amzn-errortype": ""})

    def _routes(self) -> Routes:
        return {
            "GET /([^/]+)/?": self._list_objects,
            "GET /([^/]+/.+)": lambda call, path: Reply.file(self._object(f"s3://{path}").content),
            "PUT /([^/]+/.+)": self._put_object,
        }

    def _service(self, call: Call) -> str:
        return "s3"

    def _region(self, call: Call) -> str:
        return self.bucket_regions.get(call.path.split("/")[1], REGION)

    def _admit(self, call: Call) -> None:
        keys = json.loads(self.key) if self.key.startswith("{") else {}
        given = re.fullmatch(AUTHORIZATION, call.headers.get("authorization", ""))
        same_token = call.headers.get("x-amz-security-token") == keys.get("SessionToken")
        if not (given and given[1] == keys.get("AccessKeyId") and same_token):
            raise ApiError(403, "The security token included in the request is invalid.", "UnrecognizedClientException")
        scope, signed, service = given[2], given[3].split(";"), self._service(call)
        if scope.split("/")[1:] != [self._region(call), service, "aws4_request"]:
            raise ApiError(400, "The credential's scope is wrong.", "AuthorizationHeaderMalformed")
        unsigned = {name for name in call.headers if name == "host" or name.startswith("x-amz-")} - set(signed)
        if unsigned or given[4] != _signature(call, keys["SecretAccessKey"], scope, signed, service):
            raise ApiError(403, "The request signature we calculated does not match.", "SignatureDoesNotMatch")

    def _list_objects(self, call: Call, bucket: str) -> Reply:
        if call.query.get("list-type") != "2":
            raise ApiError(400, "Only ListObjectsV2 is served.", "InvalidArgument")
        root, encoding = f"s3://{bucket}/", call.query.get("encoding-type")
        page, token = self._object_page(root + call.query.get("prefix", ""), call.query.get("continuation-token"))
        truncated = "true" if token else "false"
        body = _elements(Name=bucket, EncodingType=encoding, IsTruncated=truncated, NextContinuationToken=token)
        for uri, (content, written_at) in page.items():
            key = quote_plus(uri.removeprefix(root), safe="/") if encoding else uri.removeprefix(root)
            tag = f'"{hashlib.md5(content, usedforsecurity=False).hexdigest()}"'
            members = _elements(Key=key, LastModified=rfc_3339(written_at), ETag=tag, Size=len(content))
            body += f"<Contents>{members}</Contents>"
        document = f'<ListBucketResult xmlns="{NAMESPACE}">{body}</ListBucketResult>'
        return Reply(200, document.encode(), {"content-type": "application/xml"})

    def _put_object(self, call: Call, path: str) -> Reply:
        md5 = hashlib.md5(call.body, usedforsecurity=False)
        if "content-length" not in call.headers:
            raise ApiError(411, "You must provide the Content-Length HTTP header.", "MissingContentLength")
        if call.headers.get("content-md5") not in (None, base64.b64encode(md5.digest()).decode()):
            raise ApiError(400, "The Content-MD5 you specified did not match what we received.", "BadDigest")
        self._upload(f"s3://{path}", call.body, only_if_new=call.headers.get("if-none-match") == "*")
        return Reply(200, headers={"etag": f'"{md5.hexdigest()}"'})


def _signature(call: Call, secret: str, scope: str, signed: list[str], service: str) -> str:
    path, _, query = (urlsplit(call.root_url).path + call.target).partition("?")
    pairs = (pair.partition("=")[::2] for pair in query.split("&") if pair)
    canonical = [
        call.method,
        quote(unquote(path)) if service == "s3" else quote(path),  # Every other service encodes the path twice.
        "&".join(sorted("=".join(quote(unquote(part), safe="") for part in pair) for pair in pairs)),
        "".join(f"{name}:{call.headers.get(name, '').strip()}\n" for name in signed),
        ";".join(signed),
        hashlib.sha256(call.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{call.headers.get('x-amz-date')}\n{scope}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def _elements(**values: object) -> str:
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items() if value is not None)
