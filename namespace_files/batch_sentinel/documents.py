"""The YAML files that people write, read so that every error can name a file and a line."""

import copy
import json
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from .errors import UsageError
from .text import near_miss, one_line

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 40
_MOST_COMPLAINTS = 10
_AMBIGUOUS = re.compile(r"yes|no|on|off|\d+e[-+]?\d+|0\d+|\d+(:[0-5]\d)+", re.IGNORECASE)

T = TypeVar("T")
KeyPath = Sequence[str | int]
Problems = Iterator[tuple[KeyPath, str]]


class Members(dict[str, Any]):
    """A mapping that knows where it and each of its keys were written."""

    def __init__(self, place: str) -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, str] = {}


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8, not UTF-16 or ANSI.") from error
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"{path} is larger than the limit of {MAX_CHARACTERS:,} characters.")
    return text


def load(path: Path) -> Members:
    return parse(read_text(path), str(path))


def parse(text: str, name: str) -> Members:
    try:
        _refuse_aliases_and_depth(text, name)
        loader = yaml.CSafeLoader(text)
        node = loader.get_single_node()
        if not isinstance(node, yaml.MappingNode):
            raise UsageError(f"{name} must contain keys and values, as in 'version: 1'.")
        document: Members = _build(loader, node, name)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tab = " Indent with spaces, not tabs." if "\t" in "".join(text.split("\n")[line - 1 : line]) else ""
        raise UsageError(f"{name}:{line}: this is not valid YAML: {error.problem}.{tab}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{name} is not valid YAML: {one_line(error)}.") from error
    return document


def parse_json_or_yaml(text: str, name: str) -> Members:
    """For a document that stands for JSON. YAML would read its 1e-3 as text, and refuse its tabs and some escapes."""
    if not text.strip():
        raise UsageError(f"{name} is empty.")
    if not (text.lstrip().startswith("{") or name.lower().endswith(".json")):
        return _unambiguous(text, name)

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            if key in members:
                raise UsageError(f"{name}: the key '{one_line(key)}' is repeated.")
            members[key] = value
        return members

    try:
        document = json.loads(text, object_pairs_hook=distinct)
    except json.JSONDecodeError as error:
        if name.lower().endswith((".yaml", ".yml")):
            return _unambiguous(text, name)
        fix = " A placeholder must be inside quotes." if "{{" in text[max(error.pos - 1, 0) : error.pos + 2] else ""
        raise UsageError(f"{name}:{error.lineno}: this is not valid JSON: {error.msg}.{fix}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not valid JSON: {one_line(error, 100)}.") from None
    if not isinstance(document, dict):
        raise UsageError(f"{name} must be one JSON object.")
    return unplaced(document, name)


def _unambiguous(text: str, name: str) -> Members:
    document = parse(text, name)
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        if isinstance(event, yaml.ScalarEvent) and not event.style and _AMBIGUOUS.fullmatch(event.value):
            line = event.start_mark.line + 1 if event.start_mark else 1
            fix = "Put it in quotes if it is text. Otherwise write true, false, or a number such as 0.001."
            raise UsageError(f"{name}:{line}: versions of YAML read {event.value} differently. {fix}")
    return document


def unplaced(data: dict[str, Any], name: str) -> Members:
    """A document that did not come from a file, and so has no line numbers."""
    document = Members(name)
    document.update(data)
    return document


