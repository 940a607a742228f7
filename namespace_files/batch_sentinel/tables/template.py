"""A request body whose strings take their values from a row. A cell is only ever a value, never a template."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any

import minijinja
import msgspec

from .. import documents
from ..documents import KeyPath, Members
from ..errors import TableError, UsageError
from ..text import one_line
from .columns import as_text, plain, texts
from .guards import (
    GLOBALS,
    TESTS,
    EmptyCellError,
    MixedTypesError,
    Null,
    as_written,
    guarded,
    in_tags,
    is_empty,
    words_in,
)
from .problems import Problems
from .source import Block, Source

_SYNTAX = re.compile(r"\{[{%#]")
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
_RAW = re.compile(r"(\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw)", re.DOTALL)
_OPTIONAL = re.compile(r"\bdefault\b|\bdefined\b|\bundefined\b|\|\s*d\b|\.get\(")
_KEY = re.compile(r"""\brow(?:\[|\.get\()\s*(?:"([^"\\]*)"|'([^'\\]*)')""")
_CAUSES = {
    "OutOfFuel": "takes too many steps. Shorten its loops.",
    "UndefinedError": "uses a column, field or item that this row does not have. Give a default, or test `is defined`.",
    "InvalidOperation": "cannot be evaluated for this row. A cell may be empty, zero, or text in place of a number.",
    "TooManyArguments": "does not take these arguments. Name them, as in truncate(length=80).",
    "UnknownFilter": "is not a filter of MiniJinja.",
    "UnknownMethod": "calls a method that MiniJinja lacks, or calls it on an empty cell.",
}
_NUMERIC = re.compile(r"max_\w*tokens|temperature|top_[pk]|seed|n|dimensions|\w+_penalty")
_ROW = "row"
_OWN_ROW = "__row__"  # The same, under a name that no column hides.
_FUEL = 1_000_000  # Instructions for one string of one row.


def read_template(template: Path | Mapping[str, Any]) -> Members:
    if isinstance(template, Path) and re.search(r"\n|\{\{|^\s*\{|: ", str(template)) and not os.path.exists(template):  # noqa: PTH110
        raise UsageError("The template must be the path of a file, not its text. In Python it may also be a dict.")
    try:
        if isinstance(template, Path):
            body = documents.parse_json_or_yaml(documents.read_text(template), str(template))
        else:
            body = documents.unplaced(dict(template), "The template")
        json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
    except UsageError as error:
        raise TableError(str(error)) from error
    except (TypeError, ValueError, RecursionError) as error:
        raise TableError(f"The template has a value that JSON does not allow: {one_line(error, 100)}.") from error
    if "body" in body or "params" in body or "request" in body or "modelInput" in body:
        raise TableError(f"{body.place}: this is a whole request line. A template is only the body, with its model.")
    return body


def _outside_raw(change: Callable[[str], str], text: str) -> str:
    return "".join(part if index % 2 else change(part) for index, part in enumerate(_RAW.split(text)))


class _Placeholders:
    """A string with only `{{ column }}` in it. Most are, and these are filled a column at a time."""

    def __init__(self, literals: list[str], names: list[str]) -> None:
        self._literals, self.names = literals, names

    def filled(self, block: Block, problems: Problems) -> Iterator[str]:
        parts: list[Any] = [repeat(self._literals[0])]
        for name, literal in zip(self.names, self._literals[1:], strict=True):
            for index in block.lacking(name):
                fix = """Add it, or give it a default in the template, as in {{ name | default("") }}."""
                problems.add(block.numbers[index], f"the column '{one_line(name, 60)}' is missing. {fix}")
            parts += [texts(block.values(name)), repeat(literal)]
        return map("".join, zip(*parts, strict=False))


def _cell(value: Any) -> Any:
    """Null is empty text, as in a CSV file."""
    return "" if value is None else _with_nulls_as(Null(), value)


