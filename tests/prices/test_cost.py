"""What a batch cost. Each expected figure is worked out here, from rates in USD for a million tokens."""

import json
import random
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from batch_sentinel.prices.cost import Cost, add_costs, describe_cost, dollars
from batch_sentinel.prices.rates import Price, Pricing
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.results.reconciliation import reconcile
from batch_sentinel.sandbox import Script

NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC).timestamp()
# Each request of the sandbox takes 20 tokens and gives 10. Here: a model, and its list prices less the discount.
PUBLISHED = {
    "openai": ("gpt-5-mini", 0.25 / 2, 2.00 / 2),
    "azure_openai": ("gpt-4.1", 2.00 / 2, 8.00 / 2),
    "anthropic": ("claude-haiku-4-5", 1.00 / 2, 5.00 / 2),
    "gemini": ("gemini-2.5-flash", 0.30 / 2, 2.50 / 2),
    "vertex": ("gemini-2.5-flash-lite", 0.10 / 2, 0.40 / 2),
    "mistral": ("mistral-large-latest", 2.00 / 2, 6.00 / 2),
    "groq": ("llama-3.3-70b-versatile", 0.59 / 2, 0.79 / 2),
    "together": ("meta-llama/Llama-3.3-70B-Instruct-Turbo", 0.88 / 2, 0.88 / 2),
    "xai": ("grok-4.3", 1.25 * 0.8, 2.50 * 0.8),
    "bedrock": ("global.anthropic.claude-haiku-4-5-20251001-v1:0", 1.00 / 2, 5.00 / 2),
}


def usd(*pairs):
    return pytest.approx(sum(tokens * rate for tokens, rate in pairs) / 1e6, rel=1e-9)


def body(model, usage, finish="stop"):
    return {"model": model, "choices": [{"message": {"content": "Hi"}, "finish_reason": finish}], "usage": usage}


def chat(model, prompt=1000, completion=100, finish="stop", **more):
    usage = {"prompt_tokens": prompt, "completion_tokens": completion, **more}
    return {"response": {"status_code": 200, "body": body(model, usage, finish)}}


def message(model, **usage):
    reply = {"model": model, "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn", "usage": usage}
    return {"result": {"type": "succeeded", "message": reply}}


