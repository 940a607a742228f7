"""The most that a request can cost, from its text alone. It needs no tokenizer, and errs on the high side."""

import re
from collections.abc import Iterable
from dataclasses import replace

from ..errors import BatchSentinelError
from ..model.decoding import ANY_JSON, as_count, decode, listed, member
from ..providers.submission import Json, SubmissionApi
from ..text import one_line
from .price_list import UNITS_PER_USD
from .rates import Pricing, Rates

# The model that counts most takes 48,169 for a large image.
_TOKENS_PER_IMAGE = 50_000
# A provider explains tools and schemas to the model in a prompt of its own.
_TOKENS_FOR_TOOLS = 1_000
_HINT_OF_MEDIA = re.compile(rb'(?i:image|file|inline|document|audio|video|reference|upload)\w*"')
_IMAGE = re.compile(rb'"type"\s*:\s*"(?:input_)?image(?:_url)?"|"mime_?[tT]ype"\s*:\s*"image/|"image"\s*:\s*\{\s*"[fs]')
_ATTACHMENT = re.compile(rb'"(?:file|inline)(?:Data|_data)"\s*:\s*\{')
_DOCUMENT = re.compile(
    rb'"type"\s*:\s*"(?:(?:input_)?(?:file|document|audio|video)(?:_url)?|item_reference|container_upload)"'
    rb'|"(?:document|audio|video)"\s*:\s*\{\s*"(?:format|name|source)"'
)
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{2000,}")
_STORED_CONTEXT = frozenset({"cachedContent", "cached_content", "previous_response_id", "conversation"})
_HOSTED_WORK = frozenset({"web_search_options", "search_parameters", "mcp_servers", "agent_id"})
_CLIENT_TOOL_TYPES = ("function", "custom", "namespace")
_CLIENT_TOOL_MEMBERS = frozenset({"name", "function", "functionDeclarations", "function_declarations"})
# A request that has no limit on its answer and one of these is for vectors or labels, which are billed by the input.
_INPUTS = frozenset({"input", "inputs", "inputText", "texts", "content"})


class NoCeilingError(BatchSentinelError):
    """The highest cost is unknown."""

    def __init__(self, reason: str, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.reason, self.fix = reason, fix


def highest_usd(submission: SubmissionApi, pricing: Pricing, lines: Iterable[bytes]) -> float:
    """Of request lines that passed preflight. `pricing` has their model, if the lines need not name it."""
    known: dict[str | None, Rates] = {}
    units = 0
    for line in lines:
        request = decode(ANY_JSON, line)
        parameters = request[submission.parameters_member]
        named = parameters.get("model")
        model = pricing.model or (named if isinstance(named, str) else None)
        if model not in known:
            known[model] = _rates(replace(pricing, model=model))
        try:
            received = _output_tokens(submission, request, parameters)
            sent = _input_tokens(submission, line, parameters, known[model].window)
        except NoCeilingError as error:
            error.args = (f"the request {one_line(request.get(submission.id_member), 80)} {error}",)
            raise
        units += known[model].ceiling(sent, received, long_cache=b'"1h"' in line)
    return units / UNITS_PER_USD


def _rates(pricing: Pricing) -> Rates:
    if rates := pricing.rates():
        return rates
    cause = f"the model {one_line(pricing.model, 100)} has no price" if pricing.model else "no model is named"
    raise NoCeilingError("price_unknown", cause, "Add it to `prices` in the settings")


def _output_tokens(submission: SubmissionApi, request: Json, parameters: Json) -> int:
    if not _HOSTED_WORK.isdisjoint(parameters) or (
        (tools := parameters.get("tools")) and not all(map(_is_run_by_client, listed(tools) or [tools]))
    ):
        raise NoCeilingError("cost_unbounded", "lets the provider run tools", "Remove those tools")
    path = submission.token_limit_at(request, parameters)
    if path is None:
        if _INPUTS.isdisjoint(parameters):
            raise NoCeilingError("cost_unbounded", "has no limit on the size of its answer", "Leave such requests out")
        return 0
    if not (limit := as_count(member(parameters, *path))):
        raise NoCeilingError("cost_unbounded", f"sets no {'.'.join(path)}", "Set it in each request")
    options = member(parameters, *path[:-1])
    choices = max(as_count(options.get(name)) for name in ("n", "best_of", "candidateCount", "candidate_count"))
    prompts = listed(parameters.get("prompt"))
    return limit * (choices or 1) * (len(prompts) if prompts and not isinstance(prompts[0], int) else 1)


def _is_run_by_client(tool: object) -> bool:
    if not isinstance(tool, dict):
        return False
    if tool.get("type"):
        return tool["type"] in _CLIENT_TOOL_TYPES
    return "name" in tool or tool.keys() <= _CLIENT_TOOL_MEMBERS


def _input_tokens(submission: SubmissionApi, line: bytes, parameters: Json, window: int | None) -> int:
    """No token is shorter than a byte, and the line's own syntax covers what a provider adds to each message."""
    tokens = len(line) + _TOKENS_FOR_TOOLS * submission.shapes_its_answer(parameters)
    unseen = not _STORED_CONTEXT.isdisjoint(parameters) or isinstance(parameters.get("prompt"), dict)
    if _HINT_OF_MEDIA.search(line):
        images = len(_IMAGE.findall(line))
        unseen = unseen or len(_ATTACHMENT.findall(line)) > images or bool(_DOCUMENT.search(line))
        if images:
            tokens += images * _TOKENS_PER_IMAGE - sum(map(len, _BASE64.findall(line)))
    if not unseen:
        return tokens
    if window is None:
        raise NoCeilingError("cost_unbounded", "has a file or stored context of unknown size", "Put its text inline")
    return window