def _with_nulls_as(null: Null | None, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_nulls_as(null, each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_with_nulls_as(null, each) for each in value]
    return null if value is None or isinstance(value, Null) else value


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    return default_value if is_empty(value) or (boolean and not value) else value


def _to_json(value: Any, indent: int | None = None, *, sort_keys: bool = False) -> str:
    return json.dumps(_with_nulls_as(None, value), ensure_ascii=False, indent=indent, sort_keys=sort_keys)


class _Jinja:
    """The engine has no loader and gets only JSON values, so a template can reach nothing but its row."""

    def __init__(self, text: str, place: str, source: Source) -> None:
        self._place, self._source = place, source
        self._engine = minijinja.Environment(
            undefined_behavior="strict",
            fuel=_FUEL,
            keep_trailing_newline=True,
            finalizer=lambda value: as_text(_with_nulls_as(None, value)),
            debug=False,
            globals=GLOBALS,
            tests=TESTS | {"none": is_empty},
            filters={"default": _default, "d": _default, "tojson": _to_json},
        )
        self.unknown: set[str] = set()
        self._text = _outside_raw(self._with_exact_keys, self._with_odd_names(text))
        self._engine.add_template("text", self._text)  # A syntax error is found in what the user wrote.
        # MiniJinja's own list lacks a variable that is only sliced or set from itself, and has one set in two branches.
        words = [word for part in _RAW.split(self._text)[::2] for word in words_in(part)]
        defined = {name for keyword, name in pairwise(words) if keyword in ("set", "macro")}
        used = self._engine.undeclared_variables_in_template("text") - defined
        used |= {word for word in words if word.isidentifier() and (word in (_ROW, _OWN_ROW) or source.find(word))}
        self._text = _outside_raw(guarded, self._text)
        self._engine.add_template("text", self._text)
        self._whole = {_ROW, _OWN_ROW} & used - {*source.names}
        # The column of each variable.
        self.names = {name: name for name in source.names if self._whole}
        self.names |= {name: column for name in used - self._whole if (column := source.find(name))}
        self.unknown |= used - {*self.names, *self._whole, *self._engine.globals}

    def _with_exact_keys(self, text: str) -> str:
        """In `row["…"]` too, the case of a name does not matter."""

        def exact(found: re.Match[str]) -> str:
            name = found[1] or found[2] or ""
            if (column := self._source.find(name)) is None:
                self.unknown.add(name)
            return found[0][: -len(name) - 2] + json.dumps(column or name, ensure_ascii=False)

        is_a_column = _ROW in self._source.names or re.search(rf"\b(?:for|set)\s+{_ROW}\b", text)
        return text if is_a_column else in_tags(partial(_KEY.sub, exact), text)

    def _with_odd_names(self, text: str) -> str:
        """Lets `{{ Review text }}` name a column here too."""

        def by_key(found: re.Match[str]) -> str:
            column = None if found[1].isidentifier() and found[1].isascii() else self._source.find(found[1])
            return f"{{{{ {_OWN_ROW}[{json.dumps(column, ensure_ascii=False)}] }}}}" if column else found[0]

        return _outside_raw(lambda part: _PLACEHOLDER.sub(by_key, part), text)

    def filled(self, block: Block, problems: Problems) -> Iterator[str]:
        rows: list[dict[str, Any]] = [{} for _ in block.numbers]
        for name, column in self.names.items():
            for row, value in zip(rows, block.values(column), strict=True):
                row[name] = value if type(value) is str else _cell(plain(value))
            for index in block.lacking(column):
                del rows[index][name]
        for number, row in zip(block.numbers, rows, strict=True):
            try:
                yield self._engine.render_template("text", **row | dict.fromkeys(self._whole, row))
            except MixedTypesError as error:
                problems.add(number, f"{self._place}: {error}")
                problems.refuse()
            except (minijinja.TemplateError, EmptyCellError, TypeError) as error:
                problems.add(number, f"{self._place}: {self._cause(error)}")
                yield ""

    def _cause(self, error: Exception) -> str:
        """Without the engine's own detail, which may quote a cell."""
        if not isinstance(error, minijinja.TemplateError):
            return str(error) if isinstance(error, EmptyCellError) else "a filter or a test is given wrong arguments."
        code = self._text.encode()[slice(*error.range)].decode(errors="replace") if error.range else ""
        if code in ("int", "float") and error.kind == "InvalidOperation":
            return f"'{code}' is given a cell that is empty or no number. Correct it, or give a fallback: {code}(0)."
        where = f"'{one_line(as_written(code), 60)}'" if code and error.kind != "OutOfFuel" else "it"
        return f"{where} {_CAUSES.get(error.kind, f'cannot be evaluated for this row ({error.kind}).')}"


class Template:
    def __init__(self, body: Members, source: Source) -> None:
        self._body, self._source, self._faults = body, source, list[str]()
        self.strings: dict[str, _Placeholders | _Jinja] = {}  # By their text.
        self.absent: set[str] = set()  # Columns that it allows for, and that no row has.
        self._compile(body, [])
        for name in (name for name, value in body.items() if _NUMERIC.fullmatch(str(name)) and type(value) is str):
            place = documents.locate(body, [name])
            self._faults.append(f"{place}: {name} must be a number without quotes. It cannot come from a column.")
        if not (self._faults or any(each.names for each in self.strings.values())):
            example = f"{{{{ {one_line(source.names[-1], 40)} }}}}"
            self._faults.append(f"{body.place}: it uses no column, so all requests would be the same. Write {example}.")
        if self._faults:
            raise TableError("\n".join(self._faults))

    def _compile(self, value: Any, path: KeyPath) -> None:
        if isinstance(value, dict | list | tuple):
            for step, each in value.items() if isinstance(value, dict) else enumerate(value):
                self._compile(each, [*path, step])
        elif isinstance(value, str) and _SYNTAX.search(value) and value not in self.strings:
            pieces = _PLACEHOLDER.split(value)
            literals, names = pieces[::2], list(filter(None, map(self._source.find, pieces[1::2])))
            if len(names) == len(literals) - 1 and not any(map(_SYNTAX.search, literals)):
                self.strings[value] = _Placeholders(literals, names)
            else:
                self._compile_jinja(value, pieces[1::2], documents.locate(self._body, path))

    def _compile_jinja(self, text: str, placeholders: list[str], place: str) -> None:
        names = self._source.names
        try:
            compiled = self.strings[text] = _Jinja(text, place, self._source)
        except minijinja.TemplateError as error:
            meant = [name for name in placeholders if name not in names and re.fullmatch(r"\w+( \w+)+", name)]
            fix = "To send {{, {% or {# as it is, put it between {% raw %} and {% endraw %}."
            if odd := next((name for name in names if not name.isidentifier() and name in text), None):
                fix = f"Inside an expression, write that column as row[{one_line(json.dumps(odd), 60)}]."
            cause = self._source.no_column(meant[0]) if meant else f"{one_line(error.detail or error.kind)}. {fix}"
            self._faults.append(f"{place}: {cause}")
            return
        # Where a template allows for a missing column, only rendering it can tell.
        certain = compiled.unknown & {*placeholders} if _OPTIONAL.search(text) else compiled.unknown
        self._faults += [f"{place}: {self._source.no_column(name)}" for name in sorted(certain)]
        self.absent |= compiled.unknown


class Lines:
    """A request line as JSON text with gaps, so that what every row shares is encoded once."""

    def __init__(self, request: Any, id_marker: str, template: Template) -> None:
        self._id_marker, self._strings = id_marker, template.strings
        self._gaps: list[str] = []
        self.blank_rows, self.first_blank = 0, 0  # Rows for which a string has only white space.
        # No JSON text has a raw NUL.
        self._pattern = self._encoded(request).replace(b"%", b"%%").replace(b"\0", b"%b") + b"\n"

    def _encoded(self, value: Any) -> bytes:
        if isinstance(value, dict):
            members = (msgspec.json.encode(str(name)) + b":" + self._encoded(each) for name, each in value.items())
            return b"{%b}" % b",".join(members)
        if isinstance(value, list | tuple):
            return b"[%b]" % b",".join(map(self._encoded, value))
        if isinstance(value, str) and (value == self._id_marker or value in self._strings):
            self._gaps.append(value)
            return b"\0"
        return msgspec.json.encode(value)

    @property
    def shared_bytes(self) -> int:
        return len(self._pattern) + sum(map(len, self._gaps))

    def of(self, block: Block, ids: Sequence[str], problems: Problems) -> list[bytes]:
        filled, blank = {}, set[int]()
        for gap in dict.fromkeys(self._gaps):
            values = ids if gap == self._id_marker else list(self._strings[gap].filled(block, problems))
            if not all(map(str.strip, values)):
                blank.update(number for number, each in zip(block.numbers, values, strict=True) if not each.strip())
            filled[gap] = list(map(msgspec.json.encode, values))
        self.blank_rows, self.first_blank = self.blank_rows + len(blank), self.first_blank or min(blank, default=0)
        return list(map(self._pattern.__mod__, zip(*map(filled.__getitem__, self._gaps), strict=True)))
