import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.groups import FrozenGroups, by_rank
from recsys.data.summary import GroupShare, group_shares
from recsys.errors import InputError

LOG = "user,item\nu,a\nu,d\nv,d\nw,d\nw,e\n"
ITEMS = "item_id,supplier\na,Big\nb,Big\nc,Small\nd,Hit\ne,\n"


def groups(dataset):
    catalogue = dataset.catalogue
    return {one: catalogue.group_name(at) for at, one in enumerate(catalogue.ids.tolist())}


def majority_by_pandas(suppliers):
    sizes = pd.Series([name for name in suppliers if name], dtype=str).value_counts()
    return set(sizes.sort_index().nlargest(math.ceil(len(sizes) / 20)).index)


@given(st.lists(st.text("abAé学", max_size=3), min_size=1, max_size=150))
def test_the_majority_is_the_top_twentieth_rounded_up_with_ties_by_name(suppliers):
    group, _ = by_rank(suppliers, np.ones(len(suppliers), int), [0.05])
    majority = majority_by_pandas(suppliers)
    assert group.tolist() == [0 if name in majority else 1 if name else -1 for name in suppliers]


@pytest.mark.parametrize("split", ["ml-100k", "ml-1m", "mooccubex"])
def test_the_majority_of_real_suppliers(read, real_data, split):
    path = real_data / "splits" / split / "items.csv"
    items = pd.read_csv(path, dtype=str, keep_default_na=False)
    found = groups(read(f"user,item\nu,{items.item_id[0]}\n", path))
    expected = items.item_id[items.supplier.isin(majority_by_pandas(items.supplier))]
    assert {one for one, group in found.items() if group == "majority"} == set(expected)


def test_groups_by_items_and_by_demand_with_their_shares(read):
    assert group_shares(read(LOG, ITEMS)) == [
        GroupShare("majority", 1, 2, 0.2),
        GroupShare("minority", 2, 2, 0.6),
        GroupShare("unknown", 0, 1, 0.2),
    ]
    assert group_shares(read(LOG, ITEMS, group_by="demand"))[0] == GroupShare("majority", 1, 1, 0.6)


def test_tiers_end_at_exact_shares():
    group, names = by_rank([f"s{n:03}" for n in range(100)], np.arange(100), [0.07, 0.25])
    assert names == ["majority", "middle", "minority"]
    assert group.tolist() == [2] * 75 + [1] * 18 + [0] * 7


def test_a_group_column_has_any_names_and_the_largest_suppliers_first(read):
    items = (
        "item_id,supplier,group\na,Big,Uni\nb,Big,\nc,Small,Indie\nd,Hit,INDIE\ne,,\nf,Big,Uni\ng,Solo,Indie\n"
        "h,Unplaced,\ni,Odd,unknown\n"
    )
    dataset = read(LOG, items, live={"item_changes": {"g": {"supplier": "Big"}}})
    assert dataset.catalogue.group_names == ["Uni", "INDIE"]
    assert dataset.catalogue.group.tolist() == [0, 0, 1, 1, -1, 0, 0, 1, -1]
    assert read(LOG, items, group_by="items").catalogue.group_names == ["majority", "minority"]


def test_a_group_column_that_cannot_serve_is_refused(read):
    with pytest.raises(InputError, match="no group column"):
        read(LOG, ITEMS, group_by="column")
    for count in (1, 17):
        with pytest.raises(InputError, match="needs 2 to 16 groups"):
            read(LOG, "item_id,supplier,group\na,s,g0\n" + "".join(f"i{n},s,g{n}\n" for n in range(count)))


def test_an_experiment_freezes_the_groups(read, caplog):
    later = ITEMS.replace("c,Small", "c,Big") + "f,Big\n" + "".join(f"n{n},Newcomer\n" for n in range(9))
    assert groups(read(LOG, later))["n0"] == "majority"
    frozen = groups(read(LOG, later, live={"frozen": FrozenGroups.of([read(LOG, ITEMS).catalogue])}))
    assert [frozen[one] for one in ("a", "c", "f", "d", "n0", "e")] == ["majority"] * 3 + ["minority"] * 2 + [
        "unknown"
    ]
    assert "freezes the groups: 13 items would change" in caplog.text
