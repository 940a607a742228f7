"""A provider's error, in any vendor's shape: its cause, and whether the request should be retried."""

import re
from enum import Enum, auto
from functools import lru_cache
from itertools import product
from typing import Any

from msgspec import Struct

from ..text import one_line
from .answer import Flaw, Outcome
from .redaction import parameter_path, screened, without_quotations

EXPIRED = Flaw(
    Outcome.EXPIRED,
    "batch_expired",
    "The batch expired before this request ran.",
    retryable=True,
    advice="Send only these requests again. If this keeps happening, use smaller batches.",
)
CANCELLED = Flaw(
    Outcome.CANCELLED,
    "batch_cancelled",
    "The batch was cancelled before this request ran.",
    retryable=True,
    advice="Send only these requests again, if you still need them.",
)


class RequestError(Flaw, frozen=True, gc=False):
    """A flaw with the provider's own message, which may quote the request. Redact it before it is shown."""

    param: str | None = None


class ErrorReport(Struct, frozen=True, gc=False):
    code: str | None = None
    kind: str | None = None  # The broader type that some errors carry beside their code.
    message: str | None = None
    param: str | None = None
    status: int | None = None
    retry_after: float = 0


class Cause(Enum):
    OUT_OF_CREDIT = auto()
    ACCESS = auto()
    RATE_LIMIT = auto()
    QUEUE_FULL = auto()
    TRANSIENT = auto()
    FILTERED = auto()
    INVALID = auto()


RETRY_UNCHANGED = "Send these requests again unchanged."
_ADVICE = {
    Cause.OUT_OF_CREDIT: "Top up the account or raise its spend limit, then send these requests again unchanged.",
    Cause.ACCESS: "Fix the key or its permissions, then send these requests again unchanged.",
    Cause.RATE_LIMIT: "Wait for the rate limit to clear, then send these requests again unchanged.",
    Cause.QUEUE_FULL: "Wait for other batches to finish, then send these requests again unchanged.",
    Cause.TRANSIENT: RETRY_UNCHANGED,
    Cause.FILTERED: "Reword these requests, or accept refused answers.",
    Cause.INVALID: "Change these requests: as they are, they would fail again.",
}
_FEWER_SCHEMAS = " Use fewer distinct schemas in a batch, because each one is compiled separately."


def _pattern(pattern: str) -> re.Pattern[str]:
    """For text in lower case, which is searched several times as fast as with IGNORECASE."""
    return re.compile(pattern.lower())


def _phrases(*choices: str) -> list[str]:
    """Every way to take one of the alternatives in each argument."""
    return ["".join(parts) for parts in product(*(each.split("|") for each in choices))]


