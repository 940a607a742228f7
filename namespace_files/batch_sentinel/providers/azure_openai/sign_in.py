"""Microsoft Entra tokens, from azure-identity."""

import logging
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from azure.identity import ClientSecretCredential, DefaultAzureCredential

from ...transport.credentials import TOKEN_SECONDS, Credentials, require_member, trusted_certificates
from ..account import Account

_SOVEREIGN_DOMAINS = ("azure.us", "azure.cn")

# Without a handler, Python prints the libraries' warnings, which quote replies, to a task's output.
for _library in ("azure", "msal"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class EntraCredentials(Credentials):
    def __init__(self, document: dict[str, Any] | None, account: Account) -> None:
        super().__init__(document)
        self._hide(*(document or {}).values())
        host = urlsplit(account.base_url).hostname or ""
        domain = next((each for each in _SOVEREIGN_DOMAINS if host.endswith(f".{each}")), "azure.com")
        self._scope = f"https://cognitiveservices.{domain}/.default"
        self._in_outage = False

    def _load(self, document: dict[str, Any] | None) -> Any:
        options: dict[str, Any] = {
            "disable_instance_discovery": True,  # It would ask the public cloud about a private authority.
            "connection_timeout": TOKEN_SECONDS,
            "read_timeout": TOKEN_SECONDS,
            "connection_verify": trusted_certificates(),
            "raw_request_hook": self._note_request,
            "raw_response_hook": self._note_reply,
        }
        if document is None:
            return DefaultAzureCredential(**options)
        return ClientSecretCredential(
            require_member(document, "tenant_id", "azure_tenant_id", "tenant"),
            require_member(document, "client_id", "azure_client_id", "app_id"),
            require_member(document, "client_secret", "azure_client_secret", "password"),
            retry_total=0,  # The connection retries.
            **options,
        )

    def _read(self, source: Any) -> Mapping[str, str]:
        self._in_outage = False
        self._hide(token := source.get_token(self._scope).token)
        return {"Authorization": f"Bearer {token}"}

    def _is_outage(self, error: Exception) -> bool:
        """The library raises the same error for a wrong secret and for an outage, so its last call decides."""
        return self._in_outage

    def _note_request(self, call: Any) -> None:
        # Managed identities are asked for over plain HTTP. No reply there means that the machine has none.
        self._in_outage = call.http_request.url.startswith("https:")

    def _note_reply(self, call: Any) -> None:
        self._in_outage = call.http_response.status_code >= 500 or call.http_response.status_code == 429


CREDENTIALS = EntraCredentials
