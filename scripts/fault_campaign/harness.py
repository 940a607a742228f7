"""All that differs from a real run: no sockets, no waiting for the disk, and rule files and URLs parsed once."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, chdir, contextmanager
from functools import cache, lru_cache, partialmethod
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
from google.oauth2.credentials import Credentials
from httpx._urlparse import urlparse

from batch_sentinel import api
from batch_sentinel.providers.bedrock.submission import BedrockSubmission
from batch_sentinel.providers.vertex.sign_in import GoogleCredentials
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sandbox.sandbox import DIALECTS
from batch_sentinel.sentinel import run as running
from batch_sentinel.sentinel.facts import health_rules

from .network import KEY, PAGE_SIZE

CATALOG = Catalog()
_judge = cache(CATALOG.judge)


@contextmanager
def in_process(handle: Callable[[httpx.Request], httpx.Response]) -> Iterator[Path]:
    """Gives the folder for all that the product stores. The current one is empty, so no settings are found."""
    rules = health_rules(CATALOG.health_document())
    with ExitStack() as stack:
        scratch = stack.enter_context(TemporaryDirectory(prefix="campaign-"))
        stack.enter_context(chdir(scratch))
        folder, transport = Path(scratch, "seed"), httpx.MockTransport(handle)
        changes: list[AbstractContextManager[object]] = [
            patch.object(httpx.Client, "__init__", partialmethod(httpx.Client.__init__, transport=transport)),
            patch.object(os, "fsync", lambda _: None),
            patch("httpx._urls.urlparse", lru_cache(10_000)(urlparse)),  # The dearest part of a request.
            patch.dict(os.environ, XDG_STATE_HOME=str(folder), NO_PROXY="*", no_proxy="*"),
            patch.object(CATALOG, "judge", _judge),
            patch.object(CATALOG, "health_document", dict),
            patch.object(api, "Catalog", lambda _: CATALOG),
            patch.object(running, "health_rules", lambda _: rules),
            # Google's library would fetch its token over a socket of its own.
            patch.object(GoogleCredentials, "_load", lambda *_: Credentials(KEY)),  # type: ignore[no-untyped-call]
            patch.object(BedrockSubmission, "min_requests", 1),
            *(patch.object(dialect, "largest_page", PAGE_SIZE) for dialect in DIALECTS.values()),
        ]
        for change in changes:
            stack.enter_context(change)
        yield folder
