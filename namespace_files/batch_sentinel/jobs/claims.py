"""What one key's submission means for the others. A key asks for a batch of its own, but only of the whole work."""

from collections.abc import Iterable, Iterator

from ..providers.account import Account
from .adoption import SAME_JOB_FOR
from .order import Order, record_name
from .record import REMEMBERED_FOR, Claim


def claims_of(order: Order) -> list[Claim]:
    mark, account = order.mark, order.account
    key = mark.key if mark else order.key
    whole = not mark or (mark.round == 1 and order.file.count == mark.requests)
    return [
        *(Claim(each, "batch" if whole else "job", key, _owner(order)) for each in _contents(order)),
        *(Claim(content_of(account, each), "rest", key, _owner(order)) for each in order.offered),
    ]


def content_of(account: Account, digest: str) -> str:
    return record_name(account, digest)[-20:]


def sent_in_its_place(order: Order, claims: Iterable[Claim]) -> Iterator[Claim]:
    """Of the requests that its job has offered. Two jobs of one file may well have the same retry."""
    offered = {content_of(order.account, each) for each in order.offered}
    since_offered = (each for each in _of_others(order, claims, order.began) if each.content in offered)
    return (each for each in since_offered if each.kind != "rest")


def sent_already(order: Order, claims: Iterable[Claim], now: float) -> Iterator[Claim]:
    """A run without a key may have forgotten it. A job's retry file is out of date once the job has gone on."""
    same = _of_same_work(order, claims, now - REMEMBERED_FOR)
    return (each for each in same if not order.named or each.kind == "rest")


def recent_twin(order: Order, claims: Iterable[Claim], now: float) -> Claim | None:
    return next(_of_same_work(order, claims, now - SAME_JOB_FOR), None)


def _of_same_work(order: Order, claims: Iterable[Claim], since: float) -> Iterator[Claim]:
    """A job decides this with its first batch."""
    own = _contents(order)
    return (each for each in _of_others(order, () if order.since else claims, since) if each.content in own)


def _contents(order: Order) -> list[str]:
    names = order.digest, order.origin.batch_id if order.origin else None
    return [content_of(order.account, each) for each in names if each]


def _of_others(order: Order, claims: Iterable[Claim], since: float) -> Iterator[Claim]:
    owner = _owner(order)
    return (each for each in claims if each.at > since and each.owner != owner)


def _owner(order: Order) -> str:
    return content_of(order.account, order.mark.key if order.mark else order.key)[-12:]
