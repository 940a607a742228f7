"""Calls to URLs that are themselves secrets: a Slack webhook, or a heartbeat."""

from collections.abc import Mapping
from typing import Any

import httpx

from ..clock import Clock
from ..errors import Failure, ProviderError
from ..providers.retries import TransientError, retry_after, with_retries

_TIMEOUT_SECONDS = 10
_PATIENCE_SECONDS = 20


def call(secret_name: str, secrets: Mapping[str, str], clock: Clock, payload: Any = None) -> str | None:
    """POSTs the payload, or GETs without one. Returns what went wrong, if anything, without the URL."""
    url = secrets.get(secret_name, "").strip()
    if not url.startswith(("https://", "http://")):
        return f"{secret_name} is not set to a URL."

    def attempt() -> None:
        try:
            with httpx.stream("POST" if payload else "GET", url, json=payload, timeout=_TIMEOUT_SECONDS) as reply:
                status, wait = reply.status_code, retry_after(reply.headers, clock.now())
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise TransientError(Failure.UNAVAILABLE, f"gave no reply ({type(error).__name__})") from None
        if status // 100 != 2:
            kind = TransientError if status == 429 or status >= 500 else ProviderError
            raise kind(Failure.UNAVAILABLE, f"answered HTTP {status}", retry_after=wait)

    try:
        with_retries(attempt, clock, _PATIENCE_SECONDS)
    except ProviderError as error:
        return f"The URL in {secret_name} {error}."
    return None
