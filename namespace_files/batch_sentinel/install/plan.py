"""Works out every change before the first is made, in an order that may be cut off anywhere."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import UsageError
from ..settings import FILE_NAME, Settings
from ..text import one_line
from . import bundle, old_code, own_files, record, stamps
from .bundle import ESCALATE, SENTINEL
from .own_files import Copy
from .record import Record, Retirement
from .target import Change, Flow, Kind, Target, decoded

REPLACED_FOLDER = f"{stamps.CODE_FOLDER}/replaced"


@dataclass(frozen=True)
class Plan:
    changes: list[Change]
    notes: list[str]
    settings: Settings
    secrets: dict[str, str]
    schedule: str | None  # None when the sentinel will not run by itself.


def plan(target: Target, config: Path | None, now: float, *, overwrite: bool = False) -> Plan:
    """Only reads. Raises UsageError with all that stands in the way."""
    local, paths, flows = own_files.local(config), target.paths(), target.flows()
    last = record.decode(target.read("file", record.PATH), target.place)
    draft = _Draft(target, overwrite)
    in_effect, digests = draft.merge_own_files(local, own_files.installed(target, paths), last.own_files)
    settings = own_files.validated(in_effect)
    release = bundle.build(settings, target.namespace, target.kestra_version)
    sources = {name: source for name in release.flows if (source := target.read("flow", name))}
    draft.merge_flows(release.flows, sources)
    if draft.problems:
        raise UsageError("\n".join([*draft.problems, "Nothing was changed."]))
    code = [Change("file", path, content) for path, content in release.code.items() if path not in paths]
    # Code that a rollback brings back is no longer retired, however this run ends.
    in_use = old_code.named_by(flow.text for flow in flows.values()) | {release.code_folder}
    first = Record(1, last.own_files, {folder: when for folder, when in last.old_code.items() if folder not in in_use})
    final = Record(1, digests, draft.retire_code(release.code_folder, flows, paths, first.old_code, now))
    changes = [*_recording(first, last), *code, *draft.changes, *_recording(final, first)]
    runs = not stamps.is_switched_off(sources.get(SENTINEL, b"").decode())
    return Plan(changes, draft.notes, settings, release.secrets, settings.schedule if runs else None)


def carry_out(changes: list[Change], target: Target) -> None:
    for change in changes:
        try:
            # Uploading the code takes a while, in which someone may have saved in the editor.
            if change.replaces is not None and target.read(change.kind, change.name) != change.replaces:
                raise UsageError("Someone has changed it in the meantime.")
            target.make(change)
        except UsageError as error:
            raise UsageError(
                f"Could not {change.action} the {change.kind} {one_line(change.name)}. {error}\n"
                "What worked before still works. Run the same command again to finish."
            ) from error


def _recording(new: Record, old: Record) -> Iterator[Change]:
    if new != old:
        yield Change("file", record.PATH, new.encoded())


@dataclass
class _Draft:
    target: Target
    overwrite: bool
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def merge_own_files(
        self, local: Mapping[str, Copy], installed: Mapping[str, bytes], last_put: Mapping[str, str]
    ) -> tuple[dict[str, Copy], dict[str, str]]:
        """The copies in effect, and the digests to record."""
        place = self.target.place
        in_effect = {path: own_files.copy_of(path, content, place) for path, content in installed.items()}
        if FILE_NAME not in {*local, *installed}:
            local = {**local, FILE_NAME: own_files.default_settings()}
            self.notes.append(f"There is no {FILE_NAME} here or in {place}, so the shipped one is used.")
        for path, mine in local.items():
            there = in_effect.get(path)
            if there and there.digest not in (mine.digest, last_put.get(path)):
                if mine.digest == last_put.get(path):
                    self.notes.append(f"{path} was edited in {place}, and stays so. {mine.origin} is out of date.")
                    continue
                self._conflict(
                    "file",
                    path,
                    installed[path],
                    f"{path} was edited in {place} (-), and {mine.origin} differs (+):",
                    stamps.difference(stamps.plain(there.text), stamps.plain(mine.text)),
                    "Make the two the same",
                )
            if not there or there.digest != mine.digest:
                self.changes.append(Change("file", path, mine.text.encode(), installed.get(path)))
            in_effect[path] = mine
        return in_effect, {**last_put, **{path: mine.digest for path, mine in local.items()}}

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

    def retire_code(
        self, current: str, flows: Mapping[str, Flow], paths: set[str], known: Mapping[str, Retirement], now: float
    ) -> dict[str, Retirement]:
        """The old code that stays."""
        replaced = {change.name for change in self.changes if change.kind == "flow"}
        named = old_code.named_by(flow.text for name, flow in flows.items() if name not in replaced) | {current}
        retired = old_code.retirements(set(filter(None, map(old_code.folder_of, paths))) - named, known, flows, now)
        removable = old_code.removable(retired, self.target, now)
        self.changes += [Change("file", path, None) for path in sorted(paths) if old_code.folder_of(path) in removable]
        if kept := {folder: when for folder, when in retired.items() if folder not in removable}:
            self.notes.append(f"Old code stays while an execution could use it: {', '.join(kept)}.")
        return kept

    def _update(self, name: str, new: str, source: str, stored: bytes) -> None:
        if switched_off := stamps.is_switched_off(source):
            self.notes.append(f"The flow {name} is disabled, and stays so.")
        if stamps.is_current(source, new):
            return
        if edits := stamps.lost_edits(name, source, new):
            self._conflict(
                "flow",
                name,
                stored,
                f"The flow {name} was edited in {self.target.place} (-), and would become (+):",
                stamps.difference(stamps.comparable(source), stamps.comparable(new)),
                f"Put the cron expression into {FILE_NAME} as `schedule`"
                if edits == ["schedule"]
                else "Undo the edit or move it to a flow of your own",
            )
        self._save(name, stamps.stamped(new, switched_off=switched_off), stored)

    def _leave_escalate(self, source: str, *, installed_before: bool) -> None:
        # The user may have written it afresh, or ahead of the first installation.
        if not (installed_before or "dedup_key" in source):
            self._taken(ESCALATE)
        elif (namespace := stamps.namespace_of(source)) not in (self.target.namespace, None):
            self.problems.append(
                f"Your {ESCALATE} in {self.target.place} has the namespace {one_line(namespace)}, where the other "
                f"flows would not find it. Give that as --namespace, or change it to {self.target.namespace}."
            )

    def _taken(self, name: str) -> None:
        self.problems.append(
            f"The name {name} is taken in {self.target.place} by a flow that Batch Sentinel did not install. "
            "Rename that flow, or install somewhere else."
        )

    def _save(self, name: str, source: str, replaces: bytes | None) -> None:
        if refusal := self.target.refusal(source):
            self.problems.append(f"Kestra {self.target.kestra_version} refuses the flow {name}: {refusal}")
        self.changes.append(Change("flow", name, source.encode(), replaces))

    def _conflict(self, kind: Kind, name: str, stored: bytes, what: str, difference: list[str], fix: str) -> None:
        if self.overwrite:
            copy = f"{REPLACED_FOLDER}/{Path(name).name}.{stamps.digest(stored.decode())}.txt"
            self.changes.append(Change("file", copy, stored))
            self.notes.append(f"The edited {kind} {name} is kept as the namespace file {copy}.")
        else:
            self.problems += [what, *difference, f"{fix}, or add --overwrite, which keeps a copy of the edited text."]
