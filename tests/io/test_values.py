import math
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from recsys.errors import InputError
from recsys.io.columns import Column
from recsys.io.numbers import numbers, numeric_share
from recsys.io.settings import TableSettings
from recsys.io.tables import read_table
from recsys.io.times import times

MOMENT = datetime(2026, 3, 14, 13, 30, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2026, 3, 14, tzinfo=UTC).timestamp()


def column_of(folder, cells, other="1", **settings):
    path = folder / "table.tsv"
    path.write_text("other\tx\n" + "".join(f"{other}\t{cell}\n" for cell in cells), encoding="utf-8")
    return read_table(path, [Column("x")], TableSettings(**settings), others=True)


SPELLINGS = [
    "1773495000",
    "1773495000.0",
    "1773495000000",
    "1773495000000000",
    "1773495000000000000",
    "20260314133000",
    "46095.5625",
    "46095,5625",
    "2026-03-14 13:30",
    "2026-03-14T13:30:00Z",
    "2026-03-14T13:30:00.000000000Z",
    "2026-03-14T19:00:00+05:30",
    "2026-03-14 08:30:00 -0500",
    "2026-03-14 14:30:00+01",
    "2026-03-14 13:30:00 UTC",
    "2026-03-14 14:30:00 GMT+1",
    "2026-03-14 13:30:00 +0000 UTC",
    "2026-03-14 14:30:00.000 +0100 CET",
    "Sat Mar 14 2026 14:30:00 GMT+0100 (Central European Standard Time)",
    " 1773495000 ",
    "2026/03/14 13:30:00",
    "14/03/2026 13:30",
    "3/14/2026 1:30 PM",
    "3/14/26, 1:30:00 PM",
    "14.03.2026 13:30",
    "14 Mar 2026 13:30",
    "March 14, 2026 1:30 pm",
    "Sat, 14 Mar 2026 13:30:00 GMT",
]


@pytest.mark.parametrize("cell", SPELLINGS)
def test_one_moment_in_many_spellings(tmp_path, cell):
    assert times(column_of(tmp_path, [cell]), "x", None, "UTC").tolist() == [MOMENT]
    with_gaps = times(column_of(tmp_path, ["", cell, "NULL"]), "x", None, "UTC")
    np.testing.assert_array_equal(with_gaps, [np.nan, MOMENT, np.nan])


@pytest.mark.parametrize("unset", ["0000-00-00", "0000-00-00 00:00:00", "0001-01-01T00:00:00Z"])
def test_a_zero_date_is_no_time(tmp_path, unset):
    found = times(column_of(tmp_path, ["2026-03-14T13:30:00Z", unset]), "x", None, "UTC")
    np.testing.assert_array_equal(found, [MOMENT, np.nan])


def test_spellings_may_be_mixed_and_the_zone_applies_only_where_none_is_named(tmp_path):
    cells = [
        "1773495000",
        "2026-03-14T13:30:00Z",
        "2026-03-14 14:30",
        "14 Mar 2026 14:30",
        "2026-07-01 02:00",
    ]
    summer = datetime(2026, 7, 1, tzinfo=UTC).timestamp()
    assert times(column_of(tmp_path, cells), "x", None, "Europe/Berlin").tolist() == [MOMENT] * 4 + [summer]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([date(2026, 3, 14)]), MIDNIGHT),
        (pa.array([20260314]), MIDNIGHT),
        (pa.array([int(MOMENT * 1000)], pa.timestamp("ms", "Asia/Tokyo")), MOMENT),
        (pa.array([int(MOMENT) * 10**9], pa.timestamp("ns")), MOMENT),
    ],
)
def test_times_as_parquet_stores_them(tmp_path, values, expected):
    parquet.write_table(pa.table({"x": values}), tmp_path / "t")
    assert times(read_table(tmp_path / "t", [Column("x")]), "x", None, "UTC").tolist() == [expected]


def test_day_against_month_is_settled_by_the_column_or_the_option(tmp_path):
    def month(cells, order=None):
        return datetime.fromtimestamp(times(column_of(tmp_path, cells), "x", order, "UTC")[0], UTC).month

    with pytest.raises(InputError, match=r'line 3: "03/04/2026" in column "x" .* Set --date-order'):
        month(["03/03/2026", "03/04/2026"])
    assert month(["03/04/2026", "25/04/2026"]) == month(["03/04/2026"], "dmy") == month(["03.04.2026"]) == 4
    assert month(["03/04/2026", "03/25/2026"]) == month(["03/04/2026"], "mdy") == 3
    with pytest.raises(InputError, match="in the order of the column's other dates"):
        month(["25/04/2026", "04/25/2026"])


@pytest.mark.parametrize(
    "cell", ["Monday", "12:30", "2026-02-30", "2026-03-14 13:30 XYZ", "inf", "9999-12-31"]
)
def test_what_is_no_time_is_refused(tmp_path, cell):
    with pytest.raises(InputError, match=r"line 3: .* is not a time"):
        times(column_of(tmp_path, ["2026-03-14", cell]), "x", None, "UTC")


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-0.25", "?"],
        ["1,234.5", "-.25", "NA"],
        ["1.234,5", "−0,25", ""],
        ["1\xa0234,5", "-0,25", "n/a"],
        ["+1.2345E3", "-２５e-2", "NaN"],
    ],
)
def test_numbers_in_each_convention(tmp_path, cells):
    table = column_of(tmp_path, cells)
    np.testing.assert_array_equal(numbers(table, "x"), [1234.5, -0.25, np.nan])
    assert numeric_share(table, "x") == 1


def test_a_number_with_two_readings_needs_the_option(tmp_path):
    for table in (column_of(tmp_path, ["5", "1,234"]), column_of(tmp_path, ["5", "1.234"], other="0,5")):
        with pytest.raises(InputError, match=r"line 3: .* has two readings. Set --decimal"):
            numbers(table, "x")
    assert numbers(column_of(tmp_path, ["1.234"]), "x").tolist() == [1.234]
    assert numbers(column_of(tmp_path, ["1,234"], decimal="point"), "x").tolist() == [1234]
    assert numbers(column_of(tmp_path, ["1,234"], decimal="comma"), "x").tolist() == [1.234]


def test_a_stray_word_is_named(tmp_path):
    table = column_of(tmp_path, ["1", "2", "3", "about 4", ""])
    assert numeric_share(table, "x") == 0.75
    with pytest.raises(InputError, match='line 5: "about 4" in column "x" is not a number'):
        numbers(table, "x")


@given(st.lists(st.floats().filter(math.isfinite), min_size=1, max_size=5))
def test_floats_come_back_exactly(tmp_path_factory, values):
    assert numbers(column_of(tmp_path_factory.mktemp("floats"), map(repr, values)), "x").tolist() == values
