from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl_common.errors import PipelineError
from zomato_etl.app.parsing.filedates import parse_input_name


@given(
    st.dates(date(1990, 1, 1), date(2099, 1, 1)),
    st.sampled_from(["%Y%m%d", "%Y-%m-%d", "%Y_%m_%d", "%d %b %Y", "%B %d, %Y", "%Y%m%d2359"]),
    st.sampled_from(["{}.json", "file3_{}.json", "Zomato {} (2).JSON.gz"]),
)
def test_date_in_name_is_the_filedate(day, date_format, template):
    assert parse_input_name(template.format(day.strftime(date_format))).filedate == f"{day:%Y%m%d}"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("JSON23.json", ("json23", None, 23)),
        ("file5 (1).json", ("file5", None, 5)),
        ("file5 - Copy.json.gz", ("file5", None, 5)),
        ("file5.v2.json", ("file5", None, 5)),
        ("North 25-06-2019.json", ("north", "20190625", None)),
        ("north_201906250130.json", ("north_0130", "20190625", None)),
        ("top 10 markets 2019.json", ("top_10_markets_2019", None, None)),
    ],
)
def test_name_is_split_into_series_filedate_and_number(name, expected):
    assert parse_input_name(name) == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("09-06-2019.json", "could be 20190609 or 20190906"),
        ("zomato_2019-06-31.json", "2019-06-31 is not a valid date"),
        ("zomato_190609.json", "'190609' in the name is not a complete"),
        ("zomato_2019-06.json", "'2019-06' in the name"),
        ("zomato 9 June.json", "'9 June' in the name"),
    ],
)
def test_ambiguous_invalid_or_partial_date_is_rejected(name, message):
    with pytest.raises(PipelineError, match=message):
        parse_input_name(name)
