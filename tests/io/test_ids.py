"""An id is never a rendering of something else, and numbering ids is exact."""

from datetime import date
from decimal import Decimal
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.errors import InputError
from recsys.io import tables
from recsys.io.columns import Column

TEXT = st.text("a7\0学", max_size=4)


def ids(values):
    frame = pa.table({"id": values, "other": range(len(values))})
    codes, found = tables.read_table(frame, [Column("id"), Column("other")]).ids("id")
    return [found[code] for code in codes]


def test_whole_numbers_lose_their_decimals():
    decimals = pa.array([Decimal(0), Decimal(110), Decimal(10**25 + 1), None], pa.decimal128(38, 9))
    assert ids(decimals) == ["0", "110", str(10**25 + 1), ""]
    assert ids(["10.000", "2.000", "3.000", "4.000", "nan"]) == ["10", "2", "3", "4", ""]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pa.array([{"id": "u1"}]), "is an object or a list"),
        (pa.array([[1, 2]]), "is an object or a list"),
        *(([text], "is an object or a list") for text in ["{'id': 1}", "{id=1}", "[object Object]", "[]"]),
        (pa.array([6.1]), "is stored as double"),
        (pa.array([Decimal("6.10")]), "is stored as decimal"),
        (pa.array([2**24 + 2.0], pa.float32()), "is stored as float"),
        (pa.array([True]), "is stored as bool"),
        (pa.array([date(2026, 1, 2)]), "is stored as date"),
    ],
)
def test_what_is_not_an_id_is_refused(values, message):
    with pytest.raises(InputError, match=f'row 1: .* in column "id" {message}'):
        ids(values)


def test_ids_that_only_look_odd_are_kept():
    odd = ["{3F2504E0-4F89}", "[deleted]", "6.100", "NA", "-1"]
    assert ids(odd) == odd


def test_a_null_is_missing_and_a_word_that_may_be_a_name_is_named(caplog):
    assert ids(["u1", "\\N", "NULL", "None", "nan", "undefined", "u2"]) == ["u1", *[""] * 5, "u2"]
    assert not caplog.text
    assert ids(["ann", "NULL", "nan", "bo"]) == ["ann", "", "nan", "bo"]
    assert 'row 3: "nan" in column "id" is read as an id' in caplog.text


@given(st.lists(st.lists(TEXT, min_size=1, max_size=30), min_size=1, max_size=4), st.sampled_from([0, 1000]))
def test_numbering_is_exact_for_large_and_small_columns(chunks, many):
    column = pa.chunked_array([pa.array(["cut off", *chunk])[1:] for chunk in chunks])
    with patch.multiple(tables, _MANY_ROWS=many, _MOSTLY_NEW=0):
        codes, values = tables.distinct(column)
    assert values.take(codes).to_pylist() == column.to_pylist()
    assert len(values) == len(set(column.to_pylist()))


@given(st.lists(TEXT))
def test_the_order_is_pythons(texts):
    ranks, values = tables.in_order(pa.array(texts, pa.string()))
    assert values.to_pylist() == sorted(set(texts))
    assert values.take(ranks).to_pylist() == texts
