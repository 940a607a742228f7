"""All that differs from a real run: no sockets, no disk, no other process, and what never changes is parsed once."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, chdir, contextmanager, nullcontext, redirect_stdout
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
import jq
from google.oauth2.credentials import Credentials
from httpx._urlparse import urlparse

from batch_sentinel import api, jq_process, settings
from batch_sentinel.jobs import local, state_folder
from batch_sentinel.jobs.preflight import submission_of
from batch_sentinel.providers.vertex.sign_in import GoogleCredentials
from batch_sentinel.rules.catalog import Catalog
from batch_sentinel.sandbox.sandbox import DIALECTS
from batch_sentinel.sentinel import run as running
from batch_sentinel.sentinel import state_file, survey
from batch_sentinel.sentinel.facts import health_rules
from batch_sentinel.task.job import Job
from batch_sentinel.transport.client import Client

from .network import FEWEST_RECORDS, KEY, PAGE_SIZE

_MEMORY, _REPOSITORY = Path("/dev/shm"), Path(__file__).resolve().parents[2]
CATALOG = Catalog()
_judge, _settings, _compiled = cache(CATALOG.judge), cache(settings.parse), cache(jq.compile)
_parsed_url = lru_cache(10_000)(urlparse)


class _FreeLock(nullcontext[None]):
    """A seed runs one thing at a time."""

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__()

    def acquire(self, **_: object) -> bool:
        return True

    def release(self) -> None:
        pass


@contextmanager
def swapped(holder: object, **values: object) -> Iterator[None]:
    """As `patch.multiple`, without its cost."""
    before = {name: getattr(holder, name) for name in values}
    for name, value in values.items():
        setattr(holder, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(holder, name, value)


@contextmanager
def in_process(handle: Callable[[httpx.Request], httpx.Response]) -> Iterator[Path]:
    """Gives the folder for all that the product stores. The current one is empty, so no settings are found."""
    rules, client = health_rules(CATALOG.health_document()), httpx.Client(transport=httpx.MockTransport(handle))
    with ExitStack() as stack:
        scratch = stack.enter_context(TemporaryDirectory(prefix="campaign-", dir=_MEMORY if _MEMORY.is_dir() else None))
        stack.enter_context(chdir(scratch))
        folder = Path(scratch, "seed")
        changes: list[AbstractContextManager[object]] = [
            patch.object(Client, "_open", lambda *_: client),
            patch.object(client, "close", lambda: None),
            patch.object(httpx.Cookies, "extract_cookies", lambda *_: None),
            # The dearest part of a request.
            *(patch(f"httpx.{module}.urlparse", _parsed_url) for module in ("_urls", "_urlparse")),
            patch.object(os, "fsync", lambda _: None),
            patch.object(os.path, "realpath", lambda path, **_: os.path.abspath(path)),  # noqa: PTH100
            patch.object(sys, "path", [*sys.path, str(_REPOSITORY)]),  # For the tests' stand-in for Kestra.
            patch("tempfile.tempdir", scratch),
            *(patch.object(module, "FileLock", _FreeLock) for module in (local, state_folder, state_file)),
            patch.dict(os.environ, XDG_STATE_HOME=str(folder), AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true"),
            patch.object(settings, "parse", _settings),
            patch.object(jq, "compile", _compiled),
            patch.object(
                jq_process, "evaluate_json", lambda text, value: _compiled(text).input_text(value.decode()).first()
            ),
            patch.object(CATALOG, "judge", _judge),
            patch.object(CATALOG, "health_document", dict),
            patch.object(api, "Catalog", lambda _: CATALOG),
            patch.object(Job, "catalog", CATALOG),
            patch.object(running, "health_rules", lambda _: rules),
            # In turn, so that a seed of two accounts goes the same way each time.
            *(
                patch.object(each, "in_parallel", lambda work, items, _: [*map(work, items)])
                for each in (survey, running)
            ),
            redirect_stdout(io.StringIO()),  # A flow's steps print their metrics.
            # Google's library would fetch its token over a socket of its own.
            patch.object(GoogleCredentials, "_load", lambda *_: Credentials(KEY)),  # type: ignore[no-untyped-call]
            patch.object(submission_of("bedrock"), "min_requests", FEWEST_RECORDS),
            *(patch.object(dialect, "largest_page", PAGE_SIZE) for dialect in DIALECTS.values()),
        ]
        for change in changes:
            stack.enter_context(change)
        yield folder
