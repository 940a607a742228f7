"""Makes the price list from the data that genai-prices bundles. It fetches nothing."""

from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any

import genai_prices
import msgspec
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices

from .price_list import UNITS_PER_USD, Model, Period, PriceList, Seller, Tiers

_MILLION = 10**6
# The library's name for each rate that we use, with ours and the quantity that it is quoted for.
_RATES = {
    "input_mtok": ("input", _MILLION),
    "output_mtok": ("output", _MILLION),
    "cache_read_mtok": ("cached", _MILLION),
    "cache_write_mtok": ("cache_write", _MILLION),
    "cache_write_1h_mtok": ("cache_write_1h", _MILLION),
    "input_audio_mtok": ("input_audio", _MILLION),
    "input_image_mtok": ("input_image", _MILLION),
    "input_video_mtok": ("input_video", _MILLION),
    "output_audio_mtok": ("output_audio", _MILLION),
    "output_image_mtok": ("output_image", _MILLION),
    "output_video_mtok": ("output_video", _MILLION),
    "web_searches_kcount": ("searches", 1_000),
}
_BEFORE_ANY_PRICE = datetime(2000, 1, 1, tzinfo=UTC).date()
_NOON = time(12, tzinfo=UTC)  # No seller's off-peak hours.


def price_list() -> PriceList:
    sellers = {
        each.id: Seller(list(map(_model, each.models)), each.fallback_model_providers or [])
        for each in get_snapshot().providers
    }
    encoded = {name: msgspec.Raw(msgspec.json.encode(seller)) for name, seller in sellers.items()}
    return PriceList(1, f"genai-prices {genai_prices.__version__}", encoded)


def _model(model: ModelInfo) -> Model:
    dated: list[Any] = [*(model.prices if isinstance(model.prices, list) else ()), *(model.price_variants or ())]
    days = {each.constraint.start_date for each in dated if isinstance(each.constraint, StartDateConstraint)}
    periods: list[Period] = []
    for day in sorted({_BEFORE_ANY_PRICE, *days}) if model.prices != [] else ():
        noon, midnight = datetime.combine(day, _NOON), datetime.combine(day, time(tzinfo=UTC))
        usual = _tiers(model.get_prices(noon))
        batch = _tiers(model.get_prices(noon, {"processing": "batch"})) if model.price_variants else usual
        periods.append(Period(midnight.timestamp(), usual, None if batch == usual else batch))
    return Model(model.id, _clause(model.match), periods or [Period(0, [], None)], model.context_window)


def _clause(clause: object) -> tuple[str, Any]:
    kind, wanted = next(iter(vars(clause).items()))
    return kind, list(map(_clause, wanted)) if isinstance(wanted, list) else wanted


def _tiers(prices: ModelPrice) -> Tiers:
    stated = {name: price for name, price in vars(prices).items() if price is not None}
    if stated and "input_mtok" not in stated:  # One with no price at all is free.
        return []
    starts = {tier.start for price in stated.values() if isinstance(price, TieredPrices) for tier in price.tiers}
    return [
        (
            start,
            {
                ours: int(_above(start, stated[name]) * UNITS_PER_USD / quantity)
                for name, (ours, quantity) in _RATES.items()
                if name in stated
            },
        )
        for start in sorted({0, *starts})
    ]


def _above(start: int, price: Decimal | TieredPrices) -> Decimal:
    if isinstance(price, Decimal):
        return price
    return next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base)
