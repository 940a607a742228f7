"""An account in the settings or the environment, and how it is opened with its secrets."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated

import msgspec

from .. import documents
from ..documents import Problems
from ..errors import UsageError
from ..providers import PROVIDERS
from ..providers.account import HEADER_NAME, Account, Header
from ..providers.base import Provider, Source
from ..providers.cloud import CloudProvider
from ..text import choose_from, one_line
from ..transport.client import origin, url_problem
from ..transport.connection import Cloud
from .sections import SecretName, Section

_CREDENTIAL_HEADER = re.compile("auth|key|token|secret|password|cookie|signature|credential", re.IGNORECASE)
# These describe one call's body, so no account can set them.
_PER_CALL_HEADERS = re.compile("content-(length|type|encoding)|(transfer|accept)-encoding|(if-)?range", re.IGNORECASE)
_SCOPES = ("project", "organization", "workspace")
_CLOUD_SETTINGS = ("region", "role_arn", "bucket")


class AccountSettings(Section, frozen=True):
    provider: str
    secret: str = ""
    identity: bool = False  # Sign in by the vendor's default chain, in place of a secret.
    base_url: str | None = None
    bearer: bool = False  # The secret is a token, for a provider whose keys go in another header.
    project: str | None = None
    organization: str | None = None
    workspace: str | None = None
    region: str | None = None
    role_arn: str | None = None  # This and the next are needed only to submit.
    bucket: str | None = None
    headers: dict[str, str | SecretName] = {}
    webhook: SecretName | None = None  # The signing secret of the endpoint that sends this account's events.
    max_enqueued_tokens: Annotated[int, msgspec.Meta(ge=1)] | None = None  # The most that a job keeps in the queue.


def open_account(name: str, entry: AccountSettings, secrets: Mapping[str, str]) -> Account:
    provider = PROVIDERS[entry.provider]
    base_url, cloud = provider.api_url(entry.base_url or provider.base_url), Cloud()
    if isinstance(provider, CloudProvider):
        # In a flow, `secrets` has only Kestra's. The SDKs' variables are the worker's.
        base_url, cloud = _in_cloud(provider, entry, {**os.environ, **secrets})
    elif not entry.base_url:
        _require_own_key(name, entry, base_url, secrets)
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
        identity=entry.identity,
        cloud=cloud,
    )


def _in_cloud(provider: CloudProvider, entry: AccountSettings, environment: Mapping[str, str]) -> tuple[str, Cloud]:
    """The base URL, and the rest. A `base_url` outside the cloud serves the storage too, unless a variable is set."""
    stand_in = entry.base_url if entry.base_url and not provider.is_own_host(entry.base_url) else ""
    storage_url = _url_from(environment, provider.storage_url_variables, provider.storage_url) or stand_in
    cloud = Cloud(**{name: getattr(entry, name) or "" for name in provider.settings}, storage_url=storage_url)
    return provider.url_of(cloud, entry.base_url or _url_from(environment, provider.base_url_variables)), cloud


def _is_sdks_account(entry: AccountSettings, base_url: str, environment: Mapping[str, str]) -> bool:
    """The SDK's variables belong to the key in the SDK's variable, and to the address in it, if there is one."""
    provider = PROVIDERS[entry.provider]
    variable = _first_set(environment, provider.base_url_variables)
    address = environment[variable].strip() if variable else base_url
    same_origin = not url_problem(address) and origin(address) == origin(base_url)
    return same_origin and entry.secret in provider.credential_variables


def _require_own_key(name: str, entry: AccountSettings, default_url: str, environment: Mapping[str, str]) -> None:
    """A gateway's key, and the prompts that are meant for it, must not go to the provider by default."""
    provider = PROVIDERS[entry.provider]
    has_sdks_key = entry.secret in provider.credential_variables and environment.get(entry.secret, "").strip()
    variable = _first_set(environment, provider.base_url_variables)
    if has_sdks_key and variable and not _is_sdks_account(entry, default_url, environment):
        raise UsageError(
            f"{variable} names another server than {provider.title}'s, so {entry.secret} may be that server's key. "
            f"Nothing was sent. Give the account {name} the address that it should use, as `base_url` in the settings, "
            f"or unset {variable}."
        )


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
            base_url = _url_from(environment, provider.base_url_variables)
            accounts[name] = AccountSettings(provider=name, secret=found[0], base_url=base_url)
    # Beside other accounts, a key without its endpoint is a finding of that account alone.
    if len(accounts) == 1:
        ((name, only),) = accounts.items()
        if not (only.base_url or PROVIDERS[name].base_url):
            raise UsageError(f"{only.secret} is set, so set {PROVIDERS[name].base_url_variables[-1]} too.")
    return accounts


