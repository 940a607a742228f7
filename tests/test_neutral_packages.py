"""What is particular to a vendor stays in that vendor's folder."""

import re
from pathlib import Path

import pytest

import batch_sentinel
from batch_sentinel.providers import PROVIDERS

PACKAGE = Path(batch_sentinel.__file__).parent
NEUTRAL = ("model", "transport", "rules", "results", "verification", "sentinel", "jobs", "notify", "tables", "task")
# "Together" is a plain word too, so it counts with a capital or as a whole string.
NAMES = {part for name in PROVIDERS for part in name.split("_")} - {"together"} | {"claude", "google", "gpt", "grok"}
NAMES |= {"amazon(?!\\.ion)", "botocore", "entra\\b", "titan"}
VENDOR = re.compile(rf"(?i:{'|'.join(sorted(NAMES))})|Together|['\".]together\b")


def modules(package):
    if package == "providers":
        return [path for path in (PACKAGE / package).glob("*.py") if path.name != "__init__.py"]
    return list((PACKAGE / package).rglob("*.py"))


@pytest.mark.parametrize("package", [*NEUTRAL, "providers"])
def test_no_vendor_is_named(package):
    assert modules(package)
    lines = [(path.name, line) for path in modules(package) for line in path.read_text().splitlines()]
    assert [(name, line) for name, line in lines if VENDOR.search(line)] == []


@pytest.mark.parametrize("provider", PROVIDERS.values(), ids=PROVIDERS)
def test_each_vendor_has_its_folder_and_its_names_would_be_noticed(provider):
    assert type(provider).__module__ == f"batch_sentinel.providers.{provider.name}"
    assert VENDOR.search(provider.title)
    assert VENDOR.search(repr(provider.name))
