"""Starts a step on a worker, as `__main__.py` beside the code. It must parse on any Python, and need no package."""

import gc
import os
import sys

python = ".".join(map(str, sys.version_info[:2]))


def missing_packages(error: ImportError) -> str:
    # Kestra ignores the installer's exit status, and names the folder of what it installed in PYTHONPATH.
    if ".kestra_additional_python_lib" not in os.environ.get("PYTHONPATH", ""):
        return f"Python {python} on the worker lacks a package ({error}). Install those of Batch Sentinel's Dockerfile."
    if isinstance(error, ModuleNotFoundError) and "." not in (error.name or ""):
        return (
            "Kestra could not install Batch Sentinel's Python packages. This task's log at level DEBUG has the "
            "installer's error. Check that the worker can reach PyPI and has free disk space, then run again. "
            "Without internet access, use `worker: {packages: preinstalled}` in the settings."
        )
    return (
        f"The packages that Kestra installed are not for Python {python} ({error}). "
        f'Set `python: "{python}"` under `worker` in the settings, and deploy again.'
    )


if tuple(sys.version_info) < (3, 11):
    sys.exit(
        f"Batch Sentinel needs Python 3.11 or later, and the worker ran it with {python}. Remove `worker` from the "
        "settings, so that Kestra downloads a Python, or use Batch Sentinel's Dockerfile. Then deploy again."
    )
sys.dont_write_bytecode = True  # Kestra deletes this folder after the task.
gc.disable()  # Imports make many objects that stay, and a poll is little more than its imports.
try:
    from batch_sentinel.task import main

    gc.freeze()
    gc.enable()
    sys.exit(main())
except ImportError as error:
    if (error.name or "").startswith("batch_sentinel"):
        sys.exit(f"The installed code is incomplete ({error}). Deploy again, or export again and commit every file.")
    sys.exit(missing_packages(error))
