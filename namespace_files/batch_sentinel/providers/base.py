"""What every provider supplies."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

import msgspec

from ..model.answer import Usage
from ..model.batch import BATCH_ID, Batch
from ..model.failures import ErrorReport, read_error
from ..model.lines import LineFormat
from .submission import SubmissionApi

if TYPE_CHECKING:  # Reconciling local files needs the providers, and should not wait for httpx to load.
    import httpx

    from ..transport.connection import Bookmark, Connection

Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
# There can be one for each line of the input, which would outgrow a receipt and a Kestra message.
MAX_ERRORS = 20
# A secret whose name ends in one of these is taken to hold a key, where a provider has keys.
KEY_ENDINGS = ("KEY", "TOKEN")


class Source(StrEnum):
    """What an evidence channel reads."""

    READBACK = "readback"
    NEUTRAL_BATCH = "neutral_batch"
    ERROR_FILE = "error_file"
    RESULTS = "results"
    EVENTS = "events"
    JOB = "job"


COMMON_CHANNELS = {"batch": Source.NEUTRAL_BATCH, "error_file": Source.ERROR_FILE, "results": Source.RESULTS}
NEUTRAL_CHANNELS = {"batch_readback": Source.READBACK, **COMMON_CHANNELS}


class Page(NamedTuple):
    items: list[Any]
    next_cursor: str | None


class Scope(NamedTuple):
    """A header that picks among the projects or workspaces of a key, and the SDK's variable for it."""

    header: str
    variable: str | None = None


class Billing(NamedTuple):
    """How a batch's prices follow from list prices, for the models whose batch prices genai-prices lacks."""

    seller: str = ""  # The provider's id in that library.
    discount_pct: int = 50
    discounted_models: str = ""  # A pattern, if only some have the discount.
    discounts_cache: bool = True  # If not, cached tokens cost as much as other input.
    by_batch_model: bool = False  # The batch's name for the model says more about the price than an answer's.


class Parts(NamedTuple):
    """The files that one name in a batch stands for."""

    files: list[str]
    overlap: bool = False  # A line may be repeated, and counts once.


class SignIn(NamedTuple):
    """Sign-in with a vendor's library. The provider's folder has `sign_in.py`, whose `CREDENTIALS` does it."""

    extra: str  # The extra that installs the library.
    package: str  # The library itself, as an argument of pip.
    telltale: str  # A pattern that its credentials contain, and no API key does.
    # For messages: what a secret holds, and the least that the account must be allowed.
    secret: str
    access: str
    access_to_submit: str
    access_to_cancel: str


