"""The one reader of JSONL files, plain or gzip, with their digest and the progress of a long read."""

import codecs
import gzip
import hashlib
import io
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, filterfalse
from pathlib import Path
from typing import BinaryIO, Self

from ..errors import BatchSentinelError, UsageError
from ..model.lines import MAX_LINE_BYTES

BLOCK_BYTES = 2**18  # with its copies, a block stays in the processor's cache
_GZIP = b"\x1f\x8b"
# Gzip bomb limits. Beyond the free amounts, each compressed byte may unpack to one line and 500 bytes. Real lines have
# distinct ids, so they cannot compress further.
_FREE_LINES, _FREE_BYTES, _MAX_RATIO = 100_000, 2**28, 500
_MAX_PENDING_BLOCKS = 4

# Called with the step, the bytes done, and the total bytes if known.
Progress = Callable[[str, int, int | None], None]


def read_lines(path: Path, error_type: type[BatchSentinelError] = UsageError) -> Iterator[bytes]:
    """The file's non-blank lines."""
    return filterfalse(bytes.isspace, chain.from_iterable(read_blocks(path, error_type)))


def read_blocks(
    path: Path, error_type: type[BatchSentinelError], on_read: Callable[[bytes], object] | None = None
) -> Iterator[list[bytes]]:
    """The file's lines, some at a time. Each ends in LF alone, and blank ones stay so that lines can be numbered.

    `on_read` is given the bytes as they are in the file.
    """
    if not path.is_file():  # a pipe could not be read a second time
        raise UsageError(f"{path} is not a file.")
    _keep_memory()
    try:
        yield from _blocks(path, on_read)
    except _NotLinesError as error:
        raise error_type(f"{path}{error}") from None
    except EOFError:
        raise error_type(f"{path} is a truncated gzip file. Get a complete copy.") from None
    except (gzip.BadGzipFile, zlib.error):
        raise error_type(f"{path} is a damaged gzip file. Get a complete copy.") from None
    except OSError as error:
        raise error_type(f"Cannot read {path}: {error.strerror}.") from error


@cache
def _keep_memory() -> None:
    """Freeing one large buffer makes glibc keep the blocks' memory for reuse. Without it, each block faults in anew."""
    bytes(2**22)


def _blocks(path: Path, on_read: Callable[[bytes], object] | None) -> Iterator[list[bytes]]:
    lines_before = size = 0
    with path.open("rb", buffering=2**16) as stored:
        packed = path.stat().st_size if stored.read(2) == _GZIP else 0
        stored.seek(0)
        file = gzip.GzipFile(fileobj=_Tap(stored, on_read)) if packed else stored
        while block := file.read(BLOCK_BYTES):
            if not lines_before:
                _refuse_wide_encodings(block)
            block += file.readline(MAX_LINE_BYTES + 1)
            if len(block) > MAX_LINE_BYTES:
                _refuse_long_line(block, lines_before)
            if on_read and not packed:
                on_read(block)
            lines = split_lines(_utf_8(block, lines_before))
            lines_before, size = lines_before + len(lines), size + len(block)
            if packed and (lines_before > _FREE_LINES + packed or size > _FREE_BYTES + _MAX_RATIO * packed):
                raise _NotLinesError(" unpacks to far more than a gzip file of its size should. Unpack it first.")
            yield lines


def split_lines(block: bytes) -> list[bytes]:
    """The lines of a part of a file, such as its first bytes. The last one may be truncated."""
    if codecs.BOM_UTF8[0] in block:  # concatenated files have a BOM on later lines too
        block = block.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    if b"\r" in block:  # in JSON it can only be white space
        block = block.replace(b"\r", b"")
    return io.BytesIO(block if block.endswith(b"\n") else block + b"\n").readlines()


class _Tap(io.BytesIO):
    """Reports the bytes that gzip reads from a file."""

    def __init__(self, file: BinaryIO, on_read: Callable[[bytes], object] | None) -> None:
        self._file, self._on_read = file, on_read

    def read(self, size: int | None = -1) -> bytes:
        block = self._file.read(-1 if size is None else size)
        if self._on_read:
            self._on_read(block)
        return block


class _NotLinesError(Exception):
    """Its message follows the file's name."""


def _refuse_wide_encodings(start: bytes) -> None:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise _NotLinesError(" is in UTF-16, as Windows PowerShell writes by default. Save it as UTF-8.")
    if b"\0" in start[:4]:
        raise _NotLinesError(" is not UTF-8 text: it is binary, or in UTF-16 or UTF-32. Save it as UTF-8.")


def _refuse_long_line(block: bytes, lines_before: int) -> None:
    start = block.rfind(b"\n", 0, -1) + 1
    if len(block) - start > MAX_LINE_BYTES:
        number = lines_before + block.count(b"\n", 0, start) + 1
        raise _NotLinesError(f", line {number}: longer than the limit of {MAX_LINE_BYTES / 2**20:g} MiB.")


def _utf_8(block: bytes, lines_before: int) -> bytes:
    if block.isascii():
        return block
    try:  # msgspec does not check the text that it skips
        whole = codecs.utf_8_decode(block)[1]
    except UnicodeDecodeError as error:
        number = lines_before + block.count(b"\n", 0, error.start) + 1
        raise _NotLinesError(f", line {number}: not UTF-8 text.") from None
    return block if whole == len(block) else block[:whole] + b"?"  # The file ends inside a character.


class BackgroundDigest:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._waiting: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.shutdown()

    def update(self, block: bytes) -> None:
        if len(block) < BLOCK_BYTES and not self._waiting:  # A small file is not worth a thread.
            self._hash.update(block)
            return
        self._waiting.append(self._worker.submit(self._hash.update, block))
        if len(self._waiting) > _MAX_PENDING_BLOCKS:
            self._waiting.popleft().result()

    def value(self) -> str:
        while self._waiting:
            self._waiting.popleft().result()
        return f"sha256:{self._hash.hexdigest()}"


def no_progress(_step: str, _done: int, _total: int | None) -> None:
    pass


def while_reconciling(progress: Progress, files: Iterable[Path | None]) -> Callable[[int], None]:
    """Adds up the blocks as they are read."""
    done, size = 0, sum(path.stat().st_size for path in files if path)

    def advance(more: int) -> None:
        nonlocal done
        done += more
        progress("Reconciling", done, size)

    return advance
