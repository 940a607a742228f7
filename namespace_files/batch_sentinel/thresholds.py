"""The lines at which the sentinel speaks up."""

from collections.abc import Iterator

import msgspec

MAX_HOURS = 24 * 366


class Thresholds(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    lookback_hours: float = 48
    expiry_warning_hours: float = 4
    warning_failed_request_pct: float = 2.0
    critical_failed_request_pct: float = 10.0
    # Lower warns sooner, and wakes people for providers that work in bursts. docs/on-call.md has the trade.
    stall_hours: float = 10

    def problems(self) -> Iterator[str]:
        for name in ("lookback_hours", "stall_hours"):
            if not 0 < getattr(self, name) <= MAX_HOURS:
                yield f"{name} is {getattr(self, name):g}. It must be above 0, and at most {MAX_HOURS}."
        if not 0 <= self.expiry_warning_hours <= MAX_HOURS:
            yield f"expiry_warning_hours is {self.expiry_warning_hours:g}. It must be from 0 to {MAX_HOURS}."
        for name in ("warning_failed_request_pct", "critical_failed_request_pct"):
            if not 0 < getattr(self, name) <= 100:
                yield (
                    f"{name} is {getattr(self, name):g}. It must be above 0, and at most 100. "
                    "To hear of any failure, use a small share such as 0.0001."
                )
        if self.warning_failed_request_pct > self.critical_failed_request_pct:
            yield (
                f"warning_failed_request_pct ({self.warning_failed_request_pct:g}) is above "
                f"critical_failed_request_pct ({self.critical_failed_request_pct:g}). "
                "Lower the warning line, or raise the critical line."
            )
