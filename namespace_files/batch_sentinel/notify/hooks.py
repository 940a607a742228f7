"""Calls that carry a secret: in the URL of a webhook or a heartbeat, or in the body of a PagerDuty event."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx

from ..clock import Clock
from ..errors import Failure, ProviderError, TransientError, UsageError
from ..model.failures import read_error
from ..transport.client import NO_REPLY, Client, TimeLimit, read_body
from ..transport.retries import retry_after, with_retries

_TIMEOUT_SECONDS = 10
_RETRY_SECONDS = 20
_MAX_BODY_BYTES = 1_000
_PLAIN_WORDS = re.compile(r"[A-Za-z][A-Za-z_ ]{1,60}\.?")


def call(secret_name: str, secrets: Mapping[str, str], clock: Clock, payload: Any = None) -> str | None:
    """POSTs the payload, or GETs without one. Returns what went wrong, if anything, without the URL."""
    try:
        call_secret_url(secret_name, secrets.get(secret_name, "").strip(), clock, payload)
    except (ProviderError, UsageError) as error:
        return str(error)
    return None


def call_secret_url(secret_name: str, url: str, clock: Clock, payload: Any, *, retry: bool = True) -> None:
    if not url.startswith(("https://", "http://")):
        raise UsageError(f"{secret_name} is not set to a URL.")
    call_url(f"The URL in {secret_name}", url, clock, payload, url, retry=retry)


def call_url(subject: str, url: str, clock: Clock, payload: Any, secret: str, *, retry: bool = True) -> None:
    """Raises ProviderError or UsageError with a sentence about `subject`, which quotes no part of `secret`."""

    def attempt() -> None:
        try:
            with Client(url) as client:
                limit = TimeLimit(_TIMEOUT_SECONDS)
                with client.call("POST" if payload else "GET", url, limit, json=payload) as reply:
                    if not reply.is_success:
                        raise _refusal(subject, reply, secret, clock.now())
        except NO_REPLY as error:
            raise TransientError(Failure.UNAVAILABLE, f"{subject} did not respond ({type(error).__name__}).") from None
        except UsageError as error:
            raise UsageError(f"{subject} was not called. {error}") from None

    with_retries(attempt, clock, _RETRY_SECONDS if retry else 0)


def _refusal(subject: str, reply: httpx.Response, secret: str, now: float) -> ProviderError:
    kind = TransientError if reply.status_code == 429 or reply.is_server_error else ProviderError
    text = f"{subject} answered HTTP {reply.status_code}{_reason(reply, secret)}."
    error = kind(Failure.UNAVAILABLE, text, retry_after=retry_after(reply.headers, now))
    error.http_status = reply.status_code
    return error


def _reason(reply: httpx.Response, secret: str) -> str:
    """Slack's body is a word such as `channel_is_archived`. A longer one may quote the secret."""
    try:
        text = read_body(reply, _MAX_BODY_BYTES).decode(errors="replace").strip()
    except NO_REPLY:
        return ""
    with suppress(ValueError, RecursionError):
        text = read_error(json.loads(text)).message or ""
    quotes_it = any(part in text for part in re.findall(r"[^\W_]{8,}", secret))
    return f" ({text.rstrip('.')})" if _PLAIN_WORDS.fullmatch(text) and not quotes_it else ""
