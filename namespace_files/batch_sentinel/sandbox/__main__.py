"""Serve the showcase until stopped, printing each Slack message that arrives."""

import argparse
import json
import signal
import threading
from contextlib import suppress

from . import Sandbox
from .scenarios import SHOWCASE, populate


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m batch_sentinel.sandbox", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0, help="a free one by default")
    options = parser.parse_args()
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Sandbox(host=options.host, port=options.port) as sandbox:
        sandbox.slack.on_message = lambda message: print("Slack:", json.dumps(message, ensure_ascii=False), flush=True)
        batches = populate(sandbox)
        for provider in dict.fromkeys([*SHOWCASE, "gemini"]):
            account = sandbox.account(provider)
            print(f"export {provider.upper()}_BASE_URL={account.base_url} {provider.upper()}_API_KEY={account.key}")
        print(f"export SLACK_WEBHOOK={sandbox.slack.url}\n# Batches:", *batches, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
