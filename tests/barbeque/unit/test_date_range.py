from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from barbeque.commands.demo import SAMPLE_JOB
from barbeque.config.date_range import DateRange, Period
from tests.barbeque.support import build_date_options, run_bbq


def test_default_range_is_yesterday():
    before = datetime.now(UTC).date()
    days = DateRange.from_options(None, None)
    assert before <= days.end <= datetime.now(UTC).date()
    assert days.end - days.start == timedelta(days=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (build_date_options(30, 17), "--end_dt 2018-06-17 must be after --start_dt 2018-06-30"),
        (build_date_options(17, 17), "the end is exclusive"),
        (["--start_dt=06/07/2018"], "'06/07/2018' is ambiguous or not a day; write YYYY-MM-DD"),
        (["--start_dt=2018-02-30"], "YYYY-MM-DD"),
        (["--start_dt=2018111"], "YYYY-MM-DD"),
        (["--end_dt=2018-06-17 12:00"], "--end_dt"),
        (["--end_dt=9999-12-31"], "to 2159-12-31"),
        (["--max-bytes=0"], "500MB"),
        (["--max-bytes=lots"], "500MB"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    assert message in run_bbq(SAMPLE_JOB, "--sql", *options, exit_code=2).stderr


@given(st.integers(1, 20_000))
def test_range_splits_into_fewest_batches(length):
    days = DateRange(date(1970, 1, 1), date(1970, 1, 1) + timedelta(length))
    batches = Period.DAY.split_into_batches(list(days))
    ranges = [date_range for batch in batches for date_range in Period.DAY.list_ranges(batch)]
    assert (ranges[0].start, ranges[-1].end) == (days.start, days.end)
    assert all(a.end == b.start and len(a) == 4000 for a, b in pairwise(ranges))
    assert 0 < len(ranges[-1]) <= 4000


def test_scattered_days_split_at_range_limit():
    days = [date(2018, 1, 1) + timedelta(2 * index) for index in range(450)]
    assert list(Period.DAY.split_into_batches(days)) == [days[:200], days[200:400], days[400:]]


@given(st.dates(date(1960, 1, 1), date(2159, 12, 31)))
def test_period_range_matches_calendar(day):
    week, month = Period.WEEK.get_range(day), Period.MONTH.get_range(day)
    assert [other.isocalendar()[:2] for other in week] == [day.isocalendar()[:2]] * 7
    assert (month.start, month.end.day) == (day.replace(day=1), 1)
    assert {other.month for other in month} == {day.month}
