"""Does what the planner says, up to the first thing that the front end has to do: submit, wait or finish."""

from collections.abc import Callable

import msgspec

from ..clock import Clock
from ..providers.account import Account
from ..reports.history import Entry
from ..rules.catalog import Catalog
from ..text import counted
from ..verification.job_receipt import Stop
from .batches import Batches
from .manifest import Manifest, Part
from .parts import Errand, Parts
from .planner import Collect, Finish, Retry, Submit, Wait, plan
from .policy import Policy
from .rounds import LostRequestsError, Rounds
from .view import View
from .workspace import Workspace


class Runner:
    """It changes `manifest` and `view`. The front end saves the manifest before each submission, and after it."""

    def __init__(
        self,
        account: Account,
        manifest: Manifest,
        view: View,
        policy: Policy,
        files: Workspace,
        catalog: Catalog,
        clock: Clock,
        note: Callable[[str], None],
        record: Callable[[Entry], None],
    ) -> None:
        self.account, self.manifest, self.view, self.files = account, manifest, view, files
        self.catalog, self.clock, self.note = catalog, clock, note
        self.policy = policy = msgspec.structs.replace(policy, retries=manifest.retries)
        self.rounds = Rounds(manifest, account.provider, files)
        self.batches = Batches(account, manifest, view, policy, self.rounds, catalog, clock, note, record)
        self.parts = Parts(manifest, view, policy, self.rounds, clock, note)

    def advance(self, delegates: Callable[[list[Part]], bool] = lambda _: False) -> Errand | Collect | Wait | Finish:
        """`delegates` says whether the front end has other workers collect these parts."""
        while True:
            self.files.wanted.clear()
            self.batches.poll_due()
            action = plan(self.manifest, self.view, self.policy, self.clock.now())
            try:
                if isinstance(action, Collect) and not delegates(action.parts):
                    self.batches.collect(action.parts[0])
                elif isinstance(action, Retry):
                    self._open_round()
                elif not isinstance(action, Submit):
                    return action
                elif errand := self.parts.prepare(action):
                    return errand
            except LostRequestsError as error:
                self.view.stop = Stop("requests_lost", str(error), interrupted=True)

    def _open_round(self) -> None:
        policy, manifest = self.policy, self.manifest
        self.rounds.open(policy.tolerance.accept, policy.raise_max_tokens, policy.checks.fingerprint)
        if (requests := sum(each.requests for each in manifest.rounds[-1].sections)) and not manifest.unexplored:
            self.note(f"Round {len(manifest.rounds)} has {counted(requests, 'request')} to send again.")
