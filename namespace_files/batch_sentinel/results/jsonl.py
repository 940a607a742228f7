"""JSONL files as a stream of clean lines."""

import codecs
import io
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import BatchSentinelError, UsageError
from ..lines.format import MAX_LINE_BYTES

_BLOCK_BYTES = 2**18  # with its copies, a block stays in the processor's cache


def read_blocks(
    path: Path, refusal: type[BatchSentinelError], on_read: Callable[[bytes], object] | None = None
) -> Iterator[list[bytes]]:
    """The file's lines, some at a time. Each ends in LF alone, and blank ones stay so that lines can be numbered.

    `on_read` is given the bytes as they are in the file.
    """
    if not path.is_file():  # a pipe could not be read a second time
        raise UsageError(f"{path} is not a file.")
    # Freeing one large buffer makes glibc keep the blocks' memory for reuse. Without it, each block faults in anew.
    bytes(2**22)
    lines_before = 0
    try:
        with path.open("rb", buffering=2**16) as file:
            while block := file.read(_BLOCK_BYTES):
                if not lines_before:
                    _refuse_wide_encodings(block)
                block += file.readline(MAX_LINE_BYTES + 1)
                if len(block) > MAX_LINE_BYTES:
                    _refuse_long_line(block, lines_before)
                if on_read:
                    on_read(block)
                lines = _split(block, lines_before)
                lines_before += len(lines)
                yield lines
    except _NotLinesError as error:
        raise refusal(f"{path}{error}") from None
    except OSError as error:
        raise refusal(f"Cannot read {path}: {error.strerror}.") from error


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


def _split(block: bytes, lines_before: int) -> list[bytes]:
    if not block.isascii():
        try:
            block.decode()  # msgspec does not check the text that it skips
        except UnicodeDecodeError as error:
            number = lines_before + block.count(b"\n", 0, error.start) + 1
            raise _NotLinesError(f", line {number}: not UTF-8 text.") from None
    if codecs.BOM_UTF8[0] in block:  # files that were joined have one on a later line too
        block = block.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    if b"\r" in block:  # in JSON it can only be white space
        block = block.replace(b"\r", b"")
    return io.BytesIO(block if block.endswith(b"\n") else block + b"\n").readlines()
