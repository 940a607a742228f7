"""One server that holds any number of accounts and receivers."""

from pathlib import Path
from typing import Self

from ..clock import Clock, ShiftedClock, SystemClock
from .account import Account
from .anthropic import AnthropicAccount
from .azure_openai import AzureAccount
from .bedrock import BedrockAccount
from .cloud_storage import GoogleAccount
from .gemini import GeminiAccount
from .groq import GroqAccount
from .mistral import MistralAccount
from .openai import OpenAIAccount
from .receiver import Receiver
from .server import Server
from .together import TogetherAccount
from .tokens import EntraIssuer, tls_context
from .vertex import VertexAccount
from .xai import XAIAccount

DIALECTS: dict[str, type[Account]] = {
    "openai": OpenAIAccount,
    "anthropic": AnthropicAccount,
    "azure_openai": AzureAccount,
    "gemini": GeminiAccount,
    "mistral": MistralAccount,
    "groq": GroqAccount,
    "together": TogetherAccount,
    "xai": XAIAccount,
    "bedrock": BedrockAccount,
    "vertex": VertexAccount,
}


class Sandbox:
    """Serves until its `with` block ends."""

    def __init__(self, *, clock: Clock | None = None, host: str = "127.0.0.1", port: int = 0) -> None:
        self.clock = clock or SystemClock()
        self._own_clock = ShiftedClock(self.clock)
        self._server = Server(host, port, self._own_clock)
        self._tls_servers: list[Server] = []
        self._host = host
        self.url = f"http://{host}:{self._server.server_address[1]}"
        self._accounts: dict[str, Account] = {}
        self._receivers: dict[str, Receiver] = {}
        self.slack = self.receiver("slack")

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *exception: object) -> None:
        for server in (self._server, *self._tls_servers):
            server.stop()

    def shift(self, seconds: float) -> None:
        """Put the providers' times and `Date` headers this far ahead of `clock`. A negative value puts them behind."""
        self._own_clock.offset = seconds

    def account(self, provider: str, name: str | None = None) -> Account:
        mount = provider if name in (None, provider) else f"{provider}-{name}"
        if mount not in self._accounts:
            key = f"sk-sandbox-{mount}-key"
            account = self._accounts[mount] = DIALECTS[provider](f"{self.url}/{mount}", key, self._own_clock)
            self._server.mounts[mount] = account.handle
            if isinstance(account, GoogleAccount):
                self._server.mounts[f"{mount}-tokens"] = account.issuer.handle
        return self._accounts[mount]

    def entra(self, account: AzureAccount, certificate: Path) -> EntraIssuer:
        """Starts a token endpoint for the account. Entra's library insists on HTTPS, so it must trust `certificate`."""
        server = Server(self._host, 0, self._own_clock, tls_context(self._host, certificate))
        self._tls_servers.append(server)
        url = f"https://{self._host}:{server.server_address[1]}/sandbox-tenant"
        account.issuer = EntraIssuer(url, account.key, self._own_clock)
        server.mounts["sandbox-tenant"] = account.issuer.handle
        server.start()
        return account.issuer

    def receiver(self, name: str) -> Receiver:
        mount = f"hook-{name}"
        if mount not in self._receivers:
            self._receivers[mount] = Receiver(f"{self.url}/{mount}")
            self._server.mounts[mount] = self._receivers[mount].handle
        return self._receivers[mount]