def generated(model, **usage):
    candidate = {"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}
    return {"response": {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}}


def cost_of(provider, lines, *, at=NEW_YEAR, model=None, prices=None, **options):
    provider, path = PROVIDERS[provider], Path("results.jsonl")
    named = ({provider.line_format.id_member: f"r{number}", **line} for number, line in enumerate(lines))
    path.write_text("".join(json.dumps(line) + "\n" for line in named))
    pricing = Pricing([provider.billing], at, model, msgspec.convert(prices or {}, dict[str, Price]))
    return reconcile(provider.line_format, [path], requests=None, out=None, pricing=pricing, **options).cost


@pytest.mark.parametrize("at", ["before the library had batch prices", "today"])
@pytest.mark.parametrize("name", PROVIDERS)
def test_a_batch_of_each_provider_costs_what_its_published_rates_give(world, name, at):
    model, sent, received = PUBLISHED[name]
    world.clock.sleep(NEW_YEAR - world.clock.now() if at == "today" else 0)
    batch = world.account(name).add(Script(model=model, requests=100, failed=3, answers={"truncated": 7}))
    cost = world.collect(batch).cost
    assert cost.usd == usd((97 * 20, sent), (97 * 10, received))
    assert cost.unusable_usd == usd((7 * 20, sent), (7 * 10, received))
    assert json.loads(Path("out/summary.json").read_text())["cost"]["usd"] == cost.usd


def test_each_request_is_priced_in_its_own_tier():
    short, edge, long = (message("claude-haiku-5-5", input_tokens=n, output_tokens=10) for n in (900, 10**5, 10**5 + 1))
    cost = cost_of("anthropic", [short] * 500 + [edge, long] + [short] * 500)
    assert cost.usd == usd((900_000 + 10**5, 0.05), (10_010, 0.25), (10**5 + 1, 0.25), (10, 1.25))


def test_cached_and_reasoning_tokens_count_once():
    details = {"prompt_tokens_details": {"cached_tokens": 800}, "completion_tokens_details": {"reasoning_tokens": 60}}
    assert cost_of("openai", [chat("gpt-5-mini-2025-08-07", **details)]).usd == usd(
        (200, 0.125), (800, 0.0125), (100, 1)
    )
    line = generated("gemini-3.5-flash", promptTokenCount=1000, cachedContentTokenCount=800, thoughtsTokenCount=60)
    assert cost_of("gemini", [line]).usd == usd((200, 0.75), (800, 0.075), (60, 4.5))


def test_cache_writes_have_a_rate_for_each_lifetime_and_searches_have_no_discount():
    line = message(
        "claude-haiku-4-5-20251001",
        input_tokens=10,
        output_tokens=20,
        cache_read_input_tokens=300,
        cache_creation_input_tokens=900,
        cache_creation={"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 500},
        server_tool_use={"web_search_requests": 2},
    )
    expected = usd((10, 0.5), (20, 2.5), (300, 0.05), (400, 0.625), (500, 1), (2, 10_000))
    assert [cost_of("anthropic", [line], at=at).usd for at in (NEW_YEAR, 1.77e9)] == [expected] * 2


def test_image_tokens_have_their_own_rate():
    details = [{"modality": "IMAGE", "tokenCount": 1290}, {"modality": "TEXT", "tokenCount": 10}]
    usage = {"promptTokenCount": 8, "candidatesTokenCount": 1300, "candidatesTokensDetails": details}
    cost = cost_of("gemini", [generated("gemini-2.5-flash-image", **usage)])
    assert cost.usd == usd((8, 0.15), (10, 1.25), (1290, 15))


def test_the_discount_is_not_always_half():
    cached = chat("moonshotai/kimi-k2-instruct-0905", prompt_tokens_details={"cached_tokens": 800})
    assert cost_of("groq", [cached]).usd == usd((1000, 0.5), (100, 1.5))
    assert cost_of("together", [chat("meta-llama/Meta-Llama-3.1-8B-Instruct-Turbo")]).usd == usd((1100, 0.18))
    reply = body("grok-4-0709", {"prompt_tokens": 1000, "completion_tokens": 100})
    assert cost_of("xai", [{"batch_result": {"response": {"chat_get_completion": reply}}}]).usd == usd(
        (1000, 3), (100, 15)
    )


def test_the_providers_own_figure_comes_first():
    reply = body("grok-99", {"prompt_tokens": 1, "completion_tokens": 1, "cost_in_usd_ticks": 25 * 10**9})
    assert cost_of("xai", [{"batch_result": {"response": {"chat_get_completion": reply}}}]).usd == 2.5


def test_prices_are_those_of_the_batchs_day():
    line = generated("gemini-3.8-flash", promptTokenCount=1000, candidatesTokenCount=100)
    assert cost_of("gemini", [line]).usd == pytest.approx(2 * cost_of("gemini", [line], at=NEW_YEAR - 1).usd)


def test_a_model_without_a_price_makes_the_cost_unknown():
    cost = cost_of("openai", [chat("gpt-5-mini"), chat("acme-7b")])
    assert (cost.usd, cost.unusable_usd, cost.unpriced) == (None, None, ["acme-7b"])
    assert describe_cost(cost) == "The cost is unknown, because `prices` in the settings has none for acme-7b."
    assert cost_of("mistral", [chat("mistral-ocr-latest")]).usd is None  # It is billed by the page.


def test_answers_without_usage_are_never_taken_as_free():
    silent = {"response": {"status_code": 200, "body": body("gpt-5-mini", None)}}
    assert cost_of("openai", [silent]).usd is None
    some = cost_of("openai", [silent, chat("gpt-5-mini")], total=3, succeeded=3, batch_id="batch_1")
    assert describe_cost(some) == "Estimated cost: $0.00022, not counting 2 requests of unknown cost."


def test_failed_requests_and_free_models_cost_nothing():
    assert cost_of("openai", [{"error": {"code": "server_error", "message": "Oops"}}]).usd == 0
    moderated = {"response": {"status_code": 200, "body": {"model": "omni-moderation-latest", "results": [{"a": 1}]}}}
    assert cost_of("openai", [moderated]).usd == 0


@pytest.mark.parametrize("key", ["gpt-4.1-2025-04-14", "GPT-4.1", "gpt-4*", "my-deployment"])
def test_the_settings_override_the_library_with_no_further_discount(key):
    line = chat("gpt-4.1-2025-04-14", prompt_tokens_details={"cached_tokens": 400})
    cost = cost_of("azure_openai", [line], model="my-deployment", prices={key: {"input": 0.5, "output": 2}})
    assert (cost.usd, cost.models[0].basis) == (usd((1000, 0.5), (100, 2)), "settings")


@pytest.mark.parametrize("model", [None, 7, {"a": 1}, ["b"], "", "x\n" * 500])
def test_an_odd_model_name_is_only_unpriced(model):
    (name,) = cost_of("openai", [chat(model)]).unpriced
    assert len(name) <= 100
    assert name.isprintable()


def test_thousands_of_models_keep_the_summary_small():
    cost = cost_of("openai", [chat(f"model-{number}") for number in range(2000)])
    assert (len(cost.models), sum(each.answers for each in cost.models)) == (51, 2000)


def test_the_order_of_lines_and_their_split_into_batches_change_nothing():
    dice = random.Random(1)
    lines = [
        chat(
            dice.choice(["gpt-5-mini", "gpt-5.4"]),
            dice.choice([30, 5000, 280_000]),
            dice.randrange(900),
            dice.choice(["stop", "stop", "length", "content_filter"]),
            prompt_tokens_details={"cached_tokens": dice.choice([0, 0, 20])},
        )
        for _ in range(120)
    ]
    whole = cost_of("openai", lines, accept=["truncated"])
    assert 0 < whole.unusable_usd < cost_of("openai", lines).unusable_usd < whole.usd
    assert cost_of("openai", dice.sample(lines, len(lines)), accept=["truncated"]) == whole
    assert add_costs([cost_of("openai", [line]) for line in lines], ["truncated"]) == whole


def test_a_sum_with_an_unknown_part_is_unknown():
    known = cost_of("openai", [chat("gpt-5-mini")])
    assert add_costs([known, cost_of("openai", [chat("acme")])]).usd is None
    assert add_costs([known, None]) is None


def test_only_nothing_is_shown_as_no_dollars():
    amounts = (0, 0.0000451, 0.004, 0.05, 0.1, 0.999, 1234.5)
    assert list(map(dollars, amounts)) == ["$0.00", "$0.000045", "$0.004", "$0.05", "$0.10", "$1.00", "$1,234.50"]


def test_a_verdict_says_what_the_batch_cost_at_the_prices_in_the_settings(world):
    batch = world.openai.add(Script(model="acme", answers={"refused": 1}))
    world.configure(prices={"acme": {"input": 5000, "output": 10_000}})
    assert world.verify(batch).message.endswith("Estimated cost: $2.00, of which $0.20 bought unusable answers.")


def test_local_files_are_priced_for_the_one_provider_that_has_their_model(live_world, command):
    batch = live_world.account("groq").add(Script(model="llama-3.3-70b-versatile"))
    Path("in.jsonl").write_bytes(batch.request_lines())
    Path("results.jsonl").write_bytes(batch.results)
    arguments = ("reconcile", "--requests", "in.jsonl", "--results", "results.jsonl", "--out", "out")
    assert command(*arguments, "--json").json["cost"]["usd"] == usd((200, 0.295), (100, 0.395))
    live_world.configure(prices={"llama*": {"input": 5000, "output": 0}})
    assert "Estimated cost: $1.00." in command(*arguments).out


@pytest.mark.parametrize("price", [{"input": 1}, {"input": -1, "output": 1}, {"input": "$1", "output": 1}, 2])
def test_a_wrong_price_is_refused_with_its_place(live_world, command, price):
    live_world.account("openai")
    live_world.configure(prices={"acme": price})
    done = command("check")
    assert done.status == 64
    assert "batch-sentinel.yaml:" in done.err
    assert "prices" in done.err


def test_a_cost_that_lacks_some_answers_is_not_a_plain_number():
    whole = cost_of("openai", [chat("gpt-5-mini")])
    partial = add_costs([whole, Cost.of([], 9, ())])
    assert (partial.usd, partial.unusable_usd, partial.known_usd) == (None, None, whole.usd)
