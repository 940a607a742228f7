"""OGX on loopback: someone else's batch server, behind both OpenAI's API and Anthropic's. It takes any key."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from typing import Self

import httpx
import yaml

from lab import stub_model, toolchain
from lab.cache import cached
from lab.loopback import serve
from lab.processes import free_port, kill_group, poll, run_quietly

VERSION = "1.5.0"

# Our end of stdin closes when this process dies, however it dies. The shell then ends its own group, OGX included.
TIED_TO_PARENT = ["/bin/sh", "-c", '("$@"; kill -s KILL 0) & read -r _; kill -s KILL 0', "sh"]


class Ogx:
    """Runs inside a `with` block. OpenAI's base URL is `url` plus `/v1`, and Anthropic's is `url`."""

    model = f"stub/{stub_model.NAME}"

    def __init__(self, data: Path) -> None:
        self.data = data.resolve()
        self.log = self.data / "ogx.log"

    def __enter__(self) -> Self:
        program = cached(f"ogx-{VERSION}", _install) / "bin/ogx"
        self.data.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            model_url = stack.enter_context(serve(stub_model.answer))
            port = free_port()
            self.url = f"http://127.0.0.1:{port}"
            config = self.data / "config.yaml"
            config.write_text(yaml.safe_dump(_config(self.data, port, model_url)))
            server = subprocess.Popen(
                [*TIED_TO_PARENT, program, "run", config, "--insecure"],  # Its switch for plain HTTP.
                env={"PATH": os.defpath, "HOME": str(self.data), "OTEL_SDK_DISABLED": "true"},
                cwd=self.data,
                stdin=subprocess.PIPE,
                stdout=stack.enter_context(self.log.open("ab")),
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            stack.callback(kill_group, server)
            poll(lambda: self._is_ready(server), seconds=120, complaint=lambda: f"OGX is not up. See {self.log}")
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def _is_ready(self, server: subprocess.Popen[bytes]) -> bool:
        if server.poll() is not None:
            raise RuntimeError(f"OGX has stopped:\n{self.log.read_text(errors='replace')[-3000:]}")
        try:
            return httpx.get(f"{self.url}/v1/health", trust_env=False).is_success
        except httpx.TransportError:
            return False


def _install(venv: Path) -> None:
    print(f"Installing OGX {VERSION} into {venv}; the first time takes a minute or two", file=sys.stderr)
    run_quietly(toolchain.recent_python(), "-m", "venv", venv)
    run_quietly(venv / "bin/python", "-m", "pip", "install", f"ogx=={VERSION}")


def _config(data: Path, port: int, model_url: str) -> dict[str, object]:
    def provider(name: str, kind: str, **config: object) -> list[dict[str, object]]:
        return [{"provider_id": name, "provider_type": kind, "config": config}]

    def table(name: str) -> dict[str, str]:
        return {"table_name": name, "backend": "sql_default"}

    def keys(namespace: str) -> dict[str, str]:
        return {"namespace": namespace, "backend": "kv_default"}

    providers = {
        # Without base_url, OGX would call OpenAI.
        "inference": provider("stub", "remote::openai", base_url=f"{model_url}/v1", api_key="placeholder"),
        "files": provider("files", "inline::localfs", storage_dir=str(data / "files"), metadata_store=table("files")),
        "batches": provider(
            "batches",
            "inline::reference",
            sqlstore=table("batches"),
            max_concurrent_batches=8,  # So that a batch held by SLEEP does not hold up the others.
            max_concurrent_requests_per_batch=2,
        ),
        "messages": provider("messages", "inline::builtin", kvstore=keys("message_batches")),
    }
    model = {"model_id": stub_model.NAME, "provider_id": "stub", "provider_model_id": stub_model.NAME}
    return {
        "version": 2,
        "distro_name": "batch-lab",
        "apis": list(providers),
        "providers": providers,
        "storage": {
            "backends": {
                "kv_default": {"type": "kv_sqlite", "db_path": str(data / "kv.db")},
                "sql_default": {"type": "sql_sqlite", "db_path": str(data / "sql.db")},
            },
            "stores": {
                "metadata": keys("registry"),
                **{name: table(name) for name in ("inference", "conversations", "prompts", "connectors")},
            },
        },
        "registered_resources": {"models": [{**model, "model_type": "llm"}]},
        # Without host, OGX would listen on every interface, with no login.
        "server": {"host": "127.0.0.1", "port": port},
    }
