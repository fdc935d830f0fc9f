import pytest

from etl_common.errors import UsageError
from zomato_etl.app.commands.report import select_compared_dates

FILEDATES = ["20190609", "20190610", "20190613"]


@pytest.mark.parametrize(
    ("from_date", "to_date", "expected"),
    [
        ("", "", ("20190610", "20190613")),
        ("2019-06-09", "", ("20190609", "20190613")),
        ("", "20190610", ("20190609", "20190610")),
        ("", "20190609", None),
    ],
)
def test_select_compared_dates(from_date, to_date, expected):
    assert select_compared_dates(FILEDATES, from_date, to_date) == expected


@pytest.mark.parametrize(
    ("from_date", "to_date", "message"),
    [("20190611", "", "no such filedate"), ("20190613", "20190609", "must be before")],
)
def test_select_compared_dates_rejects_invalid_dates(from_date, to_date, message):
    with pytest.raises(UsageError, match=message):
        select_compared_dates(FILEDATES, from_date, to_date)
