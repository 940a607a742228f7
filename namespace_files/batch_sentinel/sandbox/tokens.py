"""The token endpoints of Google and of Microsoft Entra. They need `cryptography`, which those two extras bring."""

import base64
import hashlib
import json
import secrets
import ssl
from abc import ABC, abstractmethod
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl

from ..clock import Clock
from .wire import Call, Reply

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

LIFETIME_SECONDS = 3600


class Issuer(ABC):
    """A token holds its own owner and expiry, so the same account in another sandbox accepts it too."""

    secret: str  # What a client signs in with.

    def __init__(self, url: str, key: str, clock: Clock) -> None:
        self.url, self.owner = url, hashlib.sha256(key.encode()).hexdigest()[:32]
        self.calls: list[Call] = []
        self.issued: list[str] = []
        self.lifetime = LIFETIME_SECONDS
        self.replies: list[Reply] = []  # Sent first, in the place of tokens.
        self._clock = clock

    @abstractmethod
    def _problem(self, form: dict[str, str]) -> str | None: ...

    def accepts(self, token: str | None) -> bool:
        owner, expiry, *_ = f"{token}..".split(".")
        return owner == f"token-{self.owner[::-1]}" and self._clock.now() < int(expiry)

    def handle(self, call: Call) -> Reply:
        self.calls.append(call)
        if self.replies:
            return self.replies.pop(0)
        if problem := self._problem(dict(parse_qsl(call.body.decode()))):
            return Reply.json({"error": "invalid_grant", "error_description": problem}, 400)
        token = f"token-{self.owner[::-1]}.{int(self._clock.now() + self.lifetime)}.{secrets.token_hex(8)}"
        self.issued.append(token)
        return Reply.json({"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime})


class GoogleIssuer(Issuer):
    def __init__(self, url: str, key: str, clock: Clock) -> None:
        super().__init__(url, key, clock)
        key_file = {
            "type": "service_account",
            "project_id": "sandbox",
            "private_key_id": self.owner,
            "private_key": _private_pem().decode(),
            "client_email": "batches@sandbox.example.com",
            "token_uri": f"{url}/token",
        }
        self.secret = json.dumps(key_file, indent=2)

    def _problem(self, form: dict[str, str]) -> str | None:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives import hashes
        from cryptography.hazmat.primitives.asymmetric import padding

        try:
            parts = form["assertion"].split(".")
            header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in parts)
            signed = ".".join(parts[:2]).encode()
            _private_key().public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        except (KeyError, ValueError, InvalidSignature):
            return "Invalid JWT Signature."
        if json.loads(header).get("kid") != self.owner:
            return "Invalid grant: account not found"
        return None if "/auth/cloud-platform" in json.loads(claims).get("scope", "") else "Invalid OAuth scope."


class EntraIssuer(Issuer):
    """Its URL is the authority, followed by the tenant."""

    def __init__(self, url: str, key: str, clock: Clock) -> None:
        super().__init__(url, key, clock)
        self.authority, _, tenant = url.rpartition("/")
        self.members = {"tenant_id": tenant, "client_id": "sandbox-client", "client_secret": f"secret-{self.owner}"}
        self.secret = json.dumps(self.members)

    def handle(self, call: Call) -> Reply:
        if call.path != "/v2.0/.well-known/openid-configuration":
            return super().handle(call)
        endpoints = {f"{name}_endpoint": f"{self.url}/oauth2/v2.0/{name}" for name in ("authorization", "token")}
        return Reply.json({"issuer": f"{self.url}/v2.0", **endpoints})

    def _problem(self, form: dict[str, str]) -> str | None:
        if any(form.get(name) != self.members[name] for name in ("client_id", "client_secret")):
            return f"AADSTS7000215: Invalid client secret provided for app '{form.get('client_id')}'."
        return None if form.get("scope") == "https://cognitiveservices.azure.com/.default" else "AADSTS70011: No scope."


def tls_context(host: str, certificate: Path) -> ssl.SSLContext:
    """Writes a self-signed certificate for clients to trust, and its key beside it."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization

    name, key, now = x509.Name.from_rfc4514_string("CN=sandbox"), _private_key(), datetime.now(UTC)
    period = now - timedelta(days=1), now + timedelta(days=30)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *period)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(host))]), critical=False)
    certificate.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    certificate.with_suffix(".key").write_bytes(_private_pem())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    return context


@cache
def _private_key() -> "RSAPrivateKey":
    from cryptography.hazmat.primitives.asymmetric import rsa

    return rsa.generate_private_key(65537, 2048)


def _private_pem() -> bytes:
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    return _private_key().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
