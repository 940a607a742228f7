"""What a provider supplies so that files can be checked for it and submitted to it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol
from urllib.parse import urlsplit

from ..model.decoding import listed, member
from ..model.failures import ErrorReport
from ..model.schemas import subschemas

if TYPE_CHECKING:
    from ..transport.connection import Connection

Json = dict[str, Any]
LineProblems = Iterator[tuple[str, str]]  # A code and a message. Neither may quote a prompt.

# A provider may take minutes to answer once it has hundreds of megabytes.
WRITE_TIMEOUT = (10, 600, 600, 10)  # connect, read, write, pool

# The members that hold a prompt or a label. Lines that differ only in these get the same result from every check.
FREE_TEXTS = frozenset(
    {"content", "text", "input", "inputs", "inputText", "prompt", "system", "instructions", "title"}
    | {"url", "image_url", "data", "file_data", "file_id", "fileUri", "file_uri", "user", "user_id", "prompt_cache_key"}
)
_SCHEMA_TYPES = ("object", "array", "string", "number", "integer", "boolean")
NO_CONTENT = "invalid_message", "A user message has no content. Fill it in, or leave the request out."


def misplaced(parameters: Json, instead: Mapping[str, str]) -> LineProblems:
    """Parameters that are known to belong elsewhere. An unknown one is for the provider to judge."""
    for name, fix in instead.items():
        if parameters.get(name) is not None:
            yield "unsupported_parameter", f"This endpoint does not accept {name}. {fix}"


def objects_in(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def check_messages(messages: list[Any], forms: Mapping[str, str]) -> LineProblems:
    """`forms` has, for each type of content part that another API uses, the form that this one takes."""
    for message in messages:
        if not isinstance(member(message, "role"), str):
            yield "invalid_message", 'Each message must be an object with a role, as in {"role":"user","content":…}.'
        elif isinstance(content := message.get("content"), dict | int | float):
            yield "invalid_message", "A message's content must be text or a list of parts."
        elif content is None and message["role"] == "user":
            yield NO_CONTENT
        elif isinstance(content, list):
            for part in content:
                if not isinstance(part, dict):
                    yield "invalid_content_part", "Each part of a message's content must be an object with a type."
                elif isinstance(kind := part.get("type"), str) and kind in forms:
                    yield "invalid_content_part", f"A part of type {kind} belongs to another API. Write {forms[kind]}."


def check_strict(holder: object, name: str, *, all_required: bool) -> LineProblems:
    """The schema under `name` in a format or a tool, if that is marked as strict."""
    for schema in subschemas(member(holder, name)) if member(holder, "strict") is True else ():
        if schema.get("type") != "object" and "object" not in listed(schema.get("type")):
            continue
        if schema.get("additionalProperties") is not False:
            yield "invalid_schema", 'Each object in a strict schema needs "additionalProperties":false.'
            return
        names = schema.get("properties") if all_required else None
        if isinstance(names, dict) and names.keys() - map(str, listed(schema.get("required"))):
            yield "invalid_schema", "A strict schema must list every property in required. Let an optional one be null."
            return


def is_bare_schema(wanted: object) -> bool:
    """A schema where the object that wraps it should be."""
    kind = member(wanted, "type")
    return kind in _SCHEMA_TYPES or (kind is None and member(wanted, "properties") is not None)


class Upload(Protocol):
    """A request file that passed preflight."""

    @property
    def size(self) -> int: ...

    @property
    def digest(self) -> str: ...

    @property
    def endpoint(self) -> str | None: ...

    @property
    def model(self) -> str | None:
        """None where a batch may mix models. Where `model_on_batch`, it is always set."""

    def blocks(self) -> Iterator[bytes]:
        """Whole lines, each ended by LF."""


class Traits(NamedTuple):
    """What decides which requests can share a batch. A value that is invalid, or may differ within a batch, is None."""

    model: str | None = None
    endpoint: str | None = None
    inputs: int = 0  # Towards `max_inputs`.
    longest_text: int | None = None  # `check` accepts any text of up to this many characters.


class SubmissionApi(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    line_shape: ClassVar[str]
    parameters_member: ClassVar[str]
    id_member: ClassVar[str] = "custom_id"
    # What an id must match in full, and that rule in words.
    id_rule: ClassVar[tuple[str, str] | None] = None
    min_requests: ClassVar[int] = 1
    max_requests: ClassVar[int]
    max_bytes: ClassVar[int]
    max_inputs: ClassVar[int | None] = None  # Of embeddings.
    max_line_bytes: ClassVar[int | None] = None
    # Whether `describe` gives back the metadata that `create` was given, from pairs or from a name (model/names.py).
    has_metadata: ClassVar[bool]
    longest_metadata_name: ClassVar[int] = 64
    # Whether the create call names the model, so that lines need not. The caller's is then put into the `parameters`
    # that `check` and `traits` get, as "model". Preflight reports a missing one, and sets it in the traits.
    model_on_batch: ClassVar[bool] = False
    # Whether an upload of the same bytes gets the same id, which then belongs to several batches.
    reuses_files: ClassVar[bool] = False
    # The account settings that only submitting needs.
    needed_settings: ClassVar[tuple[str, ...]] = ()
    # Whether its queue is limited by the number of batches, so that smaller ones would not help.
    limits_batches: ClassVar[bool] = False
    # The vendor's own hosts, if it reads the file only after the create call. A compatible server may do so in it.
    validates_later_at: ClassVar[tuple[str, ...]] = ()
    # Parameters of its own that shape an answer and hold no prompt, at any of the first levels. Outlines keep them.
    shaping_members: ClassVar[frozenset[str]] = frozenset()

    def for_line(self, request: Json) -> SubmissionApi:
        """The rules for a file that starts with this line, where model families differ in their ids or limits."""
        return self

    def recognises(self, request: Json, parameters: Json) -> bool:
        """Whether the line is for this provider, and not for the first that has the same `parameters_member`.

        This picks the rules for a preflight that names no provider. It never picks an account.
        """
        return False

    def model_name(self, given: str) -> str:
        """One spelling for each model."""
        return given

    @abstractmethod
    def check(self, request: Json, parameters: Json) -> LineProblems:
        """Of a text under one of the names in FREE_TEXTS, it may ask only whether that is empty or too long."""

    def traits(self, request: Json, parameters: Json) -> Traits:
        return Traits()

    @abstractmethod
    def shapes_its_answer(self, parameters: Json) -> bool:
        """Whether the request has a schema or a tool."""

    @abstractmethod
    def token_limit_at(self, request: Json, parameters: Json) -> tuple[str, ...] | None:
        """The path in the parameters to the limit on the answer's tokens, whether or not it is set."""

    def upload(self, connection: Connection, file: Upload) -> str | None:
        """Returns the file's id, if the provider needs an upload before the batch is created. This starts no work."""
        return None

    @abstractmethod
    def create(self, connection: Connection, file: Upload, file_id: str | None, metadata: dict[str, str]) -> Any:
        """The one call that costs money. Returns what `describe` reads. An HTTP 4xx must prove that it made nothing."""

    def may_quote_requests(self, base_url: str, *, in_upload: bool) -> bool:
        """Whether an error of the upload, or else of the create call, can repeat a prompt."""
        return in_upload or not f".{urlsplit(base_url).hostname}".endswith(self.validates_later_at)

    def means_full_queue(self, status: int, report: ErrorReport) -> bool:
        """For a refusal of `create` whose words do not say so."""
        return False

    def discard(self, connection: Connection, file_id: str) -> None:
        """Deletes an upload whose batch was refused, where such files would fill the account's storage."""
        return

    @abstractmethod
    def cancel(self, connection: Connection, batch_id: str) -> None: ...


class _OnDemand:
    def __init__(self, package: str, name: str) -> None:
        self._package, self._name = package, name

    @cached_property
    def _loaded(self) -> object:
        return getattr(import_module(".submission", self._package), self._name)()

    def __get__(self, *_: object) -> object:
        return self._loaded


def on_demand(package: str, name: str) -> Any:
    """For `Provider.submission`: that class of the package's submission.py, which only its users wait for."""
    return _OnDemand(package, name)


def post_once(connection: Connection, path: str, **options: Any) -> Any:
    """Following a redirect would be a second POST."""
    return connection.request_json("POST", path, follow_redirects=False, timeout=WRITE_TIMEOUT, **options)
