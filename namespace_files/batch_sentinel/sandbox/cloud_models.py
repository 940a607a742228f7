"""The requests and replies of the models that the clouds host."""

from .batch import Outcome, Request
from .wire import Json

_DIMENSION = 8


def claude_request(prompt: str, version: str) -> Json:
    return {"anthropic_version": version, "max_tokens": 1024, "messages": [{"role": "user", "content": prompt}]}


def claude_reply(request: Request, outcome: Outcome, model: str) -> Json:
    text = request.echo(outcome)
    return {
        "id": f"msg_{request.custom_id}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": text}] if text else [],
        "stop_reason": {"truncated": "max_tokens", "refused": "refusal"}.get(outcome, "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": 20, "output_tokens": 10},
    }


def converse_reply(request: Request, outcome: Outcome) -> Json:
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": request.echo(outcome)}]}},
        "stopReason": {"truncated": "max_tokens", "refused": "content_filtered"}.get(outcome, "end_turn"),
        "usage": {"inputTokens": 20, "outputTokens": 10, "totalTokens": 30},
    }


def llama_reply(request: Request, outcome: Outcome) -> Json:
    ending = "length" if outcome == "truncated" else "stop"
    counts = {"prompt_token_count": 20, "generation_token_count": 10}
    return {"generation": request.echo(outcome), "stop_reason": ending, **counts}


def titan_text_reply(request: Request, outcome: Outcome) -> Json:
    ending = {"truncated": "LENGTH", "refused": "CONTENT_FILTERED"}.get(outcome, "FINISH")
    result = {"tokenCount": 10, "outputText": request.echo(outcome), "completionReason": ending}
    return {"inputTextTokenCount": 20, "results": [result]}


def vector(outcome: Outcome, dimension: int | None = None) -> list[float]:
    return [] if outcome == "empty" else [0.25] * (dimension or _DIMENSION)
