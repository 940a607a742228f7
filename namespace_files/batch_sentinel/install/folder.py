"""An installation in a folder, for Git sync, kestractl or Terraform."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import UsageError
from ..files import write_atomically
from .bundle import checked_namespace, checked_version
from .target import Change, Flow, Kind


class Folder:
    # No server can be asked. A verification waits up to 8 days and a person one more; the rest is for the merge.
    old_code_seconds = 30 * 86_400

    def __init__(self, root: Path, namespace: str, kestra_version: str) -> None:
        self.place = str(root)
        self.namespace, self.kestra_version = checked_namespace(namespace), checked_version(kestra_version)
        self._flows, self._files = root / "flows", root / "namespace_files"

    def flows(self) -> dict[str, Flow]:
        with self._errors():
            return {path.stem: Flow(path.read_text("utf-8", "replace")) for path in self._flow_files()}

    def paths(self) -> set[str]:
        with self._errors():
            return {path.relative_to(self._files).as_posix() for path in self._files.rglob("*") if path.is_file()}

    def read(self, kind: Kind, name: str) -> bytes | None:
        with self._errors():
            path = self._path(kind, name)
            return path.read_bytes() if path.exists() else None

    def unended(self) -> list[tuple[str, int]]:
        return []

    def refusal(self, source: str) -> None:
        return None

    def make(self, change: Change) -> None:
        with self._errors():
            path = self._path(change.kind, change.name)
            if change.content is not None:
                write_atomically(path, change.content)
                return
            path.unlink()
            while not any((path := path.parent).iterdir()):
                path.rmdir()

    def _flow_files(self) -> list[Path]:
        return [path for path in sorted(self._flows.rglob("*")) if path.suffix in (".yaml", ".yml")]

    def _path(self, kind: Kind, name: str) -> Path:
        if kind == "file":
            return self._files / name
        return next((path for path in self._flow_files() if path.stem == name), self._flows / f"{name}.yaml")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"Cannot use {error.filename or self.place}: {error.strerror or error}.") from error
