"""One server that holds any number of accounts and receivers."""

from typing import Self

from batch_sentinel.clock import Clock, SystemClock
from batch_sentinel.sandbox.account import Account
from batch_sentinel.sandbox.anthropic import AnthropicAccount
from batch_sentinel.sandbox.azure_openai import AzureAccount
from batch_sentinel.sandbox.gemini import GeminiAccount
from batch_sentinel.sandbox.groq import GroqAccount
from batch_sentinel.sandbox.mistral import MistralAccount
from batch_sentinel.sandbox.openai import OpenAIAccount
from batch_sentinel.sandbox.receiver import Receiver
from batch_sentinel.sandbox.server import Server
from batch_sentinel.sandbox.together import TogetherAccount
from batch_sentinel.sandbox.xai import XAIAccount

DIALECTS: dict[str, type[Account]] = {
    "openai": OpenAIAccount,
    "anthropic": AnthropicAccount,
    "azure_openai": AzureAccount,
    "gemini": GeminiAccount,
    "mistral": MistralAccount,
    "groq": GroqAccount,
    "together": TogetherAccount,
    "xai": XAIAccount,
}


class Sandbox:
    """Serves for the length of a `with` block."""

    def __init__(self, *, clock: Clock | None = None, host: str = "127.0.0.1", port: int = 0) -> None:
        self.clock = clock or SystemClock()
        self._server = Server(host, port)
        self.url = f"http://{host}:{self._server.server_address[1]}"
        self._accounts: dict[str, Account] = {}
        self._receivers: dict[str, Receiver] = {}
        self.slack = self.receiver("slack")

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def account(self, provider: str, name: str | None = None) -> Account:
        mount = provider if name in (None, provider) else f"{provider}-{name}"
        if mount not in self._accounts:
            self._accounts[mount] = DIALECTS[provider](f"{self.url}/{mount}", f"sk-sandbox-{mount}-key", self.clock)
            self._server.mounts[mount] = self._accounts[mount].handle
        return self._accounts[mount]

    def receiver(self, name: str) -> Receiver:
        mount = f"hook-{name}"
        if mount not in self._receivers:
            self._receivers[mount] = Receiver(f"{self.url}/{mount}")
            self._server.mounts[mount] = self._receivers[mount].handle
        return self._receivers[mount]
