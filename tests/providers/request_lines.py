"""A request line in each provider's own shape, as its vendor documents it."""

import json
from pathlib import Path

from batch_sentinel.providers import PROVIDERS

SENDERS = [name for name, provider in PROVIDERS.items() if provider.submission]
MODELS = {
    "openai": "gpt-5-mini",
    "anthropic": "claude-haiku-4-5",
    "azure_openai": "my-deployment",
    "gemini": "gemini-2.5-flash",
    "mistral": "mistral-small-latest",
    "groq": "llama-3.1-8b-instant",
    "together": "meta-llama/Llama-3.3-70B-Instruct-Turbo",
    "xai": "grok-4",
    "bedrock": "anthropic.claude-haiku-4-5-20251001-v1:0",
    "vertex": "gemini-2.5-flash",
}


def line(provider, name, prompt="Hello", **more):
    chat = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 50}
    named = {"model": MODELS[provider]} | chat | more
    match provider:
        case "anthropic":
            return {"custom_id": name, "params": named}
        case "bedrock":
            return {"recordId": name, "modelInput": {"anthropic_version": "bedrock-2023-05-31"} | chat | more}
        case "gemini" | "vertex":
            return {"key": name, "request": {"contents": [{"role": "user", "parts": [{"text": prompt}]}]} | more}
        case "mistral":
            return {"custom_id": name, "body": chat | more}
        case "together":
            return {"custom_id": name, "body": named}
    url = "/chat/completions" if provider == "azure_openai" else "/v1/chat/completions"
    return {"custom_id": name, "method": "POST", "url": url, "body": named}


def model_for(provider):
    """What the caller must give beside the lines."""
    return MODELS[provider] if PROVIDERS[provider].submission.model_on_batch else None


def write(*lines, name="requests.jsonl"):
    (path := Path(name).resolve()).write_text("".join(json.dumps(each) + "\n" for each in lines))
    return path


def file_for(provider, count=3, prompt="Hello", **more):
    """With at least as many requests as a batch must have."""
    count = max(count, PROVIDERS[provider].submission.min_requests)
    return write(*(line(provider, f"r{number}", prompt, **more) for number in range(count)))
