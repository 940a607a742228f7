"""What the replies that were served can support."""

from collections import Counter
from collections.abc import Iterable

from .network import Served

# Providers leave these out to say something, so a reply without one is whole and states another fact.
_TELLING_WHEN_ABSENT = {
    *("output_file_id", "error_file_id", "output_file", "error_file", "results_url", "input_files"),  # No such file.
    *("outputInfo", "gcsOutputDirectory"),
    *("nextPageToken", "pagination_token", "paging", "next_cursor", "operations"),  # There are no more.
    *("nextToken", "invocationJobSummaries", "batchPredictionJobs", "items"),
    *("successfulRequestCount", "failedRequestCount", "num_success", "num_error"),  # Zero.
    *("successfulCount", "failedCount", "incompleteCount"),
    *("cancel_time", "cancel_by_xai_message"),  # Not cancelled.
}


def names(served: list[Served], ids: Iterable[str]) -> bool:
    """Whether each id came in a reply that was read to its end."""
    bodies = b"".join(each.body or b"" for each in served)
    return all(f'{name}"'.encode() in bodies for name in ids)


def misleads(served: list[Served]) -> bool:
    """Whether no reader could have told these replies from true ones. The truth then binds no answer to them."""
    short_files = [each for each in served if _is_a_file(each.target) and _is_cut_between_lines(each)]
    came_twice_alike = any(count > 1 for count in Counter((each.target, each.body) for each in short_files).values())
    return (
        came_twice_alike
        or any(_lacks_only_a_duplicate(each, served) for each in short_files)
        or any(each.fault == "dropped_field" and each.changed_member in _TELLING_WHEN_ABSENT for each in served)
    )


def _is_cut_between_lines(file: Served) -> bool:
    """A resumed download states the file's size, so there a cut shows."""
    cut = file.fault == "quietly_cut_body" and not file.resumed
    return cut and file.body is not None and file.body[-1:] in (b"", b"\n", b"}")


def _lacks_only_a_duplicate(file: Served, served: list[Served]) -> bool:
    """What is left has a line for each request, so only a stated size can show the cut."""
    kept, lost = file.body or b"", file.lost.strip().splitlines()
    size = b'"bytes":%d,' % len(kept + file.lost)
    return len(lost) == 1 and lost[0] in kept.splitlines() and not any(size in (each.body or b"") for each in served)


def _is_a_file(target: str) -> bool:
    return target.endswith(("/content", "/results", "alt=media"))
