"""Preflight with each provider's own lines."""

import copy
import gzip
import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from batch_sentinel.jobs.preflight import preflight, submission_of
from batch_sentinel.jobs.request_file import write_outline
from batch_sentinel.jobs.shapes import Shapes
from batch_sentinel.providers import PROVIDERS
from tests.model.samples import PERSON
from tests.providers.request_lines import SENDERS, file_for, line, model_for, write

SAID = {"parts": [{"text": "private"}]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "f", "schema": PERSON, "strict": True}}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": PERSON}}]
PARTS = [{"role": "user", "content": [{"type": "text", "text": "private"}]}]
RICH_CHAT = {"messages": PARTS, "response_format": FORMAT, "tools": TOOLS, "temperature": 0.5}
EMBEDDING = {"url": "/v1/embeddings", "body": {"model": "m", "input": ["private", "private"]}}
# More that each provider accepts, as changes to its plain line.
RICHER = {
    "anthropic": [{"messages": PARTS, "system": "private", "tools": [{"name": "f", "input_schema": PERSON}]}],
    "gemini": [
        {
            "systemInstruction": SAID,
            "generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": PERSON},
            "tools": [{"functionDeclarations": [{"name": "f", "description": "private", "parameters": PERSON}]}],
            "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
        },
        {"generation_config": {"response_mime_type": "text/x.enum", "response_schema": {"enum": ["a", "b"]}}},
    ],
    **dict.fromkeys(("openai", "azure_openai", "groq", "mistral", "together", "xai"), (RICH_CHAT,)),
}
OTHER_ENDPOINTS = {
    "openai": [EMBEDDING],
    "azure_openai": [EMBEDDING, {"url": "/responses", "body": {"model": "m", "input": "private"}}],
    "gemini": [{"request": {"content": SAID, "embedContentConfig": {"title": "private", "outputDimensionality": 3}}}],
    "mistral": [
        {"body": {"input": ["private"], "output_dtype": "int8", "output_dimension": 3}},
        {"body": {"inputs": "private", "completion_args": {"response_format": FORMAT}}},
        {"body": {"document": {"document_url": "private"}, "document_annotation_format": FORMAT}},
    ],
    "groq": [{"url": "/v1/audio/translations", "body": {"model": "whisper-large-v3", "url": "private"}}],
    "together": [{"method": "FILE", "body": {"model": "openai/whisper-large-v3", "file": "private"}}],
    "xai": [{"url": "/v1/videos/generations", "body": {"model": "grok-imagine-video", "prompt": "private"}}],
}


def samples(provider):
    plain = line(provider, "a", "private")
    richer = [line(provider, "a", "private", **more) for more in RICHER.get(provider, ())]
    return [plain, *richer, *(plain | other for other in OTHER_ENDPOINTS.get(provider, ()))]


def checked(provider, *lines, **options):
    return preflight(write(*lines), submission_of(provider), **{"model": model_for(provider)} | options)


def codes(found):
    return [problem.code for problem in found.problems if problem.code != "too_few_requests"]


@pytest.mark.parametrize("provider", SENDERS)
def test_the_vendors_own_lines_pass_and_their_outlines_expect_the_same_without_prompts(provider):
    read_request = PROVIDERS[provider].line_format.read_request
    for sample in samples(provider):
        found = checked(provider, sample)
        assert codes(found) == []
        write_outline(found.file(Path("requests.jsonl")), submission_of(provider), Path("outline.gz"))
        outline = gzip.decompress(Path("outline.gz").read_bytes())
        assert b"private" not in outline
        assert read_request(outline) == read_request(json.dumps(sample).encode())


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "mistral", "together", "xai"])
def test_the_provider_is_detected(provider):
    found = preflight(file_for(provider), model=model_for(provider))
    assert (found.provider, found.problems) == (provider, [])


def test_lines_without_a_url_are_not_passed_as_another_vendors_if_the_model_is_openais(command):
    finished = command("preflight", write({"custom_id": "a", "body": line("openai", "a")["body"]}))
    assert (finished.status, 'The method must be "POST"' in finished.out) == (2, True)
    assert "rules of OpenAI. For another provider's, add --provider: azure_openai, mistral, groq" in finished.out


def test_an_unknown_provider_or_shape_is_told_the_choices(command):
    assert "groq" in command("preflight", file_for("groq"), "--provider", "grok").err
    assert "has no body, params" in command("preflight", write({"custom_id": "a", "prompt": "b"})).out


@pytest.mark.parametrize(
    ("provider", "more", "words"),
    [
        ("gemini", {"contents": "private"}, "Only the SDK takes plain text"),
        ("gemini", {"contents": None, "messages": PARTS}, "does not accept messages"),
        ("gemini", {"contents": [SAID | {"role": "assistant"}]}, "Use model"),
        ("gemini", {"contents": [{"parts": [{"text": ""}]}]}, "no content"),
        ("gemini", {"contents": [{"parts": [{}]}]}, "no content"),
        ("gemini", {"contents": [{"parts": [{"type": "text", "text": "private"}]}]}, "another API"),
        ("gemini", {"system_instruction": "private"}, "Write systemInstruction as"),
        ("gemini", {"config": {"temperature": 0}}, "option of the SDK"),
        ("gemini", {"max_tokens": 5}, "maxOutputTokens"),
        ("gemini", {"tools": TOOLS}, "functionDeclarations"),
        ("gemini", {"model": "models/gemini-2.5-pro"}, "but 'gemini-2.5-flash' was given"),
        ("mistral", {"model": 7}, "not a name"),
        ("mistral", {"max_completion_tokens": 5}, "Use max_tokens"),
        ("mistral", {"seed": 1}, "random_seed"),
        ("mistral", {"response_format": PERSON}, "bare schema"),
        ("together", {"model": None}, "no model"),
        ("together", {"file": "private"}, '"method":"FILE"'),
        ("together", {"tools": [{"name": "f", "input_schema": PERSON}]}, '"function":{"name"'),
        ("xai", {"stream": True}, "cannot stream"),
        ("groq", {"messages": []}, "list of messages"),
    ],
)
def test_a_line_that_the_vendor_would_fail_is_named_once_with_its_fix(provider, more, words):
    (problem,) = checked(provider, line(provider, "a", "private", **more)).problems
    assert (words in problem.message, "private" in problem.message) == (True, False)