def _url_from(
    environment: Mapping[str, str], variables: tuple[str, ...], as_url: Callable[[str], str] = str
) -> str | None:
    if not (variable := _first_set(environment, variables)):
        return None
    if problem := url_problem(url := as_url(environment[variable].strip())):
        raise UsageError(f"{variable}: {problem}")
    return url


def _first_set(environment: Mapping[str, str], variables: tuple[str, ...]) -> str | None:
    return next((each for each in variables if environment.get(each, "").strip()), None)


def account_problems(path: documents.KeyPath, account: AccountSettings) -> Problems:
    if account.provider not in PROVIDERS:
        unknown = f"'{one_line(account.provider, 40)}' is not a provider."
        meant = next((name for name in PROVIDERS if account.provider.lower() == name.partition("_")[0]), None)
        yield (*path, "provider"), f"{unknown} {choose_from(meant or account.provider, PROVIDERS)}"
    elif not (account.base_url or PROVIDERS[account.provider].base_url or _cloud_settings(account)):
        yield (
            path,
            f"each {PROVIDERS[account.provider].title} account has an endpoint of its own. Give it as `base_url`.",
        )
    elif account.webhook and Source.EVENTS not in PROVIDERS[account.provider].channels.values():
        yield (*path, "webhook"), f"Batch Sentinel does not accept webhook events from {account.provider}."
    if account.base_url is not None and (problem := url_problem(account.base_url)):
        yield (*path, "base_url"), problem
    if provider := PROVIDERS.get(account.provider):
        yield from _sign_in_problems(path, account, provider)
        yield from _cloud_problems(path, account, provider)
    yield from _header_problems(path, account)


def _cloud_settings(account: AccountSettings) -> Mapping[str, tuple[str, str]]:
    provider = PROVIDERS.get(account.provider)
    return provider.settings if isinstance(provider, CloudProvider) else {}


def _sign_in_problems(path: documents.KeyPath, account: AccountSettings, provider: Provider) -> Problems:
    if account.identity and not provider.sign_in:
        yield (*path, "identity"), f"{provider.title} takes only a key. Remove this, and name the key in `secret`."
    elif account.identity and account.secret:
        yield (*path, "identity"), "an account signs in with a `secret` or with `identity: true`. Remove one of them."
    elif not (account.identity or account.secret):
        instead = ", or `identity: true` to sign in as the machine" if provider.sign_in else ""
        yield path, f"add `secret`, the name of the secret that holds its credentials{instead}."
    if account.bearer and isinstance(provider, CloudProvider):
        yield (*path, "bearer"), f"{provider.title} takes no bearer token. Remove this."


def _cloud_problems(path: documents.KeyPath, account: AccountSettings, provider: Provider) -> Problems:
    taken = _cloud_settings(account)
    for name in _CLOUD_SETTINGS:
        if name not in taken and getattr(account, name) is not None:
            yield (*path, name), f"{provider.title} takes no {name}. Remove this."
    for name, (pattern, example) in taken.items():
        if (value := getattr(account, name)) is not None and not re.fullmatch(pattern, value):
            yield (*path, name), f'this is not a valid {name} for {provider.title}. Write it like "{example}".'
        elif value is None and isinstance(provider, CloudProvider) and name in provider.required_settings:
            yield path, f'each {provider.title} account needs a `{name}`, such as "{example}".'


def _header_problems(path: documents.KeyPath, account: AccountSettings) -> Problems:
    provider = PROVIDERS.get(account.provider)
    scopes = (member for member in _SCOPES if member not in _cloud_settings(account))
    texts = {(member,): value for member in scopes if (value := getattr(account, member)) is not None}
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
