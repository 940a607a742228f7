import pytest

from batch_sentinel import UsageError
from batch_sentinel.text import percent
from batch_sentinel.times import epoch_seconds, parse_duration, parse_time, span

NOON = 1_772_366_400


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (NOON, NOON),
        ("2026-03-01T12:00:00Z", NOON),
        ("2026-03-01t13:00:00+01:00", NOON),
        ("2026-03-01 12:00:00.5+00:00", NOON + 0.5),
        ("2026-03-01T12:00:00.250000000Z", NOON + 0.25),
        ("2026-03-01", NOON - 12 * 3600),
        *((unknown, None) for unknown in (None, True, 0, NOON * 1000, "2026-03-01T12:00:00", "2026-02-30", "soon", [])),
    ],
)
def test_a_providers_time_is_read_or_unknown(written, seconds):
    assert epoch_seconds(written) == seconds


@pytest.mark.parametrize("text", ["2026-03-01T12:00:00", "2026-03-01", "yesterday", str(NOON * 1000), ""])
def test_a_persons_time_needs_an_offset(text):
    with pytest.raises(UsageError, match=r"started_at is not a time with an offset.*Write it as"):
        parse_time(text, "started_at")


def test_a_persons_time_may_be_epoch_seconds():
    assert parse_time(f"{NOON}.7", "started_at") == "2026-03-01T12:00:00.700000Z"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("7200.0", 7200),
        ("1h30m", 5400),
        ("5 min", 300),
        ("2d", 172_800),
        ("PT26H", 93_600),
        ("P1DT1S", 86_401),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text, "timeout") == seconds


@pytest.mark.parametrize("text", ["", "P", "P1M", "-5", "1.2.3h", "soon", "999999d"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(UsageError, match="timeout is not a duration"):
        parse_duration(text, "timeout")


def test_spans_and_shares_read_well_and_never_round_to_none_or_all():
    assert [span(each) for each in (45, 600, 5400, 36_000, 400_000)] == ["45 s", "10 min", "1.5 h", "10 h", "4.6 days"]
    assert [percent(each) for each in (0, 0.00002, 37.5, 99.999, 100)] == ["0%", "0.00002%", "37.5%", "99.999%", "100%"]