# These take priority over the status, since the same cause comes as a 400, a 402 or a 429.
_BY_CODE_FIRST = (
    (Cause.OUT_OF_CREDIT, _pattern("insufficient_quota|credit_balance|credit_limit|spend_limit|usage_limit|billing")),
    (Cause.QUEUE_FULL, _pattern("token_limit_exceeded")),
    (Cause.FILTERED, _pattern("content_?filter|content_?policy|moderation_blocked|ResponsibleAIPolicy")),
    (Cause.ACCESS, _pattern("API_KEY_INVALID")),
)
# These must open the message, where they cannot be a quotation from the request.
_BY_OPENING = (
    (Cause.INVALID, _pattern("request too large")),  # a 429 if one request is over the limit for a whole minute
    (Cause.FILTERED, _pattern(r"content violates|(generated \w+ )?rejected by content moderation")),
    (
        Cause.TRANSIENT,
        _pattern(
            "(the )?(upstream |remote |server )?(connection (was )?(reset|refused|closed|aborted|lost)|disconnected)"
            "|broken pipe|unexpected EOF|no healthy upstream"
        ),
    ),
)
# Plain phrases, because a regular expression takes twice as long to find that a message has none of them.
_BY_MESSAGE_FIRST = {
    Cause.OUT_OF_CREDIT: (
        *("credit balance", "exceeded your current quota"),
        *_phrases("spend|spending|usage", " limit| cap"),
        *_phrases("insufficient ", "credit|balance|funds"),
        *_phrases("out of|available|prepayment", " credits"),
    ),
    Cause.QUEUE_FULL: (*_phrases("enqueued |enqueued-", "token|request"), "queue is full", "queue limit"),
    Cause.ACCESS: ("api key not valid", "api key expired", "incorrect api key"),
    Cause.FILTERED: ("flagged as potentially violating", "content management policy", "our safety system"),
    Cause.RATE_LIMIT: ("rate limit", "rate-limit", "too many requests"),
    Cause.TRANSIENT: (
        *("timed out", "overloaded", "temporarily", "deadline exceeded", "bad gateway"),
        *_phrases("request|gateway|connection|upstream|read", " timeout"),
        *_phrases("timeout ", "while|occurred|exceeded|error"),
        *_phrases("try again ", "later|in "),
        *_phrases("internal|server|connect|connection", " error"),
        *_phrases("service |server ", "|is ", "|currently ", "unavailable"),
    ),
}
_BY_STATUS = {
    401: Cause.ACCESS,
    402: Cause.OUT_OF_CREDIT,
    403: Cause.ACCESS,
    408: Cause.TRANSIENT,
    409: Cause.TRANSIENT,
    429: Cause.RATE_LIMIT,
}
_BY_CODE = (
    (Cause.ACCESS, _pattern("authentic|unauthorized|permission|forbidden|api_key")),
    (Cause.RATE_LIMIT, _pattern("rate_limit|slow_down|resource_exhausted")),
    (Cause.TRANSIENT, _pattern("server_error|api_error|overloaded|timeout|internal|unavailable")),
    (
        Cause.INVALID,
        _pattern(
            "invalid|not_?found|too_(large|long)|unsupported|context_length|policy|moderation|client_error"
            "|bad_?request|validation|malformed|failed_precondition|deprecated|decommissioned"
        ),
    ),
)
_CANNOT_BE_SERVED = _pattern(
    r"\b(invalid|malformed|unsupported|unrecognized|not (supported|found|allowed|permitted|valid)"
    r"|does not (exist|support)|(unknown|no such|unable to access) (model|parameter|field)|too (large|long)"
    r"|context (length|window)|(is|field) required|must be|deprecated|decommissioned|violates"
    r"|maximum (prompt|input) length|exceeds the maximum|empty (message|prompt|input)|(cannot|not) be empty)\b"
)
# A gateway passes on the status of the server behind it in the format of that server's SDK.
_WRAPPED_STATUS = re.compile(r"Error code: (\d{3})\b")
_HTTP_STATUS_OF_GRPC = {3: 400, 4: 504, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 12: 400, 13: 500, 14: 503, 16: 401}
_IDENTIFIER = re.compile(r"[A-Za-z0-9][\w.:-]{0,59}", re.ASCII)
_DELAY = re.compile(r"(\d{1,9}(\.\d+)?)s")
_ENVELOPE_DEPTH = 6


def status_of_grpc(code: int) -> int | None:
    return _HTTP_STATUS_OF_GRPC.get(code, code if 400 <= code < 600 else None)


def read_error(error: Any) -> ErrorReport:
    """From decoded JSON. The fields of an inner envelope override those of an outer one."""
    code = kind = param = status = None
    retry_after = 0.0
    for _ in range(_ENVELOPE_DEPTH):
        if isinstance(error, list):
            error = next(iter(error), None)
        if not isinstance(error, dict):
            break
        own = _of_envelope(error)
        code, kind, param = own.code or code, own.kind or kind, own.param or param
        status, retry_after = own.status or status, own.retry_after or retry_after
        error = error.get("error") or error.get("message") or error.get("detail") or error.get("msg")
    message = error if isinstance(error, str) and error.strip() else None
    return ErrorReport(code, kind, message, param, status, retry_after)


def _of_envelope(error: dict[str, Any]) -> ErrorReport:
    code, status, kind, place = error.get("code"), error.get("status"), error.get("type"), error.get("loc")
    param = ".".join(map(str, place)).removeprefix("body.") if isinstance(place, list) else error.get("param")
    name = code if _is_code(code) else status if _is_code(status) else None
    kind = kind if isinstance(kind, str) and kind != "error" else None
    http_status = status_of_grpc(number) if type(number := code if type(code) is int else status) is int else None
    if type(code) is int and code and not (name or http_status or 200 <= code < 300):
        name = str(code)
    details, retry_after = error.get("details"), 0.0
    for detail in details if isinstance(details, list) else [details]:
        if isinstance(detail, dict):
            if isinstance(named := detail.get("error_code") or detail.get("reason"), str):
                kind, name = kind or name, named
            if delay := _DELAY.fullmatch(str(detail.get("retryDelay"))):
                retry_after = float(delay[1])
    return ErrorReport(name, kind, None, parameter_path(param), http_status, retry_after)


