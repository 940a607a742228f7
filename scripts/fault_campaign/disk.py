"""The ways in which a run's writing goes wrong."""

import errno
import io
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from batch_sentinel.errors import StorageError

from .faults import Killed
from .harness import swapped
from .world import World


@contextmanager
def kill_between_renames(world: World, out: Path) -> Iterator[None]:
    """A killed process cleans nothing up, so the folder is put back as it was at that moment."""
    steps, fatal, remains = count(), world.random.randrange(7), out.with_name("remains")

    def mortal(change: Callable[..., None]) -> Callable[..., None]:
        def changed(*paths: Any, **options: Any) -> None:
            if Path(paths[-1]).parent == out and next(steps) == fatal:
                world.network.injected["kill_between_renames"] += 1
                shutil.copytree(out, remains)
                raise Killed
            change(*paths, **options)

        return changed

    try:
        with swapped(os, replace=mortal(os.replace), unlink=mortal(os.unlink)):
            yield
    except Killed:
        shutil.rmtree(out)
        remains.rename(out)


@contextmanager
def full_disk(world: World, out: Path) -> Iterator[None]:
    with _filling(world, out, world.random.randrange(7)), suppress(StorageError):
        yield


def _filling(world: World, folder: Path, room: int) -> AbstractContextManager[None]:
    """After some writes, each one fails. As on a real disk, a small one fails only when its file is closed."""
    writes = count()

    class Filling(io.FileIO):
        def write(self, data: Any) -> int:
            if next(writes) >= room:
                world.network.injected["full_disk"] += 1
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data)

    return _writing_through(Filling, folder)


def _writing_through(kind: type[io.FileIO], folder: Path) -> AbstractContextManager[None]:
    real_open, inside = Path.open, f"{folder}{os.sep}"

    def opened(path: Path, mode: str = "r", *others: Any, **options: Any) -> Any:
        if mode in ("wb", "ab", "a+b") and str(path.absolute()).startswith(inside):
            return (io.BufferedRandom if "+" in mode else io.BufferedWriter)(kind(path, mode))
        return real_open(path, mode, *others, **options)

    return swapped(Path, open=opened)


class _Life:
    """A process that has so many steps left."""

    def __init__(self, world: World) -> None:
        self._left, self._network = world.random.randrange(world.random.choice([25, 60, 120])), world.network
        self._handle, self.is_over = world.network.handle, False

    def step(self) -> None:
        if threading.current_thread() is threading.main_thread():
            self._left -= 1
            if self._left < 0 or self.is_over:
                self._network.injected["kill_at_any_step"] += not self.is_over
                self.is_over = True
                raise Killed

    def call(self, request: Any) -> Any:
        self.step()
        try:
            response = self._handle(request)
        except Killed:
            self.is_over = True
            raise
        self.step()
        return response

    def ending(self, change: Callable[..., None], *, is_a_step: bool = True) -> Callable[..., None]:
        """The change, for as long as it lives."""

        def changed(*paths: Any, **options: Any) -> None:
            if is_a_step and not self.is_over:
                self.step()
            return None if self.is_over else change(*paths, **options)

        return changed


@contextmanager
def killed_at_any_step(world: World) -> Iterator[None]:
    """Before or after any call, in any write, or at any rename or removal. The dead process cleans nothing up."""
    life = _Life(world)

    class Dying(io.FileIO):
        def write(self, data: Any) -> int:
            if life.is_over:
                return len(data)
            half = super().write(data[: len(data) // 2])
            life.step()
            return half + super().write(data[half:])

    changes = {"replace": life.ending(os.replace), "unlink": life.ending(os.unlink)}
    with (
        _writing_through(Dying, world.folder),
        swapped(world.network, handle=life.call),
        swapped(os, **changes, rmdir=life.ending(os.rmdir, is_a_step=False)),
    ):
        yield


def disk_that_fills(world: World) -> AbstractContextManager[None]:
    return _filling(world, world.folder, world.random.randrange(40))


OF_DISKS = [kill_between_renames, full_disk]
