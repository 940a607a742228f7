"""Providers' error messages can repeat the request. These cut it out; rejected.jsonl keeps the whole message."""

import re
from collections.abc import Iterator

from ..text import one_line
from .decoding import ANY_JSON, decode

# The name of a model or a parameter stays, since it is often the whole diagnosis. Any other quotation ends the
# message: quoted text can hold quotes itself, so its end cannot be found.
_NAME = r"""(?P<name>\b(?:model|parameter|[Ii]nvalid|[Uu]se):? (?P<quote>['"`])[\w.:/\[\]-]{1,64}(?P=quote))"""
# Without quotes, a request's text can still follow a word that announces it.
_ANNOUNCED = r"|(?i:(?<=prompt:)|(?<=content:)|(?<=input:)|(?<=text:))"
_QUOTATION = re.compile(
    _NAME + _ANNOUNCED + r"""|\B'|'\B|["`{\u2018\u201c\u00ab]|(?<!\w)\[|\b(?:https?://|data:|input_value=)"""
)
_WORD = r"""(?P<word>\B(?P<mark>['"`])[\w./-]{1,32}(?P=mark)\B|\[[\w./-]{1,32}\])"""
_QUOTATION_OF_WORDS = re.compile(f"{_WORD}|{_QUOTATION.pattern}")
# Gateways wrap the real error in a printed dict.
_INNER_MESSAGE = re.compile(r"""\{(['"])error\1: \{\1message\1: ['"]""")
_SHORTEST_ECHO = 16


def without_quotations(message: str) -> str:
    return _cut(message, _QUOTATION)


def without_lines(message: str) -> str:
    """Of a message about a whole file. One quoted word stays: an id or a member is all that points to the line."""
    return _cut(message, _QUOTATION_OF_WORDS)


def _cut(message: str, quotations: re.Pattern[str]) -> str:
    message = _INNER_MESSAGE.sub("", one_line(message), count=1)
    quotation = next((match for match in quotations.finditer(message) if match.lastgroup is None), None)
    return message[: quotation.start()] + "…" if quotation else message


def without_echo(message: str, request_line: bytes) -> str:
    """The message up to where it starts to repeat the request's text, with quotes or without."""
    request = "\n".join(_texts(decode(ANY_JSON, request_line)))
    for start in range(len(message) - _SHORTEST_ECHO + 1):
        if message[start : start + _SHORTEST_ECHO] in request:
            return message[:start] + "…"
    return message


def _texts(request: object) -> Iterator[str]:
    values = [request]
    while values:
        value = values.pop()
        if isinstance(value, str):
            yield one_line(value, len(value))
        elif isinstance(value, list):
            values += value
        elif isinstance(value, dict):
            values += (member for name, member in value.items() if name not in ("model", "url"))