def _refuse_aliases_and_depth(text: str, name: str) -> None:
    depth = 0
    for event in yaml.parse(text, Loader=yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        place = f"{name}:{event.start_mark.line + 1}" if event.start_mark else name
        # Kestra reads the settings too, and takes an alias for its own name.
        if isinstance(event, yaml.AliasEvent):
            raise UsageError(f"{place}: YAML aliases are not supported. Write the value out.")
        if depth > MAX_DEPTH:
            raise UsageError(f"{place}: this nests deeper than {MAX_DEPTH} levels.")


def _build(loader: yaml.CSafeLoader, node: yaml.Node, name: str) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_build(loader, item, name) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        # A time stays text: its precision matters, and JSON has no other form for it.
        return node.value if node.tag.endswith(":timestamp") else loader.construct_object(node)
    members = Members(f"{name}:{node.start_mark.line + 1}")
    for key, value in node.value:
        place = f"{name}:{key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise UsageError(f"{place}: a key must be plain text. Quote a value that starts with a brace.")
        if key.value in members:
            raise UsageError(f"{place}: the key '{one_line(key.value)}' is repeated.")
        members[key.value], members.places[key.value] = _build(loader, value, name), place
    return members


def locate(document: Members, path: KeyPath) -> str:
    """Such as `rules.yaml:12: conditions[is_ours].operator`."""
    place, dotted = document.place, ""
    value: Any = document
    for step in path:
        if isinstance(value, Members):
            place = value.places.get(str(step), place)
        try:
            value = value[step]
        except (LookupError, TypeError):
            value = None
        if isinstance(step, int) and isinstance(value, Members):
            # By its id, since its number would count the entries of the files that this one extends.
            place, dotted = value.place, f"{dotted}[{one_line(value.get('id', step), 100)}]"
        else:
            dotted += f"[{step}]" if isinstance(step, int) else f".{one_line(step, 60)}"
    return f"{place}: {dotted.lstrip('.')}" if path else place


def refuse(document: Members, problems: Problems) -> None:
    """Raises one error that lists every problem, if there is any."""
    if lines := [f"{locate(document, path)}: {problem}" for path, problem in problems]:
        raise UsageError("\n".join(lines))


def convert(document: Members, kind: type[T]) -> T:
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise UsageError("\n".join(islice(_complaints(copy.deepcopy(document), kind), _MOST_COMPLAINTS))) from error


def _complaints(document: Members, kind: type) -> Iterator[str]:
    """msgspec stops at its first error. After an unknown key it can go on, once that key is taken out."""
    while True:
        try:
            msgspec.convert(document, kind)
            return
        except msgspec.ValidationError as error:
            problem, _, where = str(error).partition(" - at `$")
            path = _path_of(copy.deepcopy(document), kind, where, str(error))
        if not (unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL)):
            problem = re.sub(r"Object missing required field `(.*)`", r"the key '\1' is missing. Add it", problem)
            yield f"{locate(document, path)}: {one_line(problem)}."
            return
        meant = near_miss(unknown[1], _keys_at(inspect.type_info(kind), path))
        hint = f"Did you mean '{meant}'?" if meant else "Correct or remove it."
        yield f"{locate(document, [*path, unknown[1]])}: this key is unknown. {hint}"
        del reduce(getitem, path, document)[unknown[1]]  # type: ignore[arg-type]


def _keys_at(kind: object, path: KeyPath) -> list[str]:
    if isinstance(kind, inspect.UnionType | inspect.Metadata):
        options = kind.types if isinstance(kind, inspect.UnionType) else (kind.type,)
        return [key for each in options for key in _keys_at(each, path)]
    fields = {field.encode_name: field.type for field in getattr(kind, "fields", ())}
    items = getattr(kind, "value_type", None) or getattr(kind, "item_type", None)
    return _keys_at(fields.get(path[0], items), path[1:]) if path else list(fields)


def _path_of(document: Members, kind: type, where: str, complaint: str) -> list[str | int]:
    path: list[str | int] = []
    value: Any = document
    for name, index in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)]", where):
        path.append(_key_behind(complaint, document, kind, value) if index == "..." else name or int(index))
        value = value[path[-1]]
    return path


def _key_behind(complaint: str, document: Members, kind: type, mapping: Members) -> str:
    """msgspec writes any key of a mapping as `[...]`. The faulty key is the one that gives the same error alone."""
    entries = dict(mapping)
    for key, value in entries.items():
        mapping.clear()
        mapping[key] = value
        try:
            msgspec.convert(document, kind)
        except msgspec.ValidationError as error:
            if str(error) == complaint:
                break
    return key
