"""Which pipeline a batch belongs to."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from msgspec.structs import replace

from ..providers.batch import Batch, canonical_endpoint
from ..settings import Match, Pipeline


def pipeline_of(batch: Batch, account: str, pipelines: Mapping[str, Pipeline]) -> str | None:
    """The first in the settings that matches."""
    return next((name for name, pipeline in pipelines.items() if _matches(pipeline.match, batch, account)), None)


def counts_as(expected: Pipeline, batch: Batch, account: str, pipelines: Mapping[str, Pipeline]) -> bool:
    """Whether the batch shows that an expected job has submitted. An experiment does not; one of no size yet may."""
    own = pipeline_of(batch, account, pipelines)
    sizeless = not batch.total and not batch.ended
    match = replace(expected.match, min_requests=None, max_requests=None) if sizeless else expected.match
    return not (own and pipelines[own].ignore) and _matches(match, batch, account)


def _matches(match: Match, batch: Batch, account: str) -> bool:
    """What the batch does not show matches nothing, so no batch gets milder limits by mistake."""
    # Until a batch has passed validation its total is 0, which is no size.
    size = batch.total or None
    return (
        match.account in (None, account)
        and (match.endpoint is None or canonical_endpoint(match.endpoint) == batch.endpoint)
        and (match.model is None or _fits(batch.model, match.model))
        and (match.min_requests is None or (size is not None and size >= match.min_requests))
        and (match.max_requests is None or (size is not None and size <= match.max_requests))
        and all(_fits(batch.metadata.get(key), pattern) for key, pattern in match.metadata.items())
    )


def _fits(value: str | None, pattern: str) -> bool:
    return value is not None and fnmatchcase(value, pattern)
