"""One JSONL file being written."""

from pathlib import Path
from typing import Self

from .summary import FileSize


class Output:
    """Without a folder it writes nothing."""

    def __init__(self, folder: Path | None, name: str) -> None:
        self._file = (folder / name).open("wb") if folder else None
        self._lines = self._bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def write(self, lines: list[bytes]) -> None:
        if self._file:
            self._lines += len(lines)
            self._bytes += self._file.write(b"".join(lines))

    @property
    def size(self) -> FileSize:
        return FileSize(self._lines, self._bytes)
