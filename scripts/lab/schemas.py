"""JSON Schemas for editors, made from the types. `python -m lab.schemas` writes them to schemas/."""

import json
from typing import Any

import msgspec

from batch_sentinel import shipped
from batch_sentinel.providers import PROVIDERS
from batch_sentinel.rules.contract import Contract
from batch_sentinel.rules.health import HealthFile
from batch_sentinel.rules.jobs import ANY_PROVIDER
from batch_sentinel.rules.operators import OPERATORS
from batch_sentinel.settings import SECRET_NAME, Settings

FOLDER = shipped.ROOT / "schemas"
_NAMES = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
_HINTS = {
    "operator": {"enum": list(OPERATORS)},
    "provider": {"enum": list(PROVIDERS)},
    "secret": {"pattern": f"^{SECRET_NAME.pattern}$", "description": "The name of a secret, never its value."},
    "path": {"description": "jq, starting from $observed."},
    "expected": {"description": "A value, or jq if it starts with a dollar."},
}


def generated() -> dict[str, str]:
    """By file name."""
    schemas = {
        "settings": _schema(Settings),
        "contract": _as_overlay(_schema(Contract), "Contract", ["extends", "without"]),
        "health": _as_overlay(_schema(HealthFile), "HealthFile", ["without"]),
    }
    schemas["contract"]["$defs"]["Contract"]["properties"]["provider"]["enum"] = [*PROVIDERS, ANY_PROVIDER]
    # Python's \Z is the $ of JavaScript, whose patterns JSON Schema has.
    return {f"{name}.json": json.dumps(each, indent=2).replace(r"\\Z", "$") + "\n" for name, each in schemas.items()}


def _schema(kind: type) -> dict[str, Any]:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(kind)}
    for definition in schema["$defs"].values():
        for name in definition["properties"].keys() & _HINTS.keys():
            definition["properties"][name] |= _HINTS[name]
    return schema


def _as_overlay(schema: dict[str, Any], root: str, members: list[str]) -> dict[str, Any]:
    """A file that builds on another may leave out any member."""
    for definition in schema["$defs"].values():
        definition["required"] = [name for name in definition["required"] if name in ("format", "id")]
    schema["$defs"][root]["properties"] |= dict.fromkeys(members, _NAMES)
    return schema


if __name__ == "__main__":
    for name, text in generated().items():
        (FOLDER / name).write_text(text)
