"""New items in a release that was really trained."""

import numpy as np
import pandas as pd
import pytest

from recsys.data.reading import read_dataset
from recsys.data.settings import DataSettings
from recsys.models.settings import BackboneConfig, TrainingSettings
from recsys.pipeline import run_pipeline
from recsys.release.model import BASELINE, FAIR
from recsys.release.registry import Registry
from recsys.retrieval.catalogue import LiveCatalogue


@pytest.fixture(scope="module")
def night(trained, market):
    """The next night, with untaken copies of three courses: of a large, a small and an unseen supplier."""
    live, items = Registry(trained).live(extras=True), pd.read_csv(market[1], dtype=str)
    rows = [int(np.argmax(live.demand * (live.catalogue.group == group))) for group in (0, 1, 1)]
    copies = items.set_index("item_id").loc[[live.catalogue.ids[row] for row in rows]].reset_index()
    copies = copies.assign(item_id=["big", "small", "unseen"], supplier=[*copies.supplier[:2], "Ash"])
    dataset = read_dataset(DataSettings(interactions=market[0]), market[0], pd.concat([items, copies]))
    config = BackboneConfig.from_stored(live.manifest.settings.backbone)
    return (
        live,
        copies,
        run_pipeline(dataset, TrainingSettings(), live.manifest.budgets, config, live).release,
    )


@pytest.mark.parametrize("arm", [BASELINE, FAIR])
def test_an_added_item_scores_as_it_would_from_the_items_file(night, arm):
    _, copies, release = night
    catalogue, rows = LiveCatalogue(release), release.catalogue.ids.indexes(copies.item_id)
    edits = copies.drop(columns="item_id").assign(supplier=[*copies.supplier[:2], "Fir"]).to_dict("records")
    catalogue.apply({f"put-{number}": edit for number, edit in enumerate(edits)})
    vectors, bias = catalogue.added(arm)
    stored, users = release.arms[arm], release.user_vectors[:200]
    expected = users @ stored.items[rows].T + stored.bias[rows]
    np.testing.assert_allclose(users @ vectors.T + bias, expected, atol=0.05 * expected.std())


def test_a_night_notes_its_new_items_and_keeps_its_choices(night):
    live, copies, release = night
    newest = np.flatnonzero(release.new_since == release.manifest.created)
    assert [release.catalogue.ids[row] for row in newest] == copies.item_id.tolist()
    assert release.manifest.settings.cold_start == live.manifest.settings.cold_start != {}
