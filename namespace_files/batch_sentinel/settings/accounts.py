"""An account in the settings or the environment, and how it is opened with its secrets."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated

import msgspec

from .. import documents
from ..documents import Problems
from ..errors import UsageError
from ..providers import PROVIDERS
from ..providers.account import HEADER_NAME, Account, Header
from ..providers.base import Provider, Source
from ..text import choose_from, one_line
from ..transport.client import origin, url_problem
from .sections import SecretName, Section

_CREDENTIAL_HEADER = re.compile("auth|key|token|secret|password|cookie|signature|credential", re.IGNORECASE)
# These describe one call's body, so no account can set them.
_PER_CALL_HEADERS = re.compile("content-(length|type|encoding)|(transfer|accept)-encoding|(if-)?range", re.IGNORECASE)
_SCOPES = ("project", "organization", "workspace")


class AccountSettings(Section, frozen=True):
    provider: str
    secret: str
    identity: bool = False  # Sign in by the vendor's default chain, in place of a secret.
    base_url: str | None = None
    bearer: bool = False  # The secret is a token, for a provider whose keys go in another header.
    project: str | None = None
    organization: str | None = None
    workspace: str | None = None
    headers: dict[str, str | SecretName] = {}
    webhook: SecretName | None = None  # The signing secret of the endpoint that sends this account's events.
    max_enqueued_tokens: Annotated[int, msgspec.Meta(ge=1)] | None = None  # The most that a job keeps in the queue.


def open_account(name: str, entry: AccountSettings, secrets: Mapping[str, str]) -> Account:
    provider = PROVIDERS[entry.provider]
    base_url = provider.api_url(entry.base_url or provider.base_url)
    headers = list(_sdk_headers(provider, secrets)) if _is_sdks_account(entry, base_url, secrets) else []
    for header, value in entry.headers.items():
        if isinstance(value, str):
            headers.append(Header(header, value.strip()))
        else:
            headers.append(Header(header, secrets.get(value.secret, "").strip(), value.secret, is_key=True))
    for member, scope in provider.scopes.items():
        if value := getattr(entry, member):
            headers.append(Header(scope.header, value.strip()))
    return Account(
        name=name,
        provider=provider,
        base_url=base_url,
        secret_name=entry.secret,
        key=secrets.get(entry.secret, "").strip(),
        bearer=entry.bearer or entry.secret == provider.token_variable,
        headers=tuple({header.name.lower(): header for header in headers}.values()),  # The last of a name counts.
        sends_events=entry.webhook is not None,
    )


def _is_sdks_account(entry: AccountSettings, base_url: str, environment: Mapping[str, str]) -> bool:
    """The SDK's variables belong to the key in the SDK's variable, and to the address in it, if there is one."""
    provider = PROVIDERS[entry.provider]
    address = next(filter(None, (environment.get(each, "").strip() for each in provider.base_url_variables)), base_url)
    same_origin = not url_problem(address) and origin(address) == origin(base_url)
    return same_origin and entry.secret in provider.credential_variables


def _sdk_headers(provider: Provider, environment: Mapping[str, str]) -> Iterator[Header]:
    for header, variable in provider.scopes.values():
        if variable and (value := environment.get(variable, "").strip()):
            yield Header(header, value, variable)
    for line in environment.get(provider.headers_variable or "", "").split("\n"):
        name, _, value = (part.strip() for part in line.partition(":"))
        if value and not _PER_CALL_HEADERS.fullmatch(name):
            yield Header(name, value, provider.headers_variable, is_key=bool(_CREDENTIAL_HEADER.search(name)))


def accounts_in(environment: Mapping[str, str]) -> dict[str, AccountSettings]:
    accounts = {}
    for name, provider in PROVIDERS.items():
        if found := [each for each in provider.credential_variables if each and environment.get(each, "").strip()]:
            base_url = _base_url_from(environment, provider)
            accounts[name] = AccountSettings(provider=name, secret=found[0], base_url=base_url)
    # Beside other accounts, a key without its endpoint is a finding of that account alone.
    if len(accounts) == 1:
        ((name, only),) = accounts.items()
        if not (only.base_url or PROVIDERS[name].base_url):
            raise UsageError(f"{only.secret} is set, so set {PROVIDERS[name].base_url_variables[-1]} too.")
    return accounts


def _base_url_from(environment: Mapping[str, str], provider: Provider) -> str | None:
    for variable in provider.base_url_variables:
        if base_url := environment.get(variable, "").strip():
            if problem := url_problem(base_url):
                raise UsageError(f"{variable}: {problem}")
            return base_url
    return None


def account_problems(path: documents.KeyPath, account: AccountSettings) -> Problems:
    if account.provider not in PROVIDERS:
        unknown = f"'{one_line(account.provider, 40)}' is not a provider."
        meant = next((name for name in PROVIDERS if account.provider.lower() == name.partition("_")[0]), None)
        yield (*path, "provider"), f"{unknown} {choose_from(meant or account.provider, PROVIDERS)}"
    elif not (account.base_url or PROVIDERS[account.provider].base_url):
        yield (
            path,
            f"each {PROVIDERS[account.provider].title} account has an endpoint of its own. Give it as `base_url`.",
        )
    elif account.webhook and Source.EVENTS not in PROVIDERS[account.provider].channels.values():
        yield (*path, "webhook"), f"Batch Sentinel does not accept webhook events from {account.provider}."
    if account.base_url is not None and (problem := url_problem(account.base_url)):
        yield (*path, "base_url"), problem
    yield from _header_problems(path, account)


def _header_problems(path: documents.KeyPath, account: AccountSettings) -> Problems:
    provider = PROVIDERS.get(account.provider)
    texts = {(member,): value for member in _SCOPES if (value := getattr(account, member)) is not None}
    for (member,) in texts:
        if provider and member not in provider.scopes:
            others = " or ".join(f"`{other}`" for other in (*provider.scopes, "headers"))
            yield (*path, member), f"{provider.title} takes no {member}. Remove this, or use {others}."
    for name, value in account.headers.items():
        # A dot would split the place by which a flow finds the secret.
        if "." in name or not HEADER_NAME.fullmatch(name):
            yield (*path, "headers"), "a header's name may contain only letters, digits and '-'."
        elif _PER_CALL_HEADERS.fullmatch(name):
            yield (*path, "headers", name), "this header differs from call to call, so it cannot be set. Remove it."
        elif isinstance(value, str) and _CREDENTIAL_HEADER.search(name):
            yield (*path, "headers", name), "give the name of a secret, as in {secret: GATEWAY_KEY}, never its value."
    given = {("headers", name): value for name, value in account.headers.items() if isinstance(value, str)}
    for place, text in (*texts.items(), *given.items()):
        if not (text.strip() and text.isascii() and text.isprintable()):
            yield (*path, *place), "this is sent as a header, so it must be one line of ASCII text."
