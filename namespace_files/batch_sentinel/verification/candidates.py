"""What the caller wants verified and in which accounts, checked in full before any call to a provider."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..advice import as_argument
from ..checks import Checks
from ..errors import UsageError
from ..inputs import read_input
from ..model.batch import read_batch_id
from ..providers import PROVIDERS
from ..providers.account import Account, require_a_key
from ..providers.base import Source
from ..providers.cloud import CloudProvider
from ..rules.catalog import LEVELS, Catalog
from ..rules.judge import STARTED_AT, Intent, Judge
from ..text import choose_from, one_line
from ..times import parse_time

DEFAULT_LEVEL = "usable"
# A contract that has this input gets the size of the request file.
REQUESTS_IN_FILE = "requests_in_file"


@dataclass(frozen=True)
class Candidate:
    """An account that could own the batch, with what would be proved there."""

    account: Account
    judge: Judge
    intent: Intent
    given_id: str  # The batch's id as the caller wrote it.
    timeout: float
    timeout_given: bool = False
    requests: Path | None = None
    # We submitted it with schemas or tools, so its answers cannot be judged without the requests.
    needs_requests: bool = False
    # The call's options as the command line has them, for the commands that a verdict suggests.
    options: Mapping[str, object] = field(default_factory=dict)


def possible_owners(batch_id: str, accounts: list[Account]) -> list[Account]:
    """Chosen by the id's prefix. An id of no known form could be in any account, unless some are more likely."""
    clouds = (each for each in accounts if isinstance(each.provider, CloudProvider))
    if by_full_name := [each for each in clouds if each.provider.short_id(batch_id) != batch_id]:
        return by_full_name
    prefixes = (prefix for provider in PROVIDERS.values() for prefix in provider.id_prefixes)
    prefix = max(filter(batch_id.startswith, prefixes), key=len, default="")
    owners = [account for account in accounts if account.could_own(prefix)]
    if prefix and not owners:
        likely = next(provider for provider in PROVIDERS.values() if prefix in provider.id_prefixes)
        raise UsageError(
            f"{batch_id} looks like a batch of {likely.title}, and there is no such account. "
            f"Add one to the settings (without a settings file, set {likely.key_variable}), or name the account."
        )
    return owners or accounts


def candidates(
    batch_id: str,
    accounts: list[Account],
    catalog: Catalog,
    *,
    account_named: bool,
    contract: str | None,
    started_at: str | None,
    inputs: Mapping[str, Any],
    timeout: float | None,
    config: Path | None = None,
    pipeline: str | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> list[Candidate]:
    """`contract` is an id, a file, or a level, which stands for the contract of each account's provider.

    `defaults` are the pipeline's inputs. A contract that has no use for one ignores it.
    """
    batch_id, contract = read_batch_id(batch_id), (contract or "").strip() or DEFAULT_LEVEL
    started_at = None if started_at is None else parse_time(started_at, STARTED_AT)
    owners = accounts if account_named else possible_owners(batch_id, accounts)
    names = {account.name: account.provider.contracts.get(contract, contract) for account in owners}
    judges = {name: catalog.judge(name) for name in dict.fromkeys(names.values())}
    fitting = [account for account in owners if judges[names[account.name]].provider is account.provider]
    if not fitting:
        raise UsageError(
            f"The contract {contract} is for {judges[contract].provider.title}, and {batch_id} would be in an account "
            f"of {owners[0].provider.title}. Name a level instead ({', '.join(LEVELS)}), or another account."
        )
    require_a_key(fitting)
    found, refusals = [], []
    for account in fitting:
        judge = judges[names[account.name]]
        usual = {name: value for name, value in (defaults or {}).items() if name in judge.contract.inputs}
        try:
            intent = read_intent(judge, account.own_id(batch_id), started_at, {**usual, **inputs})
        except UsageError as error:  # An input that one provider's contract lacks rules out that provider alone.
            refusals.append(error)
            continue
        seconds = judge.contract.timing.timeout_ms / 1000 if timeout is None else timeout
        options = {"config": config, "contract": None if contract == DEFAULT_LEVEL else contract, "pipeline": pipeline}
        if usual.get("max_unusable_pct") and not intent.inputs.get("max_unusable_pct"):
            options["max_unusable_pct"] = "0"  # Left out, it would be the pipeline's again.
        found.append(Candidate(account, judge, intent, batch_id, seconds, timeout is not None, options=options))
    if not found:
        raise refusals[0]
    return found


def read_intent(judge: Judge, batch_id: str, started_at: str | None, given: Mapping[str, Any]) -> Intent:
    contract = judge.contract
    # Ignoring a misspelt name would leave its condition unchecked.
    if unknown := sorted(given.keys() - contract.inputs.keys()):
        name = one_line(unknown[0], 60)
        if name in ("max_unusable_pct", "accept"):
            raise UsageError(
                f"The contract {contract.id} does not judge the answers. Leave out "
                f"{name}={one_line(as_argument(given[name]), 60)}, or verify at the level 'usable'."
            )
        raise UsageError(f"The contract {contract.id} has no input '{name}'. {choose_from(name, contract.inputs)}")
    inputs = {
        name: read_input(name, declared.type, value)
        for name, declared in contract.inputs.items()
        if (value := declared.default if given.get(name) is None else given[name]) is not None
    }
    intent = Intent(batch_id=batch_id, started_at=started_at, inputs=inputs)
    if absent := dict.fromkeys(name for rule in contract.rules if not rule.optional for name in intent.lacks(rule)):
        options = (
            "--started-at TIME"
            if name == STARTED_AT
            else f"--input {name}={'N' if contract.inputs[name].type == 'integer' else 'VALUE'}"
            for name in absent
        )
        raise UsageError(
            f"The contract {contract.id} needs {', '.join(absent)}. "
            f"Give what your submission used, with {' '.join(options)}."
        )
    return intent


def with_checks(found: list[Candidate], checks: Checks, *, given: bool) -> tuple[list[Candidate], Checks]:
    """A level that judges no answer leaves out a pipeline's checks, and refuses those that the caller gave."""
    for judge in (each.judge for each in found if checks):
        if not (judge.needs(Source.RESULTS) and judge.contract.level == DEFAULT_LEVEL):
            if not given:
                return found, Checks()
            raise UsageError(
                f"The contract {judge.contract.id} does not judge the answers. Leave out the checks and the answer "
                f"schema, or verify at the level '{DEFAULT_LEVEL}'."
            )
    return [replace(each, options={**each.options, **checks.options}) for each in found], checks


def where_events_arrive(found: list[Candidate], *, receiving: bool) -> list[Candidate]:
    """A contract that needs an event would wait out its whole timeout where none can come."""
    able = [each for each in found if not each.judge.needs(Source.EVENTS) or (receiving and each.account.sends_events)]
    if not able:
        raise UsageError(
            f"The contract {found[0].judge.contract.id} needs webhook events, and none can arrive here. They reach "
            "the flow batch-verify, for an account with a `webhook` in its settings. The level 'stopped' needs none."
        )
    return able
