"""Sends what the outbox owes, within each destination's rate limit. One that is down holds up no other."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from ..clock import Clock
from ..errors import ProviderError, UsageError
from ..notify import hooks, incidents, pagerduty, teams
from ..notify.message import Message
from ..settings.destinations import Destination, Kind
from ..text import counted
from ..times import MINUTE
from .memory import fingerprint
from .outbox import Outbox, Queue

# A run spends this long on PagerDuty's rate limit. What is left then waits for the next run.
_PATIENCE_SECONDS = 5 * MINUTE
_TOO_MANY_REQUESTS = 429


class _Limit(NamedTuple):
    calls: int
    seconds: float


# PagerDuty allows about 120 events a minute for a key, and Teams 25 posts in 5 minutes for a connection.
_LIMITS: dict[Kind, _Limit] = {"pagerduty": _Limit(100, MINUTE), "teams": _Limit(20, 5 * MINUTE)}


@dataclass(frozen=True)
class Courier:
    secrets: Mapping[str, str] = field(repr=False)
    clock: Clock
    variable: Callable[[str], str] = str  # What the user sets for a secret of this name.

    def deliver(self, outbox: Outbox, destinations: Iterable[Destination]) -> tuple[Outbox, list[str]]:
        """The outbox without what was sent, and a note for each destination that is still owed something."""
        pagers_first = sorted(destinations, key=lambda each: each.kind != "pagerduty")
        senders = [_Sender(self, each, outbox.queue(each.name)) for each in pagers_first]
        give_up_at, waiting = self.clock.now() + _PATIENCE_SECONDS, senders
        while waiting:
            for sender in waiting:
                sender.send(give_up_at)
            waiting = [each for each in waiting if each.resume_at is not None and each.resume_at < give_up_at]
            if waiting:
                self.clock.sleep(max(min(each.resume_at or 0 for each in waiting) - self.clock.now(), 0))
        notes = [
            f"{each.destination} is owed {counted(each.queue.owed, 'message')}, kept for the next run. "
            f"{each.problem or 'There are too many to send at once.'}"
            for each in senders
            if each.queue.owed
        ]
        return outbox.having({each.destination.name: each.queue for each in senders}), notes

    def test(self, destination: Destination, message: Message) -> None:
        """PagerDuty may accept a key that belongs to no service, so only an incident shows that the key is right."""
        if destination.kind == "teams":
            self.post(destination, teams.payload(message))
        else:
            self.post(destination, pagerduty.trigger(key := self.secret(destination), message))
            self.post(destination, pagerduty.resolve(key, message.dedup_key))

    def secret(self, destination: Destination) -> str:
        if not (value := self.secrets.get(destination.secret, "").strip()):
            raise UsageError(f"{self.variable(destination.secret)} is not set.")
        return value

    def post(self, destination: Destination, payload: dict[str, Any], *, retry: bool = True) -> None:
        """Raises ProviderError or UsageError, with a sentence that has no secret in it."""
        secret = self.secret(destination)
        if destination.kind == "teams":
            hooks.call_secret_url(destination.secret, secret, self.clock, payload, retry=retry)
        else:
            hooks.call_url("PagerDuty", pagerduty.endpoint(destination.url), self.clock, payload, secret, retry=retry)


class _RateLimitError(Exception):
    def __init__(self, until: float) -> None:
        self.until = until


class _Sender:
    """Works through one queue, and stops at the first failure so that the order holds."""

    def __init__(self, courier: Courier, destination: Destination, queue: Queue) -> None:
        self._courier, self._clock, self._limit = courier, courier.clock, _LIMITS[destination.kind]
        self.destination, self.queue = destination, queue
        self.problem: str | None = None
        self.resume_at: float | None = None
        self._give_up_at = self._held_until = 0.0

    def send(self, give_up_at: float) -> None:
        self.resume_at, self._give_up_at = None, give_up_at
        try:
            if self.destination.kind == "teams":
                self._send_cards()
            elif self.queue.incidents:
                self._send_events()
        except _RateLimitError as limit:
            # Waiting for Teams would hold up the pages of the runs behind this one.
            self.resume_at = limit.until if self.destination.kind == "pagerduty" else None
        except (ProviderError, UsageError) as error:
            self.problem, self.queue = str(error), replace(self.queue, failing=True)

    def _send_cards(self) -> None:
        for card in self.queue.cards:
            self._post(teams.payload(card.message, card.note(self._clock.now())))
            self.queue = replace(self.queue, cards=self.queue.cards[1:])

    def _send_events(self) -> None:
        key, known = self._courier.secret(self.destination), self.queue.incidents
        # PagerDuty may accept a key that belongs to no service, so a new key is sent all that is still open.
        if self.queue.key_mark not in (mark := fingerprint(key), ""):
            known = [replace(each, repeat=each.triggered_at is not None) for each in known]
        ordered, resolved = incidents.by_urgency(known), set()
        try:
            for place, incident in enumerate(ordered):
                if incident.owes_trigger:
                    self._post(pagerduty.trigger(key, incident.message, over=not incident.holds))
                    ordered[place] = replace(incident, triggered_at=self._clock.now(), repeat=False)
                if not incident.holds:
                    self._post(pagerduty.resolve(key, incident.key))
                    resolved.add(place)
        finally:
            left = [each for place, each in enumerate(ordered) if place not in resolved]
            self.queue = replace(self.queue, incidents=left, key_mark=mark)

    def _post(self, payload: dict[str, Any]) -> None:
        now, window = self._clock.now(), self._limit.seconds
        recent = [at for at in self.queue.sent if at <= now < at + window]
        free_at = max(self._held_until, recent[0] + window if len(recent) >= self._limit.calls else now)
        if free_at > now or now >= self._give_up_at:
            raise _RateLimitError(free_at)
        try:
            # During an outage each run tries once, since other runs wait behind it.
            self._courier.post(self.destination, payload, retry=not self.queue.failing)
        except ProviderError as error:
            if error.http_status != _TOO_MANY_REQUESTS or self.queue.failing:
                raise
            # Something else uses the same key. It gets one more try, when the limit has started afresh.
            self.problem, self.queue = str(error), replace(self.queue, failing=True)
            self._held_until = self._clock.now() + max(error.retry_after, window)
            raise _RateLimitError(self._held_until) from error
        self.problem, self.queue = None, replace(self.queue, sent=[*recent, self._clock.now()], failing=False)
