"""An incoming webhook that is as strict as Slack's, until it is given another protocol."""

from collections.abc import Callable
from typing import Annotated

import msgspec

from .wire import Call, Json, Reply

# From Slack's Block Kit reference.
MAX_BLOCKS = 50
MAX_PARTS = 10
LONGEST_TEXT = {"section": 3000, "header": 150}
LONGEST_FIELD = 2000


class Text(msgspec.Struct):
    text: Annotated[str, msgspec.Meta(min_length=1)]


class Block(msgspec.Struct):
    type: str
    text: Text | str | None = None
    fields: Annotated[list[Text], msgspec.Meta(max_length=MAX_PARTS)] = []

    def __post_init__(self) -> None:
        if self.type in LONGEST_TEXT and not self.fields and not isinstance(self.text, Text):
            raise ValueError("The block has no text")
        if isinstance(self.text, Text) and len(self.text.text) > LONGEST_TEXT.get(self.type, 3000):
            raise ValueError("The text is too long")
        if any(len(field.text) > LONGEST_FIELD for field in self.fields):
            raise ValueError("A field is too long")


class Message(Text):
    blocks: Annotated[list[Block], msgspec.Meta(max_length=MAX_BLOCKS)] = []


def _as_slack(call: Call, message: Json) -> Reply:
    msgspec.convert(message, Message)
    return Reply(200, b"ok", {"content-type": "text/plain"})


class Receiver:
    def __init__(self, url: str) -> None:
        self.url = url
        self.status = 200  # anything else is an outage, in which nothing is delivered
        self.calls: list[Call] = []
        self.messages: list[Json] = []
        self.on_message: Callable[[Json], object] = lambda message: None
        self.accept: Callable[[Call, Json], Reply] = _as_slack  # Raises ValidationError for a bad message.

    def handle(self, call: Call) -> Reply:
        self.calls.append(call)
        if self.status != 200:
            return Reply(self.status, b"unavailable")
        if call.method != "POST":
            return Reply(200, b"ok", {"content-type": "text/plain"})
        try:
            message = msgspec.json.decode(call.body)
            reply = self.accept(call, message)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return Reply(400, f"invalid_payload: {error}".encode())
        if reply.status < 300:
            self.messages.append(message)
            self.on_message(message)
        return reply
