"""What a step hands back to Kestra. Only this module prints, and only through the `kestra` package, which escapes."""

import json
import re
from typing import Any

import msgspec
from kestra import Kestra

from ..notify import slack
from ..notify.message import Message

Outputs = dict[str, Any]

log = Kestra.logger()
counter = Kestra.counter
timer = Kestra.timer

_EXPRESSION_START = re.compile(r"\{(?=[{%#])")


def as_json(value: Any) -> str:
    """Structures travel as text, because Kestra drops the nulls in an output."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def for_delivery(message: Message) -> Outputs:
    """What the Slack task and batch-escalate take."""
    return {
        "severity": message.severity,
        "dedup_key": message.dedup_key,
        "text": message.as_text(),
        "slack": as_json(slack.payload(message)),
    }


def emit(outputs: Outputs) -> None:
    """Once, and last. A user's task may render an output twice, so none may hold an expression."""
    Kestra.outputs(json.loads(_EXPRESSION_START.sub("{ ", as_json(outputs))))
