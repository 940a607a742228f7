"""Tries an installation where it will run. A missing secret fails a whole execution, so each check has its own."""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ..clock import Clock
from ..errors import UsageError
from ..notify.message import TEST
from ..transport.kestra import NotFoundError
from .bundle import ESCALATE, POLLER, PROBE
from .plan import Plan
from .server import ENDED, Execution, Server

# The first run on a worker downloads a Python and the packages, and the probe allows it ten minutes.
_PATIENCE_SECONDS = 660
_LOG_LAG_SECONDS = 10
_POLL_SECONDS = 0.5
_NO_END = f"It did not end within {_PATIENCE_SECONDS // 60} minutes. Check that a worker is running."
# What Kestra puts around a cause: a time or a Java class before it, and the expression after it.
_WRAPPING = re.compile(r"^(?:\d[\d:.TZ-]+ - |[\w.]+Exception: )| \(\{\{.*", re.DOTALL)
_TEST_MESSAGE = {"severity": TEST.severity, "dedup_key": TEST.dedup_key, "message": TEST.title}
_LOOK = "Look for it in your channel."
# For each kind of destination: what a pass means, and what its secret should hold.
_DESTINATIONS = {
    "pagerduty": (
        "It accepted a test incident and its resolve. Look for it among your service's resolved incidents.",
        "the routing key of an Events API v2 integration",
    ),
    "teams": (f"It accepted a test card. {_LOOK}", "the URL of a Teams workflow that is turned on"),
    "slack": (f"It accepted a test message. {_LOOK}", "a working Slack webhook's URL"),
}


class Check(msgspec.Struct, frozen=True):
    subject: str
    ok: bool
    message: str


class _Started(msgspec.Struct):
    id: str


class _LogLine(msgspec.Struct):
    message: str = ""


def run_checks(server: Server, plan: Plan, clock: Clock) -> Iterator[Check]:
    def check(subject: str, good: str, flow: str, inputs: dict[str, str], fix: str = "") -> Check:
        failure = _failure(server, flow, inputs, clock)
        return Check(subject, not failure, f"{failure} {fix}".strip() if failure else good)

    yield (worker := check("worker", "It runs the code, and reads the settings and contracts.", PROBE, {}))
    if worker.message.startswith(_NO_END):  # Every other check would wait as long.
        return
    secrets = {}
    for name, setting in {name: setting for setting, name in plan.secrets.items()}.items():
        fix = f"Set SECRET_{name}, and restart Kestra."
        secrets[name] = check(f"secret {name}", "It is set.", PROBE, {"check": "secret", "setting": setting}, fix)
        yield secrets[name]

    def with_secret(secret: str, subject: str, good: str, inputs: dict[str, str], fix: str = "") -> Check:
        if lacking := next((found for found in (worker, secrets.get(secret)) if found and not found.ok), None):
            return Check(subject, False, f"Skipped, because the check of the {lacking.subject} failed.")
        return check(subject, good, PROBE, inputs, fix)

    for name, account in plan.settings.accounts.items():
        inputs = {"check": "account", "setting": f"accounts.{name}"}
        yield with_secret(account.secret, f"account {name}", "The worker can list its batches.", inputs)
    for (kind, secret), place in _destinations(plan).items():
        good, wanted = _DESTINATIONS[kind]
        fix = f"SECRET_{secret} must hold {wanted}."
        yield with_secret(secret, f"destination {place}", good, {"check": "destination", "setting": place}, fix)
    if plan.settings.kestra:
        fix = "Until it works, a verdict can come up to 30 minutes late."
        yield check("poller", "The worker can log in to Kestra.", POLLER, {}, fix)
    sent, fix = "Slack is not set up, so see that flow's log.", f"Check your own tasks in {ESCALATE}."
    if slack := plan.settings.slack:
        sent = _LOOK
        fix = f"Set SECRET_{slack.secret} to a working Slack webhook's URL, and restart Kestra. {fix}"
    yield check("test message", f"{ESCALATE} accepted it. {sent}", ESCALATE, _TEST_MESSAGE, fix)


def _destinations(plan: Plan) -> dict[tuple[str, str], str]:
    """The first place of each kind and secret. The main Slack is tried through batch-escalate."""
    settings = plan.settings
    places: dict[tuple[str, str], str] = {}
    for path, destination in settings.destinations_by_place().items():
        places.setdefault((destination.kind, destination.secret), ".".join(path))
    for name, pipeline in settings.pipelines.items():
        if pipeline.slack and pipeline.slack != settings.slack:
            places.setdefault(("slack", pipeline.slack.secret), f"pipelines.{name}.slack")
    return places


def _failure(server: Server, flow: str, inputs: dict[str, str], clock: Clock) -> str | None:
    """Runs a flow, and says why it did not succeed."""
    fields = {name: (None, value) for name, value in inputs.items()}
    try:
        started = server.rest.json("POST", f"/main/executions/{server.namespace}/{flow}", _Started, files=fields)
        state = _last_state(server, started.id, clock)
        if state == "SUCCESS":
            return None
        cause = _first_error(server, started.id, clock) if state in ENDED else _NO_END
    except UsageError as error:
        return str(error)
    link = f"{server.rest.url}/ui/main/executions/{server.namespace}/{flow}/{started.id}"
    return server.rest.shown(f"{cause[:400]} ({state}: {link})")


def _last_state(server: Server, execution: str, clock: Clock) -> str:
    state = "not started"
    for _ in _polls(_PATIENCE_SECONDS, clock):
        with suppress(NotFoundError):  # It is stored a moment after it was accepted.
            state = server.rest.json("GET", f"/main/executions/{execution}", Execution).state.current
        if state in ENDED:
            break
    return state


def _first_error(server: Server, execution: str, clock: Clock) -> str:
    for _ in _polls(_LOG_LAG_SECONDS, clock):
        lines = server.rest.json("GET", f"/main/logs/{execution}", list[_LogLine], params={"minLevel": "ERROR"})
        # batch-escalate logs every page as an error.
        if errors := [line.message for line in lines if _TEST_MESSAGE["message"] not in line.message]:
            return _WRAPPING.sub("", errors[0])
    return "Its log shows no error."


def _polls(seconds: float, clock: Clock) -> Iterator[None]:
    give_up_at = clock.now() + seconds
    while clock.now() < give_up_at:
        yield
        clock.sleep(_POLL_SECONDS)
