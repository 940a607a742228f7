"""What an account is in every dialect: a key, batches, planned faults and a record of calls."""

import re
import secrets
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, ClassVar
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from ..clock import Clock
from .batch import Batch, Request, State, tokens_of
from .listing import Entry, Listing
from .script import Fault, PlannedFault, Script
from .wire import ApiError, Call, Json, Reply

Routes = dict[str, Callable[..., Reply]]  # "METHOD path regex" -> handler(call, *groups)


class Account(ABC):
    """A dialect adds the routes, the check of the key and the error body."""

    batch_type: ClassVar[type[Batch]]
    base_path: ClassVar[str] = ""
    largest_page: ClassVar[int]

    def __init__(self, root_url: str, key: str, clock: Clock) -> None:
        self.base_url = root_url + self.base_path
        self.key = key
        self.calls: list[Call] = []
        self.faults: list[PlannedFault] = []
        self.created: list[Batch] = []  # those that came through the API
        self.on_created: Callable[[Batch], object] = lambda _: None  # for example, to replace its results
        self.next_scripts: deque[Script] = deque()
        self.default_script = Script(duration=0)
        self.required_headers: dict[str, str] = {}  # a call without one of them gets a 400
        self.serves_ranges = False  # files come with an ETag, and a Range is honoured
        self.queue_limit: int | None = None  # the most input tokens that unfinished batches may have
        self.clock = clock
        self._by_input: dict[str, Batch] = {}
        self._listing = Listing()
        self._lock = threading.Lock()

    @abstractmethod
    def _routes(self) -> Routes: ...

    @abstractmethod
    def _admit(self, call: Call) -> None:
        """Raise ApiError unless the call carries the key and the required headers."""

    @abstractmethod
    def _error_body(self, error: ApiError) -> Json: ...

    def add(self, script: Script | None = None) -> Batch:
        script = script or Script()
        if script.failed + script.unrun + sum(script.answers.values()) > script.requests:
            raise ValueError(f"The script has more outcomes than its {script.requests} requests.")
        batch = self.batch_type(script, self.clock)
        with self._lock:
            self._listing.add(batch.id, batch.created_at, batch)
            self._by_input[batch.input_file_id] = batch
        return batch

    def add_raw(self, item: object, *, age: float = 0) -> None:
        """List any JSON value as if it were a batch."""
        item_id = item.get("id") if isinstance(item, dict) else None
        with self._lock:
            self._listing.add(str(item_id or f"raw_{secrets.token_hex(12)}"), self.clock.now() - age, item)

    def fail(
        self, fault: Fault, *, path: str = "", method: str | None = None, times: int | None = 1, after: int = 0
    ) -> None:
        """Fail `times` calls (None: all) whose path and query match the regex, once `after` such calls have passed."""
        self.faults.append(PlannedFault(fault, path, method, times, after))

    def handle(self, call: Call) -> Reply:
        with self._lock:
            self.calls.append(call)
            fault = next((planned.fault for planned in self.faults if planned.applies_to(call)), Fault())
            reply = self._answer(call) if fault.lets_call_through else Reply()
        if fault.status:
            reply = self._refuse(ApiError(fault.status, f"The sandbox was told to answer {fault.status}."))
        return fault.apply(reply)

    def _answer(self, call: Call) -> Reply:
        try:
            self._admit(call)
            for name, value in self.required_headers.items():
                if call.headers.get(name.lower()) != value:
                    raise ApiError(400, f"{name} is required")
            # A quoted slash is part of an id.
            path = unquote(call.target.partition("?")[0].replace("%2F", "%252F"))
            for pattern, handler in self._routes().items():
                if match := re.fullmatch(pattern, f"{call.method} {path}"):
                    reply = handler(call, *(group.replace("%2F", "/") for group in match.groups()))
                    is_file = reply.headers.get("content-type") == "application/octet-stream"
                    return reply.ranged(call) if is_file and self.serves_ranges else reply
            raise ApiError(404, f"Invalid URL ({call.method} {call.path})")
        except msgspec.DecodeError as error:
            return self._refuse(ApiError(400, str(error)))
        except ApiError as error:
            return self._refuse(error)

    def _refuse(self, error: ApiError) -> Reply:
        return Reply.json(self._error_body(error), error.status)

    def _submit(self, requests: Sequence[Request], **given: Any) -> Batch:
        if self.queue_limit is not None and self.queued_tokens + tokens_of(requests) > self.queue_limit:
            script, requests = self._queue_is_full(self.queue_limit), []
        else:
            script = self.next_scripts.popleft() if self.next_scripts else self.default_script
        batch = self.batch_type(replace(script, requests=len(requests), age=0, **given), self.clock, requests)
        self._listing.add(batch.id, batch.created_at, batch)
        self.created.append(batch)
        self.on_created(batch)
        return batch

    @property
    def queued_tokens(self) -> int:
        return sum(batch.tokens for batch in self.created if not batch.has_ended)

    def _queue_is_full(self, limit: int) -> Script:
        """Refuses the create call, or gives the script of a batch that fails."""
        raise ApiError(429, "The rate limit was reached.")

    def _batch(self, batch_id: str) -> Batch:
        item = self._listing.find(batch_id).item
        if not isinstance(item, Batch):
            raise ApiError(404, f"No batch found with id '{batch_id}'.")
        return item

    def _show(self, call: Call, item: object, state: State | None = None) -> object:
        return item.render(state or item.state(), call.root_url) | item.patch if isinstance(item, Batch) else item

    def _retrieve(self, call: Call, batch_id: str) -> Reply:
        return Reply.json(self._show(call, self._listing.find(batch_id).item))

    def _cancel(self, call: Call, batch_id: str) -> Reply:
        batch = self._batch(batch_id)
        if batch.state().ended_at is not None:
            raise ApiError(409, "Cannot cancel a batch that has ended.")
        return Reply.json(self._show(call, batch, batch.cancel()))

    def _limit(self, call: Call, name: str = "limit") -> int:
        limit = call.query.get(name, "20")
        if not (limit.isdecimal() and 1 <= int(limit) <= self.largest_page):
            raise ApiError(400, f"{name} must be between 1 and {self.largest_page}.")
        return int(limit)

    def _by_token(self, call: Call, parameter: str, limit: int) -> tuple[list[object], str | None]:
        """A page, and the token of the next. The token is not an id, so that a client must take it from the reply."""
        entries, has_more = self._listing.older(call.query.get(parameter, "")[::-1], limit)
        return [self._show(call, entry.item) for entry in entries], entries[-1].id[::-1] if has_more else None

    def _page(self, call: Call, entries: list[Entry], has_more: bool) -> Json:
        return {
            "data": [self._show(call, entry.item) for entry in entries],
            "first_id": entries[0].id if entries else None,
            "last_id": entries[-1].id if entries else None,
            "has_more": has_more,
        }
