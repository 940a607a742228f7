"""Things that are slow to make, kept between runs in the user's cache folder."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "batch-sentinel"


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """Returns the folder `name`, which `make` fills once, however many processes ask at the same time."""
    home = cache_home()
    home.mkdir(parents=True, exist_ok=True)
    folder = home / name
    finished = folder / ".finished"
    # Made in place under a lock, not renamed into place: environments hold their own absolute path.
    with (home / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            finished.touch()
    return folder
