"""Batches beyond plain answers: schemas, tools, errors, and the lines of the other providers."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace

from benchmarks.batches import CHAT, MESSAGES, NUMBER, VECTOR, Json, Kind, Texts

_MEMBERS = ("row", "title", "summary", "topic", "tone", "reason")
_OWN_CONSTANT, _OWN_PATTERN = {"const": f"r{NUMBER}-x"}, {"pattern": f"^r{NUMBER}-[a-z]+$"}
_KANA = [chr(code) for code in range(0x3041, 0x3097)]


def _schema(first: Json) -> Json:
    members = {name: {"type": "string", **(first if name == "row" else {})} for name in _MEMBERS}
    return {"type": "object", "properties": members, "required": list(_MEMBERS), "additionalProperties": False}


def _value(texts: Texts) -> Json:
    return {name: f"r{NUMBER}-x" if name == "row" else texts.prose(1, 3) for name in _MEMBERS}


def _chat(asked: Json, said: Callable[[Texts], Json]) -> Kind:
    def request(texts: Texts) -> Json:
        line = CHAT.request(texts)
        return line | {"body": line["body"] | asked}

    def result(texts: Texts, outcome: str) -> Json:
        line = CHAT.result(texts, outcome)
        if outcome == "usable":
            line["response"]["body"]["choices"][0]["message"] |= said(texts)
        return line

    return Kind(request, result)


def _structured(first: Json) -> Kind:
    wanted = {"type": "json_schema", "json_schema": {"name": "row", "strict": True, "schema": _schema(first)}}
    return _chat({"response_format": wanted}, lambda texts: {"content": json.dumps(_value(texts))})


def _tools(first: Json) -> Kind:
    def call(texts: Texts) -> Json:
        function = {"name": f"tool_{texts.random.randrange(5)}", "arguments": json.dumps(_value(texts))}
        return {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}

    functions = (
        {"name": f"tool_{index}", "parameters": _schema(first) | {"description": f"Tool {index}"}} for index in range(5)
    )
    return _chat({"tools": [{"type": "function", "function": each} for each in functions]}, call)


def _errors(message: Callable[[Texts], str]) -> Kind:
    def result(texts: Texts, _outcome: str) -> Json:
        line = CHAT.result(texts, "errored")
        error = {"message": message(texts), "type": "invalid_request_error", "param": None, "code": None}
        line["response"] |= {"status_code": 400, "body": {"error": error}}
        return line

    return Kind(CHAT.request, result, {"errored": 1000}, patterns=sys.maxsize)


def _responses_request(texts: Texts) -> Json:
    return {"method": "POST", "url": "/v1/responses", "body": {"model": "gpt-5-mini", "input": texts.prose(2, 8)}}


def _responses_result(texts: Texts, outcome: str) -> Json:
    part = {"type": "output_text", "annotations": [], "logprobs": [], "text": texts.prose(4, 20)}
    output = [
        {"id": f"rs_{texts.token()}", "type": "reasoning", "summary": []},
        {
            "id": f"msg_{texts.token()}",
            "type": "message",
            "status": "completed",
            "content": [part],
            "role": "assistant",
        },
    ]
    usage = {
        "input_tokens": 110,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": 330,
        "output_tokens_details": {"reasoning_tokens": 100},
        "total_tokens": 440,
    }
    line = CHAT.result(texts, outcome)
    line["response"]["body"] = {
        "id": f"resp_{texts.token()}",
        "object": "response",
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "model": "gpt-5-mini-2025-08-07",
        "output": output,
        "reasoning": {"effort": "medium", "summary": None},
        "text": {"format": {"type": "text"}, "verbosity": "medium"},
        "tools": [],
        "usage": usage,
    }
    return line


def _anthropic_tool_request(texts: Texts) -> Json:
    tools = [{"name": f"tool_{index}", "input_schema": _schema({})} for index in range(5)]
    return {"params": MESSAGES.request(texts)["params"] | {"tools": tools}}


def _anthropic_tool_result(texts: Texts, outcome: str) -> Json:
    line = MESSAGES.result(texts, outcome)
    call = {"type": "tool_use", "id": f"toolu_{texts.token()}", "name": "tool_2", "input": _value(texts)}
    line["result"]["message"] |= {"content": [call], "stop_reason": "tool_use"}
    return line


def _gemini_request(texts: Texts) -> Json:
    contents = [{"role": "user", "parts": [{"text": texts.prose(2, 8)}]}]
    return {"request": {"contents": contents, "generationConfig": {"maxOutputTokens": 1024}}}


def _gemini_result(texts: Texts, _outcome: str) -> Json:
    candidate = {"content": {"parts": [{"text": texts.prose(4, 20)}], "role": "model"}, "finishReason": "STOP"}
    usage = {
        "promptTokenCount": 110,
        "candidatesTokenCount": 230,
        "totalTokenCount": 340,
        "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 110}],
    }
    about = {"usageMetadata": usage, "modelVersion": "gemini-2.5-flash", "responseId": texts.token()}
    return {"response": {"candidates": [candidate | {"index": 0}], **about}}


def _vertex_result(texts: Texts, outcome: str) -> Json:
    return {**_gemini_request(texts), "status": "", **_gemini_result(texts, outcome), "processed_time": "2026-01-01"}


def _bedrock_request(texts: Texts) -> Json:
    parameters = MESSAGES.request(texts)["params"]
    del parameters["model"]
    return {"modelInput": {"anthropic_version": "bedrock-2023-05-31", **parameters}}


def _bedrock_result(texts: Texts, outcome: str) -> Json:
    return {**_bedrock_request(texts), "modelOutput": MESSAGES.result(texts, outcome)["result"]["message"]}


_GEMINI_VECTORS = Kind(
    lambda texts: {"request": {"content": {"parts": [{"text": texts.prose(2, 8)}]}}},
    lambda _texts, _outcome: {"response": {"embedding": {"values": VECTOR}, "tokenCount": "90"}},
    {},
    id_member="key",
    dimension=768,
    patterns=100,
)
JSON_ANSWERS = _chat({"response_format": {"type": "json_object"}}, lambda texts: {"content": json.dumps(_value(texts))})
# Each with its number of lines.
SHAPES = {
    "one schema": (_structured({}), 50_000),
    "a schema for each line": (_structured(_OWN_CONSTANT), 20_000),
    "a pattern for each line": (_structured(_OWN_PATTERN), 20_000),
    "300 schemas in rotation": (replace(_structured(_OWN_CONSTANT), numbers=300), 50_000),
    "five shared tools": (_tools({}), 20_000),
    "five tools for each line": (_tools(_OWN_CONSTANT), 20_000),
    "one error on every line": (_errors(lambda _: "The server had an error."), 20_000),
    "errors of 30 random words": (_errors(lambda texts: texts.words(30)), 20_000),
    "errors of 300 random kana": (_errors(lambda texts: "".join(texts.random.choices(_KANA, k=300))), 20_000),
    "Responses API": (Kind(_responses_request, _responses_result, {}), 50_000),
    "Anthropic tool calls": (Kind(_anthropic_tool_request, _anthropic_tool_result, {}, ascii_only=False), 20_000),
    "Gemini answers": (Kind(_gemini_request, _gemini_result, {}, id_member="key"), 50_000),
    "Gemini vectors of 768 floats": (_GEMINI_VECTORS, 10_000),
    "Vertex AI answers": (Kind(_gemini_request, _vertex_result, {}, id_member="key"), 50_000),
    "Bedrock answers": (Kind(_bedrock_request, _bedrock_result, {}, id_member="recordId"), 50_000),
}
