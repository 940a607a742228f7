"""Writes an installation to a folder, for Git sync, kestractl or Terraform."""

from pathlib import Path

from ..errors import UsageError
from ..files import write_atomically
from .bundle import Bundle


def export(bundle: Bundle, folder: Path) -> None:
    files = {f"namespace_files/{name}": content for name, content in (bundle.code | bundle.own_files).items()}
    files |= {f"flows/{flow}.yaml": source.encode() for flow, source in bundle.flows.items()}
    try:
        for name, content in files.items():
            write_atomically(folder / name, content)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror or error}.") from error
