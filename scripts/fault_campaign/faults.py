"""The ways in which one exchange goes wrong. Each gives a reply, raises, or gives None where it does not apply."""

import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

import httpx
from msgspec.structs import replace

from batch_sentinel.clock import VirtualClock
from batch_sentinel.sandbox.wire import Reply


class Killed(BaseException):
    """The process ends here. No handler of the product's is for this."""


@dataclass
class Exchange:
    answer: Callable[[float], Reply]  # Makes the call take effect. It is answered as of so many seconds ago.
    random: Random
    clock: VirtualClock
    key: str
    longest_lag: float
    previous_page: Reply | None
    echo: str | None  # An error that repeats a prompt, if this call sends any.
    changed_member: str | None = None
    lost: bytes = b""  # What a quiet cut took from the body.

    def maybe_take_effect(self) -> None:
        if self.random.random() < 0.5:
            self.answer(0)

    def refusal(self, *statuses: int) -> Reply:
        """It quotes the key, as gateways do."""
        return Reply.json({"error": {"message": f"No, to the caller with {self.key}."}}, self.random.choice(statuses))


def rate_limit(exchange: Exchange) -> Reply:
    return replace(exchange.refusal(429), headers={"retry-after": exchange.random.choice(["1", "20", "120"])})


def server_error(exchange: Exchange) -> Reply:
    exchange.maybe_take_effect()
    return exchange.refusal(500, 502, 503, 504, 529)


def rejected_key(exchange: Exchange) -> Reply:
    return exchange.refusal(401, 403)


def not_found(exchange: Exchange) -> Reply:
    return exchange.refusal(404)


def refused_content(exchange: Exchange) -> Reply | None:
    error = {"type": "invalid_request_error", "message": exchange.echo}
    return Reply.json({"error": error}, exchange.random.choice([400, 422])) if exchange.echo else None


def timeout(exchange: Exchange) -> Reply:
    exchange.maybe_take_effect()
    exchange.clock.sleep(30)
    raise httpx.ReadTimeout(f"No reply to {exchange.key}")


def restart(exchange: Exchange) -> None:
    if threading.current_thread() is threading.main_thread():  # Another cannot take the process with it.
        exchange.maybe_take_effect()
        raise Killed


def html_page(exchange: Exchange) -> Reply:
    exchange.maybe_take_effect()
    page = f"<html>\n<body>Sign in, {exchange.key}</body>\n</html>\n".encode()
    return Reply(exchange.random.choice([200, 200, 502]), page, {"content-type": "text/html"})


def cut_body(exchange: Exchange) -> Reply:
    reply = exchange.answer(0)
    return replace(reply, cut=exchange.random.randrange(len(reply.body) or 1))


def quietly_cut_body(exchange: Exchange) -> Reply:
    """As through a proxy that ends the body cleanly, half of the time between two lines."""
    reply = exchange.answer(0)
    body = reply.body[: exchange.random.randrange(len(reply.body) or 1)]
    body = body[: body.rfind(b"\n") + 1] if exchange.random.random() < 0.5 else body
    exchange.lost = reply.body[len(body) :]
    return replace(reply, body=body)


def slow_body(exchange: Exchange) -> Reply:
    return replace(exchange.answer(0), drip=exchange.random.choice([2, 25]))


def stale_read(exchange: Exchange) -> Reply:
    return exchange.answer(exchange.random.uniform(1, exchange.longest_lag))


def repeated_page(exchange: Exchange) -> Reply | None:
    return exchange.previous_page


def dropped_field(exchange: Exchange) -> Reply:
    return _with_a_member_changed(exchange, dict.pop)


def retyped_field(exchange: Exchange) -> Reply:
    def retype(holder: dict[str, Any], name: str) -> None:
        value = holder[name]
        # Text in place of null would be no other type for that member, but another fact.
        others = [[value], {"value": value}, 7.5, True, *([] if value is None else [json.dumps(value)])]
        holder[name] = exchange.random.choice([other for other in others if type(other) is not type(value)])

    return _with_a_member_changed(exchange, retype)


def _with_a_member_changed(exchange: Exchange, change: Callable[[dict[str, Any], str], object]) -> Reply:
    """Result lines are left alone: a changed answer is another truth, not a failed look."""
    reply = exchange.answer(0)
    members = list(_members(json.loads(reply.body))) if "json" in reply.headers.get("content-type", "") else []
    if not members:
        return reply
    document, holder, exchange.changed_member = exchange.random.choice(members)
    change(holder, exchange.changed_member)
    return Reply.json(document, reply.status)


def _members(document: Any) -> Iterator[tuple[Any, dict[str, Any], str]]:
    values = [document]
    for value in values:
        if isinstance(value, list):
            values += value
        elif isinstance(value, dict):
            yield from ((document, value, name) for name in value)
            values += (member for name, member in value.items() if name not in _RESULTS_IN_A_REPLY)


_RESULTS_IN_A_REPLY = ("results", "outputs", "inlinedResponses")

Fault = Callable[[Exchange], Reply | None]
OF_RECEIVERS: list[Fault] = [rate_limit, server_error, timeout, restart]
OF_PROVIDERS: list[Fault] = [
    *OF_RECEIVERS,
    rejected_key,
    not_found,
    refused_content,
    html_page,
    cut_body,
    quietly_cut_body,
    slow_body,
    stale_read,
    repeated_page,
    dropped_field,
    retyped_field,
]
