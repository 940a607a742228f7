"""What a step hands back to Kestra, which reads each printed line of the form ::{...}:: as JSON.

Only this module prints. All text is JSON-escaped to ASCII, so outside text cannot end a line and forge the next.
"""

import json
import logging
import re
from typing import Any

import msgspec

Outputs = dict[str, Any]

_EXPRESSION_START = re.compile(r"\{(?=[{%#])")


class _KestraLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = "WARN" if record.levelno == logging.WARNING else record.levelname
        _print(logs=[{"level": level, "message": _without_links(record.getMessage())}])


log = logging.getLogger(__name__)
log.setLevel(logging.INFO)
log.addHandler(_KestraLog())


def as_json(value: Any) -> str:
    """Structures travel as text, because Kestra drops the nulls in an output."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def paragraph(*sentences: str) -> str:
    """For a flow's last log line, which Kestra also shows in the banner of a failed execution."""
    return _without_links(" ".join(" ".join(sentences).split()))


def _without_links(text: str) -> str:
    """Kestra shows logs as Markdown, where outside text could disguise a link or load an image."""
    return text.replace("](", "] (")


def counter(name: str, value: float) -> None:
    _print(metrics=[{"name": name, "type": "counter", "value": value, "tags": {}}])


def timer(name: str, seconds: float) -> None:
    _print(metrics=[{"name": name, "type": "timer", "value": seconds, "tags": {}}])


def emit(outputs: Outputs) -> None:
    """Once, and last. A user's task may render an output twice, so none may hold an expression."""
    _print(outputs=json.loads(_EXPRESSION_START.sub("{ ", as_json(outputs))))


def _print(**members: object) -> None:
    print(f"::{json.dumps(members)}::", flush=True)
