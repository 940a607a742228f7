"""Groq has OpenAI's lines."""

from ..openai.rows import ROWS

__all__ = ["ROWS"]
