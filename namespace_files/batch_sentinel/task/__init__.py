"""The front end that flows run: one step per Kestra task, named as `module.function`."""

import sys
import traceback
from collections.abc import Callable
from importlib import import_module

from ..errors import StorageError, UsageError, write_error
from .job import InputError, Job
from .protocol import Outputs, counter, emit, log, paragraph


def main() -> int:
    """A verdict is data and exits 0, as does a wrong input. Anything else fails the task, with no outputs."""
    # Only the step's own module is imported, since a verification polls hundreds of times.
    module, name = sys.argv[1].split(".")
    try:
        step: Callable[[Job], Outputs] = getattr(import_module(f".{module}", __name__), name)
        emit(step(Job.read()))
    except InputError as error:
        counter("status.refused", 1)
        emit({"status": "REFUSED", "brief": paragraph(str(error))})
    except UsageError as error:
        log.error(str(error))
        return 64
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("batch_sentinel"):
            raise  # The launcher says how to restore the code.
        cause = write_error("The worker could not write a file", error) if isinstance(error, OSError) else error
        if isinstance(cause, StorageError):
            log.error(str(cause))
            return 74
        # Left to Python, a traceback would be printed raw, and outside text in it could set outputs.
        log.warning(traceback.format_exc())
        log.error("A bug in Batch Sentinel raised %s. Please report it, with the log.", type(error).__name__)
        return 70
    return 0
