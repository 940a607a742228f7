"""PagerDuty's Events API v2, with the incidents that its events open and resolve."""

from typing import Annotated, Literal

import msgspec

from ..clock import Clock
from .receiver import Receiver
from .wire import Call, Json, Reply

# From PagerDuty's Events API reference.
MAX_BYTES = 512_000
EVENTS_A_MINUTE = 120
ROUTING_KEY = "0123456789abcdef" * 2


class Payload(msgspec.Struct):
    summary: Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]
    source: Annotated[str, msgspec.Meta(min_length=1)]
    severity: Literal["critical", "error", "warning", "info"]


class Link(msgspec.Struct):
    href: Annotated[str, msgspec.Meta(pattern="^https?://")]


class Event(msgspec.Struct):
    routing_key: str
    event_action: Literal["trigger", "acknowledge", "resolve"]
    # PagerDuty would make one up for a trigger, and nothing could then resolve it.
    dedup_key: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
    payload: Payload | None = None
    links: list[Link] = []

    def __post_init__(self) -> None:
        if self.event_action == "trigger" and not self.payload:
            raise ValueError("'payload' is missing")


class PagerDuty:
    """Turns a receiver into one service. The receiver's `status` and `messages` work as before."""

    def __init__(self, receiver: Receiver, clock: Clock, routing_key: str = ROUTING_KEY) -> None:
        self.receiver, self.url, self.routing_key, self._clock = receiver, receiver.url, routing_key, clock
        self.open: set[str] = set()
        self.events_a_minute = EVENTS_A_MINUTE
        self.throttled = 0
        self._times: list[float] = []
        receiver.accept = self._accept

    @property
    def timeline(self) -> dict[str, list[str]]:
        """The actions that it accepted, by dedup key."""
        actions: dict[str, list[str]] = {}
        for event in self.receiver.messages:
            actions.setdefault(event["dedup_key"], []).append(event["event_action"])
        return actions

    def _accept(self, call: Call, message: Json) -> Reply:
        if call.path != "/v2/enqueue":
            return Reply(404, b"Not Found")
        event, now = msgspec.convert(message, Event), self._clock.now()
        if event.routing_key != self.routing_key:
            return Reply(400, b"Invalid routing key")
        if len(call.body) > MAX_BYTES:
            return Reply(413, b"Request Entity Too Large")
        self._times = [at for at in self._times if at > now - 60]
        if len(self._times) >= self.events_a_minute:
            self.throttled += 1
            return Reply.json({"status": "throttle event", "message": "Requests are arriving too quickly"}, 429)
        self._times.append(now)
        if event.event_action == "trigger":
            self.open.add(event.dedup_key)
        elif event.event_action == "resolve":
            self.open.discard(event.dedup_key)
        return Reply.json({"status": "success", "message": "Event processed", "dedup_key": event.dedup_key}, 202)
