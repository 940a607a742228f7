"""The conventions that all of Kestra's routes share: errors, forms, filters and paging."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from email.parser import BytesParser
from typing import cast

from lab.engine import Json
from lab.loopback import Reply, Request

# A method and a path, such as "GET /flows/{namespace}", and what answers it.
Routes = dict[str, Callable[..., Reply]]

TITLES = {
    400: "Bad Request",
    404: "Not Found",
    409: "Illegal state",
    410: "Resource has expired",
    415: "Unsupported Media Type",
    422: "Invalid entity",
    500: "Internal server error",
    501: "Not in the stand-in",
}

OPERATORS: dict[str, Callable[[str, list[str]], bool]] = {
    "EQUALS": lambda value, wanted: value in wanted,
    "NOT_EQUALS": lambda value, wanted: value not in wanted,
    "IN": lambda value, wanted: value in ",".join(wanted).split(","),
    "NOT_IN": lambda value, wanted: value not in ",".join(wanted).split(","),
    "STARTS_WITH": lambda value, wanted: value.startswith(wanted[0]),
    "PREFIX": lambda value, wanted: f"{value}.".startswith(f"{wanted[0]}."),
}


class ApiError(Exception):
    def __init__(self, status: int, detail: str = "") -> None:
        message = f"{TITLES[status]}: {detail}" if detail else TITLES[status]
        super().__init__(message)
        self.reply = Reply.json({"message": message, "_embedded": {}}, status)


@dataclass(frozen=True)
class Part:
    name: str
    filename: str | None
    content: bytes


def text(request: Request, content_type: str) -> str:
    sent = request.headers.get("Content-Type", "").partition(";")[0]
    if sent != content_type:
        raise ApiError(415, f"Content Type [{sent}] not allowed. Allowed types: [{content_type}]")
    return request.body.decode()


def form(request: Request) -> list[Part]:
    if not request.body:
        return []
    sent = request.headers.get("Content-Type", "")
    if not sent.startswith("multipart/form-data"):
        raise ApiError(415, f"Content Type [{sent}] not allowed. Allowed types: [multipart/form-data]")
    message = BytesParser().parsebytes(f"Content-Type: {sent}\r\n\r\n".encode() + request.body)
    return [
        Part(str(name), part.get_filename(), cast(bytes, part.get_payload(decode=True)))
        for part in message.walk()
        if (name := part.get_param("name", header="Content-Disposition"))
    ]


def passes_filters(request: Request, fields: Mapping[str, str], labels: Mapping[str, str] | None = None) -> bool:
    """Applies each `filters[field][OPERATOR]` and `filters[labels][OPERATOR][key]` of the query."""
    for name, wanted in request.query.items():
        if name.startswith("filters["):
            field, operator, *key = re.findall(r"\[(.*?)]", name)
            value = labels.get(key[0], "") if key and labels is not None else fields.get(field)
            if value is None or operator not in OPERATORS:
                raise ApiError(501, name)
            if not OPERATORS[operator](value, wanted):
                return False
    return True


def page(request: Request, items: Sequence[Json]) -> Reply:
    number, size = int(request.parameter("page", "1")), int(request.parameter("size", "10"))
    return Reply.json({"results": items[(number - 1) * size : number * size], "total": len(items)})
