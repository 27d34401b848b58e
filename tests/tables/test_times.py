from datetime import UTC, datetime

import polars as pl
import pytest

from flowwarden import InputError
from flowwarden.tables.times import UTC_TIME, parse_times

MOMENT = datetime(2017, 3, 25, 14, 5, tzinfo=UTC)


@pytest.mark.parametrize(
    "cell",
    [
        "2017-03-25T14:05:00Z",
        "2017-03-25 15:05:00.000+01:00",
        "2017/03/25 14:05",
        "25/03/17 14:05",
        "3/25/2017 2:05 PM",
        "25.03.2017 14:05:00",
        "25-Mar-17  14:05:00 ",
        "Saturday, March 25th, 2017 14:05",
        "20170325T140500Z",
        20170325140500,
        1490450700,
        "1490450700.0",
        1490450700000,
        1490450700000000000,
        42819.586805556,
        MOMENT,
        MOMENT.replace(tzinfo=None),
    ],
)
def test_spellings(cell):
    times = parse_times(pl.Series("when", [cell, None]))
    assert (times.name, times.dtype, times.to_list()) == ("when", UTC_TIME, [MOMENT, None])


@pytest.mark.parametrize(
    ("cells", "month"),
    [
        (["04/01/17 00", "13/01/17 00"], 1),
        (["04/01/17 00", "04/13/17 00"], 4),
        (["04/01/17 23", "05/01/17 00"], 1),
    ],
)
def test_day_and_month_are_settled_from_the_whole_column(cells, month):
    assert parse_times(pl.Series(cells))[0].month == month


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["04/01/17 00", "04/01/17 01"], "day/month or month/day"),
        (["2017-01-04", "soon"], "'soon' in column 'when'"),
        (["2017-02-30"], "not a date"),
        (["2017-02-03 25:00"], "not a date"),
    ],
)
def test_the_cause_is_named(cells, cause):
    with pytest.raises(InputError, match=cause):
        parse_times(pl.Series("when", cells))
