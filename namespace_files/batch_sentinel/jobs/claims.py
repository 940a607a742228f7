"""What one key's submission means for the others.

A retry file is known by the folder that it is in. A copy has only its content, which another job's may share.
"""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from ..model.marks import job_name
from ..providers.account import Account
from .adoption import SAME_JOB_FOR
from .order import Order, record_name
from .record import REMEMBERED_FOR, Claim


def claims_of(order: Order) -> list[Claim]:
    mark, account, owner = order.mark, order.account, _owner(order)
    whole = not mark or (mark.round == 1 and order.file.count == mark.requests)
    key, job = _key(order), content_of(account, job_name(mark.job)) if mark else None
    return [
        Claim(content_of(account, order.digest), "batch" if whole else "job", key, owner, _origin(order), job),
        *(Claim(_as_rest(order, each), "rest", key, owner, job) for each in order.offered),
        *(Claim("", "rest", key, owner, content_of(account, each)) for each in order.collected),
    ]


def _as_rest(order: Order, digest: str) -> str:
    """Where nothing was answered, the retry file is the request file, which tomorrow's job may have too."""
    return content_of(order.account, f"all of {digest}" if digest == order.digest else digest)


def content_of(account: Account, name: str) -> str:
    """A short digest, which differs between addresses."""
    return record_name(account, name)[-20:]


def sent_in_its_place(order: Order, claims: Iterable[Claim]) -> Iterator[Claim]:
    """Of a retry file of its job, or of the retry file of such a submission."""
    if not order.mark:
        return
    offered = {content_of(order.account, each) for each in order.offered}
    origins = {content_of(order.account, each) for each in (job_name(order.mark.job), *order.collected)}
    for claim in sorted(_of_others(order, claims, order.began), key=attrgetter("at")):
        if claim.kind != "rest" and (claim.origin in origins if claim.origin else claim.content in offered):
            origins |= _as_origins(order, claim)
            yield claim


def resent_batches(order: Order, claims: list[Claim]) -> list[str]:
    """Those of its job, unless one of the claims is of the whole job's file."""
    batches = {content_of(order.account, each): each for each in order.collected}
    found = [batches.get(claim.origin or "") for claim in claims]
    return [each for each in found if each] if all(found) else []


def sent_already(order: Order, claims: Iterable[Claim], now: float) -> Iterator[Claim]:
    """A key asks for a batch of its own, but not of a retry file that has been sent. A run may forget its key."""
    content, origin = content_of(order.account, order.digest), _origin(order)

    def has_sent_it(claim: Claim) -> bool:
        if origin and claim.origin:
            same = ("", content, _as_rest(order, order.digest))
            return claim.origin == origin and (claim.kind != "rest" or claim.content in same)
        return claim.content == content and (claim.kind == "rest" or not order.named)

    return filter(has_sent_it, _before_its_first_batch(order, claims, now - REMEMBERED_FOR))


def recent_twins(order: Order, claims: Iterable[Claim], now: float) -> Iterator[Claim]:
    content = content_of(order.account, order.digest)
    return (each for each in _before_its_first_batch(order, claims, now - SAME_JOB_FOR) if each.content == content)


def _before_its_first_batch(order: Order, claims: Iterable[Claim], since: float) -> Iterator[Claim]:
    """Without those that wrote this retry file, and so have no usable answer to it."""
    origin = _origin(order)
    for claim in _of_others(order, () if order.since else claims, since):
        if origin not in _as_origins(order, claim):
            yield claim


def _of_others(order: Order, claims: Iterable[Claim], since: float) -> Iterator[Claim]:
    owner = _owner(order)
    return (each for each in claims if each.at > since and each.owner != owner)


def _as_origins(order: Order, claim: Claim) -> set[str]:
    """What a retry file that follows from this submission can have as its origin: its batch, or its job."""
    return {content_of(order.account, str(claim.batch_id)), *filter(None, [claim.job])}


def _origin(order: Order) -> str | None:
    return content_of(order.account, str(order.origin.batch_id)) if order.origin else None


def _owner(order: Order) -> str:
    return content_of(order.account, _key(order))[-12:]


def _key(order: Order) -> str:
    """The one that the caller knows. A job's later parts have keys of their own."""
    return order.mark.key if order.mark else order.key