class Provider(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    base_url: ClassVar[str]  # Empty where each account has its own.
    id_member: ClassVar[str] = "id"
    resource_prefix: ClassVar[str] = ""  # The prefix before the id in that field.
    # How its ids start, with "" for ids of no known form. This only narrows the search for a batch's account.
    id_prefixes: ClassVar[tuple[str, ...]] = ("",)
    channels: ClassVar[Mapping[str, Source]] = NEUTRAL_CHANNELS
    contracts: ClassVar[Mapping[str, str]]
    billing: ClassVar[Billing] = Billing()
    # How to check and submit request files, if we can.
    submission: ClassVar[SubmissionApi | None] = None
    # The flow that verifies its batches with a field for each thing that was submitted, if it has one.
    form: ClassVar[str | None] = None
    # The documented members of its batch object, as space-separated dotted paths, for linting contracts.
    readback_members: ClassVar[str]
    # Which of endpoint, model and metadata its batches show, and full_queue if each refusal leaves a failed batch.
    shows: ClassVar[frozenset[str]] = frozenset()
    # For how many days after a batch's end its results can be counted on, if the provider deletes them.
    keeps_results_days: ClassVar[int | None] = None
    lists_newest_first: ClassVar[bool] = False
    # Whether a completed batch without counts is usual, so that the sentinel should count its lines.
    may_omit_counts: ClassVar[bool] = False
    # If its result files lack lines, how many seconds to wait for one more file to appear beside them.
    shard_lag: ClassVar[float] = 0
    # Whether its counts are known to move while a batch runs, so that zero means that nothing has been done.
    counts_move: ClassVar[bool] = False
    # The fewest seconds between two polls of a batch, where the vendor asks for slow polling.
    shortest_poll: ClassVar[float] = 0
    # Whether its list can leave out the results that a batch holds inline.
    lists_in_brief: ClassVar[bool] = False
    # Whether a batch's input files can be downloaded.
    returns_input: ClassVar[bool] = True
    # The header that carries a key, if it is no bearer token.
    key_header: ClassVar[str | None] = None
    # Other headers that every call needs.
    fixed_headers: ClassVar[Mapping[str, str]] = {}
    # Keyed by the name of the account setting.
    scopes: ClassVar[Mapping[str, Scope]] = {}
    # The variables in which the vendor's SDK finds a bearer token, the path of a token's file, and more headers.
    token_variable: ClassVar[str | None] = None
    token_file_variable: ClassVar[str | None] = None
    headers_variable: ClassVar[str | None] = None
    sign_in: ClassVar[SignIn | None] = None

    @property
    def line_format(self) -> LineFormat:
        """Unless a class sets one, it is `FORMAT` in the `lines.py` of its folder."""
        found: LineFormat = self.module("lines").FORMAT
        return found

    def module(self, name: str) -> Any:
        """One in its folder. It is loaded on first use, so that users of other providers do not wait for it."""
        return import_module(f".{name}", type(self).__module__)

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def credential_variables(self) -> tuple[str | None, ...]:
        """The first one that is set is used, as in the vendor's SDK."""
        return self.token_file_variable, self.key_variable, self.token_variable

    @property
    def base_url_variables(self) -> tuple[str, ...]:
        """The first one that is set is used."""
        return (f"{self.name.upper()}_BASE_URL",)

    def api_url(self, given: str) -> str:
        """Converts an account's configured address to the API's base URL."""
        return given

    def uses_library(self, secret: str) -> bool:
        """Whether a secret with this value is for `sign_in`, and is no key."""
        return False

    def may_use_library(self, secret_name: str) -> bool:
        """For a deployment, which does not know the secret's value. An account with `identity` has no name."""
        return not secret_name.endswith(KEY_ENDINGS)

    def short_id(self, name: str) -> str:
        """The id in a batch's full name. An id stays as it is."""
        return name.removeprefix(self.resource_prefix)

    def reference(self, name: str) -> str:
        """What `retrieve` is given for an id or a full name."""
        return self.short_id(name)

    def read_refusal(self, headers: Mapping[str, str], body: bytes) -> ErrorReport:
        return read_error(json.loads(body))

    def id_in(self, item: Any) -> str | None:
        """The id of a listed item, even if the rest of it is malformed."""
        named = item.get(self.id_member) if isinstance(item, dict) else None
        found = self.short_id(named) if isinstance(named, str) else ""
        return found if BATCH_ID.fullmatch(found) else None

    def auth(self, key: str, *, bearer: bool = False) -> httpx.Auth:
        from ..transport.auth import HeaderAuth

        sign_in = {self.key_header: key} if self.key_header and not bearer else {"Authorization": f"Bearer {key}"}
        return HeaderAuth({**self.fixed_headers, **sign_in})

    @abstractmethod
    def page(self, connection: Connection, cursor: str | None) -> Page: ...

    @abstractmethod
    def retrieve(self, connection: Connection, batch_id: str) -> Any:
        """The batch in the provider's own shape, which contracts read and receipts keep: no prompt, no answer."""

    @abstractmethod
    def describe(self, readback: Any) -> Batch:
        """Raises ProviderError for a shape that cannot be trusted."""

    @abstractmethod
    def read_file(self, connection: Connection, file: str, bookmark: Bookmark | None = None) -> Iterator[bytes]:
        """One attempt at one of `parts_of` a file. Inline results ignore the bookmark."""

    def parts_of(self, connection: Connection, batch: Batch, file: str) -> Parts:
        """For a file that the batch names, which in a bucket can be a folder or a pattern."""
        return Parts([file])

    def usage_in(self, item: Any) -> Usage | None:
        """The tokens of a whole batch, if the list shows them."""
        return None

    def file_size(self, connection: Connection, file: str) -> int | None:
        return None


def levels_of(provider: str) -> dict[str, str]:
    """The usual ids of a provider's contracts."""
    endings = {"stopped": "results_ready", "succeeded": "all_requests_succeeded", "usable": "results_usable"}
    return {level: f"{provider}.batch.{ending}" for level, ending in endings.items()}


def with_path_of(usual: str, given: str) -> str:
    """Adds the usual path to a bare host, which some vendors' SDKs expect in the same variable."""
    return given if urlsplit(given).path.strip("/") else given.rstrip("/") + urlsplit(usual).path
