"""Google's access tokens, from google-auth."""

from collections.abc import Mapping
from typing import Any

import google.auth
import requests
from google.auth import exceptions
from google.auth.transport.requests import Request
from google.oauth2 import credentials as user
from google.oauth2 import service_account

from ...errors import Failure, ProviderError
from ...transport.credentials import TOKEN_SECONDS, Credentials, no_identity, trusted_certificates
from ..account import Account

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
# The other types read files, run programs or call a metadata server, which only `identity: true` allows.
_READERS: dict[str, Any] = {
    "service_account": service_account.Credentials.from_service_account_info,
    "authorized_user": user.Credentials.from_authorized_user_info,
}
_SECRET_MEMBERS = ("private_key", "private_key_id", "client_id", "client_secret", "refresh_token", "token")


class _Transport(Request):
    """With our time limit. It leaves an outage to the connection's retries, and follows no redirect."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        options["timeout"] = min(options.get("timeout") or TOKEN_SECONDS, TOKEN_SECONDS)
        call: Any = super().__call__
        reply = call(*arguments, **options, allow_redirects=False)
        if reply.status >= 500 or reply.status == 429:
            raise exceptions.TransportError(f"HTTP {reply.status}")  # type: ignore[no-untyped-call]
        return reply


class GoogleCredentials(Credentials):
    def __init__(self, document: dict[str, Any] | None, _account: Account) -> None:
        super().__init__(document)
        self._hide(*map((document or {}).get, _SECRET_MEMBERS))

    def _load(self, document: dict[str, Any] | None) -> Any:
        if document is None:
            try:
                return google.auth.default(scopes=_SCOPES)[0]
            except exceptions.DefaultCredentialsError as error:
                raise (no_identity() if "were not found" in str(error) else error) from None
        if not (read := _READERS.get(str(document.get("type")))):
            problem = (
                f"The `type` in the secret's JSON is not {' or '.join(_READERS)}. Any other needs `identity: true`"
            )
            raise ProviderError(Failure.KEY_REJECTED, problem)
        return read(document, scopes=_SCOPES)

    def _read(self, source: Any) -> Mapping[str, str]:
        if not source.valid:
            with requests.Session() as session:
                session.verify = trusted_certificates()
                source.refresh(_Transport(session))
        self._hide(source.token)
        headers: dict[str, str] = {}
        source.apply(headers)
        return headers

    def _is_outage(self, error: Exception) -> bool:
        causes = (error, error.__cause__)
        return any(isinstance(each, exceptions.TransportError) or getattr(each, "retryable", False) for each in causes)


CREDENTIALS = GoogleCredentials