@pytest.mark.parametrize(
    ("provider", "more"),
    [
        ("mistral", {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": "https://a"}]}]}),
        ("mistral", {"tools": [{"function": {"name": "f"}}], "tool_choice": "any"}),
        ("together", {"response_format": {"type": "json_schema", "schema": PERSON}}),
        ("gemini", {"contents": {"parts": {"text": "Hello"}}}),
    ],
)
def test_what_a_vendor_takes_beyond_openais_form_passes(provider, more):
    assert checked(provider, line(provider, "a", **more)).problems == []


@pytest.mark.parametrize(
    "provider", ["openai", "anthropic", "azure_openai", "gemini", "mistral", "groq", "together", "xai"]
)
def test_only_some_vendors_mix_models(provider):
    found = checked(provider, *(line(provider, name, model=name) for name in "ab"), model=None)
    assert codes(found) == ([] if provider in ("anthropic", "groq", "xai") else ["mixed_models"])


def test_togethers_limits_on_one_line():
    lines = [line("together", "\u00e9" * 64), line("together", "b" * 65), line("together", "c", "x" * 10_000_000)]
    assert codes(checked("together", *lines)) == ["invalid_id", "line_too_large"]


@pytest.mark.parametrize(
    ("provider", "more", "path"),
    [
        ("azure_openai", {}, ("max_tokens",)),
        ("groq", {"max_tokens": None}, ("max_completion_tokens",)),
        ("xai", {"max_completion_tokens": 5}, ("max_completion_tokens",)),
        ("together", {"max_tokens": None}, ("max_tokens",)),
        ("mistral", {"max_tokens": None}, ("max_tokens",)),
        ("gemini", {}, ("generationConfig", "maxOutputTokens")),
        ("gemini", {"generation_config": {"max_output_tokens": 5}}, ("generation_config", "max_output_tokens")),
    ],
)
def test_the_token_limit_is_where_the_line_or_the_vendor_has_it(provider, more, path):
    submission, request = submission_of(provider), line(provider, "a", **more)
    assert submission.token_limit_at(request, request[submission.parameters_member]) == path


ODD_TEXTS = [
    "",
    "x",
    " ",
    "system",
    "assistant",
    "POST",
    "/v1/embeddings",
    "models/",
    "a\n",
    "\u00e9" * 65,
    "w " * 9_000,
]
ODD_VALUES = [None, True, False, 0, 1, 1.0, 50.0, -1, 0.5, [], {}, [""], [1], {"type": "object"}]
ODD_NAMES = ["stream", "model", "url", "input", "content", "config", "seed", "file", "type", "metadata", "timeout"]


def places(value):
    for key in range(len(value)) if isinstance(value, list) else list(value) if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def changed(sample, choices):
    request = copy.deepcopy(sample)
    holder, key = choices.choice(list(places(request)))
    odd = copy.deepcopy(choices.choice(ODD_TEXTS if choices.random() < 0.5 else ODD_VALUES))
    match choices.randrange(6):
        case 0:
            del holder[key]
        case 1 if isinstance(holder, dict):
            holder[choices.choice(ODD_NAMES)] = odd
        case 1:
            holder.append(holder[key])
        case _:
            holder[key] = odd
    return request


@pytest.mark.parametrize("provider", SENDERS)
def test_the_short_cut_agrees_with_the_full_check(provider, monkeypatch):
    """Each file has a few lines that are near its first, which the short cut learns unless it has a problem."""
    choices, id_member, skipped = random.Random(provider), submission_of(provider).id_member, []
    read = Shapes.read

    def counting(self, lines, check):
        checks = []
        found = read(self, lines, lambda index: checks.append(index) or check(index))
        skipped.append(len(lines) - len(checks))
        return found

    def outcome(lines, split, **replaced):
        traits = []
        with monkeypatch.context() as patch:
            for name, method in replaced.items():
                patch.setattr(Shapes, name, method)
            note = (lambda _, __, each: traits.extend(each)) if split else None
            return checked(provider, *lines, split=note), traits

    for number in range(60):
        first = choices.choice(samples(provider))
        first = changed(first, choices) if number % 2 else first
        lines = [first, *(changed(first | {id_member: f"r{each}"}, choices) for each in range(choices.choice((2, 25))))]
        split = number % 3 == 0
        assert outcome(lines, split, read=counting) == outcome(lines, split, learn=lambda *_: None), lines
    assert sum(skipped) > 10


def test_no_vendors_submission_is_loaded_until_it_is_used():
    code = (
        "import sys; from batch_sentinel.providers import PROVIDERS; PROVIDERS['groq'].submission; "
        "print(*sorted(name.split('.')[2] for name in sys.modules if name.count('.') == 3 and 'submission' in name))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["groq", "openai"]
