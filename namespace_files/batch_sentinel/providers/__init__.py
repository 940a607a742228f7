"""One folder for each vendor, with all that we know about it. A new one needs its entry here."""

from .anthropic import Anthropic
from .azure_openai import AzureOpenAI
from .base import Provider
from .bedrock import Bedrock
from .gemini import Gemini
from .groq import Groq
from .mistral import Mistral
from .openai import OpenAI
from .together import Together
from .vertex import Vertex
from .xai import XAI

PROVIDERS: dict[str, Provider] = {
    provider.name: provider
    for provider in (
        OpenAI(),
        Anthropic(),
        AzureOpenAI(),
        Gemini(),
        Mistral(),
        Groq(),
        Together(),
        XAI(),
        Bedrock(),
        Vertex(),
    )
}
