"""What callers give: a contract's inputs as text or JSON, and the arguments of the public functions."""

import functools
import inspect
import math
import os
import re
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, get_args, get_origin

import msgspec

from .errors import UsageError
from .model.answer import ACCEPTABLE
from .model.batch import canonical_endpoint
from .text import one_line

InputType = Literal["string", "integer", "number", "percent", "endpoint", "outcomes"]

_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]
_TYPES: dict[InputType, tuple[Any, str]] = {
    "string": (_Text, "text"),
    "endpoint": (_Text, "a path such as /v1/chat/completions"),
    "integer": (Annotated[int, msgspec.Meta(ge=0, le=2**53)], "a whole number"),
    "number": (Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)], "a number"),
    "percent": (Annotated[float, msgspec.Meta(ge=0, le=100)], "a number from 0 to 100, such as 0.5"),
    "outcomes": (list[str], f"any of {', '.join(ACCEPTABLE)}, separated by commas"),
}
P = ParamSpec("P")
T = TypeVar("T")
_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    os.PathLike: "a path",
    Mapping: "a dict",
}


def read_input(name: str, input_type: InputType, given: Any) -> Any:
    kind, wanted = _TYPES[input_type]
    complaint = UsageError(f"The input {name} must be {wanted}, not '{one_line(given, 60)}'.")
    if isinstance(given, str):
        given = re.findall(r"[^,\s]+", given) if input_type == "outcomes" else given.strip()
        given = given.removesuffix("%").rstrip() if input_type == "percent" else given
        given = f"0{given}" if input_type in ("number", "percent") and given.startswith(".") else given
    try:
        value = msgspec.convert(given, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        raise complaint from None
    if input_type == "outcomes" and not set(value) <= set(ACCEPTABLE):
        raise complaint
    return canonical_endpoint(value) if input_type == "endpoint" else value


def with_tolerance(inputs: Mapping[str, Any] | None, max_unusable_pct: Any, accept: Any) -> dict[str, Any]:
    """These two can be given by name, or among the inputs."""
    named = {"max_unusable_pct": max_unusable_pct, "accept": accept}
    named = {name: value for name, value in named.items() if value is not None}
    if twice := sorted(named.keys() & (inputs or {})):
        raise UsageError(f"The input {twice[0]} is given twice. Give it once.")
    return {**(inputs or {}), **named}


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Raises UsageError for an argument of the wrong type, and expands `~` in each path."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        bound = signature.bind(*arguments, **keywords)
        for name, value in bound.arguments.items():
            bound.arguments[name] = _read(name, value, signature.parameters[name].annotation)
        return function(*bound.args, **bound.kwargs)

    return call


def _read(name: str, value: Any, annotation: Any) -> Any:
    options = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    kinds = [get_origin(option) or option for option in options]
    if float in kinds and isinstance(value, Real) and not isinstance(value, bool):
        try:
            return float(value)
        except OverflowError:
            return math.nan  # Outside any limit.
    if not any(isinstance(value, kind) for kind in kinds):
        wanted = " or ".join(_NAMES.get(kind, f"a {kind.__name__}") for kind in kinds if kind is not NoneType)
        # The value is not shown, since it may be a key in the wrong place.
        raise UsageError(f"The argument {name} must be {wanted}, not {type(value).__name__}.")
    if isinstance(value, Mapping) and not all(isinstance(key, str) for key in value):
        raise UsageError(f"The keys of the argument {name} must be text.")
    return read_path(name, value) if os.PathLike in kinds and isinstance(value, str | os.PathLike) else value


def read_secrets(given: Mapping[str, str] | None) -> Mapping[str, str]:
    """The environment is not the argument's default value, because `help()` would print it."""
    if name := next((name for name, value in (given or {}).items() if not isinstance(value, str)), None):
        raise UsageError(f"The argument secrets must have text values, and {name} is not text.")
    return os.environ if given is None else given


def read_path(name: str, value: str | os.PathLike[str]) -> Path:
    if not (text := os.fsdecode(value)) or "\0" in text:
        raise UsageError(f"The argument {name} must be a path, and is empty or contains a null character.")
    return Path(os.path.expanduser(text))  # noqa: PTH111  # Path's own method raises for an unknown ~user.


def require_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.exists(each))  # noqa: PTH110
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UsageError(f"Cannot write to {folder}: {nearest} is not a folder that this user may write to.")
