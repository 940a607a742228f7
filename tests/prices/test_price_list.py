"""The price list says what genai-prices says, and costs its import only once."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from batch_sentinel.model.answer import Usage
from batch_sentinel.prices import price_list
from batch_sentinel.prices.rates import Pricing
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.providers.base import Billing

SELLERS = sorted({provider.billing.seller for provider in PROVIDERS.values()})
LIBRARY = {provider.id: provider for provider in get_snapshot().providers}
DAYS = [datetime(2026, 3, 1, 12, tzinfo=UTC), datetime(2026, 12, 31, 12, tzinfo=UTC), datetime(2027, 1, 1, tzinfo=UTC)]
PROGRAM = """
import sys
from batch_sentinel.prices.price_list import load
print(load().find("openai", "gpt-5-mini").id, "genai_prices" in sys.modules)
"""


@pytest.mark.parametrize("seller", SELLERS)
def test_a_name_finds_the_model_that_the_library_finds(seller):
    ids = [model.id for name in (seller, "openai", "anthropic") for model in LIBRARY[name].models][::3]
    for name in (spelling for each in ids for spelling in (each, f"{each}-20251211", f"us.{each.upper()}")):
        theirs = LIBRARY[seller].find_model(name, all_providers=list(LIBRARY.values()))
        ours = price_list.load().find(seller, name)
        assert (ours and ours.id) == (theirs and theirs.id), name


@pytest.mark.parametrize("seller", SELLERS)
def test_a_request_costs_what_the_library_says_in_each_tier_and_period(seller):
    compared = 0
    for model in LIBRARY[seller].models:
        for day, prompt in zip(DAYS, (1_000, 200_000, 300_000), strict=True):
            rates = Pricing([Billing(seller, discount_pct=0)], day.timestamp()).rates(model.id)
            if rates is None:
                continue
            usage = genai_prices.Usage(
                input_tokens=prompt, cache_read_tokens=300, cache_write_tokens=200, output_tokens=70
            )
            theirs = genai_prices.calc_price(
                usage, model.id, provider_id=seller, genai_request_timestamp=day, price_context={"processing": "batch"}
            )
            ours = rates.price(Usage(prompt, 300, 200, 70)) / price_list.UNITS_PER_USD
            assert ours == pytest.approx(float(theirs.total_price), rel=1e-9), (model.id, day)
            compared += 1
    assert compared > 20


def test_the_library_is_imported_only_while_there_is_no_sound_copy_of_its_prices(tmp_path):
    def run():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True).split()

    assert [run(), run()] == [["gpt-5-mini", "True"], ["gpt-5-mini", "False"]]
    (copy,) = tmp_path.glob("batch-sentinel/*.json")
    copy.write_bytes(copy.read_bytes()[:1000])
    assert run() == ["gpt-5-mini", "True"]
