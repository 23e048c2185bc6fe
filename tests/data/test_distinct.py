from unittest.mock import patch

import pyarrow as pa
from hypothesis import example, given
from hypothesis import strategies as st

from recsys.io import distinct

ALIKE = [f"the same start {n} and the same middle, and after it the same end" for n in range(9)]
"""They differ in no byte that is hashed."""
TEXT = st.text("a7\0学", max_size=20) | st.sampled_from(ALIKE)


@given(
    st.lists(st.lists(TEXT, max_size=30), min_size=1, max_size=4).filter(lambda rows: sum(map(len, rows)) > 1)
)
@example([["", ""], [], ["a", "a\0", *ALIKE, "a"]])
def test_a_large_columns_numbering_is_exact(chunks):
    column = pa.chunked_array([pa.array(["cut off", *chunk])[1:] for chunk in chunks])
    rows = [text for chunk in chunks for text in chunk]
    with (
        patch.multiple(distinct, _MANY_ROWS=0, _MOSTLY_NEW=0),
        patch.object(distinct, "_hashes", wraps=distinct._hashes) as hashes,
    ):
        codes, values = distinct.distinct(column)
    assert hashes.called
    assert values.take(codes).to_pylist() == rows
    assert sorted(values.to_pylist()) == sorted(set(rows))


@given(st.lists(TEXT))
def test_the_order_is_pythons(texts):
    ranks, values = distinct.in_order(pa.array(texts, pa.string()))
    assert values.to_pylist() == sorted(set(texts))
    assert values.take(ranks).to_pylist() == texts
