"""Items that `PUT` adds, in a release with a content model."""

from dataclasses import replace

import numpy as np
import pytest

from recsys.data.events import Kind
from recsys.data.ids import IdMap
from recsys.release import folder
from recsys.release.cold_start import ContentModel, Treatment
from recsys.release.fold_in import FoldIn
from recsys.release.model import BASELINE, FAIR
from recsys.retrieval.builder import ListBuilder
from recsys.retrieval.catalogue import LiveCatalogue
from recsys.retrieval.history import RecentLists
from recsys.retrieval.request import ListRequest
from tests.service.planted import planted_release

WORDS = ["art", "law", "sql", "zen"]
"""Word n stands for the planted taste n."""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Its six suppliers and three further entries have the scales 1 to 9, and the offsets 10 to 90."""
    planted, path = planted_release(n_users=8, new=[101]), tmp_path_factory.mktemp("added") / "release"
    content = ContentModel(IdMap.of(f"title {word}" for word in WORDS), np.eye(4, 8, dtype="f2"), 0, 2)
    scale, shift = np.arange(1, 10, dtype="f4"), np.eye(3, 8, 5, dtype="f4")
    arms = {
        BASELINE: replace(planted.arms[BASELINE], bias=np.full(120, 0.5, "f4")),
        FAIR: replace(planted.arms[FAIR], treatment=Treatment(scale, 10 * scale, shift)),
    }
    fold_in = FoldIn(planted.fold_in.items * (planted.demand > 0)[:, None])
    folder.write(replace(planted, arms=arms, content=content, fold_in=fold_in), path)
    return folder.read(path)


def test_an_added_item_is_placed_by_its_title_at_once_and_again_when_that_changes(release):
    catalogue = LiveCatalogue(release)
    for taste, word in enumerate(WORDS):
        catalogue.apply({"added": {"title": word.upper(), "hidden": False}})
        builder = ListBuilder(catalogue)
        first = [builder.recommend(f"u{user}", BASELINE, ListRequest(k=1)).rows for user in range(4)]
        assert [rows == [120] for rows in first] == [user == taste for user in range(4)]


@pytest.mark.parametrize(
    ("supplier", "scale", "group"), [("big", 1, 0), ("s2", 4, 1), ("unseen", 8, 1), ("", 9, 2)]
)
def test_an_added_item_gets_its_suppliers_treatment(release, supplier, scale, group):
    catalogue = LiveCatalogue(release)
    catalogue.apply({"added": {"title": "law", "supplier": supplier}})
    (vector,), (bias,) = catalogue.added(FAIR)
    assert vector.dtype == bias.dtype == np.float32
    assert vector == pytest.approx(scale * (2 * np.eye(8)[1] + np.eye(8)[5 + group]))
    assert bias == pytest.approx(scale * 10.5)


@pytest.mark.parametrize(("item", "taste"), [("added", 3), ("i101", 1)])
def test_a_stranger_who_takes_a_new_item_is_shown_similar_ones(release, item, taste):
    catalogue = LiveCatalogue(release)
    catalogue.apply({"added": {"title": "zen", "hidden": False}})
    recent = RecentLists({"stranger": ((item, Kind.ENROLL, 0.0),)})
    rows = ListBuilder(catalogue).recommend("stranger", BASELINE, ListRequest(), recent).rows
    assert {row % 4 for row in rows} == {taste}
