"""The sentinel outside Kestra, where alert memory and acknowledgements are in one file."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec
from filelock import FileLock
from msgspec.structs import replace

from ..clock import Clock
from ..errors import UsageError, write_error
from ..files import state_folder, write_atomically
from ..providers.account import require_a_key
from ..settings import Settings, find_file
from ..settings.pipelines import Thresholds
from ..text import one_line
from .acknowledgements import NONE, Acknowledgement, Acknowledgements
from .delivery import Courier
from .memory import EMPTY, Criteria, Memory, Sighting, account_of, bookmark_name, fingerprint, merged
from .outbox import Outbox, Update, left_open, updated
from .report import Report
from .run import Run, Sentinel, check_thresholds

# Older files have a memory for each set of inputs, named by the account and four thresholds.
_BY_INPUTS = re.compile(r"\S+" + r" (-?[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?)" * 4)


class State(msgspec.Struct, forbid_unknown_fields=True):
    """It has a memory for each account, so that different settings can share it. `names` are from `locate`."""

    version: Literal[1]
    memories: dict[str, Memory] = {}
    acknowledgements: Acknowledgements = NONE
    outbox: Outbox = Outbox(1)

    def recall(self, names: Mapping[str, str], settings: Settings) -> Memory:
        own = [self.memories[name] for name in names.values() if name in self.memories]
        older = [_upgraded(memory.of_accounts(names), inputs, settings) for inputs, memory in self._older()]
        return merged([*older, *own])

    def keep(self, names: Mapping[str, str], memory: Memory) -> None:
        for inputs, older in self._older():
            if others := set(map(account_of, older.bookmarks)).difference(names):
                self.memories[inputs.string] = older.of_accounts(others)
            else:
                del self.memories[inputs.string]
        self.memories |= {name: memory.of_accounts([account]) for account, name in names.items()}

    def _older(self) -> list[tuple[re.Match[str], Memory]]:
        return [(inputs, memory) for name, memory in self.memories.items() if (inputs := _BY_INPUTS.fullmatch(name))]


def _upgraded(memory: Memory, inputs: re.Match[str], settings: Settings) -> Memory:
    """The criteria that its name gives go onto each entry."""
    given = dict(zip(Thresholds.__struct_fields__, map(float, inputs.groups()), strict=False))
    general = Criteria(Thresholds(**given, stall_hours=settings.stall_hours))
    criteria = {name: Criteria(each.thresholds(general.thresholds)) for name, each in settings.pipelines.items()}
    return replace(
        memory,
        alerts=[
            replace(alert, sightings=[Sighting(criteria.get(alert.pipeline or "", general), alert.notified_at)])
            for alert in memory.alerts
        ],
        bookmarks={
            bookmark_name(account, general): replace(mark, criteria=general)
            for account, mark in memory.bookmarks.items()
        },
    )


def locate(
    named: Path | None, config: Path | None, settings: Settings | None, secrets: Mapping[str, str]
) -> tuple[Path, dict[str, str]]:
    """The state file, and for each account the name of its memory there. Each settings file has a default of its own.

    An alert is delivered once for each account and Slack. With neither file, only the key identifies an account.
    """
    file = find_file(config)
    names = {}
    for name, account in settings.accounts.items() if settings else ():
        key = "" if named or file else secrets.get(account.secret, "").strip()
        source = (account.provider, account.base_url, account.secret, ascii(key))
        names[name] = f"{name} {fingerprint(*source, settings and settings.slack)}"
    default = fingerprint(os.fsencode(file.parent.resolve() / file.name)) if file else "environment"
    return named or state_folder() / "sentinel" / f"{default}.json", names


def peek(path: Path) -> State:
    """For a run that changes nothing, and so need not wait for its turn."""
    try:
        return _read(path)[0]
    except OSError:
        return State(1)


@contextmanager
def opened(path: Path, *, optional: bool = False) -> Iterator[tuple[State, list[str]]]:
    """The state to change, and notes on what was wrong with the file. Runs that overlap take turns.

    An `optional` file that cannot be used is only a note, since an alert matters more than its memory.
    """
    notes: list[str] = []

    @contextmanager
    def using() -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = write_error(f"Cannot use the state file {path}", error)
            if not optional:
                raise problem from error
            notes.append(f"{problem} Alerts will repeat until you fix that, or name another file with --state.")

    state, damage, locked = State(1), None, False
    with ExitStack() as stack:
        with using():
            if not optional and _is_foreign(path):
                raise UsageError(f"{path} is not a state file. Give the one that `check --state` uses, or a new name.")
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(f"{path}.lock"))
            (state, damage), locked = _read(path), True
        if damage:
            notes.append(
                f"{path} is not a state file of format 1 ({damage}). It is kept as {_aside(path)}. Alerts may repeat."
            )
        yield state, notes
        with using():
            if damage:
                path.replace(_aside(path))
            if locked:
                _write(path, state)


def _write(path: Path, state: State) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(state)) + b"\n")


def _read(path: Path) -> tuple[State, str | None]:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig").strip() or '{"version": 1}', type=State), None
    except FileNotFoundError:
        return State(1), None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        return State(1), one_line(error, 120)


def _is_foreign(path: Path) -> bool:
    """A state file, however damaged, still starts like one or has the empty lock file of an earlier run beside it."""
    if not path.is_file():
        return path.exists() and not path.is_dir()
    lock = Path(f"{path}.lock")
    if (lock.is_file() and not lock.stat().st_size) or not _read(path)[1]:
        return False
    with path.open("rb") as file:
        start = b"".join(file.read(200).split())
    return not (b'{"version":1,"memories"'.startswith(start) or re.match(rb'{"version":\d+,"memories"', start))


def _aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.damaged-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def check_locally(
    sentinel: Sentinel,
    thresholds: Thresholds,
    account: str | None,
    state: Path | None,
    *,
    notify: bool,
    repaired: Mapping[str, Acknowledgement],
) -> Report:
    """`repaired` has the batches whose requests were sent again and verified."""
    settings = sentinel.settings
    has_readers = settings.slack or settings.destinations() or any(each.slack for each in settings.pipelines.values())
    if notify and not (has_readers or settings.heartbeat):
        raise UsageError(
            "There is nobody to notify. Name a `slack`, `teams` or `pagerduty` secret in the settings; "
            "without them, set SLACK_WEBHOOK."
        )
    check_thresholds(thresholds)
    require_a_key(settings.open_accounts(sentinel.secrets, account))
    path, names = locate(state, sentinel.config, settings, sentinel.secrets)

    def muted(stored: State) -> Acknowledgements:
        return Acknowledgements(1, {**repaired, **stored.acknowledgements.in_force(sentinel.clock.now())})

    if not (state or notify):
        return sentinel.run(thresholds, account, EMPTY, muted(peek(path)), tallied=False).report
    with opened(path, optional=state is None) as (stored, notes):
        run = sentinel.run(thresholds, account, stored.recall(names, settings), muted(stored))
        if notify:
            run, delivered = _notify(sentinel, run)
            stored.keep(names, run.memory(delivered=delivered))
            outbox = updated(stored.outbox, run.update(settings), run.acknowledged_at, settings, sentinel.clock.now())
            if outbox != stored.outbox and not notes:  # If this run is killed, the next can resolve what it opened.
                stored.outbox = outbox
                with suppress(OSError):  # The write at the end reports it.
                    _write(path, stored)
            stored.outbox, owed = Courier(sentinel.secrets, sentinel.clock).deliver(outbox, settings.destinations())
            run = run.noting(*owed, None if account else left_open(stored.outbox, settings, run.report.findings))
        else:  # Where there is no destination, the caller's own output is the delivery.
            stored.keep(names, run.memory_of_a_silent_run() if has_readers else run.memory(delivered=True))
    return run.noting(*notes).report


def resolve_acknowledged(state: State, settings: Settings, secrets: Mapping[str, str], clock: Clock) -> list[str]:
    """Calls only the pagers at which an acknowledgement ends an incident. Returns notes on what stays owed."""
    before, now = state.outbox, clock.now()
    after = updated(before, Update(), state.acknowledgements.made_at(now), settings, now)
    pagers = [each for each in settings.destinations() if after.queue(each.name).owed > before.queue(each.name).owed]
    state.outbox, notes = Courier(secrets, clock).deliver(after, pagers)
    return notes


def _notify(sentinel: Sentinel, run: Run) -> tuple[Run, bool]:
    run, slack = sentinel.beat(sentinel.notify_pipelines(run)), sentinel.settings.slack
    problem = sentinel.post(slack.secret, run.message()) if slack and run.news else None
    return run.noting(problem and f"The Slack message was not delivered. {problem}"), problem is None
