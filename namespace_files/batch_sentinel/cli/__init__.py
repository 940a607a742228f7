"""The command line: one module for each group of commands."""

import gc
import json
import os
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module

import click

from ..errors import ProviderError, StorageError, TableError, UsageError, is_disk_fault
from ..text import one_line

# Apart from 0 to 3, so that neither reads as a verdict.
EXIT_USAGE, EXIT_FAULT, EXIT_INTERRUPTED = 64, 70, 130
EXIT_BAD_DATA, EXIT_UNREADABLE = 2, 3

# Each command with its module.
_COMMANDS = {
    "demo": "demo",
    **dict.fromkeys(("check", "ack"), "sentinel"),
    **dict.fromkeys(("build", "table"), "tables"),
    **dict.fromkeys(("preflight", "submit"), "jobs"),
    **dict.fromkeys(("run", "cancel"), "running"),
    **dict.fromkeys(("verify", "receipt"), "verification"),
    **dict.fromkeys(("collect", "reconcile"), "results"),
    **dict.fromkeys(("list", "report"), "reports"),
    "contract": "contract",
    **dict.fromkeys(("deploy", "export"), "install"),
}
_RENAMED = {"list": "list_batches"}
_OBJECTS_PER_COLLECTION = 100_000


class _Commands(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _COMMANDS.get(cmd_name)
        return getattr(import_module(f".{module}", __name__), _RENAMED.get(cmd_name, cmd_name)) if module else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="batch-sentinel")
def cli() -> None:
    """Watch LLM batch jobs, and prove that the results arrived.

    Accounts come from batch-sentinel.yaml or, if there is none, from variables such as OPENAI_API_KEY. Try `demo`
    first: it needs no key. A usage error exits 64, and an internal error exits 70.
    """


def main() -> None:
    # So that a stopped job cleans up after itself as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Start-up is most of a small run. httpx would load rich and pygments for a command line of its own.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    status = run(sys.argv[1:])
    gc.freeze()  # Python would search all objects for cycles, several times, as it exits.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again on exit, print the error and change the status to 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def run(arguments: list[str]) -> int:
    def fail(status: int, message: str) -> int:
        lines = [one_line(line, 2_000) for line in message.split("\n")]
        with suppress(OSError):
            click.echo("Error: " + "\n".join(lines), err=True)
        if "--json" in arguments:
            with suppress(OSError):
                click.echo(json.dumps({"error": "\n".join(lines)}))
        return status

    try:
        return int(cli.main(arguments, "batch-sentinel", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return EXIT_USAGE
    except click.ClickException as error:
        return fail(EXIT_USAGE, f"{error.format_message()} Add --help to see the options.")
    except UsageError as error:
        return fail(EXIT_BAD_DATA if isinstance(error, TableError) else EXIT_USAGE, str(error))
    except (ProviderError, StorageError) as error:
        return fail(EXIT_UNREADABLE, str(error).rstrip(".") + ".")
    except click.Abort:
        return fail(EXIT_INTERRUPTED, "Interrupted.")
    except Exception as error:
        if is_disk_fault(error):
            return fail(EXIT_UNREADABLE, f"Cannot write the output: {getattr(error, 'strerror', error)}.")
        return fail(EXIT_FAULT, f"This is a bug in Batch Sentinel. Please report it:\n{traceback.format_exc()}")
