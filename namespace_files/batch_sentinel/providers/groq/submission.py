"""Groq's input rules. One file may mix models and endpoints."""

from __future__ import annotations

from ..openai.submission import AUDIO, CHAT, OpenAISubmission
from ..submission import Json, Traits, Upload


class GroqSubmission(OpenAISubmission):
    name = "groq"
    title = "Groq"
    validates_later_at = (".api.groq.com",)
    endpoints = (CHAT, *AUDIO)
    max_bytes = 100_000_000  # From its SDK. Its guide says 200 MB.
    max_inputs = None

    def recognises(self, request: Json, parameters: Json) -> bool:
        return request.get("url") in AUDIO and "url" in parameters

    def traits(self, request: Json, parameters: Json) -> Traits:
        return Traits()

    def batch_endpoint(self, file: Upload) -> str:
        """The only one that its SDK allows. The lines pick the API."""
        return CHAT
