"""Cuts a job's next part, and takes in what came of its submission. The front end makes the submission itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from math import inf

import msgspec

from ..clock import Clock
from ..model.answer import Outcome
from ..model.marks import Mark
from ..prices.ceilings import NoCeilingError
from ..text import counted
from ..times import MINUTE, epoch_seconds
from ..verification.job_receipt import Stage, Stop
from .adoption import ALREADY_FINISHED
from .budget import highest_cost, over_budget, sent_parts, unknown_share
from .manifest import Gap, Manifest, Part
from .messages import NO_BATCH
from .opening import OTHER_CONTENT
from .order import Detail, Hindrance, Order, Status, Submission, retry_key
from .pacing import Queue, after_refusal
from .planner import Submit, leaving_a_batch, traffic_in
from .policy import Policy
from .preflight import submission_of
from .rounds import Rounds
from .sections import section_name, tokens_of_each
from .submitter import QUIET_LISTING_LAG
from .view import Need, View

_OUTAGE_PATIENCE, _PAUSES = 30 * MINUTE, (5, 5 * MINUTE)
# An earlier run's retry round depends on which of these it accepted.
_PAID_AND_RESENT = (Outcome.EMPTY, Outcome.OFF_SCHEMA)
QUESTIONS = ("ambiguous", "damaged_record", "batch_not_found", "not_listed_yet")


class Errand(msgspec.Struct, frozen=True, kw_only=True):
    """How the open part is to be submitted."""

    key: str
    named: bool
    mark: Mark
    since: float
    digest: str
    offered: list[str]
    began: float
    labels: dict[str, str]
    model: str | None  # Where the lines need not name it.
    create: bool
    again_for: str | None
    adopt: str | None

    def placing(self, order: Order) -> Order:
        return replace(
            order,
            named=self.named,
            mark=self.mark,
            since=self.since,
            digest=self.digest,
            offered=self.offered,
            began=self.began,
        )


@dataclass
class Parts:
    manifest: Manifest
    view: View
    policy: Policy
    rounds: Rounds
    clock: Clock
    note: Callable[[str], None]

    def prepare(self, step: Submit) -> Errand | None:
        """None if not even the smallest batch fits the queue, or this one not the budget. The planner then knows."""
        manifest, view = self.manifest, self.view
        if not (gap := step.gap if manifest.open_part else self._cut(step)):
            return None
        budgeted = step.create and self.policy.budget_usd is not None
        if budgeted and not self._fits_budget(gap):
            return None
        if not (part := manifest.open_part):
            part, view.fresh = self._add(gap), True
        if budgeted and view.need:
            part.highest_usd = view.need.usd
        earlier = [each for each in manifest.parts if each.batch_id]
        lost = sum(count for loss, count in manifest.outstanding().items() if not self.policy.accepts(loss))
        mark = Mark(
            manifest.key,
            manifest.id,
            part.round,
            part.section,
            part.start,
            part.stop,
            manifest.requests,
            unsent=sum(gap.stop - gap.start for gap in manifest.gaps()),
            left=lost if part.round > 1 else 0,
            retries=max(self.policy.retries + 1 - part.round, 0),
        )
        return Errand(
            key=part.key,
            named=bool(view.named or view.resumed or earlier),
            mark=mark,
            since=(earlier[-1].created_at or 0) if earlier else 0,
            digest=manifest.digest,
            offered=sorted({*manifest.offered} | ({manifest.rounds[part.round - 1].digest} - {"", manifest.digest})),
            began=(earlier[0].created_at or 0) if earlier else 0,
            labels=self.policy.labels,
            model=manifest.section(part).model if submission_of(self.rounds.provider.name).model_on_batch else None,
            create=step.create and not view.only_adopt,
            again_for=part.again_for,
            adopt=view.adopt if self._is_answered(part) else None,
        )

    def submitted(self, errand: Errand, outcome: Submission) -> None:
        part, view = self.manifest.open_part, self.view
        assert part
        self.rounds.discard(part)
        if outcome.reason == OTHER_CONTENT:
            return self._follow_earlier_run(part, outcome)
        view.adopt, view.recut = None if errand.adopt else view.adopt, False
        if outcome.batch_id:
            return self._has_batch(part, outcome)
        if view.again_for and self._is_answered(part) and outcome.reason in QUESTIONS:
            part.again_for, view.again_for = view.again_for, None
            return None
        if outcome.reason == NO_BATCH and view.only_adopt:
            view.stop = view.only_adopt
            del self.manifest.parts[-1 if view.fresh else len(self.manifest.parts) :]
            return None
        if outcome.reason == NO_BATCH:
            return self._stop_exploring(part, None)
        if not (errand.create or errand.adopt or view.only_adopt) and view.fresh and outcome.detail.untried:
            return self._stop_exploring(part, f"An earlier run's batch could not be checked for. {outcome.message}")
        if outcome.status is Status.REFUSED or (view.fresh and outcome.detail.untried):
            self.manifest.parts.pop()
            if not view.fresh:  # The wait to learn what an earlier call did is over, and was no part of this failure.
                view.failing_since = None
            self.manifest.unexplored &= outcome.status is not Status.REFUSED or outcome.reason == "not_adoptable"
        for each in self.manifest.parts:
            each.resent |= each.batch_id in outcome.detail.resent
        view.fresh = False
        return self._hindered(part, outcome)

    def _is_answered(self, part: Part) -> bool:
        return part.round > 1 or not self.view.for_retry

    def _fits_budget(self, gap: Gap) -> bool:
        manifest, view = self.manifest, self.view
        unpriced = [part for part in sent_parts(manifest) if part.highest_usd is None and unknown_share(part)]
        # So that a request without a highest cost stops the job before its first batch, and not halfway.
        later = [
            each._replace(start=max(each.start, gap.stop)) if each[:2] == gap[:2] else each for each in manifest.gaps()
        ]
        places: list[Part | Gap] = [gap, *unpriced, *([] if view.bounded else later)]
        self.rounds.files.require(section_name(place.round, place.section) for place in places)
        try:
            usd, *others = [self._highest_cost(place) for place in places]
        except NoCeilingError as error:
            why = f"The budget cannot be kept, because {error}. {error.fix}, or run the job without a budget."
            view.stop = Stop(error.reason, f"{why} Nothing {'more ' * bool(manifest.parts)}was sent.")
            return False
        for part, highest in zip(unpriced, others, strict=False):
            part.highest_usd = highest
        waited, view.bounded, view.need = view.need, True, Need(gap.stop - gap.start, usd)
        if not (stop := over_budget(manifest, view.need, self.policy)):
            return True
        manifest.drop_unused_round()
        if manifest.at_stage(Stage.SENT) and not waited:
            self.note(f"{stop.message} It waits to see what the running batches cost.")
        return False

    def _highest_cost(self, place: Part | Gap) -> float:
        section, lines = self.manifest.section(place), self.rounds.lines(place)
        return highest_cost(self.rounds.provider, section, lines, self.policy, self.clock.now())

    def _cut(self, step: Submit) -> Gap | None:
        gap, fewest, section = step.gap, self.policy.min_batch_requests, self.manifest.section(step.gap)
        if (whole := gap.stop - gap.start) < 2 * fewest:  # It cannot make two batches.
            fewest = whole
        count = max(step.requests, fewest)
        if step.tokens < inf and not (count == section.requests and section.tokens <= step.tokens):
            tokens, fitting, smallest = 0, 0, 0
            path = self.rounds.section_path(gap)
            for index, each in enumerate(tokens_of_each(section, path, gap.start, gap.start + count)):
                tokens += each
                smallest = tokens if index < fewest else smallest
                if tokens <= step.tokens:
                    fitting = index + 1
                elif index >= fewest:
                    break
            load = traffic_in(self.manifest, self.view, self.policy, section.model or "").load
            if fitting < fewest and (load or str(gap[:3]) not in self.view.smallest):
                self.view.smallest[str(gap[:3])] = smallest
                return None
            count = fitting
        return gap._replace(stop=gap.start + leaving_a_batch(count, whole, fewest))

    def _add(self, gap: Gap) -> Part:
        manifest, section = self.manifest, self.manifest.section(gap)
        tokens = section.tokens
        if gap.stop - gap.start < section.requests:
            tokens = sum(tokens_of_each(section, self.rounds.section_path(gap), gap.start, gap.stop))
        last, key = manifest.parts[-1] if manifest.parts else None, manifest.key
        if last and last.batch_id:
            key = retry_key(last.batch_id) if last.round < gap.round else f"after-{last.batch_id[-150:]}"
        part = Part(
            number=len(manifest.parts) + 1,
            key=key,
            **gap._asdict(),
            tokens=tokens,
            load=traffic_in(manifest, self.view, self.policy, section.model or "").load + tokens,
            at=self.clock.now(),
            stage=Stage.OPEN,
            again_for=None if last else manifest.anew_for,
        )
        manifest.parts.append(part)
        return part

    def _has_batch(self, part: Part, outcome: Submission) -> None:
        manifest, view = self.manifest, self.view
        own = outcome.status is Status.SUBMITTED or outcome.detail.own_call
        if part.again_for and not (own or view.asked_twice):
            # If that call is now known to have made nothing, this is the batch that it was to replace.
            view.asked_twice = True
            return
        if outcome.reason == ALREADY_FINISHED:
            view.stale = True
            if not outcome.verifiable:
                manifest.parts.pop()
                view.stop = Stop(outcome.reason, outcome.message)
                return
        part.stage, part.batch_id, part.replaces = Stage.SENT, outcome.batch_id, outcome.replaces
        part.created_at, part.started_at, part.intent = outcome.detail.created_at, outcome.started_at, outcome.intent
        manifest.unexplored, manifest.throttled, manifest.finished = not own, False, False
        view.failing_since, view.trouble, view.asked_twice, view.need = None, None, False, None
        view.only_adopt = None
        if own:
            view.created.append(str(part.batch_id))
        else:
            part.at = min(part.at, epoch_seconds(part.started_at) or part.created_at or inf)
        retry = f", in round {part.round}" if part.round > 1 else ""
        sent = f"{'Submitted' if own else 'Adopted'} {part.batch_id} with {counted(part.requests, 'request')}{retry}."
        self.note(f"{sent} {outcome.detail.twin}".rstrip())

    def _stop_exploring(self, part: Part, doubt: str | None) -> None:
        self.manifest.parts.pop()
        self.manifest.drop_unused_round()
        self.manifest.unexplored, self.view.doubt = False, doubt

    def _hindered(self, part: Part, outcome: Submission) -> None:
        manifest, view, now, hindrance = self.manifest, self.view, self.clock.now(), outcome.detail.hindrance
        limited = hindrance is Hindrance.RATE_LIMIT and outcome.reason == "create_refused"
        view.submit_at, manifest.hindered_at = now + outcome.detail.retry_after, now
        # Some providers answer a full queue as they answer too many calls, but only the queue does so after a pause.
        if hindrance is Hindrance.QUEUE_FULL or (limited and manifest.throttled):
            model = manifest.section(part).model or ""
            manifest.queues[model] = after_refusal(manifest.queues.get(model, Queue()), part.load, part.tokens, now)
            view.failing_since = None
            return self.note(f"The queue had no room for {counted(part.requests, 'more request')}. They will wait.")
        manifest.throttled |= limited
        view.failing_since = view.failing_since or now
        patience = _OUTAGE_PATIENCE + (QUIET_LISTING_LAG if manifest.open_part else 0)
        if hindrance and now - view.failing_since < patience:
            view.submit_at = max(view.submit_at, now + min(max(now - view.failing_since, _PAUSES[0]), _PAUSES[1]))
            known, view.trouble = view.trouble, outcome.message
            return None if known else self.note(f"A submission will be tried again. {outcome.message}")
        view.stop = Stop(
            outcome.reason, outcome.message, interrupted=outcome.status is Status.UNKNOWN or bool(hindrance)
        )
        view.candidates = outcome.candidates
        return self.note(outcome.message)

    def _follow_earlier_run(self, part: Part, outcome: Submission) -> None:
        """The key has a batch that another run cut differently. The same cut then adopts it."""
        manifest, view = self.manifest, self.view
        self.rounds.section_path(part)  # Before anything changes, in case it has to be fetched.
        if part.round > 1:
            self.rounds.require_for_retry(part.round)
        manifest.parts.pop()
        if not view.recut and (gap := self._earlier_cut(part, outcome.detail)):
            self._add(gap)
            view.recut, view.fresh = True, False
            return
        view.stop = Stop(outcome.reason, outcome.message)
        if manifest.parts:
            view.doubt = "A batch that does not match this run may hold them."
            why = (
                "Its next batch exists, and has other requests than this run would send. Use the earlier run's options."
            )
            view.stop = Stop(outcome.reason, why, interrupted=True)

    def _earlier_cut(self, part: Part, detail: Detail) -> Gap | None:
        mark, manifest = detail.mark, self.manifest

        def fitting() -> Gap | None:
            sections = manifest.rounds[-1].sections
            whole = Gap(part.round, 0, 0, sections[0].requests if sections else 0)
            gap = Gap(mark.round, mark.section, mark.start, mark.stop) if mark else whole
            if not any(
                free[:2] == gap[:2] and free.start <= gap.start < gap.stop <= free.stop for free in manifest.gaps()
            ):
                return None
            cut = msgspec.structs.replace(part, **gap._asdict())
            digest = self.rounds.file_of(cut).digest
            self.rounds.discard(cut)
            return gap if digest == detail.digest else None

        if (gap := fitting()) or part.round == 1 or any(each.round == part.round for each in manifest.parts):
            return gap
        own = manifest.rounds[-1]
        for accept in (each for size in range(3) for each in combinations(_PAID_AND_RESENT, size)):
            for max_tokens in {own.max_tokens, None}:
                manifest.rounds.pop()
                self.rounds.open(accept, max_tokens, own.checks)
                if gap := fitting():
                    return gap
        return None
