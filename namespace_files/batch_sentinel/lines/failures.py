"""A provider's error as a flaw: whether the same request is worth sending again, and what to do first."""

import re
from functools import lru_cache

from ..text import one_line
from .format import Flaw, Outcome
from .redaction import without_quotations

EXPIRED = Flaw(
    Outcome.EXPIRED,
    "batch_expired",
    "The batch expired before this request ran.",
    retryable=True,
    advice="Send it again, in a smaller batch if this keeps happening.",
)
CANCELLED = Flaw(
    Outcome.CANCELLED,
    "batch_cancelled",
    "The batch was cancelled before this request ran.",
    retryable=True,
    advice="Send it again if it is still wanted.",
)

_TOP_UP = True, "Top up the account or raise its spend limit, then send it again unchanged."
_MEND_ACCESS = True, "Mend the key or its permissions, then send it again unchanged."
_WAIT = True, "Wait for the rate limit to clear, then send it again unchanged."
_RESEND = True, "Send it again unchanged."
_CHANGE = False, "Change the request: as it is, it would fail again."

# Money comes first: it is reported as a 400, a 402 or a 429, and at times only in the message.
_MONEY_CODE = re.compile("insufficient_quota|credit_balance|spend_limit|usage_limit|billing")
_MONEY_MESSAGE = re.compile("credit balance|(spend|usage) limit|exceeded your current quota", re.IGNORECASE)
_REMEDY_BY_STATUS = {401: _MEND_ACCESS, 402: _TOP_UP, 403: _MEND_ACCESS, 408: _RESEND, 409: _RESEND, 429: _WAIT}
_REMEDY_BY_CODE = (
    (re.compile("authentication|permission|api_key"), _MEND_ACCESS),
    (re.compile("rate_limit|slow_down|token_limit_exceeded"), _WAIT),
    (re.compile("invalid|not_found|too_large|unsupported|context_length|content_filter|policy|moderation"), _CHANGE),
)
# A gateway such as OGX passes on the status of the server behind it in the words of that server's SDK.
_WRAPPED_STATUS = re.compile(r"Error code: (\d{3})\b")
# The HTTP status of each gRPC code.
_GRPC_STATUS = {3: 400, 4: 504, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 12: 400, 13: 500, 14: 503, 16: 401}


def status_of_grpc(code: int) -> int | None:
    return _GRPC_STATUS.get(code, code if code >= 400 else None)


@lru_cache(maxsize=256)
def failure(code: str | None, message: str | None, status: int | None = None, kind: str | None = None) -> Flaw:
    """`kind` is the broader type that some errors carry beside their code."""
    for unrun in (EXPIRED, CANCELLED):
        if code == unrun.code:
            return unrun
    message = message or "The provider gave no reason."
    if wrapped := _WRAPPED_STATUS.match(message):
        status = int(wrapped[1])
    retryable, advice = _remedy(f"{code} {kind}", message, status)
    name = code or kind or ("unknown_error" if status is None else f"http_{status}")
    return Flaw(Outcome.ERRORED, one_line(name, 60), without_quotations(message), retryable, advice)


def _remedy(codes: str, message: str, status: int | None) -> tuple[bool, str]:
    if _MONEY_CODE.search(codes) or _MONEY_MESSAGE.search(without_quotations(message)):
        return _TOP_UP
    if status is not None and status >= 400:
        return _REMEDY_BY_STATUS.get(status, _CHANGE if status < 500 else _RESEND)
    # A failed request is not billed, so an error that we do not know is worth another try.
    return next((remedy for pattern, remedy in _REMEDY_BY_CODE if pattern.search(codes)), _RESEND)