def _is_code(value: object) -> bool:
    return isinstance(value, str) and value.upper() != "OK"


def cause_of(report: ErrorReport, status: int | None = None) -> Cause:
    return _cause(report, status, without_quotations(report.message or ""))


def _cause(report: ErrorReport, status: int | None, shown: str) -> Cause:
    codes = f"{report.code} {report.kind}"
    decisive, by_code = _by_code(codes)
    if decisive:
        return decisive
    wrapped = _WRAPPED_STATUS.match(shown)
    status = int(wrapped[1]) if wrapped else status if status and status >= 400 else report.status
    # The phrases are English, and wider characters slow every search.
    message = shown.encode("ascii", "replace").decode().lower()
    for cause, pattern in _BY_OPENING:
        if pattern.match(message):
            return cause
    for cause, phrases in _BY_MESSAGE_FIRST.items():
        found = [*filter(message.__contains__, phrases)]
        # Text that the provider quotes from the request must not decide the cause.
        if found and any(map(screened([shown], None)[0].lower().__contains__, found)):
            # The same message means "out of credit" at one vendor and a temporary quota at another.
            resets = report.retry_after or ("quota" in min(found, key=message.find) and "RESOURCE_EXHAUSTED" in codes)
            return Cause.RATE_LIMIT if resets and cause is Cause.OUT_OF_CREDIT else cause
    if status:
        return _BY_STATUS.get(status, Cause.INVALID if status < 500 else Cause.TRANSIENT)
    # A failed request is not billed, so an error with no known cause is retried.
    return by_code or (Cause.INVALID if _CANNOT_BE_SERVED.search(shown.lower()) else Cause.TRANSIENT)


@lru_cache(maxsize=256)
def _by_code(codes: str) -> tuple[Cause | None, Cause | None]:
    """By the table that comes before the message and the status, and by the one that comes after them."""
    first, last = (
        next((cause for cause, pattern in table if pattern.search(codes.lower())), None)
        for table in (_BY_CODE_FIRST, _BY_CODE)
    )
    return first, last


def failure_of(error: Any, status: int | None = None) -> Flaw | None:
    """None for an empty error, such as `{}` or gRPC's code 0, unless the status is a failure."""
    report = read_error(error)
    return None if (status is None or 200 <= status < 300) and _is_empty(report) else _flaw(report, status)


def stated_failure(error: Any, status: int | None) -> Flaw | None:
    """None for an empty error, whatever the status."""
    return None if _is_empty(report := read_error(error)) else _flaw(report, status)


def _is_empty(report: ErrorReport) -> bool:
    return not (report.code or report.kind or report.status) and report.message in (None, "OK")


def failure(code: str | None, message: str | None, status: int | None = None, kind: str | None = None) -> Flaw:
    return _flaw(ErrorReport(code, kind, message), status)


@lru_cache(maxsize=256)
def _flaw(report: ErrorReport, status: int | None) -> Flaw:
    if unrun := next((each for each in (EXPIRED, CANCELLED) if each.code == report.code), None):
        return unrun
    message = without_quotations(report.message or "The provider gave no reason.")
    cause = _cause(report, status, message)
    wrapped = _WRAPPED_STATUS.match(message)
    shown_status = wrapped[1] if wrapped else report.status if status is None else status
    # A code that is a sentence could quote the request too.
    names = (name for name in (report.code, report.kind) if name and _IDENTIFIER.fullmatch(name))
    return RequestError(
        Outcome.REFUSED if cause is Cause.FILTERED else Outcome.ERRORED,
        one_line(next(names, "unknown_error" if shown_status is None else f"http_{shown_status}")),
        message,
        retryable=cause not in (Cause.INVALID, Cause.FILTERED),
        advice=_ADVICE[cause] + (_FEWER_SCHEMAS if cause is Cause.RATE_LIMIT and "rammar" in message else ""),
        param=report.param,
    )


NO_REASON = failure(None, None)  # no answer, and an empty error
