"""An exported installation on a running engine."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from batch_sentinel import cli, shipped
from lab.engine import Engine

# The flows wait in minutes and hours. Only these lengths are changed, to seconds.
QUICKER = {
    "interval: PT30S, maxDuration: PT20M": "interval: PT1S, maxDuration: PT4S",
    "interval: PT5M": "interval: PT1S",
    "interval: PT30M": "interval: PT1S",
    "interval: PT10S": "interval: PT0.1S",
}


def install(engine: Engine, settings: Path | None, namespace: str, edits: Mapping[str, str] = QUICKER) -> None:
    """Runs `batch-sentinel export`, and loads what it wrote."""
    with tempfile.TemporaryDirectory() as folder:
        options = [
            "--config",
            str(settings or shipped.SETTINGS),
            "--namespace",
            namespace,
            "--kestra-version",
            engine.version,
        ]
        if cli.run(["export", folder, *options]):
            raise RuntimeError("The export failed")
        for flow in Path(folder, "flows").iterdir():
            source = flow.read_text()
            for old, new in edits.items():
                source = source.replace(old, new)
            flow.write_text(source)
        engine.install(Path(folder))
