"""The input rules for Claude at a cloud, where the API's version is in the request and the model is not."""

from ..submission import Json, LineProblems, misplaced
from .submission import AnthropicSubmission

CLAUDE = AnthropicSubmission()
MODEL_IN_LINE = dict.fromkeys(("model", "modelId"), "Remove it, and give the model with --model.")


def check_hosted(parameters: Json, version: str) -> LineProblems:
    """`parameters` are as the line has them."""
    if parameters.get("anthropic_version") != version:
        yield "invalid_version", f'A request to Claude needs "anthropic_version":"{version}" here.'
    yield from misplaced(parameters, MODEL_IN_LINE)
    yield from CLAUDE.check({}, parameters | {"model": "claude"})
