"""A Teams workflow's webhook. The real one answers 202 and then loses a bad card; this one refuses it."""

import re
from typing import Annotated, Literal

import msgspec

from ..clock import Clock
from .receiver import Receiver
from .wire import Call, Json, Reply

# From the Teams connector's limits.
MAX_BYTES = 28_000
POSTS_IN_5_MINUTES = 25


class TextRun(msgspec.Struct):
    type: Literal["TextRun"]
    text: Annotated[str, msgspec.Meta(min_length=1)]

    def __post_init__(self) -> None:
        if re.search(r"\{\{(DATE|TIME)\(", self.text):
            raise ValueError("The text would be expanded")


class RichTextBlock(msgspec.Struct):
    """The only element that renders no Markdown."""

    type: Literal["RichTextBlock"]
    inlines: list[TextRun]


class OpenUrl(msgspec.Struct):
    type: Literal["Action.OpenUrl"]
    title: str
    url: Annotated[str, msgspec.Meta(pattern="^https?://")]


class Card(msgspec.Struct):
    type: Literal["AdaptiveCard"]
    version: Literal["1.2", "1.3", "1.4", "1.5"]
    body: Annotated[list[RichTextBlock], msgspec.Meta(min_length=1)]
    actions: list[OpenUrl] = []


class Attachment(msgspec.Struct, rename="camel"):
    content_type: Literal["application/vnd.microsoft.card.adaptive"]
    content: Card


class Post(msgspec.Struct):
    type: Literal["message"]
    attachments: tuple[Attachment]


class Teams:
    """Turns a receiver into one channel. The receiver's `status` and `messages` work as before."""

    def __init__(self, receiver: Receiver, clock: Clock) -> None:
        self.receiver, self.url, self._clock = receiver, receiver.url, clock
        self.throttled = 0
        self._times: list[float] = []
        receiver.accept = self._accept

    @property
    def texts(self) -> list[str]:
        """What each card shows, with a line for each block."""
        cards = (msgspec.convert(each, Post).attachments[0].content for each in self.receiver.messages)
        return ["\n".join(run.text for block in card.body for run in block.inlines) for card in cards]

    def _accept(self, call: Call, message: Json) -> Reply:
        msgspec.convert(message, Post)
        if len(call.body) > MAX_BYTES:
            return Reply(413, b"Request Entity Too Large")
        self._times = [at for at in self._times if at > self._clock.now() - 300]
        if len(self._times) >= POSTS_IN_5_MINUTES:
            self.throttled += 1
            return Reply(429, b"Rate limit is exceeded")
        self._times.append(self._clock.now())
        return Reply(202)
