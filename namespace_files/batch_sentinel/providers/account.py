"""One credential at one provider."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ..clock import Clock
from ..errors import Failure, ProviderError, UsageError
from ..model.batch import read_batch_id
from ..model.failures import Cause
from ..transport.connection import Cloud, Connection, RefusalError
from .base import KEY_ENDINGS, Provider, SignIn
from .cloud import CloudProvider
from .keys import NotAKeyError, require_plain_key

if TYPE_CHECKING:
    from ..transport.credentials import Credentials

# What a failed call was for. Only the last two name a batch.
Purpose = Literal["list", "read", "cancel"]

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NAMES_A_HEADER = re.compile("header|workspace|project|organi[sz]ation|beta", re.IGNORECASE)
_FIX_BY_CAUSE = {
    Cause.RATE_LIMIT: "Wait for the rate limit to clear. If this keeps happening, call {title} less often.",
    Cause.QUEUE_FULL: "Wait for other batches of this account to finish.",
    Cause.OUT_OF_CREDIT: "Top up this {title} account, or raise its spend limit.",
}


class MissingExtraError(ProviderError):
    """A failure of one account, so that the others are still read."""

    def __init__(self, package: str, cause: ImportError) -> None:
        super().__init__(Failure.KEY_MISSING, f"The library that signs in to this account is not installed ({cause})")
        self.package = package


@dataclass(frozen=True)
class Header:
    """A header that is sent with every call to an account."""

    name: str = field(repr=False)  # In a variable that is written wrongly, even this may be part of a secret.
    value: str = field(repr=False)
    variable: str | None = None  # Where it came from, if not from the settings. Errors never show such a value.
    is_key: bool = False  # It is masked in replies too.

    @property
    def can_be_sent(self) -> bool:
        """An HTTP library would reject an invalid header, and quote it in its error."""
        return bool(HEADER_NAME.fullmatch(self.name) and self.value.isascii() and self.value.isprintable())


@dataclass(frozen=True, kw_only=True)
class Account:
    name: str
    provider: Provider
    base_url: str
    secret_name: str
    key: str = field(repr=False)
    bearer: bool = False
    headers: tuple[Header, ...] = ()
    sends_events: bool = False
    identity: bool = False  # It signs in by the vendor's default chain, and has no key.
    cloud: Cloud = Cloud()  # noqa: RUF009

    @property
    def address(self) -> str:
        """Where its batches are. Two accounts of a cloud can have the same base URL, and differ in this."""
        owner = self.provider.owner_of(self.cloud) if isinstance(self.provider, CloudProvider) else ""
        return f"{self.base_url.rstrip('/')} {owner}".strip()

    @property
    def sign_in(self) -> SignIn | None:
        """Set if it signs in with the vendor's library."""
        return self.provider.sign_in if self.identity or self.provider.uses_library(self.key) else None

    def connect(self, clock: Clock, *, deadline: float | None = None, patience: float = 0) -> Connection:
        """No call outlasts `deadline`, a time on `clock`, unless it makes real progress every `patience` seconds."""
        if not self.base_url:
            raise ProviderError(Failure.KEY_MISSING, f"{self.secret_name} is set, but its endpoint is not")
        credentials, key = self._credentials, self._current_key()
        if not credentials:
            require_plain_key(key, self.secret_name, self.provider.name)
        given = [*([] if credentials else [Header("key", key, self.secret_name, is_key=True)]), *self.headers]
        for header in given:
            if not header.value:
                raise ProviderError(Failure.KEY_MISSING, f"{header.variable} is empty or not set")
            if not header.can_be_sent:
                what = "header" if header in self.headers else "key"
                raise ProviderError(Failure.KEY_REJECTED, f"{header.variable} has characters not allowed in a {what}")
        connection = Connection(
            self.base_url,
            credentials.auth() if credentials else self.provider.auth(key, bearer=self.bearer),
            clock,
            headers={header.name: header.value for header in self.headers},
            # A reply may quote a credential without its scheme.
            keys=[re.sub("(?i)^(bearer|basic) ", "", header.value) for header in given if header.is_key],
            hidden=[header.value for header in given if header.variable],
            minted=credentials.secrets if credentials else (),
            error_reader=self.provider.read_refusal,
            deadline=deadline,
            patience=patience,
        )
        if isinstance(self.provider, CloudProvider):
            connection.cloud = self.cloud
            connection.storage = self.provider.module("storage").STORAGE(connection, credentials)
        return connection

    @cached_property
    def _credentials(self) -> "Credentials | None":
        if not (sign_in := self.sign_in):
            return None
        from ..transport.credentials import read_document

        if not (self.key or self.identity):  # Never the default chain, which could be another account's.
            raise ProviderError(Failure.KEY_MISSING, f"{self.secret_name} is empty or not set")
        document = None if self.identity else read_document(self.key, self.secret_name)
        try:
            kind = self.provider.module("sign_in").CREDENTIALS
        except ImportError as error:
            raise MissingExtraError(sign_in.package, error) from None
        credentials: Credentials = kind(document, self)
        return credentials

    def _current_key(self) -> str:
        """A token's file is read for each connection, since it is rotated during a long wait."""
        if not self.key or self.secret_name != self.provider.token_file_variable:
            return self.key
        try:
            return Path(self.key).read_text(errors="replace").strip().removeprefix("Bearer ")
        except OSError as error:
            unread = f"The file that {self.secret_name} names cannot be read: {error.strerror}"
            raise ProviderError(Failure.KEY_MISSING, unread) from None

    def own_id(self, text: str) -> str:
        """Converts a batch id from the user to the form that this account's provider uses."""
        return read_batch_id(self.provider.short_id(read_batch_id(text)))

    def reference(self, text: str) -> str:
        """For `retrieve`. Unlike the id, it keeps a full name that says whose batch it is."""
        return read_batch_id(self.provider.reference(read_batch_id(text)))

    def could_own(self, id_prefix: str) -> bool:
        """A custom base URL may be a compatible server, whose ids can have any form."""
        return id_prefix in self.provider.id_prefixes or (not id_prefix and self.base_url != self.provider.base_url)

    def fix_for(self, problem: ProviderError | Failure, purpose: Purpose = "list") -> str:
        """What to do about a failed call to this account. The error itself gives a more exact fix than its kind."""
        title, failure = self.provider.title, problem if isinstance(problem, Failure) else problem.failure
        if not self.base_url:
            return f"Set {self.provider.base_url_variables[-1]}, or unset {self.secret_name}."
        wrong = [header.variable for header in self.headers if not (header.value and header.can_be_sent)]
        if (self.key or self.identity) and wrong:
            return f"Set {wrong[0]}, which the account {self.name} sends as a header, to plain ASCII text."
        if isinstance(problem, MissingExtraError):
            return self._how_to_install(problem.package)
        if isinstance(problem, NotAKeyError):
            return problem.fix
        refusal = _refusal_behind(problem)
        if self.sign_in and (fix := self._fix_for_sign_in(self.sign_in, failure, purpose, answered=bool(refusal))):
            return fix
        if refusal and refusal.cause in _FIX_BY_CAUSE and failure in (Failure.UNAVAILABLE, Failure.REFUSED):
            return _FIX_BY_CAUSE[refusal.cause].format(title=title)
        task = "cancel batches" if purpose == "cancel" else "read batches and files"
        the_id = "" if purpose == "list" else "the id, "
        fix = {
            Failure.KEY_MISSING: f"Set {self.secret_name} to a key for this {title} account.",
            Failure.KEY_REJECTED: f"Set {self.secret_name} to a valid {title} key that can {task}.",
            Failure.NOT_FOUND: (
                f"Check {the_id}the project or workspace of {self.secret_name}, and the base URL, {self.base_url}."
            ),
            Failure.REFUSED: "Fix the problem that the error describes. Waiting will not help.",
            Failure.UNAVAILABLE: f"Check {title}'s status and the network path to {self.base_url}.",
            Failure.UNREADABLE: f"Check that {self.base_url} is the API's base URL, and that a proxy is not answering.",
        }[failure]
        about_headers = problem is Failure.REFUSED or (refusal and _NAMES_A_HEADER.search(str(refusal)))
        return f"{fix} {self._how_to_set_headers()}" if about_headers else fix

    def _fix_for_sign_in(self, sign_in: SignIn, failure: Failure, purpose: Purpose, *, answered: bool) -> str | None:
        """If the provider `answered`, the secret has the right form."""
        who = "the identity of this machine" if self.identity else f"the identity in {self.secret_name}"
        if failure is Failure.NOT_FOUND and purpose == "list":
            places = self.provider.required_settings if isinstance(self.provider, CloudProvider) else ("base_url",)
            named = " and ".join(f"`{place}`" for place in places)
            return f"Check the {named} of the account {self.name}. Its address is {self.base_url}."
        if failure is Failure.NOT_FOUND:
            return f"Check the id, and that it belongs to {who} at {self.base_url}."
        if failure is Failure.KEY_MISSING and self.identity:
            return f"Give this machine an identity, or give the account {self.name} a `secret` in place of `identity`."
        if failure is Failure.KEY_MISSING:
            return f"Set {self.secret_name} to {sign_in.secret}."
        if failure is Failure.KEY_REJECTED:
            form = "" if self.identity or answered else f" The secret must be {sign_in.secret}."
            access = sign_in.access_to_cancel if purpose == "cancel" else sign_in.access
            return f"Check that {who} is valid, and has {access}.{form}"
        return None

    def _how_to_install(self, package: str) -> str:
        rename = f"give the secret a name that does not end in {' or '.join(KEY_ENDINGS)}, "
        first = "" if self.provider.may_use_library(self.secret_name) else rename
        return (
            f"Install it in the same Python environment with: pip install {package}. "
            f"For the flows, {first}deploy again and read its notes."
        )

    def _how_to_set_headers(self) -> str:
        provider = self.provider
        members = " or ".join(f"`{member}`" for member in (*provider.scopes, "headers"))
        variables = [*(scope.variable for scope in provider.scopes.values()), provider.headers_variable]
        named = " or ".join(filter(None, variables)) if self.secret_name in provider.credential_variables else ""
        in_settings = f"To send a header, set {members} on the account {self.name} in the settings"
        return f"{in_settings}, or set {named}." if named else f"{in_settings}."


def _refusal_behind(problem: object) -> RefusalError | None:
    while isinstance(problem, BaseException) and not isinstance(problem, RefusalError):
        problem = problem.__cause__
    return problem if isinstance(problem, RefusalError) else None


def require_a_key(accounts: list[Account]) -> None:
    """One account without a key is only a finding. If no account has a key, that is a usage error."""
    if not any((account.key or account.identity) and account.base_url for account in accounts):
        raise UsageError(
            "\n".join(
                f"The account {account.name} has no {'endpoint' if account.key else 'key'}. "
                f"{account.fix_for(Failure.KEY_MISSING)}"
                for account in accounts
            )
        )
