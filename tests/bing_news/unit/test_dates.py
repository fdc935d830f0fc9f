from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bing_news.ingestion.dates import parse_date


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wed, 05 Jun 2024 01:15:00 CEST", "2024-06-04T23:15:00Z"),
        ("Fri, 05 Jan 2024 00:15:00 CET", "2024-01-04T23:15:00Z"),
        ("Wed, 05 Jun 2024 00:15:00 BST", "2024-06-04T23:15:00Z"),
        ("Wed, 05 Jun 2024 09:15:00 AEST", "2024-06-04T23:15:00Z"),
        ("Wed, 05 Jun 2024 08:15:00 JST", "2024-06-04T23:15:00Z"),
        ("Tue, 04 Jun 2024 19:15:00 EDT", "2024-06-04T23:15:00Z"),
        ("Wed, 05 Jun 2024 04:45:00 +0530", "2024-06-04T23:15:00Z"),
        ("Wed, 05 Jun 2024 04:45:00 GMT+05:30", "2024-06-04T23:15:00Z"),
        ("Wed Jun 05 2024 00:15:00 GMT+0100 (British Summer Time)", "2024-06-04T23:15:00Z"),
        ("Tue Jun 4 19:15:00 -0400 2024", "2024-06-04T23:15:00Z"),
        ("Tue Jun 4 23:15:00 2024", "2024-06-04T23:15:00Z"),
        ("2024-06-05 01:15:00 +0200", "2024-06-04T23:15:00Z"),
        ("2024-06-05T01:15:00.123+0200", "2024-06-04T23:15:00Z"),
        ("5 Jun 2024 01:15 Europe/Berlin", "2024-06-04T23:15:00Z"),
        ("Tue, 04 Jun 24 23:15:00 Z", "2024-06-04T23:15:00Z"),
        ("June 4th, 2024 03:15 PM", "2024-06-04T15:15:00Z"),
        ("Tuesday, June 4, 2024 - 12:15 a.m. EST", "2024-06-04T05:15:00Z"),
        ("Tue 04 Jun 2024 23:15:00 GMT", "2024-06-04T23:15:00Z"),
        ("mar, 15 gen 2019 10:00:00 +0100", "2019-01-15T09:00:00Z"),
        ("Qui, 10 Out 2019 10:00:00 -0300", "2019-10-10T13:00:00Z"),
        ("sáb., 14 dic. 2019 10:00:00 +0000", "2019-12-14T10:00:00Z"),
        ("Di, 12 Mär 2019 10:00:00 MEZ", "2019-03-12T09:00:00Z"),
        ("1er août 2019 10:00 +0200", "2019-08-01T08:00:00Z"),
        ("3 de febrero de 2019", "2019-02-03T00:00:00Z"),
        ("3 мая 2019 10:00 MSK", "2019-05-03T07:00:00Z"),
        ("3 Sept 2019", "2019-09-03T00:00:00Z"),
        ("03.04.2019 10:00", "2019-04-03T10:00:00Z"),
        ("04/23/2019", "2019-04-23T00:00:00Z"),
    ],
)
def test_date_gives_the_right_instant(text, expected):
    assert parse_date(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Wed, 05 Jun 2024 04:45:00 IST",
        "Wed, 05 Jun 2024 04:45:00 AST",
        "Wed, 05 Jun 2024 04:45:00 XYZT",
        "Wed, 05 Jun 2024 04:45:00 Eastern",
        "Wed, 05 Jun 2024 04:45:00 Nowhere/City",
        "2024-06-05 04:45:00 Eastern",
        "03/04/2019",
        "3 listopada 2019",
        "June 2024",
        "31 Feb 2024",
        "10:30",
        "yesterday",
        "",
    ],
)
def test_ambiguous_or_incomplete_date_is_none(text):
    assert parse_date(text) is None


@given(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), st.integers(-47, 55))
def test_rfc_822_date_round_trips(local_time, quarter_hours):
    timestamp = local_time.replace(tzinfo=timezone(timedelta(minutes=15 * quarter_hours)))
    expected = f"{timestamp.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    assert parse_date(format_datetime(timestamp)) == expected


@given(st.text("0123456789:+-/., TZJunPM", max_size=30))
def test_arbitrary_text_never_raises(text):
    result = parse_date(text)
    assert result is None or datetime.fromisoformat(result).tzinfo == UTC
