"""PagerDuty's Events API v2."""

import hashlib
from typing import Any

from .message import TEST, Message

DEFAULT_URL = "https://events.pagerduty.com"
_PATH = "/v2/enqueue"
# From PagerDuty's Events API reference. It does not say how it counts characters, so these are kept in bytes.
_KEY_LIMIT = 255
_SUMMARY_LIMIT = 1_024
# Any other is critical. With these, nothing is known to be lost.
_SEVERITIES = dict.fromkeys(("UNREACHABLE", "UNVERIFIABLE", "UNKNOWN", "BROKEN"), "error") | {TEST.severity: "info"}


def endpoint(url: str | None) -> str:
    """PagerDuty shows its users the whole endpoint, so the settings may have that or only the host."""
    return (url or DEFAULT_URL).rstrip("/").removesuffix(_PATH) + _PATH


def trigger(routing_key: str, message: Message, *, over: bool = False) -> dict[str, Any]:
    """`over` is for a cause that ended before PagerDuty could be reached. Its resolve follows at once."""
    link = message.safe_link
    return resolve(routing_key, message.dedup_key) | {
        "event_action": "trigger",
        "payload": {
            "summary": _cut(f"Already over: {message.title}" if over else message.title, _SUMMARY_LIMIT),
            "source": "Batch Sentinel",
            "severity": "info" if over else _SEVERITIES.get(message.severity, "critical"),
            "class": message.severity,
            "custom_details": {"message": message.as_text()},
        },
        "links": [{"href": link, "text": "Open the execution in Kestra"}] if link else [],
    }


def resolve(routing_key: str, dedup_key: str) -> dict[str, Any]:
    if len(dedup_key.encode()) > _KEY_LIMIT:  # Cutting alone could give two causes one key.
        digest = hashlib.sha256(dedup_key.encode()).hexdigest()
        dedup_key = _cut(dedup_key, _KEY_LIMIT - len(digest)) + digest
    return {"routing_key": routing_key, "event_action": "resolve", "dedup_key": dedup_key}


def _cut(text: str, limit: int) -> str:
    return text.encode()[:limit].decode(errors="ignore")
