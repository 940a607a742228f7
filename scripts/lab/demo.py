"""The flows on a real engine, against the sandbox: what they answer, and what Slack gets."""

import argparse
import contextlib
import html
import io
import sys
import tempfile
from pathlib import Path

from rich.panel import Panel
from rich.text import Text

from batch_sentinel import shipped
from batch_sentinel.cli.terminal import console, word
from batch_sentinel.sandbox import Sandbox, Script
from batch_sentinel.sandbox.scenarios import populate, write_settings
from lab.engine import VERSIONS, Engine, Run
from lab.installation import install
from lab.toolchain import MissingToolError

NAMESPACE = "company.team"
screen = console()


def tour(engine: Engine, sandbox: Sandbox) -> None:
    def step(title: str, namespace: str, flow: str, **inputs: object) -> None:
        screen.rule(title, align="left")
        screen.print(f"{namespace}.{flow}", *(f"{name}={value}" for name, value in inputs.items()), style="dim")
        _show(engine.run(namespace, flow, **inputs))
        for message in sandbox.slack.messages:
            screen.print(Panel(html.unescape(message["text"]), title="Slack", title_align="left"))
        sandbox.slack.messages.clear()

    step("The hourly sentinel", NAMESPACE, "batch-job-sentinel")
    step("An hour later, with nothing new: the same status, and no message", NAMESPACE, "batch-job-sentinel")
    running = sandbox.account("openai").add(Script(id="batch_nightly", requests=300, age=0, duration=6))
    step(
        "Your flow waits for a running batch, then loads it", "company.data", "load-when-verified", batch_id=running.id
    )
    step("It is stopped when 8% have no answer", "company.data", "load-when-verified", batch_id="batch_partly_failed")
    step(
        "A manual run, for Anthropic", NAMESPACE, "verify-anthropic-batch", batch_id="msgbatch_clean", request_count=400
    )
    step("The wrong batch pages", NAMESPACE, "verify-openai-batch", batch_id="batch_clean", input_file_id="file-mine")


def _show(run: Run) -> None:
    outputs = run.tasks.get("verify", {}).get("outputs") or run.outputs
    answer = word(outputs.get("status") or outputs["verdict"])
    load = (
        f", and the load {'ran' if 'load' in run.task_states else 'did not run'}" if run.flow.startswith("load") else ""
    )
    screen.print(Text.assemble(answer, f"  The execution ended {run.state}{load}."))
    if outputs.get("verdict") == "VERIFIED":
        screen.print(outputs["message"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("version", nargs="?", choices=VERSIONS, default=VERSIONS[-1], help="of Kestra")
    version = parser.parse_args().version
    screen.print(f"Starting Kestra {version}. The first time, its engine is downloaded and built, in about a minute.")
    with Sandbox() as sandbox, tempfile.TemporaryDirectory() as folder:
        populate(sandbox)
        settings = Path(folder, "batch-sentinel.yaml")
        with Engine(version, data=Path(folder, "kestra"), secrets=write_settings(sandbox, settings)) as engine:
            with contextlib.redirect_stdout(io.StringIO()):
                install(engine, settings, NAMESPACE)
            engine.add_flow((shipped.ROOT / "examples/load-when-verified.yaml").read_text())
            tour(engine, sandbox)
    screen.print("\nTo install these flows into your own Kestra, see docs/install.md.")


if __name__ == "__main__":
    try:
        main()
    except MissingToolError as error:
        sys.exit(str(error))
