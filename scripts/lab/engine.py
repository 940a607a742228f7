"""Kestra's real executor, scheduler and worker in one JVM, driven from Python.

Three plugin tasks are stand-ins: Python's `Script` and `Commands`, which install nothing and always use the Process
runner, and `SlackIncomingWebhook`. There is no web server; `lab.rest` stands in for that.
"""

import base64
import json
import os
import subprocess
import sys
import threading
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Self

import yaml

from lab import host_build, toolchain
from lab.processes import free_port, kill_group, poll

VERSIONS = ("1.3.19", "2.0.0")
ENDED = frozenset({"SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED"})
# For a short life on few cores.
JVM_OPTIONS = (
    *("-Xmx1g", "-Xmn256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
    *("-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"),
)

Json = dict[str, Any]


class EngineError(RuntimeError):
    """Kestra refused a request."""


class EngineStoppedError(RuntimeError):
    """The JVM is not running."""


@dataclass(frozen=True)
class Run:
    """An execution at one moment, with the outputs of the flow and of its tasks."""

    id: str
    flow: str
    state: str
    outputs: Json
    labels: dict[str, str]
    task_states: dict[str, str]
    tasks: Json = field(repr=False)
    execution: Json = field(repr=False)

    @classmethod
    def of(cls, execution: Json, outputs: Json, tasks: Json) -> Self:
        return cls(
            id=execution["id"],
            flow=execution["flowId"],
            state=execution["state"]["current"],
            outputs=outputs,
            labels={label["key"]: label["value"] for label in execution.get("labels", [])},
            task_states={run["taskId"]: run["state"]["current"] for run in execution.get("taskRunList", [])},
            tasks=tasks,
            execution=execution,
        )


class Engine:
    """One engine, with its database, its storage and its log in `data`. It runs inside a `with` block."""

    def __init__(
        self,
        version: str,
        *,
        data: Path,
        secrets: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.version = version
        self.data = data.resolve()
        self.log = self.data / "engine.log"
        self.secrets = dict(secrets or {})
        self.env = dict(env or {})
        self._lock = threading.RLock()
        self._process: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        self.restart()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        """kill -9, of the engine and its tasks."""
        if self._process:
            kill_group(self._process)

    def cpu_seconds(self, *, tasks_only: bool = False) -> float:
        """Of the JVM, with its database, and of the tasks that have ended. Only on Linux."""
        assert self._process
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[13 if tasks_only else 11 : 15])) / os.sysconf("SC_CLK_TCK")

    def restart(self) -> None:
        """Starts on the same data, with `secrets` and `env` as they are now."""
        self.kill()
        self.data.mkdir(parents=True, exist_ok=True)
        java = [str(toolchain.jdk() / "bin/java"), *JVM_OPTIONS]
        properties = ["-Dstdout.encoding=UTF-8", f"-Ddata={self.data}", f"-Dcontroller={free_port()}"]
        with self._lock, self.log.open("a") as log:
            self._process = subprocess.Popen(
                [*java, *properties, "-cp", host_build.classpath(self.version), "host.Host"],
                env=self._environment(),
                cwd=self.data,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                encoding="utf-8",
                start_new_session=True,
            )
            try:
                self._ask("ready")
            except BaseException:
                self.kill()
                raise

    def install(self, folder: Path) -> None:
        """Loads `flows/*.yaml`, and `namespace_files/` into the namespace of those flows."""
        sources = [path.read_text(encoding="utf-8") for path in sorted(folder.glob("flows/*.yaml"))]
        if not sources:
            raise FileNotFoundError(f"No flows in {folder / 'flows'}")
        root = folder / "namespace_files"
        files = [path for path in sorted(root.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]
        for namespace in {yaml.safe_load(source)["namespace"] for source in sources}:
            for path in files:
                self.add_file(namespace, path.relative_to(root).as_posix(), path.read_bytes())
        self._await_flows([self._import(self._valid(source)) for source in sources])

    def validate(self, source: str) -> Json:
        """Kestra's report on a flow, which has `constraints` if the flow is invalid."""
        return dict(self._ask("validate", source=source))

    def add_flow(self, source: str) -> None:
        self.save_flow(self._valid(source))

    def save_flow(self, source: str) -> Json:
        """Saves a flow that is known to be valid, and returns it once the executor knows it."""
        flow = self._import(source)
        self._await_flows([flow])
        return flow

    def overwrite_flow(self, namespace: str, flow: str, source: str) -> Json:
        """Updates a flow as the web server of 1.3 does, which lets unknown properties through."""
        saved = {**self._ask("overwrite", namespace=namespace, flow=flow, source=source), "source": source}
        self._await_flows([saved])
        return saved

    def flows(self) -> list[Json]:
        """The last revision of every flow, with its `source`."""
        return [{**found["flow"], "source": found["source"]} for found in self._ask("flows")]

    def delete_flow(self, namespace: str, flow: str) -> None:
        self._ask("delete_flow", namespace=namespace, flow=flow)

    def add_file(self, namespace: str, path: str, content: bytes) -> None:
        self._ask("add_file", namespace=namespace, path=_absolute(path), bytes=_base64(content))

    def file(self, namespace: str, path: str) -> bytes:
        return base64.b64decode(self._ask("file", namespace=namespace, path=_absolute(path)) or "")

    def files(self, namespace: str) -> list[str]:
        """The paths of a namespace's files, each with a leading slash."""
        return sorted(path for path in map(_absolute, self._ask("files", namespace=namespace)) if path[-1] != "/")

    def delete_file(self, namespace: str, path: str) -> None:
        self._ask("delete_file", namespace=namespace, path=_absolute(path))

    def start(self, namespace: str, flow: str, /, **inputs: object) -> str:
        """Returns the id of a new execution. A `Path` is uploaded as a FILE input."""
        return self.start_labelled(namespace, flow, inputs, labels={})

    def start_labelled(self, namespace: str, flow: str, inputs: Mapping[str, object], labels: Mapping[str, str]) -> str:
        values = {
            name: self.upload(value.name, value.read_bytes()) if isinstance(value, Path) else value
            for name, value in inputs.items()
        }
        return str(self._ask("start", namespace=namespace, flow=flow, inputs=values, labels=dict(labels)))

    def wait(self, execution: str, states: Collection[str] = ENDED, seconds: float = 180) -> Run:
        def look() -> Run | None:
            run = self.read(execution) if self._ask("state", id=execution) in states else None
            return run if run and run.state in states else None

        return poll(look, seconds=seconds, complaint=lambda: f"not {sorted(states)}: {self.read(execution)}")

    def run(self, namespace: str, flow: str, /, **inputs: object) -> Run:
        return self.wait(self.start(namespace, flow, **inputs))

    def resume(self, execution: str, /, **inputs: object) -> None:
        self._ask("resume", id=execution, inputs=inputs)

    def kill_execution(self, execution: str) -> None:
        """As the UI's button does, with its subflows."""
        self._ask("kill", id=execution)

    def search(self, **wanted: str) -> list[Json]:
        """Executions without their outputs, oldest first, by `namespace`, `flowId` or `state`. The database filters."""
        filters = [
            {"field": name, "operation": "IN", "value": [value]}
            if name == "state"
            else {"field": name, "operation": "EQUALS", "value": value}
            for name, value in wanted.items()
        ]
        return sorted(self._ask("search", filters=filters) or [], key=_start)

    def nap_of(self, execution: str) -> str:
        """The id of the batch-nap in which an execution, or a verification that it called, is paused."""

        def look() -> str | None:
            naps = (Run.of(each, {}, {}) for each in self.search(flowId="batch-nap", state="PAUSED"))
            return next((nap.id for nap in naps if nap.labels["system.correlationId"] == execution), None)

        return poll(look, seconds=180, complaint=lambda: f"not waiting: {self.read(execution)}")

    def webhook(self, namespace: str, flow: str, body: bytes, headers: Mapping[str, str] | None = None) -> str | None:
        """Posts to the flow's webhook trigger, and returns the id of the execution if one began.

        The key in the URL belongs to the web server, and is not checked.
        """
        triggers = self._ask("flow", namespace=namespace, flow=flow).get("triggers", [])
        stores = any(trigger.get("fetchType") == "STORE" for trigger in triggers)
        content = {"uri": self.upload("body", body) if body else None} if stores else {"body": body.decode()}
        lists = {name: [value] for name, value in (headers or {}).items()}
        reply = self._ask("webhook", namespace=namespace, flow=flow, headers=lists, **content)
        return str(reply["id"]) if reply else None

    def read(self, execution: str) -> Run | None:
        found = self._ask("read", id=execution)
        return Run.of(**found) if found else None

    def executions(
        self, namespace: str | None = None, flow: str | None = None, *, started_by: str | None = None
    ) -> list[Run]:
        """Oldest first. `started_by` keeps one execution and those that it called, at any depth."""
        runs = [Run.of(**found) for found in self._ask("executions", namespace=namespace, flow=flow, root=started_by)]
        return sorted(runs, key=lambda run: _start(run.execution))

    def logs(self, execution: str) -> list[Json]:
        """From DEBUG up. Logs and metrics are stored apart from the execution, and can trail its end by a moment."""
        return list(self._ask("logs", id=execution))

    def metrics(self, execution: str) -> list[Json]:
        return list(self._ask("metrics", id=execution))

    def upload(self, name: str, content: bytes) -> str:
        """Puts a file into internal storage, and returns its URI."""
        with NamedTemporaryFile(dir=self.data) as file:  # A request takes no text of over 20 MB.
            Path(file.name).write_bytes(content)
            return str(self._ask("upload", path=f"/uploads/{uuid.uuid4().hex}/{name}", file=file.name))

    def download(self, uri: str) -> bytes:
        return base64.b64decode(self._ask("download", uri=uri) or "")

    def kv(self, namespace: str, key: str) -> Any:
        """None if the key is missing or has expired."""
        return self.kv_unless_expired(namespace, key) if key in self.kv_keys(namespace) else None

    def kv_unless_expired(self, namespace: str, key: str) -> Any:
        """As Kestra has it: None if the key is missing, an error if it has expired."""
        return self._ask("kv", namespace=namespace, key=key)

    def kv_entries(self, namespace: str) -> list[Json]:
        return list(self._ask("kv_keys", namespace=namespace))

    def kv_keys(self, namespace: str) -> dict[str, datetime | None]:
        """Each live key, with the time at which it expires."""
        expiries = {entry["key"]: entry.get("expirationDate") for entry in self.kv_entries(namespace)}
        return {key: datetime.fromisoformat(expiry) if expiry else None for key, expiry in expiries.items()}

    def set_kv(self, namespace: str, key: str, value: object, ttl: timedelta | None = None) -> None:
        duration = None if ttl is None else f"PT{ttl.total_seconds():f}S"
        self._ask("set_kv", namespace=namespace, key=key, value=value, ttl=duration)

    def delete_kv(self, namespace: str, key: str) -> bool:
        return bool(self._ask("delete_kv", namespace=namespace, key=key))

    def _valid(self, source: str) -> str:
        report = self.validate(source)
        if problem := report.get("constraints"):
            raise ValueError(f"Kestra {self.version} refuses {report.get('flow', 'the flow')}: {problem}")
        return source

    def _import(self, source: str) -> Json:
        return {**self._ask("import", source=source), "source": source}

    def _await_flows(self, flows: list[Json]) -> None:
        # The executor learns of a flow through a queue. Until then a Subflow task would miss it, or run the old one.
        wanted = {f"{flow['namespace']}/{flow['id']}/{flow['revision']}" for flow in flows}
        poll(lambda: wanted <= set(self._ask("runnable")), seconds=60, complaint=lambda: f"not loaded: {wanted}")

    def _environment(self) -> dict[str, str]:
        # Tasks inherit all of this, so the user's own keys must not be in it.
        return {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
            "HOME": str(self.data),
            "LANG": "C.UTF-8",
            **{f"SECRET_{name}": _base64(value.encode()) for name, value in self.secrets.items()},
            **self.env,
        }

    def _ask(self, action: str, **arguments: object) -> Any:
        request = json.dumps({"action": action, **arguments})
        with self._lock:
            if not (self._process and self._process.stdin and self._process.stdout):
                raise EngineStoppedError("The engine was not started: use it in a `with` block")
            try:
                print(request, file=self._process.stdin, flush=True)
                reply = json.loads(self._process.stdout.readline())
            except (OSError, ValueError) as error:
                tail = self.log.read_text(errors="replace")[-3000:]
                raise EngineStoppedError(f"The engine has stopped. The end of {self.log}:\n{tail}") from error
        if "error" in reply:
            raise EngineError(reply["error"])
        return reply.get("ok")


def _start(execution: Json) -> datetime:
    return datetime.fromisoformat(execution["state"]["startDate"])


def _absolute(path: str) -> str:
    return "/" + path.lstrip("/")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
