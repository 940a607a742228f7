"""The prices of genai-prices as plain data, which loads in a millisecond where the library takes 200.

It is made once for each release of the library. A worker has it beside its code, and so needs no library.
"""

import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import msgspec

from ..files import write_atomically
from ..shipped import PACKAGE

SHIPPED = PACKAGE / "prices" / "price_list.json"
# A rate is a whole number of these for one token, so that a sum is exact in any order.
UNITS_PER_USD = 10**15

# Rates by what they are for, and the size of prompt above which they apply to the whole request. The first is at 0.
Tiers = list[tuple[int, dict[str, int]]]
_COMPACT_DATE = re.compile(r"-(20\d\d)(\d\d)(\d\d)(?=[-:]|$)")


class Period(msgspec.Struct, frozen=True, array_like=True):
    since: float
    usual: Tiers  # Empty if the model is not billed by the token.
    batch: Tiers | None  # None where the library has no batch prices.


class Model(msgspec.Struct, frozen=True, array_like=True):
    id: str
    match: tuple[str, Any]
    periods: list[Period]  # The oldest first.
    window: int | None  # The most tokens that a prompt can have.

    def period_at(self, moment: float) -> Period:
        return next((each for each in reversed(self.periods) if each.since <= moment), self.periods[0])


class Seller(msgspec.Struct, frozen=True):
    models: list[Model]
    resells: list[str]


class PriceList(msgspec.Struct, frozen=True):
    version: Literal[1]
    source: str  # The library and its release.
    sellers: dict[str, msgspec.Raw]  # Each is decoded only if it is needed.

    def find(self, seller: str, name: str) -> Model | None:
        """As the library does: among the seller's own models first, and then with a date written with dashes."""
        name = name.lower()
        for spelling in dict.fromkeys((name, _COMPACT_DATE.sub(r"-\1-\2-\3", name))):
            own = self._seller(seller)
            for index, each in enumerate((seller, *own.resells)):
                for model in (self._seller(each) if index else own).models:
                    if _fits(spelling, *model.match):
                        return _without_batch_prices(model) if index else model
        return None

    def of_sellers(self, names: Iterable[str]) -> "PriceList":
        needed = {each for name in names for each in (name, *self._seller(name).resells)}
        return PriceList(1, self.source, {name: seller for name, seller in self.sellers.items() if name in needed})

    def _seller(self, name: str) -> Seller:
        return _decoded(bytes(self.sellers[name])) if name in self.sellers else Seller([], [])


@cache
def _decoded(seller: bytes) -> Seller:
    return msgspec.json.decode(seller, type=Seller)


def _without_batch_prices(model: Model) -> Model:
    """A reseller has its own discount."""
    return msgspec.structs.replace(model, periods=[Period(each.since, each.usual, None) for each in model.periods])


def _fits(name: str, kind: str, wanted: Any) -> bool:
    match kind:
        case "or_" | "and_":
            return (any if kind == "or_" else all)(_fits(name, *each) for each in wanted)
        case "equals":
            return bool(name == wanted.lower())
        case "starts_with":
            return name.startswith(wanted.lower())
        case "ends_with":
            return name.endswith(wanted.lower())
        case "contains":
            return wanted.lower() in name
    return kind == "regex" and re.search(wanted, name) is not None


@cache
def load() -> PriceList:
    if SHIPPED.exists():
        return msgspec.json.decode(SHIPPED.read_bytes(), type=PriceList)
    path = _cache_file()
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=PriceList)
    made: PriceList = import_module(".library", __package__).price_list()
    with suppress(OSError):  # Without the file, the next run only takes longer.
        write_atomically(path, msgspec.json.encode(made))
    return made


def _cache_file() -> Path:
    """Named for the library's data and for the code that converts it."""
    library = find_spec("genai_prices")
    assert library
    sources = (Path(str(library.origin)).with_name("data.py"), Path(__file__).with_name("library.py"))
    checksum = zlib.crc32(b"".join(each.read_bytes() for each in sources if each.exists()))
    folder = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"))  # noqa: PTH111
    return folder / "batch-sentinel" / f"prices-{checksum:08x}.json"
