"""Stands in for the sockets: hands each request to the sandbox, spoils some, and notes what was served."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from random import Random

import httpx

from batch_sentinel.clock import VirtualClock
from batch_sentinel.sandbox import Account, Receiver
from batch_sentinel.sandbox.listing import Listing
from batch_sentinel.sandbox.wire import Call, Reply, http_date

from .faults import OF_PROVIDERS, OF_RECEIVERS, Exchange, Fault

ROOT_URL = "http://127.0.0.1:9"
KEY = "sk-campaign-0123456789abcdef"
# Small, so that a few batches fill several pages.
PAGE_SIZE = 3
FEWEST_RECORDS = 2  # In a batch at Bedrock, in the place of 100.
_date = lru_cache(1)(http_date)
# A cancel call has none, and a cloud reads its input only after the create call.
_WITHOUT_PROMPTS = ("cancel", "stop", "/model-invocation-job", "/batchPredictionJobs")
_PAGE_SIZES = ("limit", "pageSize", "page_size", "maxResults")
# By the end of the path: the member that has the batches, and the one that names each.
_LISTINGS = {
    "batches": ("data", "id"),
    "model-invocation-jobs": ("invocationJobSummaries", "jobArn"),
    "batchPredictionJobs": ("batchPredictionJobs", "name"),
}


@dataclass
class Served:
    """One reply, as it reached the product."""

    target: str
    fault: str | None
    changed_member: str | None = None
    body: bytes | None = None  # Of a success that was read to its end.
    lost: bytes = b""  # What a quiet cut took from it.
    resumed: bool = False  # The body then starts with what had come before.


@dataclass
class Network:
    account: Account
    mounts: dict[str, Account | Receiver]  # By the start of their paths. The main account has all others.
    clock: VirtualClock
    random: Random
    echo: str
    longest_lag: float = 15
    served: list[Served] = field(default_factory=list)
    injected: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        # A few kinds at a time, so that each also comes in runs that outlast the retries.
        self._faults = self.random.sample(OF_PROVIDERS, self.random.choice([1, 2, 4, len(OF_PROVIDERS)]))
        self._rate = self.random.choice([0.1, 0.3, 0.6, 0.9])
        self._most, self._calls_until_outage, self._outage, self._down_until = inf, inf, 0.0, 0.0
        self._first_targets: dict[str, str] = {}
        self._last_pages: dict[str, Reply] = {}
        self._received: dict[str, bytes] = {}

    def calm(self) -> None:
        self._rate, self._calls_until_outage, self._down_until = 0, inf, 0

    def ration(self, most: int, rate: float) -> None:
        """For a run that would wait out faults for hours."""
        self._most, self._rate = most, rate

    def go_down(self, *, after: int, seconds: float) -> None:
        """After so many calls, each one hangs."""
        self._calls_until_outage, self._outage = after, seconds

    def _require_no_outage(self) -> None:
        self._calls_until_outage -= 1
        if self._calls_until_outage == -1:
            self._down_until = self.clock.now() + self._outage
            self.injected["outage"] += 1
        if self.clock.now() < self._down_until:
            self.clock.sleep(self._outage / 12)
            raise httpx.ConnectTimeout("No connection")

    def favour(self, fault: Fault) -> None:
        """Makes it half of all faults, for one that few calls can meet."""
        self._faults += [fault] * len(self._faults)

    @contextmanager
    def calmed(self) -> Iterator[None]:
        rate, self._rate = self._rate, 0
        yield
        self._rate = rate

    def handle(self, request: httpx.Request) -> httpx.Response:
        self._require_no_outage()
        call = _call(request, self.mounts)
        path = request.url.path
        is_first_page = self._first_targets.setdefault(path, call.target) == call.target
        exchange = Exchange(
            lambda lag: self._answer(call, lag),
            self.random,
            self.clock,
            KEY,
            self.longest_lag,
            previous_page=None if is_first_page else self._last_pages.get(path),
            echo=self.echo if call.method == "POST" and not call.path.endswith(_WITHOUT_PROMPTS) else None,
        )
        fault = self.random.choice(OF_RECEIVERS if isinstance(self._host(call), Receiver) else self._faults)
        served, reply = Served(call.target, fault.__name__), None
        self.served.append(served)
        try:
            reply = fault(exchange) if self._most and self.random.random() < self._rate else None
            served.fault, served.changed_member = served.fault if reply else None, exchange.changed_member
            served.lost = exchange.lost
        finally:
            if served.fault:
                self.injected[served.fault] += 1
                self._most -= 1
        reply = reply or self._answer(call, 0)
        headers = {"date": _date(int(self.clock.now()))} | reply.headers
        return httpx.Response(reply.status, headers=headers, content=self._body(reply, served))

    def _host(self, call: Call) -> Account | Receiver:
        return self.mounts.get(call.root_url.removeprefix(ROOT_URL), self.account)

    def _answer(self, call: Call, lag: float) -> Reply:
        if isinstance(host := self._host(call), Receiver):
            return host.handle(call)
        if lag and call.method == "GET":
            return self._answer_as_it_was(host, call, lag)
        reply = host.handle(call)
        if call.method == "GET":
            self._last_pages[call.root_url.removeprefix(ROOT_URL) + call.path] = reply
        return reply

    def _answer_as_it_was(self, account: Account, call: Call, lag: float) -> Reply:
        self.clock.sleep(-lag)
        present, account._listing = account._listing, Listing()
        for entry in (each for each in present.oldest_first if each.created_at <= self.clock.now()):
            account._listing.add(entry.id, entry.created_at, entry.item)
        reply = account.handle(call)
        account._listing = present
        self.clock.sleep(lag)
        return reply

    def _body(self, reply: Reply, served: Served) -> Iterator[bytes]:
        body, before = reply.body[: reply.cut], b""
        if reply.status == 206:
            served.resumed = True
            self.injected["resumed_download"] += 1
            before = self._received[served.target][: int(reply.headers["content-range"].split()[1].partition("-")[0])]
        if "etag" in reply.headers:
            self._received[served.target] = before + body
        step = len(body) // 4 + 1 if reply.drip else len(body) + 1
        for start in range(0, len(body), step):
            self.clock.sleep(reply.drip)
            yield body[start : start + step]
        if reply.cut is not None:
            raise httpx.RemoteProtocolError("peer closed connection without sending complete message body")
        served.body = before + body if reply.status in (200, 206) else None


def _call(request: httpx.Request, mounts: Iterable[str]) -> Call:
    query = {name: str(PAGE_SIZE) if name in _PAGE_SIZES else value for name, value in request.url.params.items()}
    headers, target = dict(request.headers.items()), request.url.raw_path.decode()
    mount = next((each for each in mounts if target.startswith(each)), "")
    path, target = request.url.path.removeprefix(mount), target.removeprefix(mount)
    return Call(request.method, path, query, headers, request.read(), target, ROOT_URL + mount)
