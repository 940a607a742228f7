"""From a provider's HTTP API to evidence. A new provider is one module and its entry here."""

from .anthropic import Anthropic
from .base import Provider
from .openai import OpenAI

PROVIDERS: dict[str, Provider] = {provider.name: provider for provider in (OpenAI(), Anthropic())}
