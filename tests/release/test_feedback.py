"""What any caller can post to /feedback must not swell a release or take over its popular list."""

import pandas as pd
import pyarrow as pa
import pytest

from recsys.data.demand import recent_demand
from recsys.data.reading import read_dataset
from recsys.data.settings import ReadSettings
from recsys.reranking.popular import popular_scores

LOG = pd.DataFrame({"user_id": [f"u{n}" for n in range(101)], "item_id": ["a"] * 100 + ["b"]})
ITEMS = pd.DataFrame({"item_id": ["a", "b", "new"], "supplier": ["x", "y", "y"]})


def clicks(users, items):
    frame = pd.DataFrame({"user_id": users, "item_id": items})
    return pa.Table.from_pandas(frame.assign(event="click", timestamp=1.0, prompted=False))


@pytest.mark.parametrize(("items", "known"), [(ITEMS, ["a", "b", "new", "put"]), (None, ["a", "b", "put"])])
def test_feedback_for_unknown_items_adds_nothing(items, known):
    feedback = clicks("bot", ["b", "new", "put", *(f"junk-{n}" for n in range(1000))])
    changes = {"put": {"supplier": "y"}}
    dataset = read_dataset(ReadSettings(), LOG, items, feedback=feedback, item_changes=changes)
    assert dataset.catalogue.ids.tolist() == known
    assert len(dataset.edges) == len(LOG) + len(known) - 1


def test_a_click_has_its_weight_in_the_popular_list():
    dataset = read_dataset(ReadSettings(), LOG, ITEMS, feedback=clicks([f"new{n}" for n in range(200)], "b"))
    assert popular_scores(recent_demand(dataset.edges, None)) == pytest.approx([1, 0.61, 0])
