"""Requests and replies in each API's shape, each with what the reply is truly worth to its request."""

import base64
import json
import struct
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from msgspec import Raw

Json = dict[str, Any]
Part = str | tuple[str, Json]  # Text, or a tool's name and arguments.

_SCHEMA = {"type": "object", "properties": {"a": {"type": "number"}}, "required": ["a"], "additionalProperties": False}
_TOOLS = ("f", "g")


class Case(NamedTuple):
    name: str
    worth: Literal["usable", "partly good", "wrong"]
    asks: Json  # Laid over the request.
    reply: Json  # Laid over a good reply, unless it is another endpoint's.
    foreign: bool = False
    is_json: bool = True


class Api(NamedTuple):
    reply: Callable[[list[list[Part]]], Json]  # Of so many choices.
    schema: Json
    tools: Json
    forcing_f: Json
    three_choices: Json | None
    odd_usage: Json


def _chat_reply(choices: list[list[Part]]) -> Json:
    def choice(index: int, parts: list[Part]) -> Json:
        functions = [{"name": each[0], "arguments": json.dumps(each[1])} for each in parts if isinstance(each, tuple)]
        calls = [{"id": f"call_{at}", "type": "function", "function": each} for at, each in enumerate(functions)]
        message = {"role": "assistant"} | ({"content": None, "tool_calls": calls} if calls else {"content": parts[0]})
        return {"index": index, "message": message, "finish_reason": "tool_calls" if calls else "stop"}

    return {"object": "chat.completion", "choices": [choice(*each) for each in enumerate(choices)]}


def _responses_reply(choices: list[list[Part]]) -> Json:
    def item(part: Part) -> Json:
        if isinstance(part, str):
            content = [{"type": "output_text", "text": part}]
            return {"type": "message", "role": "assistant", "status": "completed", "content": content}
        return {"type": "function_call", "call_id": "call_1", "name": part[0], "arguments": json.dumps(part[1])}

    return {"object": "response", "status": "completed", "output": list(map(item, choices[0]))}


def _messages_reply(choices: list[list[Part]]) -> Json:
    def block(part: Part) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "tool_use", "id": "toolu_1", "name": part[0], "input": part[1]}

    ending = "end_turn" if isinstance(choices[0][0], str) else "tool_use"
    return {"content": list(map(block, choices[0])), "stop_reason": ending}


def _gemini_reply(choices: list[list[Part]]) -> Json:
    def part(given: Part) -> Json:
        return {"text": given} if isinstance(given, str) else {"functionCall": {"name": given[0], "args": given[1]}}

    contents = [{"role": "model", "parts": list(map(part, each))} for each in choices]
    return {"candidates": [{"content": each, "finishReason": "STOP"} for each in contents]}


def _vectors(*vectors: object) -> Json:
    data = [{"object": "embedding", "index": index, "embedding": each} for index, each in enumerate(vectors)]
    return {"object": "list", "data": data}


def _of_text(api: Api) -> list[Case]:
    def one(*parts: Part) -> Json:
        return api.reply([list(parts)])

    good, forced = {"a": 1}, api.tools | api.forcing_f
    cases = [
        Case("text", "usable", {}, one("Yes.")),
        Case("text with odd characters", "usable", {}, one('NaN\u2028"error": {}\n\U0001f600')),
        Case("token counts of odd types", "usable", {}, one("Yes.") | api.odd_usage),
        Case("an unknown member", "usable", {}, one("Yes.") | {"novelty": [{"a": None}]}),
        Case("NaN beside the answer", "usable", {}, one("Yes.") | {"score": Raw(b"NaN")}, is_json=False),
        Case("JSON in the schema", "usable", api.schema, one(' {"a": 0}\n')),
        Case("a declared tool", "usable", api.tools, one(("g", good))),
        Case("text where a tool is optional", "usable", api.tools, one("Yes.")),
        Case("the forced tool", "usable", forced, one(("f", good))),
        Case("blank", "wrong", {}, one("")),
        Case("vectors for text", "wrong", {}, _vectors([0.6, 0.0, -0.8]), foreign=True),
        Case("prose for a schema", "wrong", api.schema, one("Sure, it is 1.")),
        Case("NaN for a schema", "wrong", api.schema, one('{"a": NaN}')),
        Case("JSON off the schema", "wrong", api.schema, one('{"a": "one"}')),
        Case("an undeclared tool", "wrong", api.tools, one(("h", good))),
        Case("arguments off the schema", "wrong", api.tools, one(("f", {"a": "one"}))),
        Case("another tool than the forced one", "wrong", forced, one(("g", good))),
        Case("text for a forced tool", "wrong", forced, one("Yes.")),
        Case("a good call and a bad one", "partly good", api.tools, one(("f", good), ("g", {}))),
        Case("a damaged number", "partly good", {}, one("Yes.") | {"score": Raw(b"0.1-25")}, is_json=False),
    ]
    if three := api.three_choices:
        cases += [
            Case("three choices", "usable", three, api.reply([["A"], ["B"], ["C"]])),
            Case("too few choices", "partly good", three, api.reply([["A"], ["B"]])),
            Case("a blank choice", "partly good", three, api.reply([["A"], [""], ["C"]])),
        ]
    return cases


