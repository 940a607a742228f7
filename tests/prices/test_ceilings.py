"""The highest cost of a request. At a dollar for each token, the cost shows the count."""

import json

import pytest

from batch_sentinel.prices.ceilings import NoCeilingError, highest_usd
from batch_sentinel.prices.rates import Price, Pricing
from batch_sentinel.providers import PROVIDERS

NOW = 1_798_761_600
ONLY_INPUT, ONLY_OUTPUT = {"m": Price(input=10**6, output=0)}, {"m": Price(input=0, output=10**6)}
HELLO = [{"role": "user", "content": "Hello"}]
PARTS = [{"parts": [{"text": "Hello"}]}]


def line(provider, parameters, url="/v1/chat/completions"):
    submission = PROVIDERS[provider].submission
    request = {submission.id_member: "r1", "url": url, submission.parameters_member: {"model": "m"} | parameters}
    return json.dumps(request, ensure_ascii=False).encode()


def highest(provider, text, prices=None):
    return highest_usd(
        PROVIDERS[provider].submission, Pricing([PROVIDERS[provider].billing], NOW, None, prices or {}), [text]
    )


def saying(*parts, **more):
    return {"messages": [{"role": "user", "content": list(parts)}], "max_tokens": 1} | more


@pytest.mark.parametrize(
    ("provider", "url", "parameters", "tokens"),
    [
        ("openai", "/v1/chat/completions", {"messages": HELLO, "max_completion_tokens": 70, "n": 3}, 210),
        ("openai", "/v1/responses", {"input": "Hello", "max_output_tokens": 70}, 70),
        ("openai", "/v1/completions", {"prompt": ["a", "b"], "max_tokens": 70, "best_of": 2}, 280),
        ("openai", "/v1/embeddings", {"input": "Hello"}, 0),
        ("anthropic", "", {"messages": HELLO, "max_tokens": 70, "tools": [{"name": "f", "input_schema": {}}]}, 70),
        ("gemini", "", {"contents": PARTS, "generation_config": {"max_output_tokens": 70, "candidate_count": 2}}, 140),
        ("gemini", "", {"content": PARTS[0]}, 0),
        ("bedrock", "", {"anthropic_version": "bedrock-2023-05-31", "messages": HELLO, "max_tokens": 70}, 70),
    ],
)
def test_the_output_is_bounded_by_the_requests_own_limit(provider, url, parameters, tokens):
    assert highest(provider, line(provider, parameters, url), ONLY_OUTPUT) == tokens


def test_a_text_counts_a_token_for_each_byte_whatever_it_says():
    text = line("openai", saying({"type": "text", "text": '表 {"type": "file", "image_url": 1}' * 100}))
    assert highest("openai", text, ONLY_INPUT) == len(text)


@pytest.mark.parametrize("url", ["https://example.com/a.png", "data:image/png;base64," + "A" * 10**6], ids=len)
def test_an_image_counts_the_same_inline_or_linked(url):
    text = line("openai", saying({"type": "image_url", "image_url": {"url": url}}))
    assert 50_000 < highest("openai", text, ONLY_INPUT) < 50_500


def test_a_document_may_fill_the_context_window_and_a_long_cache_costs_more():
    document = {"type": "document", "source": {"type": "file", "file_id": "f"}}
    plain, cached = (
        line("anthropic", saying(document | more, model="claude-haiku-4-5"))
        for more in ({}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}})
    )
    assert highest("anthropic", plain) == pytest.approx((200_000 * 0.625 + 2.5) / 1e6)
    assert highest("anthropic", cached) == pytest.approx((200_000 * 1 + 2.5) / 1e6)


@pytest.mark.parametrize(
    ("provider", "url", "parameters", "cause"),
    [
        ("openai", "/v1/chat/completions", {"messages": HELLO}, "the request r1 sets no max_completion_tokens"),
        ("openai", "/v1/chat/completions", saying(model="acme"), "the model acme has no price"),
        ("openai", "/v1/images/generations", {"prompt": "A cat"}, "no limit on the size of its answer"),
        ("openai", "/v1/responses", {"max_output_tokens": 1, "previous_response_id": "r"}, "of unknown size"),
        ("anthropic", "", saying(tools=[{"type": "web_search_20250305", "name": "web_search"}]), "run tools"),
        ("gemini", "", {"contents": PARTS, "tools": {"googleSearch": {}}}, "run tools"),
        ("gemini", "", {"contents": PARTS}, "sets no generationConfig.maxOutputTokens"),
    ],
)
def test_a_request_without_a_bound_has_no_highest_cost(provider, url, parameters, cause):
    with pytest.raises(NoCeilingError, match=cause):
        highest(provider, line(provider, parameters, url), ONLY_INPUT)
