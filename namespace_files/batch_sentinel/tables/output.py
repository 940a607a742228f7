"""An output file: it replaces only an earlier one of its kind, and appears only when it is whole."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import UsageError, write_error
from ..files import scratch_folder


@contextmanager
def staged(out: Path, inputs: Iterable[object], kind: str, is_earlier: Callable[[Path], bool]) -> Iterator[Path]:
    """Where to write the file. Its folder can take scratch files too."""
    try:
        if out.exists():
            if any(isinstance(path, Path) and path.exists() and out.samefile(path) for path in inputs):
                raise UsageError(f"{out} is an input of this run, and would be overwritten. Name another file.")
            if not (out.is_file() and (not out.stat().st_size or is_earlier(out))):
                raise UsageError(f"{out} is not {kind}, and would be overwritten. Move it, or name another file.")
        with scratch_folder(out.parent) as scratch:
            yield scratch / out.name
            (scratch / out.name).replace(out)
    except OSError as error:
        raise write_error(f"Cannot write {out}", error) from error