def _of_embeddings() -> list[Case]:
    def packed(*numbers: float) -> str:
        return base64.b64encode(struct.pack("<3f", *numbers)).decode()

    good, two, in_base64 = [0.6, 0.0, -0.8], {"input": ["one", "two"]}, {"encoding_format": "base64"}
    return [
        Case("a vector", "usable", {}, _vectors(good)),
        Case("two vectors", "usable", two, _vectors(good, good)),
        Case("integers and exponents", "usable", {}, _vectors([1, Raw(b"-2.5E-7"), 0])),
        Case("base64", "usable", in_base64, _vectors(packed(*good))),
        Case("too few vectors", "partly good", two, _vectors(good)),
        Case("a damaged number", "partly good", two, _vectors(good, [0.6, Raw(b"0.1-25"), 0.8]), is_json=False),
        Case("NaN in a vector", "partly good", two, _vectors(good, [0.6, Raw(b"NaN"), 0.8]), is_json=False),
        Case("null in a vector", "wrong", {}, _vectors([0.6, None, 0.8])),
        Case("NaN in base64", "wrong", in_base64, _vectors(packed(0.6, float("nan"), 0.8))),
        Case("prose for base64", "wrong", in_base64, _vectors("model overloaded")),
        Case("another dimension", "wrong", {"dimensions": 4}, _vectors(good)),
        Case("text for vectors", "wrong", {}, _chat_reply([["Yes."]]), foreign=True),
    ]


_CHAT = Api(
    _chat_reply,
    schema={"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": _SCHEMA}}},
    tools={"tools": [{"type": "function", "function": {"name": name, "parameters": _SCHEMA}} for name in _TOOLS]},
    forcing_f={"tool_choice": {"type": "function", "function": {"name": "f"}}},
    three_choices={"n": 3},
    odd_usage={"usage": {"prompt_tokens": 3.0, "completion_tokens": "4"}},
)
_RESPONSES = Api(
    _responses_reply,
    schema={"text": {"format": {"type": "json_schema", "name": "s", "schema": _SCHEMA}}},
    tools={"tools": [{"type": "function", "name": name, "parameters": _SCHEMA} for name in _TOOLS]},
    forcing_f={"tool_choice": {"type": "function", "name": "f"}},
    three_choices=None,
    odd_usage={"usage": {"input_tokens": 3.0, "output_tokens": None}},
)
_MESSAGES = Api(
    _messages_reply,
    schema={"output_config": {"format": {"type": "json_schema", "schema": _SCHEMA}}},
    tools={"tools": [{"name": name, "input_schema": _SCHEMA} for name in _TOOLS]},
    forcing_f={"tool_choice": {"type": "tool", "name": "f"}},
    three_choices=None,
    odd_usage=_RESPONSES.odd_usage,
)
_GEMINI = Api(
    _gemini_reply,
    schema={"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": _SCHEMA}},
    tools={"tools": [{"functionDeclarations": [{"name": name, "parametersJsonSchema": _SCHEMA} for name in _TOOLS]}]},
    forcing_f={"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]}}},
    three_choices={"generationConfig": {"candidateCount": 3}},
    odd_usage={"usageMetadata": {"promptTokenCount": "3", "candidatesTokenCount": 4.0}},
)


def cases_by_endpoint(provider: str) -> dict[str, list[Case]]:
    chat = "/v1/chat/completions"
    if api := {"anthropic": _MESSAGES, "bedrock": _MESSAGES, "gemini": _GEMINI, "vertex": _GEMINI}.get(provider):
        return {chat: _of_text(api)}  # Their lines name no endpoint.
    if provider == "xai":  # Its results come inside JSON pages.
        return {chat: [case for case in _of_text(_CHAT) if case.is_json]}
    cases = {chat: _of_text(_CHAT), "/v1/embeddings": _of_embeddings()}
    return cases | {"/v1/responses": _of_text(_RESPONSES)} if provider == "openai" else cases
