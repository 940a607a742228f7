"""SHA-256 on a second thread. hashlib releases the GIL, so it runs beside the decoding."""

import hashlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

_MAX_WAITING_BLOCKS = 4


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
        self._waiting.append(self._worker.submit(self._hash.update, block))
        if len(self._waiting) > _MAX_WAITING_BLOCKS:
            self._waiting.popleft().result()

    def value(self) -> str:
        while self._waiting:
            self._waiting.popleft().result()
        return f"sha256:{self._hash.hexdigest()}"
