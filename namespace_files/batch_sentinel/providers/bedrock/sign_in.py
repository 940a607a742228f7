"""AWS credentials and Signature Version 4, from botocore."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import botocore.session
import httpx
from botocore import exceptions
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials as Keys

from ...transport.credentials import TOKEN_SECONDS, Credentials, SigningAuth, find_member, no_identity, require_member
from ..account import Account

# Where the AWS CLI nests the keys that it prints.
_ENVELOPES = ("Credentials", "AccessKey")
_SIGNED = ("host", "content-type", "content-md5", "if-none-match", "x-amz-")
_OUTAGES = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.CredentialRetrievalError)


class _S3Signer(S3SigV4Auth):  # type: ignore[misc]
    def payload(self, request: Any) -> Any:
        """An upload brings its digest, since botocore would read the whole body to compute one."""
        return request.context["sha256"] or super().payload(request)


class AwsCredentials(Credentials):
    def __init__(self, document: dict[str, Any] | None, account: Account) -> None:
        inner = (document[name] for name in _ENVELOPES if document and isinstance(document.get(name), dict))
        super().__init__(next(inner, document))
        self._region = account.cloud.region

    def auth(self, service: str = "bedrock", region: str | None = None) -> httpx.Auth:
        # AWS answers 403 to credentials that have expired.
        return SigningAuth(self, partial(_sign, service, region or self._region), refusals=(401, 403))

    def _load(self, document: dict[str, Any] | None) -> Any:
        if document is not None:
            return Keys(
                require_member(document, "AccessKeyId", "aws_access_key_id"),
                require_member(document, "SecretAccessKey", "aws_secret_access_key"),
                find_member(document, "SessionToken", "aws_session_token"),
            )
        session = botocore.session.Session()
        # Both are for the calls to STS that assume a role.
        session.set_config_variable("region", self._region)
        session.set_default_client_config(Config(connect_timeout=TOKEN_SECONDS, read_timeout=TOKEN_SECONDS))
        if (found := session.get_credentials()) is None:
            raise no_identity()
        return found

    def _read(self, source: Any) -> Mapping[str, str]:
        keys = source.get_frozen_credentials()
        self._hide(keys.access_key, keys.secret_key, keys.token)
        return {"access_key": keys.access_key, "secret_key": keys.secret_key, "token": keys.token or ""}

    def _is_outage(self, error: Exception) -> bool:
        if isinstance(error, exceptions.ClientError):
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            return bool(status >= 500 or "Throttl" in error.response.get("Error", {}).get("Code", ""))
        return isinstance(error, _OUTAGES)


def _sign(service: str, region: str, request: httpx.Request, keys: Mapping[str, str]) -> None:
    if request.url.query:  # httpx writes a space as +, and AWS signs it as %20.
        request.url = request.url.copy_with(query=urlencode(request.url.params.multi_items(), quote_via=quote).encode())
    request.headers.pop("x-amz-security-token", None)  # Of an earlier attempt.
    digest = request.headers.get("x-amz-content-sha256")
    headers = {name: value for name, value in request.headers.items() if name.startswith(_SIGNED)}
    body = b"" if digest else request.read()
    signed = AWSRequest(request.method, str(request.url), headers, body)
    signed.context["sha256"] = digest
    (_S3Signer if service == "s3" else SigV4Auth)(Keys(**keys), service, region).add_auth(signed)
    request.headers.update(signed.headers.items())


CREDENTIALS = AwsCredentials
