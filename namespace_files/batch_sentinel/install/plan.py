"""Works out every change before the first is made, in an order that may be cut off anywhere."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from ..errors import UsageError
from ..settings import FILE_NAME, Settings
from ..text import one_line
from . import bundle, dashboard, old_code, own_files, record, stamps
from .bundle import ESCALATE, SENTINEL
from .outline import outline
from .own_files import Copy
from .record import Record, Retirement
from .target import Change, Flow, Kind, Target, decoded

RUN_AGAIN = "What worked before still works. Run the same command again to finish."
REPLACED_FOLDER = f"{stamps.CODE_FOLDER}/replaced"
_IN_EVERY_PAGE = ("severity", "dedup_key", "message")
_PAGE_INPUTS = (*_IN_EVERY_PAGE, "slack_payload")


@dataclass(frozen=True)
class Plan:
    changes: list[Change]
    notes: list[str]
    settings: Settings
    secrets: dict[str, str]
    schedule: str | None  # None when the sentinel will not run by itself.
    dashboard: list[Change] = field(default_factory=list)  # Apart, since the rest must not depend on these.


def plan(target: Target, config: Path | None, now: float, *, overwrite: bool = False) -> Plan:
    """Only reads. Raises UsageError with all that stands in the way."""
    paths, flows = target.paths(), target.flows()
    last = record.decode(target.read("file", record.PATH), target.place)
    if Version(last.release) > Version(bundle.RELEASE) and not overwrite:
        raise UsageError(
            f"Batch Sentinel {last.release} is installed in {target.place}, and this command is {bundle.RELEASE}. "
            "Upgrade the command, or add --overwrite to downgrade."
        )
    draft, installed = _Draft(target, overwrite, paths), own_files.installed(target, paths)
    local = own_files.local(config, installed)
    if FILE_NAME not in {*local, *installed}:
        local[FILE_NAME] = own_files.default_settings()
        draft.notes.append(f"There is no {FILE_NAME} here or in {target.place}, so the shipped one is used.")
    settings = draft.merge_own_files(local, installed, last)
    release = bundle.build(settings, target.namespace, target.kestra_version)
    sources = {name: source for name in release.flows if (source := target.read("flow", name))}
    draft.merge_flows(release.flows, sources)
    if draft.problems:
        raise UsageError("\n".join([*draft.problems, *draft.spared, "Nothing was changed."]))
    code = list(_code_to_upload(release.code, target, paths))
    # Code that a rollback brings back is no longer retired, however this run ends.
    in_use = old_code.named_by(flow.text for flow in flows.values()) | {release.code_folder}
    first = replace(
        last,
        old_code={folder: when for folder, when in last.old_code.items() if folder not in in_use},
        release=bundle.RELEASE,
        namespace=target.namespace,
        kestra_version=target.kestra_version,
    )
    retired = draft.retire_code(release.code_folder, flows, first.old_code, now)
    final = replace(first.having_put({path: mine.digest for path, mine in local.items()}), old_code=retired)
    changes = [*target.preparations(), *_recording(first, last), *code, *draft.changes, *_recording(final, first)]
    runs = not stamps.is_switched_off(sources.get(SENTINEL, b"").decode())
    board = _Draft(target, overwrite, paths)
    board.merge_dashboard()
    notes = [*draft.spared, *draft.notes, *release.notes, *board.notes]
    return Plan(changes, notes, settings, release.secrets, settings.schedule if runs else None, board.changes)


def carry_out(changes: list[Change], target: Target) -> None:
    for change in changes:
        try:
            _make(change, target)
        except UsageError as error:
            raise UsageError(
                f"Could not {change.action} the {change.kind} {one_line(change.name)}. {error}\n{RUN_AGAIN}"
            ) from error


def with_dashboard_installed(plan: Plan, target: Target) -> Plan:
    """What was done. A failure becomes a note."""
    for done, change in enumerate(plan.dashboard):
        try:
            _make(change, target)
        except UsageError as error:
            return dataclasses.replace(plan, dashboard=plan.dashboard[:done], notes=[*plan.notes, _skipped(error)])
    return plan


def _make(change: Change, target: Target) -> None:
    # Uploading the code takes a while, in which someone may have saved in the editor.
    if change.replaces is not None and target.read(change.kind, change.name) != change.replaces:
        raise UsageError("Someone changed it while this command was running.")
    target.make(change)


def _skipped(why: object) -> str:
    return f"The dashboard was skipped, which does not affect the flows. {why}"


def _code_to_upload(code: Mapping[str, bytes], target: Target, paths: set[str]) -> Iterator[Change]:
    """What is missing or damaged."""
    for path, content in code.items():
        there = target.read("file", path) if path in paths else None
        if there is None or there.splitlines() != content.splitlines():
            yield Change("file", path, content, there)


def _recording(new: Record, old: Record) -> Iterator[Change]:
    if new != old:
        yield Change("file", record.PATH, new.encoded())


@dataclass
class _Draft:
    target: Target
    overwrite: bool
    paths: set[str]
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # Edits that stay. Shown with the problems too, since the --overwrite that those suggest would replace them.
    spared: list[str] = field(default_factory=list)

    def merge_own_files(self, local: Mapping[str, Copy], installed: Mapping[str, bytes], last: Record) -> Settings:
        """The settings in effect."""
        place = self.target.place
        mine = {path: copy for path, copy in local.items() if self._merge_file(path, copy, installed.get(path), last)}
        theirs = {
            path: own_files.copy_of(path, stored, place) for path, stored in installed.items() if path not in mine
        }
        self.notes += [
            f"{path} is not among your local files, but is still in effect. To remove it, delete it in {place}."
            for path in installed
            if local and path not in local and path in last.own_files
        ]
        try:
            return own_files.validated(theirs | mine)
        except UsageError as error:
            if not any(copy.origin in str(error) for copy in theirs.values()):
                raise
            raise UsageError(
                f"{error}\nCorrect it in {place}, or add --overwrite to replace it with your local file."
            ) from error

    def merge_flows(self, new: Mapping[str, str], installed: Mapping[str, bytes]) -> None:
        sources = {name: decoded(source, f"The flow {name}") for name, source in installed.items()}
        for name, source in new.items():
            if name not in sources:
                self._save(name, stamps.stamped(source), None)
            elif name == ESCALATE:
                self._leave_escalate(sources[name], installed_before=any(map(stamps.is_ours, sources.values())))
            elif stamps.is_ours(sources[name]):
                self._update(name, source, sources[name], installed[name])
            else:
                self._taken(name)

    def merge_dashboard(self) -> None:
        """Whatever stands in the way becomes a note."""
        if not self.target.has_dashboards:
            self.notes.append(_skipped("This edition of Kestra has no custom dashboards."))
            return
        try:
            self._merge_dashboard(dashboard.id_for(self.target.namespace), dashboard.source_for(self.target.namespace))
        except UsageError as error:
            self.notes.append(_skipped(error))

    def retire_code(
        self, current: str, flows: Mapping[str, Flow], known: Mapping[str, Retirement], now: float
    ) -> dict[str, Retirement]:
        """The old code that stays."""
        paths = self.paths
        replaced = {change.name for change in self.changes if change.kind == "flow"}
        named = old_code.named_by(flow.text for name, flow in flows.items() if name not in replaced) | {current}
        retired = old_code.retirements(set(filter(None, map(old_code.folder_of, paths))) - named, known, flows, now)
        removable = old_code.removable(retired, self.target, now)
        self.changes += [Change("file", path, None) for path in sorted(paths) if old_code.folder_of(path) in removable]
        if kept := {folder: when for folder, when in retired.items() if folder not in removable}:
            self.notes.append(f"Old code is kept while an execution could use it: {', '.join(kept)}.")
        return kept

    def _merge_dashboard(self, name: str, new: str) -> None:
        if (stored := self.target.read("dashboard", name)) is not None:
            source, place = decoded(stored, f"The dashboard {name}"), self.target.place
            if not stamps.is_ours(source):
                raise UsageError(f"Batch Sentinel did not install the existing dashboard {name}. Remove it first.")
            if stamps.is_current(source, new):
                return
            if stamps.lost_edits(name, source, new):
                what = f"The dashboard {name} was edited in {place} (-), and would become (+):"
                difference = stamps.difference(stamps.comparable(source), stamps.comparable(new))
                fix = "Undo the edit or move it to a dashboard of your own"
                self._conflict("dashboard", name, stored, what, difference, fix)
        if self.problems:
            raise UsageError("\n".join(self.problems))
        self.changes.append(Change("dashboard", name, stamps.stamped(new).encode(), stored))

    def _merge_file(self, path: str, mine: Copy, stored: bytes | None, last: Record) -> bool:
        """Whether the local copy is the one in effect."""
        if stored is not None:
            place, last_put = self.target.place, last.own_files.get(path)
            there = stamps.plain(stored.decode(errors="replace"))
            if stamps.digest(there) == mine.digest:
                return True
            difference = stamps.difference(there, stamps.plain(mine.text))
            if mine.digest == last_put and not self.overwrite:
                what = f"{path} was edited in {place} (-), and is kept. Your local {mine.origin} (+) is out of date:"
                fix = "Copy the edit into your local file. --overwrite would replace the edit, and keep a copy."
                self.spared.append("\n".join([what, *difference, fix]))
                return False
            if mine.digest in last.superseded.get(path, []):
                what = f"Your local {mine.origin} (+) is an earlier version, and would undo changes in {place} (-):"
                self._conflict("file", path, stored, what, difference, "Copy those changes into your local file")
            elif stamps.digest(there) != last_put:
                what = f"{path} was edited in {place} (-), and your local {mine.origin} differs (+):"
                self._conflict("file", path, stored, what, difference, "Make the two files the same")
            else:
                self._keep_copy("file", path, stored, difference)
        self.changes.append(Change("file", path, mine.text.encode(), stored))
        return True

    def _update(self, name: str, new: str, source: str, stored: bytes) -> None:
        if switched_off := stamps.is_switched_off(source):
            self.notes.append(f"The flow {name} is disabled, and stays disabled.")
        if stamps.is_current(source, new):
            return
        if edits := stamps.lost_edits(name, source, new):
            fix = "Undo the edit or move it to a flow of your own"
            if edits == ["schedule"] and not stamps.is_trigger_off(source):
                fix = f"Put the cron expression into {FILE_NAME} as `schedule`"
            elif edits == ["schedule"] and not stamps.is_trigger_off(new):
                fix = f"To keep the trigger off, remove `schedule` from {FILE_NAME}. Otherwise undo the edit"
            what = f"The flow {name} was edited in {self.target.place} (-), and would become (+):"
            difference = stamps.difference(stamps.comparable(source), stamps.comparable(new))
            self._conflict("flow", name, stored, what, difference, fix)
        self._save(name, stamps.stamped(new, switched_off=switched_off), stored)

    def _leave_escalate(self, source: str, *, installed_before: bool) -> None:
        # The user may have written it afresh, or ahead of the first installation.
        inputs = {each.id: each for each in outline(source).inputs or []}
        if not (installed_before or inputs.keys() >= set(_PAGE_INPUTS)):
            self._taken(ESCALATE, f" To send alerts through it, give it the inputs {', '.join(_PAGE_INPUTS)}.")
        required = [name for name, each in inputs.items() if each.required and each.defaults is None]
        if unsent := [name for name in required if name not in _IN_EVERY_PAGE]:
            self.problems.append(
                f"{ESCALATE} in {self.target.place} requires {one_line(', '.join(unsent))}, so alerts would fail. "
                "Give each such input `defaults`, or `required: false`."
            )
        if (namespace := outline(source).namespace) not in (self.target.namespace, None):
            self.problems.append(
                f"Your {ESCALATE} in {self.target.place} has the namespace {one_line(namespace)}, where the other "
                f"flows would not find it. Pass that as --namespace, or change it to {self.target.namespace}."
            )

    def _taken(self, name: str, advice: str = "") -> None:
        self.problems.append(
            f"The name {name} is taken in {self.target.place} by a flow that Batch Sentinel did not install. "
            f"Rename that flow, or install somewhere else.{advice}"
        )

    def _save(self, name: str, source: str, replaces: bytes | None) -> None:
        if refusal := self.target.refusal(source):
            self.problems.append(f"Kestra {self.target.kestra_version} rejected the flow {name}: {refusal}")
        self.changes.append(Change("flow", name, source.encode(), replaces))

    def _conflict(self, kind: Kind, name: str, stored: bytes, what: str, difference: list[str], fix: str) -> None:
        if self.overwrite:
            self._keep_copy(kind, name, stored, difference)
        else:
            self.problems += [what, *difference, f"{fix}, or add --overwrite, which keeps a copy of what it replaces."]

    def _keep_copy(self, kind: Kind, name: str, stored: bytes, difference: list[str]) -> None:
        copy = f"{REPLACED_FOLDER}/{Path(name).name}.{stamps.digest(stored.decode(errors='replace'))}.txt"
        if copy not in self.paths:
            self.changes.append(Change("file", copy, stored))
        what = f"The {kind} {name} is replaced (+). Its old text (-) is kept as the namespace file {copy}:"
        self.notes.append("\n".join([what, *difference]))
